"""The options that several commands take, and the way they run a coroutine and print JSON."""

import asyncio
import json
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from harness.providers.endpoints import model_name_forms
from overnight.exits import INTERRUPTED

T = TypeVar("T")
HERE = Path()
MODEL_NAME_FORMS = ", ".join(f"`{form}`" for form in model_name_forms())

Folder = Annotated[Path, typer.Option("-C", metavar="DIR", help="Work in this folder.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", metavar="", help="Print JSON.")]
Dollars = Annotated[float | None, typer.Option(metavar="USD", help="Spend at most this much.")]
Until = Annotated[str | None, typer.Option(metavar="HH:MM", help="Stop at this local time.")]
ModelName = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME", help=f"One of {MODEL_NAME_FORMS}."),
]
BaseUrl = Annotated[str | None, typer.Option("--base-url", metavar="URL", help="The model's endpoint.")]
SandboxName = Annotated[
    str | None,
    typer.Option(
        "--sandbox", metavar="KIND", help="`auto`, `bubblewrap`, `docker`, or the unconfined `worktree`."
    ),
]


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine. Ctrl-C, SIGTERM and a closed terminal cancel it, so that it can clean up."""

    async def cancel_on_signals() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a closed terminal is to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(cancel_on_signals())
    except asyncio.CancelledError:
        raise typer.Exit(INTERRUPTED) from None
