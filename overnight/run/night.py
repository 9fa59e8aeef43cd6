"""One run, from its first line to its summary, however it ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec

from coding_agent.job import Executor
from coding_agent.review import choose_candidate
from coding_agent.session import run_session
from gate.auditor import BranchAuditor
from gate.baseline import Baseline
from gate.checks import checks_of
from gate.evidence import MissingEvidence
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from overnight.awake import awake
from overnight.branch_problems import deleted_branch
from overnight.exits import INTERNAL_ERROR, INTERRUPTED, NEEDS_A_PERSON, status_of
from overnight.locks import only_run
from overnight.reports.live import Live
from overnight.run.notify import NO_APPRISE
from overnight.run.pruning import prune
from overnight.run.reporter import RunReporter
from overnight.scheduler.best_of import BestOf
from overnight.scheduler.job_store import FeatureStore
from overnight.scheduler.merge_queue import MergeQueue
from overnight.scheduler.priority import ready
from overnight.scheduler.scheduler import Scheduler, Scope
from overnight.spec_source import spec_changed
from overnight.steer.asking import TerminalQuestions
from overnight.summary import Summary
from overnight.upkeep.garden import Garden
from overnight.upkeep.nightly_suite import NightlySuite
from overnight.wiring import banner, model_label, need_temporal, open_branch, open_gate_and_agents
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.snapshot import Snapshot
from repository.text import few
from repository.threads import in_thread

GRACE_SECONDS = 30
"""After `--until`, a gate that is under way has this long to land its work."""


async def run_night(
    workspace: Workspace,
    scope: Scope,
    until: float | None,
    live: Live,
    *,
    only_garden: bool = False,
    parent: RunBudget | None = None,
) -> Summary:
    """It raises only if the run can't start. Once the first line is printed, there is a summary.

    With a `parent` budget, the run is one trial of an evaluation, and asks nothing at the terminal.
    """
    scope = await in_thread(validate_scope, scope, workspace)
    settings, reporter = workspace.settings, RunReporter(workspace, live)
    run_budget = RunBudget(settings.budget.run_usd, until, parent)
    with only_run(workspace.git.state), awake(reporter.notice):
        gate = None
        try:
            async with open_gate_and_agents(workspace.git, settings, run_budget, reporter.on_event) as (
                gate,
                agents,
            ):
                live.redact = gate.secrets.redact
                stopped, status = await _run(workspace, gate, agents, reporter, scope, only_garden)
        except (Exception, asyncio.CancelledError) as error:
            if gate is None:
                raise
            stopped, status = _stop_reason_for(error, reporter)
        assert gate
        return await in_thread(reporter.end, stopped, status, list(gate.flakes))


async def _run(
    workspace: Workspace,
    gate: Gate,
    agents: AgentFactory,
    reporter: RunReporter,
    scope: Scope,
    only_garden: bool,
) -> tuple[str, int]:
    """Put the scheduler together and let it work. Returns why it stopped, and the exit status."""
    settings, run_budget = workspace.settings, agents.run_budget
    tip = await in_thread(lambda: workspace.tip().preload())
    reporter.summary.model, reporter.summary.sandbox = model_label(settings, agents), gate.sandboxes.backend
    reporter.count(tip)
    reporter.say(banner(settings, gate, agents))
    if ready(tip) and agents.models and not settings.temporal:
        agents.models.warm()
    for warning in await in_thread(lambda: list(_warnings(workspace))):
        reporter.notice(warning)
    branch = await in_thread(open_branch, workspace, gate.secrets)
    queue = MergeQueue(BranchAuditor(gate, branch, settings.base, reporter.notice), settings.subject)
    async with _open_executor(workspace, gate, agents, reporter) as execute:
        store = await in_thread(FeatureStore, gate.git, gate.sandboxes)
        await in_thread(prune, gate.git, store.jobs)
        scheduler = Scheduler(
            settings=settings,
            execute=execute,
            queue=queue,
            store=store,
            run_budget=run_budget,
            reporter=reporter,
            ask_person=None if run_budget.parent else TerminalQuestions(branch, reporter.live).ask,
        )
        garden = Garden(settings, gate, agents, branch, reporter)
        seconds_left = run_budget.until - time.time() + GRACE_SECONDS if run_budget.until else None
        try:
            async with asyncio.timeout(seconds_left) as alarm:
                start = await queue.reconcile()
                await _require_evidence(gate, start)
                if only_garden:
                    scheduler.halted = (await garden.visit_now()).halted
                    scope = Scope(features=await garden.open_chores())
                await _build(scheduler, scope, garden, NightlySuite(queue, reporter, start))
        except TimeoutError:
            if not alarm.expired():
                raise
    if branch.unsigned:
        reporter.summary.notices.append(
            "Signing failed or asked for a passphrase, so the commits are not signed."
        )
    return await scheduler.stop_reason(scope)


async def _build(scheduler: Scheduler, scope: Scope, garden: Garden, suite: NightlySuite) -> None:
    """The night's work in order. The garden and the suite only file chores, which the scheduler builds."""

    async def tend_garden() -> bool:
        """Whether a visit was due and has filed chores."""
        is_narrowed = scope.features is not None or not scheduler.has_sessions_left(scope)
        if is_narrowed or scheduler.halted or scheduler.limit_reached():
            return False
        visit = await garden.visit_if_due()
        scheduler.halted = scheduler.halted or visit.halted
        return visit.filed_chores

    async def repair_suite() -> None:
        if scheduler.halted:
            return
        async for chore in suite.repairs():
            await scheduler.run(Scope(scope.sessions, (chore,)))
            if scheduler.halted:
                break

    await repair_suite()  # An earlier run may have ended before it came to that.
    await scheduler.run(scope, after_landing=tend_garden)
    if await tend_garden():
        await scheduler.run(scope)
    await repair_suite()
    if not scheduler.halted:
        # What has landed is proved once more with no cached environment, as a fresh clone would be.
        await scheduler.queue.reconcile(cold=bool(scheduler.summary.landed))


