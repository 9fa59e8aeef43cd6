"""Taking the base branch's new commits into the work branch."""

from gate.land import Branch
from gate.merging import combine
from gate.progress import Note
from gate.project import Project
from gate.records import Change
from gate.text import few


def take_in(branch: Branch, base: str) -> None:
    """The result waits as pending, to be audited before it is delivered."""
    git, tip = branch.git, branch.tip()
    commit = git.resolve(f"refs/heads/{base}") or git.resolve(f"refs/remotes/origin/{base}")
    fork = commit and git.ask("merge-base", tip.commit, commit)
    if not commit or not fork or fork == commit:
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
    """The newest of our commits whose work `base` holds. After a squash only the progress file tells."""
    git, path = tip.git, tip.layout.progress
    theirs = git.resolve(f"{base}:{path}")
    if theirs is None or theirs == git.resolve(f"{fork}:{path}"):
        return fork
    found = git("log", "--format=%H", f"--find-object={theirs}", tip.commit, f"^{base}", "--", path)
    return found.split()[-1] if found else fork
