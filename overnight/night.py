"""Everything around a run: how it starts, how it ends for whatever reason, and its summary."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from coding_agent.job import new_session
from gate.project import Project
from gate.text import few
from harness.budget import Purse
from harness.trace import Event
from overnight.asking import ask_now
from overnight.best_of import best_of
from overnight.equipment import banner, model_name, only_run, open_branch, open_executor, open_workshop, warm
from overnight.garden import tend
from overnight.home import Home
from overnight.keeper import Keeper
from overnight.live import Live
from overnight.nightly_suite import check_suite
from overnight.picking import ready
from overnight.queue import Queue
from overnight.run import Run, Scope
from overnight.summary import Summary
from sandbox.disk import save
from sandbox.errors import BadInput, MachineFault

GRACE_SECONDS = 30
"""After `--until`, for a gate that is under way to land its work."""
NEEDS_A_PERSON, INTERRUPTED = 3, 130
Opening = Callable[[Run], Awaitable[None]]
"""Work that comes before the sessions, and may narrow the run's scope."""


async def night(
    home: Home, scope: Scope, until: float | None, live: Live, opening: Opening | None = None
) -> Summary:
    git, settings = home.git, home.settings
    scope = _checked(scope, home.tip())

    def listen(event: Event) -> None:
        summary.count(event)
        live.event(event)
        if event.kind == "start":
            keep()

    def keep() -> None:
        save(git.state / "runs" / f"{summary.run}.json", summary.model_dump_json())

    def say(text: str) -> None:
        tip = branch.tip()
        summary.passing, summary.total = len(tip.passing), len(tip.features)
        live.count(summary.passing, summary.total)
        live.say(text)
        keep()

    def notice(text: str) -> None:
        summary.notices.append(text)
        say(text)

    with only_run(git):
        async with open_workshop(git, settings, Purse(settings.budget.run_usd, until), listen) as shop:
            branch = open_branch(home, shop.gate.secrets)
            summary = Summary(
                run=new_session(),
                branch=home.branch,
                model=model_name(shop),
                sandbox=shop.gate.sandboxes.backend,
                budget_usd=shop.purse.usd,
            )
            say(banner(shop))
            if ready(home.tip(), side_by_side=False):
                warm(shop)
            for text in _warnings(home):
                notice(text)
            queue = Queue(Keeper(shop.gate, branch, settings.base, notice), settings.subject)
            try:
                async with open_executor(shop, settings, notice) as execute:
                    execute = best_of(execute, settings.best_of, shop)
                    run = Run(
                        shop, settings, queue, execute, scope, summary, say, partial(ask_now, branch, live)
                    )
                    await _until_it_ends(run, until, opening)
            finally:
                summary.ended = time.time()
                keep()
    return summary


async def _until_it_ends(run: Run, until: float | None, opening: Opening | None) -> None:
    summary, branch = run.summary, run.branch
    try:
        async with asyncio.timeout(until and until - time.time() + GRACE_SECONDS):
            start = await run.queue.keeper.settle()
            if opening:
                await opening(run)
            await run.go()
            # Each of these may file more work, which the same run takes up.
            if not run.fatal and await tend(run):
                await run.go()
            if not run.fatal:
                await check_suite(run, start)
            if summary.landed and not run.fatal:
                await run.queue.keeper.settle(cold=True)
        summary.stopped, summary.status = _conclusion(run, branch.tip())
    except TimeoutError:
        summary.stopped, summary.status = _conclusion(run, branch.tip())
    except asyncio.CancelledError:
        summary.stopped, summary.status = "Interrupted. The next run carries on from here.", INTERRUPTED
    except BadInput as error:
        summary.stopped, summary.status = str(error), 2
        return
    except (MachineFault, OSError) as error:
        summary.stopped, summary.status = f"The machine failed: {error}", NEEDS_A_PERSON
    tip = branch.tip()
    summary.passing, summary.total = len(tip.passing), len(tip.features)
    if branch.waiting:
        summary.notices.append(
            f"Your work on {branch.name} was in the way, so the new commits wait on overnight/pending. "
            "The next run delivers them."
        )
    if branch.unsigned:
        summary.notices.append("Signing failed or asked for a passphrase, so the commits are not signed.")


def _conclusion(run: Run, tip: Project) -> tuple[str, int]:
    """Why the run stopped, and its exit status."""
    scope = run.scope
    left = [id for id in tip.features if id not in tip.passing and scope.covers(id)]
    if run.fatal:
        return run.fatal, NEEDS_A_PERSON
    if not left:
        return "All features pass." if scope.features is None else "All that was asked for passes.", 0
    if not any(scope.covers(feature.id) for feature in ready(tip, side_by_side=False)):
        blocked = few([feature.id for feature in tip.features.values() if feature.blocked])
        return f"All that remains is blocked, by {blocked}. See `overnight status`.", NEEDS_A_PERSON
    fault = f"The machine or the provider failed: {run.last_fault}" if run.last_fault else ""
    if limit := run.limit() or (
        not run.sessions_left and f"The limit of {run.scope.sessions} session(s) was reached."
    ):
        return f"{limit} {fault}".strip(), 0 if run.summary.landed else NEEDS_A_PERSON
    return fault or "A feature failed from an empty cache. The next run repairs it.", NEEDS_A_PERSON


def _checked(scope: Scope, tip: Project) -> Scope:
    if not tip.checks.runners:
        raise BadInput("overnight.toml has no [[checks.runners]], so nothing could be proved. Commit one.")
    if scope.features is None:
        return scope
    features = [tip.feature(id) for id in scope.features]
    for feature in features:
        if waiting := [id for id in feature.depends_on if id not in tip.passing]:
            raise BadInput(f"{feature.id} depends on {few(waiting)}, which must pass first.")
    return Scope(scope.sessions, tuple(feature.id for feature in features))


def _warnings(home: Home) -> list[str]:
    tip, found = home.tip(), []
    layout, planned = tip.layout, tip.listed.planned_spec
    if planned and planned != home.git.resolve(f"{tip.commit}:{layout.spec}"):
        found.append(
            "The spec has changed since the last plan. `overnight replan` brings the list up to date."
        )
    if edited := home.git.ask(
        "--no-optional-locks", "diff", "--name-only", "HEAD", "--", layout.spec, layout.features
    ):
        found.append(
            f"Uncommitted changes to {few(edited.splitlines())} don't count. Commit them to be heard."
        )
    return found
