"""What a person removes from the base by rewriting it reaches no model and no remote."""

import shutil

import pytest

from tests.existing import WORK, existing, subjects
from tests.model_server import say
from tests.running import meanwhile
from tests.toy import bash, feature, reject, write

VALUE = "Zq8xW2mK9vB4nT7cR1pL"
LEAK = {"deploy.cfg": f"target {VALUE}\n", "news": "Good.\n"}
LOOK = bash("cat deploy.cfg; git cat-file --batch-all-objects --batch | grep -a ^target")


def history(world, *revisions):
    return world.git("log", "-p", "-m", *revisions)


def sent(world):
    return repr([request.body for request in world.server.requests])


def amend(world):
    world.git("rm", "-q", "deploy.cfg")
    world.git("commit", "-q", "--amend", "--no-edit")


def filter_branch(world):
    world.env["FILTER_BRANCH_SQUELCH_WARNING"] = "1"
    world.git("filter-branch", "--index-filter", "git rm -q --cached --ignore-unmatch deploy.cfg", "main")
    world.git("update-ref", "-d", "refs/original/refs/heads/main")


def forget(world):
    """Leave only what the history itself tells, as in a clone or after an older version."""
    shutil.rmtree(world.repo / ".git/logs")
    (world.repo / ".git/overnight/base").unlink(missing_ok=True)


def with_origin(world):
    world.git("init", "-q", "--bare", str(world.folder / "origin"))
    world.git("remote", "add", "origin", str(world.folder / "origin"))
    return world


def taken_in(world):
    """F001 has landed on top of the commit that the person will regret."""
    with_origin(existing(world)).init(feature(1), feature(2)).commit(LEAK)
    world.run("--sessions", "1")
    return world


def assert_clean_night(world, *arguments):
    world.server.requests.clear()
    world.model.on("Execute F002", [LOOK, write("app/f002", "2\n")])
    done = world.run(*arguments)
    assert VALUE not in history(world, "--all") + sent(world)
    assert (world.passing(WORK), world.trailers("Feature", WORK)) == (["F001", "F002"], ["F001", "F002"])
    assert "Reopen" not in done.out and "was rebuilt" in done.out
    assert world.git("merge-base", "main", WORK) == world.git("rev-parse", "main")


@pytest.mark.parametrize("how", [amend, filter_branch, lambda world: world.git("reset", "--hard", "HEAD^")])
def test_a_removed_commit_is_neither_sent_nor_pushed_even_without_a_reflog(world, how):
    how(taken_in(world))
    forget(world)
    assert_clean_night(world, "--push")
    assert world.git("rev-parse", f"origin/{WORK}") == world.git("rev-parse", WORK)


def test_a_rewritten_root_keeps_the_person_s_own_commits_and_drops_copies_and_quotes(world):
    existing(world, LEAK).init(feature(1), feature(2))
    copying = bash("cp deploy.cfg copy.cfg") + write("app/f001", "1\n")
    world.model.on("Execute F001", [copying, say(f"It deploys to {VALUE}.")])
    world.run("--sessions", "1")
    assert VALUE in world.read("progress.txt", WORK)
    world.git("switch", "-q", WORK)
    world.commit({"mine": "mine\n"}, "Mine")
    world.git("switch", "-q", "main")
    amend(world)
    forget(world)
    assert_clean_night(world)
    assert world.git("log", "-1", "--format=%an %s", WORK, "--", "mine") == "Person Mine"


@pytest.mark.parametrize("merge", ["--ff-only", "--no-ff", "--squash"])
def test_a_base_that_was_rewritten_after_the_work_was_merged(world, merge):
    world.model.on("Execute F001", [write("app/f001", "1\n") + write("app/extra", "unwanted\n")])
    existing(world).init(feature(1), feature(2)).run("--sessions", "1")
    world.git("merge", merge, "--no-edit", WORK)
    world.git("commit", "-qm", "Squashed", check=False)
    world.commit({"app/extra": None})
    world.commit(LEAK)
    world.run("--feature", "F001")
    amend(world)
    shutil.rmtree(world.repo / ".git/logs")
    assert_clean_night(world)
    assert "app/extra" not in world.git("ls-tree", "-r", "--name-only", WORK)


def test_a_rewrite_during_the_run(world):
    with_origin(existing(world)).init(feature(1), feature(2)).commit(LEAK)
    meanwhile(world, lambda: amend(world))
    assert_clean_night(world, "--push")


def test_an_earlier_attempt_on_the_removed_commit_is_not_shown(world):
    taken_in(world).model.on("Review F002", reject("No."))
    world.run("--sessions", "1", status=3)
    assert world.git("for-each-ref", "refs/overnight/attempts")
    world.model.on("Review F002", None)
    amend(world)
    assert_clean_night(world)


def test_old_history_that_was_pushed_is_named_and_never_forced(world):
    taken_in(world).git("push", "-q", "origin", "main", WORK)
    old = world.git("ls-remote", "origin")
    amend(world)
    advice = f"git push --force-with-lease origin {WORK}"
    assert advice in world.run("--push", status=3).out
    assert (world.git("ls-remote", "origin"), VALUE in history(world, WORK)) == (old, False)
    world.git(*advice.split()[1:])
    assert advice not in world.run("--push").out


def test_a_checked_out_work_branch_keeps_the_person_s_files_and_is_not_pushed_meanwhile(world):
    amend(taken_in(world))
    world.commit({".gitignore": "deploy.cfg\n", "news": "Better.\n"})
    world.git("switch", "-q", WORK)
    world.write({"news": "Unsaved.\n", "README.md": "Unsaved too.\n"})

    out = world.run("--push", status=3).out
    assert "pass on overnight/pending" in out and world.git("ls-remote", "origin") == ""
    assert (world.repo / "news").read_text() == "Unsaved.\n"
    assert VALUE not in history(world, "overnight/pending")

    world.git("checkout", "news")
    world.commit({"mine": "mine\n"})
    world.run("--push")
    assert VALUE not in history(world, "--all")
    assert (world.trailers("Feature"), world.read("mine")) == (["F001", "F002"], "mine")
    assert world.git("status", "--porcelain") == "M README.md"
    assert VALUE in (world.repo / "deploy.cfg").read_text()


def test_replan_rebuilds_before_it_asks_the_model(world):
    amend(taken_in(world))
    (world.folder / "spec.md").write_text("Keep numbers in files, and more.")
    world.server.requests.clear()
    world.server.script = lambda request: say("Nothing changes.") if request.step else LOOK
    world.overnight("replan", "--yes")
    assert world.server.requests and VALUE not in history(world, WORK) + sent(world)


def rebase_merge(world):
    world.commit({"later": "later\n"})
    world.git("switch", "-qc", "copy", WORK)
    world.git("rebase", "main")
    world.git("branch", "-M", "main")


def undone_merge(world):
    world.git("merge", WORK)
    world.git("reset", "--hard", "ORIG_HEAD")


def behind_its_remote(world):
    world.git("push", "-q", "origin", "main")
    world.git("reset", "--hard", "HEAD^")
    forget(world)


def other_base(world):
    world.git("branch", "stable", "main^")
    world.env["OVERNIGHT_BASE"] = "stable"


@pytest.mark.parametrize("action", [rebase_merge, undone_merge, behind_its_remote, other_base])
def test_what_is_no_rewrite_rebuilds_nothing(world, action):
    before = taken_in(world).git("rev-parse", WORK)
    action(world)
    world.run()
    assert (world.git("merge-base", WORK, before), subjects(world, 1, WORK)) == (before, ["F002: Number 2"])
