"""The settings that go with a job: those that shape a session and widen nobody's access."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from coding_agent.options import SessionOptions
from overnight.remote.validate import Refused
from overnight.settings import Settings, load
from sandbox.options import TRUSTED

HARMLESS = {name for name, field in SessionOptions.model_fields.items() if field.json_schema_extra != TRUSTED}
TRAVELLING = {*HARMLESS, "image", "budget"}


def travelling(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=TRAVELLING, exclude_unset=True, exclude_none=True)


def arrived(sent: Mapping[str, Any], flags: Mapping[str, Any]) -> Settings:
    """A worker's settings for a job, whose own count as a cloned repository's file does."""
    if foreign := sorted(set(sent) - TRAVELLING):
        raise Refused(f"a job may not set `{foreign[0]}`")
    try:
        settings, own = load(tomlkit.dumps(sent).encode(), flags), load(None, flags)
    except TOMLKitError:
        raise Refused("the job's settings are malformed") from None
    # The worker's own guards come first, and stay.
    guards = {
        name: [
            *getattr(own, name),
            *(each for each in getattr(settings, name) if each not in getattr(own, name)),
        ]
        for name in ("rules", "hooks")
    }
    return settings.model_copy(update=guards)
