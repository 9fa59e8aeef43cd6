"""Confinement by Docker. The guest is the container's init, and the container goes when its stdin closes."""

import asyncio
import hashlib
import io
import os
import re
import socket
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import docker
from docker import DockerClient
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount
from urllib3.exceptions import HTTPError

from repository.errors import BadInput, InfrastructureError
from repository.git import decode
from repository.threads import blocking
from sandbox.backends.base import (
    CONFINED_PATHS,
    FRESH_CLONE_PATHS,
    OOM_SCORE,
    HiddenFolders,
    bind_mounts,
    guest_command,
)
from sandbox.connection import GuestProcess
from sandbox.options import SandboxOptions
from sandbox.workdirs import lock

T = TypeVar("T")
LABEL = "overnight.slot"
INSTALL = "`sudo apt install docker.io` (macOS: `brew install --cask docker`)"
STREAM_HEADER = struct.Struct(">BxxxL")
STDOUT = 1
DEFAULT_DOCKERFILE = Path(__file__).parents[1] / "Dockerfile"
IMAGE_SECONDS = 3600
NETWORK_ADVICE = (
    "If you trust it, give its build Docker's whole network: set `build_network = true` "
    "in your own settings file, or OVERNIGHT_BUILD_NETWORK=true."
)
Image = dict[str, Any]


