"""`overnight run`."""

from typing import Annotated

import typer

from overnight.commands.shared import (
    HERE,
    BaseUrl,
    Dollars,
    Folder,
    ModelName,
    SandboxName,
    Until,
    run_async,
)

commands = typer.Typer()


@commands.command()
def run(
    sessions: Annotated[int | None, typer.Option(min=1, metavar="N", help="Start at most this many.")] = None,
    feature: Annotated[str | None, typer.Option(metavar="ID", help="Build only this one.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Sessions side by side.")] = None,
    budget: Dollars = None,
    until: Until = None,
    best_of: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Candidates for each feature.")
    ] = None,
    push: Annotated[bool, typer.Option("--push", metavar="", help="Push the branch afterwards.")] = False,
    pr: Annotated[
        bool, typer.Option("--pr", metavar="", help="Push, and open or update a pull request.")
    ] = False,
    temporal: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send sessions to workers.")] = None,
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """Build features until all pass or a limit is reached.

    Example: `overnight run --budget 10 --until 06:30`
    """
    from overnight.reports.live import Live
    from overnight.run.night import run_night
    from overnight.run.notify import finish, starting
    from overnight.schedule.when import next_time, parse_clock
    from overnight.scheduler.scheduler import Scope
    from overnight.workspace import Workspace

    flags = {
        "model": model,
        "base_url": base_url,
        "sandbox": sandbox,
        "jobs": jobs,
        "best_of": best_of,
        "temporal": temporal,
        "budget.run_usd": budget,
    }
    with starting(folder), Live() as live:
        deadline = None if until is None else next_time(parse_clock(until))
        workspace = Workspace.open(folder, flags)
        summary = run_async(
            run_night(workspace, Scope(sessions, (feature,) if feature else None), deadline, live)
        )
    finish(workspace, summary, live, push=push, pull_request=pr)
    raise typer.Exit(summary.status)
