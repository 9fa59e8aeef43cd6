"""What follows a run."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.model_server import bad_key, call
from tests.running import last_summary, meanwhile, own_settings, program


@pytest.fixture
def inbox(world):
    """The notifications that arrive, with `after_run` writing to `world.after`."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200 if self.path == "/hook" else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        world.hook, world.after = f"json://127.0.0.1:{server.server_port}/hook", world.folder / "after.json"
        world.addressees = f'notify = ["{world.hook}"]\nafter_run = "cat > {world.after}"\n'
        own_settings(world, world.addressees)
        yield messages
        server.shutdown()


def test_the_summary_goes_to_the_terminal_and_after_the_push_to_apprise_and_the_command(project, inbox):
    world = project(3)
    world.model.on("Plan F002", call("give_up", reason="The wheel is square."))
    world.model.on("Plan F003", call("give_up", reason="Unclear.", question="Odd or even?"))

    done = world.run("--push", status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})

    [message] = inbox
    for part in (
        "All that remains is blocked",
        "- F001",
        "wheel is square",
        "Odd or even?",
        "Spent $",
        "push failed",
    ):
        assert part in message["message"] and part in done.out
    assert message["title"] == "Overnight, my café: 1 landed, 1 of 3 pass, and it needs you"
    assert json.loads(world.after.read_text()) == last_summary(world)


def test_a_key_that_the_provider_refuses_is_announced(project, inbox):
    world = project()
    world.server.script = lambda request: bad_key()
    world.run(status=3)
    assert "invalid x-api-key" in inbox[0]["message"]


@pytest.mark.parametrize("cause", ["key", "own settings", "repository"])
def test_an_unattended_run_that_cannot_start_is_announced(project, inbox, cause):
    world = project()
    if cause == "own settings":
        own_settings(world, f"{world.addressees}jobz = 2\n")
    keyless = {"ANTHROPIC_API_KEY": None, "OPENAI_API_KEY": None} if cause == "key" else {}
    done = world.run(*["-C", "gone"] * (cause == "repository"), status=2, env=keyless)
    assert done.err.removeprefix("overnight: ").strip() in inbox[0]["message"]
    assert json.loads(world.after.read_text())["status"] == 2


def test_a_notification_that_fails_changes_no_status_and_shows_no_token(project, inbox):
    world = project()
    urls = ["nonsense://t0ken", f"{world.hook}/t0ken", world.hook]
    own_settings(world, f'notify = {json.dumps(urls)}\nafter_run = "exit 7"\n')
    done = world.run()
    assert (len(inbox), len(done.err.splitlines())) == (2, 3)
    assert "t0ken" not in done.text
    assert last_summary(world)["notices"] == done.err.splitlines()


def test_the_machine_is_kept_awake_during_the_run_and_no_longer(project):
    world = project()
    held, seen = world.folder / "held", []
    for name in ("caffeinate", "systemd-inhibit"):
        program(world, name, f'touch "{held}"; "${{@: -1}}"; rm "{held}"')
    meanwhile(world, lambda: seen.append(held.exists()))
    world.run()
    assert (seen, held.exists()) == ([True], False)
