"""The git work that turns an agent's files into a commit. All of it blocks."""

from collections.abc import Mapping

from coding_agent.job import Work
from gate.leaks import has_secret_name, new_secrets, written_files
from repository.attributes import filters
from repository.git import TreeEntry
from repository.secrets import Secrets
from repository.snapshot import Snapshot


def without_forbidden_edits(base: Snapshot, work: Work, tree: str) -> tuple[str, list[str]]:
    """The tree with records and frozen checks as they should be, and the paths that had to be put back."""
    changes = base.git.changes(base.commit, tree)
    undo: dict[str, TreeEntry | None] = {
        path: base.files.get(path)
        for path in changes
        if base.layout.is_protected(path) or (path in base.owners and path not in work.amendments)
    }
    for path, entry in work.frozen.items():
        if path not in work.amendments and changes.get(path, base.files.get(path)) != entry:
            undo[path] = entry
    return (base.git.edit(tree, undo) if undo else tree), sorted(undo)


def commit_candidate(base: Snapshot, work: Work, tree: str) -> None:
    work.candidate = base.git.commit(tree, [base.commit], f"{work.feature.id}: candidate")


def rebase_work(base: Snapshot, work: Work) -> tuple[str, list[str]]:
    """Move earlier work onto this base. Returns its new tree, and the paths that hold conflicts."""
    tree, conflicts = base.git.merge(work.base, base.commit, work.candidate)
    # A feature that landed meanwhile may have taken the name of one of its checks.
    taken = {path for path in work.planned if base.owners.get(path, work.feature.id) != work.feature.id}
    work.planned = [path for path in work.planned if path not in taken]
    work.frozen = {path: entry for path, entry in work.frozen.items() if path not in taken}
    work.amendments = {path: reason for path, reason in work.amendments.items() if path not in taken}
    work.base = base.commit
    tree, dropped = without_forbidden_edits(base, work, tree)
    commit_candidate(base, work, tree)
    return tree, [path for path in conflicts if path not in dropped]


def commit_unfinished(base: Snapshot, work: Work, tree: str, secrets: Secrets) -> str:
    """A commit of work that did not land, without its secrets and without files that need a filter."""
    git = base.git
    changes = git.changes(base.commit, tree)
    replaced: dict[str, TreeEntry | str | None] = {}
    for file in written_files(base, changes):
        if has_secret_name(base, file.path, secrets):
            replaced[file.path] = None
        elif new_secrets(base, file, secrets):
            is_binary = "\0" in file.text
            replaced[file.path] = base.files.get(file.path) if is_binary else secrets.redact(file.text)
    # The agent may have removed the rule that names a filter, so the base's rules are asked.
    for path in filters(git, base.files, _written(changes)):
        replaced[path] = base.files.get(path)
    return git.commit(git.edit(tree, replaced), [base.commit], f"{work.feature.id}: unfinished")


def _written(changes: Mapping[str, TreeEntry | None]) -> list[str]:
    return [path for path, entry in changes.items() if entry]
