"""The session in which the Initializer brings the feature list up to date with a changed spec."""

from gate.gate import Gate
from harness.agent_factory import SessionAgents
from harness.messages import Effort
from initializer.revision import Revision
from initializer.rounds import (
    MAP_CHARACTERS,
    SPEC_CHARACTERS,
    PlanningFailure,
    RoundFeedback,
    prompt,
    run_rounds,
)
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.spec import OPENING, key
from repository.text import clip, few, line
from repository.threads import in_thread

SHOWN_IN_FULL = 200
SHOWN_BY_NAME = 500


async def replan(
    gate: Gate, agents: SessionAgents, effort: Effort, seed: Snapshot, revision: Revision
) -> str | PlanningFailure:
    """Have the model complete `revision`, and return its summary. `seed` is the project with its new spec."""

    async def validate() -> RoundFeedback:
        return RoundFeedback(list(revision.problems()))

    undecided = [id for id in revision.given if id in revision.undecided]
    task = prompt("replan", undecided=few(undecided, 100), everything=revision.affects_all)
    tools = [revision.add_tool, revision.settle_tool]
    async with gate.sandboxes.open(seed.commit) as sandbox:
        briefing = await in_thread(_briefing, seed, revision, sandbox.root)
        async with agents.agent(
            sandbox, system=prompt("replanner"), briefing=[briefing], tools=tools
        ) as agent:
            return await run_rounds(
                agent, task, validate, phase="Replan", effort=effort, goal="brought the list up to date"
            )


def _briefing(seed: Snapshot, revision: Revision, root: str) -> str:
    spec, features = seed.spec, list(revision.given.values())
    sections = [section for section in spec.sections if key(section.title) in revision.changed]
    texts = [section.text for section in sections]
    if OPENING in revision.changed:
        texts.insert(0, spec.opening)
    changed = "\n\n".join(texts)
    touchable = [feature for feature in features if revision.touchable(feature)]
    undecided_first = sorted(touchable, key=lambda feature: feature.id not in revision.undecided)
    shown = {feature.id: feature for feature in undecided_first[:SHOWN_IN_FULL]}
    others = [line(f"{feature.id} {feature.name}", 80) for feature in features if feature.id not in shown]
    return prompt(
        "changes",
        root=root,
        layout=seed.layout,
        map=clip(seed.text(MAP), MAP_CHARACTERS),
        changed=changed if len(changed) <= SPEC_CHARACTERS else None,
        sections=sections[:SHOWN_BY_NAME],
        gone=few(revision.removed_sections, 100),
        diff=clip(_spec_diff(seed), SPEC_CHARACTERS // 3),
        features=[feature.but(test_case=clip(feature.test_case, 2000)) for feature in shown.values()],
        checks={id: few(list(proof.checks)) for id, proof in seed.stored_proofs.items()},
        others=others[:SHOWN_BY_NAME],
        more=len(others) > SHOWN_BY_NAME,
    )


def _spec_diff(seed: Snapshot) -> str:
    """How the spec has changed since it was planned. It is empty if a shallow clone lacks the old spec."""
    git, planned = seed.git, seed.listed.planned_spec
    old = git.resolve(f"{planned}^{{blob}}") if planned else None
    if not old:
        return ""
    options = ("--no-ext-diff", "--no-textconv", "--no-color", "--ignore-space-change")
    diff = git("diff", *options, old, seed.files[seed.layout.spec].id)
    # The file's header ends with the line that starts with `+++`.
    return diff.partition("\n+++ ")[2].partition("\n")[2]
