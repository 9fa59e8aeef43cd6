"""What every backend must do alike."""

import asyncio
import errno
import json
import os
import random
import socket
import sys
import tracemalloc

import pytest

from repository.errors import InfrastructureError
from sandbox.options import Service
from tests.sandbox.project import alive, eventually, fails, out, sleeper


async def test_commands_give_their_status_and_interleaved_output(box):
    result = await box.run(r"echo é; echo two >&2; printf 'a\r\nb\xff'; (exit 7)", 20)
    assert (result.status, result.output, result.log) == (7, "é\ntwo\na\r\nb\ufffd", None)
    for command, status in {"": 0, "if (": 2, "echo 'open": 2, "./app.txt": 126, "nothing-here": 127}.items():
        assert (await box.run(command, 20)).status == status
    assert (await box.run("sh -c 'kill $$'", 20)).status == 143
    assert await out(box, "yes | head -1") == "y"
    assert await out(box, f"cat <<'END' | wc -c\n{'x' * 2**20}\nEND") == str(2**20 + 1)
    assert await asyncio.gather(*(out(box, f"echo {n}") for n in range(5))) == list("01234")


async def test_variables_and_jobs_persist_but_folder_and_options_do_not(box):
    job = sleeper()
    await out(box, f"A=1; export B=2; {job} & cd lib; set -eux -o pipefail; exec >/dev/null")
    assert await out(box, "false; echo $A $B $UNSET$PWD") == f"1 2 {box.root}"
    await eventually(lambda: alive(job))
    assert (await out(box, "echo $PATH")).startswith(f"{box.root}/.venv/bin:{box.root}/node_modules/.bin:")
    assert await out(box, f"ls -A '{box.scratch}'; touch '{box.scratch}/x'") == ""


async def test_the_shell_recovers_from_whatever_ends_it(box):
    await out(box, "export KEPT='a b'")
    endings = {"exit 3": 3, "kill -9 $$": 137, "set -e; false; true": 1, "exec true": 0, "kill 0": 143}
    for command, status in endings.items():
        assert (await box.run(command, 20)).status == status
        assert await out(box, "echo $KEPT") == "a b"
    for command in ("cat", "read line; true", "exec 199>&- 0<&-", "echo() { :; }; unset -f echo", "PATH="):
        assert (await box.run(command, 20)).ok


async def test_a_timeout_kills_all_that_the_command_started_and_nothing_else(box):
    earlier, child, daemon = sleeper(), sleeper(), sleeper()
    await out(box, f"export KEPT=1; {earlier} &")
    await eventually(lambda: alive(earlier))
    result = await box.run(f"echo so far; (setsid env -i {daemon} &); trap '' TERM; {child}", 1)
    assert (result.status, result.output) == (None, "so far\n")
    assert (alive(earlier), alive(child), alive(daemon)) == (True, False, False)
    for command in ("while :; do :; done", "kill -STOP $$", "yes"):
        assert (await box.run(command, 0.1)).status is None
    assert await out(box, "echo $KEPT") == "1"


async def test_a_cancelled_command_is_killed(box):
    job = sleeper()
    task = asyncio.create_task(box.run(job, 600))
    await eventually(lambda: alive(job))
    task.cancel()
    await asyncio.wait([task])
    assert await out(box, "echo next") == "next"
    assert not alive(job)


async def test_a_chatty_background_job_neither_blocks_nor_shows_later(box):
    await out(box, "(until [ -e go ]; do sleep 0.01; done; seq 100000; touch done) &")
    assert await out(box, "touch go; until [ -e done ]; do sleep 0.01; done; echo mine") == "mine"


