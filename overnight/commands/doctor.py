"""`overnight doctor`."""

import typer

from overnight.commands.shared import (
    HERE,
    AsJson,
    BaseUrl,
    Folder,
    ModelName,
    SandboxName,
    print_json,
    run_async,
)
from overnight.exits import BAD_INPUT, NEEDS_A_PERSON

commands = typer.Typer()
INDENT = "\n" + " " * 18


@commands.command()
def doctor(
    folder: Folder = HERE,
    model: ModelName = None,
    base_url: BaseUrl = None,
    sandbox: SandboxName = None,
    as_json: AsJson = False,
) -> None:
    """Check git, the settings, the model, its key and price, the sandbox and the project's checks.

    It spends no money, and works outside a project too. Example: `overnight doctor --model ollama:qwen3`
    """
    from overnight.doctor import Diagnosis, diagnose
    from repository.text import plain

    async def collect() -> list[Diagnosis]:
        diagnoses = []
        async for each in diagnose(folder, {"model": model, "base_url": base_url, "sandbox": sandbox}):
            diagnoses.append(each)
            if not as_json:
                rows = plain(f"{each.found}\nMend: {each.mend}" if each.mend else each.found).split("\n")
                print(f"{each.status:<8}{each.check:<10}{INDENT.join(rows)}", flush=True)
        return diagnoses

    diagnoses = run_async(collect())
    failed = [each.check for each in diagnoses if each.status == "failed"]
    if as_json:
        print_json({"ok": not failed, "checks": [each._asdict() for each in diagnoses]})
    if failed:
        raise typer.Exit(BAD_INPUT if "settings" in failed else NEEDS_A_PERSON)
