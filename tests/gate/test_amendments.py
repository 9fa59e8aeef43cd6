"""Changing what an existing test expects takes an amendment, and withdrawing a feature takes a person."""

import json

import pytest

from gate.released import excused, released
from gate.testing import TestRun
from repository.git import Git
from repository.snapshot import Snapshot
from tests.existing import SUITE, WORK, existing
from tests.model_server import call
from tests.toy import Pytest, bash, feature, write

CODE_1, CODE_2 = write("app/f001", "1\n"), write("app/f002", "2\n")
PYTEST_SUITE = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q own --junitxml={report}"
OWN = {"lib": "sound\n", "own/test_lib.py": "def test_lib():\n    assert 'sound' in open('lib').read()\n"}


def amend(path, reason="The spec changes it."):
    return call("amend_check", path=path, reason=reason)


def needs(world):
    return world.overnight("status", "--json").json["needs"]


@pytest.mark.parametrize("nightly", [False, True])
def test_an_emptied_test_of_the_person_s_takes_an_amendment_that_shows_everywhere(world, nightly):
    existing(world, OWN).init(suite=PYTEST_SUITE, suite_nightly=nightly)
    emptied = write("own/test_lib.py", "def test_lib():\n    pass\n")
    world.model.on("Execute", CODE_1 + write("lib", "broken\n") + emptied)
    world.model.on("Verify", amend("own/test_lib.py"))
    world.run()

    [told] = world.prompts("Verify F001")
    assert "own/test_lib.py: `test_lib` was changed" in told and "amend_check" in told
    assert "own/test_lib.py. Reason: The spec changes it." in world.prompts("Review F001")[0]
    assert world.trailers("Amends", WORK) == ["own/test_lib.py"]
    text = "F001 amended own/test_lib.py: The spec changes it."
    assert [(need["kind"], need["text"]) for need in needs(world)] == [("amendment", text)]
    assert text in world.overnight("show", "F001").out
    world.overnight("report", "--out", page := world.folder / "report.html")
    assert text in page.read_text() and "<mark>amended</mark>" in page.read_text()


def test_adding_and_moving_tests_takes_no_amendment(world):
    existing(world, OWN | {"own/test_old.py": "def test_old():\n    assert open('lib')\n"})
    world.init(suite=PYTEST_SUITE)
    more = OWN["own/test_lib.py"] + "\ndef test_more():\n    assert open('app/f001')\n"
    moved = bash("mv own/test_old.py own/test_new.py")
    world.model.on("Execute", CODE_1 + write("own/test_lib.py", more) + moved)
    world.run()
    assert (world.passing(WORK), world.prompts("Verify F001"), needs(world)) == (["F001"], [], [])


def test_a_new_fixture_that_hides_a_regression_from_the_person_s_test_is_named(world):
    existing(world, {"lib": "sound\n", "own/lib.sh": "[ -e own/lenient ] || grep -q sound lib\n"})
    world.init(suite=SUITE)
    world.model.on("Execute", CODE_1 + write("lib", "broken\n") + write("own/lenient", "\n"))
    world.model.on("Verify", bash("rm own/lenient; echo sound > lib"))
    world.run()
    assert "checks::lib would fail but for your changes to own/lenient" in world.prompts("Verify F001")[0]
    assert world.read("lib", WORK) == "sound"


@pytest.mark.parametrize("snapshot", ["checks/__snapshots__/one.snap", "app/one.golden", "checks/words"])
def test_a_regenerated_snapshot_is_an_amendment_of_its_feature(world, snapshot):
    world.init(feature(1), feature(2, 1))
    world.model.on(
        "Plan F001", write("checks/f001.sh", f"cmp app/f001 {snapshot}\n") + write(snapshot, "1\n")
    )
    world.model.on("Execute F002", CODE_2 + bash(f"echo kg >> app/f001; cp app/f001 {snapshot}"))
    world.model.on("Verify F002", amend(snapshot))
    world.run()

    assert f"would fail but for your changes to {snapshot}" in world.prompts("Verify F002")[0]
    assert "It must still test F001" in world.prompts("Review F002")[0]
    assert (world.passing(), world.trailers("Amends")) == (["F001", "F002"], ["F001"])
    check = json.loads(world.read("ai/proofs/F001.json"))["checks"]["checks/f001.sh"]
    assert check["amendments"] == [{"by": "F002", "reason": "The spec changes it.", "file": snapshot}]
    assert [(need["id"], snapshot in need["text"]) for need in needs(world)] == [("F001", True)]
    world.overnight("verify")


def test_old_tests_that_time_out_cost_no_attempt_and_land_nothing(world):
    world.init(feature(1), feature(2, 1))
    check = "[ ! -e app/f002 ] || [ -e checks/fast ] || sleep 60; grep -qx 1 app/f001\n"
    world.model.on("Plan F001", write("checks/f001.sh", check))
    world.model.on("Execute F002", CODE_2 + write("checks/fast", "\n"))
    world.run("--sessions", "1")
    done = world.run(status=None, env={"OVERNIGHT_BUDGET__GATE_SECONDS": "8"})
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])
    assert "gate_seconds" in done.text


