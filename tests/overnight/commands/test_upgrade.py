"""Today's code carries on with everything that the release 316c078 stored."""

import pytest

from tests.fixtures.release import CRONTAB, unpack
from tests.running import program
from tests.toy import write


@pytest.fixture
def world(world):
    program(world, "crontab", CRONTAB)
    unpack(world, "316c078")
    # The paused conversation has taken this step, so a session that resumes is past it.
    world.model.on("Execute F005", [write("app/f005", "5\nwritten anew\n")])
    return world


def answer_and_run(world):
    world.overnight("answer", "F003", "yes")
    world.overnight("answer", "F004", "Use base ten.")
    done = world.run()
    assert world.passing() == ["F001", "F002", "F003", "F004", "F005"]
    assert not any(feature.get("attempts") for feature in world.features().values())
    return done


def test_its_history_questions_and_traces_are_shown(world):
    status = world.overnight("status").out
    assert "Which base?" in status and ".github/workflows/ci.yml" in status
    assert world.overnight("status", "--json").json["last_night"]["sessions"]
    assert "The words of Execute F001." in world.overnight("show", "F001").out
    assert "write app/f005" in world.overnight("show", "F005", "--trace").out
    page = world.folder / "report.html"
    world.overnight("report", "--out", page)
    assert "Which base?" in page.read_text() and "Number 5" in page.read_text()
    world.overnight("verify")


def test_its_schedule_is_listed_and_removed(world):
    [entry] = world.overnight("schedule", "list", "--json").json
    assert (entry["root"], entry["at"], entry["options"]) == (str(world.repo), "01:00", ["--budget", "7"])
    assert entry["next"]
    world.overnight("schedule", "remove")
    assert world.overnight("schedule", "list", "--json").json == []
    assert (world.home / "crontab").read_text() == ""


def test_its_paused_session_resumes_and_its_parked_work_lands(world):
    answer_and_run(world)
    assert world.read("app/f005") == "5\nwritten before the pause"
    assert world.read(".github/workflows/ci.yml") == "on: push"
    assert world.prompts("Plan F005") == []
    assert "F003" not in {request.feature for request in world.server.requests}
    assert "Use base ten." in "".join(next(r for r in world.server.requests if r.feature == "F004").texts)
    world.overnight("verify")


def test_after_garbage_collection_its_paused_session_starts_afresh(world):
    world.git("gc", "--quiet", "--prune=now")
    assert "interrupted" not in answer_and_run(world).out
    assert world.read("app/f005") == "5\nwritten anew"
