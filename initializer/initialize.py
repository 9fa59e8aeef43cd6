"""The Initializer's session: from a spec to a scaffold, a list and the way to test them."""

from dataclasses import dataclass

from gate.checks import Checks
from gate.gate import Gate
from gate.hooks import find_hook
from harness.agent_factory import SessionAgents
from harness.messages import Effort
from initializer.draft import Draft
from initializer.rounds import WHOLE_SPEC, PlanningFailure, prompt, rounds
from initializer.scaffold import additions, problems
from repository.features import Feature
from repository.file_map import file_map
from repository.filters import filter_faults, refuse_filtered_records
from repository.git import TreeEntry, decode
from repository.layout import CHANGES, MAP, PLANS, SETTINGS
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import clip, few, line
from repository.textfiles import is_utf8, rewrite


@dataclass(frozen=True)
class Scaffold:
    commit: str
    features: list[Feature]
    checks: Checks
    summary: str


async def initialize(
    gate: Gate, agents: SessionAgents, effort: Effort, seed: Snapshot, draft: Draft, *, existing: bool
) -> Scaffold | PlanningFailure:
    """`seed` is the repository with the spec added. No branch is moved."""
    git, imported, hook = gate.git, list(draft.given.values()), find_hook(seed)
    records = [
        *vars(seed.layout).values(),
        SETTINGS,
        proof_path("F001"),
        f"{PLANS}/F001.md",
        f"{CHANGES}/F001.md",
    ]
    refuse_filtered_records(seed, records)  # Before anything is paid for.
    async with gate.sandboxes.open(seed.commit, network=True) as box:
        briefing = prompt(
            "briefing",
            root=box.root,
            toolchain=await gate.sandboxes.toolchain(),
            files=file_map(path for path in seed.files if not seed.layout.is_protected(path)),
            map=clip(seed.text(MAP), 10_000),
            layout=seed.layout,
            chosen=draft.chosen
            and draft.checks.model_dump_json(include=set(draft.chosen), exclude_none=True),
            spec=seed.spec,
            whole=len(seed.spec.text) <= WHOLE_SPEC,
            imported=[line(f"{f.id} {f.name}: {f.test_case}", 200) for f in imported[:100]],
        )
        scaffold = seed

        async def inspect() -> tuple[list[str], str]:
            nonlocal scaffold
            first = scaffold is seed
            tree, dropped = additions(seed, await box.snapshot())
            if not (found := [exclusion.reason for exclusion in box.excluded]):
                await box.restore(tree := _in_old_format(seed, tree))
                scaffold = Snapshot(git, git.commit(tree, [seed.commit], "The scaffold"))
                unfiltered = filter_faults(seed, scaffold, git.changes(seed.commit, tree))
                tried = problems(gate, seed, scaffold, draft, fussy=first)
                found = [*draft.problems(), *unfiltered, *[problem async for problem in tried]]
            text = found[0] if found else "The scaffold works."
            agents.trace.add("gate", phase="Initialize", failed=bool(found), text=text)
            return found, few(dropped)

        task = prompt("initialize", layout=seed.layout, existing=existing, imported=len(imported), hook=hook)
        tools, goal = [draft.add_tool, draft.checks_tool], "set the project up"
        async with agents.agent(box, system=prompt("initializer"), briefing=[briefing], tools=tools) as agent:
            summary = await rounds(agent, task, inspect, phase="Initialize", effort=effort, goal=goal)
    if isinstance(summary, PlanningFailure):
        return summary
    return Scaffold(scaffold.commit, list(draft.features.values()), draft.checks, summary)


def _in_old_format(seed: Snapshot, tree: str) -> str:
    """The tree in which each text file that was added to has the encoding and line endings that it had."""
    git, mended = seed.git, {}
    for path, entry in git.changes(seed.commit, tree).items():
        if entry and entry.mode.startswith("100") and path in seed.files:
            old, new = (content or b"" for content in git.blobs([seed.files[path].id, entry.id]))
            if is_utf8(new) and (kept := rewrite(old, decode(new))) != new:
                mended[path] = TreeEntry(entry.mode, git.store(kept).id)
    return git.edit(tree, mended)
