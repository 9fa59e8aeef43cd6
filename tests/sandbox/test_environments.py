"""A cached environment saves work, and never holds older code or a dropped dependency."""

import asyncio
from pathlib import Path

import pytest

from tests.sandbox.project import fails, out

pytestmark = pytest.mark.slow

INSTALL = """
[ -d .venv ] || { echo installing; mkdir -p .venv ~/.cache/pip; cp requirements.txt .venv/got; }
touch made-each-time.out
[ -d ~/data ] || mkdir -m 700 ~/data
[ -e ~/.cache/pip/wheel ] || { echo downloading; touch ~/.cache/pip/wheel; }
[ -d web/node_modules ] || { mkdir web/node_modules; ln -s ../../lib web/node_modules/lib; }
"""
FILES = {"init.sh": INSTALL, "requirements.txt": "flask\n", "web/package.json": "{}"}


async def setup_says(project, commit, landed, command=":"):
    async with project.open(commit, landed=landed) as sandbox:
        result = await sandbox.setup()
        assert result.ok, result
        return (result.output + await out(sandbox, command)).split()


def cached():
    return list(Path.home().glob(".cache/overnight/sandboxes/*/env-*/"))


async def test_it_is_reused_and_an_agents_changes_do_not_flow_back(confined):
    landed = confined.commit(FILES)
    candidate = confined.commit({"app.txt": "two"})
    spoil = "echo xxxxx >.venv/got; touch .venv/extra ~/extra; rm -r web/node_modules"
    spoil += "; ln -s /tmp web/node_modules"
    assert await setup_says(confined, landed, landed, spoil) == []
    look = "cat .venv/got; ls .venv; ls ~; stat -c %a ~/data; ls web/node_modules/lib"
    assert await setup_says(confined, candidate, landed, look) == ["flask", "got", "data", "700", "deep"]
    assert await setup_says(confined, candidate, None) == ["installing", "downloading"]


async def test_an_unconfined_sandbox_reuses_only_downloads(project):
    project.settings["sandbox"] = "worktree"
    landed = project.commit(FILES)
    assert await setup_says(project, landed, landed) == ["installing"]


async def test_other_manifests_get_only_the_downloads(on_bubblewrap):
    landed = on_bubblewrap.commit(FILES)
    await setup_says(on_bubblewrap, landed, landed)
    candidate = on_bubblewrap.commit({"requirements.txt": ""})
    assert await setup_says(on_bubblewrap, candidate, landed, "cat .venv/got") == ["installing"]
    assert len(cached()) == 1


@pytest.mark.parametrize(
    "script, built",
    [
        ("[ -d build ] || { mkdir build; cp app.txt build; }", "build/app.txt"),
        ("[ -d .venv ] || { mkdir .venv; tr x y <app.txt >.venv/app; }", ".venv/app"),
        ("[ -d node_modules ] || { mkdir node_modules; ln app.txt node_modules; }", "node_modules/app.txt"),
        ("[ -d .venv ] || { mkdir .venv; git show HEAD:app.txt >.venv/app; }", ".venv/app"),
        ("[ -e ~/app ] || cp app.txt ~/app", "~/app"),
        ("[ -d .venv ] || { mkdir .venv; ln -s app.txt made; }", "made"),
        ("mkdir -p target; cp -u app.txt target", "target/app.txt"),
    ],
)
async def test_a_guarded_build_is_made_from_the_candidate(on_bubblewrap, script, built):
    landed = on_bubblewrap.commit({"init.sh": script})
    candidate = on_bubblewrap.commit({"app.txt": "two\n"})
    assert await setup_says(on_bubblewrap, landed, landed, f"cat {built}") == ["one"]
    assert await setup_says(on_bubblewrap, candidate, landed, f"cat {built}") == ["two"]


async def test_an_installed_copy_of_a_project_without_code_is_not_cached(on_bubblewrap):
    info = ".venv/lib/python3/site-packages/app.dist-info"
    install = f"""mkdir -p {info}; echo '{{"dir_info": {{}}}}' >{info}/direct_url.json"""
    script = f"[ -d .venv ] || {{ echo installing; {install}; }}"
    landed = on_bubblewrap.commit({"init.sh": script})
    assert await setup_says(on_bubblewrap, landed, landed) == ["installing"]