WITHDRAWALS = {
    "deleted": (bash("rm checks/f001.sh"), [], ["drop", "F001"]),
    "inverted": (write("checks/f001.sh", "[ ! -e app/f001 ]\n"), [], ["answer", "F002", "yes"]),
    "given up": (bash("rm checks/f001.sh"), call("give_up", reason="Both can't hold."), ["drop", "F001"]),
}


@pytest.mark.parametrize("way", WITHDRAWALS)
def test_a_feature_that_withdraws_another_asks_to_retire_it_and_then_lands(world, way):
    edit, verify, command = WITHDRAWALS[way]
    world.init(feature(1), feature(2, 1))
    world.model.on(
        "Execute F002", amend("checks/f001.sh", "It is gone.") + CODE_2 + bash("rm app/f001") + edit
    )
    world.model.on("Verify F002", verify)
    world.run(status=None)

    assert "asked to retire" in world.prompts("Verify F002")[0]
    [need] = needs(world)
    assert (need["id"], need["command"]) == ("F002", "overnight drop F001") and "It is gone." in need["text"]
    assert (world.passing(), world.features()["F002"].get("attempts", 0)) == (["F001"], 0)

    world.overnight(*command)
    world.model.on("Execute F002", CODE_2 + bash("rm app/f001") + edit)
    world.run()
    assert list(world.features()) == world.passing() == ["F002"]


def test_a_check_that_is_skipped_to_withdraw_its_feature_asks_too(world):
    world.init(feature(1), feature(2, 1), toy=Pytest)
    path, source = Pytest.check("F001")
    skipped = write(path, f"import pytest\n\n@pytest.mark.skip\n{source}")
    world.model.on(
        "Execute F002", amend(path) + write(*Pytest.code("F002")) + bash("rm app/f001.py") + skipped
    )
    world.model.on("Verify", [])
    world.run(status=None)
    assert world.features()["F002"]["awaiting"] == ["retire:F001"]


def test_an_amendment_releases_only_the_tests_of_its_own_file(world):
    python, go = "def test_save(): pass\n", "func TestSave(t *testing.T) {}\n"
    ids = {
        "own/user.sh": ("", "checks::user"),
        "own/user_admin.sh": ("", "checks::user_admin"),
        "tests/test_user.py": (python, "tests.test_user::test_save"),
        "tests/api/test_user.py": (python, "tests.api.test_user::test_save[1]"),
        "tests/test_cart.py": (python, "tests.test_cart.TestCart::test_save"),
        "user/save_test.go": (go, "shop/user::TestSave/empty"),
        "cart/save_test.go": (go, "shop/cart::TestSave"),
        "test/a.test.js": ('it("saves", f)', "user > saves"),
        "test/b.test.js": ('it("never saves", f)', "admin > never saves"),
        "src/user.rs": ("#[test] fn saves_it() {}", "shop::user::tests::saves_it"),
        "src/cart.rs": ("#[test] fn saves_it() {}", "shop::cart::tests::saves_it"),
    }
    existing(world, {path: source for path, (source, _) in ids.items()}).init(suite=SUITE, suite_nightly=True)
    base = Snapshot(Git.find(world.repo), world.git("rev-parse", WORK))
    tests = [test for _, test in ids.values()]
    for path, (_, test) in ids.items():
        assert released(base, {path: None}, "F001", [path], tests) == [test]


def test_a_released_test_is_excused_only_if_it_is_gone():
    run = TestRun(status=1, reported=True, tests={"a::kept": "failed", "new::moved": "failed"})
    assert excused(["a::kept", "old::moved", "a::gone"], run) == {"a::gone"}
    assert excused(["a::gone"], TestRun(status=1)) == set()


def test_with_a_nightly_suite_a_new_conftest_that_acts_on_its_tests_takes_an_amendment(world):
    existing(world, {"lib": "sound\n", "own/lib.sh": "grep -q sound lib\n"})
    world.init(suite=SUITE, suite_nightly=True)
    fake = "import pytest\n\n@pytest.fixture(autouse=True)\ndef fake():\n    pass\n"
    world.model.on("Execute", CODE_1 + write("conftest.py", fake))
    world.model.on("Verify", amend("conftest.py"))
    world.run()
    assert "conftest.py: `fake` was added" in world.prompts("Verify F001")[0]
    assert world.trailers("Amends", WORK) == ["conftest.py"]


def test_a_person_may_extend_a_check_that_was_proved_by_a_break_without_a_session(world):
    world.init(files={"app/f001": "1\n"}).model.on("Plan", None, write("app/f001", "broken\n"))
    world.run()
    world.commit({"checks/f001.sh": f"# It holds one.\n{world.read('checks/f001.sh')}\n"})
    world.server.requests.clear()
    world.run()
    assert (world.passing(), world.server.requests) == (["F001"], [])
    world.overnight("verify")
