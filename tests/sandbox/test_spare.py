"""While a session is open, the next sandbox is made ready ahead of its use."""

import asyncio
import shutil
from pathlib import Path

from tests.sandbox.project import eventually, out

INIT = "[ -d .venv ] || { mkdir .venv; echo 1 >.venv/tool; }\n"
STATE = "find . ~ /tmp -type f ! -name .git ! -path '/tmp/pytest*' | sort | xargs tail -v; git status -s"


async def spare_of(pool):
    await asyncio.wait_for(asyncio.shield(pool._spare._ready), 60)
    return pool._spare._ready.result()


async def test_it_holds_the_commit_that_is_asked_for_and_nothing_of_its_last_user(confined):
    git, base = confined.git, confined.commit({"init.sh": INIT})
    edits = [
        {"new/file": "1"},
        {"lib/deep/a.txt": None, "lib": "a file now"},
        {"requirements.txt": "another environment"},
        {},
    ]
    commits = [git.commit(git.edit(base, edit), [base], "Candidate") for edit in edits]
    states = []
    async with confined.sandboxes() as pool:
        for commit in commits:
            async with pool.open(commit, landed=base) as box:
                states.append(await out(box, STATE))
        assert pool._spare is None
        async with pool.open(base, landed=base, keep="session"):
            for commit, state in zip(commits, states, strict=True):
                spare = await spare_of(pool)
                async with pool.open(commit, landed=base) as box:
                    assert (await out(box, STATE), await box.changed()) == (state, [])
                    await out(box, "mkdir -p .venv; echo 2 | tee .venv/tool app.txt junk ~/junk /tmp/junk")
                    assert (spare.slot.path / "repo/junk").exists()
        spare = await spare_of(pool)
    assert not spare.channel.open and not list(Path(spare.slot.path, "tmp").iterdir())


async def test_one_that_died_or_whose_commit_is_gone_costs_nothing_but_time(wrapped):
    git, base = wrapped.git, wrapped.head
    async with wrapped.sandboxes() as pool, pool.open(base, landed=base, keep="session"):
        spare = await spare_of(pool)
        await spare.channel.close()
        await eventually(lambda: not spare.channel.open)
        async with pool.open(git.commit(git.edit(base, {"a": "1"}), [base], "Lost"), landed=base) as box:
            assert await out(box, "cat a") == "1"
        async with pool.open(base, landed=base):
            await spare_of(pool)
        wrapped.sh("git gc -q --prune=now")
        async with pool.open(wrapped.commit({"b": "2"}), landed=base) as box:
            assert await out(box, "ls; git status -s") == "app.txt\nb\ninit.sh\nlib"


async def test_files_that_an_earlier_commit_tracked_in_the_environment_stay_installed(wrapped):
    git, base = wrapped.git, wrapped.commit({"init.sh": INIT})
    careless = git.commit(git.edit(base, {".venv/tool": "1\n"}), [base], "With its environment")
    async with wrapped.sandboxes() as pool, pool.open(base, landed=base, keep="session"):
        for commit in (careless, base, base):
            async with pool.open(commit, landed=base) as box:
                assert await out(box, "cat .venv/tool") == "1"


async def test_the_cache_folder_may_be_deleted_while_it_waits(wrapped):
    async with wrapped.sandboxes() as pool:
        async with pool.open(wrapped.head, landed=wrapped.head, keep="session"):
            await spare_of(pool)
        shutil.rmtree(Path.home() / ".cache")
        async with pool.open(wrapped.head) as box:
            assert await out(box, "cat app.txt; git log --format=%s") == "one\nWork"
