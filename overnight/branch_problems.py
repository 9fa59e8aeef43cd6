"""What a person should know about the work branch and its base, for the summary and for `status`."""

import shlex
from collections.abc import Iterator

from gate.base import base_commit, find_rewrite
from gate.project import Project
from gate.refs import current_name, refs_of
from gate.text import few
from overnight.home import Home


def branch_problems(home: Home) -> Iterator[str]:
    git, branch, base = home.git, home.branch, home.settings.base
    if base and current_name(git, base) != branch:
        if not (commit := base_commit(git, base)):
            yield (
                f"The base branch {base} is gone, so none of your commits are taken in. "
                f"Bring it back, or name another as `base` in overnight.toml on {branch}."
            )
        elif not git.ask("merge-base", home.tip().commit, commit) and not is_stale(home, home.tip().commit):
            mend = "Run `git fetch --unshallow`." if git.shallow else "Check the setting `base`."
            yield f"The base branch {base} shares no history with {branch}, so it is not taken in. {mend}"
    refs = refs_of(git, branch)
    if advice := pushed_before_rewrite(home, "origin"):
        yield advice
    if refs.pending and refs.local and refs.pending.commit != refs.local:
        yield (
            f"{branch} could not be moved, as when your work is in the way. The new commits wait on "
            f"{refs.pending.name}, and the next run delivers them once the way is clear."
        )
        patterns = ("*.lock", "worktrees/*/*.lock", "refs/heads/**/*.lock")
        if locks := sorted(str(path) for pattern in patterns for path in git.common.glob(pattern)):
            yield f"git has left a lock file. If no git command is running, delete {few(locks)}."


def is_stale(home: Home, commit: str) -> bool:
    """Whether this commit of the work branch has commits that a person has removed from the base."""
    base = home.settings.base
    return bool(base and find_rewrite(Project.at(home.git, commit), home.branch, base))


def pushed_before_rewrite(home: Home, remote: str) -> str | None:
    """What to do, if the work branch was rebuilt and this remote still has its old history."""
    git, branch = home.git, home.branch
    pushed = git.resolve(f"refs/remotes/{remote}/{branch}")
    if not pushed or git.contains(home.tip().commit, pushed) or not is_stale(home, pushed):
        return None
    return (
        f"{branch} on {remote} still has commits that were removed from {home.settings.base}. Don't pull it. "
        f"Replace it with `{shlex.join(['git', 'push', '--force-with-lease', remote, branch])}`, "
        "and revoke any secret that those commits held."
    )


def deleted_branch(home: Home) -> Iterator[str]:
    """It holds until a command that writes has made the branch again."""
    refs = refs_of(home.git, home.branch)
    if not refs.local and refs.backup == home.tip().commit:
        yield (
            f"{home.branch} was deleted with work that was not merged, so a run brings it back. "
            "To start over instead, delete it and run `overnight init`."
        )
