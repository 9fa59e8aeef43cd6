"""The base of every package's options, and the sandbox's own."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

TRUSTED: dict[str, Any] = {"trusted": True}
"""As a field's `json_schema_extra`: it widens access, so a repository's own file may not set it."""


class Options(BaseModel):
    """Settings as users write them. Each field's description is its entry in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Service(Options):
    """A process that lives as long as its sandbox."""

    name: str = Field(pattern=r"^[\w-]+$", description="Names the service and its log.")
    command: str = Field(description="Runs in the foreground.")
    ready: str = Field(description="A command that exits 0 once the service answers.")


class SandboxOptions(Options):
    sandbox: Literal["auto", "bubblewrap", "docker", "worktree"] = Field(
        default="auto",
        description="`auto` is docker if an image is set, else bubblewrap, else docker. "
        "`worktree` has no confinement, and a repository's own file may not choose it.",
    )
    image: str | None = Field(default=None, description="The Docker image.")
    dockerfile: str | None = Field(
        default=None, description="A Dockerfile in the repository, to build the image from."
    )
