"""Kills, signals, the lock, a full disk and Overnight's own bugs."""

import os
import signal
import subprocess
import sys
import time

import pytest

from benchmarks.soak import soak
from sandbox.backends import bubblewrap
from tests.components import need
from tests.model_server import drop
from tests.running import Running, last_summary, meanwhile, once, processes, state
from tests.toy import bash, write
from tests.world import Done, wait_for


def stop_at(world, heading, number=signal.SIGKILL):
    """Run until this heading's first request is with the model."""
    ended = []

    def strike():
        run.signal(number)
        wait_for(lambda: ended)
        return drop()

    world.model.on(heading, once(strike))
    run = Running(world, "run", "--jobs", "1")
    ended.append(run.wait())
    return ended[0]


@pytest.mark.parametrize("heading", ["Execute F002", "Review F002"])
def test_after_a_kill_the_next_run_takes_the_lock_and_pays_again_for_one_request(project, heading):
    world = project(2)
    assert stop_at(world, heading).status == -signal.SIGKILL
    assert "F002 carries on where it stopped." in world.run().out
    assert (len(world.server.requests), world.trailers("Feature")) == (11, ["F001", "F002"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_a_command_in_flight_is_stopped_and_not_repeated_and_its_files_stay(project, number):
    world = project()
    nap = f"sleep 86400.2{number}"
    world.model.on("Execute", [bash(f"mkdir app; echo 1 >> app/f001; exec {nap}")])
    run = Running(world, "run")
    wait_for(lambda: any(words.startswith(nap) for words in processes(nap)))

    run.signal(number)

    done = run.wait(20)
    if number != signal.SIGKILL:
        assert (done.status, last_summary(world)["status"]) == (130, 130)
        assert "Interrupted" in done.out and "Spent $" in done.out
    wait_for(lambda: not processes(nap), 10)
    world.run()
    assert "cut short" in [r for r in world.server.requests if r.phase == "Execute"][-1].results[0]
    assert (world.read("app/f001"), len(world.server.requests)) == ("1", 5)


def test_a_job_killed_before_its_first_step_undoes_no_later_commit(project):
    world = project()
    world.commit({"init.sh": "sleep 86400.3\n"})
    world.env["OVERNIGHT_CACHE_GB"] = "0"
    run = Running(world, "run", "--jobs", "1")
    wait_for(lambda: processes("sleep 86400.3"))
    run.signal()
    run.wait()
    world.commit({"init.sh": "true\n", "notes.txt": "mine\n"})
    world.run()
    assert (world.read("init.sh"), world.read("notes.txt")) == ("true", "mine")


def test_a_stalled_run_keeps_its_lock_and_carries_on(project):
    world = project()
    second = []

    def stall():
        run.signal(signal.SIGSTOP)
        os.utime(state(world, "run.lock"), (0, 0))
        second.append(world.run(status=None))
        run.signal(signal.SIGCONT)

    meanwhile(world, stall, "Execute F001")
    run = Running(world, "run")
    assert (run.wait().status, second[0].status, world.trailers("Feature")) == (0, 2, ["F001"])
    assert "already running" in second[0].err


def run_with_bug(world, module, function, parameters, condition):
    """Run the command with a function that raises TypeError whenever its arguments meet this condition."""
    script = f"""
import {module} as module
from overnight.cli import main

real, is_hit = module.{function}, lambda {parameters}: {condition}
module.{function} = lambda *arguments: len(None) if is_hit(*arguments) else real(*arguments)
main()
"""
    words = [sys.executable, "-c", script, "run", "--jobs", "1"]
    done = subprocess.run(words, cwd=world.repo, env=world.env, capture_output=True, text=True)
    return Done(done.returncode, done.stdout, done.stderr)


def test_a_bug_in_one_job_ends_neither_the_night_nor_the_summary(project):
    world = project(2)
    done = run_with_bug(
        world, "coding_agent.session", "commit_candidate", "base, work, *_", "work.feature.id == 'F001'"
    )
    assert (done.status, world.passing()) == (1, ["F002"])
    assert "internal error" in done.out and "Spent $" in done.out and "Traceback" in done.err


def test_a_bug_in_the_run_itself_still_ends_in_a_summary(project):
    world = project()
    done = run_with_bug(world, "overnight.run.night", "prune", "*_", "True")
    assert (done.status, last_summary(world)["status"]) == (1, 1)
    assert "internal error: TypeError" in done.out


@pytest.fixture
def small_disk(world):
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", world.repo], capture_output=True
    )
    need(mounted.returncode == 0, "the right to mount a tmpfs")
    yield
    subprocess.run(["umount", "--lazy", world.repo], check=True)


def fill(world, leaving=0):
    disk = os.statvfs(world.repo)
    (world.repo / ".git/ballast").write_bytes(bytes(disk.f_bavail * disk.f_frsize - leaving))


def test_a_full_disk_loses_nothing_that_had_landed(small_disk, project):
    world = project(2)
    meanwhile(world, lambda: fill(world), "Execute F002")
    done = world.run(status=3)
    assert "No space left" in done.out and "- F001" in done.out
    world.run(status=3)
    (world.repo / ".git/ballast").unlink()
    world.run()
    assert (world.trailers("Feature"), len(world.prompts("Plan F002"))) == (["F001", "F002"], 1)
    world.git("fsck")


def test_a_disk_that_fills_during_the_landing_leaves_no_half_of_it_in_the_checkout(small_disk, project):
    world = project()
    world.model.on("Execute", write("app/f001", "1\n") + bash("yes | head -c 900000 > app/large"))
    meanwhile(world, lambda: fill(world, leaving=400_000))
    world.run(status=None)
    assert (world.git("status", "--porcelain"), world.passing()) == ("", [])
    (world.repo / ".git/ballast").unlink()
    world.run()
    assert (world.git("status", "--porcelain"), world.trailers("Feature")) == ("", ["F001"])
    assert len(world.server.requests) == 5


def test_old_traces_summaries_and_attempts_are_pruned(project):
    world = project()
    stop_at(world, "Execute F001")
    [saved] = (path.name for path in state(world, "sessions").iterdir())
    long_ago = time.time() - 40 * 86400
    old = [*state(world, "traces").iterdir(), *state(world, "runs").iterdir()]
    for path in old:
        os.utime(path, (long_ago, long_ago))
    world.git("update-ref", "refs/overnight/attempts/F009/new", "HEAD")
    world.env["GIT_COMMITTER_DATE"] = f"{long_ago:.0f} +0000"
    world.git(
        "update-ref", "refs/overnight/attempts/F009/old", world.git("commit-tree", "-mx", "HEAD^{tree}")
    )
    del world.env["GIT_COMMITTER_DATE"]

    world.run()

    assert [path.stem for path in old if path.exists()] == [saved]
    assert "Plan" in state(world, f"traces/{saved}.jsonl").read_text()
    assert world.git("for-each-ref", "--format=%(refname:lstrip=4)", "refs/overnight") == "new"


@pytest.mark.slow
def test_a_short_soak(tmp_path):
    need(not bubblewrap.obstacle(), "bubblewrap")
    assert soak(tmp_path, features=6, kills=6, seed=1)["provider_faults"]
