"""The way in: `SandboxPool` picks a backend and opens sandboxes on a repository's commits."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self

from repository.disk import save
from repository.git import Git
from repository.threads import blocking, together
from sandbox import files
from sandbox.berth import Berth, Spare
from sandbox.box import Box
from sandbox.dependencies import capture_dependencies
from sandbox.environments import Environment, Environments
from sandbox.history import History
from sandbox.launcher import Launcher, choose
from sandbox.options import SandboxOptions
from sandbox.protocol import Sandbox
from sandbox.slots import Slots, note

VERSIONS = """
show() { command -v "$1" >/dev/null && said=$("$@" 2>/dev/null) && echo "$1 ${said%%$'\\n'*}"; }
for name in python3 uv node bun deno cargo ruby php gcc java; do show $name --version & done
show go version &
wait
for name in pip poetry npm pnpm yarn javac mvn gradle make cmake psql sqlite3 chromium; do
  command -v $name >/dev/null && echo $name
done
"""


class SandboxPool:
    def __init__(self, git: Git, options: SandboxOptions, setup_seconds: float) -> None:
        """Raises `BadInput`, with what to install, if nothing can confine."""
        self._git, self._setup_seconds = git, setup_seconds
        self._slots = Slots(git.common)
        self.backend, self._backend = choose(git, self._slots.cache, options)
        self._history = History(git, self._slots)
        self._launcher = Launcher(git, self._history, self._backend, options)
        self._environments = Environments(git, self._slots, options.cache_gb * 2**30)
        self._toolchain = ""
        self._asking = asyncio.Lock()
        self._sessions: list[str] = []
        self._spare: Spare | None = None

    async def __aenter__(self) -> Self:
        await self._backend.enter()
        await blocking(self._slots.prune)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._spare:
                await self._spare.close()
        finally:
            await self._launcher.close()
            await blocking(self._history.close)

    @asynccontextmanager
    async def open(
        self, commit: str, *, landed: str | None = None, keep: str | None = None, network: bool = False
    ) -> AsyncIterator[Sandbox]:
        """A sandbox on a clean checkout of `commit`. The caller runs `setup()`.

        `landed` is a commit whose `init.sh` may build the cached environment; without it the cache is empty.
        `keep` names the checkout: until it is discarded, that name opens the files as they were left.
        `network` gives every command the network that `init.sh` has.
        With none of the three it stands for a fresh clone, so its checkout is not at the agent's path.
        """
        clone = landed is None and keep is None and not network
        resuming = keep in self._slots.kept()
        async with AsyncExitStack() as stack:
            berth = None
            if (spare := self._spare) and not (resuming or network or clone):
                self._spare = None
                berth = await stack.enter_async_context(spare.use())
            async with self._environment(commit, None if resuming else landed) as environment:
                berth = berth or await stack.enter_async_context(self._berth(keep, network, clone))
                await self._furnish(berth, commit, environment)
            box = await self._box(berth, network)
            if keep is not None:
                if not resuming:
                    await blocking(berth.slot.keep, keep)
                self._sessions.append(keep)
                stack.callback(self._sessions.remove, keep)
            # A session opens one sandbox after another, so the next gets ready while the model thinks.
            if landed and self._sessions and not self._spare:
                self._spare = Spare(self._cleaned(landed))
            yield box

    async def show(self, commits: Iterable[str]) -> None:
        """Let git in the open sandboxes read these commits, which are not in their own history."""
        for commit in commits:
            await blocking(self._history.add, commit)

    def kept(self) -> list[str]:
        return sorted(self._slots.kept())

    def discard(self, keep: str) -> None:
        self._slots.discard(keep)

    async def toolchain(self) -> str:
        """One line that names the languages and package managers inside, with their versions."""
        async with self._asking:
            record, key = self._slots.path / "toolchain", f"{time.strftime('%F')} {self._backend.identity}\n"
            if not self._toolchain and (known := note(record) or "").startswith(key):
                self._toolchain = known.removeprefix(key)
            if not self._toolchain:
                self._toolchain = await self._find_toolchain()
                save(record, key + self._toolchain)
        return self._toolchain

    async def _find_toolchain(self) -> str:
        async with self._slots.take(kind="probe") as slot:
            await blocking(files.empty, slot.path / "home")
            async with self._launcher.launch(slot.path) as channel:
                answer = await channel.ask("once", "20", VERSIONS.encode(), 20)
        tools = []
        for line in sorted(answer.split(b"\0", 2)[2].decode(errors="replace").splitlines()):
            name, _, said = line.partition(" ")
            tools.append(" ".join([name, *re.findall(r"\d+(?:\.\d+)+", said)[:1]]))
        return ", ".join(tools) or "bash"

    def _environment(self, commit: str, landed: str | None) -> AbstractAsyncContextManager[Environment]:
        return self._environments.use(commit, landed, self._backend.identity, self._build)

    @asynccontextmanager
    async def _berth(
        self, keep: str | None = None, network: bool = False, clone: bool = False
    ) -> AsyncIterator[Berth]:
        async with (
            self._slots.take(keep) as slot,
            self._launcher.launch(slot.path, network=network, clone=clone) as channel,
        ):
            yield Berth(self._git, slot, channel, self._launcher.places(slot.path, clone=clone))

    @asynccontextmanager
    async def _cleaned(self, landed: str) -> AsyncIterator[Berth]:
        async with AsyncExitStack() as stack:
            async with self._environment(landed, landed) as environment:
                berth = await stack.enter_async_context(self._berth())
                await blocking(berth.clean, landed, environment)
            await self._box(berth)  # Starts its shell.
            yield berth

    async def _furnish(self, berth: Berth, commit: str, environment: Environment) -> None:
        check_out = partial(berth.furnish, commit, environment)
        copy_history = partial(self._history.add, commit)
        if self._git.partial:  # Checking out fetches the files that the history is to hold.
            await blocking(check_out)
            await blocking(copy_history)
        else:
            await together(check_out, copy_history)
        meta = berth.places["meta"]
        await blocking(berth.slot.show_history, commit, self._history.shallow, self._launcher.objects, meta)

    async def _box(self, berth: Berth, network: bool = False) -> Box:
        box = Box(berth.channel, berth.checkout, berth.places, self._setup_seconds, self._launcher.network)
        await box.begin(network=network)
        return box

    async def _build(self, landed: str, path: Path) -> None:
        async with self._slots.take() as slot:
            async with self._launcher.launch(slot.path) as channel:
                berth = Berth(self._git, slot, channel, self._launcher.places(slot.path))
                await self._furnish(berth, landed, Environment())
                box = await self._box(berth)
                folders = await capture_dependencies(box, berth.checkout, portable=self._backend.confined)
            if folders:
                await blocking(self._environments.store, slot.path, folders, path)
