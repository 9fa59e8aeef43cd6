"""The Initializer's session, which turns a spec into a scaffold, a feature list and a way to test them."""

from dataclasses import dataclass

from gate.checks import Checks
from gate.gate import Gate
from gate.hooks import find_hook
from harness.agent_factory import SessionAgents
from harness.messages import Effort
from initializer.draft import Draft
from initializer.rounds import (
    MAP_CHARACTERS,
    SPEC_CHARACTERS,
    PlanningFailure,
    RoundFeedback,
    prompt,
    run_rounds,
)
from initializer.scaffold import ScaffoldValidator
from repository.features import Feature
from repository.file_map import file_map
from repository.filters import refuse_filtered_records
from repository.layout import CHANGES, MAP, PLANS, SETTINGS
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import clip, line
from repository.threads import in_thread


@dataclass(frozen=True)
class Scaffold:
    """What the Initializer made."""

    commit: str
    features: list[Feature]
    checks: Checks
    summary: str


async def initialize(
    gate: Gate, agents: SessionAgents, effort: Effort, seed: Snapshot, draft: Draft, *, existing: bool
) -> Scaffold | PlanningFailure:
    """Set the project up, without moving any branch.

    `seed` is the repository with the spec added. `existing` says whether it already held a project.
    """
    await in_thread(_require_writable_records, seed)
    hook = await in_thread(find_hook, seed)
    task = prompt("initialize", layout=seed.layout, existing=existing, imported=len(draft.given), hook=hook)
    validator = ScaffoldValidator(gate, seed, draft)
    async with gate.sandboxes.open(seed.commit, network=True) as sandbox:
        briefing = await in_thread(_briefing, seed, draft, sandbox.root, await gate.sandboxes.toolchain())

        async def validate() -> RoundFeedback:
            feedback = await validator.validate(sandbox)
            text = feedback.problems[0] if feedback.problems else "The scaffold works."
            agents.trace.add("gate", phase="Initialize", failed=bool(feedback.problems), text=text)
            return feedback

        tools = [draft.add_tool, draft.checks_tool]
        async with agents.agent(
            sandbox, system=prompt("initializer"), briefing=[briefing], tools=tools
        ) as agent:
            summary = await run_rounds(
                agent, task, validate, phase="Initialize", effort=effort, goal="set the project up"
            )
    if isinstance(summary, PlanningFailure):
        return summary
    return Scaffold(validator.scaffold.commit, list(draft.features.values()), draft.checks, summary)


def _require_writable_records(seed: Snapshot) -> None:
    """Refuse, before anything is paid for, a repository in which Overnight could not store its own files."""
    examples = [proof_path("F001"), f"{PLANS}/F001.md", f"{CHANGES}/F001.md"]
    refuse_filtered_records(seed, [*vars(seed.layout).values(), SETTINGS, *examples])


def _briefing(seed: Snapshot, draft: Draft, root: str, toolchain: str) -> str:
    user_checks = ""
    if draft.user_checks:
        user_checks = draft.checks.model_dump_json(include=set(draft.user_checks), exclude_none=True)
    imported = list(draft.given.values())[:100]
    return prompt(
        "briefing",
        root=root,
        toolchain=toolchain,
        files=file_map(path for path in seed.files if not seed.layout.is_protected(path)),
        map=clip(seed.text(MAP), MAP_CHARACTERS),
        layout=seed.layout,
        chosen=user_checks,
        spec=seed.spec,
        whole=len(seed.spec.text) <= SPEC_CHARACTERS,
        imported=[line(f"{feature.id} {feature.name}: {feature.test_case}", 200) for feature in imported],
    )
