"""A sandbox before it is handed out, and the spare one that waits for the next to be needed."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from repository.errors import InfrastructureError
from repository.git import Git
from repository.threads import finish
from sandbox.channel import Channel
from sandbox.checkout import Checkout
from sandbox.environments import Environment
from sandbox.slots import Slot, stands


class Berth:
    """A slot with its guest, which starts up while the files are put in place. Nobody has used it yet."""

    def __init__(self, git: Git, slot: Slot, channel: Channel, places: Mapping[str, str]) -> None:
        self.slot, self.channel, self.places = slot, channel, places
        self.checkout = Checkout(git, slot.path / "repo", slot.path / "git")
        self._environment: Environment | None = None

    @property
    def sound(self) -> bool:
        return self.channel.open and stands(self.slot.held)

    def clean(self, commit: str, environment: Environment, *, exactly: bool = False) -> None:
        """Undo what the slot's last user did. This is the part that has to look at every file."""
        self.checkout.reset(commit, environment.installed, exactly=exactly)
        whole = environment.put_in(self.slot.path, self.checkout.marks)
        # Where this commit tracks files among the installed ones, a switch would remove those.
        apart = not self.checkout.marks.keys() & environment.installed
        self._environment = environment if whole and apart else None

    def furnish(self, commit: str, environment: Environment) -> None:
        if self.slot.resumed:
            return self.checkout.resume(commit)
        if environment == self._environment:
            with suppress(InfrastructureError):  # Git may have collected the commit that is here.
                return self.checkout.switch(commit)
        return self.clean(commit, environment, exactly=True)


class Spare:
    """A berth that is made ready in the background, and held until it is given up."""

    def __init__(self, berth: AbstractAsyncContextManager[Berth]) -> None:
        self._ready: asyncio.Future[Berth] = asyncio.Future()
        self._holding = asyncio.create_task(self._hold(berth))

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Berth | None]:
        """None if it failed. Whoever then opens a sandbox meets the cause, and reports it."""
        try:
            await asyncio.wait((self._ready, self._holding), return_when=asyncio.FIRST_COMPLETED)
            yield self._ready.result() if self._ready.done() and self._ready.result().sound else None
        finally:
            await self.close()

    async def close(self) -> None:
        self._holding.cancel()
        await finish(asyncio.wait([self._holding]))
        if not self._holding.cancelled():
            self._holding.result()

    async def _hold(self, berth: AbstractAsyncContextManager[Berth]) -> None:
        # A task that ended cancelled would keep the checkout's marks in memory, through its traceback.
        with suppress(InfrastructureError, OSError, asyncio.CancelledError):
            async with berth as ready:
                self._ready.set_result(ready)
                await asyncio.Future()