async def test_500_megabytes_of_output_take_little_memory_and_are_logged(box):
    tracemalloc.start()
    result = await box.run("echo first; head -c 500000000 /dev/zero; echo last", 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.ok and result.output.startswith("first\n") and result.output.endswith("last\n")
    assert len(result.output) < 10**6 and "bytes left out]" in result.output and peak < 20e6
    assert int(await out(box, "awk '/VmHWM/ {print $2}' /proc/$PPID/status")) < 40_000
    assert await out(box, f"wc -c <'{result.log}'; rm '{result.log}'") == "500000011"
    short = await box.run("seq 1000", 20)
    assert (await box.read(short.log)).decode() == short.output


async def test_files_round_trip_and_fail_as_usual(box):
    contents = {"new dir/é.txt": "é\r\n".encode(), "empty": b"", f"{box.scratch}/x": bytes(range(256))}
    for path, content in (contents | {"big": random.Random(0).randbytes(50 << 20)}).items():
        await box.write(path, content)
        assert await box.read(path) == content
    await out(box, "chmod +x app.txt; mkfifo pipe; touch locked; chmod 0 locked; truncate -s 1G big")
    await box.write(f"{box.root}/app.txt", b"echo")
    assert await out(box, "./app.txt; cat app.txt") == "echo"
    errors = {"nope": errno.ENOENT, "lib": errno.EISDIR, "app.txt/x": errno.ENOTDIR, "big": errno.EFBIG}
    errors |= dict.fromkeys(("pipe", "/dev/zero", "a\0b"), errno.EINVAL)
    errors |= {} if await out(box, "test -r locked && echo root; true") else {"locked": errno.EACCES}
    for path, code in errors.items():
        with pytest.raises(OSError) as raised:
            await box.read(path)
        assert (raised.value.errno, raised.value.filename) == (code, path)
    for path in ("lib", "pipe", "app.txt/x"):
        with pytest.raises(OSError):
            await box.write(path, b"x")


async def test_git_shows_the_history_of_a_commit_on_no_branch(anywhere):
    git = anywhere.git
    commit = git.commit(git.edit(anywhere.head, {"app.txt": "two\n"}), [anywhere.head], "Candidate")
    async with anywhere.open(commit) as box:
        assert (
            await out(box, "git status -s; git log --format=%s; git show HEAD~:app.txt")
            == "Candidate\nWork\none"
        )
        assert "+three" in await out(box, "echo three >app.txt; git diff")
        tree = await box.snapshot()
        assert (git.text(tree, "app.txt"), await box.changed()) == ("three\n", ["app.txt"])
        await box.restore(git.tree(anywhere.head))
        assert await out(box, "cat app.txt; git rev-parse HEAD") == f"one\n{commit}"
    assert anywhere.sh("git status -s; git worktree list | wc -l; git for-each-ref | wc -l") == "1\n1\n"


async def test_setup_has_its_own_shell_and_leaves_no_process(anywhere):
    job, daemon = sleeper(), sleeper()
    anywhere.commit({"init.sh": f'echo "[$MINE]"; (setsid {daemon} &); sleep 0.05; exit 4'})
    async with anywhere.open() as box:
        await out(box, f"export MINE=1; {job} &")
        await eventually(lambda: alive(job))
        result = await box.setup()
        assert (result.status, result.output, alive(daemon), alive(job)) == (4, "[]\n", False, True)
        box._setup_seconds = 0.1
        await box.write("init.sh", daemon.encode())
        assert (await box.setup()).status is None and not alive(daemon)
    assert not alive(job)


async def test_services_start_once_outlive_the_shell_and_show_why_they_failed(box):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    probe = f": </dev/tcp/127.0.0.1/{port}"
    web = Service(
        name="web", command=f"echo up >>starts; python3 -m http.server -b 127.0.0.1 {port}", ready=probe
    )
    assert (await box.serve([web])).ok
    await box.run("sleep 5", 0.05)
    assert (await box.setup()).ok and (await box.serve([web])).ok
    assert await out(box, f"{probe}; cat starts") == "up"
    await box.stop(web)
    assert not (await box.run(probe, 20)).ok
    failed = await box.serve([Service(name="db", command="seq 500; echo no space; exit 9", ready="false")])
    assert failed.status == 9 and "no space" in failed.output and "\n17\n" not in failed.output
    assert await out(box, f"grep -c . '{failed.log}'") == "501"
    box._setup_seconds = 1
    slow = await box.serve([Service(name="slow", command="echo waiting; sleep 60", ready="false")])
    assert slow.status is None and "waiting" in slow.output


KILLED = """
import asyncio, json, sys
from pathlib import Path
from repository.git import Git
from sandbox.options import SandboxOptions
from sandbox.pool import Sandboxes

async def main(root, options, commit, command):
    async with Sandboxes(Git.find(Path(root)), SandboxOptions(**json.loads(options)), 60) as pool:
        async with pool.open(commit, keep="F001/é") as box:
            await box.run(command, 600)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_kill_9_leaves_no_process_and_loses_no_kept_file(anywhere):
    daemon, job = sleeper(), sleeper()
    command = f"echo work >app.txt; echo more >new; rm -r lib; (setsid {daemon} &); {job}"
    arguments = (anywhere.root, json.dumps(anywhere.settings), anywhere.head, command)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED, *arguments)
    try:
        await eventually(lambda: alive(daemon) and alive(job))
        async with anywhere.open() as other:
            assert await out(other, "cat app.txt") == "one" and alive(job)
    finally:
        process.kill()
        await process.wait()
    await eventually(lambda: not alive(daemon) and not alive(job))
    if anywhere.settings["sandbox"] == "docker":
        listing = """docker ps -a --format '{{.Label "overnight.slot"}}'"""
        await eventually(lambda: os.environ["HOME"] not in anywhere.sh(listing))
    async with anywhere.sandboxes() as pool:
        assert pool.kept() == ["F001/é"]
        async with pool.open(anywhere.head, keep="F001/é") as box:
            assert await box.changed() == ["app.txt", "lib/deep/a.txt"]
            assert anywhere.git.text(await box.snapshot(), "new") == "more\n"
        pool.discard("F001/é")
        assert pool.kept() == []


async def test_leaving_the_pool_stops_sandboxes_that_are_still_open(anywhere):
    job = sleeper()
    async with anywhere.sandboxes() as pool:
        assert "python3 3." in await pool.toolchain()
        opening = pool.open(anywhere.head)
        box = await opening.__aenter__()
        assert not await fails(box, f"{job} &")
        await eventually(lambda: alive(job))
    assert not alive(job)
    with pytest.raises(InfrastructureError):
        await box.run("true", 5)
    await opening.__aexit__(None, None, None)
