"""`overnight add`, `drop`, `retry`, `answer` and `replan`. All are safe during a run."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from overnight.commands.shared import HERE, BaseUrl, Folder, ModelName, SandboxName, run_async
from overnight.exits import NEEDS_A_PERSON
from repository.text import line, plain

if TYPE_CHECKING:
    from repository.branch import Branch
    from repository.change import Change
    from repository.snapshot import Snapshot

commands = typer.Typer()
Id = Annotated[str, typer.Argument(metavar="ID", help="A feature's id, such as F003.")]


@commands.command()
def add(
    sentence: Annotated[str, typer.Argument(help="What a user should see, in quotes. It is the test case.")],
    chore: Annotated[
        bool, typer.Option("--chore", metavar="", help="A refactoring or an upgrade: no new check.")
    ] = False,
    after: Annotated[list[str] | None, typer.Option(metavar="ID", help="A feature it depends on.")] = None,
    folder: Folder = HERE,
) -> None:
    """Add a feature to the end of the list. It needs no model.

    Example: `overnight add "An empty cart shows 'Nothing here yet'"`
    """
    from overnight.steer import changes

    branch = _open_branch(folder)
    branch.secrets.refuse("The sentence", sentence)
    _record(branch, lambda tip: changes.add(tip, sentence, chore=chore, after=after or ()))


@commands.command()
def drop(id: Id, folder: Folder = HERE) -> None:
    """Take a feature off the list. Code that has landed stays.

    Example: `overnight drop F003`
    """
    from overnight.steer import changes

    _record(_open_branch(folder), lambda tip: changes.drop(tip, id))


@commands.command()
def retry(id: Id, folder: Folder = HERE) -> None:
    """Give a blocked feature a fresh set of attempts.

    Example: `overnight retry F003`
    """
    from overnight.steer import changes

    _record(_open_branch(folder), lambda tip: changes.retry(tip, id))


@commands.command()
def answer(
    id: Id,
    text: Annotated[str, typer.Argument(help="Your answer, in quotes. `yes` approves of parked work.")],
    folder: Folder = HERE,
) -> None:
    """Answer a feature's question, or tell its next session something.

    Example: `overnight answer F003 "Round half up"`
    """
    from overnight.steer import changes

    branch = _open_branch(folder)
    branch.secrets.refuse("Your answer", text)
    _record(branch, lambda tip: changes.answer(tip, id, text))


@commands.command()
def replan(
    spec: Annotated[Path | None, typer.Argument(help="The new spec, if it is in another file now.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", metavar="", help="Apply the proposal without asking.")
    ] = False,
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
) -> None:
    """After editing the spec: propose features to add, reopen and retire.

    Example: `overnight replan --yes`
    """
    from initializer.rounds import PlanningFailure
    from overnight.reports.live import Live
    from overnight.spec_source import SpecEdit, find_edits, read_spec_file, refuse_secrets, single_edit
    from overnight.steer.replanning import apply, forget, propose, with_spec
    from overnight.wiring import known_secrets, open_branch
    from overnight.workspace import Workspace

    workspace = Workspace.open(folder, {"model": model, "base_url": base_url, "sandbox": sandbox})
    tip = workspace.tip()
    if spec and not spec.exists() and (folder / spec).exists():
        spec = folder / spec
    edit = (
        SpecEdit(spec.resolve(), read_spec_file(spec))
        if spec
        else single_edit(workspace, find_edits(workspace, tip))
    )
    secrets = known_secrets(workspace.git, workspace.settings)
    if edit:
        refuse_secrets(secrets, edit.text, edit.path)
    seed = with_spec(tip, edit)
    if seed.spec.section_hashes == tip.spec.section_hashes == tip.listed.planned_sections:
        print(f"The list is up to date with the spec, {tip.layout.spec} on {workspace.branch}.")
        return
    secrets.refuse(f"{tip.layout.spec} on {workspace.branch}", seed.text(tip.layout.spec))
    with Live() as live:
        live.redact = secrets.redact
        if edit:
            live.say(f"Taking the spec from {edit.path}.")
        proposal = run_async(propose(workspace, seed, live))
    if isinstance(proposal, PlanningFailure):
        live.say(f"{proposal.reason}\nNothing was changed.")
        raise typer.Exit(NEEDS_A_PERSON)
    branch = open_branch(workspace, secrets)
    live.say(f"\n{proposal.text()}\n")
    if not yes and not sys.stdin.isatty():
        live.say("Nothing was changed yet. `overnight replan --yes` applies this proposal.")
        raise typer.Exit(NEEDS_A_PERSON)
    if not yes and not typer.confirm("Apply this?"):
        forget(workspace.git)
        live.say("Nothing was changed.")
        return
    apply(workspace, branch, tip, proposal, edit)
    _print_result(branch, "The list is up to date. `overnight run` builds what is open.")


def _open_branch(folder: Path) -> "Branch":
    from overnight.wiring import open_branch
    from overnight.workspace import Workspace

    return open_branch(Workspace.open(folder))


def _record(branch: "Branch", decide: "Callable[[Snapshot], Change]") -> None:
    from overnight.steer.changes import record

    change = record(branch, decide)
    _print_result(branch, f"{line(change.subject)}\n{change.body}")


def _print_result(branch: "Branch", text: str) -> None:
    print(plain(text))
    if pending := branch.waiting:
        print(f"It counts already, but waits on {pending} until a run can bring it to {branch.name}.")
    if branch.unsigned:
        print("Signing failed or asked for a passphrase, so the commit is not signed.")