@asynccontextmanager
async def _open_executor(
    workspace: Workspace, gate: Gate, agents: AgentFactory, reporter: RunReporter
) -> AsyncIterator[Executor]:
    """What turns a job into an outcome: a session here or on a worker, or the best of several."""
    settings = workspace.settings
    choose = partial(choose_candidate, gate=gate, factory=agents, review_model=settings.review_model)
    best_of = partial(
        BestOf,
        git=gate.git,
        sandboxes=gate.sandboxes,
        count=settings.best_of,
        jobs=settings.jobs,
        choose=choose if settings.review else None,
    )
    if not settings.temporal:
        yield best_of(partial(run_session, gate=gate, agents=agents, options=settings))
        return
    need_temporal()
    from overnight.remote.dispatch import open_remote_executor

    async with open_remote_executor(gate, agents, settings, reporter.notice) as execute:
        yield best_of(execute)


def validate_scope(scope: Scope, workspace: Workspace) -> Scope:
    """The scope with its ids as the list spells them. Raises `BadInput` if no run can work on it."""
    tip = workspace.tip()
    if not checks_of(tip).runners:
        raise BadInput("overnight.toml has no [[checks.runners]], so nothing could be proved. Commit one.")
    if scope.features is None:
        return scope
    features = [tip.feature(id) for id in scope.features]
    for feature in features:
        if waiting := [id for id in feature.depends_on if id not in tip.passing]:
            raise BadInput(f"{feature.id} depends on {few(waiting)}, which must pass first.")
    return Scope(scope.sessions, tuple(feature.id for feature in features))


def _warnings(workspace: Workspace) -> Iterator[str]:
    yield from deleted_branch(workspace)
    if spec_changed(workspace):
        yield "The spec has changed since the last plan. `overnight replan` brings the list up to date."
    if warning := workspace.uncommitted(workspace.tip().layout.features):
        yield warning
    if workspace.settings.notify and not find_spec("apprise"):
        yield NO_APPRISE


async def _require_evidence(gate: Gate, tip: Snapshot) -> None:
    """Before anything is paid for, see that the gate will be able to judge it."""
    has_work = bool(ready(tip))
    if has_work and not tip.passing:
        await gate.require_runners(tip)
    last = Baseline.load(gate.git.state)
    if has_work or not last or last.problem or last.content != tip.content:
        await gate.suite(tip)


def _stop_reason_for(error: BaseException, reporter: RunReporter) -> tuple[str, int]:
    if isinstance(error, asyncio.CancelledError):
        return "Interrupted. The next run carries on from here.", INTERRUPTED
    status = status_of(error)
    if status == INTERNAL_ERROR:
        return reporter.internal_error(error), status
    if status == NEEDS_A_PERSON and not isinstance(error, MissingEvidence):
        return f"The machine failed: {error}", status
    return str(error), status
