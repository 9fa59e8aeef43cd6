"""These names have moved. This module goes once its importers have followed them."""

from gate.runners.registry import PRESETS

__all__ = ["PRESETS"]
