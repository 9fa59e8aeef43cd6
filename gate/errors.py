"""These names have moved. This module goes once its importers have followed them."""

from gate.evidence import MissingEvidence

__all__ = ["MissingEvidence"]
