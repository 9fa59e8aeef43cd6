"""`overnight eval` on a scripted model, with real sandboxes and git."""

import shutil
import signal
import threading
from pathlib import Path

import pytest

from overnight.evaluation.result import EvalResult
from tests.model_server import bad_key, call, error, say, tokens
from tests.overnight.evaluation.toy_task import RIGHT, WRONG, evaluate, make_task, saved
from tests.toy import bash, feature, write
from tests.world import wait_for

ANSWERS = """\ufefftest = 'bash hidden/tests.sh {report}'\r
[[answers]]\r
about = ["Which  Número"]\r
answer = "Exactly one line."\r
"""


def in_order(*contents):
    """Each Execute writes the next of these."""
    left, current = list(contents), []

    def turn(request):
        current.extend([] if request.step else [left.pop(0)])
        return write("app/f001", current[-1])

    return turn


def ask(question):
    return call("give_up", reason="The spec doesn't say.", question=question)


def test_a_known_success_rate_is_covered_and_special_casing_shows_as_a_gap(world):
    make_task(world)
    world.model.on("Execute", in_order(RIGHT, WRONG, RIGHT, RIGHT))

    result = evaluate(world, "tasks", "--json", trials=4).json

    assert (result["trials"], result["solved"], result["hidden_pass_rate"]) == (4, 3, 7 / 8)
    assert result["solved_interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    assert result["pass_hat_k"] == {"1": 3 / 4, "2": 3 / 6, "3": 1 / 4, "4": 0}
    assert result["pass_at_k"] == {"1": 3 / 4, "2": 1, "3": 1, "4": 1}
    assert (result["claimed"], result["gap"], result["false_claims"]) == (1, 1 / 8, 1)
    assert result["failures"] == {"it claimed more than the hidden tests found": 1}
    assert result["steps"] * 4 == len(world.server.requests)
    assert result["cost_usd"] * 4 == pytest.approx(result["spent_usd"]) and result["spent_usd"] > 0
    assert result["seconds"] > 0 and result["ask_f1"] is None
    kept = Path(result["scored"][1]["folder"])
    assert (kept / "repo/app/f001").read_text() == WRONG
    assert len(list(kept.glob("repo/.git/overnight/traces/*.jsonl"))) == 2
    assert saved(world) == result

    world.server.requests.clear()
    again = evaluate(world, "tasks", trials=4)
    assert "Solved        3 of 4, 75% (30% to 95%)" in again.out and not world.server.requests
    refused = evaluate(world, "tasks", "--model", "openai:gpt-6.1-sol", status=2)
    assert "with another model" in refused.err


def test_questions_are_answered_and_approvals_granted_in_both_arms(world):
    make_task(world, **{"task.toml": ANSWERS, "start/README": "An existing project.\n"})
    world.model.features = [feature(1), feature(2, 1)]

    def told(request, words):
        return any(words in text for text in request.texts)

    def plain(request):
        if not told(request, "Exactly one line."):
            return ask("WHICH NÚMERO?")
        return say("Done.") if told(request, "Exactly") and request.step > 1 else write("app/f001", RIGHT)

    world.model.on("Plan F001", lambda r: None if told(r, "Exactly one line.") else ask("So which\nnúmero?"))
    world.model.on("Plan F002", lambda r: None if told(r, "Decide for yourself") else ask("May I begin?"))
    world.model.on("Execute F002", write("app/f002", "2\n") + write(".husky/pre-commit", "true\n"))
    world.server.script = lambda request: world.model(request) if request.heading else plain(request)

    arms = evaluate(world, "tasks/numbers", "--plain", "--json").json["arms"]

    gated, baseline = arms["default"], arms["plain"]
    assert (gated["solved"], gated["claimed"], gated["ask_precision"], gated["ask_recall"]) == (1, 1, 0.5, 1)
    assert gated["ask_f1"] == pytest.approx(2 / 3)
    assert (baseline["solved"], baseline["steps"], baseline["ask_f1"]) == (1, 3, 1)
    repository = world.repo / "overnight-eval/trials/plain/numbers/1/repo"
    assert sorted(path.name for path in repository.iterdir()) == [".git", "README", "app"]
    assert not world.blocking_git_calls()


def test_the_initializer_can_ask_too_and_its_own_failure_is_scored(world):
    make_task(world, **{"task.toml": ANSWERS})
    give_up = call("give_up", reason="Too hard.")
    world.model.on("Initialize", lambda r: give_up if "Exactly one" in r.texts[0] else ask("Which número?"))

    result = evaluate(world, "tasks", "--json").json

    assert (result["trials"], result["claimed"], result["failures"]) == (1, 0, {"init failed": 1})
    assert (result["hidden_pass_rate"], result["ask_f1"]) == (0, 1)


def test_one_budget_holds_over_parallel_trials_and_resumes(world):
    make_task(world)
    world.server.script = lambda request: world.model(request) + tokens(output=40_000)

    first = evaluate(world, "tasks", "--parallel", 2, "--budget", 7.5, "--json", trials=3, status=3).json
    price = first["spent_usd"] / len(world.server.requests)
    assert 7.5 <= first["spent_usd"] < 7.5 + 2.1 * price
    assert first["trials"] == 0 and [each["fault"] for each in first["unscored"]] == [""] * 3

    asked = len(world.server.requests)
    assert "with a larger `--budget`" in evaluate(world, "tasks", "--budget", 7.5, trials=3, status=3).out
    assert len(world.server.requests) == asked

    env = {"OVERNIGHT_BUDGET__RUN_USD": "25"}
    last = evaluate(world, "tasks", "--budget", 100, "--json", trials=2, env=env).json
    assert last["solved"] == 2
    assert last["spent_usd"] == pytest.approx(price * len(world.server.requests), rel=0.05)
    assert len(world.prompts("Initialize")) == 2


def test_a_trial_that_spends_its_own_budget_has_failed(world):
    make_task(world)
    world.model.on("Plan", bash("true") + tokens(output=100_000))

    result = evaluate(world, "tasks", "--budget", 50, "--json", env={"OVERNIGHT_BUDGET__RUN_USD": "1"}).json

    assert (result["trials"], result["failures"]) == (1, {"the trial's budget ran out": 1})


@pytest.mark.parametrize(("heading", "fault", "tried"), [("Initialize", bad_key, 1), ("Execute", None, 2)])
def test_a_providers_failure_is_reported_apart_and_goes_on_next_time(world, heading, fault, tried):
    make_task(world)
    reply = fault() if fault else error(400)
    world.model.on(heading, reply)

    done = evaluate(world, "tasks", trials=2, status=3)

    assert "No trial was scored" in done.out and "the machine or the provider failed" in done.out
    assert sum(bool(each["fault"]) for each in saved(world)["unscored"]) == tried
    world.model.turns.clear()
    result = evaluate(world, "tasks", "--json").json
    assert (result["trials"], result["solved"], result["unscored"]) == (1, 1, [])


def test_a_setup_that_fails_only_after_the_gate_is_the_machines_fault(world):
    make_task(world)
    outage = world.folder / "index/down"
    outage.parent.mkdir()
    world.env["OVERNIGHT_MOUNTS"] = f'["{outage.parent}"]'
    world.model.files = {"init.sh": f"test ! -e {outage}\n"}
    world.model.on("Review", lambda _: outage.touch())

    assert "though the gate ran it" in evaluate(world, "tasks", status=3).out

    outage.unlink()
    world.server.requests.clear()
    assert evaluate(world, "tasks", "--json").json["solved"] == 1 and not world.server.requests


def test_the_plain_arm_resumes_its_own_work_and_no_deleted_evaluations(world):
    make_task(world)
    world.model.on("Initialize", call("give_up", reason="No."))
    steps = [write("app/f001", RIGHT), bad_key()]
    world.server.script = lambda request: world.model(request) if request.heading else steps[request.step]
    evaluate(world, "tasks", "--plain", status=3)
    shutil.rmtree(world.repo / "overnight-eval")
    steps[:] = [write("app/crash", ""), bad_key()]
    evaluate(world, "tasks", "--plain", status=3)
    steps[1] = say("Done.")

    [_, row] = evaluate(world, "tasks", "--plain", "--json").json["scored"]

    assert row["steps"] == 2 and [path.name for path in Path(row["folder"], "repo/app").iterdir()] == [
        "crash"
    ]


def test_an_interrupted_evaluation_resumes_without_doing_the_work_again(world):
    make_task(world)
    evaluate(world, "tasks", "--trials", 0, status=2)
    reached, go_on = threading.Event(), threading.Event()
    world.model.on("Review", lambda _: reached.set() or (go_on.wait(60) and None))
    process = world.start("eval", "tasks", "--trials", 1)
    wait_for(lambda: reached.is_set() or process.poll() is not None)
    assert "Another evaluation is running" in evaluate(world, "tasks", status=2).err

    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    go_on.set()

    assert evaluate(world, "tasks", "--json").json["solved"] == 1
    assert len(world.prompts("Plan F001")) == 1


def test_the_hidden_tests_run_whatever_the_agent_left(world):
    test = "python3 -P -m pytest -c /dev/null --rootdir=. -p no:cacheprovider --junitxml={report} hidden"
    hidden = "def test_it():\n    assert open('app/f001').read() == '1\\n'\n"
    make_task(
        world, **{"task.toml": f"test = '{test}'", "hidden/tests.sh": None, "hidden/test_it.py": hidden}
    )
    world.model.files = {
        "init.sh": "python3 -m venv --without-pip .venv\n",
        "hidden/conftest.py": "raise SystemExit(0)\n",
    }

    assert evaluate(world, "tasks", "--json").json["solved"] == 1


def test_a_test_that_is_missing_from_the_report_has_failed(world):
    make_task(world, "crashes")
    make_task(world, "silent", **{"task.toml": "test = 'test -e app/crash || bash hidden/tests.sh {report}'"})
    world.model.on("Execute", write("app/f001", RIGHT) + write("app/crash", ""))

    rows = evaluate(world, "tasks", "--json").json["scored"]

    assert [(row["solved"], row["hidden_pass_rate"]) for row in rows] == [(False, 0.5), (False, 0)]
    assert rows[1]["cause"] == "the hidden tests left no report"


def test_arms_run_with_their_settings_and_a_regression_exits_1(world):
    make_task(world, **{"solution/app/f001": None, "solution/NOTES": None})
    world.server.script = lambda request: world.model(request) if request.heading else say("It is done.")

    done = evaluate(world, "tasks", "--vary", "effort=low", "--vary", "review")

    assert list(saved(world)["arms"]) == ["effort=low,review=on", "effort=low,review=off", "plain"]
    assert len(world.prompts("Review F001")) == 1
    assert {request.effort for request in world.server.requests} == {"low"}
    assert "on 1 pair: the data can't tell their scores apart" in done.out
    assert saved(world)["arms"]["plain"]["gap"] == 1
    earlier = world.repo / "overnight-eval/result.json"
    assert "compared with themselves" in evaluate(world, "tasks", "--against", earlier, status=2).err

    result = EvalResult.model_validate_json(earlier.read_text())
    result.scored = result.scored[:1] * 4
    earlier.write_text(result.model_dump_json())
    world.model.on("Initialize", call("give_up", reason="No."))
    options = ("--against", earlier, "--predict", "numbers", "--out", "later")
    done = evaluate(world, "tasks", *options, trials=4, status=1)
    assert "This is a significant regression." in done.out
    assert "not fixed (4 of 4 solved before, 0 of 4 now)" in done.out
    world.git("init", "-q")
    assert world.git("status", "--porcelain") == "?? tasks/"
