"""`overnight demo`."""

from pathlib import Path
from typing import Annotated

import typer

from overnight.commands.shared import HERE, Folder, SandboxName, run_async

commands = typer.Typer()


@commands.command()
def demo(
    target: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. By default, a temporary one."),
    ] = None,
    folder: Folder = HERE,
    sandbox: SandboxName = None,
) -> None:
    """Build a small program from recorded replies. It needs no key and no network.

    The sandbox, the tests, the gate and git are real. Example: `overnight demo /tmp/tab`
    """
    from overnight.demo.play import play
    from overnight.reports.live import Live

    with Live() as live:
        status, closing = run_async(play(folder / target if target else None, sandbox, live))
    live.say(closing)
    raise typer.Exit(status)
