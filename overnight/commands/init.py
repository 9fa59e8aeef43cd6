"""`overnight init`."""

from pathlib import Path
from typing import Annotated

import typer

from overnight.commands.shared import HERE, BaseUrl, Folder, ModelName, SandboxName, run_async
from overnight.exits import NEEDS_A_PERSON
from repository.errors import BadInput

commands = typer.Typer()


@commands.command()
def init(
    spec: Annotated[str | None, typer.Argument(help="A file, or a sentence in quotes.")] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Import another tool's feature list.")
    ] = None,
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """Turn a spec into `init.sh`, a scaffold and a feature list.

    Works in an empty folder or an existing repository. Example: `overnight init spec.md`
    """
    from gate.baseline import Baseline
    from initializer.importers import import_features
    from initializer.rounds import PlanningFailure
    from overnight.bootstrap import bootstrap, spec_from
    from overnight.reports.live import Live
    from overnight.workspace import remembered_branch

    imported = import_features(source) if source else []
    if spec is not None:
        text, file = spec_from(spec, folder)
    elif imported:
        text, file = "".join(f"- {feature.name}: {feature.test_case}\n" for feature in imported), None
    else:
        raise BadInput("Give a spec: a file, as in `overnight init spec.md`, or a sentence in quotes.")
    flags = {"model": model, "base_url": base_url, "sandbox": sandbox}
    with Live() as live:
        result = run_async(bootstrap(folder, text, file, imported, flags, live, imported_from=source))
    if isinstance(result, PlanningFailure):
        live.say(f"{result.reason}\nNothing was initialised.")
        raise typer.Exit(NEEDS_A_PERSON)
    if (baseline := Baseline.load(result.git.state)) and baseline.text():
        live.say(baseline.text())
    spec_path = file if file and file.is_file() else result.layout.spec
    live.say(
        f"The list is {result.layout.features}, on {remembered_branch(result.git)}. "
        f"Features: {len(result.features)}.\n"
        f"To change the spec, edit {spec_path}, and run `overnight replan`.\n"
        "Read the list. Then build with `overnight run`, or nightly with `overnight schedule add --at 01:00`."
    )
