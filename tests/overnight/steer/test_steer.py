"""`add`, `drop`, `retry` and `answer`."""

import json
import threading

from tests.existing import WORK, existing, state, subjects
from tests.model_server import call
from tests.toy import feature
from tests.world import wait_for


def test_add_is_one_small_commit_and_needs_no_key(world):
    world.init()
    keyless = dict.fromkeys(world.server.env)
    sentence = (
        "Le café « 咖啡 » shows \x1b[2Jits price, which is rounded half up and has two decimals, always."
    )

    done = world.overnight("add", sentence, "--after", "f001", env=keyless)
    world.overnight("add", "--chore", "Upgrade the linter.", env=keyless)

    assert "Add F002" in done.out
    assert subjects(world, 2) == [
        "Add F003: Upgrade the linter",
        "Add F002: Le café « 咖啡 » shows its price, which is rounded half up and…",
    ]
    assert world.git("show", "--name-only", "--format=").split() == ["features.json", "progress.txt"]
    added = world.features()
    assert (added["F002"]["test_case"], added["F002"]["depends_on"]) == (
        sentence.replace("\x1b[2J", ""),
        ["F001"],
    )
    assert added["F003"]["kind"] == "chore"
    assert (world.git("status", "--porcelain"), world.server.requests) == ("", [])


def test_a_dropped_feature_s_id_never_comes_back_and_its_dependents_keep_their_order(world):
    world.init(feature(1), feature(2, 1), feature(3, 2), feature(4)).run("--sessions", "2")
    assert "checks/f002.sh" in world.overnight("drop", "f002").out
    world.overnight("drop", "F004")
    world.overnight("add", "Something new")

    assert {id: each["depends_on"] for id, each in world.features().items()} == {
        "F001": [],
        "F003": ["F001"],
        "F005": [],
    }
    assert world.read("app/f002") == "2"
    assert not (world.repo / "ai/proofs/F002.json").exists()
    world.overnight("verify")


def test_what_makes_no_sense_is_refused_with_nothing_changed(world):
    assert "not initialised" in world.overnight("add", "A thing", status=2).err
    world.init(feature(1), feature(2)).run("--sessions", "1")
    before = state(world)
    for words, cause in [
        (("add", " \n"), "Say what to build"),
        (("add", "app/f002  holds 2"), "already, as F002"),
        (("add", "A thing", "--after", "F009"), "no feature F009"),
        (("drop", "F009"), "no feature F009"),
        (("retry", "F001"), "passes already"),
        (("retry", "F002"), "is not blocked"),
        (("answer", "F001", "yes"), "passes already"),
        (("answer", "F002", ""), "Give an answer"),
        (("replan", "nowhere.md"), "can't be read"),
    ]:
        assert cause in world.overnight(*words, status=2).err
    assert state(world) == before


def test_retry_gives_a_blocked_feature_new_attempts(world):
    world.init()
    world.model.on("Plan", call("give_up", reason="Too hard."))
    world.run(status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})
    world.model.on("Plan", None)

    world.overnight("retry", "F001")

    assert not {"blocked", "attempts"} & world.features()["F001"].keys()
    world.run()


def test_an_answer_reaches_the_next_session_but_a_key_in_it_reaches_no_commit(world):
    existing(world).init()
    world.model.on("Plan", call("give_up", reason="The spec is silent.", question="Odd or even?"))
    world.run(status=3)
    world.model.on("Plan", None)
    world.write({".env": "SHOP_TOKEN=q8Zr2LxV9mKd41TbWn7Yc3Hs\n"})

    world.overnight("answer", "F001", "Even. The token is q8Zr2LxV9mKd41TbWn7Yc3Hs", status=2)
    world.overnight("answer", "F001", "Even.")
    world.server.requests.clear()
    world.run()

    assert "Question: Odd or even?\nThe user's answer: Even." in "".join(world.server.requests[0].texts)
    assert "q8Zr2LxV9" not in world.git("log", "-p", WORK)


def test_steering_during_a_run_is_heard_by_that_run(world):
    world.init(feature(1), feature(2))
    steered = threading.Event()
    world.model.on("Execute F001", lambda request: None if steered.wait(60) else [])
    run = world.start("run", "--jobs", "1")
    wait_for(lambda: world.prompts("Execute F001"))

    world.overnight("drop", "F001")
    world.overnight("add", "app/f003 holds 3")
    steered.set()

    assert run.wait(120) == 0, run.stdout.read()
    assert world.trailers("Feature") == list(world.features()) == ["F002", "F003"]


def test_an_edited_test_case_is_built_anew_though_the_old_one_was_done(world):
    world.init(feature(1), feature(2)).run()
    proof = world.read("ai/proofs/F002.json")
    world.edit_feature("F001", test_case="app/f001 holds 11")
    world.model.on("Plan", call("write", path="checks/f001.sh", content="grep -qx 11 app/f001\n"))
    world.model.on("Execute", call("write", path="app/f001", content="11\n"))

    world.run()

    assert world.trailers("Feature") == ["F001", "F002", "F001"]
    assert (world.read("app/f001"), world.read("ai/proofs/F002.json")) == ("11", proof)


def test_a_list_saved_by_another_editor_keeps_its_proofs_and_its_unknown_fields(world):
    world.init().run()
    listed = json.loads(world.read("features.json")) | {"owner": "Zoë"}
    listed["features"][0] |= {"ticket": 7, "notes": None, "test_case": "app/f001\r\n holds 1"}
    world.commit({"features.json": "\ufeff" + json.dumps(listed, indent="\t").replace("\n", "\r\n")})

    world.overnight("add", "app/f002 holds 2")

    world.overnight("verify")
    assert (world.passing(), world.features()["F001"]["ticket"]) == (["F001"], 7)
    assert '"owner": "Zoë"' in world.read("features.json")
