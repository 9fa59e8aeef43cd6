"""Putting a feature's question to the person at the terminal, while the other jobs go on."""

import asyncio
import os
import sys
import termios
from dataclasses import dataclass, field
from functools import cache

from overnight.reports.live import Live
from overnight.steer import changes
from repository.branch import Branch
from repository.change import Change
from repository.errors import BadInput
from repository.features import Feature
from repository.snapshot import Snapshot
from repository.text import clip

SECONDS = 120


@dataclass
class Person:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    away: bool = False
    """They have let a question go unanswered, so the rest of the night waits for no other."""


@cache
def _person_at(live: Live) -> Person:
    return Person()


async def ask_now(branch: Branch, live: Live, id: str) -> None:
    """The question has been committed already, so it keeps if nobody answers."""
    person = _person_at(live)
    async with person.turn:
        asked = branch.tip().features.get(id)
        if person.away or not _at_terminal() or not (asked and asked.blocked):
            return None
        with live.paused():
            words = await _read_line(live, asked)
        person.away = words is None
        if not words:
            return live.say(f'{id} waits for: overnight answer {id} "..."')

        def decide(tip: Snapshot) -> Change:
            if id not in tip.features or tip.features[id].blocked != asked.blocked:
                raise BadInput(f"{id} was answered or dropped meanwhile.")
            branch.secrets.refuse("Your answer", words)
            return changes.answer(tip, id, words)

        try:
            live.say(changes.record(branch, decide).subject)
        except BadInput as error:
            live.say(str(error))


def _at_terminal() -> bool:
    """A job in the background that reads its terminal would be stopped."""
    try:
        return sys.stdout.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError):
        return False


async def _read_line(live: Live, feature: Feature) -> str | None:
    """None if the time ran out, or the input has ended."""
    loop, terminal, typed = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    # What was typed before the question is no answer to it.
    termios.tcflush(terminal, termios.TCIFLUSH)
    how = "Type yes, or what to do instead" if feature.awaiting else "Type your answer"
    live.say(f"\n{feature.id} {feature.name}\n{clip(feature.blocked or '', 8000)}")
    live.say(f"{how}, within {SECONDS} seconds. Enter alone leaves it for later.")
    loop.add_reader(terminal, typed.set)
    try:
        await asyncio.wait_for(typed.wait(), SECONDS)
        content = os.read(terminal, 65536)
    except (TimeoutError, OSError):
        return None
    finally:
        loop.remove_reader(terminal)
    return content.decode(errors="replace").strip() if content else None
