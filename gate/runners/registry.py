"""The list of presets, and what they can tell about a test file's source without running it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pkgutil import resolve_name

from gate.runners.preset import Preset

# To add a runner, subclass `Preset` in a new file, and name the class here.
PRESET_CLASSES = (
    "gate.runners.pytest:Pytest",
    "gate.runners.vitest:Vitest",
    "gate.runners.jest:Jest",
    "gate.runners.node_test:NodeTest",
    "gate.runners.go:Go",
    "gate.runners.nextest:Nextest",
)
PRESETS: Mapping[str, Preset] = {cls.name: cls() for cls in map(resolve_name, PRESET_CLASSES)}


@lru_cache
def find_preset(name: str) -> Preset | None:
    """The preset of this name, whatever its letter case and punctuation."""
    for preset in PRESETS.values():
        if _letters(name) in map(_letters, (preset.name, *preset.aliases)):
            return preset
    return None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def declared_tests(path: str, source: str) -> list[str]:
    return [test for preset in PRESETS.values() for test in preset.declared_tests(path, source)]


def is_helper(path: str, source: str) -> bool:
    return any(preset.is_helper(path, source) for preset in PRESETS.values())


def asserts_nothing(path: str, source: str) -> bool:
    return any(preset.asserts_nothing(path, source) for preset in PRESETS.values())


def acts_on_other_tests(path: str, source: str) -> bool:
    return any(preset.acts_on_other_tests(path, source) for preset in PRESETS.values())


def may_hold_inline_tests(path: str) -> bool:
    return any(path.endswith(preset.inline_test_suffixes) for preset in PRESETS.values())
