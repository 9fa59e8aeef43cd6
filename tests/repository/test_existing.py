"""Coming into a repository that has a history, and keeping up with its base branch."""

import json
import os
import shutil
import subprocess

import pytest

from tests.existing import SUITE, WORK, existing, state, subjects
from tests.model_server import call
from tests.toy import Pytest, bash, feature, write


def test_work_lands_on_its_own_branch_and_the_checkout_stays_as_it_is(world):
    existing(world, {"AGENTS.md": "Our rules.\n", ".gitignore": "dist/\n", "lib.txt": "old\n"})
    world.write({"README.md": "Unsaved thoughts.\n", "staged.txt": "x\n", "loose.txt": "y\n"})
    world.git("add", "staged.txt")
    files, _, status = state(world)
    main = world.git("rev-parse", "main")

    world.init(files={"lib.txt": "rewritten\n"}).run()

    assert (state(world)[0], state(world)[2], world.git("rev-parse", "main")) == (files, status, main)
    assert world.passing(WORK) == ["F001"]
    assert world.read("AGENTS.md", WORK) == "Our rules.\n\nCode goes in app/."
    assert world.read(".gitignore", WORK).split() == ["dist/", "build/"]
    assert (world.read("lib.txt", WORK), world.read("README.md", WORK)) == ("old", "An old project.")
    world.overnight("verify")


def test_a_name_that_is_taken_is_left_alone(world):
    theirs = {"init.sh": "exit 1\n", "features.json": "[1]\n", "progress.txt": "a\n", "ai/spec.md": "b\n"}
    existing(world, theirs)
    world.init(files={"init.overnight.sh": "true\n"}).run()
    world.overnight("add", "Another thing")

    assert {path: world.read(path, WORK) + "\n" for path in theirs} == theirs
    listed = json.loads(world.read("features.overnight.json", WORK))["features"]
    assert [each["passes"] for each in listed] == [True, False]
    assert "F001 landed" in world.read("progress.overnight.txt", WORK)
    assert world.read("ai/spec.overnight.md", WORK) == "Keep numbers in files."


def test_a_real_pytest_suite_is_demanded_and_then_guards_what_was_green(world):
    tests = "import lib\n\ndef test_green():\n    assert lib.x == 1\n\ndef test_red():\n    assert False\n"
    existing(world, {"lib.py": "x = 1\n", "checks/test_lib.py": tests})
    suite = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml={report}"
    world.model.on("Initialize", None, call("set_checks", runners=[Pytest.runner], suite=suite))
    world.init(toy=Pytest)
    assert "suite = " in world.read("overnight.toml", WORK)
    world.model.on("Execute", [write("lib.py", "x = 2\n") + write(*Pytest.code("F001"))])
    world.model.on("Verify", write("lib.py", "x = 1\n"))

    world.run()

    [evidence] = world.prompts("Verify F001")
    assert "test_green failed." in evidence
    assert world.passing(WORK) == ["F001"]


def test_a_test_of_the_suite_that_goes_missing_counts_as_broken(world):
    existing(world, {"own/a.sh": "true\n", "own/b.sh": "true\n"}).init(suite=SUITE)
    world.model.on("Execute", [bash("rm own/b.sh") + write("app/f001", "1\n")])
    world.model.on("Verify", write("own/b.sh", "true\n"))
    world.run()
    assert "b did not run" in world.prompts("Verify F001")[0]


def test_settings_written_before_init_are_kept_and_the_base_is_still_taken_in(world):
    existing(world).write(
        {"overnight.toml": 'subject = "feat: {name} ({id})" # Ours\n[checks]\nlint = "true"\n'}
    )
    world.init(lint=["false"])
    world.commit({"news.txt": "new\n"})
    world.run()

    assert subjects(world, 2, WORK) == ["feat: Number 1 (F001)", "Take in main"]
    assert "# Ours" in world.read("overnight.toml", WORK)
    assert world.read("news.txt", WORK) == "new"


