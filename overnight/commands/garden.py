"""`overnight garden`."""

import typer

from overnight.commands.shared import HERE, BaseUrl, Dollars, Folder, ModelName, SandboxName, run_async

commands = typer.Typer()


@commands.command()
def garden(
    budget: Dollars = None,
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """Find stale docs, duplication and dead code, and mend them as a few small chores.

    Each chore goes through the gate and a review. No feature is built.

    Example: `overnight garden --budget 3`
    """
    from overnight.reports.live import Live
    from overnight.run.night import run_night
    from overnight.run.notify import finish
    from overnight.scheduler.scheduler import Scope
    from overnight.workspace import Workspace

    flags = {"model": model, "base_url": base_url, "sandbox": sandbox, "budget.run_usd": budget}
    workspace = Workspace.open(folder, flags)
    with Live() as live:
        summary = run_async(run_night(workspace, Scope(), None, live, only_garden=True))
    finish(workspace, summary, live)
    raise typer.Exit(summary.status)
