"""Choosing a backend, and starting guests on it with all that a sandbox is given."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path

from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.threads import blocking, finish
from sandbox import bubblewrap, files, unconfined
from sandbox.backend import INSIDE, INSIDE_CLONE, Backend
from sandbox.box import Network
from sandbox.channel import Channel
from sandbox.history import History
from sandbox.indexes import Indexes
from sandbox.options import SandboxOptions
from sandbox.policy import Policy
from sandbox.proxy import Proxy
from sandbox.toolchains import Toolchains

VARIABLES = {
    "CI": "true",
    "LANG": "C.UTF-8",
    "USER": "agent",
    # Python takes a .pyc for current if its source has the same size and second.
    "PYTHONDONTWRITEBYTECODE": "1",
    "UV_COMPILE_BYTECODE": "1",
    # A hard link would let a change to an installed file reach uv's cache.
    "UV_LINK_MODE": "copy",
    # Without these, pip and npm wait for a network that most commands don't have.
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
}
"""A project's tests see these, so none may change how its code behaves, as `NO_COLOR` or `TERM` would."""
OBJECTS = "/sandbox/objects"


def choose(git: Git, cache: Path, options: SandboxOptions) -> tuple[str, Backend]:
    if options.sandbox == "worktree":
        return "worktree", unconfined.Unconfined(git.root, options)
    obstacle = None
    if options.sandbox == "bubblewrap" or (
        options.sandbox == "auto" and not (options.image or options.dockerfile)
    ):
        if not (obstacle := bubblewrap.obstacle()):
            return "bubblewrap", bubblewrap.Bubblewrap(git.root, options)
        if options.sandbox == "bubblewrap":
            raise BadInput(obstacle)
    from sandbox.containers import Docker

    try:
        return "docker", Docker(git.root, cache, options)
    except BadInput as error:
        if not obstacle:
            raise
        advice = "`--sandbox worktree` runs the agent unconfined, with all your rights."
        raise BadInput(f"Nothing here can confine the agent.\n- {obstacle}\n- {error}\n{advice}") from error


class Launcher:
    def __init__(self, git: Git, history: History, backend: Backend, options: SandboxOptions) -> None:
        self._git, self._history, self._backend, self._options = git, history, backend, options
        self._mounts = [os.path.abspath(os.path.expanduser(path)) for path in options.mounts]
        for path in self._mounts:
            if not os.path.exists(path):
                raise BadInput(f"`mounts` names {path}, which does not exist.")
        self._channels: set[Channel] = set()

    @cached_property
    def _indexes(self) -> Indexes:
        visible = self._mounts if self._backend.confined else ["/"]
        return Indexes(visible, Toolchains(self._git.root).variables["PATH"])

    @cached_property
    def network(self) -> Network | None:
        """None if sandboxes have the host's own."""
        if not self._backend.confined:
            return None
        proxy = Proxy(Policy(self._options, self._indexes))
        return Network(proxy, proxy.variables)

    @property
    def objects(self) -> str:
        """The history's objects, as commands see it."""
        return OBJECTS if self._backend.confined else str(self._history.objects)

    def places(self, slot: Path, *, clone: bool = False) -> dict[str, str]:
        """A slot's folders, as commands see them."""
        if not self._backend.confined:
            return unconfined.places(slot)
        return INSIDE_CLONE if clone else INSIDE

    @asynccontextmanager
    async def launch(
        self, slot: Path, *, network: bool = False, clone: bool = False
    ) -> AsyncIterator[Channel]:
        await blocking(_clear, slot)
        await blocking(self._history.begin)
        places = self.places(slot, clone=clone)
        mounts = {path: path for path in self._mounts} | {OBJECTS: str(self._history.objects)}
        variables = {**VARIABLES, **self._indexes.variables, **self._backend.variables}
        certificates = list(dict.fromkeys(self._indexes.certificates.values()))
        for name, file in self._indexes.certificates.items():
            inside = f"/sandbox/certificates/{certificates.index(file)}.pem"
            variables[name], mounts[inside] = inside if self._backend.confined else file, file
        variables |= self.network.variables if network and self.network else {}
        variables |= {name: os.environ[name] for name in self._options.pass_env if name in os.environ}
        own = f"{places['repo']}/.venv/bin:{places['repo']}/node_modules/.bin"
        variables |= {"HOME": places["home"], "TMPDIR": places["tmp"], "PATH": f"{own}:{variables['PATH']}"}
        started: list[Channel] = []

        async def start() -> None:
            started.append(Channel(await self._backend.start(slot, places, variables, mounts)))
            self._channels.update(started)

        try:
            await finish(start())
            yield started[0]
        finally:
            for channel in started:
                await finish(channel.close())
                self._channels.discard(channel)
            with suppress(InfrastructureError):  # The next use tries again.
                await blocking(_clear, slot)

    async def close(self) -> None:
        await finish(asyncio.gather(*(channel.close() for channel in self._channels)))


def _clear(slot: Path) -> None:
    for name in ("tmp", "scratch", "logs", "control"):
        files.empty(slot / name)
