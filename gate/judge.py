"""The judgement: a pure function of what was demanded and what was observed. No evidence is a failure."""

import re
from collections.abc import Iterator
from enum import StrEnum

from pydantic import BaseModel, Field

from gate.released import excused
from gate.testing import TestRun
from repository.text import few


class RequiredCheck(BaseModel):
    """One check file that has to pass."""

    feature: str
    runner: str
    """The glob of the runner that runs it."""
    tests: list[str] | None = None
    """The ids in its proof. None if it is new or amended: then it is run alone first, to learn them."""
    declared: list[str] = Field(default_factory=list)
    """The names of the tests in its source, as far as they can be told."""


class GatePlan(BaseModel):
    checks: dict[str, RequiredCheck]
    claimed: list[str] = []
    """The features being proved. Their checks get no second try."""
    lint: list[str] = []
    records: list[str] = []
    """Overnight's own files and folders, which `lint` may not object to."""
    suite: list[str] | None = None
    """The tests of the project's own suite that passed on the base. None if it is not to be run."""
    known_failures: list[str] = []
    """The tests of the suite that failed last time, and so are not tried again if they fail now."""
    released: list[str] = []
    """Those of them that an amendment may have renamed or removed. If they are there, they have to pass."""
    order_dependent: list[str] = []
    """The checks that pass only alone on the base too, so that no candidate is blamed for it."""


class Evidence(BaseModel):
    unready: str | None = None
    """What `init.sh` or a service printed, if it failed."""
    timeout: "Violation | None" = None
    """What ran out of time. Nothing was run after it."""
    seconds: float = 0.0
    """How much of the time limit the tests used, retries apart."""
    modified_by_setup: list[str] = []
    modified_by_tests: list[str] = []
    alone: dict[str, TestRun] = {}
    """The run of each new or edited check, by which its tests are learned."""
    together: dict[str, TestRun] = {}
    """By runner, the run of all its checks. A test that passed when all were run again counts as passed."""
    runner_errors: dict[str, TestRun] = {}
    """By runner, a run that was red although the demanded tests don't account for it."""
    retried: dict[str, TestRun] = {}
    """The last run of each earlier check that did not pass alone either."""
    order_dependent: list[str] = []
    """The earlier checks that pass alone, but never together with the others."""
    renamed: dict[str, list[str]] = {}
    """The new ids of each earlier check whose runner now names its tests differently."""
    flakes: list[str] = []
    canaries: dict[str, bool] = {}
    lint: dict[str, str | None] = {}
    """For each command, its output if it failed."""
    suite: TestRun | None = None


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
    """Whose check did not pass, if that is the fault."""
    output: str = ""
    cause: Cause = Field(default=Cause.RULE, exclude=True)
    inherited: bool = Field(default=False, exclude=True)
    """The base has the same fault."""

    @property
    def costs_attempt(self) -> bool:
        """An outage or a slow machine can look like a broken `init.sh` or a hang, so those never do."""
        return not self.inherited and self.cause not in (Cause.TIMEOUT, Cause.SETUP)


class DidNotFail(Violation):
    """A check that had to fail without its feature, and did not."""

    breakable: bool = True
    """Whether breaking the feature on purpose could still show it failing."""


def judge(demands: GatePlan, evidence: Evidence) -> list[Violation]:
    if evidence.unready is not None:
        text = "A clean checkout could not be set up. Only committed files exist there: mend `init.sh`."
        return [Violation(text=text, output=evidence.unready, cause=Cause.SETUP)]
    if evidence.timeout:
        return [evidence.timeout]
    return [
        *_modifications(evidence),
        *_checks(demands, evidence),
        *_canaries(demands, evidence),
        *_suite(demands, evidence),
        *_lint(demands, evidence),
    ]


def not_passed(tests: list[str], run: TestRun | None) -> list[str]:
    return [test for test in tests if run is None or run.tests.get(test) != "passed"]


def lost_from_suite(demands: GatePlan, evidence: Evidence) -> list[str]:
    run = evidence.suite
    gone = excused(demands.released, run)
    return [test for test in not_passed(demands.suite or [], run) if test not in gone]


def why_not_failed(run: TestRun) -> str | None:
    """Why this run on a tree without the feature is no proof that the check can fail. None if it is one."""
    if run.status is None:
        return "it timed out, and a timeout is not a failure. Make it fail quickly"
    if run.status and run.has_failure:
        return None
    if not run.reported:
        return (
            "the tree could not be set up, or the runner wrote no report. "
            "If a shared fixture file imports code that doesn't "
            "exist there, import it inside the fixture"
        )
    if "passed" not in run.tests.values():
        return "no test in it ran. Skipped and missing tests prove nothing"
    return "it passes there"


