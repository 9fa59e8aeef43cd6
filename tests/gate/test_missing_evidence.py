"""Without evidence nothing lands, and no flag or attempt is lost."""

import pytest

from tests.existing import SUITE, WORK, existing
from tests.model_server import call
from tests.toy import Pytest, Shell, feature, write

PYTEST_SUITE = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q tests --junitxml={report}"
NEEDS_ENV = "def test_{}():\n    assert open('.env').read()\n"
GREEN = "def test_green():\n    assert 1 < 2\n"


def stops(world, *words, revision=WORK, env=None):
    """The run exits 3 with these words, and asks the model nothing. `status` says the same."""
    before = world.features(revision)
    world.server.requests.clear()
    done, status = world.run(status=3, env=env), world.overnight("status")
    assert [word for word in words if word not in done.out] == [], done.out
    assert (world.features(revision), world.server.requests) == (before, [])
    assert "Nothing needs you" not in status.out


def test_tests_that_need_an_ignored_file_are_shown_and_stop_the_night_until_that_is_mended(world):
    tests = {f"tests/test_{name}.py": NEEDS_ENV.format(name) for name in "ab"}
    existing(world, {".gitignore": ".env\n", **tests}).write({".env": "MODE=test\n"})
    world.model.checks = {"suite": PYTEST_SUITE}

    said = world.overnight("init", "Keep numbers in files.").out

    for text in (said, world.prompts("Initialize")[1], world.overnight("doctor", status=3).out):
        assert "0 of 2 of your tests pass here" in text and "No such file or directory: '.env'" in text
    assert "Nothing needs you" not in world.overnight("status").out
    stops(world, "0 of 2 of your tests pass here", "pass_env")
    world.commit({"tests/test_a.py": GREEN})
    assert "1 of 2 of your tests pass here" in world.run().out
    assert "1 of 2 of your tests pass here" in world.overnight("status").out
    assert world.overnight("status", "--json").json["own_tests"]["failed"] == 1


def test_a_test_file_that_keeps_pytest_from_running_stops_the_night(world):
    existing(world, {"tests/test_a.py": GREEN}).init(suite=PYTEST_SUITE)
    world.commit({"tests/test_b.py": "import missing\n"})
    stops(world, "No result came from tests/test_a.py, tests/test_b.py", "No module named 'missing'")


@pytest.mark.parametrize("fresh_clone", [False, True])
def test_tests_that_stop_giving_results_stop_the_night_but_deleted_ones_do_not(world, fresh_clone):
    existing(world, {f"tests/test_{name}.py": GREEN for name in "abc"}).init(suite=PYTEST_SUITE)
    world.commit({"tests/conftest.py": "collect_ignore = ['test_c.py']\n"})
    if fresh_clone:
        (world.repo / ".git/overnight/baseline.json").unlink()
    for _ in range(2):
        stops(world, "1 of the tests that ran last time and are still there, in tests/test_c.py")
    world.commit({"tests/test_c.py": None})
    assert "2 of 2 of your tests pass here" in world.run().out


def test_the_initializer_is_shown_the_files_that_its_command_leaves_out(world):
    existing(world, {"one/test_a.py": GREEN, "two/test_b.py": GREEN})
    whole = call("set_checks", runners=[Pytest.runner], suite=PYTEST_SUITE.replace("tests", "one two"))
    world.model.on("Initialize", None, whole)
    world.model.checks = {"suite": PYTEST_SUITE.replace("tests", "one")}
    assert "2 of 2 of your tests pass here" in world.overnight("init", "Keep numbers in files.").out
    assert "No result came from two/test_b.py" in world.prompts("Initialize")[1]


def test_a_suite_that_outlasts_the_limit_names_the_setting(world):
    existing(world, {"own/a.sh": "true\n"}).init(suite=SUITE).run()
    world.overnight("add", "app/f002 holds 2")
    world.commit({"own/a.sh": "sleep 600\n"})
    stops(world, "budget.gate_seconds", env={"OVERNIGHT_BUDGET__GATE_SECONDS": "3"})


