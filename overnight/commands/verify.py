"""`overnight verify`."""

import json
from typing import Annotated

import typer

from overnight.commands.shared import HERE, AsJson, Folder, SandboxName, run_async

commands = typer.Typer()


@commands.command()
def verify(
    revision: Annotated[
        str | None, typer.Argument(help="By default HEAD or, if that holds no list, the work branch.")
    ] = None,
    folder: Folder = HERE,
    sandbox: SandboxName = None,
    as_json: AsJson = False,
) -> None:
    """Prove every `passes` of a commit again, without a model. It changes nothing.

    Exits 1 if one does not hold, so it is fit for CI. Example: `overnight verify --json`
    """
    from gate.text import plain
    from overnight.home import Home
    from overnight.verification import verification

    found = run_async(verification(Home.open(folder, {"sandbox": sandbox}), revision))
    print(json.dumps(found.model_dump(), indent=2) if as_json else plain(found.text()))
    raise typer.Exit(0 if found.ok else 1)
