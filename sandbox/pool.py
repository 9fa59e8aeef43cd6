"""The package's entry point: `SandboxPool` opens sandboxes on the commits of a repository."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.threads import blocking, finish
from sandbox import files
from sandbox.backends.base import CONFINED_PATHS, FRESH_CLONE_PATHS
from sandbox.backends.selection import choose_backend
from sandbox.backends.toolchains import Toolchains
from sandbox.checkout import Checkout
from sandbox.connection import GuestConnection
from sandbox.environments import CachedEnvironment, EnvironmentCache, capture_dependencies
from sandbox.guest_sandbox import GuestSandbox
from sandbox.history import HistoryCopy
from sandbox.indexes import PackageIndexes
from sandbox.network import NetworkPolicy, Proxy
from sandbox.options import SandboxOptions
from sandbox.protocol import Sandbox
from sandbox.workdirs import RepositoryCache, Workdir

VARIABLES = {
    "CI": "true",
    "LANG": "C.UTF-8",
    "USER": "agent",
    # Python reuses a .pyc file if its source has the same size and was written in the same second.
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
"""Where a confined sandbox sees the copy of the history."""
VERSIONS_SCRIPT = """
show() { command -v "$1" >/dev/null && said=$("$@" 2>/dev/null) && echo "$1 ${said%%$'\\n'*}"; }
for name in python3 uv node bun deno cargo ruby php gcc java; do show $name --version & done
show go version &
wait
for name in pip poetry npm pnpm yarn javac mvn gradle make cmake psql sqlite3 chromium; do
  command -v $name >/dev/null && echo $name
