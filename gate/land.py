"""The only writer of the branch. It only ever fast-forwards, and never disturbs a person's checkout.

When their work is in the way, commits go to `overnight/pending`, and are delivered once it no longer is.
"""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

from filelock import FileLock

from gate.layout import SETTINGS
from gate.merging import combine
from gate.moving import checkout_of, mend, move
from gate.progress import Note
from gate.project import Project
from gate.records import Change
from gate.refs import ATTEMPTS, PENDING, PENDING_BASE, refs_of, tip_of
from gate.secrets import Secrets
from sandbox.errors import BadInput, MachineFault
from sandbox.git import Git


class Branch:
    def __init__(self, git: Git, name: str, secrets: Secrets) -> None:
        self.git = git
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.secrets = secrets
        self.unsigned = False
        """Whether the user asks for signed commits, and signing failed."""
        git.state.mkdir(exist_ok=True)
        self._lock = FileLock(git.state / "branch.lock")

    def tip(self) -> Project:
        """The newest landed commit, delivered or not."""
        if not (commit := tip_of(self.git, self.name)):
            raise self._gone()
        return Project.at(self.git, commit)

    def start(self, commit: str) -> None:
        """Make the branch, unless it is there."""
        if not self.git.resolve(self.ref):
            self.git("update-ref", self.ref, commit, "")

    @property
    def waiting(self) -> bool:
        return self.git.resolve(PENDING) is not None

    def commit(self, project: Project, change: Change, parents: Sequence[str] | None = None) -> Project:
        """The change as a commit on top of `project`. The branch does not move yet."""
        change.notes = [self._redacted(note) for note in change.notes]
        change.files = {
            path: self.secrets.redact(new) if isinstance(new, str) else new
            for path, new in change.files.items()
        }
        message = self.secrets.redact(change.message())
        parents = [project.commit] if parents is None else parents
        return Project.at(self.git, self._write(change.written_on(project), parents, message))

    def found(self, parent: str | None, first: Project) -> None:
        """Put a project's first commit on the branch. A person's file in the way stays as it is."""
        git = self.git
        if not checkout_of(self.git, self.ref):
            git("update-ref", self.ref, first.commit, "")
            return
        added = git.changes(parent or git("mktree"), first.commit)
        # The committed settings are the person's own file, added to.
        free = [path for path in added if path == SETTINGS or not os.path.lexists(git.root / path)]
        edited = (
            set(os.fsdecode(git.output("diff", "--name-only", "-z", "HEAD")).split("\0")) if parent else ()
        )
        free += [path for path in added if parent and path in git.files(parent) and path not in edited]
        rows = "".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in added.items() if entry)
        git("update-index", "-z", "--index-info", input=os.fsencode(rows))
        git("checkout-index", "--force", "-u", "-z", "--stdin", input=os.fsencode("\0".join(free)))
        git("update-ref", self.ref, first.commit, parent or "")

    def advance(self, old: Project, new: Project) -> bool:
        """Move from `old` to `new`. False, with nothing done, if somebody has moved the branch since."""
        with self._lock:
            refs = refs_of(self.git, self.name)
            if self.ref not in refs:
                raise self._gone()
            if refs.get(PENDING, refs[self.ref]) != old.commit:
                return False
            if PENDING in refs or not move(self.git, self.ref, old.commit, new.commit):
                if PENDING not in refs and self.git.resolve(self.ref) != old.commit:
                    return False
                self._hold(old.commit, new.commit)
                self.deliver()
            return True

    def record(self, decide: Callable[[Project], Change | None]) -> Project:
        """Commit a change that needs no gate, deciding anew if the branch moves meanwhile."""
        while True:
            tip = self.tip()
            if (change := decide(tip)) is None:
                return tip
            if self.advance(tip, new := self.commit(tip, change)):
                return new

    def deliver(self) -> None:
        """Bring what is pending to the branch, unless something is still in the way."""
        with self._lock:
            mend(self.git)
            refs = refs_of(self.git, self.name)
            if PENDING not in refs or self.ref not in refs:
                return
            pending, branch = refs[PENDING], refs[self.ref]
            # After a reset the branch is an ancestor too, but moving it would bring back what was discarded.
            ahead = self.git.contains(pending, branch) and self.git.contains(
                branch, refs.get(PENDING_BASE, branch)
            )
            delivered = self.git.contains(branch, pending) or (
                ahead and move(self.git, self.ref, branch, pending)
            )
            if delivered and not checkout_of(self.git, PENDING):
                self.git("update-ref", "--stdin", input=f"delete {PENDING}\ndelete {PENDING_BASE}\n".encode())
            elif delivered:
                self.git("update-ref", PENDING_BASE, pending)

    def stage(self, old: Project, new: Project) -> None:
        """Like `advance`, for a commit that is yet to be audited: it waits as pending."""
        with self._lock:
            if self.tip().commit == old.commit:
                self._hold(old.commit, new.commit)

    def catch_up(self) -> None:
        """Put what is pending on top of what a person has done to the branch meanwhile.

        The result waits as pending, to be audited before it is delivered.
        """
        with self._lock:
            refs = refs_of(self.git, self.name)
            if PENDING in refs and self.ref in refs:
                self._replay(refs[PENDING], refs[self.ref], refs.get(PENDING_BASE))

    def _replay(self, pending: str, branch: str, start: str | None) -> None:
        git = self.git
        start = start or git.ask("merge-base", pending, branch)
        if not start or start == branch or (git.contains(pending, branch) and git.contains(branch, start)):
            return
        tip = branch
        for commit in git(
            "rev-list", "--reverse", "--first-parent", pending, f"^{start}", f"^{branch}"
        ).split():
            parent, *merged = git("log", "-1", "--format=%P", commit).split()
            tree, _ = combine(git, parent, tip, commit)
            date, _, message = git("log", "-1", "--no-show-signature", "--format=%aI%n%B", commit).partition(
                "\n"
            )
            if tree != git.tree(tip):
                tip = self._write(tree, [tip, *merged], f"{message}\n", date)
        git("update-ref", f"{ATTEMPTS}/pending-{pending[:12]}", pending)
        if checkout_of(self.git, PENDING) and not git.contains(tip, pending):
            raise BadInput(f"overnight/pending has to follow {self.name}. Check out another branch first.")
        if checkout_of(self.git, PENDING):
            self._hold(pending, tip)
        # Both at once: with only its base moved, what is pending would bring back discarded commits.
        git(
            "update-ref",
            "--stdin",
            input=f"update {PENDING_BASE} {branch}\nupdate {PENDING} {tip}\n".encode(),
        )

    def _hold(self, old: str, new: str) -> None:
        if not self.waiting:
            self.git(
                "update-ref",
                "--stdin",
                input=f"update {PENDING_BASE} {old}\ncreate {PENDING} {new}\n".encode(),
            )
        elif not move(self.git, PENDING, old, new):
            raise MachineFault("overnight/pending is checked out, and uncommitted work there is in the way.")

    def _gone(self) -> BadInput:
        return BadInput(f"The branch {self.name} is gone. Bring it back, or mend the setting `branch`.")

    def _write(self, tree: str, parents: Sequence[str], message: str, date: str | None = None) -> str:
        env = {"GIT_AUTHOR_DATE": date} if date else {}
        if self._signs and not self.unsigned:
            if signed := self.git.signed_commit(tree, parents, message, env):
                return signed
            self.unsigned = True
        return self.git.commit(tree, parents, message, env)

    @cached_property
    def _signs(self) -> bool:
        return self.git.ask("config", "--type=bool", "commit.gpgSign") == "true"

    def _redacted(self, note: Note) -> Note:
        return note.model_copy(
            update={key: self.secrets.redact(getattr(note, key)) for key in ("title", "text")}
        )
