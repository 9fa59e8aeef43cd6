"""The refs that say what has landed. Reading them changes nothing."""

from sandbox.git import Git

PENDING = "refs/heads/overnight/pending"
PENDING_BASE = "refs/overnight/pending-base"
ATTEMPTS = "refs/overnight/attempts"


def refs_of(git: Git, branch: str) -> dict[str, str]:
    """The branch, what is pending for it, and the commit from which that started: those that exist."""
    wanted = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", PENDING, PENDING_BASE)
    rows = git("for-each-ref", "--format=%(refname) %(objectname)", *wanted).splitlines()
    return {ref: commit for ref, _, commit in (row.partition(" ") for row in rows)}


def tip_of(git: Git, branch: str) -> str | None:
    """The branch's newest landed commit, delivered or not. A fresh clone may have it only from its origin."""
    refs = refs_of(git, branch)
    own = refs.get(f"refs/heads/{branch}") or refs.get(f"refs/remotes/origin/{branch}")
    return own and refs.get(PENDING, own)


def checked_out(git: Git) -> str | None:
    """The branch that HEAD is on. git's own short name is `heads/main` if there is a tag `main` too."""
    ref = git.ask("symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")
