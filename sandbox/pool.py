"""The way in: `Sandboxes` picks a backend and opens sandboxes on a repository's commits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from sandbox import bubblewrap, files, unconfined
from sandbox.backend import INSIDE, Backend
from sandbox.box import Box
from sandbox.channel import Channel
from sandbox.checkout import Checkout
from sandbox.errors import BadInput
from sandbox.git import Git
from sandbox.options import SandboxOptions
from sandbox.protocol import Sandbox
from sandbox.slots import Slots
from sandbox.threads import blocking, finish

VARIABLES = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "USER": "agent",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
}


class Sandboxes:
    def __init__(self, git: Git, options: SandboxOptions, setup_seconds: float) -> None:
        self._git, self._options, self._setup_seconds = git, options, setup_seconds
        self._slots = Slots(git.common)
        self._backend: Backend
        if options.sandbox == "worktree":
            self.backend, self._backend = "worktree", unconfined.Unconfined(git.root)
        else:
            if why := bubblewrap.obstacle():
                raise BadInput(why)
            self.backend, self._backend = "bubblewrap", bubblewrap.Bubblewrap(git.root)

    async def __aenter__(self) -> Self:
        await blocking(self._slots.prune)
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def kept(self) -> list[str]:
        return sorted(self._slots.kept())

    def discard(self, keep: str) -> None:
        self._slots.discard(keep)

    async def toolchain(self) -> str:
        return "bash"

    @asynccontextmanager
    async def open(
        self, commit: str, *, landed: str | None = None, keep: str | None = None, network: bool = False
    ) -> AsyncIterator[Sandbox]:
        slot = self._slots.take(keep)
        try:
            places = INSIDE if self._backend.confined else unconfined.places(slot.path)
            objects = str(self._git.common / "objects")
            mounts = {"/sandbox/objects": objects}
            variables = {
                **VARIABLES,
                **self._backend.variables,
                "HOME": places["home"],
                "TMPDIR": places["tmp"],
            }
            variables["PATH"] = (
                f"{places['repo']}/.venv/bin:{places['repo']}/node_modules/.bin:" + variables["PATH"]
            )
            checkout = Checkout(self._git, slot.path / "repo", slot.path / "git")
            for name in ("home", "tmp", "scratch", "logs", "control"):
                files.empty(slot.path / name)
            channel = Channel(await self._backend.start(slot.path, variables, mounts))
            try:
                await blocking(checkout.resume if slot.resumed else checkout.reset, commit)
                slot.show_history(
                    commit,
                    self._git.common,
                    ["/sandbox/objects" if self._backend.confined else objects],
                    places["meta"],
                )
                if keep:
                    slot.keep(keep)
                yield Box(channel, checkout, places, self._setup_seconds, None)
            finally:
                await finish(channel.close())
        finally:
            slot.release()
