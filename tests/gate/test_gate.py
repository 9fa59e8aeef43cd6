"""The gate's retries, and whom it blames."""

import pytest

from gate.evidence import Cause, MissingEvidence
from tests.gate.fakes import FakeSandbox, examine
from tests.toy import feature


def fails_once(names, run):
    return "failed" if run == 1 else "passed"


def passes_only_alone(names, run):
    return "passed" if len(names) == 1 else "failed"


async def test_a_sound_candidate_is_green(tmp_path):
    result = await examine(tmp_path, FakeSandbox())
    assert result.green and not result.flakes


@pytest.mark.parametrize("test", ["a", "own"])
async def test_an_earlier_test_that_passes_when_tried_again_is_a_flake(tmp_path, test):
    result = await examine(tmp_path, FakeSandbox(**{test: fails_once}))
    assert result.green and result.flakes == [test]


async def test_a_new_check_gets_no_second_try(tmp_path):
    result = await examine(tmp_path, FakeSandbox(new=fails_once))
    assert [(each.feature, each.cause) for each in result.violations] == [("new", Cause.FAILED)]


@pytest.mark.parametrize(("on_base", "base_broken"), [("passed", False), ("failed", True)])
async def test_a_regression_is_tried_three_times_alone_and_then_on_the_base(tmp_path, on_base, base_broken):
    candidate = FakeSandbox(a="failed")
    result = await examine(tmp_path, candidate, FakeSandbox(a=on_base))
    assert [each.feature for each in result.violations] == ["a"]
    assert (candidate.runs["a"], result.base_broken) == (1 + 3, base_broken)


async def test_a_check_that_passes_only_alone_is_blamed_on_the_candidate_unless_the_base_has_that(tmp_path):
    [violation] = (await examine(tmp_path, FakeSandbox(a=passes_only_alone))).violations
    assert "It passes alone" in violation.text
    result = await examine(tmp_path, FakeSandbox(a=passes_only_alone), FakeSandbox(a=passes_only_alone))
    assert result.green


async def test_tests_that_only_got_new_ids_still_pass(tmp_path):
    result = await examine(tmp_path, FakeSandbox(prefix="v2."), FakeSandbox(prefix="v2."))
    assert result.green


@pytest.mark.parametrize(("on_base", "green"), [("passed", False), ("failed", True)])
async def test_a_test_of_the_suite_is_required_only_if_it_passes_on_the_base_again(tmp_path, on_base, green):
    result = await examine(tmp_path, FakeSandbox(own="failed"), FakeSandbox(own=on_base))
    assert result.green == green


@pytest.mark.parametrize("broken", [{"lint": 1}, {"changed": ["README.md"]}])
async def test_a_violation_that_the_base_has_too_costs_no_attempt(tmp_path, broken):
    [own] = (await examine(tmp_path, FakeSandbox(**broken))).violations
    [inherited] = (await examine(tmp_path, FakeSandbox(**broken), FakeSandbox(**broken))).violations
    assert own.costs_attempt and not inherited.costs_attempt


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ({"setup": 1}, Cause.SETUP),
        ({"a": "hangs"}, Cause.TIMEOUT),
        ({"lint": None}, Cause.TIMEOUT),
        ({"a": "skipped"}, Cause.NO_RESULT),
        ({"canary": "passed"}, Cause.NO_RESULT),
    ],
)
async def test_missing_evidence_is_no_pass(tmp_path, behaviour, cause):
    result = await examine(tmp_path, FakeSandbox(**behaviour))
    assert [each.cause for each in result.violations] == [cause]


async def test_a_timeout_that_the_base_has_too_stops_the_work(tmp_path):
    with pytest.raises(MissingEvidence, match="outgrown"):
        await examine(tmp_path, FakeSandbox(a="hangs"), FakeSandbox(a="hangs"))


def test_the_gate_and_the_auditor_start_no_git_on_the_event_loop(world):
    world.init(
        feature(1), feature(2, 1), suite="bash run-checks {report} own/*.sh", files={"own/a.sh": "true\n"}
    )
    world.run("--sessions", "1")
    world.commit({"checks/f001.sh": "grep -qx 1 app/f001\n"})
    world.run()
    assert world.passing() == ["F001", "F002"]
    entry_points = ("gate.py:examine", "gate.py:suite", "auditor.py:reconcile", "fail_first.py:", "gate.py:_")
    assert not [call for call in world.blocking_git_calls() if any(each in call for each in entry_points)]
