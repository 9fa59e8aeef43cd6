"""The run's purse can't be consulted from another machine, so each order takes a share of it along."""

import asyncio
from contextlib import suppress

from harness.budget import RunBudget

SMALLEST = 1 / 4
"""Of an even share. Near the budget's end, fewer jobs go on, and finish, with what is left."""


class Shares:
    def __init__(self, run_budget: RunBudget, jobs: int) -> None:
        self.run_budget = run_budget
        self.jobs = jobs
        self._held: dict[str, float] = {}
        """What each session may still spend."""
        self._released = asyncio.Event()

    @property
    def free(self) -> float:
        return self.run_budget.usd - self.run_budget.spent - sum(self._held.values())

    async def take(self, session: str, most: float) -> float | None:
        """Wait until some money is free. None once the run's money or time is gone."""
        while not self.run_budget.exhausted():
            if (free := self.free) > 1e-9 or not self._held:
                even = (
                    max(self.run_budget.usd - self.run_budget.spent, self.run_budget.usd * SMALLEST)
                    / self.jobs
                )
                self.hold(session, share := min(most, even, free))
                return share
            self._released.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._released.wait(), 5)
        return None

    def hold(self, session: str, usd: float) -> None:
        self._held[session] = max(usd, 0)

    def release(self, session: str) -> None:
        self._held.pop(session, None)
        self._released.set()
