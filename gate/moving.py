"""Fast-forwarding a ref that a person may have checked out, in full or not at all."""

import json
import os
import re
from pathlib import Path

from sandbox.disk import save
from sandbox.git import Git, decode

UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "rebase-apply")
FAST_FORWARD = (
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false"),
    *("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"),
    "--no-verify-signatures",
)
# What git says when it refuses before it has touched a file.
REFUSED = re.compile(rb"Aborting|index\.lock': File exists|unmerged files|Not possible to fast-forward")
MOVING = "moving.json"
"""Names the fast-forward of a checkout, until it is known to be whole."""


def move(git: Git, ref: str, old: str, new: str) -> bool:
    """False, with nothing changed, if the ref is not at `old` or a person's work is in the way."""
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
    save(git.state / MOVING, json.dumps([str(checkout), old, new]))
    done = there.attempt(*FAST_FORWARD, new, env=git.identity)
    if done.returncode == 0 or REFUSED.search(done.stderr):
        (git.state / MOVING).unlink()
    mend(git)
    return done.returncode == 0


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
    if not os.path.lexists(file):
        return True
    if not blob or not (file.is_symlink() or file.is_file()):
        return False
    held = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
    return there.attempt("cat-file", "--filters", f"--path={path}", blob).stdout.startswith(held)
