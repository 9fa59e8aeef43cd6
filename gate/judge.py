"""These names have moved. This module goes once its importers have followed them."""

from gate.evidence import Cause, DidNotFail, GatePlan, Violation, not_passed

__all__ = ["Cause", "DidNotFail", "GatePlan", "Violation", "not_passed"]
