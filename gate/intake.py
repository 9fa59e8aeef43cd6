"""Taking the base branch's new commits into the work branch."""

from gate.base import base_commit as base_commit
from gate.base import last_merged, remember_taken
from gate.land import Branch
from gate.merging import combine
from gate.progress import Note
from gate.project import Project
from gate.rebuild import rebuild
from gate.records import Change
from gate.refs import current_name
from gate.text import few


def take_in(branch: Branch, base: str) -> None:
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
        branch.stage(tip, Project.at(git, commit))
        return
    tree, overruled = combine(git, _shared(tip, commit, fork), commit, tip.commit)
    body = f"Where both changed the same lines, {base} won: {few(overruled)}." if overruled else ""
    change = Change(f"Take in {base}", body, files=git.changes(tip.commit, tree))
    merge = branch.commit(tip, change, [tip.commit, commit])
    if overruled:
        note = Note(what="merged", title=f"Take in {base}", text=body)
        merge = branch.commit(merge, Change(f"Note what {base} overruled", body, notes=[note]))
    branch.stage(tip, merge)


def _shared(tip: Project, base: str, fork: str) -> str:
    """A commit with all that both sides have had."""
    git = tip.git
    squashed = last_merged(tip, ["--first-parent", tip.commit, f"^{base}"], [base, f"^{fork}"])
    if squashed is None:
        return fork
    if git.contains(squashed, fork):
        return squashed
    # What was taken in after that commit is shared too.
    tree, _ = combine(git, git("merge-base", squashed, fork), fork, squashed)
    return git.commit(tree, [fork], "What both sides have had")
