"""Moving a ref that a person may have checked out, in full or not at all."""

import json
import os
import re
import tempfile
from pathlib import Path, PurePosixPath

from repository.disk import save
from repository.git import Git, decode
from repository.layout import SETTINGS

UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply")
FAST_FORWARD = (
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false"),
    *("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"),
    "--no-verify-signatures",
)
REPLACE = ("-c", "submodule.recurse=false", "checkout", "--quiet", "--no-overwrite-ignore", "-B")
# What git says when it refuses before it has touched a file.
REFUSED = re.compile(rb"Aborting|index\.lock': File exists|unmerged files|current index|Not possible to fast")
MOVING = "moving.json"
"""Names the fast-forward of a checkout, until it is known to be whole."""


def move(git: Git, ref: str, old: str, new: str, *, replace: bool = False) -> bool:
    """False, with nothing changed, if the ref is not at `old` or a person's work is in the way.

    It is a fast-forward, unless `new` is to `replace` the ref's history.
    """
    folders = [git.common, *git.common.glob("worktrees/*")]
    rebased = (folder / kind / "head-name" for folder in folders for kind in ("rebase-merge", "rebase-apply"))
    if any(name.exists() and decode(name.read_bytes()).strip() == ref for name in rebased):
        return False
    if not (checkout := checkout_of(git, ref)):
        return git.ask("update-ref", "-m", "overnight", ref, new, old) is not None
    there = Git(checkout, git.common)
    private, head = there("rev-parse", "--absolute-git-dir", "HEAD").rsplit("\n", 1)
    if head != old or any(Path(private, name).exists() for name in UNDER_WAY) or not mend(git):
        return False
    changes = there.changes(old, new)
    # git itself would replace a file or link that stands where it believes a tracked folder to be.
    if {_obstacle(there, path) for path in changes} - {None, *changes}:
        return False
    if (git.common / f"{ref}.lock").exists():  # git would find that out after it has written the files.
        return False
    save(git.state / MOVING, json.dumps([str(checkout), old, new]))
    words = (*REPLACE, ref.removeprefix("refs/heads/")) if replace else FAST_FORWARD
    done = there.attempt(*words, new, env=git.identity)
    if replace and done.returncode == 0:
        _keep_ignored(there, old, [path for path, entry in changes.items() if entry is None])
    if done.returncode == 0 or REFUSED.search(done.stderr):
        (git.state / MOVING).unlink()
    mend(git)
    return done.returncode == 0


def check_out_first(git: Git, parent: str | None, first: str) -> list[str]:
    """Give the checkout a project's first commit. Returns the paths where a person's own files stay."""
    start = parent or git("mktree")
    added = {path: entry for path, entry in git.changes(start, first).items() if entry}
    staged, unstaged = _changed(git, "--cached", start), _changed(git)
    folders = {str(folder) for path in staged for folder in PurePosixPath(path).parents}
    rows, free, left = [], [], []
    for path, entry in added.items():
        file, obstacle = git.root / path, _obstacle(git, path)
        only_in_index = path in staged and path in unstaged
        if not (only_in_index or path in folders or staged & set(map(str, PurePosixPath(path).parents))):
            rows.append(f"{entry.mode} {entry.id}\t{path}\0")
            # The committed settings are the person's own file, added to.
            extended = path == SETTINGS and file.is_file() and not file.is_symlink()
            clean = path in git.files(start) and path not in staged and path not in unstaged
            if not obstacle and (extended or clean or not os.path.lexists(file)):
                free.append(path)
                continue
        if obstacle or not file.is_file() or git("hash-object", "--", path) != entry.id:
            left.append(obstacle or path)
    git("update-index", "-z", "--index-info", input=os.fsencode("".join(rows)))
    git("checkout-index", "--force", "-u", "-z", "--stdin", input=os.fsencode("\0".join(free)))
    return sorted(set(left))


def _changed(git: Git, *words: str) -> set[str]:
    return set(os.fsdecode(git.output("diff", "--name-only", "--no-renames", "-z", *words)).split("\0")[:-1])


def _obstacle(git: Git, path: str) -> str | None:
    """The file or link that stands where this path needs a folder."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        place = git.root / folder
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            return str(folder)
    return None


def _keep_ignored(there: Git, old: str, deleted: list[str]) -> None:
    """Put back the files that a person has taken out of the history and now ignores, such as `.env`."""
    ignored = there.attempt("check-ignore", "-z", "--stdin", input=os.fsencode("\0".join(deleted))).stdout
    paths = os.fsdecode(ignored).split("\0")[:-1]
    if free := [path for path in paths if not (os.path.lexists(there.root / path) or _obstacle(there, path))]:
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            there("read-tree", old, env=index)
            there("checkout-index", "-z", "--stdin", input=os.fsencode("\0".join(free)), env=index)


def checkout_of(git: Git, ref: str) -> Path | None:
    for entry in os.fsdecode(git.output("worktree", "list", "--porcelain", "-z")).split("\0\0"):
        rows = entry.split("\0")
        if f"branch {ref}" in rows and (folder := Path(rows[0].removeprefix("worktree "))).is_dir():
            return folder
    return None


def mend(git: Git) -> bool:
    """Undo a fast-forward that a full disk or a crash cut short. False if that has to wait.

    git leaves the files that it had written, and they would pass for a person's work ever after.
    """
    if not (record := git.state / MOVING).exists():
        return True
    checkout, old, new = json.loads(record.read_bytes())
    there = Git(Path(checkout), git.common)
    torn = there.root.is_dir() and there.resolve("HEAD") == old and git.resolve(f"{new}^{{tree}}")
    if torn and not _roll_back(there, old, new):
        return False
    record.unlink()
    return True


def _roll_back(there: Git, old: str, new: str) -> bool:
    written = [
        path for path, entry in there.changes(old, new).items() if _is_ours(there, path, entry and entry.id)
    ]
    earlier = [path for path in written if path in there.files(old)]
    for path in set(written) - set(earlier):
        if os.path.lexists(there.root / path):
            (there.root / path).unlink()
    steps = (
        (
            written,
            ("--literal-pathspecs", "reset", "-q", old, "--pathspec-from-file=-", "--pathspec-file-nul"),
        ),
        (earlier, ("checkout-index", "--force", "-u", "-z", "--stdin")),
    )
    return not any(
        paths and there.attempt(*words, input=os.fsencode("\0".join(paths))).returncode
        for paths, words in steps
    )


def _is_ours(there: Git, path: str, blob: str | None) -> bool:
    """Whether the file is gone, or holds no more than the start of what git was writing."""
    file = there.root / path
    if _obstacle(there, path):
        return False
    if not os.path.lexists(file):
        return True
    if not blob or not (file.is_symlink() or file.is_file()):
        return False
    held = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
    return there.attempt("cat-file", "--filters", f"--path={path}", blob).stdout.startswith(held)
