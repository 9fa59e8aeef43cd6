"""`overnight status`, `show`, `report` and `watch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from overnight.commands.shared import HERE, AsJson, Folder, print_json
from overnight.exits import BAD_INPUT
from repository.errors import BadInput, InfrastructureError
from repository.text import plain

if TYPE_CHECKING:
    from overnight.reports.data import ReportData

commands = typer.Typer()


@commands.command()
def status(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Say what needs you, how far the project is, and what the last run did.

    Example: `overnight status --json | jq .needs`
    """
    from overnight.reports.status import print_status, project_status

    data = _open(folder)
    if as_json:
        print_json(project_status(data).model_dump(mode="json"))
    else:
        print_status(project_status(data))
    raise typer.Exit(BAD_INPUT if data.damaged else 0)


def feature_ids(ctx: typer.Context, incomplete: str) -> list[str]:
    """List the ids for shell completion. Errors are ignored, since a shell has nowhere to show them."""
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
    from overnight.reports.show import feature_detail, print_detail

    data = _open(folder)
    if data.damaged and id.strip().lower() not in map(str.lower, data.features):
        raise BadInput(data.problems[0])
    detail = feature_detail(data, id, with_trace=trace)
    if as_json:
        print_json(detail.model_dump(mode="json"))
    else:
        print_detail(detail)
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
    from overnight.reports.page import render_page
    from overnight.reports.report import build_report

    data = _open(folder)
    content = build_report(data)
    if out or not as_json:
        out = _write_page(render_page(data, content), out, default=data.git.state / "report.html")
        if not as_json:
            print(plain("\n".join([*data.problems, f"Wrote the report: {out.resolve().as_uri()}"])))
    if as_json:
        print_json(content.model_dump(mode="json"))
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
    if as_json:
        watch.watch_json(state)
    else:
        watch.watch(state)


def _write_page(html: str, out: Path | None, default: Path) -> Path:
    path = out or default
    try:
        if out and out.is_file() and not _may_replace(out):
            raise BadInput(f"{out} exists, and is not a report of Overnight's. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, "utf-8")
    except OSError as error:
        raise BadInput(f"The report can't be written to {path}: {error.strerror}.") from None
    return path


def _may_replace(path: Path) -> bool:
    """Whether the file is empty, or an earlier report."""
    with path.open("rb") as file:
        start = file.read(4096)
    return not start or " · Overnight</title>".encode() in start


def _open(folder: Path) -> "ReportData":
    from overnight.reports.data import ReportData
    from overnight.workspace import Workspace

    return ReportData(Workspace.open(folder))
