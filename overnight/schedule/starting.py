"""What happens when the scheduler fires, and the rehearsal of it."""

import os
import sys
import time
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_log_path

from overnight.schedule.entry import name_of
from overnight.schedule.when import parse_clock, too_late
from repository.errors import BadInput

if TYPE_CHECKING:
    from overnight.workspace import Workspace

KEPT_DAYS = 30


def logs_of(root: Path) -> Path:
    """Outside the repository, so that there is a log even if that is gone."""
    return user_log_path("overnight") / name_of(root)


def start(root: Path, at: str, until: str | None, options: list[str]) -> None:
    """Become `overnight run`, with its output in tonight's log."""
    now = datetime.now()
    try:
        _log_to(logs_of(root) / f"{now:%Y-%m-%d}.log")
        os.write(1, f"== {now:%Y-%m-%d %H:%M:%S}\n".encode())
    except OSError as error:
        print(f"overnight: there is no log tonight: {error}", file=sys.stderr)
    if until and too_late(parse_clock(at), parse_clock(until), now):
        print(f"Skipped: the machine was not awake between {at} and {until}.")
        return
    os.execv(sys.executable, [sys.executable, "-P", "-m", "overnight", "run", "-C", str(root), *options])


def _log_to(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in path.parent.glob("????-??-??.log"):
        if _is_own_log(old) and old.stat().st_mtime < time.time() - KEPT_DAYS * 86400:
            old.unlink()
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (1, 2):
        os.dup2(log, stream)


def _is_own_log(path: Path) -> bool:
    """Each of Overnight's logs starts with the date that is also its name."""
    heading = os.fsencode(f"== {path.stem} ")
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(heading)) == heading


async def check(workspace: "Workspace", feature: str | None) -> str:
    """The banner of a run that has all it needs. No model is asked."""
    from harness.budget import RunBudget
    from harness.providers.endpoints import MissingKey
    from overnight.run.notify import NO_APPRISE
    from overnight.run.preflight import checked
    from overnight.scheduler.scheduler import Scope
    from overnight.settings import user_file
    from overnight.wiring import banner, open_workshop

    settings, tip = workspace.settings, workspace.tip()
    checked(Scope(features=(feature,) if feature else None), tip)
    if settings.notify and not find_spec("apprise"):
        raise BadInput(NO_APPRISE)
    try:
        async with (
            open_workshop(
                workspace.git, settings, RunBudget(settings.budget.run_usd), lambda event: None
            ) as shop,
            shop.gate.sandboxes.open(tip.commit),
        ):
            return banner(shop)
    except MissingKey as error:
        raise BadInput(
            f"{error}\nA scheduler doesn't have your shell's keys, and its entry holds none. Put the key in "
            f'{user_file()}, as anthropic_api_key = "...", openai_api_key or api_key.'
        ) from None
