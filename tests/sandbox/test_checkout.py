"""Snapshots, restores and the reuse of checkouts. The backend plays no part in these."""

import asyncio
import os
import random
import shutil
from pathlib import Path

import pytest

from repository.errors import InfrastructureError
from repository.git import Git, TreeEntry
from tests.sandbox.project import Project, out
from tests.toy import EMPTY_TREE

pytestmark = pytest.mark.slow

LISTING = "find . ~ /tmp -mindepth 1 ! -path '/tmp/pytest*' -printf '%p %y %m %l\\n' | sort; git status -s"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


async def test_a_snapshot_keeps_what_is_tracked_as_it_is(on_bubblewrap):
    attributes = "* text=auto\n*.bin filter=lfs\n*.bat eol=crlf\n"
    on_bubblewrap.commit(
        {"kept.out": "1", ".gitattributes": attributes, "big.bin": POINTER, "run.bat": "a\n"}
    )
    git = on_bubblewrap.git
    commit = git.commit(
        git.edit(on_bubblewrap.head, {"vendor/sub": TreeEntry("160000", "1" * 40)}), [], "With a submodule"
    )
    async with on_bubblewrap.open(commit) as sandbox:
        assert await sandbox.snapshot() == git.tree(commit)
        await out(
            sandbox, r"touch big.bin run.bat vendor/sub/x new.out; printf 'a\r\n' >crlf; echo 2 >kept.out"
        )
        await out(
            sandbox, "chmod +x app.txt; ln -s /etc/passwd link; mkdir -p lib/{__pycache__,node_modules} .venv"
        )
        await out(sandbox, "touch lib/__pycache__/a.pyc lib/node_modules/b .venv/c")
        changes = git.changes(commit, await sandbox.snapshot())
        modes = {"app.txt": "100755", "crlf": "100644", "kept.out": "100644", "link": "120000"}
        assert {path: entry.mode for path, entry in changes.items()} == modes
        assert git.blobs([changes["crlf"].id, changes["link"].id]) == [b"a\n", b"/etc/passwd"]
        assert await sandbox.changed() == ["app.txt", "kept.out"]
        await out(sandbox, "rm -r vendor")
        assert "vendor/sub" in git.files(await sandbox.snapshot())


async def test_a_snapshot_takes_nested_repositories_odd_names_and_locked_files(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        await out(
            sandbox, "git init -q inner; git init -q lib; mkdir .GIT; touch inner/a .GIT/b; mkfifo pipe"
        )
        await out(sandbox, r"touch -- $'a\nb' $'\xff' ':(top)x' -n '*'; ln -s x .gitmodules")
        await out(
            sandbox, "mkdir shut; mkfifo shut/.git{ignore,attributes}; touch shut/a; chmod 0 shut/a shut lib"
        )
        added = on_bubblewrap.git.changes(on_bubblewrap.head, await sandbox.snapshot())
        assert set(added) == {"inner/a", "a\nb", "\udcff", ":(top)x", "-n", "*", "shut/a"}


async def test_a_file_that_is_ignored_later_leaves_the_next_snapshot(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "mkdir dist; touch dist/a")
        assert "dist/a" in on_bubblewrap.git.files(await sandbox.snapshot())
        await out(sandbox, "echo dist/ >>.gitignore")
        assert "dist/a" not in on_bubblewrap.git.files(await sandbox.snapshot())


async def test_an_edit_that_keeps_size_and_time_is_seen(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "cp -p app.txt /tmp/was; echo two >app.txt; touch -r /tmp/was app.txt")
        assert on_bubblewrap.git.text(await sandbox.snapshot(), "app.txt") == "two\n"
    async with on_bubblewrap.open() as sandbox:
        assert await sandbox.read("app.txt") == b"one\n"


async def test_the_hosts_git_runs_nothing_of_the_agents_or_the_users(on_bubblewrap, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    config = f'[filter "x"]\nclean = touch {ran}\nsmudge = touch {ran}\n[core]\nautocrlf = true\n'
    for path in (Path.home() / ".gitconfig", on_bubblewrap.git.common / "config"):
        with path.open("a") as file:
            file.write(config)
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'filter.x.clean=touch {ran}'")
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "echo '*.txt filter=x' >lib/.gitattributes; echo b >lib/b.txt; echo two >app.txt")
        await out(sandbox, "rm .git; git init -q; git init -q in")
        await sandbox.write(".git/config", f"{config}fsmonitor = touch {ran}\n".encode())
        tree = await sandbox.snapshot()
        await sandbox.restore(on_bubblewrap.head)
        await sandbox.restore(tree)
        assert await sandbox.read("app.txt") == b"two\n"
    assert not ran.exists()


async def test_links_to_the_host_are_never_followed(on_bubblewrap, tmp_path):
    (outside := tmp_path / "outside/deep").mkdir(parents=True)
    (outside / "a.txt").write_text("secret")
    swap = f"rm -rf lib; ln -s {outside.parent} lib"
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, f"mv lib real; ln -s {outside.parent} fake")
        moves = "mv -T real lib; mv -T lib real; mv -T fake lib; mv -T lib fake"
        # The loop ends itself: killed, it would leave its last `mv` running.
        await out(sandbox, f"(until [ -e stop ]; do {moves}; done) &")
        for _ in range(20):
            assert on_bubblewrap.git.text(await sandbox.snapshot(), "lib/deep/a.txt") != "secret"
        await out(sandbox, f"touch stop; wait; {swap}")
        await sandbox.restore(on_bubblewrap.head)
        await out(sandbox, f"grep a lib/deep/a.txt; {swap}; ln -sf {outside}/a.txt .git")
    async with on_bubblewrap.open() as sandbox:
        assert await sandbox.read("lib/deep/a.txt") == b"a\n"
    assert (outside / "a.txt").read_text() == "secret"


