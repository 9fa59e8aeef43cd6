"""Parallel sessions, and the merge queue that lands them."""

import threading
from itertools import pairwise

from tests.model_server import tokens
from tests.running import meanwhile
from tests.toy import APPROVE, bash, feature, write


def together(world, count):
    """Hold each first review until this many sessions have got that far, so that all share one base."""
    barrier, reviewed = threading.Barrier(count), set()

    def review(request):
        if request.feature not in reviewed:
            reviewed.add(request.feature)
            barrier.wait(60)
        return APPROVE

    world.model.on("Review", review)


def also(world, more):
    world.model.on(
        "Execute", lambda request: write(*world.model.toy.code(request.feature)) + more(request.feature)
    )


def test_three_jobs_run_side_by_side_and_a_clean_rebase_needs_no_second_review(world):
    world.init(*map(feature, (1, 2, 3)))
    together(world, 3)
    world.overnight("run")
    assert sorted(world.trailers("Feature")) == ["F001", "F002", "F003"]
    assert len([request for request in world.server.requests if request.phase == "Review"]) == 3
    assert world.git("log", "--merges") == ""
    assert world.read("progress.txt").count(" landed: ") == 3
    world.overnight("verify")


def test_what_unblocks_the_most_starts_first(world):
    world.init(feature(1), feature(2), feature(3), feature(4, 3), feature(5, 4), feature(6, 2))
    world.overnight("run", "--jobs", "2", "--sessions", "2")
    assert world.passing() == ["F002", "F003"]


def test_a_conflict_goes_back_to_verify_and_costs_no_attempt(world):
    world.init(feature(1), feature(2), files={"menu": "items:\n"})
    together(world, 2)
    also(world, lambda id: bash(f"echo {id} >> menu"))
    world.model.on("Verify", bash("sed -i '/^[<=>]/d' menu"))
    world.overnight("run")
    [told] = [r.prompt for r in world.server.requests if r.phase == "Verify" and not r.step]
    assert "conflict in: menu" in told
    assert sorted(world.read("menu").split()) == ["F001", "F002", "items:"]
    assert (world.passing(), world.trailers("Attempted")) == (["F001", "F002"], [])
    assert len([request for request in world.server.requests if request.phase == "Review"]) == 3
    assert len(world.git("log", "-1", "--format=%(trailers:key=Session)").splitlines()) == 2


def test_conflict_markers_never_land(world):
    world.init(feature(1), feature(2), files={"menu": "items:\n"})
    together(world, 2)
    also(world, lambda id: bash(f"echo {id} >> menu"))
    world.overnight("run", "--sessions", "2")
    assert len(world.passing()) == 1
    assert "conflict markers" in world.read("progress.txt")


def test_of_two_that_break_together_only_one_lands_until_the_other_is_repaired(world):
    world.init(feature(1), feature(2), lint="[ $(cat ports/* | sort | uniq -d | wc -l) = 0 ]")
    together(world, 2)
    also(world, lambda id: write(f"ports/{id}", "3000\n"))
    landed_before_the_repair = []

    def repair(request):
        landed_before_the_repair.append(world.passing())
        return write(f"ports/{request.feature}", "3001\n")

    world.model.on("Verify", repair)
    world.overnight("run")
    assert len(landed_before_the_repair[0]) == 1
    assert (world.passing(), world.trailers("Attempted")) == (["F001", "F002"], [])
    world.overnight("verify")


def test_two_features_that_choose_one_name_for_their_checks_both_land(world):
    world.init(feature(1), feature(2))
    together(world, 2)

    def plan(request):
        path, source = world.model.toy.check(request.feature)
        return write(path if "checks/: it.sh" in "".join(request.texts) else "checks/it.sh", source)

    world.model.on("Plan", plan)
    world.overnight("run")
    assert (world.passing(), world.trailers("Attempted")) == (["F001", "F002"], [])
    world.overnight("verify")


def logged(world):
    """Have each run of the checks say which files it was given."""
    log = world.folder / "runs"
    world.env["OVERNIGHT_SANDBOX"] = "worktree"
    return log, {"run-checks": f"echo \"${{@:2}}\" >> '{log}'\n{world.model.toy.files['run-checks']}"}


def test_no_tree_is_gated_twice(world):
    log, files = logged(world)
    world.init(feature(1), feature(2), feature(3), files=files).run()
    runs = log.read_text().splitlines()
    assert runs.count("checks/f001.sh checks/f002.sh") == 1
    log.write_text("")
    world.run()
    assert log.read_text() == ""


def test_waiting_candidates_are_gated_together_and_a_red_batch_is_split(world):
    log, files = logged(world)
    # The first gate on merged work waits until all five sessions have handed theirs in.
    handed_in = f"cat '{world.repo}'/.git/overnight/traces/* | grep -c 'result.:.candidate'"
    wait = f"while [ $(ls app | wc -l) -gt 1 ] && [ $({handed_in}) -lt 5 ]; do sleep 0.1; done; sleep 0.2"
    slow_once_merged = f"{wait}; ! {{ [ -e app/f004 ] && [ -e app/f005 ]; }}"
    world.init(*map(feature, range(1, 6)), files=files, lint=slow_once_merged)
    together(world, 5)
    world.model.on("Verify", [])
    world.overnight("run", "--jobs", "5", "--sessions", "5")
    sizes = [1, *(size for row in log.read_text().splitlines() if (size := len(row.split())) > 1)]
    assert any(after - before > 1 for before, after in pairwise(sizes)), "Each gate took on only one more."
    assert world.passing() in (["F001", "F002", "F003", "F004"], ["F001", "F002", "F003", "F005"])
    world.overnight("verify")


def test_work_that_is_overtaken_again_and_again_runs_alone_and_then_waits_for_the_next_run(world):
    world.init(files={"menu": "0\n"})
    also(world, lambda id: write("menu", "mine\n"))
    world.model.on("Verify", write("menu", "mine\n"))

    def person_interferes(request):
        world.commit({"menu": f"{len(world.server.requests)}\n"})
        return APPROVE

    world.model.on("Review", person_interferes)
    assert "sent back 5 times" in world.run("--sessions", "1", status=3).out
    assert world.trailers("Attempted") == []

    world.model.on("Review", None)
    world.run()
    assert (world.passing(), len(world.prompts("Plan F001"))) == (["F001"], 1)


def test_jobs_share_one_budget(world):
    world.init(*map(feature, range(1, 7)))
    one_dollar = tokens(input=1, cache_read=0, cache_write=0, output=50_000)
    world.model.on("Plan", [bash(f"echo {number}") + one_dollar for number in range(50)])
    world.overnight("run", "--budget", "4", status=3)
    assert 4 <= len(world.server.requests) <= 4 + 2
    assert world.trailers("Attempted") == []


def test_a_feature_that_a_person_blocks_meanwhile_does_not_land(world):
    world.init()
    meanwhile(world, lambda: world.edit_feature("F001", blocked="Do not ship this."))
    world.run(status=3)
    assert (world.passing(), world.features()["F001"]["blocked"]) == ([], "Do not ship this.")


def test_work_does_not_land_past_an_instruction_that_came_meanwhile(world):
    world.init()
    meanwhile(world, lambda: world.edit_feature("F001", notes="Use roman numerals."))
    world.run()
    assert "roman numerals" in world.prompts("Review F001")[-1]
    assert world.trailers("Attempted") == []
