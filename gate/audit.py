"""Proving again, without a model, what a commit says has been proved."""

from collections.abc import Iterable

from pydantic import BaseModel

from gate.claim import Case, Claim
from gate.gate import Gate, Ruling
from gate.judge import Evidence, Fault
from gate.project import Project
from gate.proofs import Proof
from gate.source import is_hollow
from gate.text import few


class Audit(BaseModel):
    failing: dict[str, Fault] = {}
    """The features whose `passes` does not hold."""
    edited: dict[str, Proof] = {}
    """New proofs, for features whose checks a person edited and that are as sound as before."""
    general: list[Fault] = []
    """What is wrong with the whole tree, such as an `init.sh` that fails."""
    unready: bool = False
    flakes: list[str] = []

    @property
    def clean(self) -> bool:
        return not (self.failing or self.edited or self.general)


async def audit(gate: Gate, project: Project, *, also: Iterable[str] = (), cold: bool = False) -> Audit:
    """Audit the features that are flagged as passing, and `also` these, which have a proof but no flag."""
    found = Audit(failing=unfounded(project))
    ids = [id for id in (*project.passing, *also) if id not in found.failing]
    if not ids:
        return found
    faults, evidence = await gate.recheck(project, ids, cold=cold)
    found.failing |= {fault.feature: fault for fault in reversed(faults) if fault.feature}
    found.general = [fault for fault in faults if not fault.feature]
    found.unready, found.flakes = evidence.unready is not None, evidence.flakes
    for id in ids:
        if id not in found.failing and not found.general and project.edited(id):
            await _prove_again(gate, project, id, evidence, found)
    return found


def unfounded(project: Project) -> dict[str, Fault]:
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
    return {id: Fault(text=reason, feature=id) for id, reason in reasons.items()}


async def _prove_again(gate: Gate, project: Project, id: str, evidence: Evidence, found: Audit) -> None:
    case = Case(gate.git, Claim(feature=project.features[id], base=project.commit, candidate=project.commit))
    ruling = Ruling()
    await gate.certify(case, evidence, ruling)
    hollow = [path for path in project.edited(id) if is_hollow(path, project.text(path))]
    if hollow:
        found.failing[id] = Fault(text=f"{few(hollow)} was edited, and now asserts nothing.", feature=id)
    elif ruling.unseen:
        found.failing[id] = next(iter(ruling.unseen.values()))
    else:
        found.edited[id] = project.proofs[id].model_copy(update={"checks": ruling.checks})
