"""Provider faults and long contexts. None of them costs an attempt."""

import pytest

from tests.model_server import (
    bad_key,
    billing,
    call,
    cut,
    drop,
    error,
    overflow,
    overloaded,
    rate_limited,
    say,
    stop,
    tokens,
)
from tests.running import once, state
from tests.toy import bash, write


def before(world, heading, *faults):
    """These answers come first under this heading."""
    waiting, honest = list(faults), world.model
    world.server.script = lambda r: waiting.pop(0) if waiting and r.heading == heading else honest(r)


def test_a_rate_limit_is_waited_out_and_burns_no_session(project):
    world = project()
    before(world, "Execute F001", rate_limited(1))
    world.run("--sessions", "1")
    first, second, _ = (r for r in world.server.requests if r.phase == "Execute")
    assert second.received >= first.received + 1
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def test_a_usage_limit_that_outlasts_the_night_ends_it_after_one_request(project):
    world = project(5)
    before(world, "Plan F001", rate_limited(24 * 3600))
    assert "rate limit" in world.run(status=3).out
    assert (len(world.server.requests), world.trailers("Attempted")) == (1, [])


def test_a_file_that_speaks_of_a_usage_limit_is_no_usage_limit(project):
    world = project()
    words = "429 rate_limit_error: 5-hour limit reached. Your credit balance is too low."
    world.model.on("Execute", [bash(f"echo '{words}'") + write("app/f001", "1\n"), say(words)])
    world.run()
    assert '"kind":"wait"' not in "".join(path.read_text() for path in state(world, "traces").glob("*.jsonl"))


def test_overload_dropped_connections_and_odd_stops_are_ridden_out_and_a_cut_call_never_runs(project):
    world = project()
    stray = write("app/stray", "never\n")
    before(world, "Execute F001", overloaded(), drop(), stray + cut(), stray + stop("length"))
    world.model.on("Execute", lambda request: [write("app/f001", "1\n")] * 2)
    world.run()
    assert (world.git("ls-files", "app"), world.trailers("Attempted")) == ("app/f001", [])


@pytest.mark.parametrize("answer", [bad_key(), billing()], ids=["key", "credit"])
def test_a_bad_key_or_an_empty_account_ends_the_run_at_once(project, answer):
    world = project(2)
    before(world, "Execute F001", answer)
    assert answer.errors[0].message in world.run(status=3).out
    assert (len(world.server.requests), world.trailers("Attempted")) == (3, [])
    world.run("--feature", "F001")
    assert len(world.prompts("Plan F001")) == 1


def test_the_fallback_model_takes_over(project):
    world = project()
    honest = world.model
    world.server.script = lambda r: say("No.") + stop("refusal") if r.protocol == "anthropic" else honest(r)
    world.run(env={"OVERNIGHT_FALLBACK_MODEL": "openai:gpt-6.1-sol"})
    assert world.trailers("Model")[-1] == "openai:gpt-6.1-sol"


def test_a_planner_that_fails_all_night_shows_as_neither_done_nor_attempted(project):
    world = project(2)
    world.model.on("Plan F001", error(400, "Something is off."))
    done = world.run(status=3)
    assert "F001 had to be set aside" in done.out
    assert (world.passing(), world.trailers("Attempted")) == (["F002"], [])


def test_a_session_that_faults_every_night_starts_afresh_and_is_never_blocked(project):
    world = project()
    world.model.on("Execute", error(400, "Something is off."))
    nights = [world.run(status=3).out for _ in range(6)]

    assert ["will start afresh" in night for night in nights] == [False, False, True, False, False, True]
    assert len(world.prompts("Plan F001")) == 2
    assert "Something is off." in nights[-1]
    world.model.on("Execute", None)
    world.run()
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def test_features_that_fault_every_night_do_not_starve_the_rest(project):
    world = project(4)
    for id in ("F001", "F002", "F003"):
        world.model.on(f"Plan {id}", error(400))
    for _ in range(3):
        world.run(status=None)
    assert world.passing() == ["F004"]


def test_a_full_context_and_an_overflow_restart_from_a_working_state(project):
    world = project()
    full = write("app/f001", "1\n") + tokens(input=900_000)
    before(
        world, "Execute F001", full, say("Findings: it is one."), bash("echo clue"), overflow(), say("Done.")
    )
    world.run(env={"OVERNIGHT_BUDGET__SESSION_USD": "100"})
    *_, summarised, _, overflowed = (r for r in world.server.requests if r.phase == "Execute")
    assert not summarised.turns and "Findings: it is one." in "".join(summarised.texts)
    assert not overflowed.turns and "echo clue" in "".join(overflowed.texts)
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def test_a_year_of_progress_and_a_huge_output_leave_the_requests_small(project):
    world = project()
    entry = f"2026-01-01T00:00:00Z F001 failed: Number 1\n    {'It went wrong. ' * 40}\n\n"
    world.commit({"progress.txt": entry * 5000})
    flood = bash("head -c 5000000 /dev/zero | tr '\\0' x; seq 200000") + call("read", path="progress.txt")
    world.model.on("Plan", once(lambda: flood), None)
    world.run()
    assert max(sum(item.tokens for item in request.items) for request in world.server.requests) < 40_000
