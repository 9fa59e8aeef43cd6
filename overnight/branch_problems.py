"""Describes problems with the work branch and its base, for a run's summary and for `status`."""

import shlex
from collections.abc import Iterator

from overnight.workspace import Workspace
from repository.base_branch import base_commit, find_rewrite
from repository.refs import current_name, refs_of
from repository.snapshot import Snapshot
from repository.text import few


def base_problem(workspace: Workspace) -> str | None:
    """Say why the base can't be taken in, if it can't. Only a person can mend that."""
    git, branch, base = workspace.git, workspace.branch, workspace.settings.base
    if not base or current_name(git, base) == branch:
        return None
    if not (commit := base_commit(git, base)):
        return (
            f"The base branch {base} is gone, so none of your commits are taken in. "
            f"Bring it back, or name another as `base` in overnight.toml on {branch}."
        )
    tip = workspace.tip().commit
    if git.ask("merge-base", tip, commit) or is_stale(workspace, tip):
        return None
    mend = "Run `git fetch --unshallow`." if git.shallow else "Check the setting `base`."
    return f"The base branch {base} shares no history with {branch}, so it is not taken in. {mend}"


def branch_problems(workspace: Workspace) -> Iterator[str]:
    git, branch = workspace.git, workspace.branch
    if problem := base_problem(workspace):
        yield problem
    refs = refs_of(git, branch)
    if advice := pushed_before_rewrite(workspace, "origin"):
        yield advice
    if refs.pending and refs.local and refs.pending.commit != refs.local:
        yield (
            f"{branch} could not be moved, as when your work is in the way. The new commits wait on "
            f"{refs.pending.name}, and the next run delivers them once the way is clear."
        )
        patterns = ("*.lock", "worktrees/*/*.lock", "refs/heads/**/*.lock")
        if locks := sorted(str(path) for pattern in patterns for path in git.common.glob(pattern)):
            yield f"git has left a lock file. If no git command is running, delete {few(locks)}."


def is_stale(workspace: Workspace, commit: str) -> bool:
    """Whether this commit of the work branch has commits that a person has removed from the base."""
    base = workspace.settings.base
    return bool(base and find_rewrite(Snapshot.at(workspace.git, commit), workspace.branch, base))


def pushed_before_rewrite(workspace: Workspace, remote: str) -> str | None:
    """Say what to do if the work branch was rebuilt and this remote still has its old history."""
    git, branch = workspace.git, workspace.branch
    pushed = git.resolve(f"refs/remotes/{remote}/{branch}")
    if not pushed or git.contains(workspace.tip().commit, pushed) or not is_stale(workspace, pushed):
        return None
    return (
        f"{branch} on {remote} still has commits that were removed from {workspace.settings.base}. "
        "Don't pull it. "
        f"Replace it with `{shlex.join(['git', 'push', '--force-with-lease', remote, branch])}`, "
        "and revoke any secret that those commits held."
    )


def deleted_branch(workspace: Workspace) -> Iterator[str]:
    """Warn that the work branch was deleted with unmerged work, and has not been restored yet."""
    refs = refs_of(workspace.git, workspace.branch)
    if not refs.local and refs.backup == workspace.tip().commit:
        yield (
            f"{workspace.branch} was deleted with work that was not merged, so a run brings it back. "
            "To start over instead, delete it and run `overnight init`."
        )
