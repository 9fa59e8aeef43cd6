"""The refs that say what has landed. Reading them changes nothing."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from repository.disk import save
from repository.git import Git

OWN = "refs/overnight"
"""All of Overnight's own refs are under this one."""
REWRITTEN = "rewritten"
"""The local file that changes whenever commits are taken out of the branch's history. It says why."""
RENAMES = "renames.json"
"""The local file that lists the later names of each renamed branch, oldest first."""
ATTEMPTS = f"{OWN}/attempts"
REPLACED = f"{OWN}/replaced"
"""After a rewrite of the base, this is the old commit of the work branch that the pending one replaces."""
PENDING_BRANCHES = {
    "refs/heads/overnight/pending": f"{OWN}/pending-base",
    "refs/heads/overnight-pending": f"{OWN}/second-pending-base",
}
"""The names for the pending branch, each with the ref that says where it started.

Without that second ref, a branch of such a name is a person's.
"""
RENAME = re.compile(r"refs/heads/(\S+)@\{\d+\} Branch: renamed refs/heads/(\S+) to refs/heads/(\S+)")


@dataclass(frozen=True)
class Pending:
    """Landed commits that the work branch does not have yet."""

    ref: str
    commit: str
    start: str

    @property
    def name(self) -> str:
        return self.ref.removeprefix("refs/heads/")


@dataclass(frozen=True)
class Refs:
    """Where a work branch stands."""

    local: str | None
    remote: str | None
    backup: str | None
    pending: Pending | None
    replaced: str | None

    @property
    def tip(self) -> str | None:
        """The newest landed commit, delivered or pending. A fresh clone may have only the remote's branch."""
        delivered = self.local or self.remote
        if delivered and self.pending:
            return self.pending.commit
        return delivered


def backup_ref(branch: str) -> str:
    """Return the ref that follows the work branch, so that deleting the branch loses no work."""
    return f"{OWN}/landed/{quote(branch, safe='')}"


def refs_of(git: Git, branch: str) -> Refs:
    local, remote, backup = f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", backup_ref(branch)
    wanted = (local, remote, backup, REPLACED, *PENDING_BRANCHES, *PENDING_BRANCHES.values())
    found = git.refs(*wanted)
    pending = (
        Pending(ref, found[ref], found[start])
        for ref, start in PENDING_BRANCHES.items()
        if ref in found and start in found
    )
    return Refs(
        found.get(local), found.get(remote), found.get(backup), next(pending, None), found.get(REPLACED)
    )


def tip_of(git: Git, branch: str) -> str | None:
    return refs_of(git, branch).tip


def current_name(git: Git, branch: str) -> str:
    """Return the name that a branch has now. If it is gone, return the name under which it last had work."""
    if git.resolve(f"refs/heads/{branch}"):
        return branch
    names = [*reversed(_renames(git).get(branch, [])), branch]
    if names[0] != branch and git.resolve(f"refs/heads/{names[0]}"):
        return names[0]
    if renamed := _renamed_in_reflog(git, {names[0], branch}):
        return renamed
    return next((name for name in names[:-1] if git.resolve(backup_ref(name))), branch)


def remember_name(git: Git, branch: str, name: str) -> None:
    """Note the name that a branch has now, because the reflog that tells of a rename expires."""
    renames = _renames(git)
    later = renames.pop(branch, [])
    if name == (later[-1] if later else branch):
        return
    if name != branch:
        renames[branch] = [*later, name]
    with suppress(OSError):  # A repository that can't be written to can still be read.
        save(git.state / RENAMES, json.dumps(renames))


def possible_new_names(git: Git, commit: str) -> list[str]:
    """Return the branches that hold this commit and may have been renamed, though no reflog says so."""
    holders = git("for-each-ref", "--format=%(refname)", f"--contains={commit}", "refs/heads").split()
    return [
        ref.removeprefix("refs/heads/")
        for ref in holders
        # A reflog that goes back to the creation of its branch would show the rename too.
        if ref not in PENDING_BRANCHES
        and not git.ask("log", "--walk-reflogs", "--grep-reflog=^branch: Created", "--format=%H", ref, "--")
    ]


def _renames(git: Git) -> dict[str, list[str]]:
    path = git.state / RENAMES
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}


def _renamed_in_reflog(git: Git, names: set[str]) -> str | None:
    """Return the branch whose reflog says that it once had one of these names."""
    log = git.ask("log", "--walk-reflogs", "--branches", "--grep-reflog=^Branch: renamed", "--format=%gD %gs")
    # With `--branches`, git leaves out the start of each name.
    rows = (f"refs/heads/{row.removeprefix('refs/heads/')}" for row in (log or "").splitlines())
    renames = [found.groups() for row in rows if (found := RENAME.fullmatch(row))]
    # A copy of a branch has its reflog too, but was never renamed to its own name.
    renamed = {holder for holder, _, new in renames if holder == new}
    return next((holder for holder, old, _ in renames if old in names and holder in renamed), None)


def checked_out(git: Git) -> str | None:
    """Return the branch that HEAD is on. git itself would say `heads/main` if there is also a tag `main`."""
    ref = git.ask("symbolic-ref", "--quiet", "HEAD")
    return ref.removeprefix("refs/heads/") if ref else None
