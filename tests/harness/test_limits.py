import time

import pytest

from harness.budget import RunBudget
from tests.harness.rig import bash, turn
from tests.model_server import bad_key, billing, error, rate_limited, say, tokens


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
    ending = await turn(await rig.agent(busy, **limits))
    assert (ending.kind, len(rig.requests)) == ("limit", 10)
    assert name in ending.text
    assert [step for step, result in enumerate(rig.results, 1) if name in result] == [8]


async def test_an_empty_purse_pauses_the_turn_until_another_night(rig):
    run = RunBudget(0.25, None)
    ending = await turn(await rig.agent(busy, run_budget=RunBudget(9, None, run)))
    assert (ending.kind, len(rig.requests), run.spent) == ("paused", 3, pytest.approx(0.3, abs=1e-4))

    ending = await turn(
        await rig.agent(say("Done.") + tokens(input=1, cache_read=0, cache_write=0, output=500))
    )
    assert (ending.kind, rig.requests[-1].step) == ("done", 3)
    assert (rig.budget.spend.cost_usd, rig.budget.run_budget.spent) == pytest.approx((0.31, 0.01), abs=1e-4)


async def test_a_command_in_flight_is_cut_at_the_sessions_time(rig):
    ending = await turn(await rig.agent(bash("echo $BASHPID > pid; exec sleep 500"), session_minutes=0.03))
    assert (ending.kind, "minutes" in ending.text) == ("limit", True)
    assert "cut short" in rig.results[0]
    assert (await rig.sandbox.run("test -s pid && ! kill -0 $(cat pid)", 10)).ok


async def test_a_request_in_flight_is_cut_at_the_runs_time(rig):
    agent = await rig.agent(say("Too late."))
    rig.server.delay, rig.budget.run_budget.until = 500, time.time() + 0.5
    assert (await turn(agent)).kind == "paused"


async def test_waiting_for_the_provider_uses_none_of_the_sessions_time(rig):
    ending = await turn(await rig.agent(rate_limited(3), say("Done."), session_minutes=0.04))
    assert ending.kind == "done"
    assert rig.events("wait")[0].seconds > 2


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
