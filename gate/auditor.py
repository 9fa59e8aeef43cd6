"""Proving again, without a model, what a commit says has been proved, and correcting the branch."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

from pydantic import BaseModel

from gate.evidence import Cause, Evidence, MissingEvidence, Violation
from gate.gate import Gate, GateResult, setup_failure
from gate.passes import passing
from gate.runners.registry import asserts_nothing
from gate.submission import Submission, SubmissionDiff
from repository.branch import Branch
from repository.change import Change, replacing
from repository.disk import save
from repository.merge_base_branch import merge_base_branch
from repository.progress import ProgressEntry
from repository.proofs import Proof, proof_path
from repository.snapshot import Snapshot
from repository.text import few
from repository.threads import in_thread


class Audit(BaseModel):
    """What running the checks of a commit again has shown."""

    failing: dict[str, Violation] = {}
    """The features whose `passes` does not hold."""
    edited: dict[str, Proof] = {}
    """New proofs, for features whose checks a person edited and that are as sound as before."""
    renamed: dict[str, Proof] = {}
    """New proofs, for features that hold but whose runner now gives their tests other ids."""
    unknown: list[Violation] = []
    """Why nothing can be said of a feature, or of any: no report, a timeout, an `init.sh` that fails."""
    general: list[Violation] = []
    """What is wrong with the whole tree although its tests pass, such as tracked files that they change."""
    flakes: list[str] = []

    @property
    def clean(self) -> bool:
        return not (self.failing or self.edited or self.unknown or self.general)


async def audit(gate: Gate, snapshot: Snapshot, *, also: Iterable[str] = (), cold: bool = False) -> Audit:
    """Audit the features that are flagged as passing, and `also` these, which have a proof but no flag."""
    await in_thread(snapshot.preload)
    findings = Audit(failing=unproved_flags(snapshot))
    ids = [id for id in (*snapshot.passing, *also) if id not in findings.failing]
    if not ids:
        return findings
    violations, evidence = await gate.recheck(snapshot, ids, cold=cold)
    findings.flakes = evidence.flakes
    for violation in violations:
        if violation.cause == Cause.RULE:
            findings.general.append(violation)
        elif violation.cause == Cause.FAILED and violation.feature:
            findings.failing.setdefault(violation.feature, violation)
        else:
            findings.unknown.append(violation)
    await _excuse_lost_dependencies(gate, snapshot, evidence, findings, cold)
    findings.unknown = [
        violation for violation in findings.unknown if violation.feature not in findings.failing
    ]
    if findings.unknown:
        return findings
    for id in ids:
        if id in findings.failing:
            continue
        if snapshot.edited(id):
            await _prove_again(gate, snapshot, id, evidence, findings)
        elif renamed := evidence.checks.renamed.keys() & snapshot.proofs[id].checks.keys():
            findings.renamed[id] = proof = snapshot.proofs[id].model_copy(deep=True)
            for path in renamed:
                proof.checks[path].tests = evidence.checks.renamed[path]
    return findings


async def _excuse_lost_dependencies(
    gate: Gate, snapshot: Snapshot, evidence: Evidence, findings: Audit, cold: bool
) -> None:
    """A check that no longer loads even on the commit that proved it lacks something outside the code.

    That is how an outage looks when `init.sh` carries on after a download has failed.
    """
    unloaded = [
        path for path, run in evidence.checks.failed_alone.items() if run.failed_to_load and not run.tests
    ]
    if not unloaded:
        return
    id = snapshot.owners[unloaded[0]]
    landed = await in_thread(snapshot.last_landing, id)
    if landed is None:
        return
    await in_thread(landed.preload)
    if id in landed.passing:
        _, then = await gate.recheck(landed, [id], cold=cold)
        if then.setup_error is not None or any(
            run.failed_to_load for run in then.checks.failed_alone.values()
        ):
            setup = snapshot.layout.setup
            text = f"{few(unloaded)} does not load even where it once passed. See what {setup} installs."
            findings.unknown.append(
                Violation(text=text, output=evidence.checks.failed_alone[unloaded[0]].output)
            )
            for path in unloaded:
                findings.failing.pop(snapshot.owners[path], None)


def unproved_flags(snapshot: Snapshot) -> dict[str, Violation]:
    """The features that are marked as passing although that is wrong even without running anything."""
    reasons = {}
    for id, feature in snapshot.features.items():
        if not feature.passes:
            continue
        if id not in snapshot.stored_proofs:
            reasons[id] = "It is marked as passing, but has no proof."
        elif id not in snapshot.proofs:
            reasons[id] = "Its test case is not the one that was proved."
        elif gone := [path for path in snapshot.proofs[id].checks if path not in snapshot.files]:
            reasons[id] = f"Its check is gone: {few(gone)}."
    return {id: Violation(text=reason, feature=id) for id, reason in reasons.items()}


async def _prove_again(gate: Gate, snapshot: Snapshot, id: str, evidence: Evidence, findings: Audit) -> None:
    """Prove a feature whose check a person has edited, as if it were submitted with no other change."""
    submission = Submission(feature=snapshot.features[id], base=snapshot.commit, candidate=snapshot.commit)
    diff = await SubmissionDiff.load(gate.git, submission)
    result = GateResult()
    await gate.certify(diff, evidence, result)
    emptied = [path for path in snapshot.edited(id) if asserts_nothing(path, snapshot.text(path))]
    if emptied:
        findings.failing[id] = Violation(
            text=f"{few(emptied)} was edited, and now asserts nothing.", feature=id
        )
    elif result.did_not_fail:
        findings.failing[id] = next(iter(result.did_not_fail.values()))
    else:
        findings.edited[id] = snapshot.proofs[id].model_copy(update={"checks": result.checks})


class BranchAuditor:
    """Keeps each `passes` on the branch true while people, or the project's dependencies, change it."""

    def __init__(self, gate: Gate, branch: Branch, base: str | None, notify: Callable[[str], None]) -> None:
        self.gate = gate
        self.branch = branch
        self.base = base
        self.notify = notify
        self._file = gate.git.state / "green"
        self._verified = self._file.read_text() if self._file.exists() else ""
        """The fingerprint of the last commit whose flags were all proved."""
        self._updating = asyncio.Lock()

    def mark_verified(self, snapshot: Snapshot) -> None:
        """Remember that every `passes` of this commit has just been proved. It blocks."""
        self._verified = _fingerprint(snapshot)
        self.gate.note_landing(snapshot)
        # On a full disk, the next run merely proves them again.
        with suppress(OSError):
            save(self._file, self._verified)

    async def reconcile(self, *, anew: bool = False, cold: bool = False) -> Snapshot:
        """The tip, preloaded, once each of its flags holds. A flag that does not hold is taken away.

        `anew` runs the checks even if nothing has changed. `cold` does so without cached dependencies.
        """
        while True:
            async with self._updating:
                tip = await in_thread(self._updated_tip)
            if anew or cold or unproved_flags(tip) or _fingerprint(tip) != self._verified:
                findings = await audit(self.gate, tip, cold=cold)
                _require_evidence(tip, findings)
                for violation in findings.general:
                    self.notify(violation.text)
                change = _correction(tip, findings)
                if change is None:
                    await in_thread(self.mark_verified, tip)
                elif corrected := await in_thread(self._commit_verified, tip, change):
                    self.notify(change.subject)
                    tip = corrected
                else:
                    continue  # Somebody moved the branch meanwhile.
            await in_thread(self.branch.deliver)
            return tip

    async def restore(self) -> None:
        """After a repair, give back their flags to the other features that it has mended."""
        tip = await self.reconcile()
        reopened = [id for id in tip.proofs if id not in tip.passing and not tip.edited(id)]
        findings = await audit(self.gate, tip, also=reopened) if reopened else Audit()
        doubtful = {*findings.failing, *(violation.feature for violation in findings.unknown)}
        mended = [id for id in reopened if id not in doubtful]
        if mended and mended != reopened:
            findings = await audit(self.gate, tip, also=mended)
        if mended and findings.clean:
            features = [passing(tip.features[id]) for id in mended]
            notes = [
                ProgressEntry(feature=f.id, what="proved", title=f.name, text="Its checks pass again.")
                for f in features
            ]
            change = Change(f"Prove {few(mended)} again", notes=notes, features=replacing(tip, *features))
            if await in_thread(self._commit_verified, tip, change):
                self.notify(change.subject)

    def _updated_tip(self) -> Snapshot:
        """The tip, after taking in what people have committed to this branch and to its base."""
        self.branch.catch_up()
        if self.base:
            merge_base_branch(self.branch, self.base)
        return self.branch.tip().preload()

    def _commit_verified(self, tip: Snapshot, change: Change) -> Snapshot | None:
        """Commit a change after which every flag holds. Returns the new tip, or None if the branch moved."""
        new = self.branch.commit(tip, change)
        if not self.branch.advance(tip, new):
            return None
        self.mark_verified(new.preload())
        return new