done
"""


class SandboxPool:
    """Opens sandboxes, and reuses their folders. Leaving its `async with` block stops all that are open."""

    def __init__(self, git: Git, options: SandboxOptions, setup_seconds: float) -> None:
        """Raises `BadInput`, with what to install, if nothing can confine."""
        self._git, self._options, self._setup_seconds = git, options, setup_seconds
        self._cache = RepositoryCache(git.common)
        self.backend, self._backend = choose_backend(git, self._cache.root, options)
        self._history = HistoryCopy(git, self._cache)
        self._environments = EnvironmentCache(git, self._cache, options.cache_gb * 2**30)
        self._mounts = [os.path.abspath(os.path.expanduser(path)) for path in options.mounts]
        for path in self._mounts:
            if not os.path.exists(path):
                raise BadInput(f"`mounts` names {path}, which does not exist.")
        self._connections: set[GuestConnection] = set()
        self._toolchain = ""
        self._toolchain_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._backend.prepare()
        await blocking(self._cache.prune)
        return self

    async def __aexit__(self, *_: object) -> None:
        await finish(asyncio.gather(*(connection.close() for connection in self._connections)))
        await blocking(self._history.close)

    @asynccontextmanager
    async def open(
        self, commit: str, *, landed: str | None = None, keep: str | None = None, network: bool = False
    ) -> AsyncIterator[Sandbox]:
        """Open a sandbox on a clean checkout of `commit`. The caller runs `setup()`.

        `landed` is the commit whose cached environment the sandbox gets. Without it, nothing is installed.
        `keep` names the checkout: until it is discarded, that name opens the files as they were left.
        `network` gives every command the network that `init.sh` has.
        With none of the three it stands for a fresh clone, so its checkout is not at the agent's path.
        """
        fresh_clone = landed is None and keep is None and not network
        if keep in self._cache.kept():
            landed = None  # A kept checkout has its environment already.
        async with AsyncExitStack() as stack:
            # The environment is built first if the cache lacks it, and stays locked until it is copied.
            async with self._environments.use(
                commit, landed, self._backend.identity, self._build_environment
            ) as environment:
                workdir = await stack.enter_async_context(self._cache.take(keep))
                paths = self._paths(workdir, fresh_clone=fresh_clone)
                checkout = await blocking(self._check_out, workdir, paths, commit, environment)
            connection = await stack.enter_async_context(self._start_guest(workdir, paths, network=network))
            sandbox = GuestSandbox(connection, checkout, paths, self._setup_seconds, self._proxy)
            await sandbox.wait_until_started(network=network)
            if keep is not None and not workdir.resumed:
                await blocking(workdir.keep, keep)
            yield sandbox

    async def show(self, commits: Iterable[str]) -> None:
        """Let git in the open sandboxes read these commits, which are not in their own history."""
        for commit in commits:
            await blocking(self._history.add, commit)

    def kept(self) -> list[str]:
        """Return the names of the kept checkouts, also those that earlier runs kept."""
        return sorted(self._cache.kept())

    def discard(self, keep: str) -> None:
        """Give up the checkout with this name, if there is one. Another sandbox may then reuse its folder."""
        self._cache.discard(keep)

    async def toolchain(self) -> str:
        """Return one line that names the languages and package managers inside, with their versions."""
        async with self._toolchain_lock:
            if not self._toolchain:
                self._toolchain = await self._find_toolchain()
        return self._toolchain

    def _paths(self, workdir: Workdir, *, fresh_clone: bool = False) -> dict[str, str]:
        """Return the path at which commands see each folder of a working directory."""
        if not self._backend.confined:
            return {name: str(workdir.path / name) for name in CONFINED_PATHS}
        return FRESH_CLONE_PATHS if fresh_clone else CONFINED_PATHS

    def _check_out(
        self, workdir: Workdir, paths: dict[str, str], commit: str, environment: CachedEnvironment
    ) -> Checkout:
        """Put the commit's files, the environment and the git history in place. This blocks."""
        checkout = Checkout(self._git, workdir.path / "repo", workdir.path / "git")
        if workdir.resumed:
            checkout.resume(commit)
        else:
            checkout.reset(commit, preserve=environment.installed)
            environment.copy_to(workdir.path, checkout.stat_cache)
        # The history comes second, because a partial clone fetches the commit's files to check them out.
        self._history.create()
        self._history.add(commit)
        objects = OBJECTS if self._backend.confined else str(self._history.objects)
        workdir.expose_git(commit, self._history.shallow, objects, paths["meta"])
        return checkout

    @asynccontextmanager
    async def _start_guest(
        self, workdir: Workdir, paths: dict[str, str], *, network: bool = False
    ) -> AsyncIterator[GuestConnection]:
        """Have the backend start the guest, which runs the commands. All its processes end with the block."""
        await blocking(workdir.clear_temporary_files)
        variables, mounts = self._variables_and_mounts(paths, network=network)
        connection: GuestConnection | None = None

        async def start() -> GuestConnection:
            nonlocal connection
            connection = GuestConnection(await self._backend.start(workdir.path, paths, variables, mounts))
            self._connections.add(connection)
            return connection

        try:
            # A cancellation waits for the start to finish, so that the guest is always stopped below.
            yield await finish(start())
        finally:
            if connection:
                await finish(connection.close())
                self._connections.discard(connection)
            with suppress(InfrastructureError):  # The next use tries again.
                await blocking(workdir.clear_temporary_files)

    def _variables_and_mounts(
        self, paths: dict[str, str], *, network: bool
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return a sandbox's environment variables, and the host's path for each read-only path inside."""
        variables = {**VARIABLES, **self._indexes.variables, **self._backend.variables}
        mounts = {path: path for path in self._mounts} | {OBJECTS: str(self._history.objects)}
        certificates = list(dict.fromkeys(self._indexes.certificates.values()))
        for name, file in self._indexes.certificates.items():
            inside = f"/sandbox/certificates/{certificates.index(file)}.pem"
            mounts[inside] = file
            variables[name] = inside if self._backend.confined else file
        if network and self._proxy:
            variables |= self._proxy.variables
        variables |= {name: os.environ[name] for name in self._options.pass_env if name in os.environ}
        path = f"{paths['repo']}/.venv/bin:{paths['repo']}/node_modules/.bin:{variables['PATH']}"
        return variables | {"HOME": paths["home"], "TMPDIR": paths["tmp"], "PATH": path}, mounts

    @cached_property
    def _indexes(self) -> PackageIndexes:
        visible = self._mounts if self._backend.confined else ["/"]
        return PackageIndexes(visible, Toolchains(self._git.root).variables["PATH"])

    @cached_property
    def _proxy(self) -> Proxy | None:
        """The way out of a confined sandbox. An unconfined one has the host's network, and needs none."""
        return Proxy(NetworkPolicy(self._options, self._indexes)) if self._backend.confined else None

    async def _build_environment(self, landed: str, path: Path) -> None:
        """Run `init.sh` in a sandbox of its own, and store what it installed at `path` in the cache."""
        async with self._cache.take() as workdir:
            paths = self._paths(workdir)
            checkout = await blocking(self._check_out, workdir, paths, landed, CachedEnvironment())
            async with self._start_guest(workdir, paths) as connection:
                sandbox = GuestSandbox(connection, checkout, paths, self._setup_seconds, self._proxy)
                await sandbox.wait_until_started(network=False)
                folders = await capture_dependencies(sandbox, checkout, portable=self._backend.confined)
            if folders:
                await blocking(self._environments.store, workdir.path, folders, path)

    async def _find_toolchain(self) -> str:
        """Ask the tools for their versions, in a sandbox that has no checkout."""
        async with self._cache.take(kind="probe") as workdir:
            await blocking(files.empty, workdir.path / "home")
            await blocking(self._history.create)
            async with self._start_guest(workdir, self._paths(workdir)) as connection:
                answer = await connection.request("once", "20", VERSIONS_SCRIPT.encode(), 20)
        _status, _log, output = answer.split(b"\0", 2)
        tools = []
        for line in sorted(output.decode(errors="replace").splitlines()):
            name, _, version = line.partition(" ")
            tools.append(" ".join([name, *re.findall(r"\d+(?:\.\d+)+", version)[:1]]))
        return ", ".join(tools) or "bash"
