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

pytestmark = pytest.mark.slow


async def test_commands_give_their_status_and_interleaved_output(sandbox):
    result = await sandbox.run(r"echo é; echo two >&2; printf 'a\r\nb\xff'; (exit 7)", 20)
    assert (result.status, result.output, result.log) == (7, "é\ntwo\na\r\nb\ufffd", None)
    for command, status in {"": 0, "if (": 2, "echo 'open": 2, "./app.txt": 126, "nothing-here": 127}.items():
        assert (await sandbox.run(command, 20)).status == status
    assert (await sandbox.run("sh -c 'kill $$'", 20)).status == 143
    assert await out(sandbox, "yes | head -1") == "y"
    assert await out(sandbox, f"cat <<'END' | wc -c\n{'x' * 2**20}\nEND") == str(2**20 + 1)
    assert await asyncio.gather(*(out(sandbox, f"echo {n}") for n in range(5))) == list("01234")


async def test_variables_and_jobs_persist_but_folder_and_options_do_not(sandbox):
    job = sleeper()
    await out(sandbox, f"A=1; export B=2; {job} & cd lib; set -eux -o pipefail; exec >/dev/null")
    assert await out(sandbox, "false; echo $A $B $UNSET$PWD") == f"1 2 {sandbox.root}"
    await eventually(lambda: alive(job))
    assert (await out(sandbox, "echo $PATH")).startswith(
        f"{sandbox.root}/.venv/bin:{sandbox.root}/node_modules/.bin:"
    )
    assert await out(sandbox, f"ls -A '{sandbox.scratch}'; touch '{sandbox.scratch}/x'") == ""


async def test_the_shell_recovers_from_whatever_ends_it(sandbox):
    await out(sandbox, "export KEPT='a b'")
    endings = {"exit 3": 3, "kill -9 $$": 137, "set -e; false; true": 1, "exec true": 0, "kill 0": 143}
    for command, status in endings.items():
        assert (await sandbox.run(command, 20)).status == status
        assert await out(sandbox, "echo $KEPT") == "a b"
    for command in ("cat", "read line; true", "exec 199>&- 0<&-", "echo() { :; }; unset -f echo", "PATH="):
        assert (await sandbox.run(command, 20)).ok


async def test_a_timeout_kills_all_that_the_command_started_and_nothing_else(sandbox):
    earlier, child, daemon = sleeper(), sleeper(), sleeper()
    await out(sandbox, f"export KEPT=1; {earlier} &")
    await eventually(lambda: alive(earlier))
    result = await sandbox.run(f"echo so far; (setsid env -i {daemon} &); trap '' TERM; {child}", 1)
    assert (result.status, result.output) == (None, "so far\n")
    assert (alive(earlier), alive(child), alive(daemon)) == (True, False, False)
    for command in ("while :; do :; done", "kill -STOP $$", "yes"):
        assert (await sandbox.run(command, 0.1)).status is None
    assert await out(sandbox, "echo $KEPT") == "1"


async def test_a_cancelled_command_is_killed(sandbox):
    job = sleeper()
    task = asyncio.create_task(sandbox.run(job, 600))
    await eventually(lambda: alive(job))
    task.cancel()
    await asyncio.wait([task])
    assert await out(sandbox, "echo next") == "next"
    assert not alive(job)


async def test_a_chatty_background_job_neither_blocks_nor_shows_later(sandbox):
    await out(sandbox, "(until [ -e go ]; do sleep 0.01; done; seq 100000; touch done) &")
    assert await out(sandbox, "touch go; until [ -e done ]; do sleep 0.01; done; echo mine") == "mine"


