"""`overnight schedule`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from overnight.commands import run
from overnight.commands.shared import HERE, AsJson, Folder, Until, print_json, run_async
from repository.errors import BadInput

commands = typer.Typer()
schedule = typer.Typer(help="Start a run each night, by systemd, launchd or cron.", no_args_is_help=True)
commands.add_typer(schedule, name="schedule")

WITH_OPTIONS_OF_RUN = {"allow_extra_args": True, "ignore_unknown_options": True}
At = Annotated[str, typer.Option(metavar="HH:MM", help="Start at this local time.")]


@schedule.command(context_settings=WITH_OPTIONS_OF_RUN)
def add(
    context: typer.Context,
    at: At,
    until: Until = None,
    days: Annotated[str, typer.Option(help="The days on which it starts: `mon-fri`, `sat,sun`.")] = "daily",
    scheduler: Annotated[
        Literal["systemd", "launchd", "cron", "github"] | None,
        typer.Option(case_sensitive=False, help="By default, the one that this machine has."),
    ] = None,
    show: Annotated[
        bool, typer.Option("--print", metavar="", help="Print the entry, and install nothing.")
    ] = False,
    folder: Folder = HERE,
) -> None:
    """Schedule this repository's nightly run, or replace its schedule. It also takes every option of `run`.

    Example: `overnight schedule add --at 01:00 --until 06:30 --days mon-fri --budget 10`
    """
    from overnight.reports.live import warn
    from overnight.schedule import github, launch
    from overnight.schedule import registry as book
    from overnight.schedule.entry import Entry
    from overnight.schedule.starting import logs_of
    from overnight.schedule.when import parse_clock, parse_days
    from overnight.settings import user_file
    from overnight.workspace import Workspace
    from repository.text import plain

    start, end, options = parse_clock(at), None if until is None else parse_clock(until), context.args
    if start == end:
        raise BadInput("--until is the same time as --at.")
    root = Workspace.open(folder, _flags(options)).git.root.resolve()
    if any(map(launch.holds_secret, options)):
        raise BadInput(
            "An option holds a key or a password, which no entry may. Put it in your own settings."
        )
    if not (kind := scheduler or book.native_scheduler() or (show and "cron")):
        raise BadInput(
            "This machine has neither cron nor a systemd user session. Install one, or use --print."
        )
    if end and kind != "github":
        options = ["--until", f"{end:%H:%M}", *options]
    entry = Entry(str(root), f"{start:%H:%M}", parse_days(days), options, kind)
    if kind == "github":
        print(github.workflow(entry, end), end="")
        return
    variables, secret = launch.variables()
    if odd := [word for word in [*launch.command(entry), *variables.values()] if not launch.fits(word)]:
        raise BadInput(f"{odd[0]!r} holds a control character, which a scheduler can't take.")
    text = book.SCHEDULERS[kind].render(entry, variables)
    if show:
        print(text, end="")
        if keys := launch.keys_in_shell():
            warn(f"The entry leaves out {', '.join(keys)}. A scheduled run reads its key from {user_file()}.")
        return
    banner = book.rehearse(entry, variables)
    advice = book.add(entry, variables)
    left_out = (
        secret
        and f"Left out, since they may hold secrets: {', '.join(secret)}. Your own settings file counts."
    )
    rows = [banner, f"Scheduled with {kind}: {entry.words}.", f"Logs: {logs_of(root)}", left_out, advice]
    print(plain("\n".join(row for row in rows if row)))


@schedule.command("list")
def list_(as_json: AsJson = False, folder: Folder = HERE) -> None:
    """Show your schedules, in every repository.

    Example: `overnight schedule list`
    """
    from dataclasses import asdict

    from overnight.schedule import registry as book
    from overnight.schedule.starting import logs_of
    from repository.text import plain

    rows, texts = [], []
    for entry in book.entries():
        active, logs = book.SCHEDULERS[entry.scheduler].installed(entry.name), logs_of(Path(entry.root))
        due = entry.due()
        rows.append(asdict(entry) | {"next": due.isoformat() if active else None, "logs": str(logs)})
        state = (
            f"Next, by {entry.scheduler}: {due:%a %d %b %H:%M}"
            if active
            else f"{entry.scheduler} no longer has it"
        )
        texts.append(f"{entry.root}\n  {entry.words}\n  {state}\n  Logs: {logs}")
    print_json(rows) if as_json else print(plain("\n".join(texts)) or "Nothing is scheduled.")


@schedule.command()
def remove(folder: Folder = HERE) -> None:
    """Remove this repository's schedule. With `-C`, its folder may be gone.

    Example: `overnight schedule remove`
    """
    from overnight.schedule import registry as book
    from repository.git import Git

    git = Git.find(folder) if folder.is_dir() else None
    removed = book.remove(folder.resolve()) or (git and book.remove(git.root.resolve()))
    print("The schedule was removed." if removed else "Nothing is scheduled for this repository.")


@schedule.command(hidden=True, context_settings=WITH_OPTIONS_OF_RUN)
def start(context: typer.Context, at: At, until: str | None = None, folder: Folder = HERE) -> None:
    """What the scheduler runs: `overnight run`, with a log. Example: `overnight schedule start --at 01:00`"""
    from overnight.schedule import starting

    starting.start(folder, at, until, [*(["--until", until] if until else []), *context.args])


@schedule.command(hidden=True, context_settings=WITH_OPTIONS_OF_RUN)
def check(context: typer.Context, at: At, folder: Folder = HERE) -> None:
    """Open what `start` needs, and spend nothing. Example: `overnight schedule check --at 01:00`"""
    from overnight.schedule import starting
    from overnight.workspace import Workspace

    workspace = Workspace.open(folder, _flags(context.args))
    print(run_async(starting.check(workspace, _parsed(context.args)["feature"])))


def _parsed(options: list[str]) -> dict[str, Any]:
    """As `overnight run` reads them, with its errors."""
    return typer.main.get_command(run.commands).make_context("overnight run", list(options)).params


def _flags(options: list[str]) -> dict[str, Any]:
    """The settings among them."""
    from overnight.settings import Settings

    given = _parsed(options)
    budget = {"budget.run_usd": given.pop("budget")}
    return budget | {name: value for name, value in given.items() if name in Settings.model_fields}
