"""What a run and a session may spend, and what they have spent."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import BaseModel

from harness.messages import Usage
from harness.options import Limits


class Purse:
    """A run's money and time, shared by its jobs. `until` is in seconds since the epoch."""

    def __init__(self, usd: float, until: float | None = None, parent: "Purse | None" = None) -> None:
        self.usd = usd
        self.until = until
        self.parent = parent
        self.spent = 0.0

    @property
    def deadline(self) -> float:
        """The earliest `until`, its parents' included. Infinity if there is none."""
        own = math.inf if self.until is None else self.until
        return min(own, self.parent.deadline) if self.parent else own

    def charge(self, usd: float) -> None:
        self.spent += usd
        if self.parent:
            self.parent.charge(usd)

    def exhausted(self) -> str | None:
        """Why nothing more may be asked of a model, if that is so."""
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
    """The time that agents worked."""
    by_phase: dict[str, float] = {}
    """Dollars."""

    def __add__(self, other: "Spend") -> "Spend":
        mine, theirs = self.by_phase, other.by_phase
        return Spend(
            cost_usd=self.cost_usd + other.cost_usd,
            tokens=self.tokens + other.tokens,
            steps=self.steps + other.steps,
            seconds=self.seconds + other.seconds,
            by_phase={phase: mine.get(phase, 0) + theirs.get(phase, 0) for phase in mine | theirs},
        )


class Meter:
    """One session's spending, shared by its agents.

    Its clock runs only while an agent works. It is the monotonic one, which stands still while the machine
    sleeps.
    """

    def __init__(self, limits: Limits, purse: Purse) -> None:
        self.limits = limits
        self.purse = purse
        self._saved = Spend()
        self._unsaved = Spend()
        self._counted_to = 0.0
        self._alarms: list[asyncio.Timeout] = []

    @property
    def spend(self) -> Spend:
        self._tick()
        return self._saved + self._unsaved

    def charge(self, phase: str, tokens: Usage, usd: float, steps: int) -> None:
        self._unsaved += Spend(cost_usd=usd, tokens=tokens, steps=steps, by_phase={phase: usd})
        self.purse.charge(usd)

    def save(self) -> Spend:
        """What no journal holds yet, for the caller to write to one."""
        self._tick()
        unsaved, self._unsaved = self._unsaved, Spend()
        self.load(unsaved)
        return unsaved

    def load(self, spent: Spend) -> None:
        """Count what a journal holds. It was charged to a purse when it was spent."""
        self._saved += spent

    def shares(self, steps: int) -> dict[str, float]:
        """How much of each limit is used, by its name, after this many steps of a phase."""
        limits, spend = self.limits, self.spend
        shares = {
            f"${limits.session_usd:.2f} for the session": spend.cost_usd / limits.session_usd,
            f"{limits.session_minutes:g} minutes for the session": spend.seconds
            / 60
            / limits.session_minutes,
            f"{limits.phase_steps} steps for the phase": steps / limits.phase_steps,
        }
        if cap := limits.session_tokens:
            shares[f"{cap:,} tokens for the session"] = (spend.tokens.prompt + spend.tokens.output) / cap
        return shares

    @asynccontextmanager
    async def working(self) -> AsyncIterator[asyncio.Timeout]:
        """Run the clock. When the session's time or the run's is up, the block raises TimeoutError."""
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
        """Stop the clock for a wait that starts now and is not the agent's doing."""
        self._tick()
        self._counted_to = max(self._counted_to, time.monotonic() + seconds)
        self._set_alarms()

    def _tick(self) -> None:
        now = time.monotonic()
        if self._alarms and now > self._counted_to:
            self._unsaved.seconds += now - self._counted_to
            self._counted_to = now

    def _set_alarms(self) -> None:
        left = self.limits.session_minutes * 60 - self.spend.seconds + self._counted_to - time.monotonic()
        when = asyncio.get_running_loop().time() + min(left, self.purse.deadline - time.time())
        for alarm in self._alarms:
            if not alarm.expired():
                alarm.reschedule(when)
