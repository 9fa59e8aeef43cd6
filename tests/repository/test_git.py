"""`Git` on real repositories: reading objects, trailers and remotes, and the processes behind them."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from repository.branch import Branch
from repository.change import Change
from repository.disk import save
from repository.errors import InfrastructureError
from repository.git import Git, PushRejected
from repository.layout import WITHOUT_LOCK_FILES, is_lock_file
from repository.process import run_process
from repository.secrets import Secrets, known_values
from repository.snapshot import Snapshot

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def create(folder, *options):
    folder.mkdir()
    git = Git(folder, folder / ".git")
    git("init", "--quiet", "--initial-branch=main", *options)
    return git


def commit(git, files, message="Change"):
    parent = git.resolve("main")
    made = git.commit(git.edit(parent or git("mktree"), files), [parent] if parent else [], message)
    git("update-ref", "refs/heads/main", made)
    return made


def wait_until_ended(pid):
    """A process that has ended may stay a zombie. pytest's timeout ends the wait if it never ends."""
    while state := subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip():
        if state.startswith(b"Z"):
            return
        time.sleep(0.02)


@pytest.fixture
def git(tmp_path):
    return create(tmp_path / "$HOME café")


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_objects_are_read_while_the_repository_changes(tmp_path, algorithm):
    git = create(tmp_path / "repo", f"--object-format={algorithm}")
    first = commit(git, {"a b": "1", "caf\udce9": "2", "empty": ""})
    names = ["main:a b", "main:caf\udce9", "main:empty", "main:no such", "main:", "", "main:new"]
    assert git.blobs(names) == [b"1", b"2", b"", None, None, None, None]
    git("gc", "--quiet", "--prune=now")
    commit(git, {"new": "3"})
    assert git.text("main", "new") == "3"
    commit(git, {"new": "4"})
    git("gc", "--quiet", "--prune=now")
    assert (git.text("main", "new"), git.text(first, "a b")) == ("4", "1")
    assert git.tree("main") == git("rev-parse", "main^{tree}")
    assert git.log("main")[-1].id == first


def test_threads_get_their_own_objects(git):
    files = {f"file{number}": f"{number}\n" * number * 500 for number in range(40)}
    tip = commit(git, files)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda path: git.text(tip, path), [*files] * 5)) == [*files.values()] * 5


def test_a_reader_that_was_killed_is_started_again(git):
    tip = commit(git, {"a": "1"})
    reader = git._runner.cat_file_all.proc
    reader.kill()
    reader.wait()
    assert git.text(tip, "a") == "1"


def test_a_reader_that_hangs_is_killed(git):
    tip = commit(git, {"a": "1"})
    os.kill(git._runner.cat_file_all.pid, signal.SIGSTOP)
    with pytest.raises(InfrastructureError, match="no answer"):
        git._runner.read_objects([tip], timeout=0.05)
    assert git.text(tip, "a") == "1"


def test_the_reader_ends_when_overnight_is_killed(git):
    commit(git, {"a": "1"})
    script = (
        "import os, pathlib, sys; from repository.git import Git\n"
        "git = Git.find(pathlib.Path(sys.argv[1])); git.tree('main')\n"
        "print(git._runner.cat_file_all.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script, git.root], capture_output=True)
    assert done.returncode == -signal.SIGKILL
    wait_until_ended(int(done.stdout))


def test_a_failure_to_read_is_not_taken_for_a_missing_file(tmp_path):
    with pytest.raises(InfrastructureError, match="not a git repository"):
        Git(tmp_path, tmp_path).text("main", "a")


def test_a_partial_clone_fetches_what_is_read(git, tmp_path):
    commit(git, {"a": "1"})
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "--quiet", "--no-checkout", "--filter=blob:none", git.root.as_uri(), str(tmp_path / "clone"))
    clone = Git.find(tmp_path / "clone")
    assert clone.partial and clone.text("main", "a") == "1"


def test_variables_of_a_hook_do_not_point_git_elsewhere(git, tmp_path, monkeypatch):
    commit(git, {"a": "1"})
    other = create(tmp_path / "other")
    monkeypatch.setenv("GIT_DIR", str(other.common))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other.common / "objects"))
    assert Git.find(git.root).text("main", "a") == "1"


def test_git_never_runs_in_the_current_folder_instead_of_a_deleted_one(git, tmp_path, monkeypatch):
    monkeypatch.chdir(git.root)
    with pytest.raises(InfrastructureError, match="did not start"):
        Git(tmp_path / "gone", tmp_path / "gone")("rev-parse", "--git-dir")


