"""The person's checkout: nothing of theirs is overwritten, and what they discarded stays discarded."""

import pytest

from tests.running import meanwhile

PENDING = "overnight/pending"


def has_pending(world):
    return bool(world.git("branch", "--list", PENDING))


def held_up(world):
    """F001 has landed, and waits because a file of the person's is in its way."""
    world.write({"app/f001": "mine\n"})
    assert PENDING in world.run("--feature", "F001").out
    assert (world.repo / "app/f001").read_text() == "mine\n"
    assert (world.passing(), world.passing(PENDING)) == ([], ["F001"])
    world.write({"app/f001": None})


def test_uncommitted_staged_and_stashed_work_beside_a_landing_stays_as_it_is(project):
    world = project()
    world.write({"progress.txt": "stashed\n"})
    world.git("stash")
    world.write({"AGENTS.md": "edited\n", "staged": "staged\n", "untracked": "new\n"})
    world.git("add", "staged")
    before = world.git("status", "--porcelain"), world.git("stash", "list")
    world.run()
    assert (world.git("status", "--porcelain"), world.git("stash", "list")) == before
    assert world.git("ls-tree", "--name-only", "HEAD", "staged", "untracked", "app") == "app"


@pytest.mark.parametrize("path", ["progress.txt", "app/f001"], ids=["a record", "an ignored file"])
def test_work_in_the_way_holds_up_no_landing_and_the_next_run_delivers_them(project, path):
    world = project(2)
    (world.repo / ".git/info/exclude").write_text("app/\n")
    world.write({path: ""})
    world.run()
    assert ((world.repo / path).read_text(), world.passing(PENDING)) == ("", ["F001", "F002"])
    world.write({path: None})
    world.git("checkout", ".")
    world.run()
    assert (world.passing(), has_pending(world), len(world.server.requests)) == (["F001", "F002"], False, 10)


@pytest.mark.parametrize("where", [["-b", "mine"], ["--detach"]], ids=["another branch", "a detached HEAD"])
def test_work_lands_on_its_branch_whatever_is_checked_out(project, where):
    world = project(2)
    world.run("--sessions", "1")
    world.git("checkout", *where, "HEAD^")
    world.commit({"mine": "mine\n"})
    head = world.git("rev-parse", "HEAD")
    world.run()
    assert (world.git("rev-parse", "HEAD"), world.git("status", "--porcelain")) == (head, "")
    assert (world.trailers("Feature", "main"), len(world.server.requests)) == (["F001", "F002"], 10)


@pytest.mark.parametrize("operation", ["rebase", "merge"])
def test_a_rebase_or_merge_under_way_is_left_alone_and_the_work_follows_it(project, operation):
    world = project()
    world.git("checkout", "-b", "other")
    world.commit({"notes": "theirs\n"})
    world.git("checkout", "main")
    world.commit({"notes": "ours\n"})
    world.git(operation, "other", check=False)
    before = world.git("status"), world.git("rev-parse", "main")

    world.run()

    assert (world.git("status"), world.git("rev-parse", "main")) == before
    world.write({"notes": "both\n"})
    world.git("add", "notes")
    world.git("-c", "core.editor=true", operation, "--continue")
    world.run()
    assert (world.read("notes"), world.trailers("Feature"), len(world.server.requests)) == (
        "both",
        ["F001"],
        5,
    )


def test_a_commit_made_during_the_run_stays_and_the_work_lands_on_top(project):
    world = project()
    meanwhile(world, lambda: world.commit({"notes": "mine\n"}, "Mine"))
    world.run()
    assert world.git("log", "-2", "--format=%s").splitlines() == ["F001: Number 1", "Mine"]
    assert (world.read("notes"), len(world.server.requests)) == ("mine", 5)


def test_a_reset_during_the_run_stays(project):
    world = project()
    world.commit({"regret": "oops\n"})
    meanwhile(world, lambda: world.git("reset", "--hard", "HEAD^"))
    world.run()
    assert (world.git("ls-files", "regret"), world.passing()) == ("", ["F001"])


@pytest.mark.parametrize(
    "undo", [["reset", "--hard", "HEAD^"], ["revert", "--no-edit", "HEAD"]], ids=lambda w: w[0]
)
def test_a_discarded_landing_does_not_come_back_and_its_feature_is_open_again(project, undo):
    world = project(2)
    world.run("--sessions", "1")
    world.git(*undo)
    world.run("--feature", "F002")
    assert (world.git("ls-files", "app"), world.passing()) == ("app/f002", ["F002"])


def test_pending_work_brings_back_nothing_that_was_reset_under_it(project):
    world = project()
    world.commit({"regret": "oops\n"})
    held_up(world)
    world.git("reset", "--hard", "HEAD^")
    world.run()
    assert (world.git("ls-files", "regret"), world.passing(), has_pending(world)) == ("", ["F001"], False)
    assert len(world.server.requests) == 5


def test_pending_work_that_the_person_deleted_stays_deleted(project):
    world = project(2)
    held_up(world)
    world.git("branch", "-D", PENDING)
    world.run("--feature", "F002")
    assert world.trailers("Feature") == ["F002"]


def test_a_branch_that_drifted_into_conflict_keeps_the_person_s_lines_and_is_repaired(project):
    world = project()
    held_up(world)
    world.commit({"app/f001": "mine\n"})
    mine = world.git("rev-parse", "HEAD")
    assert "Reopen F001" in world.run().out
    assert world.git("merge-base", "HEAD", mine) == mine
    assert (world.read("app/f001", "HEAD^"), world.read("app/f001"), has_pending(world)) == (
        "mine",
        "1",
        False,
    )


def test_a_branch_deleted_during_the_run_ends_it_and_the_paid_work_lands_later(project):
    world = project()
    world.git("update-ref", "refs/remotes/origin/main", "HEAD")
    world.git("checkout", "--detach")
    meanwhile(world, lambda: world.git("branch", "-D", "main"))
    assert "The branch main is gone" in world.run(status=2).out
    world.run()
    assert (world.passing("main"), len(world.server.requests)) == (["F001"], 5)


def test_a_list_broken_during_the_run_ends_it_and_the_paid_work_lands_later(project):
    world = project()
    meanwhile(world, lambda: world.commit({"features.json": "{"}))
    done = world.run(status=2)
    assert "features.json" in done.out and "Spent $" in done.out
    world.git("revert", "--no-edit", "HEAD")
    world.run()
    assert (world.passing(), len(world.server.requests)) == (["F001"], 5)


def test_work_for_a_feature_that_was_changed_meanwhile_is_kept_and_does_not_land(project):
    world = project()
    meanwhile(world, lambda: world.edit_feature("F001", test_case="Something else"))
    world.run("--sessions", "1", status=3)
    kept = world.git("for-each-ref", "--format=%(refname)", "refs/overnight/attempts")
    assert (world.passing(), world.read("app/f001", kept)) == ([], "1")
