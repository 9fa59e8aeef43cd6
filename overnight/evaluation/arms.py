"""The arms of an evaluation: the settings that `--vary` asks for, and the plain baseline."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from overnight.evaluation.task import EvalTask
from overnight.settings import Settings, load
from repository.errors import BadInput
from repository.layout import SETTINGS

MAX_ARMS = 64
PHASES = ("plan", "execute", "verify")
SANDWICH = ("xhigh", "high", "xhigh")
OFF = ("off", "false", "no")
Axes = dict[str, list[str]]
"""The values of each setting that is varied."""


@dataclass(frozen=True)
class Arm:
    """One choice of settings to measure."""

    name: str
    flags: Mapping[str, Any]
    values: Mapping[str, str] = field(default_factory=dict)
    """Its value of each setting that is varied."""
    plain: bool = False
    """Whether it is the baseline, which is one conversation with no feature list, gate or review."""

    def settings(self, task: EvalTask) -> Settings:
        file = task.folder / "start" / SETTINGS
        settings = load(file.read_bytes() if file.is_file() else None, self.flags)
        if settings.sandbox == "worktree":
            raise BadInput(
                "An unconfined agent could read the hidden tests, so its score would mean nothing. "
                "Use `--sandbox bubblewrap` or `--sandbox docker`."
            )
        return settings


def parse_axes(varied: Sequence[str]) -> Axes:
    """Parse the `--vary` options. Each is `KEY=A,B`, or `KEY` alone for on and off."""
    axes: Axes = {}
    for text in varied:
        key, equals, listed = text.partition("=")
        key = key.lower().strip()
        values = [value.strip() for value in listed.split(",")] if equals else ["on", "off"]
        if not key or not all(values):
            raise BadInput(f"`--vary {text}` lacks a name or a value. Write it as `--vary review=on,off`.")
        if key in axes or len({value.lower() for value in values}) < len(values):
            raise BadInput(f"`--vary {text}` repeats a setting or a value. Name each once.")
        if key.endswith("api_key"):
            raise BadInput("A key can't be varied, since each arm's values are written into the results.")
        axes[key] = values
    if "effort" in axes and any(key.startswith("effort.") for key in axes):
        raise BadInput("Vary either `effort` or the efforts of single phases, but not both.")
    if (count := math.prod(map(len, axes.values()))) > MAX_ARMS:
        raise BadInput(f"That makes {count} arms, and the limit is {MAX_ARMS}.")
    return axes


def arms_of(axes: Axes, flags: Mapping[str, Any], *, plain: bool) -> list[Arm]:
    """Return an arm for every combination of values. The plain arm takes the settings of the first."""
    arms = []
    for combination in itertools.product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        name = ",".join(f"{key}={value}" for key, value in values.items())
        own = {key: value for pair in values.items() for key, value in _flags(*pair).items()}
        arms.append(Arm(name or "default", {**flags, **own}, values))
    return [*arms, Arm("plain", arms[0].flags, plain=True)] if plain else arms


def switches(axes: Axes) -> dict[str, tuple[str, str]]:
    """Return the off and on values of each two-valued setting. If neither means off, the first is off."""
    return {
        key: (values[1], values[0]) if values[1].lower() in OFF else (values[0], values[1])
        for key, values in axes.items()
        if len(values) == 2
    }


def _flags(key: str, value: str) -> dict[str, str]:
    """Return the flags that give a setting this value. `effort` stands for the efforts of all phases."""
    if value.lower() == "default":
        return {}
    if key != "effort":
        return {key: value}
    levels = SANDWICH if value.lower() == "sandwich" else [value.lower()] * len(PHASES)
    return {f"effort.{phase}": level for phase, level in zip(PHASES, levels, strict=True)}
