"""`overnight worker`."""

from typing import Annotated

import typer

from overnight.commands.shared import BaseUrl, ModelName, SandboxName, run_async

commands = typer.Typer()


@commands.command()
def worker(
    temporal: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The Temporal server.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Sessions side by side.")] = None,
    remote: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A git remote through which commits travel. Repeat it for more."),
    ] = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """Serve the sessions of `overnight run --temporal`, for any number of repositories.

    Example: `overnight worker --temporal localhost:7233 --jobs 2`
    """
    from overnight.wiring import need_temporal

    need_temporal()
    from overnight.remote.worker import run_worker

    flags = {"temporal": temporal, "jobs": jobs, "model": model, "base_url": base_url, "sandbox": sandbox}
    run_async(run_worker(flags, remote or [], lambda text: print(text, flush=True)))
