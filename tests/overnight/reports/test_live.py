"""A run as its own terminal shows it, and as other processes see it."""

import json
import os
import re
import subprocess
import threading

import pytest

from harness.trace import Event
from overnight.reports.live import Live
from overnight.reports.watch import RunReader
from repository.text import plain
from tests.overnight.reports.terminal import Terminal
from tests.world import wait_for


@pytest.fixture
def hold(world):
    """F001's Execute phase waits for `release`, and sets `reached` when it gets there."""
    world.init()
    world.reached, world.release = threading.Event(), threading.Event()

    def wait(request):
        world.reached.set()
        world.release.wait(120)

    world.model.on("Execute", wait)
    yield world
    world.release.set()


def test_a_run_is_shown_live_in_its_terminal_by_status_and_by_watch(hold):
    row = r"F001 Number 1 +Execute +high +step \d+ +\$0\.\d+"
    run = Terminal(hold, "run")
    wait_for(lambda: re.search(row, plain(run.text)))
    status = hold.overnight("status", "--json").json
    assert [(each["id"], each["phase"]) for each in status["sessions"]] == [("F001", "Execute")]
    watch, stream = Terminal(hold, "watch"), hold.start("watch", "--json")
    wait_for(lambda: re.search(row, plain(watch.text)) and "0 of 1 pass" in watch.text)
    first = stream.stdout.readline()
    hold.release.set()
    assert run.finish().startswith("Model ")
    assert "░  0 of 1 pass" in plain(run.text)
    assert "F001 landed: Number 1" in watch.finish()
    assert "All features pass." in watch.text
    events = [json.loads(each) for each in (first, *stream.stdout)]
    trace = hold.repo / f".git/overnight/traces/{events[0]['session']}.jsonl"
    assert [each["span"] for each in events] == [json.loads(each)["span"] for each in trace.open()]
    assert not hold.overnight("status", "--json").json["running"]
    assert "Nothing is running" in hold.overnight("watch").out


def test_watch_ends_when_the_run_is_killed(hold):
    run = hold.start("run")
    assert hold.reached.wait(120)
    watch = hold.start("watch")
    assert watch.stdout.readline().startswith("Watching")
    run.kill()
    assert "cut off" in watch.stdout.read()
    assert "It was cut off" in hold.overnight("status").out


def test_elsewhere_there_are_plain_lines_and_a_reader_who_leaves_ends_nothing(hold):
    reading, writing = os.pipe()
    run = hold.start("run", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    with open(reading) as lines:
        assert lines.readline().startswith("Model ")
        assert "F001 Plan (xhigh)\n" in lines
    hold.release.set()
    assert (run.wait(120), run.stderr.read()) == (0, "")
    assert hold.passing() == ["F001"]


def event(**fields):
    return Event(**{"kind": "gate", "span": "a", "session": "s", "feature": "F001", "at": 1, **fields})


def test_log_lines_wait_while_a_prompt_has_the_terminal(capsys):
    with Live() as live:
        with live.paused():
            live.event(event(text="The gate is green."))
            live.say("Which currency?")
        live.say("Answered")
    assert capsys.readouterr().out == "Which currency?\nF001 The gate is green.\nAnswered\n"


def test_a_trace_is_followed_whole_wherever_its_writes_are_cut(tmp_path):
    events = [event(text=text) for text in ("é", "two\nlines\u2028", "✓")]
    content = "".join(f"{e.model_dump_json()}\n" for e in events).encode()
    path, reader = tmp_path / "trace.jsonl", RunReader(tmp_path)
    seen = []
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        seen += reader.new_events([path])
    assert seen == events
