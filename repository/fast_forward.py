"""Moving a ref that a person may have checked out, in full or not at all."""

import json
import os
import re
import tempfile
from pathlib import Path, PurePosixPath

from repository.disk import save
from repository.git import Git, TreeEntry, decode
from repository.layout import SETTINGS

OPERATION_MARKERS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply")
FAST_FORWARD = (
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false"),
    *("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"),
    "--no-verify-signatures",
)
REPLACE = ("-c", "submodule.recurse=false", "checkout", "--quiet", "--no-overwrite-ignore", "-B")
CHECK_OUT_PATHS = ("checkout-index", "--force", "-u", "-z", "--stdin")
# git says one of these when it refuses before it has touched a file.
REFUSED = re.compile(rb"Aborting|index\.lock': File exists|unmerged files|current index|Not possible to fast")
MOVING = "moving.json"
"""This local file describes the fast-forward of a checkout until that is known to be complete."""


def move(git: Git, ref: str, old: str, new: str, *, replace: bool = False) -> bool:
    """Fast-forward a ref and its checkout. With `replace`, `new` need not descend from `old`.

    It returns False, with nothing changed, if the ref is not at `old` or a person's work is in the way.
    """
    if _is_being_rebased(git, ref):
        return False
    if not (checkout := checkout_of(git, ref)):
        return git.ask("update-ref", "-m", "overnight", ref, new, old) is not None
    worktree = Git(checkout, git.common)
    git_folder, head = worktree("rev-parse", "--absolute-git-dir", "HEAD").rsplit("\n", 1)
    if head != old or any(Path(git_folder, name).exists() for name in OPERATION_MARKERS) or not recover(git):
        return False
    changes = worktree.changes(old, new)
    # git itself would replace a file or link that stands where it believes a tracked folder to be.
    if {_obstacle(worktree, path) for path in changes} - {None, *changes}:
        return False
    if (git.common / f"{ref}.lock").exists():  # git would find that out after it has written the files.
        return False
    save(git.state / MOVING, json.dumps([str(checkout), old, new]))
    args = (*REPLACE, ref.removeprefix("refs/heads/")) if replace else FAST_FORWARD
    done = worktree.attempt(*args, new, env=git.identity)
    if replace and done.returncode == 0:
        _keep_ignored(worktree, old, [path for path, entry in changes.items() if entry is None])
    if done.returncode == 0 or REFUSED.search(done.stderr):
        (git.state / MOVING).unlink()
    recover(git)
    return done.returncode == 0


def check_out_first(git: Git, parent: str | None, first: str) -> list[str]:
    """Give the checkout a project's first commit. Return the paths where a person's own files stay."""
    start = parent or git("mktree")
    added = {path: entry for path, entry in git.changes(start, first).items() if entry}
    staged, unstaged = _changed(git, "--cached", start), _changed(git)
    folders = {str(folder) for path in staged for folder in PurePosixPath(path).parents}
    index_rows, to_write, kept = [], [], []
    for path, entry in added.items():
        file, obstacle = git.root / path, _obstacle(git, path)
        only_in_index = path in staged and path in unstaged
        under_staged_file = not staged.isdisjoint(map(str, PurePosixPath(path).parents))
        if not (only_in_index or path in folders or under_staged_file):
            index_rows.append(f"{entry.mode} {entry.id}\t{path}\0")
            # The committed settings hold all of the person's own settings file, so they may replace it.
            extended = path == SETTINGS and file.is_file() and not file.is_symlink()
            clean = path in git.files(start) and path not in staged and path not in unstaged
            if not obstacle and (extended or clean or not os.path.lexists(file)):
                to_write.append(path)
                continue
        if obstacle or not file.is_file() or git("hash-object", "--", path) != entry.id:
            kept.append(obstacle or path)
    git("update-index", "-z", "--index-info", input=os.fsencode("".join(index_rows)))
    git(*CHECK_OUT_PATHS, input=os.fsencode("\0".join(to_write)))
    return sorted(set(kept))


def _is_being_rebased(git: Git, ref: str) -> bool:
    folders = [git.common, *git.common.glob("worktrees/*")]
    names = (folder / kind / "head-name" for folder in folders for kind in ("rebase-merge", "rebase-apply"))
    return any(name.exists() and decode(name.read_bytes()).strip() == ref for name in names)


def _changed(git: Git, *args: str) -> set[str]:
    return set(git.fields("diff", "--name-only", "--no-renames", "-z", *args))


def _obstacle(git: Git, path: str) -> str | None:
    """Return the file or link that stands where this path needs a folder."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        place = git.root / folder
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            return str(folder)
    return None


def _keep_ignored(worktree: Git, old: str, deleted: list[str]) -> None:
    """Put back the files that a person has taken out of the history and now ignores, such as `.env`."""
    ignored = worktree.attempt("check-ignore", "-z", "--stdin", input=os.fsencode("\0".join(deleted))).stdout
    paths = os.fsdecode(ignored).split("\0")[:-1]
    if free := [
        path for path in paths if not (os.path.lexists(worktree.root / path) or _obstacle(worktree, path))
    ]:
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            worktree("read-tree", old, env=index)
            worktree("checkout-index", "-z", "--stdin", input=os.fsencode("\0".join(free)), env=index)


def checkout_of(git: Git, ref: str) -> Path | None:
    """Return the worktree in which this branch is checked out, if there is one."""
    for entry in os.fsdecode(git.output("worktree", "list", "--porcelain", "-z")).split("\0\0"):
        rows = entry.split("\0")
        if f"branch {ref}" in rows and (folder := Path(rows[0].removeprefix("worktree "))).is_dir():
            return folder
    return None


def recover(git: Git) -> bool:
    """Undo a fast-forward that a full disk or a crash cut short. Return False if that has to wait.

    git leaves the files that it had written, and they would be taken for a person's work from then on.
    """
    if not (record := git.state / MOVING).exists():
        return True
    checkout, old, new = json.loads(record.read_bytes())
    worktree = Git(Path(checkout), git.common)
    interrupted = (
        worktree.root.is_dir() and worktree.resolve("HEAD") == old and git.resolve(f"{new}^{{tree}}")
    )
    if interrupted and not _roll_back(worktree, old, new):
        return False
    record.unlink()
    return True


def _roll_back(worktree: Git, old: str, new: str) -> bool:
    """Restore the files that the fast-forward had written. Return False if git refuses."""
    written = [
        path
        for path, entry in worktree.changes(old, new).items()
        if _was_written_by_git(worktree, path, entry)
    ]
    earlier = [path for path in written if path in worktree.files(old)]
    for path in set(written) - set(earlier):
        if os.path.lexists(worktree.root / path):
            (worktree.root / path).unlink()
    reset = ("--literal-pathspecs", "reset", "-q", old, "--pathspec-from-file=-", "--pathspec-file-nul")
    for paths, args in ((written, reset), (earlier, CHECK_OUT_PATHS)):
        if paths and worktree.attempt(*args, input=os.fsencode("\0".join(paths))).returncode:
            return False
    return True


def _was_written_by_git(worktree: Git, path: str, entry: TreeEntry | None) -> bool:
    """Whether the file is gone, or holds no more than the start of what git was writing."""
    file = worktree.root / path
    if _obstacle(worktree, path):
        return False
    if not os.path.lexists(file):
        return True
    if not entry or not (file.is_symlink() or file.is_file()):
        return False
    content = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
    return worktree.attempt("cat-file", "--filters", f"--path={path}", entry.id).stdout.startswith(content)
