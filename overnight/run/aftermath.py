"""What follows a run: publishing, the summary on the terminal, notifications and the `after_run` command."""

import json
import os
import signal
import subprocess
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import typer

from coding_agent.job import new_session
from gate.secrets import Secrets
from gate.text import clip, plain
from overnight.exits import NEEDS_A_PERSON, status_of
from overnight.home import Home
from overnight.live import Live, warn
from overnight.run.summary import Summary
from overnight.settings import PREFIX, user_file
from sandbox.errors import BadInput, MachineFault
from sandbox.git import decode

AFTER_RUN_SECONDS = 300
NO_APPRISE = "`notify` needs Apprise, so nothing is sent. Install Overnight with its `notify` extra."


def finish(
    home: Home, summary: Summary, live: Live, *, push: bool = False, pull_request: bool = False
) -> None:
    """Notifications come last, so that they tell how the push went."""
    settings = home.settings
    if push or pull_request:
        from overnight.run.publish import publish

        try:
            publish(home, summary, pull_request=pull_request)
        except (BadInput, MachineFault, OSError) as error:
            summary.notices.append(f"Publishing failed: {error}")
            summary.status = summary.status or NEEDS_A_PERSON
        summary.keep(home.git)
    live.say(f"\n{summary.text()}")
    urls = [url.get_secret_value() for url in settings.notify]
    if problems := _announce(home.git.root, summary, urls, settings.after_run):
        summary.notices += problems
        summary.keep(home.git)


@contextmanager
def starting(folder: Path) -> Iterator[None]:
    """Announce a run that can't even start, unless somebody at a terminal sees that."""
    try:
        yield
    except Exception as error:
        urls, command = _addressees()
        if (urls or command) and not os.isatty(2) and not isinstance(error, typer.Exit):
            stopped = Secrets([]).redact(f"The run could not start: {error}")
            summary = Summary(run=new_session(), ended=time.time(), stopped=stopped, status=status_of(error))
            _announce(folder.resolve(), summary, urls, command)
        raise


def _addressees() -> tuple[list[str], str | None]:
    """`notify` and `after_run` on their own, since the settings as a whole may be what is wrong."""
    table: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        table = tomllib.loads(decode(user_file().read_bytes()))
    urls = os.environ.get(f"{PREFIX}NOTIFY") or table.get("notify") or []
    with suppress(TypeError, ValueError):
        urls = json.loads(str(urls)) if isinstance(urls, str) else urls
    command = os.environ.get(f"{PREFIX}AFTER_RUN") or table.get("after_run")
    listed = urls if isinstance(urls, list) else [urls]
    return list(map(str, listed)), command if isinstance(command, str) else None


def _announce(root: Path, summary: Summary, urls: Sequence[str], command: str | None) -> list[str]:
    """Returns what went wrong. None of it changes the run's exit status."""
    problems = list(_notify(root, summary, urls)) if urls else []
    if command and (problem := _after_run(root, summary, command)):
        problems.append(problem)
    for problem in problems:
        warn(problem)
    return problems


def _notify(root: Path, summary: Summary, urls: Sequence[str]) -> Iterator[str]:
    try:
        from apprise import Apprise
    except ImportError:
        yield NO_APPRISE
        return
    title = plain(f"Overnight, {root.name}: {summary.headline}")
    # A URL holds its service's token, so it is named by its place in the list.
    for number, url in enumerate(urls, 1):
        service = Apprise()
        if not service.add(url):
            yield f"Entry {number} of `notify` is no URL that Apprise knows."
        elif not service.notify(
            clip(plain(summary.text()), 8000), title, "failure" if summary.status else "success"
        ):
            yield f"The summary could not be sent to entry {number} of `notify`."


def _after_run(root: Path, summary: Summary, command: str) -> str | None:
    folder = root if root.is_dir() else None
    try:
        process = subprocess.Popen(
            command, shell=True, cwd=folder, stdin=subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        return f"`after_run` did not start: {error}"
    with process:
        try:
            process.communicate(summary.model_dump_json().encode(), AFTER_RUN_SECONDS)
        except subprocess.TimeoutExpired:
            return f"`after_run` was killed after {AFTER_RUN_SECONDS} seconds."
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return f"`after_run` ended with status {process.returncode}." if process.returncode else None
