"""The base branch: where it is, what it has of Overnight's work, and which commits it has lost."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from repository.disk import save
from repository.documents import parse_toml
from repository.git import Git, LogEntry, as_lines
from repository.layout import SETTINGS
from repository.refs import current_name
from repository.snapshot import Snapshot

TAKEN = "base"
"""This local file names the base's commit that was last merged into the work branch."""
REMOVED = "removed"
"""This local file lists the commits that the base has lost."""
# The subjects that Overnight and git give to a merge. Nothing else in a clone says which branch was merged.
MERGE_SUBJECT = re.compile(
    r"Take in (?P<by_overnight>\S+)$|Merge (?:remote-tracking )?branch '(?:origin/)?(?P<by_git>[^']+)'"
)


@dataclass(frozen=True)
class Rewrite:
    """How the work branch differs from a base that was rewritten."""

    removed: frozenset[str]
    """The commits that the work branch has from the base, and that the base no longer has."""
    history: dict[str, list[str]]
    """All commits of the work branch that the base lacks, oldest first, each with its parents."""
    own: frozenset[str]
    """Those that were made on the work branch, and that the base has no copy of."""
    squashed: frozenset[str]
    """Those of `own` whose changes the base has, as part of another commit."""


def base_commit(git: Git, base: str) -> str | None:
    return git.resolve(f"refs/heads/{current_name(git, base)}") or git.resolve(f"refs/remotes/origin/{base}")


def remember_taken(git: Git, commit: str) -> None:
    """Note the base's commit that was merged. After a fast-forward, the history does not show it."""
    if _read_ids(git, TAKEN) != [commit]:
        save(git.state / TAKEN, commit)


def remember_removed(git: Git, commits: Iterable[str]) -> None:
    """Note commits that the base has lost. A remote may still have them, and a pull may bring them back."""
    save(git.state / REMOVED, "\n".join(sorted({*_read_ids(git, REMOVED), *commits})))


def last_merged(tip: Snapshot, work: Sequence[str], base: Sequence[str]) -> str | None:
    """Return the newest commit of the range `work` whose changes the range `base` has.

    It compares versions of the progress file, because a squash merge keeps no commit ids.
    """
    git, path = tip.git, tip.layout.progress
    ours = dict(_versions(git, path, *work))
    theirs = _versions(git, path, *base) if ours else []
    return next((ours[blob] for blob, _ in theirs if blob in ours), None)


def has_all_work(tip: Snapshot, base: str) -> bool:
    """Whether the base has the newest of Overnight's commits, by any kind of merge."""
    span = ("--first-parent", tip.commit, f"^{base}")
    newest = tip.git("rev-list", "-1", *span, "--", tip.layout.progress)
    return not newest or last_merged(tip, span, [base]) == newest


def find_rewrite(tip: Snapshot, branch: str, base: str) -> Rewrite | None:
    """Find the commits that `tip` has from the base, and that the base has lost, if there are any."""
    git, base = tip.git, current_name(tip.git, base)
    base_tip = base_commit(git, base)
    if base == branch or not base_tip:
        return None
    if git.shallow and set(git.shallow) & set(git("rev-list", base_tip, f"^{tip.commit}").split()):
        return None  # This clone lacks the part of the base's history that would tell.

    # Only a commit that the work branch has and the base lacks can have been removed.
    span = (tip.commit, f"^{base_tip}")
    commits = git.log("--topo-order", "--reverse", *span)
    parents = {commit.id: commit.parents for commit in commits}

    # Of those, these came from the base: the ones it is known to have been at, and the ancestors of the
    # commit that `init` started from and of each commit that was merged in.
    base_merges = _base_merges(commits, base)
    inits = git(
        "log", "--format=%H", "--no-renames", "--diff-filter=A", *span, "--", tip.layout.features
    ).split()
    starts = [parent for init in inits for parent in parents[init]]
    reflog = _reflog(git, base)
    remembered = [*_read_ids(git, TAKEN), *_read_ids(git, REMOVED)]
    seen_on_base = _reachable(git, [*reflog, *remembered], base_tip) & parents.keys()
    from_base = seen_on_base | _ancestors(parents, [*starts, *(parents[merge][1] for merge in base_merges)])
    if not from_base:
        return None

    # The base may have had the work branch's own commits too. Undoing that merge removes none of them.
    mainline = {id: above[:1] if id in base_merges else above for id, above in parents.items()}
    by_overnight = git("rev-list", "--no-merges", "--full-history", *span, "--", tip.layout.progress).split()
    by_hand = _reflog(git, branch, "^commit")
    made_here = _ancestors(mainline, [tip.commit]) & {*by_overnight, *base_merges, *by_hand}
    landed = [id for id in by_overnight if id in made_here]
    newest_merged = last_merged(tip, ["--no-walk=unsorted", *landed], [base_tip]) if landed else None
    merged = _ancestors(parents, [newest_merged] if newest_merged else [])
    removed = from_base - (made_here - merged)

    if removed:
        # A base that never had these commits has not lost them, if an earlier base or a remote has them.
        names = {*base_merges.values(), *(_base_setting(git, init) for init in inits)} - {base, ""}
        earlier_bases = filter(None, (base_commit(git, name) for name in names))
        removed -= _reachable(git, earlier_bases, base_tip) - _reachable(git, reflog, base_tip)
        upstreams = _upstreams(git, base, base_tip, diverged_too=bool(reflog))
        removed -= _reachable(git, upstreams, base_tip) - seen_on_base
    if not removed:
        return None
    if removed <= made_here:  # They were merged into the base, and may merely have been rebased.
        both = f"{base_tip}...{newest_merged}"
        if removed.isdisjoint(git("rev-list", "--no-merges", "--cherry-pick", "--right-only", both).split()):
            return None
    squashed = _without_copies(git, merged & {*landed}, base_tip)
    not_own = ((from_base - made_here) | merged) - squashed
    return Rewrite(frozenset(removed), parents, frozenset(parents.keys() - not_own), frozenset(squashed))


