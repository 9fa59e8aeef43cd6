"""`overnight verify`."""

from typing import Annotated

import typer

from overnight.commands.shared import HERE, AsJson, Folder, SandboxName, print_json, run_async
from overnight.exits import FOUND_FAULT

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
    from overnight.verification import verification
    from overnight.workspace import Workspace
    from repository.text import plain

    found = run_async(verification(Workspace.open(folder, {"sandbox": sandbox}), revision))
    print_json(found.model_dump()) if as_json else print(plain(found.text()))
    raise typer.Exit(0 if found.ok else FOUND_FAULT)
