"""Putting a feature's question to the person at the terminal, while the other jobs go on."""

import asyncio
import os
import sys
import termios

from overnight.reports.live import Live
from overnight.steer import changes
from repository.branch import Branch
from repository.change import Change
from repository.errors import BadInput
from repository.features import Feature
from repository.snapshot import Snapshot
from repository.text import clip
from repository.threads import in_thread

SECONDS = 120


class TerminalQuestions:
    def __init__(self, branch: Branch, live: Live) -> None:
        self.branch = branch
        self.live = live
        self._one_at_a_time = asyncio.Lock()
        self._person_is_away = False
        """They have let a question go unanswered, so the rest of the night waits for no other."""

    async def ask(self, id: str) -> None:
        """The question has been committed already, so it keeps if nobody answers."""
        async with self._one_at_a_time:
            if self._person_is_away or not _at_terminal():
                return
            asked = await in_thread(lambda: self.branch.tip().features.get(id))
            if not (asked and asked.blocked):
                return
            with self.live.paused():
                answer = await _read_line(self.live, asked)
            self._person_is_away = answer is None
            if not answer:
                self.live.say(f'{id} waits for: overnight answer {id} "..."')
                return
            try:
                self.live.say(await in_thread(self._record_answer, asked, answer))
            except BadInput as error:
                self.live.say(str(error))

    def _record_answer(self, asked: Feature, answer: str) -> str:
        """Returns the subject of the commit."""

        def answer_commit(tip: Snapshot) -> Change:
            if asked.id not in tip.features or tip.features[asked.id].blocked != asked.blocked:
                raise BadInput(f"{asked.id} was answered or dropped meanwhile.")
            return changes.answer(tip, asked.id, answer)

        self.branch.secrets.refuse("Your answer", answer)
        return changes.record(self.branch, answer_commit).subject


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
