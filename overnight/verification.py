"""What `overnight verify` finds."""

from pydantic import BaseModel

from gate.audit import audit
from gate.judge import Fault
from gate.project import Project
from gate.text import few
from harness.digest import digest
from harness.redaction import redacted
from overnight.equipment import open_gate
from overnight.home import Home
from sandbox.errors import BadInput


class Verification(BaseModel):
    ok: bool
    commit: str
    total: int
    proved: list[str]
    faults: list[Fault]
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


async def verification(home: Home, revision: str | None) -> Verification:
    git = home.git
    commit = git.resolve(f"{revision or 'HEAD'}^{{commit}}")
    if revision and not commit:
        raise BadInput(f"There is no commit {revision}.")
    project = (
        Project.at(git, commit)
        if commit and (revision or Project.at(git, commit).initialised)
        else home.tip()
    )
    async with open_gate(git, home.settings) as gate:
        found = await audit(gate, project, cold=True)
    edited = [
        Fault(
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
            fault.model_copy(update={"output": digest(fault.output, 3000)})
            for fault in redacted(faults, gate.secrets.redact)
        ],
        flakes=found.flakes,
    )
