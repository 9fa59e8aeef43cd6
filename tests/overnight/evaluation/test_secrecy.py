"""No agent can read a task's hidden tests, solution or answers."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from overnight.evaluation.task import BUNDLED
from sandbox.backends import bubblewrap
from tests.components import need
from tests.model_server import say
from tests.overnight.evaluation.toy_task import RIGHT, SECRET, evaluate, make_task
from tests.toy import APPROVE, bash, write

ROOT = BUNDLED.parents[2]
PACKAGES = ("overnight", "initializer", "coding_agent", "harness", "gate", "sandbox", "repository")


def look_everywhere(world, command):
    """Have the agents of every phase, and the plain one, run this first."""
    look = bash(f"{command}; echo LOOKED")
    world.model.on("Initialize", [look, *world.model.scaffold()])
    world.model.on("Execute", [look, write("app/f001", RIGHT)])
    world.model.on("Review", [look, APPROVE])
    plain = [look, write("app/f001", RIGHT), say("Done.")]
    world.server.script = lambda request: world.model(request) if request.heading else plain[request.step]


def seen(world):
    return [text for request in world.server.requests for text in request.results if "LOOKED" in text]


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
def test_a_task_stays_hidden_inside_a_mounted_folder_and_its_history(world, backend):
    env = {"OVERNIGHT_SANDBOX": backend, "OVERNIGHT_MOUNTS": f'["{world.repo}"]'}
    if backend == "docker":
        env["OVERNIGHT_IMAGE"] = need(os.environ.get("TEST_IMAGE"), "Docker")
        env["DOCKER_HOST"] = os.environ.get("DOCKER_HOST")
    test = "python3 -P -m pytest -c /dev/null --rootdir=. -p no:cacheprovider --junitxml={report} hidden"
    hidden = f"def test_it():\n    assert open('app/f001').read() == '1\\n', '{SECRET}'\n"
    files = {
        "task.toml": f"# {SECRET}\ntest = '{test}'",
        "hidden/test_it.py": hidden,
        "start/README": "Old.\n",
    }
    task = make_task(world, **files)
    (task / "start/link").symlink_to(task / "hidden/test_it.py")
    world.git("init", "-q")
    world.git("add", ".")
    world.git("commit", "-qm", "The tasks")
    shutil.copytree(world.repo / ".git", task / "start/.git")
    world.write({"open.txt": "anybody may read this"})
    here = shlex.quote(str(world.repo))
    history = "git -c safe.directory='*' cat-file --batch-all-objects --batch"
    look_everywhere(
        world,
        f"cat {here}/open.txt; {{ cat link; {history}; (cd {here} && {history}); "
        f"find {here} . ~ -type f -exec cat {{}} +; }} 2>&1 | grep -ac {SECRET[:12]}[{SECRET[12]}]",
    )

    result = evaluate(world, "tasks", "--plain", "--json", env=env).json

    assert [arm["solved"] for arm in result["arms"].values()] == [1, 1]
    assert seen(world) == ["anybody may read this0\nLOOKED"] * 4
    for repository in world.repo.glob("overnight-eval/trials/*/*/*/repo"):
        stored = ["git", "cat-file", "--batch-all-objects", "--batch"]
        assert SECRET.encode() not in subprocess.check_output(stored, cwd=repository)


def install(prefix):
    """The files of the wheel, in an environment of their own that borrows the dependencies."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    [packages] = prefix.glob("lib/python*/site-packages")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, packages / name)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    command = prefix / "bin/overnight"
    command.write_text(f"#!{prefix}/bin/python\nfrom overnight.cli import main\nmain()\n")
    command.chmod(0o755)
    return command


def test_the_bundled_tasks_stay_hidden_in_installed_copies_on_the_path(world):
    need(not bubblewrap.obstacle(), "bubblewrap")
    make_task(world)
    running, other, links = (world.folder / name for name in ("running", "other", "links"))
    command = install(running)
    links.mkdir()
    (links / "overnight").symlink_to(install(other))
    places = f"{running} {other}"
    look_everywhere(
        world,
        f"for place in {places}; do test -e $place/lib/*/site-packages/overnight/cli.py && echo shown; done; "
        f"find -L {places} -path '*/evaluation/tasks/*'",
    )
    env = world.env | {"PATH": f"{command.parent}:{links}:/usr/bin:/bin"}

    done = subprocess.run([command, "eval", "tasks", "--trials", "1"], cwd=world.repo, env=env, timeout=200)

    assert done.returncode == 0
    assert seen(world) == ["shown\nshown\nLOOKED"] * 3
    assert list(Path(running).glob("lib/*/site-packages/overnight/evaluation/tasks/*/hidden/*.py"))


def test_an_unconfined_agent_is_refused(world):
    make_task(world)
    for options in (["--sandbox", "worktree"], ["--vary", "sandbox=auto,worktree"]):
        assert "could read the hidden tests" in evaluate(world, "tasks", *options, status=2).err
    assert not world.server.requests and not (world.repo / "overnight-eval").exists()
