import asyncio
import time

import pytest

from harness.budget import RunBudget, Spend
from tests.harness.rig import bash, turn
from tests.model_server import bad_key, billing, error, rate_limited, say, tokens
from tests.sandbox.project import eventually

pytestmark = pytest.mark.slow


def busy(request):
    return bash(f"echo {request.step}") + tokens(input=1, cache_read=0, cache_write=0, output=5000)


@pytest.mark.parametrize(
    ("limits", "name"),
    [
        ({"phase_steps": 10}, "10 steps"),
        ({"session_usd": 0.95}, "$0.95"),
        ({"session_tokens": 50_000}, "50,000"),
    ],
)
async def test_the_agent_is_told_once_near_a_limit_and_stopped_at_it(rig, limits, name):
    turn_result = await turn(await rig.agent(busy, **limits))
    assert (turn_result.kind, len(rig.requests)) == ("limit", 10)
    assert name in turn_result.text
    assert [step for step, result in enumerate(rig.results, 1) if name in result] == [8]


async def test_a_spent_run_budget_pauses_the_turn_until_another_run(rig):
    run = RunBudget(0.25, None)
    turn_result = await turn(await rig.agent(busy, run_budget=RunBudget(9, None, run)))
    assert (turn_result.kind, len(rig.requests), run.spent) == ("paused", 3, pytest.approx(0.3, abs=1e-4))

    turn_result = await turn(
        await rig.agent(say("Done.") + tokens(input=1, cache_read=0, cache_write=0, output=500))
    )
    assert (turn_result.kind, rig.requests[-1].step) == ("done", 3)
    assert (rig.budget.spend.cost_usd, rig.budget.run_budget.spent) == pytest.approx((0.31, 0.01), abs=1e-4)


async def test_a_command_in_flight_is_cut_at_the_sessions_time(rig, tmp_path):
    working = asyncio.create_task(
        turn(await rig.agent(bash("echo $BASHPID > pid; touch begun; exec sleep 500")))
    )
    await eventually(lambda: any(tmp_path.rglob("begun")))
    rig.budget.load(Spend(seconds=3600))
    rig.budget.exclude_wait(0)  # This works out the deadline again.
    turn_result = await working
    assert (turn_result.kind, "minutes" in turn_result.text) == ("limit", True)
    assert "cut short" in rig.results[0]
    assert (await rig.sandbox.run("test -s pid && ! kill -0 $(cat pid)", 10)).ok


async def test_a_request_in_flight_is_cut_at_the_runs_time(rig):
    agent = await rig.agent(say("Too late."))
    rig.server.delay, rig.budget.run_budget.until = 500, time.time() + 0.5
    assert (await turn(agent)).kind == "paused"


async def test_waiting_for_the_provider_uses_none_of_the_sessions_time(rig):
    agent = await rig.agent(rate_limited(2), say("Done."))
    began = time.monotonic()
    assert (await turn(agent)).kind == "done"
    [wait] = rig.events("wait")
    assert 0 < rig.budget.spend.seconds <= time.monotonic() - began - wait.seconds + 0.01


async def test_a_request_that_fails_uses_none_of_the_sessions_time(rig):
    def fail_slowly(request):
        time.sleep(0.5)
        return error(400)

    agent = await rig.agent(fail_slowly)
    began = time.monotonic()
    assert (await turn(agent)).kind == "fault"
    assert rig.budget.spend.seconds <= time.monotonic() - began - 0.5


async def test_the_machines_sleep_uses_none_of_the_sessions_time(rig, monkeypatch):
    clock = time.time

    def script(request):
        monkeypatch.setattr(time, "time", lambda: clock() + 5 * 3600)
        return say("Done.") if request.step else bash("true")

    assert (await turn(await rig.agent(script))).kind == "done"
    assert rig.budget.spend.seconds < 3600


@pytest.mark.parametrize(
    ("answer", "kind"), [(bad_key(), "fatal"), (billing(), "fatal"), (error(400), "fault")]
)
async def test_a_providers_failure_ends_the_turn_for_now(rig, answer, kind):
    agent = await rig.agent(answer, say("Done."))
    assert ((await turn(agent)).kind, len(rig.requests)) == (kind, 1)
    assert (await turn(agent)).kind == "done"
