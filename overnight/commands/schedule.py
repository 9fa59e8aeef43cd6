"""`overnight schedule`."""

import re
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from overnight.commands import run
from overnight.commands.shared import HERE, AsJson, Folder, Until, print_json, run_async
from overnight.schedule import github, launch, registry
from overnight.schedule.backends import SCHEDULERS, native_scheduler
from overnight.schedule.entry import ScheduleEntry, logs_folder
from overnight.schedule.when import parse_clock, parse_days
from repository.errors import BadInput
from repository.text import plain

if TYPE_CHECKING:
    from overnight.workspace import Workspace

commands = typer.Typer()
schedule = typer.Typer(help="Start a run each night, by systemd, launchd or cron.", no_args_is_help=True)
commands.add_typer(schedule, name="schedule")

WITH_OPTIONS_OF_RUN = {"allow_extra_args": True, "ignore_unknown_options": True}
CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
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
    print_only: Annotated[
        bool, typer.Option("--print", metavar="", help="Print the entry, and install nothing.")
    ] = False,
    folder: Folder = HERE,
) -> None:
    """Schedule this repository's nightly run, or replace its schedule. It also takes every option of `run`.

    Example: `overnight schedule add --at 01:00 --until 06:30 --days mon-fri --budget 10`
    """
    from overnight.reports.live import warn
    from overnight.schedule.environment import holds_secret, keys_in_shell, scheduled_environment
    from overnight.settings import user_file
    from overnight.workspace import Workspace

    start = parse_clock(at)
    end = None if until is None else parse_clock(until)
    if start == end:
        raise BadInput("--until is the same time as --at.")
    options = context.args
    root = Workspace.open(folder, _settings_flags(options)).git.root.resolve()
    if any(map(holds_secret, options)):
        raise BadInput(
            "An option holds a key or a password, which no entry may. Put it in your own settings."
        )
    kind = scheduler or native_scheduler()
    if not kind and not print_only:
        raise BadInput(
            "This machine has neither cron nor a systemd user session. Install one, or use --print."
        )
    if end and kind != "github":
        options = ["--until", f"{end:%H:%M}", *options]
    entry = ScheduleEntry(str(root), f"{start:%H:%M}", parse_days(days), options, kind or "cron")
    if kind == "github":
        print(github.workflow(entry, end), end="")
        return
    variables, left_out = scheduled_environment()
    for word in [*entry.command(), *variables.values()]:
        if CONTROL_CHARACTER.search(word):
            raise BadInput(f"{word!r} holds a control character, which a scheduler can't take.")
    text = SCHEDULERS[entry.scheduler].render(entry, variables)
    if print_only:
        print(text, end="")
        if keys := keys_in_shell():
            warn(f"The entry leaves out {', '.join(keys)}. A scheduled run reads its key from {user_file()}.")
        return
    banner = launch.dry_run(entry, variables)
    advice = registry.add(entry, variables)
    print(plain(f"{banner}\nScheduled with {kind}: {entry.description}.\nLogs: {logs_folder(root)}"))
    if left_out:
        print(f"Left out, since they may hold secrets: {', '.join(left_out)}. Your own settings file counts.")
    if advice:
        print(plain(advice))


@schedule.command("list")
def list_(as_json: AsJson = False, folder: Folder = HERE) -> None:
    """Show your schedules, in every repository.

    Example: `overnight schedule list`
    """
    rows, texts = [], []
    for entry in registry.entries():
        installed = SCHEDULERS[entry.scheduler].installed(entry.name)
        logs, due = logs_folder(Path(entry.root)), entry.next_start()
        rows.append(asdict(entry) | {"next": due.isoformat() if installed else None, "logs": str(logs)})
        if installed:
            state = f"Next, by {entry.scheduler}: {due:%a %d %b %H:%M}"
        else:
            state = f"{entry.scheduler} no longer has it"
        texts.append(f"{entry.root}\n  {entry.description}\n  {state}\n  Logs: {logs}")
    if as_json:
        print_json(rows)
    else:
        print(plain("\n".join(texts)) or "Nothing is scheduled.")


@schedule.command()
def remove(folder: Folder = HERE) -> None:
    """Remove this repository's schedule. With `-C`, its folder may be gone.

    Example: `overnight schedule remove`
    """
    from repository.git import Git

    git = Git.find(folder) if folder.is_dir() else None
    removed = registry.remove(folder.resolve())
    if git and not removed:
        removed = registry.remove(git.root.resolve())
    print("The schedule was removed." if removed else "Nothing is scheduled for this repository.")


@schedule.command(hidden=True, context_settings=WITH_OPTIONS_OF_RUN)
def start(context: typer.Context, at: At, until: str | None = None, folder: Folder = HERE) -> None:
    """What the scheduler runs: `overnight run`, with a log. Example: `overnight schedule start --at 01:00`"""
    options = ["--until", until, *context.args] if until else context.args
    launch.start(folder, at, until, options)


@schedule.command(hidden=True, context_settings=WITH_OPTIONS_OF_RUN)
def check(context: typer.Context, at: At, folder: Folder = HERE) -> None:
    """Open what `start` needs, and spend nothing. Example: `overnight schedule check --at 01:00`"""
    from overnight.workspace import Workspace

    workspace = Workspace.open(folder, _settings_flags(context.args))
    print(run_async(_open_as_for_run(workspace, _parse_run_options(context.args)["feature"])))


async def _open_as_for_run(workspace: "Workspace", feature: str | None) -> str:
    """Open the models and a sandbox as a run would, without any request. Return the run's banner."""
    from harness.budget import RunBudget
    from harness.providers.endpoints import MissingKey
    from overnight.run.night import validate_scope
    from overnight.run.notify import NO_APPRISE
    from overnight.scheduler.scheduler import Scope
    from overnight.settings import user_file
    from overnight.wiring import banner, open_gate_and_agents
    from repository.threads import in_thread

    settings, tip = workspace.settings, await in_thread(workspace.tip)
    await in_thread(validate_scope, Scope(features=(feature,) if feature else None), workspace)
    if settings.notify and not find_spec("apprise"):
        raise BadInput(NO_APPRISE)
    run_budget = RunBudget(settings.budget.run_usd)
    try:
        async with (
            open_gate_and_agents(workspace.git, settings, run_budget, lambda event: None) as (gate, agents),
            gate.sandboxes.open(tip.commit),
        ):
            return banner(settings, gate, agents)
    except MissingKey as error:
        raise BadInput(
            f"{error}\nA scheduler doesn't have your shell's keys, and its entry holds none. Put the key in "
            f'{user_file()}, as anthropic_api_key = "...", openai_api_key or api_key.'
        ) from None


def _parse_run_options(options: list[str]) -> dict[str, Any]:
    """Parse the options as `overnight run` does, with the same errors."""
    return typer.main.get_command(run.commands).make_context("overnight run", list(options)).params


def _settings_flags(options: list[str]) -> dict[str, Any]:
    """Return those options of `overnight run` that are settings."""
    from overnight.settings import Settings

    given = _parse_run_options(options)
    budget = {"budget.run_usd": given.pop("budget")}
    return budget | {name: value for name, value in given.items() if name in Settings.model_fields}
