"""The only writer of the branch. It never disturbs a person's checkout.

It only fast-forwards, unless the base was rewritten. When a person's work is in the way, commits go to
`overnight/pending`, and are delivered once it no longer is.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from filelock import FileLock

from repository.base_branch import remember_taken
from repository.change import Change
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.fast_forward import check_out_first, checkout_of, mend, move
from repository.git import Git
from repository.progress import ProgressEntry
from repository.refs import (
    ATTEMPTS,
    OWN,
    PENDING_BRANCHES,
    REPLACED,
    REWRITTEN,
    Pending,
    Refs,
    backup_ref,
    refs_of,
    tip_of,
)
from repository.secrets import Secrets
from repository.snapshot import Snapshot
from repository.three_way_merge import merge_trees


class Branch:
    def __init__(self, git: Git, name: str, secrets: Secrets) -> None:
        self.git = git
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.secrets = secrets
        self.unsigned = False
        """Whether the user asks for signed commits, and signing failed."""
        git.state.mkdir(exist_ok=True)
        self.lock = FileLock(git.state / "branch.lock")

    def tip(self) -> Snapshot:
        """The newest landed commit, delivered or not."""
        if not (commit := tip_of(self.git, self.name)):
            raise self._gone()
        return Snapshot.at(self.git, commit)

    def start(self, commit: str) -> None:
        """Make the branch, unless it is there."""
        if (refs := self._refs()).local:
            return
        if refs.pending and commit == refs.pending.commit:  # That is yet to be delivered.
            commit = refs.remote or refs.backup or commit
        self.git("update-ref", self.ref, commit, "")
        if commit not in (refs.remote, refs.backup):
            remember_taken(self.git, commit)

    @property
    def waiting(self) -> str | None:
        """The name of the branch on which landed commits wait, if any do."""
        pending = self._refs().pending
        return pending.name if pending else None

    def commit(self, project: Snapshot, change: Change, parents: Sequence[str] | None = None) -> Snapshot:
        """The change as a commit on top of `project`. The branch does not move yet."""
        change.notes = [self._redacted(note) for note in change.notes]
        change.files = {
            path: self.secrets.redact(new) if isinstance(new, str) else new
            for path, new in change.files.items()
        }
        message = self.secrets.redact(change.message())
        parents = [project.commit] if parents is None else parents
        return Snapshot.at(self.git, self._write(change.written_on(project), parents, message))

    def copy(self, commit: str, tree: str, parents: Sequence[str], redact: Callable[[str], str] = str) -> str:
        """A commit with the author, date and message of this one."""
        *author, message = self.git("log", "-1", "--format=%an%n%ae%n%aI%n%B", commit).split("\n", 3)
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        return self._write(tree, parents, redact(f"{message}\n"), dict(zip(names, author, strict=True)))

    def found(self, parent: str | None, first: Snapshot) -> list[str]:
        """Put a project's first commit on the branch. Returns the paths where a person's own files stay."""
        git, left = self.git, []
        if checkout_of(git, self.ref):
            left = check_out_first(git, parent, first.commit)
            git("update-ref", self.ref, first.commit, parent or "")
        else:
            git("update-ref", self.ref, first.commit, "")
        git("update-ref", backup_ref(self.name), first.commit)
        return left

    def advance(self, old: Snapshot, new: Snapshot) -> bool:
        """Move from `old` to `new`. False, with nothing done, if somebody has moved the branch since."""
        with self.lock:
            refs = self._refs()
            if not refs.local:
                raise self._gone()
            if (refs.pending.commit if refs.pending else refs.local) != old.commit:
                return False
            if not refs.pending and move(self.git, self.ref, old.commit, new.commit):
                self._back_up(new.commit)
                return True
            if not refs.pending and self.git.resolve(self.ref) != old.commit:
                return False
            self._hold(old.commit, new.commit)
            self.deliver()
            return True

    def record(self, decide: Callable[[Snapshot], Change | None]) -> Snapshot:
        """Commit a change that needs no gate, deciding anew if the branch moves meanwhile."""
        while True:
            tip = self.tip()
            if (change := decide(tip)) is None:
                return tip
            if self.advance(tip, new := self.commit(tip, change)):
                return new

    def deliver(self) -> None:
        """Bring what is pending to the branch, unless something is still in the way."""
        git = self.git
        with self.lock:
            mend(git)
            refs = self._refs()
            if not (branch := refs.local):
                return
            if pending := refs.pending:
                # After a reset the branch is an ancestor too, but moving it would undo the reset.
                ahead = git.contains(pending.commit, branch) and git.contains(branch, pending.start)
                rebuilt = branch == refs.replaced
                if not rebuilt and git.contains(branch, pending.commit):
                    self._release(pending)
                elif (ahead or rebuilt) and move(git, self.ref, branch, pending.commit, replace=rebuilt):
                    branch = pending.commit
                    self._release(pending)
            if branch != refs.backup:
                self._back_up(branch)

    def stage(self, old: Snapshot, new: Snapshot) -> None:
        """Like `advance`, for a commit that is yet to be audited: it waits as pending."""
        with self.lock:
            if self.tip().commit == old.commit:
                self._hold(old.commit, new.commit)

    def stage_rebuilt(self, tip: Snapshot, copy_of: Callable[[str], str], removed: Collection[str]) -> None:
        """Like `stage`, for copies of the branch's commits that are to replace them.

        Overnight's other refs that reach a removed commit are deleted.
        """
        git, new = self.git, copy_of(tip.commit)
        with self.lock:
            refs = self._refs()
            if pending := refs.pending:
                self._reset_pending(pending, new, copy_of(pending.start), f"update {REPLACED} {refs.local}")
            else:
                self._create_pending(new, new, f"update {REPLACED} {tip.commit}")
            needed = {REPLACED, backup_ref(self.name), *PENDING_BRANCHES.values()}
            rows = git("for-each-ref", "--format=%(refname) %(objectname)", OWN).splitlines()
            self._update(
                *(
                    f"delete {ref} {commit}"
                    for ref, commit in map(str.split, rows)
                    if ref not in needed
                    and not set(git("rev-list", commit, f"^{new}").split()).isdisjoint(removed)
                )
            )

    def catch_up(self) -> None:
        """Put what is pending on top of what a person has done to the branch meanwhile.

        The result waits as pending, to be audited before it is delivered.
        """
        with self.lock:
            refs = self._refs()
            if refs.local and refs.backup and not self.git.contains(refs.local, refs.backup):
                news = f"{self.name} no longer has {refs.backup[:12]}. The work goes on from what it has now."
                save(self.git.state / REWRITTEN, news)
                self._back_up(refs.local)
            if not refs.pending:
                self._forget_pending()
            elif refs.local and refs.local != refs.replaced:
                self._replay(refs.pending, refs.local)

    def _replay(self, pending: Pending, branch: str) -> None:
        git, start = self.git, pending.start
        if start == branch or (git.contains(pending.commit, branch) and git.contains(branch, start)):
            return
        tip = branch
        span = (pending.commit, f"^{start}", f"^{branch}")
        for row in git("rev-list", "--reverse", "--first-parent", "--parents", *span).splitlines():
            commit, parent, *merged = row.split()
            tree, _ = merge_trees(git, parent, tip, commit)
            if tree != git.tree(tip):
                tip = self.copy(commit, tree, [tip, *merged])
        git("update-ref", f"{ATTEMPTS}/pending-{pending.commit[:12]}", pending.commit)
        self._reset_pending(pending, tip, branch, f"delete {REPLACED}")

    def _hold(self, old: str, new: str) -> None:
        if not (pending := self._refs().pending):
            self._create_pending(new, old, f"delete {REPLACED}")
        elif not move(self.git, pending.ref, old, new):
            raise _in_the_way(pending)

    def _create_pending(self, commit: str, start: str, also: str) -> None:
        """Under the first name that no branch of a person's has taken."""
        self._forget_pending()
        theirs = [f"{ref}/" for ref in self.git("for-each-ref", "--format=%(refname)", "refs/heads").split()]
        for ref, start_ref in PENDING_BRANCHES.items():
            if not any(f"{ref}/".startswith(other) or other.startswith(f"{ref}/") for other in theirs):
                self._update(f"update {start_ref} {start}", f"create {ref} {commit}", also)
                return
        raise BadInput("Overnight needs one of the branch names overnight/pending and overnight-pending.")

    def _reset_pending(self, pending: Pending, commit: str, start: str, also: str) -> None:
        old = pending.commit
        if checkout_of(self.git, pending.ref):
            if not move(self.git, pending.ref, old, commit, replace=True):
                raise _in_the_way(pending)
            old = commit
        # All at once: with only its start moved, what is pending would bring back discarded commits.
        self._update(
            f"update {PENDING_BRANCHES[pending.ref]} {start}", f"update {pending.ref} {commit} {old}", also
        )

    def _release(self, pending: Pending) -> None:
        """The branch has all that was pending. A pending branch that is checked out stays."""
        start = PENDING_BRANCHES[pending.ref]
        if checkout_of(self.git, pending.ref):
            self._update(f"update {start} {pending.commit}", f"delete {REPLACED}")
        else:
            self._update(f"delete {pending.ref} {pending.commit}", f"delete {start}", f"delete {REPLACED}")

    def _forget_pending(self) -> None:
        """Clear up after a pending branch that was deleted, or a later one of its name would pass for it."""
        left = self.git("for-each-ref", "--format=%(refname)", REPLACED, *PENDING_BRANCHES.values()).split()
        self._update(*(f"delete {ref}" for ref in left))

    def _back_up(self, commit: str) -> None:
        # A failure is no reason to stop, as the branch has the commit and the next delivery tries again.
        self.git.attempt("update-ref", backup_ref(self.name), commit)

    def _update(self, *commands: str) -> None:
        if commands:
            self.git("update-ref", "--stdin", input="".join(f"{each}\n" for each in commands).encode())

    def _refs(self) -> Refs:
        return refs_of(self.git, self.name)

    def _gone(self) -> BadInput:
        return BadInput(f"The branch {self.name} is gone. Bring it back, or mend the setting `branch`.")

    def _write(self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}) -> str:
        if self._signs and not self.unsigned:
            if signed := self.git.signed_commit(tree, parents, message, env):
                return signed
            self.unsigned = True
        return self.git.commit(tree, parents, message, env)

    @cached_property
    def _signs(self) -> bool:
        return self.git.ask("config", "--type=bool", "commit.gpgSign") == "true"

    def _redacted(self, note: ProgressEntry) -> ProgressEntry:
        return note.model_copy(
            update={key: self.secrets.redact(getattr(note, key)) for key in ("title", "text")}
        )


def _in_the_way(pending: Pending) -> InfrastructureError:
    return InfrastructureError(
        f"{pending.name} can't be moved. If it is checked out, commit or stash your work there. "
        "If git left a lock file for it, delete that."
    )
