"""The command line. Each command lives in `commands/`, and imports what is heavy only when it runs."""

import io
import sys
from typing import Annotated

import typer

from overnight.commands import (
    demo,
    doctor,
    evaluate,
    garden,
    init,
    reports,
    run,
    schedule,
    steer,
    verify,
    worker,
)
from overnight.exits import status_of
from repository.errors import BadInput, InfrastructureError
from repository.text import plain

app = typer.Typer(
    help="Give it a spec in the evening. In the morning, `git log` shows a proved commit for each feature.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (demo, init, run, schedule, reports, verify, steer, doctor, garden, evaluate, worker):
    app.add_typer(module.commands)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"overnight {version('overnight')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, metavar="", help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="overnight")
    except (BadInput, InfrastructureError, OSError) as error:
        print(f"overnight: {plain(str(error))}", file=sys.stderr)
        sys.exit(status_of(error))
