"""A package index that is down while an agent works."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.model_server import bad_key, call
from tests.running import once


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def index(project):
    """An index of the test's own, which the project's `init.sh` asks each time."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world, url = project(), f"http://127.0.0.1:{server.server_port}/"
        world.env["OVERNIGHT_SANDBOX"] = "worktree"
        world.commit({"init.sh": f"python -c 'import urllib.request as r; r.urlopen(\"{url}\")'\n"})
        yield server
        server.shutdown()


def test_an_agent_that_gives_up_during_an_outage_is_charged_no_attempt(world, index):
    def go_down():
        index.status = 503
        return call("give_up", reason="Nothing installs.")

    world.model.on("Execute", once(go_down))
    assert "503" in world.run(status=3).out
    index.status = 200
    world.run()
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def test_a_paused_session_waits_out_an_outage_and_then_resumes(world, index):
    world.model.on("Execute", once(bad_key))
    world.run(status=3)
    world.server.requests.clear()
    index.status = 503
    assert "503" in world.run(status=3).out
    assert world.server.requests == []
    index.status = 200
    world.run()
    assert (world.passing(), world.prompts("Plan F001")) == (["F001"], [])


def test_an_agent_that_breaks_the_setup_itself_is_charged(world, index):
    world.model.on(
        "Execute", [call("write", path="init.sh", content="false\n"), call("give_up", reason="No.")]
    )
    world.run("--sessions", "1", status=3)
    assert world.features()["F001"]["attempts"] == 1
