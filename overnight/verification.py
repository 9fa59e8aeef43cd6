"""What `overnight verify` finds."""

from pydantic import BaseModel

from gate.audit import audit
from gate.judge import Violation
from harness.condense import condense_output
from harness.redaction import redacted
from overnight.wiring import open_gate
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.snapshot import Snapshot
from repository.text import few


class Verification(BaseModel):
    ok: bool
    commit: str
    total: int
    proved: list[str]
    faults: list[Violation]
    flakes: list[str]

    def text(self) -> str:
        rows = [f"{fault.feature or 'All'}: {fault.text}" for fault in self.faults]
        rows += list(dict.fromkeys(fault.output for fault in self.faults if fault.output))[:1]
        if self.flakes:
            rows.append(f"Passed only when tried again: {few(self.flakes)}")
        verdict = "Every `passes` holds" if self.ok else "Not every `passes` holds"
        return "\n".join(
            [*rows, f"{verdict} at {self.commit[:7]}: {len(self.proved)} of {self.total} features proved."]
        )


async def verification(workspace: Workspace, revision: str | None) -> Verification:
    git = workspace.git
    commit = git.resolve(f"{revision or 'HEAD'}^{{commit}}")
    if revision and not commit:
        raise BadInput(f"There is no commit {revision}.")
    project = (
        Snapshot.at(git, commit)
        if commit and (revision or Snapshot.at(git, commit).initialised)
        else workspace.tip()
    )
    async with open_gate(git, workspace.settings) as gate:
        found = await audit(gate, project, cold=True)
    edited = [
        Violation(
            text=f"{few(project.edited(id))} was edited since its proof. `overnight run` proves it again.",
            feature=id,
        )
        for id in found.edited
    ]
    faults = [*found.general, *found.unknown, *found.failing.values(), *edited]
    doubtful = {fault.feature for fault in faults}
    return Verification(
        ok=found.clean,
        commit=project.commit,
        total=len(project.features),
        proved=[id for id in project.passing if doubtful.isdisjoint({None, id})],
        faults=[
            fault.model_copy(update={"output": condense_output(fault.output, 3000)})
            for fault in redacted(faults, gate.secrets.redact)
        ],
        flakes=found.flakes,
    )