def test_where_the_base_changed_the_same_lines_it_wins_and_the_feature_is_repaired(world):
    existing(world).init().run()
    world.commit({"app/f001": "7\n"})
    world.run()
    assert subjects(world, 4, WORK) == [
        "F001: Number 1 (repaired)",
        "Reopen F001",
        "Note what main overruled",
        "Take in main",
    ]


def test_squash_merges_bring_back_nothing_and_lose_nothing(world):
    existing(world).init(feature(1), feature(2), feature(3))
    world.model.on("Execute F001", [write("app/f001", "1\n") + write("app/extra", "unwanted\n")])
    world.run("--sessions", "2")
    world.git("merge", "--squash", f"{WORK}^")
    world.git("commit", "-qm", "Squashed")
    world.commit({"app/extra": None, "progress.txt": world.read("progress.txt") + "\nA remark.\n"})
    world.edit_feature("F003", notes="By hand.")

    world.run()

    assert world.passing(WORK) == world.trailers("Feature", WORK) == ["F001", "F002", "F003"]
    assert "app/extra" not in world.git("ls-tree", "-r", "--name-only", WORK)
    assert world.features(WORK)["F003"]["notes"] == "By hand."
    progress = world.read("progress.txt", WORK)
    assert [progress.count(words) for words in ("F001 landed", "F002 landed", "A remark.")] == [1, 1, 1]

    # Once more, and this time the branch is deleted, as a forge would.
    world.git("merge", "--squash", WORK)
    world.git("commit", "-qm", "Squashed again")
    world.git("branch", "-D", WORK)
    world.overnight("add", "app/f004 holds 4")
    world.run()
    assert world.trailers("Feature", WORK) == ["F004"]
    world.overnight("verify")


def test_submodules_pointers_links_and_modes_survive(world):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    existing(world, {"tool": "true\n", "big.bin": pointer, ".gitattributes": "*.bin filter=lfs -text\n"})
    (world.repo / "tool").chmod(0o755)
    (world.repo / "link").symlink_to("tool")
    world.git("add", "tool", "link")
    world.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    world.git("commit", "-qm", "Odd things")
    world.model.on("Execute", [write("app/f001", "1\n") + write("tool", "true # edited\n")])

    world.init().run()

    kept = ("link", "big.bin", "vendor/lib")
    assert world.git("ls-tree", WORK, *kept) == world.git("ls-tree", "main", *kept)
    assert world.git("ls-tree", WORK, "tool").startswith("100755")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
@pytest.mark.parametrize("passphrase", ["", "a passphrase"])
def test_signing_follows_git_s_settings_and_waits_for_no_prompt(world, passphrase):
    key = world.home / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key], check=True)
    existing(world)
    for name, value in {
        "gpg.format": "ssh",
        "user.signingKey": os.fspath(key),
        "commit.gpgSign": "1",
    }.items():
        world.git("config", name, value)

    done = world.init().run()

    signed = ["gpgsig" in world.git("cat-file", "commit", commit) for commit in (WORK, f"{WORK}^")]
    assert signed == [not passphrase] * 2
    assert ("not signed" in done.out) == bool(passphrase)


@pytest.mark.parametrize(
    "setting",
    [
        'base_url = "{url}"',
        'sandbox = "worktree"',
        'after_run = "touch {mark}"',
        'notify = ["json://127.0.0.1"]',
        'allow_hosts = ["localhost"]',
    ],
)
def test_a_clone_s_settings_can_widen_nothing(world, setting):
    mark = world.folder / "mark"
    text = setting.format(url=world.server.url, mark=mark)
    existing(world).init().git("switch", "-q", WORK)
    world.commit({"overnight.toml": f"{text}\n{world.read('overnight.toml')}"})
    world.git("switch", "-q", "main")

    assert "a repository may not" in world.run(status=2).err
    assert (world.server.requests, mark.exists()) == ([], False)
