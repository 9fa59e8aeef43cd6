"""The Initializer's second kind of session: bringing the list up to date with a changed spec."""

from gate.gate import Gate
from harness.agent_factory import SessionAgents
from harness.messages import Effort
from initializer.revision import Revision
from initializer.rounds import WHOLE_SPEC, PlanningFailure, prompt, rounds
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.spec import OPENING, key
from repository.text import clip, few, line

SHOWN_IN_FULL, SHOWN_BY_NAME = 200, 500


async def replan(
    gate: Gate, agents: SessionAgents, effort: Effort, seed: Snapshot, revision: Revision
) -> str | PlanningFailure:
    """The model's summary, once `revision` is complete. `seed` is the project with its new spec."""

    async def inspect() -> tuple[list[str], str]:
        return list(revision.problems()), ""

    tools = [revision.add_tool, revision.settle_tool]
    async with (
        gate.sandboxes.open(seed.commit) as box,
        agents.agent(
            box, system=prompt("replanner"), briefing=[_briefing(seed, revision, box.root)], tools=tools
        ) as agent,
    ):
        undecided = [id for id in revision.given if id in revision.undecided]
        task = prompt("replan", undecided=few(undecided, 100), everything=revision.everything)
        goal = "brought the list up to date"
        return await rounds(agent, task, inspect, phase="Replan", effort=effort, goal=goal)


def _briefing(seed: Snapshot, revision: Revision, root: str) -> str:
    spec, features = seed.spec, list(revision.given.values())
    sections = [section for section in spec.sections if key(section.title) in revision.changed]
    changed = "\n\n".join([spec.opening] * (OPENING in revision.changed) + [s.text for s in sections])
    near = sorted(filter(revision.touchable, features), key=lambda f: f.id not in revision.undecided)
    shown = {feature.id: feature for feature in near[:SHOWN_IN_FULL]}
    others = [line(f"{f.id} {f.name}", 80) for f in features if f.id not in shown]
    return prompt(
        "changes",
        root=root,
        layout=seed.layout,
        map=clip(seed.text(MAP), 10_000),
        changed=changed if len(changed) <= WHOLE_SPEC else None,
        sections=sections[:SHOWN_BY_NAME],
        gone=few(revision.gone, 100),
        diff=clip(_diff(seed), WHOLE_SPEC // 3),
        features=[feature.but(test_case=clip(feature.test_case, 2000)) for feature in shown.values()],
        checks={id: few(list(proof.checks)) for id, proof in seed.stored_proofs.items()},
        others=others[:SHOWN_BY_NAME],
        more=len(others) > SHOWN_BY_NAME,
    )


def _diff(seed: Snapshot) -> str:
    """Empty where the earlier spec is gone, as in a shallow clone."""
    git, planned = seed.git, seed.listed.planned_spec
    if not (old := planned and git.resolve(f"{planned}^{{blob}}")):
        return ""
    options = ("--no-ext-diff", "--no-textconv", "--no-color", "--ignore-space-change")
    return (
        git("diff", *options, old, seed.files[seed.layout.spec].id).partition("\n+++ ")[2].partition("\n")[2]
    )
