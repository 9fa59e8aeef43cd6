import pytest

from sandbox import bubblewrap
from tests.model_server import ModelServer
from tests.world import World


@pytest.fixture
def world(tmp_path):
    """Commands run under bubblewrap where it works, and unconfined elsewhere."""
    with ModelServer(None) as server:
        world = World(tmp_path, server)
        if bubblewrap.obstacle():
            world.env["OVERNIGHT_SANDBOX"] = "worktree"
        yield world
        world.close()
