"""The Initializer's session: from a spec to a scaffold, a list and the way to test them."""

from dataclasses import dataclass

from gate.checks import Checks
from gate.features import Feature
from gate.filemap import file_map
from gate.gate import Gate
from gate.hooks import find_hook
from gate.layout import MAP
from gate.project import Project
from gate.text import clip, few, line
from harness.agent import Ending
from harness.crew import Crew
from harness.messages import Effort
from harness.templates import prompts_beside
from initializer.draft import Draft
from initializer.scaffold import additions, problems

ROUNDS = 3
WHOLE_SPEC = 60_000
"""Characters. A longer spec is read in parts."""
prompt = prompts_beside(__file__)


@dataclass(frozen=True)
class Scaffold:
    commit: str
    features: list[Feature]
    checks: Checks
    summary: str


@dataclass(frozen=True)
class Failure:
    reason: str
    ending: Ending | None = None
    """How the model's turn ended, if that is what failed."""


async def initialize(
    gate: Gate, crew: Crew, effort: Effort, seed: Project, draft: Draft, *, existing: bool
) -> Scaffold | Failure:
    """`seed` is the repository with the spec added. No branch is moved."""
    git, imported, hook = gate.git, list(draft.given.values()), find_hook(seed)
    async with gate.sandboxes.open(seed.commit, network=True) as box:
        briefing = prompt(
            "briefing",
            root=box.root,
            toolchain=await gate.sandboxes.toolchain(),
            files=file_map(path for path in seed.files if not seed.layout.is_protected(path)),
            map=clip(seed.text(MAP), 10_000),
            layout=seed.layout,
            spec=seed.spec,
            whole=len(seed.spec.text) <= WHOLE_SPEC,
            imported=[line(f"{f.id} {f.name}: {f.test_case}", 200) for f in imported[:100]],
        )
        tools = [draft.add_tool, draft.checks_tool]
        async with crew.agent(box, system=prompt("initializer"), briefing=[briefing], tools=tools) as agent:
            task = prompt(
                "initialize", layout=seed.layout, existing=existing, imported=len(imported), hook=hook
            )
            summary = ""
            for number in range(ROUNDS):
                ending = await agent.turn(number, task, phase="Initialize", effort=effort)
                if ending.kind != "done":
                    return failure(ending)
                summary = summary or ending.text
                tree, dropped = additions(seed, await box.snapshot())
                await box.restore(tree)
                scaffold = Project(git, git.commit(tree, [seed.commit], "The scaffold"))
                found = [*draft.problems(), *[p async for p in problems(gate, seed, scaffold, draft.checks)]]
                crew.trace.add(
                    "gate",
                    phase="Initialize",
                    failed=bool(found),
                    text=found[0] if found else "The scaffold works.",
                )
                if not found:
                    return Scaffold(scaffold.commit, list(draft.features.values()), draft.checks, summary)
                task = prompt("mend", heading="Initialize", problems=found, dropped=few(dropped))
    return Failure("\n".join([f"After {ROUNDS} rounds the model had not set the project up:", *found]))


def failure(ending: Ending) -> Failure:
    if ending.call and isinstance(said := ending.call.arguments, dict):
        question = f"\nIts question: {said['question']}" if said.get("question") else ""
        return Failure(f"The model gave up: {said['reason']}{question}", ending)
    return Failure(ending.text, ending)
