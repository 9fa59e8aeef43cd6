"""These names have moved. This module goes once its importers have followed them."""

from gate.rules.agents_md import map_faults
from gate.rules.registry import new_lines
from gate.rules.sandbox_paths import SANDBOX_PATH

__all__ = ["SANDBOX_PATH", "map_faults", "new_lines"]
