"""These names have moved. This module goes once its importers have followed them."""

from gate.runners.registry import asserts_nothing

__all__ = ["asserts_nothing"]