def _require_evidence(tip: Snapshot, findings: Audit) -> None:
    """Missing evidence takes no flag away. It stops the work."""
    if not findings.unknown:
        return
    first = findings.unknown[0]
    if first.cause == Cause.SETUP:
        raise setup_failure(tip, first.output)
    raise MissingEvidence(
        f"The features that passed can't be tested, so they keep their flags and nothing lands. {first.text}",
        first.output,
    )


def _correction(tip: Snapshot, findings: Audit) -> Change | None:
    """The commit that makes the feature list and the proofs agree with the audit."""
    reopened = [tip.features[id].but(passes=False, attempts=0) for id in findings.failing]
    notes = [
        ProgressEntry(feature=f.id, what="reopened", title=f.name, text=findings.failing[f.id].text)
        for f in reopened
    ]
    for proofs, text in (
        (findings.edited, "A person edited its check. It passes, and was seen to fail without the feature."),
        (findings.renamed, "Its checks are unchanged and pass, but their runner gives the tests other ids."),
    ):
        notes += (
            ProgressEntry(feature=id, what="proved", title=tip.features[id].name, text=text) for id in proofs
        )
    if not notes:
        return None
    proved = findings.edited | findings.renamed
    return Change(
        f"Reopen {few(list(findings.failing))}" if findings.failing else f"Prove {few(list(proved))} again",
        "\n".join(f"{note.feature}: {note.text}" for note in notes[:50]),
        notes=notes,
        features=replacing(tip, *reopened),
        files={proof_path(id): proof.text() for id, proof in proved.items()},
    )


def _fingerprint(snapshot: Snapshot) -> str:
    """A hash of the tested files and of the proofs of the passing features."""
    proofs = [snapshot.records[proof_path(id)].id for id in snapshot.passing]
    return hashlib.sha256(" ".join([snapshot.content, *proofs]).encode()).hexdigest()
