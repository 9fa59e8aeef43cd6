"""Running a scheduler's own command."""

import os
import subprocess

from repository.errors import BadInput, InfrastructureError

SECONDS = 60


def attempt(*words: str, input: str = "") -> subprocess.CompletedProcess[str]:
    """Bytes that are no UTF-8, and carriage returns, pass through unchanged."""
    env = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run(words, input=os.fsencode(input), capture_output=True, env=env, timeout=SECONDS)
    except FileNotFoundError:
        raise BadInput(
            f"This machine has no `{words[0]}`. Install it, or choose another --scheduler."
        ) from None
    except subprocess.TimeoutExpired:
        raise InfrastructureError(f"`{words[0]}` gave no answer in {SECONDS} seconds.") from None
    return subprocess.CompletedProcess(
        words, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr)
    )


def run(*words: str, input: str = "") -> None:
    if (done := attempt(*words, input=input)).returncode:
        raise InfrastructureError(f"`{' '.join(words)}` failed: {done.stderr.strip()}")
