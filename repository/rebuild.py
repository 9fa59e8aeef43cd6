"""Rebuilding the work branch on a base that a person has rewritten."""

from repository.base_branch import Rewrite, base_commit, find_rewrite, remember_removed, remember_taken
from repository.branch import Branch
from repository.disk import save
from repository.refs import REWRITTEN, current_name
from repository.removed_content import RemovedContent
from repository.three_way_merge import merge_trees


def rebuild(branch: Branch, base: str) -> bool:
    """False if there is no need. The result waits as pending, to be audited before it is delivered."""
    git = branch.git
    with branch.lock:
        branch.catch_up()
        tip, commit = branch.tip(), base_commit(git, base)
        if not commit or not (rewrite := find_rewrite(tip, branch.name, base)):
            return False
        copies = _replay(branch, rewrite, commit)
        remember_removed(git, rewrite.removed)
        branch.stage_rebuilt(tip, lambda old: copies.get(old, commit), rewrite.removed)
        remember_taken(git, commit)
        save(
            git.state / REWRITTEN,
            f"{current_name(git, base)} was rewritten, so {branch.name} was rebuilt on it, without the "
            f"commits that were removed. Before that it was at {tip.commit[:12]}.",
        )
        return True


def _replay(branch: Branch, rewrite: Rewrite, base: str) -> dict[str, str]:
    """Copy the work branch's own commits onto the base. The result has the copy of each."""
    git = branch.git
    copies: dict[str, str] = {}
    removed = RemovedContent(git, rewrite.removed, base)
    for commit, parents in rewrite.history.items():
        kept = [parent for parent in parents if copies.get(parent, base) != base]
        onto = [copies[parent] for parent in kept] or [base]
        # A merge of the base has nothing to add, as the copies start from the base.
        if commit not in rewrite.own or (len(parents) > 1 and len(set(onto)) < 2):
            copies[commit] = onto[0]
            continue
        if commit in rewrite.squashed:  # Applying it again would undo what a person has changed since.
            tree = git.tree(onto[0])
        else:
            parent = (kept or parents or [git.empty_commit()])[0]
            tree = removed.taken_out(merge_trees(git, parent, onto[0], commit)[0], onto[0], parent)
        copies[commit] = branch.copy(commit, tree, onto, removed.redact)
    return copies
