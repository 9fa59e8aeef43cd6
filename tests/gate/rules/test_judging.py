"""Rules judge as pure functions of what they observed."""

import pytest

from gate.evidence import Cause, CheckResults, GatePlan, RequiredCheck
from gate.fail_first import why_not_failed
from gate.rules.required_checks import RequiredChecksPass
from gate.rules.suite import SuiteStillPasses
from gate.testing import TestRun


def run(status=0, output="", **tests):
    return TestRun(status=status, reported=True, tests=tests, output=output)


def judge_check(results, **check):
    plan = GatePlan(checks={"a.py": RequiredCheck(feature="F1", runner="*.py", **check)}, submitted=["F1"])
    return list(RequiredChecksPass().judge(results, plan))


@pytest.mark.parametrize(
    ("alone", "words", "cause"),
    [
        (run(1, one="failed", two="passed"), "one failed", Cause.FAILED),
        (run(one="passed", two="skipped"), "skipped or missing", Cause.FAILED),
        (run(one="passed"), "two did not run", Cause.FAILED),
        (run(output="1 deselected", one="passed", two="passed"), "deselects", Cause.FAILED),
        (run(1, one="passed", two="passed"), "ended with status 1", Cause.FAILED),
        (run(), "holds no test", Cause.FAILED),
        (TestRun(status=0), "wrote no report", Cause.NO_RESULT),
    ],
)
def test_a_new_check_has_to_run_and_pass_all_its_tests(alone, words, cause):
    results = CheckResults(alone={"a.py": alone}, together={"*.py": alone})
    [violation] = judge_check(results, declared=["one", "two"])
    assert words in violation.text and violation.cause == cause


@pytest.mark.parametrize("tests", [None, ["one"]])
def test_a_check_that_was_never_run_does_not_pass(tests):
    [violation] = judge_check(CheckResults(), tests=tests)
    assert violation.cause == Cause.NO_RESULT


def test_a_runner_has_to_exit_with_0_even_if_every_test_passed():
    red = run(1, one="passed")
    [violation] = judge_check(
        CheckResults(together={"*.py": red}, runner_errors={"*.py": red}), tests=["one"]
    )
    assert "Every check passed, yet" in violation.text


@pytest.mark.parametrize(
    ("observed", "passes"),
    [
        (run(kept="passed"), True),
        (run(1, kept="passed", new="failed"), True),
        (run(1, kept="passed", released="failed"), False),
        (run(released="passed"), False),
        (None, False),
    ],
)
def test_only_a_released_test_may_leave_the_suite(observed, passes):
    plan = GatePlan(checks={}, suite=["kept", "released"], released=["released"])
    assert (not list(SuiteStillPasses().judge(observed, plan))) == passes


def test_only_a_reported_failure_shows_that_a_check_can_fail():
    assert why_not_failed(run(1, one="failed")) is None
    for other in (run(None), run(one="failed"), run(1, one="skipped"), run(one="passed"), TestRun(status=1)):
        assert why_not_failed(other)
