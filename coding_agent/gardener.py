"""A visit to the garden: two agents look for stale docs and for technical debt, and file chores."""

from dataclasses import dataclass

from pydantic import Field

from coding_agent.briefing import project_overview, prompt
from gate.gate import Gate
from harness.agent_factory import SessionAgents
from harness.backend import TurnResult
from harness.messages import Effort
from harness.tools.tool import Arguments, Tool
from repository.features import Words
from repository.file_map import file_map
from repository.layout import CHANGES
from repository.progress import read_progress
from repository.snapshot import Snapshot
from repository.text import clip, few, line
from repository.threads import in_thread

ROLES = ("docs", "debt")
MOST_CHORES = 3
"""The most that each of the two agents may file."""
LESSONS, PROGRESS_TAIL = 20, 200_000
COMMITS = 40


class Chore(Arguments):
    name: Words = Field(max_length=200, description="A few imperative words, for the commit's subject.")
    done_when: Words = Field(max_length=2000, description="What a reviewer can see to be true afterwards.")
    evidence: str = Field(default="", max_length=4000, description="What is wrong now, with paths and lines.")


class Chores(Arguments):
    chores: list[Chore] = Field(max_length=MOST_CHORES)


async def _noted(_: Chores) -> str:
    return "Noted."


FILE_CHORES = Tool(
    "file_chores",
    f"End your visit with up to {MOST_CHORES} chores, the most useful first, or with none. Each goes to a "
    "coding agent that sees only what you write here.",
    Chores,
    _noted,
    ends=True,
)


@dataclass
class Findings:
    chores: list[Chore]
    cut_short: TurnResult | None = None
    """Why an agent did not finish."""


async def find_chores(
    gate: Gate, agents: SessionAgents, effort: Effort, tip: Snapshot, since: str | None
) -> Findings:
    """`since` is the commit that the last visit saw."""
    found = Findings([])
    waiting = [f.name for f in tip.features.values() if f.kind == "chore" and f.id not in tip.passing]
    async with gate.open_sandbox(tip, tip.commit) as checkout:
        await checkout.prepare()
        briefing = [
            await project_overview(gate.sandboxes, tip, checkout.box),
            await in_thread(_news, tip, since),
        ]
        for role in ROLES:
            filed = [*(f"{chore.name} ({chore.done_when})" for chore in found.chores), *waiting]
            task = prompt(f"garden_{role}", lessons=_lessons(tip), filed=few(list(map(line, filed)), 30))
            async with agents.agent(
                checkout.box,
                system=prompt("gardener", layout=tip.layout),
                briefing=briefing,
                tools=[FILE_CHORES],
            ) as agent:
                result = await agent.turn(0, task, phase="Garden", effort=effort)
            if result.call and result.call.name == FILE_CHORES.name:
                found.chores += Chores.model_validate(result.call.arguments).chores
            elif result.kind != "done":
                found.cut_short = result
                if result.resumable:
                    break
            await checkout.box.restore(await in_thread(tip.git.tree, tip.commit))
    return found


def _news(tip: Snapshot, since: str | None) -> str:
    git, layout = tip.git, tip.layout
    span = f"{since}..{tip.commit}" if since else tip.commit
    changed = git.changes(since, tip.commit) if since else {}
    return prompt(
        "garden_news",
        files=file_map(path for path in tip.files if not layout.is_protected(path)),
        since=since[:12] if since else None,
        commits=map(
            line, git("log", f"-{COMMITS}", "--no-show-signature", "--format=%h %s", span).split("\n")
        ),
        changed=few(
            [
                line(path) + ("" if entry else " (deleted)")
                for path, entry in changed.items()
                if not layout.is_protected(path)
            ],
            150,
        ),
        coming=few([line(f.name, 60) for f in tip.features.values() if f.id not in tip.passing], 30),
    )


def _lessons(tip: Snapshot) -> list[str]:
    """What went wrong lately, also before the last visit, since a mistake may recur only rarely."""
    rows = []
    for entry in read_progress(tip.text(tip.layout.progress)[-PROGRESS_TAIL:]):
        words = line(clip(entry.text, 500), 600)
        if entry.what in ("failed", "reopened"):
            rows.append(f"{entry.feature} {entry.what}: {words}")
        elif (
            entry.what == "landed" and entry.figures and (entry.figures.red_gates or entry.figures.rejections)
        ):
            rows.append(f"{entry.feature} needed repairs ({CHANGES}/{entry.feature}.md): {words}")
    return rows[-LESSONS:]
