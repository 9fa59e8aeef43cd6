"""A runaway command ends, and its sandbox and the machine go on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.project import out

pytestmark = pytest.mark.slow

HOLD = "python3 -c 'import time; held = b\"x\" * (%d << 20); time.sleep(600)'"


async def test_the_largest_process_is_killed_and_the_setting_is_named(on_each_backend):
    on_each_backend.settings["memory_gb"] = 0.125
    async with on_each_backend.open() as sandbox:
        await out(sandbox, "sleep 600 & bystander=$!")
        result = await sandbox.run(HOLD % 200, 120)
        assert (result.status, "`memory_gb`" in result.output) == (137, True)
        assert await out(sandbox, "kill -0 $bystander && echo alive") == "alive"


async def test_processes_count_together(on_bubblewrap):
    on_bubblewrap.settings["memory_gb"] = 0.125
    async with on_bubblewrap.open() as sandbox:
        result = await sandbox.run(f"for each in 1 2 3; do {HOLD % 50} & done; wait -n", 120)
        assert (result.status, "`memory_gb`" in result.output) == (137, True)


async def test_files_in_memory_count_and_are_removed(on_bubblewrap):
    on_bubblewrap.settings["memory_gb"] = 0.125
    async with on_bubblewrap.open() as sandbox:
        result = await sandbox.run("head -c 200M /dev/zero > /dev/shm/big; sleep 600", 120)
        assert (result.status, "`memory_gb`" in result.output) == (137, True)
        assert await out(sandbox, "ls /dev/shm") == ""


async def test_reserved_address_space_and_pages_shared_with_forks_are_no_excess(on_bubblewrap):
    on_bubblewrap.settings["memory_gb"] = 0.125
    script = """
import mmap, os, time
reserved, held = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0), b"x" * (60 << 20)
for _ in range(4):
    if not os.fork():
        time.sleep(0.5)
        os._exit(0)
print([os.wait()[1] for _ in range(4)])
"""
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, f"python3 -c '{script}'") == "[0, 0, 0, 0]"


async def test_commands_give_way_to_the_programs_of_the_user(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        niceness, score = (await out(sandbox, "nice; cat /proc/self/oom_score_adj")).split()
    assert (int(niceness), int(score)) == (min(19, os.nice(0) + 5), 500)


def test_a_command_that_fills_the_disk_is_ended_while_there_is_room(on_bubblewrap, tmp_path):
    script = """
import asyncio, sys
from pathlib import Path
from tests.sandbox.project import Project, out

async def main():
    async with Project(Path(sys.argv[1])).open() as sandbox:
        print((await sandbox.run("head -c 40M /dev/zero > big; sleep 600", 120)).output)
        print(await out(sandbox, "rm big; head -c 5M /dev/zero > small; sleep 0.3; echo It goes on."))

asyncio.run(main())
"""
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(64 << 20), "--tmpfs", Path.home()]
    command = [*small_disk, sys.executable, "-c", script, tmp_path / "other"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "was filling the disk" in done.stdout, done.stderr
    assert done.stdout.endswith("It goes on.\n")
