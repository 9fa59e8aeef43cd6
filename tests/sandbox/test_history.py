"""What git can read in a sandbox."""

from pathlib import Path

import pytest

from repository.errors import InfrastructureError
from repository.git import Git
from sandbox import history
from tests.sandbox.project import Project, out

pytestmark = pytest.mark.slow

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
    async with confined.open() as sandbox:
        seen = await out(sandbox, EVERYTHING)
        assert "shared-earlier" in seen and "private" not in seen
        assert "-shared-earlier\n+shared-now" in await out(sandbox, "git fsck && git show")


async def test_a_commit_that_was_rewritten_away_is_forgotten(on_bubblewrap):
    start, leaked = on_bubblewrap.head, on_bubblewrap.commit({"key": "private-key"})
    async with on_bubblewrap.open(landed=leaked) as sandbox:
        assert "private-key" in await out(sandbox, EVERYTHING)
    assert not list(Path.home().rglob("*.pack"))
    on_bubblewrap.sh(f"git reset -q --hard {start}")
    async with on_bubblewrap.open(landed=on_bubblewrap.commit({"key": "none"})) as sandbox:
        assert "private-key" not in await out(sandbox, EVERYTHING)


async def test_a_long_history_is_cut_off_and_a_long_night_is_packed_together(on_bubblewrap, monkeypatch):
    monkeypatch.setattr(history, "MAX_DEPTH", 3)
    monkeypatch.setattr(history, "MAX_PACKS", 3)
    for number in range(6):
        on_bubblewrap.commit({"app.txt": f"{number}\n"})
    async with on_bubblewrap.sandboxes() as pool:
        for number in range(6):
            async with pool.open(on_bubblewrap.commit({"new.txt": f"{number}\n"})) as sandbox:
                assert await out(sandbox, "git fsck && git log -p | grep -c ^commit") == str(4 + number)
                assert int(await out(sandbox, "ls /sandbox/objects/pack/*.pack | wc -l")) <= 3


@pytest.mark.parametrize(("lacking", "commits"), [("blob:none", "3"), ("tree:0", "1")])
async def test_a_partial_clone_shows_what_it_has(on_bubblewrap, tmp_path, lacking, commits):
    on_bubblewrap.commit({"lib/deep/a.txt": "two\n"})
    on_bubblewrap.commit({"lib/deep/a.txt": "three\n"})
    on_bubblewrap.sh("git config uploadpack.allowFilter true")
    on_bubblewrap.sh(f'git clone -q --filter={lacking} "file://$PWD" "{tmp_path}/a:b"')
    on_bubblewrap.git = Git.find(tmp_path / "a:b")
    async with on_bubblewrap.sandboxes() as pool:
        async with pool.open(on_bubblewrap.head) as sandbox:
            assert await out(sandbox, "git rev-list --count HEAD") == commits
            assert "-three\n+four" in await out(sandbox, "echo four >lib/deep/a.txt; git diff")
        async with pool.open(on_bubblewrap.git.resolve("HEAD~")) as sandbox:
            assert "-two\n+four" in await out(sandbox, "git log >&2; echo four >lib/deep/a.txt; git diff")


async def test_commits_from_beyond_a_cut_are_copied_when_they_are_opened(on_bubblewrap, monkeypatch):
    monkeypatch.setattr(history, "MAX_DEPTH", 2)
    git, commits = (
        on_bubblewrap.git,
        [on_bubblewrap.commit({"app.txt": f"{number}\n"}) for number in range(9)],
    )
    fork = git.commit(git.edit(commits[4], {"new": "1"}), [commits[4]], "A fork")
    async with on_bubblewrap.sandboxes() as pool:
        for commit in (commits[8], commits[7], fork, commits[0]):
            async with pool.open(commit) as sandbox:
                assert "+more" in await out(sandbox, "git log -p && echo more >>app.txt && git diff")


async def test_a_commit_can_be_opened_once_it_has_arrived(on_bubblewrap, tmp_path):
    on_bubblewrap.sh(f'git clone -q . "{tmp_path}/behind"')
    on_bubblewrap.git, source = Git.find(tmp_path / "behind"), on_bubblewrap.git
    ahead = source.commit(source.edit(on_bubblewrap.head, {"new": "1"}), [on_bubblewrap.head], "Ahead")
    source("update-ref", "refs/heads/main", ahead)
    async with on_bubblewrap.sandboxes() as pool:
        with pytest.raises(InfrastructureError):
            async with pool.open(ahead):
                pass
        on_bubblewrap.git("fetch", "-q")
        async with pool.open(ahead) as sandbox:
            assert await out(sandbox, "git log --format=%s") == "Ahead\nWork"


async def test_a_replaced_commit_is_opened_as_it_is(on_bubblewrap):
    first = on_bubblewrap.head
    on_bubblewrap.git(
        "replace", first, on_bubblewrap.git.commit(on_bubblewrap.git.edit(first, {"x": "1"}), [], "Another")
    )
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, "ls; git status -s") == "app.txt\ninit.sh\nlib"


async def test_a_repository_may_name_its_objects_by_sha256(on_bubblewrap, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_PACKS", 0)
    other = Project(tmp_path / "other", "--object-format=sha256")
    async with other.open(
        other.git.commit(other.git.edit(other.head, {"a": "1"}), [other.head], "A")
    ) as sandbox:
        assert await out(sandbox, "git log --format=%s") == "A\nWork"
