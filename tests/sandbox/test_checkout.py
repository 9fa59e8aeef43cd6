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

LISTING = "find . ~ /tmp -mindepth 1 ! -path '/tmp/pytest*' -printf '%p %y %m %l\\n' | sort; git status -s"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


async def test_a_snapshot_keeps_what_is_tracked_as_it_is(wrapped):
    attributes = "* text=auto\n*.bin filter=lfs\n*.bat eol=crlf\n"
    wrapped.commit({"kept.out": "1", ".gitattributes": attributes, "big.bin": POINTER, "run.bat": "a\n"})
    git = wrapped.git
    commit = git.commit(
        git.edit(wrapped.head, {"vendor/sub": TreeEntry("160000", "1" * 40)}), [], "With a submodule"
    )
    async with wrapped.open(commit) as box:
        assert await box.snapshot() == git.tree(commit)
        await out(box, r"touch big.bin run.bat vendor/sub/x new.out; printf 'a\r\n' >crlf; echo 2 >kept.out")
        await out(
            box, "chmod +x app.txt; ln -s /etc/passwd link; mkdir -p lib/{__pycache__,node_modules} .venv"
        )
        await out(box, "touch lib/__pycache__/a.pyc lib/node_modules/b .venv/c")
        changes = git.changes(commit, await box.snapshot())
        modes = {"app.txt": "100755", "crlf": "100644", "kept.out": "100644", "link": "120000"}
        assert {path: entry.mode for path, entry in changes.items()} == modes
        assert git.blobs([changes["crlf"].id, changes["link"].id]) == [b"a\n", b"/etc/passwd"]
        assert await box.changed() == ["app.txt", "kept.out"]
        await out(box, "rm -r vendor")
        assert "vendor/sub" in git.files(await box.snapshot())


async def test_a_snapshot_takes_nested_repositories_odd_names_and_locked_files(wrapped):
    async with wrapped.open() as box:
        await out(box, "git init -q inner; git init -q lib; mkdir .GIT; touch inner/a .GIT/b; mkfifo pipe")
        await out(box, r"touch -- $'a\nb' $'\xff' ':(top)x' -n '*'; ln -s x .gitmodules")
        await out(
            box, "mkdir shut; mkfifo shut/.git{ignore,attributes}; touch shut/a; chmod 0 shut/a shut lib"
        )
        added = wrapped.git.changes(wrapped.head, await box.snapshot())
        assert set(added) == {"inner/a", "a\nb", "\udcff", ":(top)x", "-n", "*", "shut/a"}


async def test_a_file_that_is_ignored_later_leaves_the_next_snapshot(wrapped):
    async with wrapped.open() as box:
        await out(box, "mkdir dist; touch dist/a")
        assert "dist/a" in wrapped.git.files(await box.snapshot())
        await out(box, "echo dist/ >>.gitignore")
        assert "dist/a" not in wrapped.git.files(await box.snapshot())


async def test_an_edit_that_keeps_size_and_time_is_seen(wrapped):
    async with wrapped.open() as box:
        await out(box, "cp -p app.txt /tmp/was; echo two >app.txt; touch -r /tmp/was app.txt")
        assert wrapped.git.text(await box.snapshot(), "app.txt") == "two\n"
    async with wrapped.open() as box:
        assert await box.read("app.txt") == b"one\n"


