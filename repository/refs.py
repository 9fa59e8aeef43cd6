"""The refs that say what has landed. Reading them changes nothing."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from repository.git import Git

OWN = "refs/overnight"
REWRITTEN = "rewritten"
"""The local file that changes whenever commits are taken out of the branch's history. It says why."""
ATTEMPTS = f"{OWN}/attempts"
REPLACED = f"{OWN}/replaced"
"""The commit of the work branch that what is pending was rebuilt from, and is to replace."""
PENDING_BRANCHES = {
    "refs/heads/overnight/pending": f"{OWN}/pending-base",
    "refs/heads/overnight-pending": f"{OWN}/second-pending-base",
}
"""Each with the ref that says where it started. Without that ref, a branch of this name is a person's."""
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


def backup_ref(branch: str) -> str:
    """It follows the work branch, so that deleting the branch loses no landed work."""
    return f"{OWN}/landed/{quote(branch, safe='')}"


def refs_of(git: Git, branch: str) -> Refs:
    local, remote, backup = f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", backup_ref(branch)
    wanted = (local, remote, backup, REPLACED, *PENDING_BRANCHES, *PENDING_BRANCHES.values())
    rows = git("for-each-ref", "--format=%(refname) %(objectname)", *wanted).splitlines()
    found = {ref: commit for ref, _, commit in (row.partition(" ") for row in rows)}
    pending = (
        Pending(ref, found[ref], found[start])
        for ref, start in PENDING_BRANCHES.items()
        if ref in found and start in found
    )
    return Refs(
        found.get(local), found.get(remote), found.get(backup), next(pending, None), found.get(REPLACED)
    )


def tip_of(git: Git, branch: str) -> str | None:
    """The branch's newest landed commit, delivered or not. A fresh clone may have it only from its origin."""
    refs = refs_of(git, branch)
    own = refs.local or refs.remote
    return own and (refs.pending.commit if refs.pending else own)


def current_name(git: Git, branch: str) -> str:
    """What a branch is called now. git records each rename in the branch's reflog."""
    if git.resolve(f"refs/heads/{branch}"):
        return branch
    log = git.ask("log", "--walk-reflogs", "--branches", "--grep-reflog=^Branch: renamed", "--format=%gD %gs")
    # With `--branches`, git leaves out the start of each name.
    rows = (f"refs/heads/{row.removeprefix('refs/heads/')}" for row in (log or "").splitlines())
    renames = [found.groups() for row in rows if (found := RENAME.fullmatch(row))]
    # A copy of a branch has its reflog too, but was never renamed to its own name.
    renamed = {holder for holder, _, new in renames if holder == new}
    return next((holder for holder, old, _ in renames if old == branch and holder in renamed), branch)


def checked_out(git: Git) -> str | None:
    """The branch that HEAD is on. git's own short name is `heads/main` if there is a tag `main` too."""
    ref = git.ask("symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")
