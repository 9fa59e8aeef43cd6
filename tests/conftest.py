import pytest

from sandbox import bubblewrap
from tests.model_server import ModelServer
from tests.world import World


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
