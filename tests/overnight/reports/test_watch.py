"""Following a run by its files. The test plays the run, so no process starts."""

import os
from contextlib import ExitStack

import pytest

from harness.trace import Event
from overnight.locks import is_running, only_run
from overnight.reports.watch import follow, running_sessions
from overnight.summary import Summary
from repository.disk import save
from repository.errors import BadInput


def write_event(state, kind, session="s", at=4e9):
    event = Event(kind=kind, span="a", session=session, feature="F001", at=at)
    (state / "traces").mkdir(exist_ok=True)
    with (state / f"traces/{session}.jsonl").open("a") as file:
        file.write(f"{event.model_dump_json()}\n")
    return event


def test_a_run_is_followed_from_before_its_folders_exist_until_it_frees_its_lock(tmp_path):
    summary = Summary(run="new")
    with ExitStack() as run:
        run.enter_context(only_run(tmp_path))
        updates = follow(tmp_path)
        assert next(updates) == ([], None)
        first = write_event(tmp_path, "start")
        assert next(events for events, _ in updates if events) == [first]
        save(tmp_path / "runs/new.json", summary.model_dump_json())
        assert next(found for _, found in updates if found) == summary
        last = write_event(tmp_path, "end")
    assert [event for events, _ in updates for event in events] == [last]


def test_a_run_that_was_killed_earlier_is_not_taken_for_the_current_one(tmp_path):
    save(tmp_path / "runs/old.json", Summary(run="old", started=1).model_dump_json())
    os.utime(tmp_path / "runs/old.json", (2, 2))
    write_event(tmp_path, "start", session="old", at=2)
    with only_run(tmp_path):
        started = write_event(tmp_path, "start")
        assert [each.session for each in running_sessions(tmp_path)] == ["s"]
        updates = follow(tmp_path)
        assert next(updates) == ([started], None)
    assert list(updates)[-1] == ([], None)


def test_a_second_run_is_refused_until_the_first_has_ended(tmp_path):
    assert not is_running(tmp_path)
    with only_run(tmp_path):
        assert is_running(tmp_path)
        with pytest.raises(BadInput, match="already running"), only_run(tmp_path):
            pass
    assert not is_running(tmp_path)
