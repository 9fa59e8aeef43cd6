"""The base branch: where it is, what it has of Overnight's work, and which commits it has lost."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from repository.disk import save
from repository.documents import parse_toml
from repository.git import Git
from repository.layout import SETTINGS
from repository.refs import current_name
from repository.snapshot import Snapshot

TAKEN, REMOVED = "base", "removed"
"""Local files that name the base's commit that was last taken in, and those that it has lost."""
# The subjects that Overnight and git give to a merge. Nothing else in a clone says which branch was merged.
MERGE = re.compile(r"Take in (\S+)$|Merge (?:remote-tracking )?branch '(?:origin/)?([^']+)'")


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
    """After a fast-forward, the history itself does not show which commits came from the base."""
    if _listed(git, TAKEN) != [commit]:
        save(git.state / TAKEN, commit)


def remember_removed(git: Git, commits: Iterable[str]) -> None:
    """A remote may still have them, and a pull may bring them back."""
    save(git.state / REMOVED, "\n".join(sorted({*_listed(git, REMOVED), *commits})))


def last_merged(tip: Snapshot, work: Sequence[str], base: Sequence[str]) -> str | None:
    """The newest commit of the span `work` whose work the span `base` has.

    After a squash only the progress file tells.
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
    """None if the base still has all that `tip`, a commit of the work branch, has from it."""
    git, base = tip.git, current_name(tip.git, base)
    if base == branch or not (commit := base_commit(git, base)):
        return None
    if git.shallow and set(git.shallow) & set(git("rev-list", commit, f"^{tip.commit}").split()):
        return None  # This clone lacks the part of the base's history that would tell.
    span = (tip.commit, f"^{commit}")
    log = git("log", "--topo-order", "--reverse", "--format=%H %P%x00%s", *span)
    rows = [(ids.split(), subject) for ids, _, subject in (row.partition("\0") for row in log.split("\n"))]
    parents = {ids[0]: ids[1:] for ids, _ in rows if ids}
    intakes = {
        ids[0]: found[1] or found[2]
        for ids, subject in rows
        if len(ids) > 2 and (found := MERGE.match(subject)) and (found[1] or found[2] == base)
    }
    first = git("log", "--format=%H", "--no-renames", "--diff-filter=A", *span, "--", tip.layout.features)
    starts = [parent for each in first.split() for parent in parents[each]]
    reflog = _reflog(git, base)
    had = _reachable(git, [*reflog, *_listed(git, TAKEN), *_listed(git, REMOVED)], commit) & parents.keys()
    taken = had | _ancestors(parents, [*starts, *(parents[merge][1] for merge in intakes)])
    if not taken:
        return None

    # The base may have had the work branch's own commits too. Undoing that merge removes none of them.
    mainline = {each: above[:1] if each in intakes else above for each, above in parents.items()}
    recorded = git("rev-list", "--no-merges", "--full-history", *span, "--", tip.layout.progress).split()
    by_hand = _reflog(git, branch, "^commit")
    made_here = _ancestors(mainline, [tip.commit]) & {*recorded, *intakes, *by_hand}
    on_branch = [each for each in recorded if each in made_here]
    newest = last_merged(tip, ["--no-walk=unsorted", *on_branch], [commit]) if on_branch else None
    merged = _ancestors(parents, [newest] if newest else [])
    removed = taken - (made_here - merged)
    if removed:
        # A base that never had these commits has not lost them, if an earlier base or a remote has them.
        names = {*intakes.values(), *(_base_setting(git, each) for each in first.split())} - {base, ""}
        earlier = filter(None, (base_commit(git, name) for name in names))
        removed -= _reachable(git, earlier, commit) - _reachable(git, reflog, commit)
        removed -= _reachable(git, _upstreams(git, base, commit, diverged_too=bool(reflog)), commit) - had
    if not removed:
        return None
    if removed <= made_here:  # They were merged, and may merely have been rebased.
        differing = git("rev-list", "--no-merges", "--cherry-pick", "--right-only", f"{commit}...{newest}")
        if removed.isdisjoint(differing.split()):
            return None
    squashed = _without_twins(git, merged & {*on_branch}, commit)
    others = ((taken - made_here) | merged) - squashed
    return Rewrite(frozenset(removed), parents, frozenset(parents.keys() - others), frozenset(squashed))


def _without_twins(git: Git, commits: set[str], base: str) -> set[str]:
    """Those that the base has no copy of. A rebase or an amend keeps a commit's date and subject."""
    if not commits:
        return set()
    copies = set(git("log", "--format=%at %s", base, "--").split("\n"))
    rows = (row.partition(" ") for row in git("log", "--no-walk", "--format=%H %at %s", *commits).split("\n"))
    return {commit for commit, _, words in rows if words not in copies}


def _upstreams(git: Git, base: str, commit: str, *, diverged_too: bool) -> list[str]:
    """The base on its remotes, which a person may not have pulled yet.

    Only a reflog can tell a base that has diverged from its remote from one that was amended.
    """
    ahead = [] if diverged_too else [f"--contains={commit}"]
    return git("for-each-ref", "--format=%(objectname)", *ahead, f"refs/remotes/*/{base}").split()


def _base_setting(git: Git, commit: str) -> str:
    [content] = git.blobs([f"{commit}:{SETTINGS}"])
    return str(parse_toml(content or b"", SETTINGS).get("base", ""))


def _listed(git: Git, name: str) -> list[str]:
    path = git.state / name
    return path.read_text().split() if path.is_file() else []


def _reflog(git: Git, branch: str, action: str = "") -> list[str]:
    """The commits that a branch has been at, or those that this action brought it to."""
    words = ("log", "--walk-reflogs", "--format=%H", f"--grep-reflog={action}", f"refs/heads/{branch}", "--")
    return (git.ask(*words) or "").split()


def _reachable(git: Git, commits: Iterable[str], base: str) -> set[str]:
    """These commits and their ancestors, without those of the base."""
    request = "".join(f"{each}\n" for each in (*commits, f"^{base}"))
    return set(git("rev-list", "--ignore-missing", "--stdin", input=request.encode()).split())


def _ancestors(parents: dict[str, list[str]], commits: Iterable[str]) -> set[str]:
    """These commits and their ancestors, as far as `parents` lists them."""
    found: set[str] = set()
    waiting = list(commits)
    while waiting:
        if (commit := waiting.pop()) in parents and commit not in found:
            found.add(commit)
            waiting += parents[commit]
    return found


def _versions(git: Git, path: str, *span: str) -> list[tuple[str, str]]:
    """Each blob that this file has been, with the commit that made it so, newest first."""
    commits = git("rev-list", *span, "--", path).split()
    names = "".join(f"{commit}:{path}\n" for commit in commits).encode()
    blobs = git("cat-file", "--batch-check=%(objectname)", input=names).split("\n") if commits else []
    return list(zip(blobs, commits, strict=True))
