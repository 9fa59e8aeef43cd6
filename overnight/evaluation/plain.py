"""The baseline: the same model and tools in one long conversation, with no list, gate or review."""

from harness.agent import Agent
from harness.options import Limits
from harness.templates import prompts_beside
from overnight.evaluation.trial import KEPT_ASKING, MOST_ROUNDS, Trial, question_in
from overnight.settings import Budget
from overnight.wiring import open_gate_and_agents, start_session
from repository.file_map import file_map
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.text import clip

SESSION = "plain"
SESSIONS = 30
"""The conversation gets the steps, minutes and tokens of this many sessions."""
prompt = prompts_beside(__file__)


async def build_plain(trial: Trial) -> None:
    journal = trial.folder / "conversation.jsonl"
    if fresh := not journal.exists():
        trial.begin()
    git = trial.git
    if not git.resolve("HEAD"):
        git("update-ref", "HEAD", git.empty_commit())
    start = Snapshot(git, git("rev-parse", "HEAD"))
    async with open_gate_and_agents(git, trial.settings, trial.run_budget, trial.event) as (gate, factory):
        sandboxes = gate.sandboxes
        if fresh:
            sandboxes.discard(SESSION)  # A deleted evaluation may have left one for this path.
        agents = start_session(factory, "Build", _limits(trial.settings.budget), SESSION)
        async with sandboxes.open(start.commit, keep=SESSION, network=True) as box:
            briefing = prompt(
                "briefing",
                root=box.root,
                toolchain=await sandboxes.toolchain(),
                files=file_map(start.files),
                map=clip(start.text(MAP), 10_000),
            )
            async with agents.agent(
                box, system=prompt("plain"), briefing=[briefing], tools=[], journal=journal
            ) as agent:
                stopped = await _converse(trial, agent)
            commit = git.commit(await box.snapshot(), [start.commit], "Build it in one conversation")
        agents.trace.add("end", result="failed" if stopped else "candidate", text=stopped)
        git("reset", "--quiet", "--hard", commit)
        trial.finish(commit, 0 if stopped else 1, stopped)
        sandboxes.discard(SESSION)


async def _converse(trial: Trial, agent: Agent) -> str:
    """Why it stopped short, if it did. On a resume, the journal gives the earlier turns' endings again."""
    trial.record.questions = []
    task = prompt("build", spec=trial.task.spec)
    for number in range(MOST_ROUNDS):
        ending = await agent.turn(number, task, phase="Build", effort=trial.settings.effort.execute)
        if ending.kind == "done":
            return ""
        if not (question := question_in(ending)):
            trial.say(ending.text)
            return trial.cause(ending, "it gave up" if ending.call else "it got stuck or reached a limit")
        task = prompt("answer", answer=trial.answer(question))
    return KEPT_ASKING


def _limits(budget: Budget) -> Limits:
    """Money is left to the trial's purse, as in the other arms."""
    return budget.session.model_copy(
        update={
            "session_usd": budget.run_usd,
            "session_minutes": budget.session_minutes * SESSIONS,
            "session_tokens": budget.session_tokens and budget.session_tokens * SESSIONS,
            "phase_steps": budget.phase_steps * SESSIONS,
        }
    )
