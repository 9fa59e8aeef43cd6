"""A feature's life, without git, a sandbox or a model."""

import random

import pytest

from coding_agent.job import Job, Outcome
from harness.options import Efforts, SessionLimits
from overnight.scheduler import state_machine as sm
from repository.features import Feature

FEATURE = Feature(id="F001", name="One", test_case="It works.")
JOB = Job(session="first", feature=FEATURE, base="base", model=None, effort=Efforts(), limits=SessionLimits())
WORK = JOB.no_work().model_copy(update={"candidate": "candidate", "plan": "Do it."})
STARTED = sm.Started(JOB)


def finished(kind, *needs_approval):
    return sm.SessionFinished(Outcome(kind=kind, work=WORK, model="m"), needs_approval)


def after(*events, state=None):
    """The state after these events, and the types of the last one's actions."""
    state = state or sm.FeatureState()
    for event in events:
        state, actions = sm.transition(state, event, "next")
    return state, [type(action) for action in actions]


def test_a_candidate_lands_and_its_job_is_over():
    assert after(STARTED, finished("candidate"))[0].stage is sm.Stage.LANDING
    assert after(STARTED, finished("candidate"), sm.Landed("commit")) == (
        sm.FeatureState(landings=1),
        [sm.ReportLanding],
    )


@pytest.mark.parametrize("event", [finished("candidate", ".ci/run"), finished("planned")])
def test_work_that_needs_approval_waits_in_a_new_session(event):
    state, actions = after(STARTED, event)
    assert (state.stage, state.job.session, state.job.work.candidate) == (
        sm.Stage.WAITING,
        "next",
        "candidate",
    )
    assert actions == [sm.KeepWork, sm.CommitQuestion]


def test_a_paused_job_is_kept_as_it_is_and_the_next_run_says_so():
    assert after(STARTED, sm.Paused())[0].job is JOB
    assert after(STARTED, state=sm.FeatureState(job=JOB))[1] == [sm.Say]


def test_work_that_keeps_coming_back_waits_for_the_next_run():
    job = JOB.model_copy(update={"returns": sm.RETURNS_BEFORE_SET_ASIDE - 1})
    assert not after(STARTED, finished("returned"))[0].set_aside
    state, _ = after(sm.Started(job), finished("candidate"), sm.MergeFailed("It conflicts."))
    assert state.set_aside and state.job.work == WORK


def test_a_job_that_is_interrupted_run_after_run_starts_afresh():
    twice = [STARTED, sm.Interrupted("Down.", in_session=True, work=WORK)] * 2
    state, actions = after(*twice)
    assert (state.set_aside, state.interrupted_runs, state.job) == (True, 1, JOB)
    assert sm.CountAsLost in actions
    state, actions = after(*twice, state=sm.FeatureState(interrupted_runs=sm.RUNS_BEFORE_FRESH_START - 1))
    assert state.job is None and sm.KeepWork in actions


EVENTS = {
    sm.Stage.BUILDING: [
        *map(finished, ("candidate", "planned", "failed", "question", "returned", "postponed")),
        finished("candidate", "deletions"),
        sm.Paused(),
        sm.Halted("No key."),
        sm.HistoryLost(),
        sm.Interrupted("Down.", in_session=True),
    ],
    sm.Stage.LANDING: [
        sm.Landed("commit"),
        sm.MergeFailed("Red."),
        sm.Obsolete(),
        sm.Halted("No evidence."),
        sm.Interrupted("Disk full.", in_session=False),
    ],
}


@pytest.mark.parametrize("seed", range(20))
def test_only_a_failure_costs_an_attempt_and_no_finished_work_is_lost(seed):
    chance, state = random.Random(seed), sm.FeatureState()
    for step in range(200):
        if state.stage is sm.Stage.WAITING:
            event = sm.Started(state.job or JOB.model_copy(update={"session": f"new-{step}"}))
        else:
            event = chance.choice(EVENTS[state.stage])
        before = state
        state, actions = sm.transition(state, event, f"next-{step}")
        kinds = {type(action) for action in actions}
        assert (sm.CommitFailure in kinds) == (event == finished("failed"))
        assert (state.stage is sm.Stage.LANDING) == (state.candidate is not None)
        assert state.stage is sm.Stage.WAITING or state.job
        had_work = isinstance(event, sm.SessionFinished) or before.stage is sm.Stage.LANDING
        if had_work and not state.job and not isinstance(event, sm.Interrupted):
            assert kinds & {sm.KeepWork, sm.ReportLanding}
