import json
import shutil

import pytest

from tests.model_server import ModelServer
from tests.toy import feature
from tests.world import World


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
