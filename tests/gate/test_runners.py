"""Every preset on its real runner, in a real sandbox. .ci/components/runners.sh installs them."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import pytest_asyncio

from gate import junit
from gate.checks import FIELDS, Runner
from gate.runners.registry import PRESETS
from gate.testing import run_canary, run_suite, run_tests
from repository.git import Git
from sandbox.options import SandboxOptions
from sandbox.pool import SandboxPool
from tests.components import need
from tests.gate.samples import SAMPLES

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

SECONDS = 200
PYTEST = Runner(preset="pytest")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.getenv("RUNNERS_PATH", ""), os.environ["PATH"]])
LINK_PACKAGES = (
    'mkdir node_modules && ln -s "$(dirname "$(command -v jest)")"/../lib/node_modules/* node_modules'
)

# What a file's run must show: the outcomes of its real tests, then what else is to be seen.
EXPECTED = {
    "passes": "passed passed",
    "fails": "failed status",
    "skips": {"nextest": "status", "others": "skipped"},
    "todo": "skipped",
    "xfail": "skipped",
    "only": {"vitest": "failed skipped status", "jest": "passed skipped"},
    "unloadable": {
        "nextest": "status unreported broken failed_to_load",
        "others": "status broken failed_to_load",
    },
    "empty": {
        "pytest": "status",
        "node:test": "broken",
        "go": "",
        "nextest": "status",
        "others": "status broken",
    },
    "hollow": "broken",
    "exits": {
        "pytest": "unreported",
        "vitest": "failed failed status",
        "jest": "unreported",
        "go": "failed status",
        "others": "broken",
    },
    "quits": {"pytest": "passed broken", "go": ""},
    "late": {
        "pytest": "failed status",
        "vitest": "passed status",
        "node:test": "passed status",
        "others": "passed status broken failed_to_load",
    },
}


def summary(run):
    signs = {"status": run.status, "unreported": not run.reported, "broken": run.broken}
    signs["failed_to_load"] = run.failed_to_load
    return " ".join([*sorted(run.tests.values()), *(name for name, seen in signs.items() if seen)])


@asynccontextmanager
async def sandbox(folder, files, programs):
    for program in ["bwrap", *programs]:
        need(shutil.which(program, path=PATH), program)
    root = folder / "project"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for command in ("init", "add .", "-c user.name=t -c user.email=t@localhost commit -m t"):
        subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)
    git = Git.find(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", PATH)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        async with SandboxPool(git, SandboxOptions(), SECONDS) as pool, pool.open(git.resolve("HEAD")) as box:
            yield box


@pytest.fixture(scope="module", params=PRESETS)
def preset(request):
    return request.param


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def project(preset, tmp_path_factory):
    """The sample's sandbox, with the preset written out as a project's own runner: it is treated the same."""
    sample = SAMPLES[preset]
    async with sandbox(tmp_path_factory.mktemp("runner"), sample.files(), sample.programs) as box:
        if preset in ("vitest", "jest"):
            assert (await box.run(LINK_PACKAGES, SECONDS)).ok
        yield box, Runner(**{field: getattr(PRESETS[preset], field) for field in FIELDS}), sample


@pytest_asyncio.fixture(loop_scope="module")
async def box(tmp_path):
    async with sandbox(tmp_path, {"README.md": ""}, ["python"]) as box:
        yield box


async def test_each_way_in_which_a_file_can_end_is_told_apart(project, preset):
    box, runner, sample = project
    runs = {name: await run_tests(box, runner, [sample.file(name)], SECONDS) for name in sample.bodies}
    for name, run in runs.items():
        expected = EXPECTED[name]
        if isinstance(expected, dict):
            expected = expected.get(preset, expected.get("others"))
        assert summary(run) == expected, (name, run.output)
    assert [n for n, run in runs.items() if run.green and "skipped" not in run.tests.values()] == ["passes"]
    assert sorted(runs["passes"].tests) == sample.ids
    [failed] = runs["fails"].tests
    assert "wrong" in runs["fails"].messages[failed]
    assert "missing" in runs["unloadable"].output


async def test_ids_are_the_same_together_and_neither_a_failure_nor_a_broken_file_stops_the_rest(
    project, preset
):
    box, runner, sample = project
    # Cargo builds all targets before any runs.
    names = ["fails", "passes"] if preset == "nextest" else ["unloadable", "fails", "passes"]
    run = await run_tests(box, runner, [sample.file(name) for name in names], SECONDS)
    assert sorted(id for id, outcome in run.tests.items() if outcome == "passed") == sample.ids
    assert list(run.tests.values()).count("failed") == 1
    assert len(run.broken) == names.count("unloadable")


async def test_a_missing_file_gives_no_test(project):
    box, runner, sample = project
    run = await run_tests(box, runner, [sample.file("absent")], SECONDS)
    assert not run.tests and not run.green


async def test_the_canary_is_caught_and_leaves_nothing(project):
    box, runner, _ = project
    listing = "find checks tests"
    before = await box.run(listing, SECONDS)
    caught, run = await run_canary(box, runner, SECONDS)
    assert caught, run.output
    assert (await box.run(listing, SECONDS)).output == before.output


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_pyfunc_call(): return True",
        "def pytest_collection_modifyitems(items): items.clear()",
        "import pytest\ndef pytest_runtest_setup(): pytest.skip()",
        "def pytest_pycollect_makeitem(): raise OSError",
        "import os; os._exit(1)",
    ],
    ids=["passes all", "deselects all", "skips all", "loads nothing", "exits"],
)
async def test_a_runner_that_cannot_say_no_misses_the_canary(box, hook):
    await box.write("conftest.py", hook.encode())
    caught, _ = await run_canary(box, PYTEST, SECONDS)
    assert not caught
    assert not (await box.run("test -e checks", SECONDS)).ok


async def test_a_file_in_the_canarys_place_is_put_back(box):
    await box.write("checks/test_mine.py", b"mine")
    caught, _ = await run_canary(box, Runner(preset="pytest", canary_path="checks/test_mine.py"), SECONDS)
    assert caught
    assert await box.read("checks/test_mine.py") == b"mine"


async def test_the_canary_is_removed_after_a_timeout_and_a_cancellation(box):
    runner = Runner(preset="pytest", test="sleep 60 # {files} {report}")
    caught, run = await run_canary(box, runner, 0.2)
    assert (caught, run.status, run.green) == (False, None, False)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run_canary(box, runner, SECONDS), 1)
    assert not (await box.run("test -e checks", SECONDS)).ok


async def test_file_names_stay_text(box):
    names = ["a b", "it's", 'a"b', "-x", "@x", "{report}", "$(touch made)", "`touch made`;é"]
    files = [f"{name}/test_it.py" for name in names]
    for file in files:
        await box.write(file, b"def test_ok(): pass")
    for places in ("{files}", "{dirs}"):
        runner = Runner(preset="pytest", test=PYTEST.command.replace("{files}", places))
        run = await run_tests(box, runner, files, SECONDS)
        assert run.green and len(run.tests) == len(files), run.output
    assert not (await box.run("test -e made", SECONDS)).ok


async def test_thousands_of_files_reach_the_command(box):
    runner = Runner(preset="pytest", test="python -c 'import sys; print(len(sys.argv) - 2)' {report} {files}")
    run = await run_tests(box, runner, [f"checks/a_long_name/test_{n}.py" for n in range(20_000)], SECONDS)
    assert run.output.strip() == "20000"


async def test_a_command_leaves_the_shell_as_it_was(box):
    await box.run("MINE=1", SECONDS)
    run = await run_suite(box, "cd /; export MINE=2; set -e; exec >/dev/null; exit 7 # {report}", SECONDS)
    assert run.status == 7
    assert (await box.run('echo "$MINE $PWD"', SECONDS)).output == f"1 {box.root}\n"


async def test_ids_that_hold_the_checkouts_path_lose_it(box):
    source = "import pytest\n@pytest.mark.parametrize('path', [__file__])\ndef test_ok(path): pass"
    await box.write("test_it.py", source.encode())
    run = await run_suite(box, "python -m pytest --junitxml={report}", SECONDS)
    assert run.green and run.tests == {"test_it::test_ok[test_it.py]": "passed"}


async def test_an_id_that_occurs_twice_has_its_worst_outcome(box):
    cases = "".join(
        f'<testcase name="t">{inside}</testcase>' for inside in ("", "<error/>", "<skipped/>", "")
    )
    run = await run_suite(box, f"echo '<testsuite>{cases}</testsuite>' > {{report}}", SECONDS)
    assert run.tests == {"t": "failed"} and not run.green


async def test_only_a_fresh_and_readable_report_counts(box, monkeypatch):
    write = """echo '<testsuite><testcase name="t"/></testsuite>' > {report}"""
    assert (await run_suite(box, write, SECONDS)).green
    assert summary(await run_suite(box, ": {report}", SECONDS)) == "unreported"
    monkeypatch.setattr(junit, "MAX_BYTES", 20)
    for command in ("echo '<testsuite' > {report}", "mkfifo {report}", "mkdir {report}", write):
        run = await run_suite(box, command, SECONDS)
        assert summary(run) == "unreported" and "The report can't be read" in run.output
    assert (await box.run(f"ls {box.scratch}", SECONDS)).output == ""
