"""The way in: `Sandboxes` picks a backend and opens sandboxes on a repository's commits."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Self

from sandbox import files
from sandbox.box import Box
from sandbox.checkout import Checkout
from sandbox.disk import save
from sandbox.environments import Environment, Environments
from sandbox.git import Git
from sandbox.harvest import harvest
from sandbox.launcher import Launcher, choose
from sandbox.options import SandboxOptions
from sandbox.protocol import Sandbox
from sandbox.slots import Slot, Slots, note
from sandbox.threads import blocking

VERSIONS = """
show() { command -v "$1" >/dev/null && said=$("$@" 2>/dev/null) && echo "$1 ${said%%$'\\n'*}"; }
for name in python3 uv node bun deno cargo ruby php gcc java; do show $name --version & done
show go version &
wait
for name in pip poetry npm pnpm yarn javac mvn gradle make cmake psql sqlite3 chromium; do
  command -v $name >/dev/null && echo $name
done
"""


class Sandboxes:
    def __init__(self, git: Git, options: SandboxOptions, setup_seconds: float) -> None:
        """Raises `BadInput`, with what to install, if nothing can confine."""
        self._git, self._setup_seconds = git, setup_seconds
        self._slots = Slots(git.common)
        self.backend, self._backend = choose(git, self._slots.cache, options)
        self._launcher = Launcher(git, self._backend, options)
        self._environments = Environments(git, self._slots, options.cache_gb * 2**30)
        self._toolchain = ""
        self._asking = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._backend.enter()
        await blocking(self._slots.prune)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._launcher.close()

    @asynccontextmanager
    async def open(
        self, commit: str, *, landed: str | None = None, keep: str | None = None, network: bool = False
    ) -> AsyncIterator[Sandbox]:
        """A sandbox on a clean checkout of `commit`. The caller runs `setup()`.

        `landed` is a commit whose `init.sh` may build the cached environment; without it the cache is empty.
        `keep` names the checkout: until it is discarded, that name opens the files as they were left.
        `network` gives every command the network that `init.sh` has.
        """
        async with AsyncExitStack() as stack:
            if keep in self._slots.kept():
                landed = None
            cached = self._environments.use(commit, landed, self._backend.identity, self._build)
            async with cached as environment:
                slot = await stack.enter_async_context(self._slots.take(keep))
                box, _ = await stack.enter_async_context(self._open(slot, commit, environment, network))
            if keep is not None and not slot.resumed:
                await blocking(slot.keep, keep)
            yield box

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

    @asynccontextmanager
    async def _open(
        self, slot: Slot, commit: str, environment: Environment, network: bool = False
    ) -> AsyncIterator[tuple[Box, Checkout]]:
        checkout = Checkout(self._git, slot.path / "repo", slot.path / "git")
        places = self._launcher.places(slot.path)

        def prepare() -> None:
            if slot.resumed:
                checkout.resume(commit)
            else:
                checkout.reset(commit, environment.installed)
                environment.put_in(slot.path, checkout.marks)
            slot.show_history(commit, self._git.common, self._launcher.objects, places["meta"])

        # The guest starts up while the files are put in place. It touches none until it is asked to.
        async with self._launcher.launch(slot.path, network=network) as channel:
            await blocking(prepare)
            box = Box(channel, checkout, places, self._setup_seconds, self._launcher.network)
            await box.begin(network=network)
            yield box, checkout

    async def _build(self, landed: str, path: Path) -> None:
        async with self._slots.take() as slot:
            async with self._open(slot, landed, Environment()) as (box, checkout):
                folders = await harvest(box, checkout, portable=self._backend.confined)
            if folders:
                await blocking(self._environments.store, slot.path, folders, path)
