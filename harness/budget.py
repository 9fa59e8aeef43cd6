"""What a run and a session may spend, and what they have spent."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import BaseModel

from harness.messages import Reply, RequestFailure, Usage
from harness.options import Limits


class RunBudget:
    """A run's money and time, shared by its jobs. `until` is in seconds since the epoch."""

    def __init__(self, usd: float, until: float | None = None, parent: "RunBudget | None" = None) -> None:
        self.usd = usd
        self.until = until
        self.parent = parent
        self.spent = 0.0
        self.run_id = uuid.uuid4().hex

    @property
    def deadline(self) -> float:
        """The earliest `until` of this budget and its parents, or infinity if there is none."""
        own = math.inf if self.until is None else self.until
        return min(own, self.parent.deadline) if self.parent else own

    def charge(self, usd: float) -> None:
        self.spent += usd
        if self.parent:
            self.parent.charge(usd)

    def exhausted(self) -> str | None:
        """The reason why no further request may be sent, or None if one may."""
        if self.spent >= self.usd:
            return f"The run's budget of ${self.usd:.2f} is spent."
        if self.until is not None and time.time() >= self.until:
            return "The run's time is up."
        return self.parent.exhausted() if self.parent else None


class Spend(BaseModel):
    cost_usd: float = 0.0
    tokens: Usage = Usage()
    steps: int = 0
    seconds: float = 0.0
    """How long agents worked."""
    by_phase: dict[str, float] = {}
    """The cost of each phase, in USD."""
    failed_usd: float = 0.0
    """The part of `cost_usd` that went on requests that gave no reply."""
    failed_tokens: int = 0
    failed_in_run: str = ""
    """The id of the run in which the last of those requests failed."""

    def __add__(self, other: "Spend") -> "Spend":
        mine, theirs = self.by_phase, other.by_phase
        return Spend(
            cost_usd=self.cost_usd + other.cost_usd,
            tokens=self.tokens + other.tokens,
            steps=self.steps + other.steps,
            seconds=self.seconds + other.seconds,
            by_phase={phase: mine.get(phase, 0) + theirs.get(phase, 0) for phase in mine | theirs},
            failed_usd=self.failed_usd + other.failed_usd,
            failed_tokens=self.failed_tokens + other.failed_tokens,
            failed_in_run=other.failed_in_run or self.failed_in_run,
        )


class SessionBudget:
    """One session's spending, shared by its agents.

    Time counts only while an agent works. It is read from the monotonic clock, which stops while the
    machine sleeps.
    """

    def __init__(self, limits: Limits, run_budget: RunBudget) -> None:
        self.limits = limits
        self.run_budget = run_budget
        self._saved = Spend()
        self._unsaved = Spend()
        self._failed_in_this_run = Spend()
        self._counted_to = 0.0
        self._alarms: list[asyncio.Timeout] = []

    @property
    def spend(self) -> Spend:
        self._tick()
        return self._saved + self._unsaved

    def charge(self, phase: str, answer: Reply | RequestFailure) -> None:
        usd = answer.cost_usd
        spent = Spend(cost_usd=usd, tokens=answer.usage, by_phase={phase: usd})
        if isinstance(answer, Reply):
            spent.steps = 1
        else:
            spent.failed_usd, spent.failed_tokens = usd, answer.usage.total
            spent.failed_in_run = self.run_budget.run_id
            self._failed_in_this_run += spent
        self._unsaved += spent
        self.run_budget.charge(usd)

    def save(self) -> Spend:
        """Return what was spent since the last call, for the caller to write to a journal."""
        self._tick()
        unsaved, self._unsaved = self._unsaved, Spend()
        self._saved += unsaved
        return unsaved

    def load(self, spent: Spend) -> None:
        """Count spending that was read from a journal. The run that spent it has already been charged."""
        self._saved += spent
        if spent.failed_in_run == self.run_budget.run_id:
            self._failed_in_this_run += spent

    def shares(self, steps: int) -> dict[str, float]:
        """How much of each limit the agents' own work has used, after this many steps of a phase."""
        minutes, phase_steps = self.limits.session_minutes, self.limits.phase_steps
        return {
            **self._spending_shares(extra_usd=0, extra_tokens=0),
            f"{minutes:g} minutes for the session": self.spend.seconds / 60 / minutes,
            f"{phase_steps} steps for the phase": steps / phase_steps,
        }

    def reached_cap(self) -> str | None:
        """The cap on dollars or tokens that allows no further request, if there is one.

        Requests that failed in this run count, because they were paid for. Those of earlier runs don't,
        so that a session can go on once its provider has recovered.
        """
        failed = self._failed_in_this_run
        shares = self._spending_shares(failed.failed_usd, failed.failed_tokens)
        return next((name for name, share in shares.items() if share >= 1), None)

    def _spending_shares(self, extra_usd: float, extra_tokens: int) -> dict[str, float]:
        """The shares of the two caps that the replies, and this much more, have used."""
        limits, spend = self.limits, self.spend
        usd = spend.cost_usd - spend.failed_usd + extra_usd
        shares = {f"${limits.session_usd:.2f} for the session": usd / limits.session_usd}
        if cap := limits.session_tokens:
            tokens = spend.tokens.total - spend.failed_tokens + extra_tokens
            shares[f"{cap:,} tokens for the session"] = tokens / cap
        return shares

    @asynccontextmanager
    async def working(self) -> AsyncIterator[asyncio.Timeout]:
        """Count the time in this block. It raises TimeoutError when the session's or the run's time is up."""
        if not self._alarms:
            self._counted_to = time.monotonic()
        async with asyncio.timeout(None) as alarm:
            self._alarms.append(alarm)
            self._set_alarms()
            try:
                yield alarm
            finally:
                self._tick()
                self._alarms.remove(alarm)

    def excuse(self, seconds: float) -> None:
        """Leave a wait for the provider, which starts now, out of the session's time."""
        self._tick()
        self._counted_to = max(self._counted_to, time.monotonic() + seconds)
        self._set_alarms()

    def rewind(self, seconds: float) -> None:
        """Set the clock back to this reading, because the time since went to a request that failed."""
        self._tick()
        self._unsaved.seconds = min(self._unsaved.seconds, seconds - self._saved.seconds)
        self._set_alarms()

    def _tick(self) -> None:
        now = time.monotonic()
        if self._alarms and now > self._counted_to:
            self._unsaved.seconds += now - self._counted_to
            self._counted_to = now

    def _set_alarms(self) -> None:
        left = self.limits.session_minutes * 60 - self.spend.seconds + self._counted_to - time.monotonic()
        when = asyncio.get_running_loop().time() + min(left, self.run_budget.deadline - time.time())
        for alarm in self._alarms:
            if not alarm.expired():
                alarm.reschedule(when)
