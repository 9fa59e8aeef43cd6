"""`overnight status`, `show`, `report` and `watch`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from overnight.commands.shared import HERE, AsJson, Folder, print_json
from overnight.exits import BAD_INPUT
from repository.errors import BadInput, InfrastructureError

if TYPE_CHECKING:
    from overnight.reports.report_data import ReportData

commands = typer.Typer()


@commands.command()
def status(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Say what needs you, how far the project is, and what the last run did.

    Example: `overnight status --json | jq .needs`
    """
    data = _open(folder)
    from overnight.reports.status import status

    if as_json:
        print_json(status(data).model_dump(mode="json"))
    else:
        from overnight.reports.status_view import print_status

        print_status(status(data))
    raise typer.Exit(BAD_INPUT if data.damaged else 0)


def feature_ids(ctx: typer.Context, incomplete: str) -> list[str]:
    """For shell completion, which has nowhere to show an error."""
    try:
        features = _open(Path(ctx.params.get("folder") or HERE)).features
    except (BadInput, InfrastructureError):
        return []
    return [id for id in features if id.startswith(incomplete)]


@commands.command()
def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="The feature.", autocompletion=feature_ids)],
    trace: Annotated[
        bool, typer.Option("--trace", metavar="", help="Walk its sessions step by step.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show a feature: test case, plan, check, proof, review, commits and attempts.

    Example: `overnight show F003 --trace`
    """
    from overnight.reports.detail import detail
    from overnight.reports.detail_view import print_detail

    data = _open(folder)
    if data.damaged and id.strip().lower() not in map(str.lower, data.features):
        raise BadInput(data.problems[0])
    found = detail(data, id, traced=trace)
    print_json(found.model_dump(mode="json")) if as_json else print_detail(found)
    raise typer.Exit(BAD_INPUT if data.damaged else 0)


@commands.command()
def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="By default `.git/overnight/report.html`."),
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page that works offline: charts, measures, and each feature's diff and evidence.

    Example: `overnight report --out morning.html`
    """
    from overnight.reports.report import report
    from repository.text import plain

    data = _open(folder)
    found = report(data)
    if out or not as_json:
        from overnight.reports.page import page

        html = page(data, found)
        try:
            if out and out.is_file() and not _may_replace(out):
                raise BadInput(f"{out} exists, and is not a report of Overnight's. Name another file.")
            out = out or data.git.state / "report.html"
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(html, "utf-8")
        except OSError as error:
            raise BadInput(f"The report can't be written to {out}: {error.strerror}.") from None
        if not as_json:
            print(plain("\n".join([*data.problems, f"Wrote the report: {out.resolve().as_uri()}"])))
    if as_json:
        print_json(found.model_dump(mode="json"))
    raise typer.Exit(BAD_INPUT if data.damaged else 0)


@commands.command()
def watch(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Follow the run that another process started, until it ends. Ctrl-C leaves the run alone.

    Example: `overnight watch -C ~/shop`
    """
    from overnight.locks import is_running
    from overnight.reports import watch
    from overnight.workspace import Workspace
    from repository.git import Git

    # An `init` that is under way can be watched too, though nothing is initialised yet.
    git = Git.find(folder)
    state = git.state if git and is_running(git.state) else Workspace.open(folder).git.state
    watch.watch_json(state) if as_json else watch.watch(state)


def _may_replace(path: Path) -> bool:
    """Whether the file is empty, or an earlier report."""
    with path.open("rb") as file:
        start = file.read(4096)
    return not start or " · Overnight</title>".encode() in start


def _open(folder: Path) -> "ReportData":
    # A view keeps all that it reads and then exits, so collecting garbage only costs time.
    gc.disable()
    from overnight.reports.report_data import ReportData
    from overnight.workspace import Workspace

    return ReportData(Workspace.open(folder))
