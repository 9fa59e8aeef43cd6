"""Keeping the branch true when people, or the world, change it under Overnight."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from gate.audit import Audit, audit, unproved_flags
from gate.errors import MissingEvidence
from gate.gate import Gate, setup_failure
from gate.judge import Cause
from gate.passes import passing
from repository.branch import Branch
from repository.change import Change, replacing
from repository.disk import save
from repository.merge_base_branch import merge_base_branch
from repository.progress import ProgressEntry
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import few


class BranchAuditor:
    def __init__(self, gate: Gate, branch: Branch, base: str | None, tell: Callable[[str], None]) -> None:
        self.gate = gate
        self.branch = branch
        self.base = base
        self.tell = tell
        self._file = gate.git.state / "green"
        self._green = self._file.read_text() if self._file.exists() else ""

    def mark_verified(self, project: Snapshot) -> None:
        """Remember that every `passes` of this commit has just been proved."""
        self._green = _claims(project)
        self.gate.note_landing(project)
        # On a full disk, the next run merely proves them again.
        with suppress(OSError):
            save(self._file, self._green)

    async def reconcile(self, *, anew: bool = False, cold: bool = False) -> Snapshot:
        """The tip, once each of its flags holds. Those that don't are taken away, to be repaired first."""
        while True:
            self.branch.catch_up()
            if self.base:
                merge_base_branch(self.branch, self.base)
            tip = new = self.branch.tip()
            if anew or cold or unproved_flags(tip) or _claims(tip) != self._green:
                found = await audit(self.gate, tip, cold=cold)
                _require_evidence(tip, found)
                for fault in found.general:
                    self.tell(fault.text)
                if change := _correction(tip, found):
                    if not self.branch.advance(tip, new := self.branch.commit(tip, change)):
                        continue
                    self.tell(change.subject)
                self.mark_verified(new)
            self.branch.deliver()
            return new

    async def restore(self) -> None:
        """After a repair, give back their flags to the other features that it has mended."""
        tip = await self.reconcile()
        lapsed = [id for id in tip.proofs if id not in tip.passing and not tip.edited(id)]
        found = await audit(self.gate, tip, also=lapsed) if lapsed else Audit()
        doubtful = {*found.failing, *(fault.feature for fault in found.unknown)}
        mended = [id for id in lapsed if id not in doubtful]
        if mended and mended != lapsed:
            found = await audit(self.gate, tip, also=mended)
        if mended and found.clean:
            features = [passing(tip.features[id]) for id in mended]
            notes = [
                ProgressEntry(feature=f.id, what="proved", title=f.name, text="Its checks pass again.")
                for f in features
            ]
            change = Change(f"Prove {few(mended)} again", notes=notes, features=replacing(tip, *features))
            if self.branch.advance(tip, new := self.branch.commit(tip, change)):
                self.mark_verified(new)
                self.tell(change.subject)


def _require_evidence(tip: Snapshot, found: Audit) -> None:
    """Missing evidence takes no flag away. It stops the work."""
    if not found.unknown:
        return
    first = found.unknown[0]
    if first.cause == Cause.SETUP:
        raise setup_failure(tip, first.output)
    raise MissingEvidence(
        f"The features that passed can't be tested, so they keep their flags and nothing lands. {first.text}",
        first.output,
    )


def _correction(tip: Snapshot, found: Audit) -> Change | None:
    reopened = [tip.features[id].but(passes=False, attempts=0) for id in found.failing]
    notes = [
        ProgressEntry(feature=f.id, what="reopened", title=f.name, text=found.failing[f.id].text)
        for f in reopened
    ]
    for proofs, text in (
        (found.edited, "A person edited its check. It passes, and was seen to fail without the feature."),
        (found.renamed, "Its checks are unchanged and pass, but their runner gives the tests other ids."),
    ):
        notes += (
            ProgressEntry(feature=id, what="proved", title=tip.features[id].name, text=text) for id in proofs
        )
    if not notes:
        return None
    proved = found.edited | found.renamed
    return Change(
        f"Reopen {few(list(found.failing))}" if found.failing else f"Prove {few(list(proved))} again",
        "\n".join(f"{note.feature}: {note.text}" for note in notes[:50]),
        notes=notes,
        features=replacing(tip, *reopened),
        files={proof_path(id): proof.text() for id, proof in proved.items()},
    )


def _claims(project: Snapshot) -> str:
    proofs = [project.records[proof_path(id)].id for id in project.passing]
    return hashlib.sha256(" ".join([project.content, *proofs]).encode()).hexdigest()
