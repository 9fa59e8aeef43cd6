"""`overnight verify`: proves every `passes` of a commit again, without a model."""

from pydantic import BaseModel

from gate.auditor import audit
from gate.evidence import Violation
from harness.condense import condense_output
from harness.redaction import redacted
from overnight.wiring import open_gate
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.snapshot import Snapshot
from repository.text import few
from repository.threads import in_thread


class Verification(BaseModel):
    ok: bool
    commit: str
    total: int
    proved: list[str]
    faults: list[Violation]
    flakes: list[str]

    def text(self) -> str:
        rows = [f"{violation.feature or 'All'}: {violation.text}" for violation in self.faults]
        rows += list(dict.fromkeys(violation.output for violation in self.faults if violation.output))[:1]
        if self.flakes:
            rows.append(f"Passed only when tried again: {few(self.flakes)}")
        verdict = "Every `passes` holds" if self.ok else "Not every `passes` holds"
        return "\n".join(
            [*rows, f"{verdict} at {self.commit[:7]}: {len(self.proved)} of {self.total} features proved."]
        )


def _snapshot_to_verify(workspace: Workspace, revision: str | None) -> Snapshot:
    """Without a revision, choose HEAD, or the work branch if HEAD has no feature list."""
    git = workspace.git
    commit = git.resolve(f"{revision or 'HEAD'}^{{commit}}")
    if revision and not commit:
        raise BadInput(f"There is no commit {revision}.")
    if commit and (revision or Snapshot.at(git, commit).initialised):
        return Snapshot.at(git, commit)
    return workspace.tip()


async def verify_commit(workspace: Workspace, revision: str | None) -> Verification:
    chosen = await in_thread(_snapshot_to_verify, workspace, revision)
    snapshot = await Snapshot.load(workspace.git, chosen.commit)
    async with open_gate(workspace.git, workspace.settings) as gate:
        result = await audit(gate, snapshot, cold=True)
    edited_paths = await in_thread(lambda: {id: snapshot.edited(id) for id in result.edited})
    edited = [
        Violation(
            text=f"{few(paths)} was edited since its proof. `overnight run` proves it again.",
            feature=id,
        )
        for id, paths in edited_paths.items()
    ]
    violations = [*result.general, *result.unknown, *result.failing.values(), *edited]
    # A violation without a feature casts doubt on all of them.
    doubtful = {violation.feature for violation in violations}
    return Verification(
        ok=result.clean,
        commit=snapshot.commit,
        total=len(snapshot.features),
        proved=[id for id in snapshot.passing if doubtful.isdisjoint({None, id})],
        faults=[
            violation.model_copy(update={"output": condense_output(violation.output, 3000)})
            for violation in redacted(violations, gate.secrets.redact)
        ],
        flakes=result.flakes,
    )