def _modifications(evidence: Evidence) -> Iterator[Violation]:
    if paths := evidence.modified_by_setup:
        yield Violation(
            text=f"`init.sh` changes tracked files: {few(paths)}. Delete and ignore what it makes."
        )
    elif paths := evidence.modified_by_tests:
        yield Violation(text=f"Running the checks changes tracked files: {few(paths)}. Use temporary files.")


def _checks(demands: GatePlan, evidence: Evidence) -> Iterator[Violation]:
    explained = set()
    for path, demand in demands.checks.items():
        if fault := _check(path, demands, evidence):
            explained.add(demand.runner)
            yield fault
    for runner, run in evidence.runner_errors.items():
        if runner not in explained:
            text = f"Every check passed, yet their runner ended with {_ending(run)}. Mend the error below."
            yield Violation(text=text, output=run.output, cause=Cause.NO_RESULT)


def _check(path: str, demands: GatePlan, evidence: Evidence) -> Violation | None:
    demand = demands.checks[path]
    tests, id = evidence.renamed.get(path, demand.tests), demand.feature
    passes_alone = tests is None or path in evidence.order_dependent
    if not demand.runner:
        text = f"{path}: no runner in overnight.toml matches it."
        return Violation(text=text, feature=id, cause=Cause.NO_RESULT)
    if tests is None:
        alone = evidence.alone.get(path)
        if problem := _alone(demand, alone):
            # Once there is a report, an edited check that proves nothing is as bad as one that fails.
            cause = Cause.FAILED if alone and (alone.reported or alone.failed_to_load) else Cause.NO_RESULT
            return Violation(
                text=f"{path}: {problem}", feature=id, output=alone.output if alone else "", cause=cause
            )
        tests = list(alone.tests if alone else [])
    if path in evidence.order_dependent and (not demands.claimed or path in demands.order_dependent):
        return None
    run = evidence.retried.get(path) or evidence.together.get(demand.runner)
    if tests and not not_passed(tests, run):
        return None
    text = f"{path} ({id}): {_account(tests, run)}"
    if passes_alone:
        text += " It passes alone, so look for state shared with other checks, or test names that vary."
    cause = Cause.FAILED if run and run.has_failure else Cause.NO_RESULT
    return Violation(text=text, feature=id, output=run.output if run else "", cause=cause)


def _alone(demand: RequiredCheck, run: TestRun | None) -> str | None:
    if run is None or not run.reported or not_passed(list(run.tests), run):
        return _account(list(run.tests) if run else [], run)
    if not run.tests or run.broken:
        return "it did not load, holds no test, or exited before its tests ended."
    absent = [name for name in demand.declared if not any(name in test for test in run.tests)]
    # Where no declared name shows in any id, the runner names its tests in some other way.
    if 0 < len(absent) < len(demand.declared) or re.search(r"\b\d+ deselected\b", run.output):
        return f"{few(absent) or 'some of its tests'} did not run. Undo whatever deselects them."
    return None if run.green else f"its tests passed, yet the runner ended with {_ending(run)}."


def _account(tests: list[str], run: TestRun | None) -> str:
    if run is None or run.status is None:
        return "the run timed out. Find what hangs."
    if not run.reported:
        return f"the runner ended with {_ending(run)} and wrote no report. It has to run to its end."
    lost = not_passed(tests, run)
    names = few([f"{test} {run.tests.get(test, 'did not run')}" for test in lost], 5)
    failed = all(run.tests.get(test) == "failed" for test in lost)
    return f"{names}." if failed else f"{names}. A test that is skipped or missing counts as failed."


def _ending(run: TestRun) -> str:
    return "a timeout" if run.status is None else f"status {run.status}"


def _canaries(demands: GatePlan, evidence: Evidence) -> Iterator[Violation]:
    for runner in sorted({demand.runner for demand in demands.checks.values()}):
        run = evidence.together.get(runner)
        # A runner that gave no report has been faulted for that already.
        if not evidence.canaries.get(runner) and run and run.reported:
            yield Violation(
                text=f"The runner of {runner} no longer reports a failing test as failed. Undo whatever "
                "hooks, replaces or filters it: look at fixtures, plugins, its settings and `init.sh`.",
                cause=Cause.NO_RESULT,
            )


def _suite(demands: GatePlan, evidence: Evidence) -> Iterator[Violation]:
    if lost := lost_from_suite(demands, evidence):
        yield Violation(
            text=f"The project's own suite passed these before: {_account(lost, evidence.suite)} "
            "If one rightly has to go, call amend_check on its file.",
            output=evidence.suite.output if evidence.suite else "",
            cause=Cause.FAILED,
        )


def _lint(demands: GatePlan, evidence: Evidence) -> Iterator[Violation]:
    for command in demands.lint:
        if (output := evidence.lint.get(command, "It did not run.")) is not None:
            frozen = any(path in output for path in demands.checks)
            advice = " To mend a frozen check, call amend_check on it first." if frozen else ""
            yield Violation(text=f"`{command}` fails.{advice}", output=output)
