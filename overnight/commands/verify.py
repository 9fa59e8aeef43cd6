"""`overnight verify`."""

from typing import Annotated

import typer

from overnight.commands.shared import HERE, AsJson, Folder, SandboxName, print_json, run_async
from overnight.exits import CHECK_FAILED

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
    from overnight.verification import verify_commit
    from overnight.workspace import Workspace
    from repository.text import plain

    result = run_async(verify_commit(Workspace.open(folder, {"sandbox": sandbox}), revision))
    if as_json:
        print_json(result.model_dump())
    else:
        print(plain(result.text()))
    raise typer.Exit(0 if result.ok else CHECK_FAILED)
