"""Taking the base branch's new commits into the work branch."""

from repository.base_branch import base_commit as base_commit
from repository.base_branch import last_merged, remember_taken
from repository.branch import Branch
from repository.change import Change
from repository.progress import ProgressEntry
from repository.rebuild import rebuild
from repository.refs import current_name
from repository.snapshot import Snapshot
from repository.text import few
from repository.three_way_merge import merge_trees


def merge_base_branch(branch: Branch, base: str) -> None:
    """The result waits as pending, to be audited before it is delivered."""
    git, base = branch.git, current_name(branch.git, base)
    if base == branch.name or not (commit := base_commit(git, base)):
        return
    rebuild(branch, base)
    tip = branch.tip()
    if not (fork := git.ask("merge-base", tip.commit, commit)):
        return
    remember_taken(git, commit)
    if fork == commit:
        return
    if fork == tip.commit:
        branch.stage(tip, Snapshot.at(git, commit))
        return
    tree, overruled = merge_trees(git, _shared(tip, commit, fork), commit, tip.commit)
    body = f"Where both changed the same lines, {base} won: {few(overruled)}." if overruled else ""
    change = Change(f"Take in {base}", body, files=git.changes(tip.commit, tree))
    merge = branch.commit(tip, change, [tip.commit, commit])
    if overruled:
        note = ProgressEntry(what="merged", title=f"Take in {base}", text=body)
        merge = branch.commit(merge, Change(f"Note what {base} overruled", body, notes=[note]))
    branch.stage(tip, merge)


def _shared(tip: Snapshot, base: str, fork: str) -> str:
    """A commit with all that both sides have had."""
    git = tip.git
    squashed = last_merged(tip, ["--first-parent", tip.commit, f"^{base}"], [base, f"^{fork}"])
    if squashed is None:
        return fork
    if git.contains(squashed, fork):
        return squashed
    # What was taken in after that commit is shared too.
    tree, _ = merge_trees(git, git("merge-base", squashed, fork), fork, squashed)
    return git.commit(tree, [fork], "What both sides have had")
