"""The gate's data: what it plans to run, what it observed, and what it found wrong."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field

from gate.testing import TestRun
from repository.errors import InfrastructureError
from repository.layout import Layout
from repository.text import clip, few


class RequiredCheck(BaseModel):
    """One check file that has to pass."""

    feature: str
    runner: str
    """The glob of the runner that runs it, or empty if no runner matches it."""
    tests: list[str] | None = None
    """The ids in its proof. None if it is new or amended: then it is run alone first, to learn them."""
    declared: list[str] = []
    """The names of the tests in its source, as far as they can be told."""


class GatePlan(BaseModel):
    """What has to pass on one commit."""

    checks: dict[str, RequiredCheck]
    submitted: list[str] = []
    """The features being proved. Their checks get no second try."""
    tests_only: bool = True
    """Whether to leave out the rules that say nothing about tests, such as `lint`."""
    layout: Layout = Layout()
    suite: list[str] | None = None
    """The tests of the project's own suite that passed on the base. None if it is not to be run."""
    known_failures: list[str] = []
    """The tests of the suite that failed last time, and so are not tried again if they fail now."""
    released: list[str] = []
    """The tests of the suite that an amendment may have removed. If they are there, they have to pass."""
    order_dependent: list[str] = []
    """The checks that pass only alone on the base too, so that no candidate is blamed for it."""


class Cause(StrEnum):
    FAILED = "failed"
    """A test ran and failed, or its file did not load. Only this can cost a feature its flag."""
    RULE = "rule"
    """The tests say nothing against it, but another rule of the gate does."""
    NO_RESULT = "no result"
    """A test was skipped or missing, or its runner gave no report that can be believed."""
    TIMEOUT = "timeout"
    SETUP = "setup"


class Violation(BaseModel):
    """What was wrong and how to mend it, in words for the agent."""

    text: str
    feature: str | None = None
    """The feature whose check did not pass, if that is what was wrong."""
    output: str = ""
    cause: Cause = Field(default=Cause.RULE, exclude=True)
    inherited: bool = Field(default=False, exclude=True)
    """The base has the same violation."""

    @property
    def costs_attempt(self) -> bool:
        """An outage or a slow machine can look like a broken `init.sh` or a hang, so those never do."""
        return not self.inherited and self.cause not in (Cause.TIMEOUT, Cause.SETUP)


class DidNotFail(Violation):
    """A check that had to fail without its feature, and did not."""

    breakable: bool = True
    """Whether breaking the feature on purpose could still show it failing."""


@dataclass
class CheckResults:
    """How the features' checks did."""

    alone: dict[str, TestRun] = field(default_factory=dict)
    """The run of each new or edited check, by which its tests are learned."""
    together: dict[str, TestRun] = field(default_factory=dict)
    """By runner, the run of all its checks. A test that passed when all were run again counts as passed."""
    runner_errors: dict[str, TestRun] = field(default_factory=dict)
    """By runner, a run that failed although the required tests don't account for it."""
    failed_alone: dict[str, TestRun] = field(default_factory=dict)
    """The last run of each earlier check that did not pass alone either."""
    order_dependent: list[str] = field(default_factory=list)
    """The earlier checks that pass alone, but never together with the others."""
    renamed: dict[str, list[str]] = field(default_factory=dict)
    """The new ids of each earlier check whose runner now names its tests differently."""


@dataclass
class Evidence:
    """What was observed in one sandbox."""

    setup_error: str | None = None
    """What `init.sh` or a service printed, if it failed. Nothing was run after it."""
    timeout: Violation | None = None
    """What ran out of time. Nothing was run after it."""
    seconds: float = 0.0
    """How much of the time limit the tests used, retries apart."""
    observations: dict[type, Any] = field(default_factory=dict)
    """By the class of each rule, what its `run` returned."""
    checks: CheckResults = field(default_factory=CheckResults)
    """Proofs are made from this."""
    suite: TestRun | None = None
    """The baseline is made from this."""
    flakes: list[str] = field(default_factory=list)
    """The tests that passed only when they were tried again."""


class MissingEvidence(InfrastructureError):
    """The gate can't tell whether work is sound, and no candidate is to blame.

    Nothing lands, no flag or attempt is lost, and the run ends with this message.
    """

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(f"{cause}\n{clip(output.strip(), 1500)}".strip())


def not_passed(tests: list[str], run: TestRun | None) -> list[str]:
    return [test for test in tests if run is None or run.tests.get(test) != "passed"]


def why_not_passed(tests: list[str], run: TestRun | None) -> str:
    if run is None or run.status is None:
        return "the run timed out. Find what hangs."
    if not run.reported:
        return f"the runner ended with {run.ending} and wrote no report. It has to run to its end."
    lost = not_passed(tests, run)
    names = few([f"{test} {run.tests.get(test, 'did not run')}" for test in lost], 5)
    all_failed = all(run.tests.get(test) == "failed" for test in lost)
    return f"{names}." if all_failed else f"{names}. A test that is skipped or missing counts as failed."
