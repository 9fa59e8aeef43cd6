"""What a worker keeps between jobs: a copy of each repository, and the workshops that it has open."""

import asyncio
import itertools
import json
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from platformdirs import user_cache_path

from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from overnight.remote.checkpoints import forget
from overnight.remote.git_transfer import Route
from overnight.remote.job_settings import arrived
from overnight.remote.messages import Order
from overnight.settings import Settings
from overnight.wiring import open_gate_and_agents
from repository.git import Git
from repository.secrets import Secrets
from repository.threads import blocking
from sandbox import files
from sandbox.slots import IDLE_DAYS, lock

IDLE_WORKSHOPS = 4
REPOSITORY_GLOB = "[0-9a-f]" * 16
Opened = tuple[Gate, AgentFactory, Settings]


class Premises:
    def __init__(self, flags: Mapping[str, Any], remotes: Sequence[str], secrets: Secrets) -> None:
        self.secrets = secrets
        self.flags = {**flags, "temporal": ""}  # Its sessions run here.
        self.remotes = remotes
        # Workers on one machine each take a folder of their own, and the same one after a restart.
        for number in itertools.count():
            self.folder = user_cache_path("overnight") / "workers" / str(number)
            if held := lock(self.folder):
                self._held = held
                break
        for copy in self.folder.glob(f"{REPOSITORY_GLOB}/"):
            if time.time() - copy.stat().st_mtime > IDLE_DAYS * 86400:
                files.remove(copy)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._routes: dict[str, Route] = {}
        self._open: dict[str, tuple[Opened, AsyncExitStack]] = {}
        self._users: Counter[str] = Counter()
        self._opening = asyncio.Lock()
        self._swept: set[str] = set()

    def alone(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def route(self, order: Order) -> Route:
        root = self.folder / order.repository
        if order.repository not in self._routes:
            root.mkdir(parents=True, exist_ok=True)
            git = Git(root, root / ".git")
            git("init", "--quiet", f"--object-format={'sha1' if len(order.job.base) == 40 else 'sha256'}")
            self._routes[order.repository] = Route(git, order.repository, self.remotes)
        os.utime(root)
        return self._routes[order.repository]

    @asynccontextmanager
    async def workshop(self, order: Order) -> AsyncIterator[Opened]:
        """Jobs with the same repository and settings share one, and with it their view of the rate limit."""
        key = order.repository + json.dumps(order.settings, sort_keys=True)
        async with self._opening:
            self._open[key] = self._open.pop(key) if key in self._open else await self._equip(order)
            for idle in [other for other in self._open if other != key and not self._users[other]][
                :-IDLE_WORKSHOPS
            ]:
                await self._open.pop(idle)[1].aclose()
            self._users[key] += 1
        try:
            yield self._open[key][0]
        finally:
            self._users[key] -= 1

    async def close(self) -> None:
        for _, stack in self._open.values():
            await stack.aclose()
        self._held.close()

    async def _equip(self, order: Order) -> tuple[Opened, AsyncExitStack]:
        git, stack = self.route(order).git, AsyncExitStack()
        settings = arrived(order.settings, self.flags)
        gate, agents = await stack.enter_async_context(
            open_gate_and_agents(git, settings, RunBudget(0), lambda _: None)
        )
        if order.repository not in self._swept:
            self._swept.add(order.repository)
            # What a kill left behind. The run has the checkpoints that count.
            for session in gate.sandboxes.kept():
                forget(gate, session)
            files.remove(git.state / "sessions")
            files.remove(git.traces)
            await blocking(git.attempt, "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
        return (gate, agents, settings), stack
