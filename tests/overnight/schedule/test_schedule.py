"""`overnight schedule`. cron is real, on a spool of its own. systemd and launchd are not running."""

import os
import plistlib
import random
import shlex
import shutil
import subprocess
from datetime import datetime, timedelta

import pytest
import yaml

from overnight.schedule.backends import Cron
from overnight.schedule.entry import ScheduleEntry, next_run
from overnight.schedule.environment import scheduled_environment
from overnight.schedule.when import DAYS, parse_clock, parse_days, too_late
from repository.errors import BadInput
from sandbox.backends import bubblewrap
from tests.components import need
from tests.model_server import KEYS
from tests.running import own_settings, processes, program
from tests.world import wait_for

ODD = "100% 'my' $HOME café"
THEIRS = b"MAILTO=''\n# caf\xe9\n15 3 1 1 * true # overnight-other-12345678\n"


@pytest.fixture
def world(world):
    world.repo = world.repo.rename(world.folder / ODD)
    own_settings(world, f'anthropic_api_key = "{KEYS["ANTHROPIC_API_KEY"]}"\n')
    return world


@pytest.fixture
def cron(world):
    """The words that run a program where the machine's own crontabs are out of sight."""
    need(shutil.which("cron") and os.geteuid() == 0 and not bubblewrap.obstacle(), "cron, as root")
    spool = world.folder / "spool"
    spool.mkdir(0o700)
    words = ["bwrap", "--dev-bind", "/", "/", "--bind", str(spool), "/var/spool/cron/crontabs"]
    words += ["--tmpfs", "/etc/cron.d", "--tmpfs", "/run", "--dev-bind", "/dev/null", "/etc/crontab"]
    program(world, "crontab", f'exec {shlex.join(words)} {shutil.which("crontab")} "$@"')
    return words


def crontab(world, *words, input=b""):
    return subprocess.run([world.folder / "bin/crontab", *words], input=input, capture_output=True).stdout


def add(world, *words, scheduler="cron", **options):
    return world.overnight("schedule", "add", "--scheduler", scheduler, *words, **options)


def log(world):
    return "".join(path.read_text() for path in world.home.glob(".local/state/overnight/log/*/*.log"))


def test_the_cron_daemon_starts_a_run_that_lands_a_feature(project, cron):
    world = project()
    # Every minute is as good as another, and the check before it may take long on a busy machine.
    add(world, "--at", "01:00", "--budget", "7")
    crontab(world, "-", input=crontab(world, "-l").replace(b"0 1 * * *", b"* * * * *"))
    with subprocess.Popen([*cron, "--die-with-parent", "cron", "-f"]) as daemon:
        try:
            wait_for(lambda: "Spent $" in log(world) or "overnight:" in log(world), 180)
        finally:
            daemon.kill()
    assert "budget $7.00" in log(world)
    assert world.passing() == ["F001"], log(world)
    wait_for(lambda: not processes(world.repo))


def test_adding_twice_replaces_and_other_entries_are_untouched(project, cron, monkeypatch):
    world = project()
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    crontab(world, "-", input=THEIRS)
    add(world, "--at", "01:00")
    secret = {"OVERNIGHT_NOTIFY": '["json://127.0.0.1:1/t0ken"]', "OVERNIGHT_JOBS": "2"}
    secret |= {"TEMPORAL_NAMESPACE": "team", "TEMPORAL_API_KEY": "t0ken", "TEMPORAL_GRPC_META_AUTH": "t0ken"}
    done = add(world, "--at", "2:30", "--days", "Sat, sun", "--until", "06:30", "--pr", env=secret)

    ours = crontab(world, "-l").removeprefix(THEIRS).decode()
    assert ours.startswith("30 2 * * 0,6 ") and ours.count("\n") == 1
    assert "--until 06:30 --pr #" in ours and "OVERNIGHT_JOBS=2" in ours
    assert "TEMPORAL_NAMESPACE=team" in ours and "TEMPORAL_API_KEY" in done.out
    assert "dummy" not in ours and "t0ken" not in ours and "OVERNIGHT_NOTIFY" in done.out
    [listed] = world.overnight("schedule", "list", "--json").json
    due = next_run(world.repo)
    assert (listed["root"], listed["next"]) == (str(world.repo), due.isoformat())
    assert f"{due:%a %H:%M}" in ("Sat 02:30", "Sun 02:30")

    shutil.rmtree(world.repo)
    world.overnight("schedule", "remove", "-C", world.repo, cwd=world.home)
    assert (crontab(world, "-l"), next_run(world.repo)) == (THEIRS, None)
    assert "Nothing is scheduled" in world.overnight("schedule", "list", cwd=world.home).out


def test_a_key_that_only_the_shell_has_is_found_missing_at_once(project, cron):
    world = project()
    own_settings(world, "")
    assert "config.toml" in add(world, "--at", "01:00", status=2).err
    assert crontab(world, "-l") == b""


def test_a_crontab_that_cannot_be_read_is_not_written(project):
    world = project()
    program(world, "crontab", f'echo "$@" >> {world.folder}/calls; echo "Permission denied" >&2; exit 1')
    assert "Permission denied" in add(world, "--at", "01:00", status=3).err
    assert (world.folder / "calls").read_text() == "-l\n"