async def test_restore_drops_edits_by_the_restored_ignore_rules(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "echo 'x = 1' >m.py")
        tree = await sandbox.snapshot()
        await out(
            sandbox, "echo hidden >.gitignore; echo b >lib/.gitignore; mkdir -p new/er; touch new/er/x hidden"
        )
        await out(sandbox, "touch lib/b build.out; echo 'x = 2' >m.py; python3 -m compileall -q m.py")
        await sandbox.restore(tree)
        assert await sandbox.snapshot() == tree and await sandbox.changed() == []
        assert (
            await out(sandbox, "echo *; python3 -c 'import m; print(m.x)'")
            == "app.txt build.out init.sh lib m.py\n1"
        )


async def test_nothing_of_an_earlier_use_shows(on_bubblewrap):
    async with on_bubblewrap.open() as sandbox:
        clean = await out(sandbox, LISTING)
        await out(
            sandbox,
            "git init -q lib; mkdir -p .venv/a empty; touch a.out .venv/a/b ~/.bashrc /tmp/x; mkfifo p",
        )
        await out(
            sandbox, 'python3 -c \'import os\nfor _ in range(1500): os.mkdir("deeper"); os.chdir("deeper")\''
        )
        await out(
            sandbox, f"touch {sandbox.scratch}/x; chmod 0 .venv/a app.txt ~ /tmp; chmod 2500 lib/deep ."
        )
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, f"{LISTING}; ls -A {sandbox.scratch}") == clean
    assert len(list(Path.home().glob(".cache/overnight/sandboxes/*/slot-*/"))) == 1


@pytest.mark.parametrize("seed", range(3))
async def test_random_edits_snapshot_as_git_add_would_and_come_back(on_bubblewrap, seed):
    choose = random.Random(seed).choice
    paths = [f"{a}{b}" for a in ("a", "lib", "x.out") for b in ("", "/deep", "/deep/a.txt", "/b.out")]
    edits = (
        "echo $RANDOM >{0}",
        "rm -rf {0}",
        "mkdir -p {0}",
        "chmod +x {0}",
        "ln -sT none {0}",
        "mv -T {0} {1}",
    )
    edits += ("rm -rf {0}; mkdir -p {0}; echo 1 >{0}/deep", "rm -rf {0}; echo 2 >{0}")
    by_git = (
        "(cp -a . /tmp/copy; cd /tmp/copy; mkdir /tmp/copy.o; export GIT_INDEX_FILE=/tmp/copy.index"
        " GIT_OBJECT_DIRECTORY=/tmp/copy.o GIT_ALTERNATE_OBJECT_DIRECTORIES=/sandbox/objects"
        "; git read-tree {}; git add -A; git write-tree); rm -rf /tmp/copy*"
    )
    commits = [on_bubblewrap.head]
    async with on_bubblewrap.sandboxes() as pool:
        for _ in range(6):
            async with pool.open(base := choose(commits)) as sandbox:
                for _ in range(2):
                    assert await out(sandbox, by_git.format(base)) == on_bubblewrap.git.tree(base)
                    await sandbox.run(
                        ";".join(choose(edits).format(choose(paths), choose(paths)) for _ in range(8)), 20
                    )
                    tree = await sandbox.snapshot()
                    assert tree == await out(sandbox, by_git.format(base))
                    commits.append(on_bubblewrap.git.commit(tree, [], "Edited"))
                    await sandbox.restore(on_bubblewrap.git.tree(base := choose(commits)))
                    await pool.show([base])


