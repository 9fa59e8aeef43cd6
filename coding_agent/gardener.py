"""A visit to the garden: two agents look for stale docs and for debt, and name chores."""

from dataclasses import dataclass

from pydantic import Field

from coding_agent.briefing import project_overview
from coding_agent.desk import prompt
from coding_agent.workshop import Workshop
from harness.agent import TurnResult
from harness.agent_factory import SessionAgents
from harness.tools.tool import Arguments, Tool
from repository.features import Words
from repository.file_map import file_map
from repository.layout import CHANGES
from repository.progress import read_progress
from repository.snapshot import Snapshot
from repository.text import clip, few, line

ROLES = ("docs", "debt")
MOST_CHORES = 3
"""For each role."""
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


async def look_around(
    shop: Workshop, agents: SessionAgents, project: Snapshot, since: str | None
) -> Findings:
    """`since` is the commit that the last visit saw."""
    found = Findings([])
    waiting = [f.name for f in project.features.values() if f.kind == "chore" and f.id not in project.passing]
    async with shop.gate.bench(project, project.commit) as bench:
        await bench.prepare()
        briefing = [await project_overview(shop, project, bench.box), _news(project, since)]
        for role in ROLES:
            filed = [*(f"{chore.name} ({chore.done_when})" for chore in found.chores), *waiting]
            task = prompt(f"garden_{role}", lessons=_lessons(project), filed=few(list(map(line, filed)), 30))
            async with agents.agent(
                bench.box,
                system=prompt("gardener", layout=project.layout),
                briefing=briefing,
                tools=[FILE_CHORES],
            ) as agent:
                ending = await agent.turn(0, task, phase="Garden", effort=shop.options.effort.execute)
            if ending.call and ending.call.name == FILE_CHORES.name:
                found.chores += Chores.model_validate(ending.call.arguments).chores
            elif ending.kind != "done":
                found.cut_short = ending
                if ending.resumable:
                    break
            await bench.box.restore(project.git.tree(project.commit))
    return found


def _news(project: Snapshot, since: str | None) -> str:
    git, layout = project.git, project.layout
    span = f"{since}..{project.commit}" if since else project.commit
    changed = git.changes(since, project.commit) if since else {}
    return prompt(
        "garden_news",
        files=file_map(path for path in project.files if not layout.is_protected(path)),
        since=since and since[:12],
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
        coming=few([line(f.name, 60) for f in project.features.values() if f.id not in project.passing], 30),
    )


def _lessons(project: Snapshot) -> list[str]:
    """What went wrong lately. Earlier visits don't limit it, as a lesson may recur only slowly."""
    rows = []
    for note in read_progress(project.text(project.layout.progress)[-PROGRESS_TAIL:]):
        words = line(clip(note.text, 500), 600)
        if note.what in ("failed", "reopened"):
            rows.append(f"{note.feature} {note.what}: {words}")
        elif note.what == "landed" and note.figures and (note.figures.red_gates or note.figures.rejections):
            rows.append(f"{note.feature} needed repairs ({CHANGES}/{note.feature}.md): {words}")
    return rows[-LESSONS:]
