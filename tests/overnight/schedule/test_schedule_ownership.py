"""`overnight schedule` replaces and deletes only what it wrote."""

import os
from datetime import datetime, timedelta

import pytest

from overnight.schedule.entry import entry_name
from tests.model_server import KEYS
from tests.running import own_settings, program

PLACES = {
    "systemd": ".config/systemd/user/{}.service",
    "launchd": "Library/LaunchAgents/{}.plist",
}


@pytest.fixture
def scheduled(project):
    world = project()
    own_settings(world, f'anthropic_api_key = "{KEYS["ANTHROPIC_API_KEY"]}"\n')
    return world


def add(world, scheduler, **options):
    return world.overnight("schedule", "add", "--at", "01:00", "--scheduler", scheduler, **options)


@pytest.mark.parametrize("scheduler", PLACES)
def test_a_file_of_the_same_name_is_neither_replaced_nor_removed(scheduled, scheduler):
    world = scheduled
    for name in ("systemctl", "launchctl"):
        program(world, name, "true")
    path = world.home / PLACES[scheduler].format(entry_name(world.repo))
    add(world, scheduler)
    add(world, scheduler)
    path.write_text("My own backup job\n")
    assert str(path) in add(world, scheduler, status=2).err
    world.overnight("schedule", "remove")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "My own backup job\n"


def test_crontab_lines_that_only_look_like_the_entry_stay(scheduled):
    world, table = scheduled, scheduled.folder / "table"
    program(world, "crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    table.touch()
    add(world, "cron")
    theirs = f"# {table.read_text()}0 7 * * * overnight report # {entry_name(world.repo)}\n"
    table.write_text(theirs)
    add(world, "cron")
    assert table.read_text().count("\n") == 3
    world.overnight("schedule", "remove")
    assert table.read_text() == theirs


def test_only_its_own_old_logs_are_deleted(world):
    logs = world.home / ".local/state/overnight/log" / entry_name(world.repo)
    logs.mkdir(parents=True)
    theirs = {"notes.log": "== 2020-01-01 01:00:00\n", "2020-01-02.log": "My notes\n"}
    for name, text in (theirs | {"2020-01-01.log": "== 2020-01-01 01:00:00\n"}).items():
        (logs / name).write_text(text)
        os.utime(logs / name, (0, 0))
    at, until = (f"{datetime.now() - timedelta(hours=hours):%H:%M}" for hours in (8, 2))
    process = world.start("schedule", "start", "--at", at, "--until", until, "-C", world.repo)
    assert process.wait() == 0
    assert {path.name for path in logs.iterdir() if not path.stat().st_mtime} == set(theirs)
