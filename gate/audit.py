"""Proving again, without a model, what a commit says has been proved."""

from collections.abc import Iterable

from pydantic import BaseModel

from gate.gate import Gate, GateResult
from gate.judge import Cause, Evidence, Violation
from gate.source import asserts_nothing
from gate.submission import Submission, SubmissionDiff
from repository.proofs import Proof
from repository.snapshot import Snapshot
from repository.text import few


class Audit(BaseModel):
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


async def audit(gate: Gate, project: Snapshot, *, also: Iterable[str] = (), cold: bool = False) -> Audit:
    """Audit the features that are flagged as passing, and `also` these, which have a proof but no flag."""
    found = Audit(failing=unproved_flags(project))
    ids = [id for id in (*project.passing, *also) if id not in found.failing]
    if not ids:
        return found
    faults, evidence = await gate.recheck(project, ids, cold=cold)
    found.flakes = evidence.flakes
    for fault in faults:
        if fault.cause == Cause.RULE:
            found.general.append(fault)
        elif fault.cause == Cause.FAILED and fault.feature:
            found.failing.setdefault(fault.feature, fault)
        else:
            found.unknown.append(fault)
    await _excuse_lost_dependencies(gate, project, evidence, found, cold)
    found.unknown = [fault for fault in found.unknown if fault.feature not in found.failing]
    for id in ids if not found.unknown else ():
        if id in found.failing:
            continue
        if project.edited(id):
            await _prove_again(gate, project, id, evidence, found)
        elif renamed := evidence.renamed.keys() & project.proofs[id].checks.keys():
            found.renamed[id] = proof = project.proofs[id].model_copy(deep=True)
            for path in renamed:
                proof.checks[path].tests = evidence.renamed[path]
    return found


async def _excuse_lost_dependencies(
    gate: Gate, project: Snapshot, evidence: Evidence, found: Audit, cold: bool
) -> None:
    """A check that no longer loads even on the commit that proved it lacks something outside the code.

    That is how an outage looks when `init.sh` carries on after a download has failed.
    """
    unloaded = [path for path, run in evidence.retried.items() if run.failed_to_load and not run.tests]
    if not unloaded or not (landed := project.last_landing(id := project.owners[unloaded[0]])):
        return
    if id in landed.passing:
        _, then = await gate.recheck(landed, [id], cold=cold)
        if then.unready is not None or any(run.failed_to_load for run in then.retried.values()):
            setup = project.layout.setup
            text = f"{few(unloaded)} does not load even where it once passed. See what {setup} installs."
            found.unknown.append(Violation(text=text, output=evidence.retried[unloaded[0]].output))
            for path in unloaded:
                found.failing.pop(project.owners[path], None)


def unproved_flags(project: Snapshot) -> dict[str, Violation]:
    """The flags that fall without running anything."""
    reasons = {}
    for id, feature in project.features.items():
        if not feature.passes:
            continue
        if id not in project.stored_proofs:
            reasons[id] = "It is marked as passing, but has no proof."
        elif id not in project.proofs:
            reasons[id] = "Its test case is not the one that was proved."
        elif gone := [path for path in project.proofs[id].checks if path not in project.files]:
            reasons[id] = f"Its check is gone: {few(gone)}."
    return {id: Violation(text=reason, feature=id) for id, reason in reasons.items()}


async def _prove_again(gate: Gate, project: Snapshot, id: str, evidence: Evidence, found: Audit) -> None:
    case = SubmissionDiff(
        gate.git, Submission(feature=project.features[id], base=project.commit, candidate=project.commit)
    )
    ruling = GateResult()
    await gate.certify(case, evidence, ruling)
    hollow = [path for path in project.edited(id) if asserts_nothing(path, project.text(path))]
    if hollow:
        found.failing[id] = Violation(text=f"{few(hollow)} was edited, and now asserts nothing.", feature=id)
    elif ruling.unseen:
        found.failing[id] = next(iter(ruling.unseen.values()))
    else:
        found.edited[id] = project.proofs[id].model_copy(update={"checks": ruling.checks})
