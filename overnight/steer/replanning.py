"""`overnight replan`: a proposal from the spec's change, and the commit that applies it."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from coding_agent.job import session_stats
from harness.budget import RunBudget
from initializer.replan import replan
from initializer.revision import Revision
from initializer.rounds import PlanningFailure
from overnight.reports.live import Live
from overnight.scheduler.commits import trailers, used_ids
from overnight.spec_source import SpecEdit, remember
from overnight.wiring import banner, open_branch, open_gate_and_agents, start_session
from overnight.workspace import Workspace
from repository.base_branch import find_rewrite
from repository.branch import Branch
from repository.change import Change
from repository.disk import save
from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.git import Git, TreeEntry
from repository.merge_base_branch import rebuild
from repository.progress import ProgressEntry, SessionStats
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import clip, line
from repository.three_way_merge import merge_lists

VERBS = "Add", "Reopen", "Retire"


class Proposal(BaseModel):
    spec: str
    """The new spec's blob."""
    before: FeatureList
    after: FeatureList
    summary: str = ""
    model: str = ""
    figures: SessionStats | None = None

    def text(self) -> str:
        rows = []
        for verb, feature in differences(self.before, self.after):
            rows.append(f"{verb} {feature.id}: {line(feature.name)}")
            if verb != "Retire":
                rows.append(f"    {line(feature.test_case, 600)}")
        return "\n\n".join(
            filter(None, [self.summary, "\n".join(rows) or "No feature has to be built anew."])
        )


def differences(before: FeatureList, after: FeatureList) -> list[tuple[str, Feature]]:
    old, new = ({feature.id: feature for feature in each.features} for each in (before, after))
    return [
        *(("Add", new[id]) for id in new if id not in old),
        *(("Reopen", new[id]) for id in new if id in old and new[id].fingerprint != old[id].fingerprint),
        *(("Retire", old[id]) for id in old if id not in new),
    ]


def with_spec(tip: Snapshot, edit: SpecEdit | None) -> Snapshot:
    """The project with the new spec, in a commit on no branch."""
    git, path = tip.git, tip.layout.spec
    if not edit:
        if not tip.spec.text.strip():
            raise BadInput(f"{path} is empty or gone. Name the spec: `overnight replan FILE`.")
        return tip
    # The checkout's own copy is stored as `git add` would store it, so that it is clean afterwards.
    own = edit.path == git.root / path
    entry = (
        TreeEntry("100644", git("hash-object", "-w", "--", path)) if own else git.store(edit.text.encode())
    )
    return Snapshot(git, git.commit(git.edit(tip.commit, {path: entry}), [tip.commit], "The new spec"))


async def propose(workspace: Workspace, seed: Snapshot, live: Live) -> Proposal | PlanningFailure:
    """One that was shown and not yet answered is given again, so that `--yes` applies what was read."""
    git, settings, blob = workspace.git, workspace.settings, seed.files[seed.layout.spec].id
    if (shown := _shown(git)) and (shown.spec, shown.before.planned_spec) == (blob, seed.listed.planned_spec):
        return shown
    revision = Revision(seed.listed, seed.spec, used_ids(seed))
    proposal = Proposal(spec=blob, before=seed.listed, after=seed.listed)
    if revision.changed:
        seed = _on_current_base(workspace, seed)
        async with open_gate_and_agents(git, settings, RunBudget(settings.budget.run_usd), live.event) as (
            gate,
            factory,
        ):
            live.say(banner(settings, gate, factory))
            agents = start_session(factory, "Replan", settings.budget.session)
            said = await replan(gate, agents, settings.effort.plan, seed, revision)
            agents.trace.add("end", result="failed" if isinstance(said, PlanningFailure) else "planned")
            if isinstance(said, PlanningFailure):
                return said
            proposal.summary, proposal.model = clip(said, 4000), factory.model_name()
            proposal.figures = session_stats(agents.trace.session, agents.budget.spend)
    proposal.after = seed.listed.with_features(revision.result).planned_from(blob, seed.spec)
    save(_file(git), proposal.model_dump_json())
    return proposal


def _on_current_base(workspace: Workspace, seed: Snapshot) -> Snapshot:
    """The seed, without what a person has removed from the base by rewriting it."""
    git, base, path = workspace.git, workspace.settings.base, seed.layout.spec
    if not base or not find_rewrite(workspace.tip(), workspace.branch, base):
        return seed
    rebuild(open_branch(workspace), base)
    tip = workspace.tip().commit
    return Snapshot(git, git.commit(git.edit(tip, {path: seed.files[path]}), [tip], "The new spec"))


def forget(git: Git) -> None:
    _file(git).unlink(missing_ok=True)


def apply(
    workspace: Workspace, branch: Branch, start: Snapshot, proposal: Proposal, edit: SpecEdit | None
) -> None:
    git, path = workspace.git, start.layout.spec

    def decide(tip: Snapshot) -> Change:
        if tip.files.get(path) != start.files.get(path):
            raise BadInput(
                f"{path} has changed on {workspace.branch} meanwhile. Run `overnight replan` again."
            )
        return _change(tip, proposal, workspace.settings.effort.plan)

    if edit and edit.path == git.root / path and git.ask("symbolic-ref", "--quiet", "HEAD") == branch.ref:
        # Git moves a checkout over an edited file only if the index holds the new text already.
        git("update-index", "--add", "--", path)
    branch.record(decide)
    forget(git)
    if edit:
        remember(git, edit.path, edit.text)


def _change(tip: Snapshot, proposal: Proposal, effort: str) -> Change:
    """A run or a person may have changed the list since the proposal was made."""
    merged = merge_lists(proposal.before, proposal.after, tip.listed)
    found = differences(tip.listed, merged)
    reopened = {feature.id for verb, feature in found if verb == "Reopen"}
    merged = merged.with_features([f.reopened() if f.id in reopened else f for f in merged.features])
    counts = [f"{verb.lower()} {n}" for verb in VERBS if (n := sum(verb == each for each, _ in found))]
    title = f"Replan: {', '.join(counts) or 'no feature changes'}"
    notes = [ProgressEntry(what="planned", title=title, text=proposal.summary, figures=proposal.figures)]
    files: dict[str, TreeEntry | str | None] = {
        tip.layout.spec: TreeEntry("100644", proposal.spec),
        tip.layout.features: merged.text(),
    }
    for verb, feature in found:
        if verb == "Reopen":
            text = (
                f"The spec has changed. The test case was: {clip(tip.features[feature.id].test_case, 2000)}"
            )
            notes.append(ProgressEntry(feature=feature.id, what="reopened", title=feature.name, text=text))
        elif verb == "Retire":
            text = "Retired: the spec no longer asks for it."
            notes.append(ProgressEntry(feature=feature.id, what="steered", title=feature.name, text=text))
            files[proof_path(feature.id)] = None
    rows = "\n".join(f"{verb} {feature.id}: {line(feature.name)}" for verb, feature in found)
    spent = trailers(proposal.figures, proposal.model, effort) if proposal.figures else []
    return Change(title, f"{proposal.summary}\n\n{rows}", spent, notes, files=files)


def _file(git: Git) -> Path:
    return git.state / "proposal.json"


def _shown(git: Git) -> Proposal | None:
    try:
        return Proposal.model_validate_json(_file(git).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