def test_a_timeout_kills_what_git_started(git):
    done = git.attempt("-c", "alias.hang=!sleep 600 & echo $! > pid; wait", "hang", timeout=0.5)
    assert done.returncode and b"no answer" in done.stderr
    if (pid := git.root / "pid").exists() and pid.read_text():
        wait_until_ended(int(pid.read_text()))


def test_a_program_is_killed_at_its_timeout():
    assert run_process(["cat"], input=b"in", timeout=60).stdout == b"in"
    with pytest.raises(subprocess.TimeoutExpired):
        run_process(["sh", "-c", "sleep 600 & wait"], timeout=0.1)


def test_the_log_gives_each_commit_its_trailers(git):
    git("config", "trailer.separators", "#")
    first = commit(git, {"a": "1"}, "One\n\nFeature: in the body\nand more.\n\nThe end.\n")
    commit(git, {"b": "2"}, "Two\n\nFeature: F002\nAmends: F001\namends: F000:\n  folded\n")
    two, one = git.log("main")
    assert (one.subject, one.parents, one.trailers) == ("One", [], {})
    assert (two.parents, two.trailer("Feature")) == ([first], ["F002"])
    assert two.trailer("Amends") == ["F001", "F000: folded"]
    assert git.log("main", paths=["a"]) == [one] and git.log("main..main") == []


def test_a_push_goes_to_the_branchs_remote_and_is_never_forced(git, tmp_path):
    first, second = commit(git, {"a": "1"}), commit(git, {"a": "2"})
    assert git.push_remote("main") is None
    for name, chosen in (("fork", "fork"), ("origin", "origin")):
        git("remote", "add", name, str(create(tmp_path / name, "--bare").root))
        assert git.push_remote("main") == chosen
    git("config", "branch.main.pushRemote", "fork")
    git.push(git.push_remote("main"), f"{second}:refs/heads/main")
    with pytest.raises(PushRejected):
        git.push("fork", f"{first}:refs/heads/main")
    assert Git(tmp_path / "fork", tmp_path / "fork").refs() == {"refs/heads/main": second}


def test_the_pathspecs_and_the_rule_agree_on_lock_files(git):
    locks = ["uv.lock", "web/package-lock.json", "a/b/go.sum", "pnpm-lock.yaml", ".terraform.lock.hcl"]
    code = ["file-lock.ts", "lock.py", "a.lock/main.py", "clock.json"]
    tip = commit(git, dict.fromkeys([*locks, *code], "x"))
    shown = git.fields("diff-tree", "-r", "-z", "--name-only", git("mktree"), tip, "--", *WITHOUT_LOCK_FILES)
    assert sorted(shown) == sorted(code)
    assert list(filter(is_lock_file, [*locks, *code])) == locks


def test_snapshots_are_shared_within_one_git_only(git):
    tip = commit(git, {"a": "1"})
    assert Snapshot.at(git, tip) is Snapshot.at(git, tip)
    assert Snapshot.at(Git.find(git.root), tip) is not Snapshot.at(git, tip)


def test_help_does_not_import_gitpython():
    script = "import sys, overnight.cli, repository.git; sys.exit('git' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0


def test_only_values_that_the_person_committed_are_no_secrets(git):
    early, late, leaked = "plum-tree-41", "plum-tree-42", "plum-tree-43"
    commit(git, {".env.example": early})
    records = {"overnight.toml": "", "features.json": '{"features": []}', "progress.txt": "1"}
    commit(git, records | {"app": f"token = {leaked}\n", "copy": early})
    commit(git, {"app": None, "moved": f"TOKEN = {leaked}\n", "settings": late})
    commit(git, {"progress.txt": "2", "other": late})
    assert known_values(git.root, [early, late, leaked]) == [leaked]


def test_threads_that_share_a_branch_lose_no_commit(git):
    commit(git, {"a": "1"})
    git("symbolic-ref", "HEAD", "refs/heads/elsewhere")
    branch = Branch(git, "main", Secrets(["plum-tree-42"]))

    def land(number):
        branch.record(lambda tip: Change(f"Add {number}", files={f"file{number}": "plum-tree-42"}))
        save(git.state / "note", str(number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(land, range(8)))
    assert [branch.tip().text(f"file{number}") for number in range(8)] == ["[redacted]"] * 8
    assert len(git.log("main")) == 9 and not branch.waiting
