"""What people do to a repository between nights loses none of their files and none of the landed work."""

import pytest

from tests.existing import WORK, existing
from tests.repository.test_rewritten_base import with_origin
from tests.toy import feature, write


def half_built(world):
    existing(world).init(feature(1), feature(2)).run("--sessions", "1")
    world.server.requests.clear()
    return world


def test_init_leaves_a_script_and_a_link_where_the_scaffold_has_folders(world):
    (world.folder / "elsewhere").mkdir()
    (world.repo / "docs").symlink_to(world.folder / "elsewhere")
    world.write({"shop": "echo mine\n"})
    world.model.files = {"shop/a": "a\n", "docs/a.md": "a\n"}
    assert "Your own docs, shop stayed" in world.overnight("init", "Keep numbers in files.").err
    world.model.on("Execute", [write("app/f001", "1\n") + write("docs/a.md", "b\n")])

    assert "1 of 1 features pass on overnight/pending" in world.run().out
    assert (world.repo / "shop").read_text() == "echo mine\n"
    assert (world.repo / "docs").is_symlink() and not any((world.folder / "elsewhere").iterdir())

    (world.repo / "docs").unlink()
    assert "1 of 1 features pass on main" in world.run().out
    assert (world.passing(), (world.repo / "shop").read_text()) == (["F001"], "echo mine\n")


def test_init_keeps_what_only_the_index_holds(world):
    world.git("init", "-q", "-b", "main")
    world.write({"AGENTS.md": "Staged.\n", "overnight.toml": "# Ours\n"})
    world.git("add", ".")
    world.write({"AGENTS.md": "Edited.\n"})
    world.init()
    assert (world.read("AGENTS.md", ""), (world.repo / "AGENTS.md").read_text()) == ("Staged.", "Edited.\n")
    assert "# Ours" in world.read("overnight.toml")
    assert world.git("status", "--porcelain") == "MM AGENTS.md"


def test_a_person_s_own_pending_branch_is_left_alone(world):
    world.init().git("switch", "-qc", "overnight/pending")
    world.commit({"mine": "mine\n"})
    mine = world.git("rev-parse", "HEAD")
    world.git("switch", "-q", "main")
    world.write({"app/f001": "in the way\n"})
    assert "wait on overnight-pending" in world.run().out
    world.write({"app/f001": None})
    world.run()
    assert (world.git("rev-parse", "overnight/pending"), world.git("ls-files", "mine")) == (mine, "")
    assert world.passing() == ["F001"]


def test_renamed_branches_are_followed(world):
    half_built(world).git("branch", "-m", "main", "master")
    world.git("branch", "-m", "master", "trunk")
    world.git("branch", "-c", "trunk", "a-copy")
    world.git("branch", "-m", WORK, "nightly")
    world.commit({"news": "new\n"})
    world.run()
    assert (world.read("news", "nightly"), world.trailers("Feature", "nightly")) == ("new", ["F001", "F002"])
    assert not world.git("branch", "--list", WORK)


def expire_reflogs(world):
    world.git("reflog", "expire", "--expire=now", "--all")


def test_a_followed_rename_is_remembered(world):
    half_built(world).git("branch", "-m", "main", "trunk")
    world.git("branch", "-m", WORK, "nightly")
    world.run()
    world.git("branch", "a-copy", "nightly")
    expire_reflogs(world)
    world.commit({"news": "new\n"})
    world.run()
    assert world.read("news", "nightly") == "new"
    world.git("branch", "-D", "nightly", "a-copy")
    assert "nightly was deleted" in world.run().out
    assert (world.passing("nightly"), world.git("branch", "--list", WORK)) == (["F001", "F002"], "")


def test_without_a_reflog_the_only_branch_with_the_work_is_the_work_branch(world):
    half_built(world).git("branch", "-m", WORK, "nightly")
    world.git("branch", "a-copy", "nightly")
    expire_reflogs(world)
    assert f"git branch -m NEW_NAME {WORK}" in world.run(status=2).err
    world.git("branch", "-D", "a-copy")
    world.run()
    assert (world.passing("nightly"), world.git("branch", "--list", WORK)) == (["F001", "F002"], "")


def test_a_branch_that_has_merged_the_work_is_not_taken_for_the_work_branch(world):
    half_built(world).git("merge", "-q", WORK)
    merged = world.git("rev-parse", "HEAD")
    world.git("branch", "-D", WORK)
    world.git("branch", "-m", "main", "trunk")
    expire_reflogs(world)
    assert "The base branch main is gone too" in world.run(status=2).err
    world.git("branch", "main")
    world.run()
    assert (world.passing(WORK), world.git("rev-parse", "trunk")) == (["F001", "F002"], merged)


def test_a_deleted_base_is_named(world):
    half_built(world).git("switch", "-qc", "other")
    world.git("branch", "-D", "main")
    assert "The base branch main is gone" in world.run(status=3).out
    assert "The base branch main is gone" in world.overnight("status").out
    assert world.passing(WORK) == ["F001", "F002"]


def test_a_base_with_another_history_is_named(world):
    half_built(world).git("switch", "-q", "--orphan", "pages")
    world.commit({"index.html": "Hello.\n"})
    assert "shares no history" in world.run(env={"OVERNIGHT_BASE": "pages"}, status=3).out
    assert world.read("README.md", WORK) == "An old project."


def test_a_deleted_work_branch_comes_back_with_its_unmerged_work(world):
    half_built(world).git("branch", "-D", WORK)
    world.git("gc", "-q", "--prune=now")
    assert "was deleted" in world.run().out
    assert (world.trailers("Feature", WORK), world.prompts("Plan F001")) == (["F001", "F002"], [])


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_a_stale_lock_is_named_and_costs_nothing(world, lock):
    world.init().write({f".git/{lock}": ""})
    assert lock in world.run().out
    (world.repo / ".git" / lock).unlink()
    world.run()
    assert (world.trailers("Feature"), world.git("status", "--porcelain")) == (["F001"], "")
    assert len(world.prompts("Plan F001")) == 1


def test_a_moved_repository_finishes_its_paused_session(world):
    world.init().run("--budget", "0.000001", status=3)
    assert any((world.repo / ".git/overnight/sessions").iterdir())
    world.repo = world.repo.rename(world.folder / "moved")
    world.run()
    assert (world.passing(), world.trailers("Attempted")) == (["F001"], [])


def test_a_report_replaces_only_an_earlier_report(world):
    world.init().write({"notes.html": "Mine.\n"})
    assert "not a report" in world.overnight("report", "--out", "notes.html", status=2).err
    assert (world.repo / "notes.html").read_text() == "Mine.\n"
    for _ in range(2):
        world.overnight("report", "--out", "morning.html")


@pytest.mark.parametrize("checked_out", ["main", WORK])
def test_a_value_that_has_become_a_secret_is_not_pushed(world, checked_out):
    value = "Zq8xW2mK9vB4nT7cR1pL"
    world.model.on("Execute", [write("app/f001", "1\n") + write("app/word", f"{value}\n")])
    with_origin(existing(world).init()).run()
    world.git("checkout", checked_out)
    world.write({".env": f"API_TOKEN={value}\n"})
    out = world.run("--push", status=3).out
    assert "holds one of your secrets" in out and value not in out
    assert world.git("ls-remote", "origin") == ""


def test_work_on_the_default_branch_is_pushed_without_a_pull_request(world):
    assert "none is needed" in with_origin(world.init()).run("--pr").out
    assert world.git("rev-parse", "origin/main") == world.git("rev-parse", "main")