async def test_the_hosts_git_runs_nothing_of_the_agents_or_the_users(wrapped, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    config = f'[filter "x"]\nclean = touch {ran}\nsmudge = touch {ran}\n[core]\nautocrlf = true\n'
    for path in (Path.home() / ".gitconfig", wrapped.git.common / "config"):
        with path.open("a") as file:
            file.write(config)
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'filter.x.clean=touch {ran}'")
    async with wrapped.open() as box:
        await out(box, "echo '*.txt filter=x' >lib/.gitattributes; echo b >lib/b.txt; echo two >app.txt")
        await out(box, "rm .git; git init -q; git init -q in")
        await box.write(".git/config", f"{config}fsmonitor = touch {ran}\n".encode())
        tree = await box.snapshot()
        await box.restore(wrapped.head)
        await box.restore(tree)
        assert await box.read("app.txt") == b"two\n"
    assert not ran.exists()


async def test_links_to_the_host_are_never_followed(wrapped, tmp_path):
    (outside := tmp_path / "outside/deep").mkdir(parents=True)
    (outside / "a.txt").write_text("secret")
    swap = f"rm -rf lib; ln -s {outside.parent} lib"
    async with wrapped.open() as box:
        await out(box, f"mv lib real; ln -s {outside.parent} fake")
        moves = "mv -T real lib; mv -T lib real; mv -T fake lib; mv -T lib fake"
        # The loop ends itself: killed, it would leave its last `mv` running.
        await out(box, f"(until [ -e stop ]; do {moves}; done) &")
        for _ in range(20):
            assert wrapped.git.text(await box.snapshot(), "lib/deep/a.txt") != "secret"
        await out(box, f"touch stop; wait; {swap}")
        await box.restore(wrapped.head)
        await out(box, f"grep a lib/deep/a.txt; {swap}; ln -sf {outside}/a.txt .git")
    async with wrapped.open() as box:
        assert await box.read("lib/deep/a.txt") == b"a\n"
    assert (outside / "a.txt").read_text() == "secret"


async def test_restore_drops_edits_by_the_restored_ignore_rules(wrapped):
    async with wrapped.open() as box:
        await out(box, "echo 'x = 1' >m.py")
        tree = await box.snapshot()
        await out(
            box, "echo hidden >.gitignore; echo b >lib/.gitignore; mkdir -p new/er; touch new/er/x hidden"
        )
        await out(box, "touch lib/b build.out; echo 'x = 2' >m.py; python3 -m compileall -q m.py")
        await box.restore(tree)
        assert await box.snapshot() == tree and await box.changed() == []
        assert (
            await out(box, "echo *; python3 -c 'import m; print(m.x)'")
            == "app.txt build.out init.sh lib m.py\n1"
        )


async def test_nothing_of_an_earlier_use_shows(wrapped):
    async with wrapped.open() as box:
        clean = await out(box, LISTING)
        await out(
            box, "git init -q lib; mkdir -p .venv/a empty; touch a.out .venv/a/b ~/.bashrc /tmp/x; mkfifo p"
        )
        await out(
            box, 'python3 -c \'import os\nfor _ in range(1500): os.mkdir("deeper"); os.chdir("deeper")\''
        )
        await out(box, f"touch {box.scratch}/x; chmod 0 .venv/a app.txt ~ /tmp; chmod 2500 lib/deep .")
    async with wrapped.open() as box:
        assert await out(box, f"{LISTING}; ls -A {box.scratch}") == clean
    assert len(list(Path.home().glob(".cache/overnight/sandboxes/*/slot-*/"))) == 1


@pytest.mark.parametrize("seed", range(3))
async def test_random_edits_snapshot_as_git_add_would_and_come_back(wrapped, seed):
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
    commits = [wrapped.head]
    async with wrapped.sandboxes() as pool:
        for _ in range(6):
            async with pool.open(base := choose(commits)) as box:
                for _ in range(2):
                    assert await out(box, by_git.format(base)) == wrapped.git.tree(base)
                    await box.run(
                        ";".join(choose(edits).format(choose(paths), choose(paths)) for _ in range(8)), 20
                    )
                    tree = await box.snapshot()
                    assert tree == await out(box, by_git.format(base))
                    commits.append(wrapped.git.commit(tree, [], "Edited"))
                    await box.restore(wrapped.git.tree(base := choose(commits)))
                    await pool.show([base])


async def test_a_kept_checkout_is_nobody_elses_until_it_is_discarded(wrapped):
    first, second = wrapped.head, wrapped.commit({"app.txt": "two\n"})
    async with wrapped.sandboxes() as pool:
        async with pool.open(first, keep="a") as box:
            await box.write("new", b"mine")
            with pytest.raises(InfrastructureError, match="in use"):
                await pool.open(first, keep="a").__aenter__()
        async with pool.open(first) as box:
            assert await box.snapshot() == wrapped.git.tree(first)
        async with pool.open(second, keep="a") as box:
            assert set(wrapped.git.changes(first, await box.snapshot())) == {"new"}
            assert await box.changed() == ["app.txt"]
        pool.discard("a")
        pool.discard("never kept")
        async with pool.open(first, keep="a") as box:
            assert await box.snapshot() == wrapped.git.tree(first)


async def test_many_at_once_and_cancelled_opens_leave_a_bounded_clean_cache(wrapped):
    async def use(pool, number):
        async with pool.open(wrapped.head, landed=wrapped.head) as box:
            return await out(box, f"echo {number} >>app.txt; sleep 0.2; tail -n +2 app.txt")

    async with wrapped.sandboxes() as pool:
        for delay in range(0, 60, 4):
            task = asyncio.create_task(use(pool, 0))
            await asyncio.sleep(delay / 1000)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
        assert await asyncio.gather(*(use(pool, n) for n in range(12))) == [str(n) for n in range(12)]
    async with wrapped.sandboxes():
        assert len(list(Path.home().glob(".cache/overnight/sandboxes/*/slot-*/"))) <= 8


async def test_the_cache_of_a_repository_that_is_gone_is_removed(wrapped, tmp_path):
    other = Project(tmp_path / "other")
    async with other.open(keep="a", landed=other.head):
        shutil.rmtree(other.root)
    async with wrapped.sandboxes():
        assert os.listdir(Path.home() / ".cache/overnight/sandboxes") == []


async def test_a_new_repository_at_the_same_path_starts_afresh(wrapped):
    async with wrapped.open(wrapped.commit({"old": "old"})):
        shutil.rmtree(wrapped.root)
    async with Project(wrapped.root).open() as box:
        assert await out(box, "echo *") == "app.txt init.sh lib"


async def test_an_empty_tree(wrapped):
    for commit in (wrapped.git.commit(EMPTY_TREE, [], "Empty"),) * 2:
        async with wrapped.open(commit, landed=commit) as box:
            assert (await box.snapshot(), await box.changed()) == (EMPTY_TREE, [])
            await out(box, "git status; git log; touch a")
            assert list(wrapped.git.files(await box.snapshot())) == ["a"]


@pytest.mark.parametrize("how", ["--depth 1 --no-local", "--shared"])
async def test_shallow_and_shared_clones(wrapped, tmp_path, how):
    wrapped.commit({"app.txt": "two\n"})
    wrapped.sh(f"git clone -q {how} . ../clone")
    wrapped.git = Git.find(tmp_path / "clone")
    async with wrapped.open() as box:
        assert await out(box, "git log --format=%s; git status -s") == wrapped.git("log", "--format=%s")


async def test_a_sha256_repository(wrapped, tmp_path):
    project = Project(tmp_path / "modern", "--object-format=sha256")
    async with project.open() as box:
        assert await out(box, "touch a; git status -s") == "?? a"
        assert "a" in project.git.files(await box.snapshot())
