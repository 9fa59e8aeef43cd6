"""What a reviewer is shown and how it answers: for one candidate, and for a choice among several."""

import re
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field, StrictBool

from coding_agent.briefing import project_overview, prompt, spec_section
from coding_agent.checkpoint import sessions_folder
from coding_agent.job import Job, Work, session_stats
from gate.gate import Gate
from gate.submission import SubmissionDiff
from gate.testing import TestRun
from harness.agent_factory import AgentFactory
from harness.tools.tool import Arguments, Tool, ToolError
from repository.errors import InfrastructureError
from repository.layout import WITHOUT_LOCK_FILES
from repository.progress import SessionStats
from repository.proofs import Control
from repository.snapshot import Snapshot
from repository.text import clip, few, line
from repository.threads import in_thread

DIFF_CHARACTERS = 40_000
ALL_DIFFS_CHARACTERS = 60_000
WITHOUT_GENERATED = (*WITHOUT_LOCK_FILES, ":!*.min.js")
TOOL_SETTINGS = re.compile(
    r"(^|/)(pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Makefile|\.git\w+|[\w.]+\.config\.\w+|\.\w+rc\S*)$"
)
"""Files that can change how tests run, so the reviewer is asked to look closely at them."""


class ReviewVerdict(Arguments):
    approve: StrictBool
    reasons: str | list[str]

    @property
    def text(self) -> str:
        if isinstance(self.reasons, str):
            return self.reasons
        return "\n".join(f"- {reason}" for reason in self.reasons)


async def _accept_verdict(_: ReviewVerdict) -> str:
    return "Noted."


VERDICT_TOOL = Tool(
    "verdict",
    "End the review. To approve, say in reasons what you tried. To reject, give each defect with the input "
    "that shows it, and what was expected: the author sees nothing else.",
    ReviewVerdict,
    _accept_verdict,
    ends=True,
)


def review_prompt(work: Work, diff: SubmissionDiff, failures: Mapping[str, tuple[Control, TestRun]]) -> str:
    """`failures` is how each check did without its feature. This blocks."""
    base, git, id = diff.base, diff.git, work.feature.id
    to_come = [other for other in base.features.values() if not other.passes and other.id != id]
    to_come.sort(key=lambda other: other.spec != work.feature.spec)
    settings = [path for path in diff.changes if path == base.layout.setup or TOOL_SETTINGS.search(path)]
    return prompt(
        "review",
        feature=work.feature,
        work=work,
        spec=spec_section(base, work.feature),
        reopened=id in base.stored_proofs and id not in base.proofs,
        others=few([line(other.name, 60) for other in to_come], 12),
        runs=failures,
        breaks=[clip(git.diff(f"{commit}^", commit), 3000) for commit in dict.fromkeys(work.broken.values())],
        amendments=[_amendment(work, diff, path) for path in work.amendments],
        rigging=[*diff.test_files, *settings][:50],
        files=[path if entry else f"{path} (deleted)" for path, entry in diff.changes.items()][:200],
        diff=clip(_patch(base, work), DIFF_CHARACTERS),
    )


def _amendment(work: Work, diff: SubmissionDiff, path: str) -> dict[str, object]:
    base = diff.base
    checks = [path, *work.affected.get(path, ())]
    owners = dict.fromkeys(base.owners[check] for check in checks if check in base.owners)
    old, new = work.frozen.get(path) or base.files.get(path), diff.entry(path)
    patch = (
        diff.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", old.id, new.id)
        if old and new
        else ""
    )
    return {
        "path": path,
        "reason": work.amendments[path],
        "features": [base.features[id] for id in owners],
        "diff": clip(patch, 6000),
    }


def _patch(base: Snapshot, work: Work) -> str:
    return base.git.diff(base.commit, work.candidate, "--", ".", *WITHOUT_GENERATED)


class Choose(Arguments):
    candidate: int
    reasons: str


class Choice(BaseModel):
    index: int | None = None
    """The chosen candidate, or None if the reviewer chose none."""
    reasons: str = ""
    stats: SessionStats = Field(default_factory=SessionStats)


async def choose_candidate(
    job: Job, works: Sequence[Work], gate: Gate, factory: AgentFactory, review_model: str | None
) -> Choice:
    """Have a reviewer compare green candidates. Asked again with the same ones, it resumes."""
    base = await Snapshot.load(gate.git, job.base)
    agents, model = factory.for_session(job.session, job.feature.id, job.limits), review_model or job.model
    patches = [
        clip(await in_thread(_patch, base, work), ALL_DIFFS_CHARACTERS // len(works)) for work in works
    ]
    candidates = list(zip(works, patches, strict=True))
    task = prompt("choose", feature=job.feature, spec=spec_section(base, job.feature), candidates=candidates)
    journal = sessions_folder(gate.git) / job.session / f"{'-'.join(w.candidate[:8] for w in works)}.jsonl"
    agents.trace.add("start", text=f"Choose a candidate: {job.feature.name}", model=factory.model_name(model))
    try:
        async with gate.open_sandbox(base, works[0].candidate) as checkout:
            await gate.sandboxes.show(work.candidate for work in works)
            await checkout.prepare()
            async with agents.agent(
                checkout.box,
                model=model,
                system=prompt("chooser"),
                briefing=[await project_overview(gate.sandboxes, base, checkout.box, author=False)],
                tools=[_choose_tool(len(works))],
                journal=journal,
                author=False,
            ) as reviewer:
                result = await reviewer.turn(0, task, phase="Review", effort=job.effort.verify)
        choice = Choice(reasons=result.text)
        if result.call and result.call.name == "choose":
            given = Choose.model_validate(result.call.arguments)
            choice = Choice(index=given.candidate - 1, reasons=clip(given.reasons.strip(), 4000))
    except (InfrastructureError, OSError) as error:
        choice = Choice(reasons=str(error))
    agents.trace.add("end", result="chosen", text=choice.reasons, failed=choice.index is None)
    choice.stats = session_stats(job.session, agents.budget.spend)
    return choice


def _choose_tool(count: int) -> Tool:
    async def choose(given: Choose) -> str:
        if not 1 <= given.candidate <= count:
            raise ToolError(f"The candidates are numbered from 1 to {count}.")
        return "Noted."

    description = "End the review with the best candidate's number. Say in reasons what sets it apart."
    return Tool("choose", description, Choose, choose, ends=True)
