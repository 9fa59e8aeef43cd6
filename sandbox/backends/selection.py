"""Choosing the backend that the settings ask for."""

from pathlib import Path

from repository.errors import BadInput
from repository.git import Git
from sandbox.backends import bubblewrap
from sandbox.backends.base import SandboxBackend
from sandbox.backends.worktree import Unconfined
from sandbox.options import SandboxOptions


def choose_backend(git: Git, cache: Path, options: SandboxOptions) -> tuple[str, SandboxBackend]:
    """Return a backend with its name. Raise `BadInput`, with what to install, if none can confine."""
    if options.sandbox == "worktree":
        return "worktree", Unconfined(git.root, options)
    obstacle = None
    if options.sandbox == "bubblewrap" or (
        options.sandbox == "auto" and not (options.image or options.dockerfile)
    ):
        if not (obstacle := bubblewrap.obstacle()):
            return "bubblewrap", bubblewrap.Bubblewrap(git.root, options)
        if options.sandbox == "bubblewrap":
            raise BadInput(obstacle)
    # The Docker SDK is large, so only those who use it import it.
    from sandbox.backends.docker import Docker

    try:
        return "docker", Docker(git.root, cache, options)
    except BadInput as error:
        if not obstacle:
            raise
        advice = "`--sandbox worktree` runs the agent unconfined, with all your rights."
        raise BadInput(f"Nothing here can confine the agent.\n- {obstacle}\n- {error}\n{advice}") from error
