"""The caps hold for every kind of request, not only for the first try of a step."""

import pytest

from harness.budget import RunBudget
from tests.harness.rig import bash, turn
from tests.model_server import cut, overloaded, rate_limited, say, stop, tokens

pytestmark = pytest.mark.slow

ONE_DOLLAR = tokens(input=250_000, cache_read=0, cache_write=0, output=1)


@pytest.mark.parametrize(
    "answer",
    [bash("true") + cut(), say("So far") + stop("length"), stop("model_context_window_exceeded")],
    ids=["cut", "too long", "overflow"],
)
async def test_nothing_follows_an_answer_that_spends_the_runs_budget(rig, answer):
    run = RunBudget(0.5)
    turn_result = await turn(await rig.agent(answer + ONE_DOLLAR, run_budget=run))
    assert (turn_result.kind, len(rig.requests), run.spent) == ("paused", 1, pytest.approx(1, abs=0.01))


async def test_a_summary_that_is_cut_is_not_asked_for_again_beyond_the_budget(rig):
    answers = bash("true") + ONE_DOLLAR, say("The state so far.") + ONE_DOLLAR + cut()
    turn_result = await turn(await rig.agent(*answers, run_budget=RunBudget(1.5)))
    assert (turn_result.kind, len(rig.requests)) == ("paused", 2)


@pytest.mark.parametrize("failure", [overloaded(), rate_limited(0.01)], ids=["overload", "rate limit"])
async def test_no_retry_follows_a_wait_in_which_another_job_spent_the_budget(rig, failure):
    run = RunBudget(1)
    agent = await rig.agent(failure, say("Done."), run_budget=run)
    rig.budget.exclude_wait = lambda seconds: run.charge(1)
    assert ((await turn(agent)).kind, len(rig.requests)) == ("paused", 1)


async def test_failed_requests_stop_a_session_at_its_cap_but_are_not_held_against_it(rig):
    answers = bash("true") + ONE_DOLLAR + cut(), bash("true") + tokens(output=30_000), say("Done.")
    turn_result = await turn(await rig.agent(*answers, session_usd=1.5))
    assert (turn_result.kind, len(rig.requests)) == ("fault", 2)

    turn_result = await turn(await rig.agent(say("Done."), session_usd=1.5))
    assert (turn_result.kind, rig.budget.spend.cost_usd) == ("done", pytest.approx(1.6, abs=0.05))
