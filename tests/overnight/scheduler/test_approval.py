"""What is risky waits for a person, who is asked at once if they are at the terminal."""

import asyncio
import os
import select
import sys
from types import SimpleNamespace

import pytest

from overnight.reports.live import Live
from overnight.steer import asking
from repository.features import Feature
from tests.existing import WORK, existing
from tests.model_server import call
from tests.toy import bash, feature, write
from tests.world import wait_for

CODE = write("app/f001", "1\n")


def test_touching_ci_parks_the_work_and_a_yes_lands_it_without_a_model(world):
    world.init(feature(1), feature(2))
    world.model.on("Execute F001", [CODE + write(".github/workflows/ci.yml", "on: push\n")])

    assert ".github/workflows/ci.yml" in world.run(status=3).out
    assert world.passing() == ["F002"]

    world.overnight("answer", "F001", "Yes, please!")
    world.server.requests.clear()
    world.run()
    assert (world.read(".github/workflows/ci.yml"), world.server.requests) == ("on: push", [])


def test_any_other_answer_discards_the_parked_work(world):
    existing(world, {f"old/{number}": f"{number}\n" for number in range(6)}).init()
    world.model.on("Execute", [CODE + bash("rm -r old")])
    assert "deletes much of the tree" in world.run(status=3).out

    world.overnight("answer", "F001", "Yes, but keep old/")
    world.model.on("Execute", None)
    world.server.requests.clear()
    world.run()

    assert "keep old/" in "".join(world.server.requests[0].texts)
    assert world.read("old/5", WORK) == "5"


def test_protected_globs_and_the_hooks_folder_wait_too(world):
    world.init()
    world.git("config", "core.hooksPath", "./scripts/hooks/")
    risky = ["a/migrations/1.sql", "deep/x.LOCK", "infra/a/b.tf", "scripts/hooks/pre-push"]
    world.model.on("Execute", [sum((write(path, "x\n") for path in [*risky, "a/infra/a/c"]), CODE)])
    world.run(status=3, env={"OVERNIGHT_PROTECTED": '["migrations/", "*.lock", "./infra/a"]'})
    assert world.features()["F001"]["awaiting"] == risky


def test_each_plan_waits_for_approval_if_the_person_wants_that(world):
    world.env["OVERNIGHT_APPROVE"] = "plans"
    world.init()
    assert "The words of Plan F001." in world.run(status=3).out
    assert not world.prompts("Execute F001")

    world.overnight("answer", "F001", "y")
    world.model.on("Execute", call("give_up", reason="The plan was wrong."))
    world.run(status=3)
    assert (len(world.prompts("Plan F001")), len(world.prompts("Execute F001"))) == (2, 1)

    world.overnight("answer", "F001", "ok")
    world.model.on("Execute", None)
    world.run()
    assert len(world.prompts("Plan F001")) == 2


@pytest.fixture
def terminal():
    keyboard, screen = os.openpty()
    yield keyboard, screen
    os.close(keyboard)
    os.close(screen)


def test_at_a_terminal_it_asks_at_once_while_the_other_jobs_go_on(world, terminal):
    keyboard, screen = terminal
    world.init(feature(1), feature(2))
    world.model.on("Execute F001", [CODE + write(".gitlab-ci.yml", "a: b\n")])
    shown = bytearray()

    def until(condition):
        while select.select([keyboard], [], [], 0)[0]:
            shown.extend(os.read(keyboard, 65536))
        return condition()

    os.write(keyboard, b"typed too early\n")
    run = world.start("run", "--jobs", "2", preexec_fn=lambda: os.login_tty(os.dup(screen)))
    wait_for(lambda: until(lambda: b"Type yes" in shown and world.passing() == ["F002"]))
    os.write(keyboard, b"yes\n")
    wait_for(lambda: until(lambda: run.poll() is not None))

    assert (run.returncode, world.passing()) == (0, ["F001", "F002"])


async def test_once_a_question_goes_unanswered_no_other_holds_up_the_night(terminal, monkeypatch, capsys):
    monkeypatch.setattr(asking, "SECONDS", 0.01)
    monkeypatch.setattr(asking, "_at_terminal", lambda: True)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(fileno=lambda: terminal[1]))
    features = {id: Feature(id=id, name="N", test_case="T", blocked=f"What of {id}?") for id in "AB"}
    branch, live = SimpleNamespace(tip=lambda: SimpleNamespace(features=features)), Live()

    await asyncio.gather(*map(asking.TerminalQuestions(branch, live).ask, features))

    shown = capsys.readouterr().out
    assert "overnight answer A" in shown
    assert "What of B?" not in shown
