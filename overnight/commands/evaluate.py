"""`overnight eval`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from overnight.commands.shared import HERE, AsJson, BaseUrl, Folder, ModelName, SandboxName, run_async
from overnight.exits import CHECK_FAILED, NEEDS_A_PERSON
from repository import text
from repository.errors import BadInput

commands = typer.Typer()


@commands.command("eval")
def evaluate(
    tasks: Annotated[
        list[str] | None,
        typer.Argument(help="Task folders, folders of them, or bundled tasks. By default, all six of those."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=1000, metavar="K", help="For each task and arm.")] = 3,
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", help="For all trials, over all resumes. By default, `budget.run_usd`."),
    ] = None,
    parallel: Annotated[int, typer.Option(min=1, metavar="N", help="Trials side by side.")] = 2,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Sessions in each trial.")] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Compare a setting's values. Repeatable.")
    ] = None,
    plain: Annotated[
        bool | None,
        typer.Option(
            "--plain/--no-plain",
            metavar="",
            help="Add a baseline of one conversation and no gate. On with `--vary`.",
        ),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="EARLIER.json", help="Exit 1 if this is significantly worse.")
    ] = None,
    predict: Annotated[
        list[str] | None, typer.Option(metavar="TASK", help="A task that the change should fix. Repeatable.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where trials are kept.")] = Path("overnight-eval"),
    as_json: AsJson = False,
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """Measure a model and its settings on whole tasks, by tests that no agent sees.

    The same command again resumes. Example: `overnight eval larder-cli --vary review=on,off --budget 100`
    """
    if not find_spec("scipy"):
        raise BadInput("The statistics need scipy. Install Overnight as `overnight[eval]`.")
    if budget is not None and not 0 < budget < float("inf"):
        raise BadInput("`--budget` must be a number of dollars above 0.")
    if not folder.is_dir():
        raise BadInput(f"There is no folder {folder}.")
    from overnight.evaluation.arms import parse_axes
    from overnight.evaluation.evaluate import EvalRequest, evaluate
    from overnight.evaluation.report import describe
    from overnight.evaluation.task import find_tasks
    from overnight.reports.live import warn

    request = EvalRequest(
        tasks=find_tasks(tasks or [], folder),
        axes=parse_axes(vary or []),
        plain=bool(vary) if plain is None else plain,
        trials=trials,
        parallel=parallel,
        budget_usd=budget,
        flags={"model": model, "base_url": base_url, "sandbox": sandbox, "jobs": jobs},
        out=folder / out,
        against=folder / against if against else None,
        predicted=predict or [],
    )
    result = run_async(evaluate(request, warn))
    location = f"Each trial's repository and traces, and result.json, are in {request.out}."
    print(result.model_dump_json(indent=2) if as_json else text.plain(f"{describe(result)}\n{location}"))
    if result.against and result.against.regression:
        raise typer.Exit(CHECK_FAILED)
    raise typer.Exit(NEEDS_A_PERSON if result.unscored else 0)
