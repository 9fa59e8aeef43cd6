"""A night from its banner to its summary, however it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from coding_agent.workshop import Workshop
from gate.baseline import Baseline
from gate.gate import Gate
from gate.project import Project
from harness.budget import Purse
from overnight.equipment import banner, model_name, open_branch, open_executor, open_workshop, warm
from overnight.home import Home
from overnight.live import Live
from overnight.locks import only_run
from overnight.queue.keeper import Keeper
from overnight.queue.merge_queue import Queue
from overnight.run.awake import awake
from overnight.run.best_of import best_of
from overnight.run.conclusion import conclusion, mishap
from overnight.run.dispatch import Run, Scope
from overnight.run.picking import ready
from overnight.run.preflight import checked, warnings
from overnight.run.pruning import prune
from overnight.run.summary import Summary
from overnight.run.teller import Teller
from overnight.steer.asking import ask_now
from overnight.upkeep.garden import tend
from overnight.upkeep.nightly_suite import check_suite

GRACE_SECONDS = 30
"""After `--until`, for a gate that is under way to land its work."""
Opening = Callable[[Run], Awaitable[None]]
"""Work that comes before the sessions, and may narrow the run's scope."""


async def night(
    home: Home,
    scope: Scope,
    until: float | None,
    live: Live,
    opening: Opening | None = None,
    *,
    parent: Purse | None = None,
) -> Summary:
    """It raises only if the run can't start. From the banner on, there is a summary.

    With a `parent` purse it is one trial among others, and asks nothing at the terminal.
    """
    scope = checked(scope, home.tip())
    teller, purse, shop = Teller(home, live), Purse(home.settings.budget.run_usd, until, parent), None
    with only_run(home.git.state), awake(teller.notice):
        try:
            async with open_workshop(home.git, home.settings, purse, teller.listen) as shop:
                stopped, status = await _work(home, shop, scope, teller, opening)
        except (Exception, asyncio.CancelledError) as error:
            if shop is None:
                raise
            stopped, status = mishap(error, shop.gate.secrets)
        assert shop
        _report_tests(teller.summary, shop.gate)
        return teller.end(shop.gate.secrets.redact(stopped), status)


async def _work(
    home: Home, shop: Workshop, scope: Scope, teller: Teller, opening: Opening | None
) -> tuple[str, int]:
    settings, summary, until = home.settings, teller.summary, shop.purse.until
    summary.model, summary.sandbox = model_name(shop), shop.gate.sandboxes.backend
    teller.live.redact = shop.gate.secrets.redact
    teller.say(banner(shop))
    if ready(home.tip(), side_by_side=False):
        warm(shop)
    for text in warnings(home):
        teller.notice(text)
    branch = open_branch(home, shop.gate.secrets)
    queue = Queue(Keeper(shop.gate, branch, settings.base, teller.notice), settings.subject)
    async with open_executor(shop, settings, teller.notice) as execute:
        execute = best_of(execute, settings.best_of, shop, settings.jobs)
        ask = None if shop.purse.parent else partial(ask_now, branch, teller.live)
        run = Run(shop, settings, queue, execute, scope, summary, teller.say, ask, tend)
        prune(home.git, list(run.backlog.jobs.values()))
        try:
            async with asyncio.timeout(until and until - time.time() + GRACE_SECONDS) as alarm:
                await _stages(run, opening)
        except TimeoutError:
            if not alarm.expired():
                raise
    if branch.unsigned:
        summary.notices.append("Signing failed or asked for a passphrase, so the commits are not signed.")
    return conclusion(run)


async def _stages(run: Run, opening: Opening | None) -> None:
    keeper = run.queue.keeper
    start = await keeper.settle()
    await _require_evidence(keeper.gate, start)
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
        await keeper.settle(cold=bool(run.summary.landed))


async def _require_evidence(gate: Gate, tip: Project) -> None:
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