class Docker:
    confined = True

    def __init__(self, checkout: Path, cache: Path, options: SandboxOptions) -> None:
        self._checkout, self._cache, self._options = checkout, cache, options
        self._hidden = HiddenFolders(options.hide)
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

    async def prepare(self) -> None:
        await _call(self._remove_leftovers)
        image = await _call(lambda: _get_image(self._client, self._checkout, self._options))
        self.identity = image["Id"]
        given = dict(entry.partition("=")[::2] for entry in image["Config"].get("Env") or ())
        self.variables = {
            "PATH": given.get("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
            # The official images put these where nothing can be written here.
            "CARGO_HOME": f"{CONFINED_PATHS['home']}/.cargo",
            "GOPATH": f"{CONFINED_PATHS['home']}/go",
            # Docker Desktop at times shows the top of a shared folder as root's, and git then refuses it.
            "GIT_CONFIG_PARAMETERS": " ".join(
                f"'safe.directory={paths['repo']}'" for paths in (CONFINED_PATHS, FRESH_CLONE_PATHS)
            ),
        }

    async def start(
        self, workdir: Path, paths: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> GuestProcess:
        container, attached = await _call(lambda: self._launch(workdir, paths, variables, mounts))
        mixed, writer = await asyncio.open_connection(sock=attached, limit=1 << 20)
        reader, errors = asyncio.StreamReader(), bytearray()

        async def demultiplex() -> None:
            """Split the one stream that Docker sends into the guest's stdout and stderr."""
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    stream, size = STREAM_HEADER.unpack(await mixed.readexactly(STREAM_HEADER.size))
                    data = await mixed.readexactly(size)
                    if stream == STDOUT:
                        reader.feed_data(data)
                    else:
                        errors.extend(data[: 4000 - len(errors)])
            reader.feed_eof()

        demultiplexing = asyncio.create_task(demultiplex())

        async def stop() -> str:
            demultiplexing.cancel()
            await _call(lambda: self._remove(container))
            return decode(bytes(errors)).strip()

        return GuestProcess(reader, writer, stop)

    def _launch(
        self, workdir: Path, paths: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> tuple[str, socket.socket]:
        api, options = self._client.api, self._options
        memory = int(options.memory_gb * 2**30)
        shared = bind_mounts(workdir, paths, self._hidden.mask(mounts, workdir / "empty"), *self._user)
        limits = api.create_host_config(
            mounts=[Mount(inside, source, "bind", not writable) for source, inside, writable in shared],
            tmpfs={CONFINED_PATHS["control"]: "mode=1777"},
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
        _, *arguments = guest_command("python3", "/sandbox", paths, options.memory_gb)
        container: str = api.create_container(
            self.identity,
            entrypoint=[*search, self.variables["PATH"], *arguments],
            user="{}:{}".format(*self._user),
            hostname="sandbox",
            working_dir="/",
            environment=dict(variables),
            labels={LABEL: str(workdir)},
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

    def _remove_leftovers(self) -> None:
        for container in self._client.api.containers(all=True, filters={"label": LABEL}):
            workdir = Path(container["Labels"][LABEL])
            if workdir.is_relative_to(self._cache) and (held := lock(workdir)):
                with held:
                    self._remove(container["Id"])


async def _call(work: Callable[[], T]) -> T:
    try:
        return await blocking(work)
    except DockerException as error:
        raise InfrastructureError(f"Docker failed: {error}") from error


def _get_image(client: DockerClient, checkout: Path, options: SandboxOptions) -> Image:
    """Return the image that the settings name. It is pulled or built unless the engine has it."""
    if options.image and options.dockerfile:
        raise BadInput("Set `image` or `dockerfile`, but not both.")
    if options.image:
        return _pull(client, options.image)
    if not options.dockerfile:
        return _build(client, DEFAULT_DOCKERFILE.read_text("utf-8"), options, network=True)
    path = (checkout / options.dockerfile).resolve()
    if not (path.is_relative_to(checkout.resolve()) and path.is_file()):
        raise BadInput(f"`dockerfile` names {options.dockerfile}, which is no file in {checkout}.")
    return _build(client, decode(path.read_bytes()), options, network=options.build_network)


def _pull(client: DockerClient, name: str) -> Image:
    try:
        with suppress(ImageNotFound):
            return client.images.get(name).attrs
        _follow(client.api.pull(name, stream=True, decode=True))
        return client.images.get(name).attrs
    except (DockerException, HTTPError) as error:
        raise BadInput(f"Docker could not get the image {name}: {error}") from error


def _build(client: DockerClient, dockerfile: str, options: SandboxOptions, *, network: bool) -> Image:
    name = f"overnight-sandbox:{hashlib.sha256(dockerfile.encode()).hexdigest()[:16]}"
    with suppress(ImageNotFound):
        return client.images.get(name).attrs
    if not network and (step := next(_downloading_steps(client, dockerfile), None)):
        raise BadInput(
            f"{options.dockerfile} is built without network, and {step} may download. {NETWORK_ADVICE}"
        )
    try:
        # The build has no context, so it cannot copy any file of the user's.
        events = client.api.build(
            fileobj=io.BytesIO(dockerfile.encode()),
            tag=name,
            forcerm=True,
            decode=True,
            timeout=IMAGE_SECONDS,
            network_mode=None if network else "none",
            use_config_proxy=network,  # A proxy's address may hold a password.
        )
        _follow(events)
    except (DockerException, HTTPError) as error:
        advice = "" if network else f"\nIt was built without network. {NETWORK_ADVICE}"
        raise BadInput(f"Docker could not build {options.dockerfile or name}: {error}{advice}") from error
    return client.images.get(name).attrs


def _downloading_steps(client: DockerClient, dockerfile: str) -> Iterator[str]:
    """Yield the steps that may download even in a build without network, as the engine does for ADD."""
    if re.search(r"(?im)^\s*#\s*escape\s*=", dockerfile):
        yield "the steps after `# escape`"
    lines = (line for line in dockerfile.split("\n") if line.strip() and not line.lstrip().startswith("#"))
    stages = {"scratch"}
    for step in re.sub(r"(?<!\\)\\[ \t\r]*\n", "", "\n".join(lines)).split("\n"):
        keyword, *words = [word for word in step.split() if not word.startswith("--")] or [""]
        if keyword.upper() in ("ADD", "ONBUILD"):
            yield f"`{keyword}`"
        elif keyword.upper() == "FROM" and words:
            # A base image can bring steps of its own, and a variable or a platform can pick another image.
            if re.search(r"\$|\s--", step) or (
                words[0].lower() not in stages and _pull(client, words[0])["Config"].get("OnBuild")
            ):
                yield f"`{' '.join(step.split())}`"
            stages.update(map(str.lower, words[2:3]))


def _follow(events: Iterable[dict[str, Any]]) -> None:
    """Read the events of a pull or a build to their end. A failure shows only in these events."""
    deadline, output = time.monotonic() + IMAGE_SECONDS, ""
    for event in events:
        output = (output + event.get("stream", ""))[-1500:]
        if message := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise DockerException(f"{message}\n{output}".strip())
        if time.monotonic() > deadline:
            raise DockerException(f"It took more than {IMAGE_SECONDS // 60} minutes.")