def test_bad_options_are_named(project):
    world = project()
    for words, cause in (
        (["--at", "25:00"], "not a time"),
        (["--at", "01:00", "--until", "1:00"], "same time"),
        (["--at", "01:00", "--days", "someday"], "names no days"),
        (["--at", "01:00", "--budgte", "3"], "--budgte"),
        (["--at", "01:00", "--base-url", "http://me:secret@127.0.0.1:1"], "password"),
        (["--at", "01:00", "--feature", "F001\n* * * * * true"], "control character"),
    ):
        assert cause in add(world, "--print", *words, status=2).err


def test_the_systemd_units_are_valid_and_are_enabled_and_removed(project):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    world = project()
    program(world, "systemctl", f'echo "$@" >> {world.folder}/calls')
    words = ["--at", "01:00", "--days", "mon-fri"]
    shown = add(world, *words, "--print", scheduler="systemd", env={"OPENAI_API_KEY": "dummy"})
    printed = shown.out
    assert "leaves out" in shown.err and "OPENAI_API_KEY" in shown.err
    add(world, *words, scheduler="systemd")

    service, timer = units = sorted(world.home.glob(".config/systemd/user/*"))
    assert service.read_text() in printed and "OnCalendar=Mon,Tue,Wed,Thu,Fri *-*-* 01:00:00" in printed
    assert "100%% 'my' $$HOME" in printed
    verify = ["systemd-analyze", "--user", "verify", "--recursive-errors=no", *units]
    done = subprocess.run(verify, env=world.env | {"XDG_RUNTIME_DIR": str(world.home)}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    world.overnight("schedule", "remove")
    calls = (world.folder / "calls").read_text()
    assert f"--user enable {timer.name}" in calls and f"--user disable --now {timer.name}" in calls
    assert not service.exists() and not timer.exists()


def test_the_launchd_agent_is_a_property_list_whose_command_logs_a_night_that_was_slept_through(project):
    world = project()
    at, until = (f"{datetime.now() - timedelta(hours=hours):%H:%M}" for hours in (8, 2))
    printed = add(world, "--at", at, "--until", until, "--days", "sun", "--print", scheduler="launchd").out
    agent = plistlib.loads(printed.encode())
    assert agent["StartCalendarInterval"] == [{"Weekday": 0, "Hour": int(at[:2]), "Minute": int(at[3:])}]
    subprocess.run(agent["ProgramArguments"], env=agent["EnvironmentVariables"], check=True)
    assert ("Skipped" in log(world), world.server.requests) == (True, [])


def test_the_workflow_is_in_utc_and_pushes_before_github_s_limit(project):
    world = project()
    words = ["schedule", "add", "--scheduler", "github", "--print", "--at", "01:00", "--until", "08:00"]
    printed = world.start(*words, "--days", "mon,tue", env={"TZ": "EAST-2"}).stdout.read()
    workflow = yaml.safe_load(printed)
    assert workflow[True]["schedule"] == [{"cron": "0 23 * * 0,1"}]
    command = workflow["jobs"]["night"]["steps"][-1]["run"]
    assert command.startswith("overnight run --push --until") and "+330 minutes" in command
    assert "dummy" not in printed


@pytest.mark.slow
def test_any_word_reaches_the_command_through_cron_and_the_shell():
    draws = random.Random(5)
    for _ in range(20):
        words = ["".join(draws.choices("a %\\'\"$`#;é*", k=draws.randint(0, 5))) for _ in range(8)]
        command = Cron().render(ScheduleEntry("/", "01:00", [0], words, "cron"), {}).partition(" -C / ")[2]
        assert command.count("%") == command.count("\\%") and "\\\\" not in command
        for given in (command, command.replace("\\%", "%")):
            done = subprocess.run(["sh", "-c", f"printf '%s\\n' {given}"], capture_output=True, text=True)
            assert done.stdout.split("\n")[:-1] == words


def test_days_are_read_as_people_type_them():
    assert parse_days(" Fri - MON ") == [0, 4, 5, 6]
    assert parse_days("weekends,tues, thurs") == [1, 3, 5, 6]
    assert parse_days(" ".join(DAYS)) == parse_days("daily") == list(range(7))
    for text in ("", "s", "mon-", "mon-wed-fri", "1-5"):
        with pytest.raises(BadInput):
            parse_days(text)


def test_a_start_is_too_late_only_outside_its_night():
    at, until = parse_clock("23:00"), parse_clock("06:30")
    clocks = ("22:59:59", "23:00:01", "03:00:00", "06:29:59", "06:30:00", "12:00:00")
    late = [too_late(at, until, datetime.fromisoformat(f"2027-01-02 {clock}")) for clock in clocks]
    assert late == [False] * 4 + [True] * 2


def test_a_workspace_header_is_carried_and_any_other_is_named_as_left_out(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-workspace-id: wrkspc_01")
    assert scheduled_environment()[0]["ANTHROPIC_CUSTOM_HEADERS"] == "anthropic-workspace-id: wrkspc_01"
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-gateway: password")
    carried, left_out = scheduled_environment()
    assert "ANTHROPIC_CUSTOM_HEADERS" in set(left_out) - set(carried)
