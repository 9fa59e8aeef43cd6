"""Taking the base branch's new commits into the work branch."""

from gate.land import Branch
from gate.merging import combine
from gate.progress import Note
from gate.project import Project
from gate.records import Change
from gate.text import few
from sandbox.git import Git


def base_commit(git: Git, base: str) -> str | None:
    return git.resolve(f"refs/heads/{base}") or git.resolve(f"refs/remotes/origin/{base}")


def take_in(branch: Branch, base: str) -> None:
    """The result waits as pending, to be audited before it is delivered."""
    git, tip = branch.git, branch.tip()
    commit = base_commit(git, base)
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
    """A commit with all that both sides have had. After a squash only the progress file tells."""
    git, path = tip.git, tip.layout.progress
    ours = dict(_versions(git, path, "--first-parent", tip.commit, f"^{base}"))
    squashed = next((ours[blob] for blob, _ in _versions(git, path, base, f"^{fork}") if blob in ours), None)
    if squashed is None:
        return fork
    if git.contains(squashed, fork):
        return squashed
    # What was taken in after that commit is shared too.
    tree, _ = combine(git, git("merge-base", squashed, fork), fork, squashed)
    return git.commit(tree, [fork], "What both sides have had")


def _versions(git: Git, path: str, *span: str) -> list[tuple[str, str]]:
    """Each blob that this file has been, with the commit that made it so, newest first."""
    commits = git("rev-list", *span, "--", path).split()
    names = "".join(f"{commit}:{path}\n" for commit in commits).encode()
    blobs = git("cat-file", "--batch-check=%(objectname)", input=names).split("\n") if commits else []
    return list(zip(blobs, commits, strict=True))
