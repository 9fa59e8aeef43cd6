"""The work branch. This is the only code that moves it, and it never disturbs a person's checkout.

A feature lands in two steps. `Branch.commit` writes its commit, and `Branch.advance` fast-forwards the
branch to it. If a person's uncommitted work is in the way, the commit goes to the *pending* branch
`overnight/pending` instead, and `Branch.deliver` moves the work branch later. The *tip* is the newest
landed commit on either of the two.

Only a rewrite of the base branch makes the work branch move in another way than by a fast-forward.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from filelock import FileLock

from repository.base_branch import remember_taken
from repository.change import Change
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.fast_forward import check_out_first, checkout_of, move, recover
from repository.filters import refuse_filtered_records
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
from repository.threads import in_thread
from repository.three_way_merge import merge_trees


class Branch:
    """Every method but `load_tip` blocks, and may be called from any thread or process."""

    def __init__(self, git: Git, name: str, secrets: Secrets) -> None:
        self.git = git
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.secrets = secrets
        self.unsigned = False
        """Whether the user asks for signed commits, and signing failed."""
        git.state.mkdir(exist_ok=True)
        self.lock = FileLock(git.state / "branch.lock", thread_local=True)
        """It keeps out other threads and processes. The thread that holds it may take it again."""

    def tip(self) -> Snapshot:
        """Return the newest landed commit, whether it is delivered or pending."""
        # Without the lock, a delivery between the reading of two refs would hide the pending commits.
        with self.lock:
            commit = tip_of(self.git, self.name)
        if not commit:
            raise self._gone_error()
        return Snapshot.at(self.git, commit)

    async def load_tip(self) -> Snapshot:
        """Like `tip`, but it finds and preloads the snapshot in a thread."""
        return await in_thread(lambda: self.tip().preload())

    @property
    def waiting(self) -> str | None:
        """The name of the pending branch, if there is one."""
        pending = self._refs().pending
        return pending.name if pending else None

    # Landing a change

    def commit(self, base: Snapshot, change: Change, parents: Sequence[str] | None = None) -> Snapshot:
        """Write the change as a commit on top of `base`, with secrets redacted. The branch does not move."""
        tree = self._write_tree(base, change)
        message = self.secrets.redact(change.message())
        commit = self._write_commit(tree, [base.commit] if parents is None else parents, message)
        return Snapshot.at(self.git, commit)

    def advance(self, old: Snapshot, new: Snapshot) -> bool:
        """Move the tip from `old` to `new`. Return False, with nothing done, if the tip is not `old`."""
        with self.lock:
            refs = self._refs()
            if not refs.local:
                raise self._gone_error()
            if refs.tip != old.commit:
                return False
            if not refs.pending:
                if move(self.git, self.ref, old.commit, new.commit):
                    self._back_up(new.commit)
                    return True
                if self.git.resolve(self.ref) != old.commit:  # A person has just committed.
                    return False
            self._add_to_pending(old.commit, new.commit)
            self.deliver()
            return True

    def record(self, decide: Callable[[Snapshot], Change | None]) -> Snapshot:
        """Land a change that needs no gate. If the tip moves meanwhile, `decide` is called again."""
        while True:
            tip = self.tip()
            change = decide(tip)
            if change is None:
                return tip
            new = self.commit(tip, change)
            if self.advance(tip, new):
                return new

    def _write_tree(self, base: Snapshot, change: Change) -> str:
        layout = base.layout
        files = {
            path: self.secrets.redact(new) if isinstance(new, str) else new
            for path, new in change.files.items()
        }
        if change.features is not None:
            files[layout.features] = base.listed.with_features(change.features).text()
        if change.notes:
            earlier = base.text(layout.progress).rstrip("\n")
            added = "".join(self._redacted(note).render() for note in change.notes)
            files[layout.progress] = f"{earlier}\n\n{added}" if earlier else added
        records = [
            path for path, new in files.items() if new and (isinstance(new, str) or layout.is_protected(path))
        ]
        refuse_filtered_records(base, records)
        return self.git.edit(base.commit, files)

    def _write_commit(
        self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}
    ) -> str:
        if self._wants_signatures and not self.unsigned:
            if signed := self.git.signed_commit(tree, parents, message, env):
                return signed
            self.unsigned = True
        return self.git.commit(tree, parents, message, env)

    @cached_property
    def _wants_signatures(self) -> bool:
        return self.git.ask("config", "--type=bool", "commit.gpgSign") == "true"

    def _redacted(self, note: ProgressEntry) -> ProgressEntry:
        redact = self.secrets.redact
        return note.model_copy(update={"title": redact(note.title), "text": redact(note.text)})

    # Creating the branch

    def start(self, commit: str) -> None:
        """Create the branch at this commit, unless it exists."""
        with self.lock:
            refs = self._refs()
            if refs.local:
                return
            if refs.pending and commit == refs.pending.commit:  # That commit is yet to be delivered.
                commit = refs.remote or refs.backup or commit
            self.git("update-ref", self.ref, commit, "")
            if commit not in (refs.remote, refs.backup):
                remember_taken(self.git, commit)

    def create_initial(self, parent: str | None, first: Snapshot) -> list[str]:
        """Put a project's first commit on the branch. Return the paths where a person's own files stay."""
        git, kept = self.git, []
        with self.lock:
            if checkout_of(git, self.ref):
                kept = check_out_first(git, parent, first.commit)
                git("update-ref", self.ref, first.commit, parent or "")
            else:
                git("update-ref", self.ref, first.commit, "")
            git("update-ref", backup_ref(self.name), first.commit)
        return kept

    # The pending branch

    def deliver(self) -> None:
        """Move the work branch to the pending commits, unless something is still in the way."""
        git = self.git
        with self.lock:
            recover(git)
            refs = self._refs()
            if not (branch := refs.local):
                return
            if pending := refs.pending:
                # After a reset the branch is an ancestor too, but moving it would undo the reset.
                ahead = git.contains(pending.commit, branch) and git.contains(branch, pending.start)
                rebuilt = branch == refs.replaced
                if not rebuilt and git.contains(branch, pending.commit):
                    self._delete_pending(pending)
                elif (ahead or rebuilt) and move(git, self.ref, branch, pending.commit, replace=rebuilt):
                    branch = pending.commit
                    self._delete_pending(pending)
            if branch != refs.backup:
                self._back_up(branch)

    def stage(self, old: Snapshot, new: Snapshot) -> None:
        """Like `advance`, but the commit stays pending, because it has to be audited before its delivery."""
        with self.lock:
            if self.tip().commit == old.commit:
                self._add_to_pending(old.commit, new.commit)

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
            deletions = []
            for ref, commit in git.refs(OWN).items():
                if ref not in needed and set(git("rev-list", commit, f"^{new}").split()).intersection(
                    removed
                ):
                    deletions.append(f"delete {ref} {commit}")
            self.git.update_refs(*deletions)

    def catch_up(self) -> None:
        """Rebase the pending commits onto what a person has done to the work branch meanwhile.

        The result stays pending, because it has to be audited before its delivery.
        """
        with self.lock:
            refs = self._refs()
            if refs.local and refs.backup and not self.git.contains(refs.local, refs.backup):
                notice = (
                    f"{self.name} no longer has {refs.backup[:12]}. The work goes on from what it has now."
                )
                save(self.git.state / REWRITTEN, notice)
                self._back_up(refs.local)
            if not refs.pending:
                self._forget_pending()
            elif refs.local and refs.local != refs.replaced:
                self._rebase_pending(refs.pending, refs.local)

    def copy(self, commit: str, tree: str, parents: Sequence[str], redact: Callable[[str], str] = str) -> str:
        """Write a commit that has the author, date and message of this one."""
        *author, message = self.git("log", "-1", "--format=%an%n%ae%n%aI%n%B", commit).split("\n", 3)
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        return self._write_commit(
            tree, parents, redact(f"{message}\n"), dict(zip(names, author, strict=True))
        )

    def _rebase_pending(self, pending: Pending, branch: str) -> None:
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

    def _add_to_pending(self, old: str, new: str) -> None:
        if not (pending := self._refs().pending):
            self._create_pending(new, old, f"delete {REPLACED}")
        elif not move(self.git, pending.ref, old, new):
            raise _cannot_move_error(pending)

    def _create_pending(self, commit: str, start: str, extra_command: str) -> None:
        """Create the pending branch, under the first of its names that a person has not taken."""
        self._forget_pending()
        theirs = [f"{ref}/" for ref in self.git.refs("refs/heads")]
        for ref, start_ref in PENDING_BRANCHES.items():
            if not any(f"{ref}/".startswith(other) or other.startswith(f"{ref}/") for other in theirs):
                self.git.update_refs(f"update {start_ref} {start}", f"create {ref} {commit}", extra_command)
                return
        raise BadInput("Overnight needs one of the branch names overnight/pending and overnight-pending.")

    def _reset_pending(self, pending: Pending, commit: str, start: str, extra_command: str) -> None:
        old = pending.commit
        if checkout_of(self.git, pending.ref):
            if not move(self.git, pending.ref, old, commit, replace=True):
                raise _cannot_move_error(pending)
            old = commit
        # The refs move together.
        # If only the start moved, the pending branch would bring back discarded commits.
        self.git.update_refs(
            f"update {PENDING_BRANCHES[pending.ref]} {start}",
            f"update {pending.ref} {commit} {old}",
            extra_command,
        )

    def _delete_pending(self, pending: Pending) -> None:
        """Delete the delivered pending branch. If it is checked out, it stays, and counts as empty."""
        start = PENDING_BRANCHES[pending.ref]
        if checkout_of(self.git, pending.ref):
            self.git.update_refs(f"update {start} {pending.commit}", f"delete {REPLACED}")
        else:
            self.git.update_refs(
                f"delete {pending.ref} {pending.commit}", f"delete {start}", f"delete {REPLACED}"
            )

    def _forget_pending(self) -> None:
        """Clear the refs of a deleted pending branch, so that no new branch of its name is taken for it."""
        left = self.git.refs(REPLACED, *PENDING_BRANCHES.values())
        self.git.update_refs(*(f"delete {ref}" for ref in left))

    def _back_up(self, commit: str) -> None:
        # A failure is no reason to stop, as the branch has the commit and the next delivery tries again.
        self.git.attempt("update-ref", backup_ref(self.name), commit)

    def _refs(self) -> Refs:
        return refs_of(self.git, self.name)

    def _gone_error(self) -> BadInput:
        return BadInput(f"The branch {self.name} is gone. Bring it back, or mend the setting `branch`.")


def _cannot_move_error(pending: Pending) -> InfrastructureError:
    return InfrastructureError(
        f"{pending.name} can't be moved. If it is checked out, commit or stash your work there. "
        "If git left a lock file for it, delete that."
    )
