"""What a person is told when they act between, or during, runs."""

import signal

from tests.model_server import call, drop
from tests.running import Running, last_summary, once
from tests.toy import feature
from tests.world import wait_for


def test_status_names_replan_once_the_spec_is_edited(world):
    world.init()
    assert world.overnight("status", "--json").json["needs"] == []
    world.write({"ai/spec.md": "Keep words in files.\n"})
    assert [need["command"] for need in world.overnight("status", "--json").json["needs"]] == [
        "overnight replan"
    ]
    assert "The spec has changed" in world.overnight("status").out


def test_an_answered_question_leaves_the_summary_and_paid_work_is_next(world):
    world.init(feature(1), feature(2))
    world.model.on("Plan F001", call("give_up", reason="Unclear.", question="Odd or even?"))
    ended = []

    def answer_and_stop():
        world.overnight("answer", "F001", "Even.")
        run.signal(signal.SIGINT)
        wait_for(lambda: ended)
        return drop()

    world.model.on("Execute F002", once(answer_and_stop))
    run = Running(world, "run", "--jobs", "1")
    ended.append(run.wait())

    assert "F001 asks" in ended[0].out and last_summary(world)["questions"] == []
    assert [each["id"] for each in world.overnight("status", "--json").json["up_next"]] == ["F002", "F001"]
