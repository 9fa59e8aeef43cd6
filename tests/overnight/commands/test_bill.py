"""The benchmark's scripted feature stays cheap, and its test logs keep what matters."""

import pytest

from benchmarks.peers import FAILURE, MIXED, SUMMARY, billed, work
from benchmarks.rig import rig
from sandbox.backends import bubblewrap
from tests.components import need


@pytest.mark.slow
def test_a_feature_of_twenty_steps_is_read_from_the_cache_and_shows_each_failure():
    need(not bubblewrap.obstacle(), "bubblewrap")
    with rig() as here:
        steps, *_ = work(here, None, MIXED)
    results = [text for request in steps for text in request.results]
    assert sum(FAILURE in text and SUMMARY in text for text in results) == 3
    assert not any(request.cache_miss for request in here.server.requests)
    assert billed(here.server.requests) < 30_000
