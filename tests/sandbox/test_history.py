"""What git can read in a sandbox."""

from pathlib import Path

import pytest

from repository.errors import InfrastructureError
from repository.git import Git
from sandbox import history
from tests.sandbox.project import Project, out

EVERYTHING = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'"


async def test_only_the_history_of_its_commit_can_be_read(confined):
    confined.commit({"app.txt": "shared-earlier\n"})
    confined.commit({"app.txt": "shared-now\n"})
    confined.sh("git config user.name Person; git config user.email person@example.com")
    confined.sh("echo private-stash >.env; git stash -qu; echo private-staged >x; git add x; git rm -qf x")
    confined.sh(
        "git checkout -qb side; echo private-branch >y; git add y; git commit -qm y; git checkout -q main"
    )
    confined.sh("git repack -adkq")
    async with confined.open() as box:
        seen = await out(box, EVERYTHING)
        assert "shared-earlier" in seen and "private" not in seen
        assert "-shared-earlier\n+shared-now" in await out(box, "git fsck && git show")


async def test_a_commit_that_was_rewritten_away_is_forgotten(wrapped):
    start, leaked = wrapped.head, wrapped.commit({"key": "private-key"})
    async with wrapped.open(landed=leaked) as box:
        assert "private-key" in await out(box, EVERYTHING)
    assert not list(Path.home().rglob("*.pack"))
    wrapped.sh(f"git reset -q --hard {start}")
    async with wrapped.open(landed=wrapped.commit({"key": "none"})) as box:
        assert "private-key" not in await out(box, EVERYTHING)


async def test_a_long_history_is_cut_off_and_a_long_night_is_packed_together(wrapped, monkeypatch):
    monkeypatch.setattr(history, "DEPTH", 3)
    monkeypatch.setattr(history, "MOST_PACKS", 3)
    for number in range(6):
        wrapped.commit({"app.txt": f"{number}\n"})
    async with wrapped.sandboxes() as pool:
        for number in range(6):
            async with pool.open(wrapped.commit({"new.txt": f"{number}\n"})) as box:
                assert await out(box, "git fsck && git log -p | grep -c ^commit") == str(4 + number)
                assert int(await out(box, "ls /sandbox/objects/pack/*.pack | wc -l")) <= 3


@pytest.mark.parametrize(("lacking", "commits"), [("blob:none", "3"), ("tree:0", "1")])
async def test_a_partial_clone_shows_what_it_has(wrapped, tmp_path, lacking, commits):
    wrapped.commit({"lib/deep/a.txt": "two\n"})
    wrapped.commit({"lib/deep/a.txt": "three\n"})
    wrapped.sh("git config uploadpack.allowFilter true")
    wrapped.sh(f'git clone -q --filter={lacking} "file://$PWD" "{tmp_path}/a:b"')
    wrapped.git = Git.find(tmp_path / "a:b")
    async with wrapped.sandboxes() as pool:
        async with pool.open(wrapped.head) as box:
            assert await out(box, "git rev-list --count HEAD") == commits
            assert "-three\n+four" in await out(box, "echo four >lib/deep/a.txt; git diff")
        async with pool.open(wrapped.git.resolve("HEAD~")) as box:
            assert "-two\n+four" in await out(box, "git log >&2; echo four >lib/deep/a.txt; git diff")


async def test_commits_from_beyond_a_cut_are_copied_when_they_are_opened(wrapped, monkeypatch):
    monkeypatch.setattr(history, "DEPTH", 2)
    git, commits = wrapped.git, [wrapped.commit({"app.txt": f"{number}\n"}) for number in range(9)]
    fork = git.commit(git.edit(commits[4], {"new": "1"}), [commits[4]], "A fork")
    async with wrapped.sandboxes() as pool:
        for commit in (commits[8], commits[7], fork, commits[0]):
            async with pool.open(commit) as box:
                assert "+more" in await out(box, "git log -p && echo more >>app.txt && git diff")


async def test_a_commit_can_be_opened_once_it_has_arrived(wrapped, tmp_path):
    wrapped.sh(f'git clone -q . "{tmp_path}/behind"')
    wrapped.git, source = Git.find(tmp_path / "behind"), wrapped.git
    ahead = source.commit(source.edit(wrapped.head, {"new": "1"}), [wrapped.head], "Ahead")
    source("update-ref", "refs/heads/main", ahead)
    async with wrapped.sandboxes() as pool:
        with pytest.raises(InfrastructureError):
            async with pool.open(ahead):
                pass
        wrapped.git("fetch", "-q")
        async with pool.open(ahead) as box:
            assert await out(box, "git log --format=%s") == "Ahead\nWork"


async def test_a_replaced_commit_is_opened_as_it_is(wrapped):
    first = wrapped.head
    wrapped.git("replace", first, wrapped.git.commit(wrapped.git.edit(first, {"x": "1"}), [], "Another"))
    async with wrapped.open() as box:
        assert await out(box, "ls; git status -s") == "app.txt\ninit.sh\nlib"


async def test_a_repository_may_name_its_objects_by_sha256(wrapped, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MOST_PACKS", 0)
    other = Project(tmp_path / "other", "--object-format=sha256")
    async with other.open(other.git.commit(other.git.edit(other.head, {"a": "1"}), [other.head], "A")) as box:
        assert await out(box, "git log --format=%s") == "A\nWork"
