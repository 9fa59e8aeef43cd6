"""Money, steps and time, and the loops that would waste them."""

import signal
import time

from tests.model_server import call, say, tokens
from tests.running import Running, last_summary, meanwhile, processes
from tests.toy import bash, write
from tests.world import wait_for

TWO_DOLLARS = tokens(output=100_000)


def busy(request):
    return [write(f"app/part{n}", "x\n") for n in range(99)]


def test_the_default_budget_ends_a_run_within_one_reply_and_the_next_run_resumes(project):
    world = project(2)
    world.model.on("Plan F001", [write(*world.model.toy.check("F001")) + TWO_DOLLARS] * 13)
    world.env["OVERNIGHT_BUDGET__SESSION_USD"] = "1000"

    assert "The run's budget of $25.00 is spent." in world.run(status=3).out

    assert (len(world.server.requests), world.trailers("Attempted")) == (13, [])
    world.run()
    assert [r.step for r in world.server.requests if r.heading == "Plan F001"] == list(range(14))
    assert float(world.trailers("Cost-USD")[1]) > 25


def test_side_by_side_jobs_overshoot_by_one_reply_each_at_most(project):
    world = project(3)
    world.model.on("Plan", lambda request: [step + TWO_DOLLARS for step in busy(request)])
    world.overnight("run", "--jobs", "3", "--budget", "0.5", status=3)
    assert 1 <= len(world.server.requests) <= 3


def test_the_agent_is_told_of_a_near_limit_and_at_it_the_work_is_kept(project):
    world = project()
    world.model.on("Execute", busy)
    done = world.run("--sessions", "1", status=3, env={"OVERNIGHT_BUDGET__PHASE_STEPS": "5"})
    assert "The limit of 5 steps for the phase was reached." in done.out
    assert "80% of the limit" in world.server.requests[-1].results[0]
    kept = world.git("for-each-ref", "--format=%(refname)", "refs/overnight/attempts")
    assert world.read("app/part4", kept) == "x"


def test_a_session_s_dollars_end_it_and_the_night_goes_on(project):
    world = project(2)
    world.model.on("Plan F001", lambda request: [step + TWO_DOLLARS for step in busy(request)])
    limits = {"OVERNIGHT_BUDGET__SESSION_USD": "0.5", "OVERNIGHT_BUDGET__ATTEMPTS": "1"}
    assert "$0.50 for the session" in world.run(status=3, env=limits).out
    assert (world.passing(), len([r for r in world.server.requests if r.feature == "F001"])) == (["F002"], 1)


def test_a_session_s_minutes_end_a_command_that_would_never_exit(project):
    world = project()
    world.model.on("Plan", bash("sleep 86400.11"))
    done = world.run("--sessions", "1", status=3, env={"OVERNIGHT_BUDGET__SESSION_MINUTES": "0.03"})
    assert "minutes for the session" in done.out
    assert not processes("sleep 86400.11")


def test_a_reply_that_a_session_s_minutes_cut_short_is_charged_to_the_run(project):
    world = project(2)
    world.server.delay = 600
    world.model.on("Plan", say("Well...") + tokens(input=1_000_000))
    done = world.run("--budget", "1", status=3, env={"OVERNIGHT_BUDGET__SESSION_MINUTES": "0.03"})
    assert "The run's budget of $1.00 is spent." in done.out
    assert len(world.server.requests) == 1 and float(world.trailers("Cost-USD")[-1]) > 1


def test_a_reply_that_is_interrupted_is_charged_and_the_resumed_session_knows(project):
    world = project(2)
    world.server.delay = 600
    world.model.on("Plan", say("Well...") + tokens(input=500_000))
    run = Running(world, "run", "--jobs", "2")
    # For the cache's sake, the second job asks once the first one's reply has begun.
    first = wait_for(lambda: world.server.requests[1:] and world.server.requests[0])
    run.signal(signal.SIGINT)
    assert run.wait().status == 130 and last_summary(world)["cost_usd"] > 1

    world.server.delay = 0
    world.model.on("Plan", None)
    world.run("--feature", first.feature)
    assert float(world.trailers("Cost-USD")[-1]) > 1


