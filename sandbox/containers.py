"""Confinement by Docker. The guest is the container's init, and the container goes when its stdin closes."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import docker
from docker.errors import DockerException
from docker.types import LogConfig, Mount

from repository.errors import BadInput, InfrastructureError
from repository.git import decode
from repository.threads import blocking
from sandbox import slots
from sandbox.backend import INSIDE, INSIDE_CLONE, OOM_SCORE, binds, guest_command
from sandbox.channel import Line
from sandbox.hiding import Hidden
from sandbox.images import image_for
from sandbox.options import SandboxOptions

T = TypeVar("T")
LABEL = "overnight.slot"
INSTALL = "`sudo apt install docker.io` (macOS: `brew install --cask docker`)"
STREAM_HEADER = struct.Struct(">BxxxL")
STDOUT = 1


class Docker:
    confined = True

    def __init__(self, checkout: Path, cache: Path, options: SandboxOptions) -> None:
        self._checkout, self._cache, self._options = checkout, cache, options
        self._hidden = Hidden(options.hide)
        try:
            self._client = docker.from_env(max_pool_size=32)
            engine = self._client.info()
        except (DockerException, OSError) as error:
            raise BadInput(
                f"Docker does not answer ({error}). Start it with `sudo systemctl start docker` (macOS: "
                f"`open -a Docker`), or install it: {INSTALL}. If permission is denied, run "
                "`sudo usermod -aG docker $USER` and log in again."
            ) from error
        if self._client.api.base_url != "http+docker://localhost":
            raise BadInput("Docker must run on this machine, to share its folders. Run `unset DOCKER_HOST`.")
        self._cpus = min(options.cpus, engine["NCPU"])
        # A rootless engine shows the user as root.
        rootless = any("rootless" in option for option in engine.get("SecurityOptions") or ())
        self._user = (0, 0) if rootless else (os.getuid(), os.getgid())
        self.identity = ""
        self.variables: dict[str, str] = {}

    async def enter(self) -> None:
        await _call(self._sweep)
        image = await _call(lambda: image_for(self._client, self._checkout, self._options))
        self.identity = image["Id"]
        given = dict(entry.partition("=")[::2] for entry in image["Config"].get("Env") or ())
        self.variables = {
            "PATH": given.get("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
            # The official images put these where nothing can be written here.
            "CARGO_HOME": f"{INSIDE['home']}/.cargo",
            "GOPATH": f"{INSIDE['home']}/go",
            # Docker Desktop at times shows the top of a shared folder as root's, and git then refuses it.
            "GIT_CONFIG_PARAMETERS": " ".join(
                f"'safe.directory={places['repo']}'" for places in (INSIDE, INSIDE_CLONE)
            ),
        }

    async def start(
        self, slot: Path, places: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> Line:
        container, attached = await _call(lambda: self._launch(slot, places, variables, mounts))
        mixed, writer = await asyncio.open_connection(sock=attached, limit=1 << 20)
        reader, errors = asyncio.StreamReader(), bytearray()

        async def separate() -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    stream, size = STREAM_HEADER.unpack(await mixed.readexactly(STREAM_HEADER.size))
                    data = await mixed.readexactly(size)
                    if stream == STDOUT:
                        reader.feed_data(data)
                    else:
                        errors.extend(data[: 4000 - len(errors)])
            reader.feed_eof()

        separating = asyncio.create_task(separate())

        async def stop() -> str:
            separating.cancel()
            await _call(lambda: self._remove(container))
            return decode(bytes(errors)).strip()

        return Line(reader, writer, stop)

    def _launch(
        self, slot: Path, places: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> tuple[str, socket.socket]:
        api, options = self._client.api, self._options
        memory = int(options.memory_gb * 2**30)
        shared = binds(slot, places, self._hidden.masked(mounts, slot / "empty"), *self._user)
        limits = api.create_host_config(
            mounts=[Mount(inside, source, "bind", not writable) for source, inside, writable in shared],
            tmpfs={INSIDE["control"]: "mode=1777"},
            shm_size=min(memory, 1 << 30),
            read_only=True,
            network_mode="none",
            cap_drop=["ALL"],
            # SELinux would deny every mount. Relabelling them would change the user's own folders.
            security_opt=["no-new-privileges", "label=disable"],
            mem_limit=memory,
            memswap_limit=memory,
            oom_score_adj=OOM_SCORE,
            pids_limit=options.processes,
            nano_cpus=int(self._cpus * 1e9),
            auto_remove=True,
            log_config=LogConfig(type="none"),
        )
        # The guest runs on the image's Python, and never on one that the agent put in .venv.
        search = ["/bin/sh", "-c", 'exec "$(PATH=$0; command -v python3 || echo python3)" "$@"']
        _, *arguments = guest_command("python3", "/sandbox", places, options.memory_gb)
        container: str = api.create_container(
            self.identity,
            entrypoint=[*search, self.variables["PATH"], *arguments],
            user="{}:{}".format(*self._user),
            hostname="sandbox",
            working_dir="/",
            environment=dict(variables),
            labels={LABEL: str(slot)},
            stdin_open=True,
            healthcheck={"test": ["NONE"]},
            host_config=limits,
            use_config_proxy=False,
        )["Id"]
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            response: Any = api.attach_socket(container, streams)
            attached = socket.socket(fileno=os.dup(response.fileno()))
            response._response.close()
            api.start(container)
        except BaseException:
            self._remove(container)
            raise
        return container, attached

    def _remove(self, container: str) -> None:
        try:
            self._client.api.remove_container(container, v=True, force=True)
        except DockerException:  # It is gone, or on its way.
            with suppress(DockerException):
                self._client.api.wait(container, timeout=60, condition="removed")

    def _sweep(self) -> None:
        for container in self._client.api.containers(all=True, filters={"label": LABEL}):
            slot = Path(container["Labels"][LABEL])
            if slot.is_relative_to(self._cache) and (held := slots.lock(slot)):
                with held:
                    self._remove(container["Id"])


async def _call(work: Callable[[], T]) -> T:
    try:
        return await blocking(work)
    except DockerException as error:
        raise InfrastructureError(f"Docker failed: {error}") from error
