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
    build_network: bool = Field(
        default=False,
        description="Gives the build of `dockerfile` Docker's whole network, private addresses included.",
        json_schema_extra=TRUSTED,
    )
    memory_gb: float = Field(
        default=4,
        gt=0,
        description="A sandbox's memory limit. Past it, its largest process is killed.",
        json_schema_extra=TRUSTED,
    )
    cpus: float = Field(
        default=4, gt=0, description="A container's limit, in CPU cores.", json_schema_extra=TRUSTED
    )
    processes: int = Field(
        default=4096,
        ge=16,
        description="A sandbox's limit on processes and threads.",
        json_schema_extra=TRUSTED,
    )
    network: Literal["public", "indexes", "none"] = Field(
        default="public",
        description="What `init.sh` and the Initializer may reach, beside `allow_hosts`: public addresses "
        "and your package indexes, the indexes alone, or nothing.",
        json_schema_extra=TRUSTED,
    )
    allow_hosts: tuple[str, ...] = Field(
        default=(),
        description="More for `init.sh` to reach, even at a private address: "
        "`host`, `host:port` or `*.domain`.",
        json_schema_extra=TRUSTED,
    )
    mounts: tuple[str, ...] = Field(
        default=(),
        description="Files and folders of this machine that sandboxes can read, at the same path.",
        json_schema_extra=TRUSTED,
    )
    hide: tuple[str, ...] = Field(
        default=(),
        description="Folders of this machine that no confined sandbox can read, "
        "even where a toolchain or `mounts` holds them.",
        json_schema_extra=TRUSTED,
    )
    pass_env: tuple[str, ...] = Field(
        default=(),
        description="Names of variables to pass into sandboxes. The agent can read them.",
        json_schema_extra=TRUSTED,
    )
    cache_gb: float = Field(
        default=10,
        ge=0,
        description="The most that cached environments may take up. 0 turns them off.",
        json_schema_extra=TRUSTED,
    )
