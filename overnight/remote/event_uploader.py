"""Carries a session's trace and checkpoints to the run, in order, while the session goes on."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from temporalio.service import RPCError

from coding_agent.job import Job
from gate.gate import Gate
from harness.budget import RunBudget
from harness.trace import Event
from overnight.remote import checkpoints
from overnight.remote.connection import may_pass
from overnight.remote.git_transfer import Route, holds_secret
from overnight.remote.messages import PIECE_BYTES, Checkpoint, Grant, Letter, Mailbox, News, Picture
from overnight.remote.validate import tame_event
from repository.errors import BadInput, InfrastructureError
from repository.threads import blocking

LINGER_SECONDS = 0.1
"""A reply and its tools' results then travel together."""
UNREPORTED_SECONDS = 10
LARGEST_PICTURE = 1_800_000
TURNS = ("Plan", "Execute", "Verify", "Review")


class Share(RunBudget):
    """Money that may be spent only while the run hears of it. Another worker may be given the rest."""

    def __init__(self, grant: Grant) -> None:
        super().__init__(grant.usd, None if grant.seconds is None else time.time() + grant.seconds)
        self.unreported: deque[float] = deque()
        """When each event that is still on its way happened."""

    def exhausted(self) -> str | None:
        if self.unreported and time.monotonic() - self.unreported[0] > UNREPORTED_SECONDS:
            return "The worker could not reach Temporal."
        return super().exhausted()


class Courier:
    def __init__(self, mailbox: Mailbox, route: Route, gate: Gate, job: Job, grant: Grant) -> None:
        self.mailbox = mailbox
        self.route = route
        self.gate = gate
        self.job = job
        self.grant = grant
        self.share = Share(grant)
        self._events: deque[Event] = deque()
        self._checkpoint: tuple[checkpoints.Papers, str | None] | None = None
        self._turns = 0
        self._closed = False
        self._due = asyncio.Event()

    def listen(self, event: Event) -> None:
        self._events.append(event)
        self.share.unreported.append(time.monotonic())
        if event.kind == "phase" and event.phase in TURNS:
            # The first turn here may be one that is resumed, with files that no candidate holds yet.
            self._turns += 1
            if self._turns > 1:
                self.keep(None)
        self._due.set()

    def keep(self, tree: str | None) -> None:
        if checkpoints.STATE in (found := checkpoints.papers(self.gate, self.job)):
            redact = self.gate.secrets.redact_known
            masked = {
                name: redact(content.decode(errors="replace")).encode() for name, content in found.items()
            }
            self._checkpoint = masked, tree

    def close(self) -> None:
        self._closed = True
        self._due.set()

    async def carry(self) -> None:
        """Until it is closed, and all is delivered."""
        while self._events or self._checkpoint or not self._closed:
            if self._events:
                await self._send_news()
            elif self._checkpoint:
                (found, tree), self._checkpoint = self._checkpoint, None
                # A checkpoint that can't travel only means more to do again.
                with suppress(InfrastructureError, BadInput):
                    commit = await blocking(checkpoints.pack_up, self.gate, self.job, found, tree)
                    if await self.holds_secret(commit):
                        continue
                    parcel, pack = await blocking(
                        self.route.send, commit, has=self.job.base, push=self.grant.parcel.pushed
                    )
                    await self.send(Checkpoint(sender=self.grant.sender, parcel=parcel), pack)
            else:
                self._due.clear()
                await self._due.wait()
                await asyncio.sleep(0 if self._closed else LINGER_SECONDS)

    async def holds_secret(self, parcel: str) -> bool:
        return await blocking(holds_secret, self.gate.git, parcel, self.job.base, self.gate.secrets)

    async def send(self, letter: Letter, content: bytes = b"") -> None:
        """Through any outage. If that is long, the activity is cancelled."""
        send = self.mailbox.send if isinstance(letter, Picture) else self.mailbox.send_packed
        while True:
            try:
                return await send(letter, content)
            except RPCError as error:
                if not may_pass(error):
                    raise
                await asyncio.sleep(1)

    async def _send_news(self) -> None:
        events: list[Event] = []
        size = 0
        while self._events and size < PIECE_BYTES:
            events.append(tame_event(self._events.popleft(), self.job, self.gate.secrets.redact))
            size += len(events[-1].model_dump_json())
        for name in (name for event in events for name in event.images):
            if len(content := (self.gate.git.traces / name).read_bytes()) <= LARGEST_PICTURE:
                await self.send(Picture(sender=self.grant.sender, name=name), content)
        await self.send(News(sender=self.grant.sender, events=events))
        for _ in events:
            self.share.unreported.popleft()
