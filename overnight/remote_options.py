"""The settings for sending sessions to workers."""

from pydantic import Field

from sandbox.options import TRUSTED, Options


class RemoteOptions(Options):
    temporal: str | None = Field(
        default=None, description="The Temporal server to send sessions to.", json_schema_extra=TRUSTED
    )
    temporal_remote: str | None = Field(
        default=None,
        description="A git remote, by name or address, through which commits travel to and from workers.",
        json_schema_extra=TRUSTED,
    )
    temporal_heartbeat_seconds: float = Field(
        default=30, ge=2, description="How long a worker may be silent before another takes its sessions."
    )
