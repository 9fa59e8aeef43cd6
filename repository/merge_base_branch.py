"""Bringing the work branch up to date with the base branch.

New commits of the base are merged in. If a person has rewritten the base, the work branch is first rebuilt
on it, without what was removed. Either result stays pending until it has been audited.
"""

import re
from collections.abc import Collection

from repository.base_branch import Rewrite, find_rewrite, last_merged, remember_removed, remember_taken
from repository.base_branch import base_commit as base_commit
from repository.branch import Branch
from repository.change import Change
from repository.disk import save
from repository.env_files import looks_generated
from repository.git import Git, as_lines, decode
from repository.layout import CHANGES, PLANS
from repository.progress import ProgressEntry
from repository.refs import REWRITTEN, current_name
from repository.secrets import MASK
from repository.snapshot import Snapshot
from repository.text import few
from repository.three_way_merge import merge_trees

WORD = re.compile(r"[\w+-]{12,}")
SHORTEST_COPY = 16
"""Files with fewer bytes than this are often the same by chance."""
LARGEST_READ = 1_000_000
LIST_WRITTEN_FILES = (
    "diff-tree",
    "--stdin",
    "--root",
    "--no-commit-id",
    "-r",
    "-z",
    "--no-renames",
    "--diff-filter=AM",
)


def merge_base_branch(branch: Branch, base: str) -> None:
    """Merge the base's new commits into the work branch. Where both changed a line, the base wins."""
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
    tree, overruled = merge_trees(git, _common_ancestor(tip, commit, fork), commit, tip.commit)
    body = f"Where both changed the same lines, {base} won: {few(overruled)}." if overruled else ""
    change = Change(f"Take in {base}", body, files=git.changes(tip.commit, tree))
    merge = branch.commit(tip, change, [tip.commit, commit])
    if overruled:
        note = ProgressEntry(what="merged", title=f"Take in {base}", text=body)
        merge = branch.commit(merge, Change(f"Note what {base} overruled", body, notes=[note]))
    branch.stage(tip, merge)


def _common_ancestor(tip: Snapshot, base: str, fork: str) -> str:
    """Return a commit with all that both sides have had. After a squash merge, `fork` lacks some of it."""
    git = tip.git
    squashed = last_merged(tip, ["--first-parent", tip.commit, f"^{base}"], [base, f"^{fork}"])
    if squashed is None:
        return fork
    if git.contains(squashed, fork):
        return squashed
    # What was merged from the base after that commit is shared too.
    tree, _ = merge_trees(git, git("merge-base", squashed, fork), fork, squashed)
    return git.commit(tree, [fork], "What both sides have had")


def rebuild(branch: Branch, base: str) -> bool:
    """Rebuild the work branch on a base that was rewritten. Return False if the base was not rewritten."""
    git = branch.git
    with branch.lock:
        branch.catch_up()
        tip, commit = branch.tip(), base_commit(git, base)
        if not commit or not (rewrite := find_rewrite(tip, branch.name, base)):
            return False
        copies = _copy_commits(branch, rewrite, commit)
        remember_removed(git, rewrite.removed)
        branch.stage_rebuilt(tip, lambda old: copies.get(old, commit), rewrite.removed)
        remember_taken(git, commit)
        save(
            git.state / REWRITTEN,
            f"{current_name(git, base)} was rewritten, so {branch.name} was rebuilt on it, without the "
            f"commits that were removed. Before that it was at {tip.commit[:12]}.",
        )
        return True


def _copy_commits(branch: Branch, rewrite: Rewrite, base: str) -> dict[str, str]:
    """Copy the work branch's own commits onto the base. Return the id of each one's copy."""
    git = branch.git
    copies: dict[str, str] = {}
    on_base = Snapshot.at(git, base)
    removed = RemovedContent(git, rewrite.removed, base)
    for commit, parents in rewrite.history.items():
        kept = [parent for parent in parents if copies.get(parent, base) != base]
        onto = [copies[parent] for parent in kept] or [base]
        # A merge of the base has nothing to add, as the copies start from the base.
        if commit not in rewrite.own or (len(parents) > 1 and len(set(onto)) < 2):
            copies[commit] = onto[0]
            continue
        parent = (kept or parents or [git.empty_commit()])[0]
        if commit in rewrite.squashed or _is_recorded_in(on_base, commit, parent):
            # Applying it again would undo what has changed since.
            tree = git.tree(onto[0])
        else:
            merged, _ = merge_trees(git, parent, onto[0], commit)
            tree = removed.clean_tree(merged, onto[0], parent)
        copies[commit] = branch.copy(commit, tree, onto, removed.redact)
    return copies


def _is_recorded_in(base: Snapshot, commit: str, parent: str) -> bool:
    """Whether the base's progress file has this commit's entry, and all the entries before it.

    Then the base has the commit's changes, even if it got them by a squash merge of later work.
    """
    git, path = base.git, base.layout.progress
    if not (recorded := base.text(path)):
        return False
    text = git.text(commit, path) or ""
    return bool(text) and recorded.startswith(text) and text != git.text(parent, path)


class RemovedContent:
    """What a person removed from the base, and Overnight's own commits may have copied or quoted."""

    def __init__(self, git: Git, commits: Collection[str], base: str) -> None:
        self.git = git
        self.files: set[str] = set()
        """The blobs of the files that the base now has under no name."""
        self.words: set[str] = set()
        """The words that look like keys or passwords, and that their files in the base have lost."""
        now = Snapshot.at(git, base)
        kept = {entry.id for entry in now.files.values()}
        fields = git.fields(*LIST_WRITTEN_FILES, input=as_lines(commits))
        rows = zip((about.split()[3] for about in fields[::2]), fields[1::2], strict=True)
        paths = {blob: path for blob, path in rows if blob not in kept and not now.layout.is_record(path)}
        # A submodule's commit is not in the repository, and so has no size.
        for blob, size in git.sizes(paths).items():
            path = paths[blob]
            if size >= SHORTEST_COPY and path not in now.files:
                self.files.add(blob)
            if size <= LARGEST_READ:
                old, new = (WORD.findall(decode(text or b"")) for text in git.blobs([blob, f"{base}:{path}"]))
                self.words.update(filter(looks_generated, set(old) - set(new)))

    def redact(self, text: str) -> str:
        return WORD.sub(lambda found: MASK.decode() if found[0] in self.words else found[0], text)

    def clean_tree(self, tree: str, onto: str, parent: str) -> str:
        """Remove copies and quotes from the tree of a commit that moves from `parent` onto another."""
        git, layout = self.git, Snapshot.at(self.git, parent).layout
        edits: dict[str, str | None] = {}
        for path, entry in git.changes(onto, tree).items():
            if entry and (path == layout.progress or path.startswith((f"{PLANS}/", f"{CHANGES}/"))):
                text = git.text(tree, path) if self.words else None
                if text and (redacted := self.redact(text)) != text:
                    edits[path] = redacted
            elif entry and entry.id in self.files and not layout.is_record(path):
                # If the parent lacks it, this commit made the file, and the base only had it from here.
                earlier = {other.id for other in git.files(parent).values()}
                if entry.id in earlier:
                    edits[path] = None
        return git.edit(tree, edits)
