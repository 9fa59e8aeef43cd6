"""The three kinds of gate rule, in the order in which they are applied.

A kind is applied only if the kinds before it found nothing wrong.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gate.checks import Checks
from gate.environment import GateSandbox
from gate.evidence import Evidence, GatePlan, Violation
from gate.fail_first import FailFirst
from gate.leaks import WrittenFile
from gate.submission import SubmissionDiff
from repository.git import TreeEntry
from repository.secrets import Secrets
from repository.snapshot import Snapshot

Observation = TypeVar("Observation")


@dataclass(frozen=True)
class TipDiff:
    """Changes to the tip of the branch, with the settings by which they are judged."""

    tip: Snapshot
    changes: Mapping[str, TreeEntry | None]
    """The new entry of each changed file, or None if it is deleted."""
    checks: Checks
    secrets: Secrets


@dataclass(frozen=True)
class MergedDiff(TipDiff):
    """The changes that some submissions make together."""

    merged: Snapshot
    """The tip with these changes."""
    submissions: Sequence[SubmissionDiff]


class DiffRule:
    """A rule that only reads the diff. It is called in a thread, so it may use git.

    Override either method. Each gives a sentence for each problem, which also says how to mend it.
    """

    def inspect(self, diff: MergedDiff) -> Iterable[str]:
        """Look at the change as a whole."""
        return ()

    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterable[str]:
        """Look at the text of one added or edited file."""
        return ()


class SandboxRule(ABC, Generic[Observation]):
    """A rule that runs something in a clean checkout of the candidate, and then judges what it observed.

    The gate caches the observation. If a violation has the cause `RULE`, the gate also applies the rule to
    the base, and a violation with the same text there costs no attempt.
    """

    about_tests = False
    """Whether it is also applied when only the tests of a commit are run again, as by `overnight verify`."""

    @abstractmethod
    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> Observation:
        """Observe, and decide nothing. `evidence` holds what the rules before this one have observed."""

    @abstractmethod
    def judge(self, observed: Observation, plan: GatePlan) -> Iterable[Violation]:
        """A pure function of its arguments."""


class ComparisonRule(ABC):
    """A rule on how one submission made the tests pass. It compares them with those of older commits."""

    @abstractmethod
    async def compare(
        self, diff: SubmissionDiff, evidence: Evidence, fail_first: FailFirst
    ) -> list[Violation]:
        """`evidence` is from the candidate. `fail_first` opens sandboxes on other commits."""
