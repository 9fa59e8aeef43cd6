"""What a run and a session may spend, and what they have spent."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import BaseModel

from harness.messages import Reply, RequestFailure, Usage
from harness.options import SessionLimits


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
    """The money, tokens and time that a session, or a part of one, has used."""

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
    """One session's limits and spending, shared by its agents.

    Every request's cost is counted by `charge`, which passes it on to the run's budget. Time counts only
    while an agent works. It is read from the monotonic clock, which stops while the machine sleeps.
    """

    def __init__(self, limits: SessionLimits, run_budget: RunBudget) -> None:
        self.limits = limits
        self.run_budget = run_budget
        self._saved = Spend()
        """The part of the spending that is in a journal."""
        self._unsaved = Spend()
        self._failed_in_this_run = Spend()
        self._counted_to = 0.0
        """The time up to this reading of the monotonic clock has been counted, or does not count."""
        self._timeouts: list[asyncio.Timeout] = []
        """There is one for each agent that is working now."""

    @property
    def spend(self) -> Spend:
        self._update_clock()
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
        self._update_clock()
        unsaved, self._unsaved = self._unsaved, Spend()
        self._saved += unsaved
        return unsaved

    def load(self, spent: Spend) -> None:
        """Count spending that was read from a journal. The run that spent it has already been charged."""
        self._saved += spent
        if spent.failed_in_run == self.run_budget.run_id:
            self._failed_in_this_run += spent

    def shares(self, steps: int) -> dict[str, float]:
        """The share of each limit, from 0 to 1, that is used after this many steps, by its description.

        Requests that failed are left out, because they are not the agent's doing.
        """
        minutes, phase_steps = self.limits.session_minutes, self.limits.phase_steps
        return {
            **self._cap_shares(count_failures=False),
            f"{minutes:g} minutes for the session": self.spend.seconds / 60 / minutes,
            f"{phase_steps} steps for the phase": steps / phase_steps,
        }

    def reached_cap(self, *, count_failures: bool) -> str | None:
        """The description of the cap on dollars or tokens that has been reached, if there is one.

        With `count_failures`, requests that failed in this run count too, because they were paid for.
        Those of earlier runs never count, so that a session can go on once its provider has recovered.
        """
        shares = self._cap_shares(count_failures=count_failures)
        return next((cap for cap, share in shares.items() if share >= 1), None)

    def _cap_shares(self, *, count_failures: bool) -> dict[str, float]:
        limits, spend = self.limits, self.spend
        usd = spend.cost_usd - spend.failed_usd
        tokens = spend.tokens.total - spend.failed_tokens
        if count_failures:
            usd += self._failed_in_this_run.failed_usd
            tokens += self._failed_in_this_run.failed_tokens
        shares = {f"${limits.session_usd:.2f} for the session": usd / limits.session_usd}
        if limits.session_tokens:
            shares[f"{limits.session_tokens:,} tokens for the session"] = tokens / limits.session_tokens
        return shares

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[asyncio.Timeout]:
        """Count the time in this block. It raises TimeoutError when the session's or the run's time is up."""
        if not self._timeouts:
            self._counted_to = time.monotonic()
        async with asyncio.timeout(None) as timeout:
            self._timeouts.append(timeout)
            self._reschedule_timeouts()
            try:
                yield timeout
            finally:
                self._update_clock()
                self._timeouts.remove(timeout)

    def exclude_wait(self, seconds: float) -> None:
        """Leave a wait for the provider, which starts now, out of the session's time."""
        self._update_clock()
        self._counted_to = max(self._counted_to, time.monotonic() + seconds)
        self._reschedule_timeouts()

    def rewind_clock(self, seconds: float) -> None:
        """Set the clock back to this reading, because the time since went to a request that failed."""
        self._update_clock()
        self._unsaved.seconds = min(self._unsaved.seconds, seconds - self._saved.seconds)
        self._reschedule_timeouts()

    def _update_clock(self) -> None:
        now = time.monotonic()
        if self._timeouts and now > self._counted_to:
            self._unsaved.seconds += now - self._counted_to
            self._counted_to = now

    def _reschedule_timeouts(self) -> None:
        work_left = self.limits.session_minutes * 60 - self.spend.seconds
        wait_left = self._counted_to - time.monotonic()
        run_left = self.run_budget.deadline - time.time()
        when = asyncio.get_running_loop().time() + min(work_left + wait_left, run_left)
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(when)
