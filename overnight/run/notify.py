"""What follows a run: publishing, the summary on the terminal, notifications and the `after_run` command."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from coding_agent.job import new_session
from harness.redaction import redacted
from overnight.exits import NEEDS_A_PERSON, status_of
from overnight.reports.live import Live, warn
from overnight.settings import Settings, load_valid
from overnight.summary import Summary
from overnight.wiring import known_secrets
from overnight.workspace import Workspace
from repository.errors import BadInput, InfrastructureError
from repository.process import run_process
from repository.secrets import Secrets
from repository.text import clip, plain

AFTER_RUN_SECONDS = 300
NO_APPRISE = "`notify` needs Apprise, so nothing is sent. Install Overnight with its `notify` extra."


def finish(
    workspace: Workspace, summary: Summary, live: Live, *, push: bool = False, pull_request: bool = False
) -> None:
    """Notifications come last, so that they tell how the push went."""
    settings, secrets = workspace.settings, known_secrets(workspace.git, workspace.settings)
    _redact(summary, secrets)
    if push or pull_request:
        from overnight.run.publish import publish

        try:
            publish(workspace, summary, pull_request=pull_request)
        except (BadInput, InfrastructureError, OSError) as error:
            summary.notices.append(f"Publishing failed: {error}")
            summary.status = summary.status or NEEDS_A_PERSON
        _redact(summary, secrets)
    summary.keep(workspace.git)
    live.say(f"\n{summary.text()}")
    if problems := _announce(workspace.git.root, summary, settings):
        summary.notices += problems
        summary.keep(workspace.git)


@contextmanager
def starting(folder: Path) -> Iterator[None]:
    """Announce a run that can't even start, unless somebody at a terminal sees that."""
    try:
        yield
    except Exception as error:
        settings = load_valid()
        if (settings.notify or settings.after_run) and not os.isatty(2) and not isinstance(error, typer.Exit):
            stopped = known_secrets(None, settings).redact(f"The run could not start: {error}")
            summary = Summary(run=new_session(), ended=time.time(), stopped=stopped, status=status_of(error))
            _announce(folder.resolve(), summary, settings)
        raise


def _redact(summary: Summary, secrets: Secrets) -> None:
    for name, value in redacted(summary, secrets.redact):
        setattr(summary, name, value)


def _announce(root: Path, summary: Summary, settings: Settings) -> list[str]:
    """Returns what went wrong. None of it changes the run's exit status."""
    urls, command = [url.get_secret_value() for url in settings.notify], settings.after_run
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
        done = run_process(
            ["/bin/sh", "-c", command],
            timeout=AFTER_RUN_SECONDS,
            input=summary.model_dump_json().encode(),
            cwd=folder,
            capture_output=False,
        )
    except subprocess.TimeoutExpired:
        return f"`after_run` was killed after {AFTER_RUN_SECONDS} seconds."
    except OSError as error:
        return f"`after_run` did not start: {error}"
    return f"`after_run` ended with status {done.returncode}." if done.returncode else None
