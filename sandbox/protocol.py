"""What the layers above may ask of a sandbox, whichever backend confines it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from repository.exclusions import Exclusion
from sandbox.options import Service


@dataclass(frozen=True)
class CommandResult:
    """How a command ended."""

    status: int | None
    """The exit status, or None if it ran out of time and was killed."""
    output: str
    """Stdout and stderr as they interleaved. Past 1 MB it is the start and the end, with a line between."""
    seconds: float = 0.0
    log: str | None = None
    """Where commands can read the whole output. Set for every output of more than 2 KB."""

    @property
    def ok(self) -> bool:
        return self.status == 0


class Sandbox(Protocol):
    """A disposable checkout with one persistent shell.

    Paths are relative to `root`, or absolute as commands see them. File operations see what commands see,
    and raise the usual `OSError`s. A sandbox that can't work raises `InfrastructureError`.
    """

    @property
    def root(self) -> str:
        """The checkout, as commands see it."""

    @property
    def scratch(self) -> str:
        """A writable folder outside the checkout, as commands see it. It starts empty."""

    @property
    def services(self) -> Mapping[str, Service]:
        """The services that it was asked to start, by name and in order."""

    async def run(self, command: str, timeout: float) -> CommandResult:
        """Run bash at `root`, with no network and no stdin. Variables and background jobs persist."""

    async def setup(self) -> CommandResult:
        """Run `init.sh` with network, in a shell of its own. No process of it survives."""

    async def serve(self, services: Sequence[Service]) -> CommandResult:
        """Start the services that are not running, and wait until all are ready. A failure shows the log."""

    async def stop(self, service: Service) -> None:
        """End a service, with all that it started."""

    async def read(self, path: str) -> bytes: ...

    async def write(self, path: str, content: bytes) -> None:
        """Create or overwrite a file, making its parents and keeping its mode."""

    async def snapshot(self) -> str:
        """Store the files as `git add --all` would, apart from those `excluded`. Returns the tree's id."""

    @property
    def excluded(self) -> Sequence[Exclusion]:
        """The changes that the latest snapshot left out, because no commit may hold them."""

    async def ignored(self) -> list[str]:
        """The files that git ignores, the newest first, without dependencies and caches."""

    async def restore(self, tree: str) -> None:
        """Make all files that git doesn't ignore equal to this tree's. HEAD stays where it is."""

    async def changed(self) -> list[str]:
        """Tracked files that differ from the commit that was opened."""

    async def differences(self, old: str, new: str) -> list[str]:
        """The files in which two snapshots differ. Empty if this clone lacks the older one."""
