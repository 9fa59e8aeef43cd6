"""These names have moved. This module goes once its importers have followed them."""

from gate.auditor import Audit, audit

__all__ = ["Audit", "audit"]