async def test_a_kept_checkout_is_nobody_elses_until_it_is_discarded(on_bubblewrap):
    first, second = on_bubblewrap.head, on_bubblewrap.commit({"app.txt": "two\n"})
    async with on_bubblewrap.sandboxes() as pool:
        async with pool.open(first, keep="a") as sandbox:
            await sandbox.write("new", b"mine")
            with pytest.raises(InfrastructureError, match="in use"):
                await pool.open(first, keep="a").__aenter__()
        async with pool.open(first) as sandbox:
            assert await sandbox.snapshot() == on_bubblewrap.git.tree(first)
        async with pool.open(second, keep="a") as sandbox:
            assert set(on_bubblewrap.git.changes(first, await sandbox.snapshot())) == {"new"}
            assert await sandbox.changed() == ["app.txt"]
        pool.discard("a")
        pool.discard("never kept")
        async with pool.open(first, keep="a") as sandbox:
            assert await sandbox.snapshot() == on_bubblewrap.git.tree(first)


async def test_many_at_once_and_cancelled_opens_leave_a_bounded_clean_cache(on_bubblewrap):
    async def use(pool, number):
        async with pool.open(on_bubblewrap.head, landed=on_bubblewrap.head) as sandbox:
            return await out(sandbox, f"echo {number} >>app.txt; sleep 0.2; tail -n +2 app.txt")

    async with on_bubblewrap.sandboxes() as pool:
        for delay in range(0, 60, 4):
            task = asyncio.create_task(use(pool, 0))
            await asyncio.sleep(delay / 1000)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
        assert await asyncio.gather(*(use(pool, n) for n in range(12))) == [str(n) for n in range(12)]
    async with on_bubblewrap.sandboxes():
        assert len(list(Path.home().glob(".cache/overnight/sandboxes/*/slot-*/"))) <= 8


async def test_the_cache_of_a_repository_that_is_gone_is_removed(on_bubblewrap, tmp_path):
    other = Project(tmp_path / "other")
    async with other.open(keep="a", landed=other.head):
        shutil.rmtree(other.root)
    async with on_bubblewrap.sandboxes():
        assert os.listdir(Path.home() / ".cache/overnight/sandboxes") == []


async def test_a_new_repository_at_the_same_path_starts_afresh(on_bubblewrap):
    async with on_bubblewrap.open(on_bubblewrap.commit({"old": "old"})):
        shutil.rmtree(on_bubblewrap.root)
    async with Project(on_bubblewrap.root).open() as sandbox:
        assert await out(sandbox, "echo *") == "app.txt init.sh lib"


async def test_an_empty_tree(on_bubblewrap):
    for commit in (on_bubblewrap.git.commit(EMPTY_TREE, [], "Empty"),) * 2:
        async with on_bubblewrap.open(commit, landed=commit) as sandbox:
            assert (await sandbox.snapshot(), await sandbox.changed()) == (EMPTY_TREE, [])
            await out(sandbox, "git status; git log; touch a")
            assert list(on_bubblewrap.git.files(await sandbox.snapshot())) == ["a"]


@pytest.mark.parametrize("how", ["--depth 1 --no-local", "--shared"])
async def test_shallow_and_shared_clones(on_bubblewrap, tmp_path, how):
    on_bubblewrap.commit({"app.txt": "two\n"})
    on_bubblewrap.sh(f"git clone -q {how} . ../clone")
    on_bubblewrap.git = Git.find(tmp_path / "clone")
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, "git log --format=%s; git status -s") == on_bubblewrap.git(
            "log", "--format=%s"
        )


async def test_a_sha256_repository(on_bubblewrap, tmp_path):
    project = Project(tmp_path / "modern", "--object-format=sha256")
    async with project.open() as sandbox:
        assert await out(sandbox, "touch a; git status -s") == "?? a"
        assert "a" in project.git.files(await sandbox.snapshot())


async def test_the_cache_folder_may_be_deleted_between_two_sandboxes(on_bubblewrap):
    head = on_bubblewrap.head
    async with on_bubblewrap.sandboxes() as pool:
        async with pool.open(head, landed=head, keep="session"):
            pass
        shutil.rmtree(Path.home() / ".cache")
        async with pool.open(head) as sandbox:
            assert await out(sandbox, "cat app.txt; git log --format=%s") == "one\nWork"
