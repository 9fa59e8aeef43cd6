"""Getting the Docker image: one that is there, pulled, or built from a Dockerfile."""

import hashlib
import io
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import DockerException, ImageNotFound
from urllib3.exceptions import HTTPError

from repository.errors import BadInput
from repository.git import decode
from sandbox.options import SandboxOptions

DEFAULT_RECIPE = Path(__file__).with_name("Dockerfile")
SECONDS = 3600
ALLOW = (
    "If you trust it, give its build Docker's whole network: set `build_network = true` "
    "in your own settings file, or OVERNIGHT_BUILD_NETWORK=true."
)
Image = dict[str, Any]


def image_for(client: DockerClient, checkout: Path, options: SandboxOptions) -> Image:
    if options.image and options.dockerfile:
        raise BadInput("Set `image` or `dockerfile`, but not both.")
    if options.image:
        return _pulled(client, options.image)
    if not options.dockerfile:
        return _built(client, DEFAULT_RECIPE.read_text("utf-8"), options, network=True)
    path = (checkout / options.dockerfile).resolve()
    if not (path.is_relative_to(checkout.resolve()) and path.is_file()):
        raise BadInput(f"`dockerfile` names {options.dockerfile}, which is no file in {checkout}.")
    return _built(client, decode(path.read_bytes()), options, network=options.build_network)


def _pulled(client: DockerClient, name: str) -> Image:
    try:
        with suppress(ImageNotFound):
            return client.images.get(name).attrs
        _follow(client.api.pull(name, stream=True, decode=True))
        return client.images.get(name).attrs
    except (DockerException, HTTPError) as error:
        raise BadInput(f"Docker could not get the image {name}: {error}") from error


def _built(client: DockerClient, recipe: str, options: SandboxOptions, *, network: bool) -> Image:
    name = f"overnight-sandbox:{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    with suppress(ImageNotFound):
        return client.images.get(name).attrs
    if not network and (step := next(_downloads(client, recipe), None)):
        raise BadInput(f"{options.dockerfile} is built without network, and {step} may download. {ALLOW}")
    try:
        events = client.api.build(
            fileobj=io.BytesIO(
                recipe.encode()
            ),  # With no context, so no file of the user's can be copied in.
            tag=name,
            forcerm=True,
            decode=True,
            timeout=SECONDS,
            network_mode=None if network else "none",
            use_config_proxy=network,  # A proxy's address may hold a password.
        )
        _follow(events)
    except (DockerException, HTTPError) as error:
        advice = "" if network else f"\nIt was built without network. {ALLOW}"
        raise BadInput(f"Docker could not build {options.dockerfile or name}: {error}{advice}") from error
    return client.images.get(name).attrs


def _downloads(client: DockerClient, recipe: str) -> Iterator[str]:
    """The engine itself fetches what ADD names, whatever network the build has."""
    if re.search(r"(?im)^\s*#\s*escape\s*=", recipe):
        yield "the steps after `# escape`"
    lines = (line for line in recipe.split("\n") if line.strip() and not line.lstrip().startswith("#"))
    stages = {"scratch"}
    for step in re.sub(r"(?<!\\)\\[ \t\r]*\n", "", "\n".join(lines)).split("\n"):
        keyword, *words = [word for word in step.split() if not word.startswith("--")] or [""]
        if keyword.upper() in ("ADD", "ONBUILD"):
            yield f"`{keyword}`"
        elif keyword.upper() == "FROM" and words:
            # A base image can bring steps of its own, and a variable or a platform can pick another image.
            if re.search(r"\$|\s--", step) or (
                words[0].lower() not in stages and _pulled(client, words[0])["Config"].get("OnBuild")
            ):
                yield f"`{' '.join(step.split())}`"
            stages.update(map(str.lower, words[2:3]))


def _follow(events: Iterable[dict[str, Any]]) -> None:
    """A pull or a build that fails once it has begun says so only in its stream."""
    deadline, said = time.monotonic() + SECONDS, ""
    for event in events:
        said = (said + event.get("stream", ""))[-1500:]
        if why := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise DockerException(f"{why}\n{said}".strip())
        if time.monotonic() > deadline:
            raise DockerException(f"It took more than {SECONDS // 60} minutes.")