def _base_merges(commits: Iterable[LogEntry], base: str) -> dict[str, str]:
    """Return the commits that merged a base into the work branch, each with the name that the base had."""
    merges = {}
    for commit in commits:
        if len(commit.parents) > 1 and (found := MERGE_SUBJECT.match(commit.subject)):
            if found["by_overnight"]:
                merges[commit.id] = found["by_overnight"]
            elif found["by_git"] == base:
                merges[commit.id] = base
    return merges


def _without_copies(git: Git, commits: set[str], base: str) -> set[str]:
    """Return the commits that the base has no copy of. A rebase or an amend keeps the date and subject."""
    if not commits:
        return set()
    copies = set(git("log", "--format=%at %s", base, "--").split("\n"))
    rows = (row.partition(" ") for row in git("log", "--no-walk", "--format=%H %at %s", *commits).split("\n"))
    return {commit for commit, _, words in rows if words not in copies}


def _upstreams(git: Git, base: str, commit: str, *, diverged_too: bool) -> list[str]:
    """Return the base's commits on its remotes, which a person may not have pulled yet.

    Only a reflog can tell a base that has diverged from its remote from one that was amended.
    """
    ahead = [] if diverged_too else [f"--contains={commit}"]
    return git("for-each-ref", "--format=%(objectname)", *ahead, f"refs/remotes/*/{base}").split()


def _base_setting(git: Git, commit: str) -> str:
    content = git.blob(f"{commit}:{SETTINGS}")
    return str(parse_toml(content or b"", SETTINGS).get("base", ""))


def _read_ids(git: Git, name: str) -> list[str]:
    path = git.state / name
    return path.read_text().split() if path.is_file() else []


def _reflog(git: Git, branch: str, action: str = "") -> list[str]:
    """Return the commits that a branch has been at, or those that this action brought it to."""
    words = ("log", "--walk-reflogs", "--format=%H", f"--grep-reflog={action}", f"refs/heads/{branch}", "--")
    return (git.ask(*words) or "").split()


def _reachable(git: Git, commits: Iterable[str], base: str) -> set[str]:
    """Return these commits and their ancestors, without those of the base."""
    request = as_lines([*commits, f"^{base}"])
    return set(git("rev-list", "--ignore-missing", "--stdin", input=request).split())


def _ancestors(parents: dict[str, list[str]], commits: Iterable[str]) -> set[str]:
    """Return these commits and their ancestors, as far as `parents` lists them."""
    found: set[str] = set()
    waiting = list(commits)
    while waiting:
        if (commit := waiting.pop()) in parents and commit not in found:
            found.add(commit)
            waiting += parents[commit]
    return found


def _versions(git: Git, path: str, *span: str) -> list[tuple[str, str]]:
    """Return each blob that this file has been, with the commit that made it so, newest first."""
    commits = git("rev-list", *span, "--", path).split()
    names = as_lines(f"{commit}:{path}" for commit in commits)
    blobs = git("cat-file", "--batch-check=%(objectname)", input=names).split("\n") if commits else []
    return list(zip(blobs, commits, strict=True))
