"""`overnight run --best-of N`."""

import re
from itertools import count

import pytest

from tests.model_server import bad_key, call, say, tokens
from tests.overnight.remote.conftest import cluster, temporal  # noqa: F401
from tests.toy import APPROVE, bash, write
from tests.world import wait_for

GIVE_UP = call("give_up", reason="The wheel is square.")


def rivals(world, *turns):
    """Each session learns its number from a tool's result, and then has its own turn in Execute."""
    numbers, check = count(), write(*world.model.toy.check("F001"))
    world.model.on(
        "Plan", lambda request: [] if request.step else check + bash(f"echo rival-{next(numbers)}")
    )

    def own(request):
        turn = turns[int(re.search(r"rival-(\d)", str(request.items))[1]) % len(turns)]
        return turn(request) if callable(turn) else turn

    world.model.on("Execute", own)
    world.model.on("Verify", [])


def good(remark):
    return write("app/f001", f"1\n{remark}\n")


def chooser(world, turn):
    world.model.on("Review", lambda request: turn(request) if "choose" in request.tools else APPROVE)


def choosing(world):
    return [each for each in world.server.requests if "choose" in each.tools]


def paid(world):
    rows = (
        row for path in world.repo.glob(".git/overnight/traces/*") for row in path.read_text().splitlines()
    )
    return sum(float(cost) for row in rows for cost in re.findall(r'"cost_usd":([\d.e-]+)', row))


def test_best_of_three_lands_the_only_working_candidate_and_counts_the_cost_of_all(world):
    rivals(world.init(), write("app/f001", "2\n"), good("second"), write("app/f001", "2\n"))
    world.overnight("run", "--best-of", "3")

    assert world.read("app/f001") == "1\nsecond"
    assert (world.trailers("Attempted"), choosing(world)) == ([], [])
    assert len(world.trailers("Session", "HEAD^..")) == 3
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)
    assert world.read("ai/.modify/F001.md").count("failed: The gate stayed red") == 2
    assert len(world.git("for-each-ref", "refs/overnight/attempts").splitlines()) == 2
    assert list(world.repo.glob(".git/overnight/sessions/*")) == []
    assert "F001" in world.overnight("show", "F001").out
    world.overnight("verify")


def test_a_reviewer_tries_the_green_candidates_and_may_choose_against_the_majority(world):
    rivals(world.init(), good("usual"), good("usual"), good("better, though longer"))

    def turn(request):
        first, second = re.findall(r'commit="(\w+)"', request.prompt)
        return [
            bash(f"git diff --binary {first} {second} | git apply; tail -1 app/f001"),
            call("choose", candidate=3, reasons="There is no such one."),
            call("choose", candidate=2, reasons="It alone copes with zero."),
        ]

    chooser(world, turn)
    world.run("--best-of", "3", env={"OVERNIGHT_REVIEW_MODEL": "openai:gpt-6.1-sol"})

    assert world.read("app/f001") == "1\nbetter, though longer"
    assert choosing(world)[1].results == ["better, though longer"]
    assert {each.model for each in choosing(world)} == {"gpt-6.1-sol"}
    assert "It alone copes with zero." in world.read("ai/.modify/F001.md")
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)


def test_without_a_choice_the_smallest_change_lands(world):
    rivals(world.init(), good("a long and winding way"), good("short"))
    chooser(world, lambda request: say("Both are fine."))
    world.run("--best-of", "2")
    assert world.read("app/f001") == "1\nshort"


def test_when_all_fail_one_attempt_is_charged_and_each_lesson_is_kept(world):
    rivals(world.init(), GIVE_UP, GIVE_UP, call("give_up", reason="The axle is bent."))
    world.run("--best-of", "3", "--sessions", "1", status=3)
    assert (world.features()["F001"]["attempts"], world.trailers("Attempted")) == (1, ["F001"])
    assert [world.read("progress.txt").count(word) for word in ("square", "bent")] == [1, 1]


@pytest.mark.parametrize("again", ["2", "1"])
def test_a_rival_that_was_cut_off_holds_back_the_attempt_and_its_cost_is_kept(world, again):
    rivals(world.init(), GIVE_UP, bad_key())
    world.run("--best-of", "2", status=3)
    assert world.trailers("Attempted") == []

    rivals(world, GIVE_UP, good("second"))
    world.server.requests.clear()
    world.run("--best-of", again, "--sessions", "1", status=None)

    assert world.prompts("Plan F001") == []
    assert world.passing() == (["F001"] if again == "2" else [])
    assert len(world.trailers("Session", "HEAD^..")) == 2
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)


def test_after_a_kill_each_rival_carries_on_with_its_own_files(world):
    rivals(world.init(), GIVE_UP, [good("second"), bash("sleep 60")])
    process = world.start("run", "--jobs", "1", "--best-of", "2")
    wait_for(
        lambda: any(
            "sleep 60" in path.read_text() for path in world.repo.glob(".git/overnight/**/coder.jsonl")
        )
    )
    process.kill()
    process.wait()
    world.server.requests.clear()

    world.run("--best-of", "2")

    assert [each.phase for each in world.server.requests] == ["Execute", "Review"]
    assert world.read("app/f001") == "1\nsecond"
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)


def test_a_green_candidate_lands_though_a_rival_spends_the_rest_of_the_budget(world):
    rivals(world.init(), good("first"), good("second") + tokens(output=100_000))
    assert "budget" in world.run("--best-of", "3", "--budget", "1").out
    assert world.read("app/f001") == "1\nfirst"
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)


def test_workers_build_the_rivals_for_a_run_that_has_no_key(world, cluster):  # noqa: F811
    cluster.worker(jobs=3)
    rivals(world.init(), good("a long and winding way"), GIVE_UP, good("short"))
    out = cluster.run("--best-of", "3", env={"OVERNIGHT_GARDEN_EVERY": "1"})
    assert world.read("app/f001") == "1\nshort"
    assert "The garden was not visited" in out
    assert sum(map(float, world.trailers("Cost-USD"))) == pytest.approx(paid(world), abs=1e-3)