@pytest.mark.parametrize(
    ("breakage", "named"),
    [
        ({"init.sh": "echo The index is down.; false\n"}, "The index is down."),
        ({"run-checks": "exit 1\n"}, "wrote no report"),
        ({"run-checks": "echo '<testsuite/>' > $1\n"}, "did not run"),
        ({"run-checks": "sleep 600\n"}, "budget.gate_seconds"),
    ],
)
def test_a_branch_that_can_not_be_tested_keeps_its_flags_and_carries_on_later(world, breakage, named):
    world.init(feature(1), feature(2)).run("--sessions", "1")
    world.commit(breakage)
    limit = {"OVERNIGHT_BUDGET__GATE_SECONDS": "3"} if "gate_seconds" in named else None
    stops(world, named, revision="HEAD", env=limit)
    world.git("revert", "--no-edit", "HEAD")
    world.run()
    assert (world.trailers("Feature"), world.trailers("Attempted")) == (["F001", "F002"], [])


def test_a_runner_that_is_broken_before_any_feature_passes_costs_nothing(world):
    world.init().commit({"run-checks": "exit 1\n"})
    stops(world, "does not report a failing test", revision="HEAD")


@pytest.mark.parametrize("phase", ["Plan", "Execute"])
def test_an_outage_that_begins_during_a_session_costs_no_attempt(world, phase):
    index = world.folder / "index"
    index.mkdir()
    world.env["OVERNIGHT_MOUNTS"] = f'["{index}"]'
    world.init(files={"init.sh": f"test ! -e '{index}/down'\n"})
    world.model.on(phase, lambda request: None if request.step else (index / "down").touch())
    assert "package index is down" in world.run(status=3).out
    (index / "down").unlink()
    world.run()
    assert (world.passing(), world.trailers("Attempted"), world.prompts("Verify F001")) == (["F001"], [], [])
    assert len(world.prompts("Plan F001")) == 1


def test_a_dependency_that_init_sh_fails_to_install_in_silence_takes_no_flag(world):
    index = world.folder / "index"
    index.mkdir()
    (index / "library.py").write_text("")
    world.env["OVERNIGHT_MOUNTS"] = f'["{index}"]'
    files = {"init.sh": f"cp '{index}/library.py' . || true\n", ".gitignore": "library.py\n"}
    world.init(toy=Pytest, files=files)
    path, check = Pytest.check("F001")
    world.model.on("Plan", write(path, f"import library\n{check}"))
    world.run()
    world.commit({"README": "News.\n"})
    (index / "library.py").unlink()
    stops(world, "does not load even where it once passed", revision="HEAD")


def test_a_lint_error_of_a_person_s_costs_no_attempt(world):
    world.init(lint="! grep -s TODO README").commit({"README": "TODO\n"})
    assert "The base has this fault too" in world.run(status=3).out
    assert (world.passing(), world.trailers("Attempted")) == ([], [])
    world.commit({"README": "Done.\n"})
    world.run()


def test_flaky_checks_keep_their_flags_and_are_listed(world):
    world.init(feature(1), feature(2), feature(3))
    # Each fails its first two runs in a sandbox, from the moment that there is a README.
    flaky = "echo >> $TMPDIR/{0}; [ -e README ] && [ $(wc -l < $TMPDIR/{0}) -le 2 ] && exit 1\n{1}"
    world.model.on(
        "Plan",
        lambda request: write(
            Shell.check(request.feature)[0], flaky.format(request.feature, Shell.check(request.feature)[1])
        ),
    )
    world.run()
    world.commit({"README": "News.\n"})
    assert (
        "flaky, and passed only when tried again: checks::f001, checks::f002, checks::f003" in world.run().out
    )
    assert world.git("log", "-1", "--format=%s") == "A person's change"


def test_a_runner_that_gives_tests_other_ids_voids_no_proof(world):
    world.init(feature(1), feature(2)).run("--sessions", "1")
    world.commit({"run-checks": Shell.files["run-checks"].replace("'checks'", "'version 2'")})
    world.overnight("verify")
    world.run()
    assert (world.trailers("Feature"), world.trailers("Attempted")) == (["F001", "F002"], [])
    assert "version 2::f001" in world.read("ai/proofs/F001.json")


def test_a_test_that_flakes_on_the_base_still_guards_it(world):
    flaky = "echo >> $TMPDIR/runs; [ $(wc -l < $TMPDIR/runs) -gt 1 ] && grep -q sound lib\n"
    existing(world, {"lib": "sound\n", "own/flaky.sh": flaky, "own/steady.sh": "true\n"}).init(suite=SUITE)
    world.model.on("Execute", write("app/f001", "1\n") + write("lib", "broken\n"))
    world.model.on("Verify", write("lib", "sound\n"))
    world.run()
    assert "checks::flaky failed" in world.prompts("Verify F001")[0]
