"""The two ways to solve a task: with Overnight, or in the plain conversation that is the baseline."""

import asyncio
from functools import partial

from harness.agent import Agent
from harness.options import SessionLimits
from harness.templates import prompts_beside
from initializer.rounds import PlanningFailure
from overnight.bootstrap import bootstrap
from overnight.evaluation.trial import KEPT_ASKING, MAX_ROUNDS, OWN_BUDGET, Trial, question_in
from overnight.exits import INTERRUPTED
from overnight.run.night import run_night
from overnight.scheduler.priority import ready
from overnight.scheduler.scheduler import Scope
from overnight.settings import Budget
from overnight.steer import changes
from overnight.wiring import open_branch, open_gate_and_agents, start_session
from overnight.workspace import Workspace, remembered_branch
from repository.errors import InfrastructureError
from repository.file_map import file_map
from repository.git import Git
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.text import clip
from repository.threads import in_thread

INIT_FAILED = "init failed"
BLOCKED = "features used up their attempts"
PLAIN_SESSION = "plain"
PLAIN_SESSIONS = 30
"""The plain conversation gets the steps, minutes and tokens of this many sessions."""
prompt = prompts_beside(__file__)


async def solve_with_overnight(trial: Trial) -> None:
    """Solve the task with Overnight itself: `init`, then `run` and `answer` until there is no more to do."""
    if not remembered_branch(trial.git):
        await trial.begin()
        if stopped := await _init(trial):
            trial.finish(await in_thread(trial.git.resolve, "HEAD"), 0, stopped)
            return
    workspace = await in_thread(Workspace.open, trial.git.root, trial.arm.flags)
    stopped = await _run(trial, workspace)
    tip = await _load_tip(workspace)
    claimed = len(tip.passing) / len(tip.features)
    trial.finish(tip.commit, claimed, "" if claimed == 1 else stopped)


async def _init(trial: Trial) -> str:
    """Run `init`, and return why it failed if it did. Answers go into the spec, as no feature exists yet."""
    spec = trial.task.spec
    for _ in range(MAX_ROUNDS):
        made = await bootstrap(
            trial.git.root, spec, None, [], trial.arm.flags, trial, parent=trial.run_budget
        )
        if not isinstance(made, PlanningFailure):
            return ""
        trial.say(made.reason)
        if not made.ending:
            return INIT_FAILED
        if not (question := question_in(made.ending)):
            return trial.cause(made.ending, INIT_FAILED)
        spec += f"\n\nQuestion: {' '.join(question.split())}\nAnswer: {trial.answer(question)}\n"
    return KEPT_ASKING


async def _run(trial: Trial, workspace: Workspace) -> str:
    """Run and answer in turns. Return the reason to record if features are left that don't pass."""
    features = (await _load_tip(workspace)).features
    # Each approval takes a round too, and a chain of features may need one for each.
    for _ in range(MAX_ROUNDS + 2 * len(features)):
        await _answer_all(trial, workspace)
        before = await _load_tip(workspace)
        if not ready(before):
            return BLOCKED
        if trial.out_of_money():
            return OWN_BUDGET
        summary = await run_night(workspace, Scope(), None, trial, parent=trial.run_budget)
        trial.log(summary.text())
        if summary.status == INTERRUPTED:
            raise asyncio.CancelledError
        after = await _load_tip(workspace)
        idle = after.commit == before.commit and not trial.run_budget.exhausted()
        if idle or trial.account_failed:
            raise InfrastructureError(summary.stopped)
    return KEPT_ASKING


async def _answer_all(trial: Trial, workspace: Workspace) -> None:
    """Answer each question and grant each approval. Approvals don't count, as the model did not ask."""
    for feature in (await _load_tip(workspace)).features.values():
        if feature.awaiting:
            text = "yes"
        elif feature.blocked and feature.attempts < workspace.settings.budget.attempts:
            text = trial.answer(feature.blocked)
        else:
            continue
        branch = await in_thread(open_branch, workspace)
        await in_thread(branch.record, partial(changes.answer, id=feature.id, text=text))
        trial.save()


async def _load_tip(workspace: Workspace) -> Snapshot:
    return await in_thread(lambda: workspace.tip().preload())


async def solve_plain(trial: Trial) -> None:
    """Solve the task in one long conversation, with the same model and tools but no list, gate or review."""
    journal = trial.folder / "conversation.jsonl"
    fresh = not journal.exists()
    if fresh:
        await trial.begin()
    git = trial.git
    start = await in_thread(_starting_commit, git)
    tracked = await in_thread(git.files, start)
    async with open_gate_and_agents(git, trial.settings, trial.run_budget, trial.event) as (gate, factory):
        sandboxes = gate.sandboxes
        if fresh:
            sandboxes.discard(PLAIN_SESSION)  # A deleted evaluation may have left one for this path.
        agents = start_session(factory, "Build", _plain_limits(trial.settings.budget), PLAIN_SESSION)
        async with sandboxes.open(start, keep=PLAIN_SESSION, network=True) as sandbox:
            briefing = prompt(
                "briefing",
                root=sandbox.root,
                toolchain=await sandboxes.toolchain(),
                files=file_map(tracked),
                map=clip(git.text(start, MAP) or "", 10_000),
            )
            async with agents.agent(
                sandbox, system=prompt("plain"), briefing=[briefing], tools=[], journal=journal
            ) as agent:
                stopped = await _converse(trial, agent)
            tree = await sandbox.snapshot()
        commit = await in_thread(git.commit, tree, [start], "Build it in one conversation")
        agents.trace.add("end", result="failed" if stopped else "candidate", text=stopped)
        await in_thread(git, "reset", "--quiet", "--hard", commit)
        trial.finish(commit, 0 if stopped else 1, stopped)
        sandboxes.discard(PLAIN_SESSION)


def _starting_commit(git: Git) -> str:
    if not git.resolve("HEAD"):
        git("update-ref", "HEAD", git.empty_commit())
    return git("rev-parse", "HEAD")


async def _converse(trial: Trial, agent: Agent) -> str:
    """Hold the conversation, and return why it stopped short if it did."""
    trial.record.questions = []  # On a resume, the journal replays the earlier turns and their questions.
    task = prompt("build", spec=trial.task.spec)
    for number in range(MAX_ROUNDS):
        ending = await agent.turn(number, task, phase="Build", effort=trial.settings.effort.execute)
        if ending.kind == "done":
            return ""
        if not (question := question_in(ending)):
            trial.say(ending.text)
            return trial.cause(ending, "it gave up" if ending.call else "it got stuck or reached a limit")
        task = prompt("answer", answer=trial.answer(question))
    return KEPT_ASKING


def _plain_limits(budget: Budget) -> SessionLimits:
    """Return the conversation's limits. As in the other arms, only the trial's budget limits its money."""
    return budget.session.model_copy(
        update={
            "session_usd": budget.run_usd,
            "session_minutes": budget.session_minutes * PLAIN_SESSIONS,
            "session_tokens": budget.session_tokens * PLAIN_SESSIONS if budget.session_tokens else None,
            "phase_steps": budget.phase_steps * PLAIN_SESSIONS,
        }
    )
