"""A reviewer that compares several green candidates for one job."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from coding_agent.briefing import project_overview, spec_part
from coding_agent.desk import prompt
from coding_agent.job import Job, Work, session_stats
from coding_agent.review import GENERATED
from coding_agent.workshop import Workshop
from harness.tools.tool import Arguments, Tool, ToolError
from repository.errors import InfrastructureError
from repository.progress import SessionStats
from repository.snapshot import Snapshot
from repository.text import clip

DIFFS_CHARACTERS = 60_000


class Choose(Arguments):
    candidate: int
    reasons: str


class Choice(BaseModel):
    index: int | None = None
    """None if the reviewer made none."""
    reasons: str = ""
    figures: SessionStats = Field(default_factory=SessionStats)


async def compare(shop: Workshop, job: Job, works: Sequence[Work]) -> Choice:
    """Asked again with the same job and works, it carries on where it stopped."""
    base, agents = Snapshot.at(shop.git, job.base), shop.agents(job.session, job.feature.id, job.limits)
    diffs = (shop.git.diff(job.base, work.candidate, "--", ".", *GENERATED) for work in works)
    shown = zip(works, (clip(diff, DIFFS_CHARACTERS // len(works)) for diff in diffs), strict=True)
    task = prompt("choose", feature=job.feature, spec=spec_part(base, job.feature), candidates=list(shown))
    model, choice = shop.options.review_model or job.model, Choice()
    journal = shop.checkpoint(job.session) / f"{'-'.join(work.candidate[:8] for work in works)}.jsonl"
    agents.trace.add(
        "start", text=f"Choose a candidate: {job.feature.name}", model=shop.models.get(model).name
    )
    try:
        async with shop.gate.bench(base, works[0].candidate) as bench:
            await shop.gate.sandboxes.show(work.candidate for work in works)
            await bench.prepare()
            async with agents.agent(
                bench.box,
                model=model,
                system=prompt("chooser"),
                briefing=[await project_overview(shop, base, bench.box, author=False)],
                tools=[_choose_tool(len(works))],
                journal=journal,
                author=False,
            ) as reviewer:
                ending = await reviewer.turn(0, task, phase="Review", effort=job.effort.verify)
        choice.reasons = ending.text
        if ending.call and ending.call.name == "choose":
            given = Choose.model_validate(ending.call.arguments)
            choice = Choice(index=given.candidate - 1, reasons=clip(given.reasons.strip(), 4000))
    except (InfrastructureError, OSError) as error:
        choice.reasons = str(error)
    agents.trace.add("end", result="chosen", text=choice.reasons, failed=choice.index is None)
    choice.figures = session_stats(job.session, agents.budget.spend)
    return choice


def _choose_tool(count: int) -> Tool:
    async def choose(given: Choose) -> str:
        if not 1 <= given.candidate <= count:
            raise ToolError(f"The candidates are numbered from 1 to {count}.")
        return "Noted."

    description = "End the review with the best candidate's number. Say in reasons what sets it apart."
    return Tool("choose", description, Choose, choose, ends=True)