def test_until_ends_the_run_by_the_local_clock_at_no_cost_of_an_attempt(project):
    world = project()
    world.model.on("Plan", bash("sleep 100"))
    # A time zone may be off by seconds, which brings the next full minute near.
    offset = (56 - int(time.time())) % 60
    until = time.strftime("%H:%M", time.gmtime(time.time() + offset + 30))
    run = world.start("run", "--until", until, env={"TZ": f"NEAR-0:00:{offset:02}"})
    assert "The run's time is up." in run.stdout.read()
    assert (run.wait(), world.trailers("Attempted")) == (3, [])


def test_a_model_without_a_price_needs_one_or_a_token_cap(project):
    world = project()
    assert "session_tokens" in world.run("--model", "anthropic:claude-next-9", status=2).err
    assert world.server.requests == []
    cap = {"OVERNIGHT_BUDGET__SESSION_TOKENS": "100"}
    done = world.run("--model", "anthropic:claude-next-9", "--sessions", "1", status=3, env=cap)
    assert "100 tokens for the session" in done.out


def test_a_misspelt_budget_is_refused_and_not_ignored(project):
    world = project()
    world.commit({"overnight.toml": world.read("overnight.toml") + "\n[budget]\nrun_usdd = 1\n"})
    assert "run_usd" in world.run(status=2).err.replace("run_usdd", "")
    assert world.server.requests == []


def test_three_features_lost_in_a_row_end_the_run(project):
    world = project(5)
    world.server.script = lambda request: call("give_up", reason="No.")
    done = world.run(status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})
    assert "3 features in a row failed." in done.out
    assert world.trailers("Attempted") == ["F001", "F002", "F003"]


def test_restarts_do_not_reset_the_count_of_attempts(project):
    world = project()
    world.server.script = lambda request: call("give_up", reason="No.")
    for _ in range(4):
        world.run("--sessions", "1", status=3)
    assert len(world.server.requests) == world.features()["F001"]["attempts"] == 3


def test_a_finished_feature_is_not_dispatched_again_and_a_finished_list_ends_the_run(project):
    world = project(3)
    world.overnight("run", "--jobs", "3")
    world.overnight("run", "--jobs", "3")
    assert sorted(world.trailers("Feature")) == ["F001", "F002", "F003"]
    assert (len(world.server.requests), last_summary(world)["sessions"]) == (15, [])


def test_a_model_that_holds_the_rest_to_be_optional_is_stopped_and_nothing_is_done(project):
    world = project()
    world.model.on("Execute", say("The rest is optional."))
    world.model.on("Verify", say("It is done. The failing check is optional."))
    assert "The gate stayed red" in world.run("--sessions", "1", status=3).out
    assert (world.passing(), len(world.prompts("Verify F001"))) == ([], 3)


def test_circles_bring_a_warning_and_then_a_lesson_that_the_next_attempt_reads(project):
    world = project()
    edits = [bash(f"mkdir -p app; echo {n} > app/knob; echo no; echo good; false") for n in range(30)]
    world.model.on("Execute", lambda r: None if "went in circles" in "".join(r.texts) else edits)
    done = world.run()
    assert "edits to app/knob made no difference" in done.out
    assert any("Step back" in "".join(request.results) for request in world.server.requests)
    assert (world.trailers("Attempted"), world.passing()) == (["F001"], ["F001"])


def test_a_feature_that_keeps_being_reopened_is_set_aside(project):
    world = project(4)
    for id in ("F002", "F003", "F004"):
        meanwhile(world, lambda: world.git("revert", "--no-edit", "HEAD"), f"Plan {id}")
    assert "F001 had to be set aside" in world.run(status=3).out
    assert world.trailers("Feature").count("F001") == 3
