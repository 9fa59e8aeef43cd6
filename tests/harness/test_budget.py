import pytest

from harness.budget import RunBudget, SessionBudget
from harness.messages import Reply, RequestFailure, Usage
from harness.options import SessionLimits


def reply(usd):
    return Reply(model="m", stop="end", cost_usd=usd, usage=Usage(output=10))


def failure(usd):
    return RequestFailure(kind="unavailable", message="Down.", cost_usd=usd, usage=Usage(output=10))


def test_one_charge_reaches_the_session_the_phase_the_run_and_its_parent():
    parent = RunBudget(3)
    budget = SessionBudget(SessionLimits(), RunBudget(100, parent=parent))
    budget.charge("Plan", reply(1))
    budget.charge("Execute", failure(2))
    assert budget.spend.by_phase == {"Plan": 1, "Execute": 2}
    assert budget.spend.cost_usd == budget.run_budget.spent == parent.spent == 3
    assert (budget.spend.steps, budget.spend.tokens.total) == (1, 20)
    assert budget.run_budget.exhausted() == "The run's budget of $3.00 is spent."


def test_failed_requests_count_against_a_cap_only_in_the_run_that_made_them():
    limits, run = SessionLimits(session_usd=2), RunBudget(100)
    first = SessionBudget(limits, run)
    first.charge("Plan", failure(2))
    assert first.reached_cap(count_failures=False) is None
    saved = first.save()

    same_run, next_run = SessionBudget(limits, run), SessionBudget(limits, RunBudget(100))
    same_run.load(saved)
    next_run.load(saved)
    assert same_run.reached_cap(count_failures=True) == "$2.00 for the session"
    assert next_run.reached_cap(count_failures=True) is None


async def test_a_wait_for_the_provider_moves_the_sessions_deadline():
    budget = SessionBudget(SessionLimits(), RunBudget(100))
    async with budget.timed() as timeout:
        before = timeout.when()
        budget.exclude_wait(10_000)
        assert timeout.when() - before == pytest.approx(10_000, abs=100)
