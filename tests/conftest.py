import json
import os
import shutil
import sys

import pytest

from sandbox.backends import bubblewrap
from tests.model_server import ModelServer
from tests.toy import feature
from tests.world import World


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Run only the tests that start no process.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        items[:] = [
            item
            for item in items
            if "sandbox_variables" not in item.fixturenames and not item.get_closest_marker("slow")
        ]


def pytest_sessionstart(session):
    """A test that starts a process has to say so, or `--fast` would grow slow unnoticed."""
    if session.config.getoption("--fast"):
        sys.addaudithook(_refuse_processes)


def _refuse_processes(event, arguments):
    if event == "subprocess.Popen" and "(call)" in os.environ.get("PYTEST_CURRENT_TEST", ""):
        pytest.fail(f"It starts {arguments[0]}. Mark it with `pytest.mark.slow`.")


@pytest.fixture(scope="session")
def sandbox_variables():
    """Commands run under bubblewrap where it works, and unconfined elsewhere."""
    return {"OVERNIGHT_SANDBOX": "worktree"} if bubblewrap.obstacle() else {}


@pytest.fixture
def world(tmp_path, sandbox_variables):
    with ModelServer(None) as server:
        world = World(tmp_path, server, sandbox_variables)
        yield world
        world.close()


@pytest.fixture(scope="session")
def initialised(tmp_path_factory, sandbox_variables):
    with ModelServer(None) as server:
        return World(tmp_path_factory.mktemp("initialised"), server, sandbox_variables).init().repo


@pytest.fixture
def project(world, initialised):
    """`project(n)` is `world.init` with n features, from a copy, which saves the Initializer's time."""

    def make(count=1):
        shutil.copytree(initialised, world.repo, dirs_exist_ok=True)
        world.git("update-index", "--refresh")
        if count > 1:
            listed = json.loads(world.read("features.json"))
            listed["features"] += [feature(n, passes=False, notes="") for n in range(2, count + 1)]
            world.commit({"features.json": json.dumps(listed, indent=2) + "\n"}, "Want more")
        return world

    return make
