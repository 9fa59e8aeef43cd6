"""What people do by day to a repository with unfinished sessions. None of it costs an attempt."""

import json
import shutil

import pytest

from tests.model_server import bad_key, call
from tests.overnight.run.test_recovery import stop_at
from tests.running import meanwhile, once, state
from tests.toy import bash, write

CODE = write("app/f001", "1\n")
CI_FILE = write(".github/workflows/ci.yml", "on: push\n")


def pause_at(world, heading, *options):
    world.model.on(heading, bad_key())
    world.run(*options, status=3)
    world.model.on(heading, None)


def pause_within_execute(world):
    """The code is written, and no candidate holds it yet. The agent won't write it again."""
    world.model.on("Execute", [CODE, bad_key()])
    world.run(status=3)
    world.model.on("Execute", [CODE])


def park(world):
    world.model.on("Execute", [CODE + CI_FILE])
    world.run(status=3)


def collect_garbage(world):
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "--quiet", "--prune=now")


def session_refs(world):
    return world.git("for-each-ref", "--format=%(refname)", "refs/overnight/sessions").split()


def lose_objects(world):
    for ref in world.git("for-each-ref", "--format=%(refname)", "refs/overnight").split():
        world.git("update-ref", "-d", ref)
    collect_garbage(world)


def delete_cache(world):
    shutil.rmtree(world.home / ".cache/overnight")


def move_repository(world):
    world.repo = world.repo.rename(world.folder / "elsewhere")


def finish(world, *options):
    """One more run lands F001 with no attempt charged. Returns the phases that it began."""
    world.server.requests.clear()
    done = world.run(*options)
    assert "interrupted" not in done.out
    assert (world.passing(), world.trailers("Attempted"), session_refs(world)) == (["F001"], [], [])
    return [request.phase for request in world.server.requests if not request.step]


@pytest.mark.parametrize("phases", [["Execute", "Review"], ["Review"]], ids=lambda phases: phases[0])
def test_a_paused_session_survives_garbage_collection(project, phases):
    world = project()
    pause_at(world, phases[0])
    collect_garbage(world)
    assert finish(world) == phases


def test_a_session_whose_commits_are_gone_starts_afresh_at_once(project):
    world = project()
    pause_at(world, "Review")
    lose_objects(world)
    assert finish(world) == ["Plan", "Execute", "Review"]


def test_garbage_collection_before_every_reply_costs_nothing(project):
    world = project()
    world.server.script = lambda request: (collect_garbage(world), world.model(request))[1]
    assert finish(world) == ["Plan", "Execute", "Review"]


@pytest.mark.parametrize(("by_day", "plans"), [(collect_garbage, 1), (lose_objects, 2)])
def test_approved_work_lands_or_is_built_anew_if_it_is_gone(project, by_day, plans):
    world = project()
    park(world)
    by_day(world)
    world.overnight("answer", "F001", "yes")
    world.run()
    assert (world.passing(), len(world.prompts("Plan F001"))) == (["F001"], plans)
    assert "attempts" not in world.features()["F001"]


@pytest.mark.parametrize(("by_day", "plans"), [(collect_garbage, 0), (lose_objects, 2)])
def test_a_contest_goes_on_after_garbage_collection(project, by_day, plans):
    world = project()
    answers = [call("give_up", reason="No."), bad_key()]
    world.model.on("Execute", lambda request: answers.pop(0))
    world.run("--best-of", "2", status=3)
    world.model.on("Execute", None)
    by_day(world)
    assert finish(world, "--best-of", "2").count("Plan") == plans


def cut_in_half(content):
    return content[: len(content) // 2]


def garble_a_line(content):
    lines = content.split(b"\n")
    return b"\n".join([*lines[:2], b"\xff\0", *lines[3:]])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("state.json", cut_in_half),
        ("job.json", cut_in_half),
        ("coder.jsonl", lambda content: content[:-400]),
        ("coder.jsonl", garble_a_line),
    ],
)
def test_a_damaged_checkpoint_starts_afresh_at_once_without_its_files(project, name, damage):
    world = project()
    world.model.on("Execute", [write("app/stray", "x\n"), bad_key()])
    world.run(status=3)
    world.model.on("Execute", None)
    [path] = state(world, "sessions").glob(f"*/{name}")
    path.write_bytes(damage(path.read_bytes()))
    assert finish(world) == ["Plan", "Execute", "Review"]
    assert world.git("ls-files", "app") == "app/f001"


def test_damaged_records_of_a_contest_a_review_and_earlier_faults_are_passed_over(project):
    world = project()
    pause_at(world, "Review", "--best-of", "2")
    sessions = state(world, "sessions")
    for path in [*sessions.glob("*/contest.json"), *sessions.glob("*/review-*"), state(world, "faults.json")]:
        path.write_text('{"F0')
    assert finish(world, "--best-of", "2") == ["Review", "Review"]


@pytest.mark.parametrize("by_day", [delete_cache, move_repository])
def test_a_paused_session_gets_its_files_back_from_git(project, by_day):
    world = project()
    pause_within_execute(world)
    by_day(world)
    collect_garbage(world)
    assert finish(world) == ["Review"]


@pytest.mark.parametrize("phases", [["Plan", "Execute", "Review"], ["Review"]], ids=["Execute", "Review"])
def test_a_killed_session_without_its_checkout_goes_on_only_if_git_has_its_files(project, phases):
    world = project()
    stop_at(world, "Execute F001" if "Execute" in phases else "Review F001")
    delete_cache(world)
    assert finish(world) == phases


def test_a_cache_that_is_deleted_during_a_turn_costs_no_attempt(project):
    world = project()
    world.model.on("Execute", once(lambda: delete_cache(world) or call("give_up", reason="No files.")))
    world.run()
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def remove_secret(world):
    world.git("rebase", "--quiet", "--onto", "HEAD^{/Add settings}^", "HEAD^{/Add settings}")


@pytest.mark.parametrize("when", ["paused", "parked", "running"])
def test_nothing_that_began_on_rewritten_history_is_used_again(project, when):
    world = project()
    world.commit({"deploy.env": "the-old-password\n"}, "Add settings")
    copying = CODE + bash("tee app/copy < deploy.env")
    world.model.on("Execute", [copying + CI_FILE if when == "parked" else copying])
    if when == "running":
        meanwhile(world, lambda: remove_secret(world))
    elif when == "paused":
        pause_at(world, "Review")
    else:
        world.run(status=3)
        world.overnight("answer", "F001", "yes")
    if when != "running":
        remove_secret(world)
        world.server.requests.clear()

    world.run()

    plans = [request for request in world.server.requests if request.phase == "Plan" and not request.step]
    sent = world.server.requests[world.server.requests.index(plans[-1]) :]
    assert "the-old-password" not in json.dumps([str(request.items) for request in sent])
    assert "the-old-password" not in world.git("log", "--all", "--patch")
    assert world.passing() == ["F001"] and "attempts" not in world.features()["F001"]
