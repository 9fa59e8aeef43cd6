"""A proof, `ai/proofs/F001.json`: which checks stand for a feature, and how each was seen to fail.

It names blobs and test ids, never commits, so it survives rebases and squashes.
"""

from typing import Literal

from pydantic import BaseModel, Field

from repository.features import Feature, absent
from repository.layout import PROOFS

Control = Literal["the base", "the commit before the feature landed", "a tree broken on purpose"]
"""Which tree without the feature a check has failed on."""


class ObservedFailure(BaseModel):
    on: Control
    failed: list[str]
    """The tests that failed. Empty if the file could not even be loaded."""


class Amendment(BaseModel):
    by: str
    """The id of the feature that amended it, or `a person`."""
    reason: str
    file: str | None = Field(default=None, exclude_if=absent)
    """The snapshot or fixture that was changed, if it was not the check itself."""


class Check(BaseModel):
    blob: str
    tests: list[str]
    seen_to_fail: ObservedFailure | None = None
    """None only for a check that was added beside one that has been seen to fail."""
    amendments: list[Amendment] = []


class Proof(BaseModel):
    version: Literal[1] = 1
    feature: str
    test_case: str
    checks: dict[str, Check]
    amended: dict[str, str] = Field(default_factory=dict, exclude_if=absent)
    """The project's own tests and test data that this feature amended, each with the reason."""

    def proves(self, feature: Feature) -> bool:
        """Whether it proves this feature with its current test case. Only a chore needs no check."""
        checks = self.checks.values()
        has_evidence = feature.kind == "chore" or any(check.seen_to_fail for check in checks)
        matches = (self.feature, self.test_case) == (feature.id, feature.fingerprint)
        return matches and has_evidence and all(check.tests for check in checks)

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def proof_path(id: str) -> str:
    return f"{PROOFS}/{id}.json"
