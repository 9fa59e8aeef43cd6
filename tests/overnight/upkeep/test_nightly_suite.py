"""A slow suite runs once a night, and what broke it is repaired or reverted."""

import pytest

from tests.existing import SUITE, WORK, existing, subjects
from tests.model_server import call
from tests.toy import bash, feature, write

BREAK = [write("app/f002", "2\n") + write("lib", "broken\n")]


@pytest.fixture
def slow(world):
    existing(world, {"lib": "sound\n", "own/green.sh": "grep -q sound lib\n", "own/red.sh": "false\n"})
    world.init(feature(1), feature(2), feature(3), suite=SUITE, suite_nightly=True)
    world.model.on("Execute F002", BREAK)
    return world


def test_the_commit_that_broke_it_is_found_and_repaired_in_the_same_run(slow):
    slow.model.on("Execute F004", write("lib", "sound again\n"))
    done = slow.run()
    assert "F002 broke the project's own suite: checks::green. F004 repaired it." in done.out
    assert slow.passing(WORK) == ["F001", "F002", "F003", "F004"]
    assert not slow.prompts("Verify F002")
    assert "Running the project's own suite" not in slow.run().out


@pytest.mark.parametrize("repair", [call("give_up", reason="No way."), write("lib", "still broken\n")])
def test_what_is_not_repaired_is_reverted(slow, repair):
    slow.model.on("Execute F004", repair)

    assert "reverted" in slow.run(status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"}).out

    assert subjects(slow, 1, WORK) == ["Revert F002: Number 2"]
    assert (slow.read("lib", WORK), slow.passing(WORK)) == ("sound", ["F001", "F003"])
    assert list(slow.features(WORK)) == ["F001", "F002", "F003"]
    assert "checks::green" in slow.features(WORK)["F002"]["blocked"]
    assert "f002" not in slow.git("ls-tree", "-r", "--name-only", WORK)
    slow.overnight("verify")


def test_a_test_that_was_removed_in_the_open_may_go(slow):
    amend = call("amend_check", path="own/green.sh", reason="The spec drops it.")
    slow.model.on("Execute F002", [amend, BREAK[0] + bash("rm own/green.sh")])
    assert "broke" not in slow.run("--feature", "F002").out
    assert slow.passing(WORK) == ["F002"]


@pytest.mark.parametrize("edit", ["echo true > own/user.sh", "echo 'grep -q other lib' > own/user.sh"])
def test_an_amendment_excuses_neither_another_file_nor_its_own_failing_test(world, edit):
    tests = {f"own/{name}.sh": "grep -q sound lib\n" for name in ("user", "user_admin")}
    existing(world, {"lib": "sound\n", **tests}).init(suite=SUITE, suite_nightly=True)
    amend = call("amend_check", path="own/user.sh", reason="The spec changes it.")
    world.model.on("Execute F001", amend + bash(f"mkdir app; echo 1 > app/f001; echo broken > lib; {edit}"))
    world.model.on("Execute F002", write("lib", "sound and other\n"))
    broken = "checks::user_admin" if "true" in edit else "checks::user, checks::user_admin"
    assert f"F001 broke the project's own suite: {broken}. F002 repaired it." in world.run().out
