"""A night from its banner to its summary, however it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from coding_agent.workshop import Workshop
from gate.auditor import BranchAuditor
from gate.baseline import Baseline
from gate.gate import Gate
from harness.budget import RunBudget
from overnight.awake import awake
from overnight.locks import only_run
from overnight.reports.live import Live
from overnight.run.preflight import checked, warnings
from overnight.run.pruning import prune
from overnight.run.reporter import RunReporter
from overnight.run.stop_reason import stop_reason, stop_reason_for_error
from overnight.scheduler.best_of import best_of
from overnight.scheduler.merge_queue import MergeQueue
from overnight.scheduler.priority import ready
from overnight.scheduler.scheduler import Run, Scope
from overnight.steer.asking import ask_now
from overnight.summary import Summary
from overnight.upkeep.garden import tend
from overnight.upkeep.nightly_suite import check_suite
from overnight.wiring import banner, model_name, open_branch, open_executor, open_workshop, warm
from overnight.workspace import Workspace
from repository.snapshot import Snapshot

GRACE_SECONDS = 30
"""After `--until`, for a gate that is under way to land its work."""
Opening = Callable[[Run], Awaitable[None]]
"""Work that comes before the sessions, and may narrow the run's scope."""


async def run_night(
    workspace: Workspace,
    scope: Scope,
    until: float | None,
    live: Live,
    opening: Opening | None = None,
    *,
    parent: RunBudget | None = None,
) -> Summary:
    """It raises only if the run can't start. From the banner on, there is a summary.

    With a `parent` purse it is one trial among others, and asks nothing at the terminal.
    """
    scope = checked(scope, workspace.tip())
    reporter, run_budget, shop = (
        RunReporter(workspace, live),
        RunBudget(workspace.settings.budget.run_usd, until, parent),
        None,
    )
    with only_run(workspace.git.state), awake(reporter.notice):
        try:
            async with open_workshop(workspace.git, workspace.settings, run_budget, reporter.listen) as shop:
                stopped, status = await _work(workspace, shop, scope, reporter, opening)
        except (Exception, asyncio.CancelledError) as error:
            if shop is None:
                raise
            stopped, status = stop_reason_for_error(error, shop.gate.secrets)
        assert shop
        _report_tests(reporter.summary, shop.gate)
        return reporter.end(shop.gate.secrets.redact(stopped), status)


async def _work(
    workspace: Workspace, shop: Workshop, scope: Scope, reporter: RunReporter, opening: Opening | None
) -> tuple[str, int]:
    settings, summary, until = workspace.settings, reporter.summary, shop.run_budget.until
    summary.model, summary.sandbox = model_name(shop), shop.gate.sandboxes.backend
    reporter.live.redact = shop.gate.secrets.redact
    reporter.say(banner(shop))
    if ready(workspace.tip(), side_by_side=False):
        warm(shop)
    for text in warnings(workspace):
        reporter.notice(text)
    branch = open_branch(workspace, shop.gate.secrets)
    queue = MergeQueue(BranchAuditor(shop.gate, branch, settings.base, reporter.notice), settings.subject)
    async with open_executor(shop, settings, reporter.notice) as execute:
        execute = best_of(execute, settings.best_of, shop, settings.jobs)
        ask = None if shop.run_budget.parent else partial(ask_now, branch, reporter.live)
        run = Run(shop, settings, queue, execute, scope, summary, reporter.say, ask, tend)
        prune(workspace.git, list(run.backlog.jobs.values()))
        try:
            async with asyncio.timeout(until and until - time.time() + GRACE_SECONDS) as alarm:
                await _stages(run, opening)
        except TimeoutError:
            if not alarm.expired():
                raise
    if branch.unsigned:
        summary.notices.append("Signing failed or asked for a passphrase, so the commits are not signed.")
    return stop_reason(run)


async def _stages(run: Run, opening: Opening | None) -> None:
    auditor = run.queue.auditor
    start = await auditor.reconcile()
    await _require_evidence(auditor.gate, start)
    if opening:
        await opening(run)
    # An earlier run may have ended before its own last stages.
    await check_suite(run, start)
    await run.go()
    # Each of these may file more work, which the same run takes up.
    if not run.fatal and await tend(run):
        await run.go()
    if not run.fatal:
        await check_suite(run, start)
    if not run.fatal:
        await auditor.reconcile(cold=bool(run.summary.landed))


async def _require_evidence(gate: Gate, tip: Snapshot) -> None:
    """Before anything is paid for, see that the gate will be able to judge it."""
    has_work = bool(ready(tip, side_by_side=False))
    if has_work and not tip.passing:
        await gate.require_runners(tip)
    last = Baseline.load(gate.git.state)
    if has_work or not last or last.problem or last.content != tip.content:
        await gate.suite(tip)


def _report_tests(summary: Summary, gate: Gate) -> None:
    baseline = Baseline.load(gate.git.state)
    summary.own_tests = baseline.text() if baseline else ""
    summary.flakes = list(gate.flakes)
