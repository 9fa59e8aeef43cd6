import pytest

from tests.components import need
from tests.overnight.remote.cluster import Cluster, temporal_cli, temporal_server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """The server's address, and a namespace for each test."""
    need(temporal_cli(), "Temporal's command")
    namespaces = [f"test-{number}" for number in range(30)]
    with temporal_server(tmp_path_factory.mktemp("temporal"), namespaces) as address:
        yield address, namespaces


@pytest.fixture
def cluster(temporal, world):
    address, namespaces = temporal
    cluster = Cluster(world, address, namespaces.pop())
    yield cluster
    cluster.close()