async def test_the_cache_does_not_hide_that_init_changes_a_tracked_file(on_bubblewrap):
    landed = on_bubblewrap.commit(
        {"init.sh": "[ -d .venv ] || { mkdir .venv; echo 2 >uv.lock; }", "uv.lock": "1"}
    )
    async with on_bubblewrap.open(landed=landed) as sandbox:
        await sandbox.setup()
        assert await sandbox.changed() == ["uv.lock"]


async def test_no_stale_bytecode_runs(on_bubblewrap):
    landed = on_bubblewrap.commit({"init.sh": "python3 -m compileall -q m.py", "m.py": "print(1)"})
    candidate = on_bubblewrap.commit({"init.sh": "", "m.py": "print(2)"})
    assert await setup_says(on_bubblewrap, landed, landed, "python3 -c 'import m'") == ["1"]
    again = "python3 -c 'import m'; echo 'print(3)' >m.py; python3 -c 'import m'"
    assert await setup_says(on_bubblewrap, candidate, landed, again) == ["2", "3"]


async def test_a_failed_build_is_not_cached_and_the_caller_sees_the_failure(on_bubblewrap):
    landed = on_bubblewrap.commit({"init.sh": "mkdir .venv; exit 5"})
    async with on_bubblewrap.open(landed=landed) as sandbox:
        assert await fails(sandbox, "ls .venv") and (await sandbox.setup()).status == 5
    assert cached() == []


async def test_sandboxes_that_open_together_share_one_build(on_bubblewrap):
    landed = on_bubblewrap.commit({"init.sh": "[ -d .venv ] || { mkdir .venv; date +%N >.venv/made; }"})
    made = await asyncio.gather(
        *(setup_says(on_bubblewrap, landed, landed, "cat .venv/made") for _ in range(4))
    )
    assert made == [made[0]] * 4


async def test_the_cache_is_bounded(on_bubblewrap):
    on_bubblewrap.settings["cache_gb"] = 2500 / 2**30
    for size in (1000, 1001, 1002, 9000):
        landed = on_bubblewrap.commit({"init.sh": f"mkdir -p .venv; head -c {size} /dev/zero >.venv/x"})
        await setup_says(on_bubblewrap, landed, landed)
    assert sorted(path.stat().st_size for env in cached() for path in env.glob("repo/.venv/x")) == [
        1001,
        1002,
    ]


async def test_setup_prefers_overnights_own_script(on_bubblewrap):
    script = "[ -d .venv ] && echo cached || mkdir .venv\n"
    landed = on_bubblewrap.commit({"init.sh": "exit 1\n", "init.overnight.sh": script})
    async with on_bubblewrap.open(landed=landed) as sandbox:
        assert (await sandbox.setup()).output == "cached\n"


async def test_a_build_is_seen_to_read_code_that_an_earlier_sandbox_has_read(on_bubblewrap):
    landed = on_bubblewrap.commit({"init.sh": "[ -d .venv ] || { mkdir .venv; cp app.txt .venv; }"})
    candidate = on_bubblewrap.commit({"app.txt": "two\n"})
    assert await setup_says(on_bubblewrap, landed, None, "cat app.txt") == ["one"]
    assert await setup_says(on_bubblewrap, landed, landed, "cat .venv/app.txt") == ["one"]
    assert await setup_says(on_bubblewrap, candidate, landed, "cat .venv/app.txt") == ["two"]


async def test_a_build_does_not_make_the_next_sandbox_write_every_file_anew(on_bubblewrap):
    landed = on_bubblewrap.commit(FILES)
    before = await setup_says(on_bubblewrap, landed, None, "stat -c %z app.txt")
    assert await setup_says(on_bubblewrap, landed, landed, "stat -c %z app.txt") == before[-3:]


async def test_files_that_an_earlier_commit_tracked_in_the_environment_stay_installed(on_bubblewrap):
    script = "[ -d .venv ] || { mkdir .venv; echo 1 >.venv/tool; }\n"
    git, base = on_bubblewrap.git, on_bubblewrap.commit({"init.sh": script})
    careless = git.commit(git.edit(base, {".venv/tool": "1\n"}), [base], "With its environment")
    async with on_bubblewrap.sandboxes() as pool:
        for commit in (careless, base, base):
            async with pool.open(commit, landed=base) as sandbox:
                assert await out(sandbox, "cat .venv/tool") == "1"