async def test_500_megabytes_of_output_take_little_memory_and_are_logged(sandbox):
    tracemalloc.start()
    result = await sandbox.run("echo first; head -c 500000000 /dev/zero; echo last", 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.ok and result.output.startswith("first\n") and result.output.endswith("last\n")
    assert len(result.output) < 10**6 and "bytes left out]" in result.output and peak < 20e6
    assert int(await out(sandbox, "awk '/VmHWM/ {print $2}' /proc/$PPID/status")) < 40_000
    assert await out(sandbox, f"wc -c <'{result.log}'; rm '{result.log}'") == "500000011"
    short = await sandbox.run("seq 1000", 20)
    assert (await sandbox.read(short.log)).decode() == short.output


async def test_files_round_trip_and_fail_as_usual(sandbox):
    contents = {"new dir/é.txt": "é\r\n".encode(), "empty": b"", f"{sandbox.scratch}/x": bytes(range(256))}
    for path, content in (contents | {"big": random.Random(0).randbytes(50 << 20)}).items():
        await sandbox.write(path, content)
        assert await sandbox.read(path) == content
    await out(sandbox, "chmod +x app.txt; mkfifo pipe; touch locked; chmod 0 locked; truncate -s 1G big")
    await sandbox.write(f"{sandbox.root}/app.txt", b"echo")
    assert await out(sandbox, "./app.txt; cat app.txt") == "echo"
    errors = {"nope": errno.ENOENT, "lib": errno.EISDIR, "app.txt/x": errno.ENOTDIR, "big": errno.EFBIG}
    errors |= dict.fromkeys(("pipe", "/dev/zero", "a\0b"), errno.EINVAL)
    errors |= {} if await out(sandbox, "test -r locked && echo root; true") else {"locked": errno.EACCES}
    for path, code in errors.items():
        with pytest.raises(OSError) as raised:
            await sandbox.read(path)
        assert (raised.value.errno, raised.value.filename) == (code, path)
    for path in ("lib", "pipe", "app.txt/x"):
        with pytest.raises(OSError):
            await sandbox.write(path, b"x")


async def test_git_shows_the_history_of_a_commit_on_no_branch(on_each_backend):
    git = on_each_backend.git
    commit = git.commit(
        git.edit(on_each_backend.head, {"app.txt": "two\n"}), [on_each_backend.head], "Candidate"
    )
    async with on_each_backend.open(commit) as sandbox:
        assert (
            await out(sandbox, "git status -s; git log --format=%s; git show HEAD~:app.txt")
            == "Candidate\nWork\none"
        )
        assert "+three" in await out(sandbox, "echo three >app.txt; git diff")
        tree = await sandbox.snapshot()
        assert (git.text(tree, "app.txt"), await sandbox.changed()) == ("three\n", ["app.txt"])
        await sandbox.restore(git.tree(on_each_backend.head))
        assert await out(sandbox, "cat app.txt; git rev-parse HEAD") == f"one\n{commit}"
    assert (
        on_each_backend.sh("git status -s; git worktree list | wc -l; git for-each-ref | wc -l") == "1\n1\n"
    )


async def test_setup_has_its_own_shell_and_leaves_no_process(on_each_backend):
    job, daemon = sleeper(), sleeper()
    on_each_backend.commit({"init.sh": f'echo "[$MINE]"; (setsid {daemon} &); sleep 0.05; exit 4'})
    async with on_each_backend.open() as sandbox:
        await out(sandbox, f"export MINE=1; {job} &")
        await eventually(lambda: alive(job))
        result = await sandbox.setup()
        assert (result.status, result.output, alive(daemon), alive(job)) == (4, "[]\n", False, True)
        sandbox._setup_seconds = 0.1
        await sandbox.write("init.sh", daemon.encode())
        assert (await sandbox.setup()).status is None and not alive(daemon)
    assert not alive(job)


async def test_services_start_once_outlive_the_shell_and_show_why_they_failed(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    probe = f": </dev/tcp/127.0.0.1/{port}"
    web = Service(
        name="web", command=f"echo up >>starts; python3 -m http.server -b 127.0.0.1 {port}", ready=probe
    )
    assert (await sandbox.serve([web])).ok
    await sandbox.run("sleep 5", 0.05)
    assert (await sandbox.setup()).ok and (await sandbox.serve([web])).ok
    assert await out(sandbox, f"{probe}; cat starts") == "up"
    await sandbox.stop(web)
    assert not (await sandbox.run(probe, 20)).ok
    failed = await sandbox.serve(
        [Service(name="db", command="seq 500; echo no space; exit 9", ready="false")]
    )
    assert failed.status == 9 and "no space" in failed.output and "\n17\n" not in failed.output
    assert await out(sandbox, f"grep -c . '{failed.log}'") == "501"
    waiting = Service(name="slow", command="echo waiting; touch said; sleep 600", ready="test -e said")
    assert (await sandbox.serve([waiting])).ok
    sandbox._setup_seconds = 0.1
    slow = await sandbox.serve([waiting.model_copy(update={"ready": "false"})])
    assert slow.status is None and "waiting" in slow.output


KILLED = """
import asyncio, json, sys
from pathlib import Path
from repository.git import Git
from sandbox.options import SandboxOptions
from sandbox.pool import SandboxPool

async def main(root, options, commit, command):
    async with SandboxPool(Git.find(Path(root)), SandboxOptions(**json.loads(options)), 60) as pool:
        async with pool.open(commit, keep="F001/é") as sandbox:
            await sandbox.run(command, 600)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_kill_9_leaves_no_process_and_loses_no_kept_file(on_each_backend):
    daemon, job = sleeper(), sleeper()
    command = f"echo work >app.txt; echo more >new; rm -r lib; (setsid {daemon} &); {job}"
    arguments = (on_each_backend.root, json.dumps(on_each_backend.settings), on_each_backend.head, command)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED, *arguments)
    try:
        await eventually(lambda: alive(daemon) and alive(job))
        async with on_each_backend.open() as other:
            assert await out(other, "cat app.txt") == "one" and alive(job)
    finally:
        process.kill()
        await process.wait()
    await eventually(lambda: not alive(daemon) and not alive(job))
    if on_each_backend.settings["sandbox"] == "docker":
        listing = """docker ps -a --format '{{.Label "overnight.slot"}}'"""
        await eventually(lambda: os.environ["HOME"] not in on_each_backend.sh(listing))
    async with on_each_backend.sandboxes() as pool:
        assert pool.kept() == ["F001/é"]
        async with pool.open(on_each_backend.head, keep="F001/é") as sandbox:
            assert await sandbox.changed() == ["app.txt", "lib/deep/a.txt"]
            assert on_each_backend.git.text(await sandbox.snapshot(), "new") == "more\n"
        pool.discard("F001/é")
        assert pool.kept() == []


async def test_leaving_the_pool_stops_sandboxes_that_are_still_open(on_each_backend):
    job = sleeper()
    async with on_each_backend.sandboxes() as pool:
        assert "python3 3." in await pool.toolchain()
        opening = pool.open(on_each_backend.head)
        sandbox = await opening.__aenter__()
        assert not await fails(sandbox, f"{job} &")
        await eventually(lambda: alive(job))
    assert not alive(job)
    with pytest.raises(InfrastructureError):
        await sandbox.run("true", 5)
    await opening.__aexit__(None, None, None)
