"""What a backend provides: a guest, started in a slot. All else is the same for every backend."""

import asyncio
import os
import shutil
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from repository.errors import InfrastructureError
from repository.git import decode
from sandbox.channel import Line
from sandbox.guest import main as guest
from sandbox.slots import WRITABLE

GUEST = Path(guest.__file__).parent
"""Importing it here leaves its bytecode, which it could not write from inside."""
INSIDE = {
    "repo": "/sandbox/repo",
    "home": "/sandbox/home",
    "tmp": "/tmp",
    "scratch": "/sandbox/scratch",
    "logs": "/sandbox/logs",
    "meta": "/sandbox/meta",
    "control": "/sandbox/control",
}
"""Where a confined sandbox sees each folder of its slot. Environments hold these paths."""
INSIDE_CLONE = INSIDE | {"repo": "/sandbox/fresh/clone"}
"""The same for a sandbox that stands for a fresh clone. Code that names the usual path fails there."""
OOM_SCORE = 500
"""If the whole machine runs out of memory, Linux kills a sandbox's process before the user's programs."""
SET_OOM_SCORE = f'{{ echo {OOM_SCORE} >/proc/self/oom_score_adj; }} 2>/dev/null; exec "$@"'


class Backend(Protocol):
    confined: bool

    async def enter(self) -> None:
        """Get ready, and remove what dead runs left."""

    @property
    def variables(self) -> Mapping[str, str]:
        """PATH, and what else the toolchains need."""

    @property
    def identity(self) -> str:
        """Changes when an environment that was built here may no longer work."""

    async def start(
        self, slot: Path, places: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> Line:
        """`places` gives the path inside for each folder of the slot.

        `mounts` gives, for a path inside, the host's path to show there read-only.
        """


def guest_command(python: str, folder: str, places: Mapping[str, str], memory_gb: float) -> list[str]:
    """Starts the guest package that lies in `folder`."""
    code = "import sys; sys.path.append(sys.argv[1]); from guest.main import main; main()"
    folders = [places[name] for name in ("repo", "logs", "control")]
    return [python, "-ISBc", code, folder, *folders, str(int(memory_gb * 2**30))]


def binds(
    slot: Path, places: Mapping[str, str], mounts: Mapping[str, str], user: int, group: int
) -> list[tuple[str, str, bool]]:
    """What a confined sandbox gets: the host's path, the path inside, and whether it is writable."""
    # Programs such as PostgreSQL want their user to have a name.
    identities = {
        "passwd": f"agent:x:{user}:{group}::{INSIDE['home']}:/bin/bash\n",
        "group": f"agent:x:{group}:\n",
        "hosts": "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
    }
    for name, text in identities.items():
        (slot / name).write_text(text)
    for inside, source in mounts.items():
        # Docker would make these as root, and then the user could not empty the folder.
        if inside.startswith("/tmp/"):
            point = slot / inside[1:]
            (point if os.path.isdir(source) else point.parent).mkdir(parents=True, exist_ok=True)
    readable = {
        INSIDE["meta"]: str(slot / "meta"),
        "/sandbox/guest": str(GUEST),
        **{f"/etc/{name}": str(slot / name) for name in identities},
        **mounts,
    }
    return [(str(slot / name), places[name], True) for name in WRITABLE] + [
        (readable[inside], inside, False) for inside in sorted(readable)
    ]


async def spawn(command: Sequence[str], variables: Mapping[str, str], slot: Path) -> Line:
    """Start a guest as a child of the event loop's thread: bubblewrap dies with the thread that starts it."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
    with theirs, (slot / "errors").open("wb") as errors:
        try:
            process = await asyncio.create_subprocess_exec(
                *(shutil.which("bash") or "bash", "--norc", "-c", SET_OOM_SCORE, "bash"),
                *command,
                cwd="/",
                env=variables,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            writer.close()
            raise InfrastructureError(f"The sandbox did not start: {error}") from error

    async def stop() -> str:
        try:
            await asyncio.wait_for(process.wait(), 10)
        except TimeoutError:
            process.kill()
            await process.wait()
        with suppress(FileNotFoundError), (slot / "errors").open("rb") as errors:
            return decode(errors.read(4000)).strip()
        return ""

    return Line(reader, writer, stop)
