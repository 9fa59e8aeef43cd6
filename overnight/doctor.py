"""Whether all that a night needs is in place, and how to mend what is not. No model is asked anything."""

import re
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from gate.checks import checks_of
from gate.environment import GateSandbox
from gate.gate import Gate
from gate.testing import run_canary
from harness.condense import condense_output
from harness.messages import Usage
from harness.models import Models
from harness.providers.endpoints import full_name
from harness.providers.probe import Probe
from harness.providers.provider_model import ProviderModel
from harness.retry import ProviderError
from overnight.format import counted
from overnight.settings import Settings, Table, load
from overnight.wiring import known_secrets, models_for, sandbox_name
from overnight.workspace import Workspace, checked_out_settings
from repository.errors import BadInput, InfrastructureError
from repository.git import OLDEST_GIT, Git
from repository.snapshot import Snapshot
from sandbox.pool import SandboxPool

CHECKS = ("git", "settings", "model", "key", "price", "sandbox", "image", "checks", "tests")
INSTALL_GIT = "`sudo apt install git` (Fedora: `sudo dnf install git`; macOS: `brew install git`)"
TROUBLE = (BadInput, InfrastructureError, OSError)


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "failed", "skipped"]
    found: str
    mend: str = ""


async def examine(folder: Path, flags: Table) -> AsyncIterator[Finding]:
    """A finding for each of `CHECKS`, in order, as soon as it is known."""
    rest, why = list(CHECKS), "It needs what failed above."
    async for finding in _findings(folder, flags):
        while (check := rest.pop(0)) != finding.check:
            yield Finding(check, "skipped", why)
        yield finding
    for check in rest:
        yield Finding(check, "skipped", why)


async def _findings(folder: Path, flags: Table) -> AsyncIterator[Finding]:
    yield (version := _git())
    try:
        git = Git.find(folder) if version.status == "ok" else None
        workspace = Workspace.of(git, flags) if git else None
        settings = (
            workspace.settings if workspace else load(checked_out_settings(git) if git else None, flags)
        )
    except TROUBLE as error:
        yield _failed("settings", error, "Correct that, and run this again.")
        return
    yield Finding(
        "settings", "ok", f"Work lands on {workspace.branch}." if workspace else "This is no project yet."
    )
    async for finding in _models(settings):
        yield finding
    if version.status == "ok":
        with tempfile.TemporaryDirectory() as empty:
            if not git:
                (git := Git(Path(empty), Path(empty, ".git")))("init", "--quiet")
            async for finding in _sandbox(git, settings, workspace):
                yield finding


def _failed(check: str, error: Exception, otherwise: str) -> Finding:
    """An error of Overnight's says what is wrong in its first sentence, and most then say what to do."""
    found, *mend = re.split(r"(?<=\.)\s+(?=[A-Z-])", str(error), maxsplit=1)
    return Finding(check, "failed", found, mend[0] if mend else otherwise)


def _git() -> Finding:
    oldest = ".".join(map(str, OLDEST_GIT))
    mend = f"Install git {oldest} or newer: {INSTALL_GIT}."
    said = shutil.which("git") and Git(Path("/"), Path("/")).ask("--version")
    if not (said and (number := re.search(r"(\d+)\.(\d+)", said))):
        return Finding("git", "failed", "git is not installed, or does not run.", mend)
    if tuple(map(int, number.groups())) < OLDEST_GIT:
        return Finding("git", "failed", f"{said} is too old.", mend)
    return Finding("git", "ok", said)


async def _models(settings: Settings) -> AsyncIterator[Finding]:
    try:
        roles = {role: full_name(name) for role, name in settings if role.endswith("model") and name}
    except BadInput as error:
        yield _failed("model", error, "Name it as in `overnight doctor --model anthropic:ID`.")
        return
    named = ", ".join(f"{role} = {name}" for role, name in roles.items())
    yield Finding("model", "ok", named or "None is named, so the key's provider decides.")
    try:
        # With a cap on tokens no price is needed, so this can only fail for an endpoint or a key.
        models = Models(settings, token_cap=True)
    except BadInput as error:
        yield _failed("key", error, "Correct that, and run this again.")
        return
    every = dict.fromkeys(map(models.get, [models.default, *roles.values()]))
    served = [model for model in every if isinstance(model, ProviderModel)]
    key = await _key(served)
    yield key._replace(found=known_secrets(None, settings).redact(key.found))
    try:
        models_for(settings)
    except BadInput as error:
        yield _failed("price", error, "Set its price.")
    else:
        yield Finding("price", "ok", "\n".join(map(_price, served)))


async def _key(models: list[ProviderModel]) -> Finding:
    rows, untried = [], False
    for endpoint in dict.fromkeys(model.client.endpoint for model in models):
        try:
            accepted = await Probe(endpoint).accepted()
        except ProviderError as failure:
            mend = f"Correct the address, or start the server. Try it with `curl -I {endpoint.origin}`."
            mend = f"Set a valid key in {endpoint.key_source}." if failure.status else mend
            return Finding("key", "failed", f"{endpoint.origin}: {failure.message}", mend)
        untried |= bool(endpoint.key) and not accepted
        verdict = "and accepts the key" if accepted else "but lists no models, so the key is untried"
        rows.append(f"{endpoint.origin} answers, {verdict if endpoint.key else 'and is given no key'}.")
    return Finding("key", "skipped" if untried else "ok", "\n".join(rows))


def _price(model: ProviderModel) -> str:
    if not model.tariff.known:
        return f"{model.name} has no price, so no budget in dollars limits it."
    # Priced by the thousand, as a million at once would fall in a dearer tier.
    read, written = (model.tariff.cost(usage) * 1000 for usage in (Usage(input=1000), Usage(output=1000)))
    return f"{model.name}: ${read:.2f} in and ${written:.2f} out, per million tokens."


async def _sandbox(git: Git, settings: Settings, workspace: Workspace | None) -> AsyncIterator[Finding]:
    try:
        sandboxes = SandboxPool(git, settings, settings.budget.setup_seconds)
    except TROUBLE as error:
        yield _failed("sandbox", error, "Correct that, or choose another with --sandbox.")
        return
    docker, chosen = sandboxes.backend == "docker", Finding("sandbox", "ok", sandbox_name(sandboxes))
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(sandboxes)
            commit = workspace.tip().commit if workspace else git.empty_commit()
            async with sandboxes.open(commit) as box:
                if not (await box.run("git --version", 60)).ok:
                    raise InfrastructureError("git does not run in it.")
            tools = await sandboxes.toolchain()
        except TROUBLE as error:
            if docker:
                yield chosen
                mend = (
                    "Set `image` to one that has bash, git and python3. Try it with `docker run --rm "
                    f"{shlex.quote(settings.image or 'IMAGE')} bash -c 'git --version && python3 -V'`."
                )
                yield Finding("image", "failed", str(error), mend)
            else:
                mend = "Correct that, or try another sandbox: `overnight doctor --sandbox docker`."
                yield Finding("sandbox", "failed", str(error), mend)
            return
        if docker:
            yield chosen
            yield Finding("image", "ok", f"{settings.image or settings.dockerfile or 'The default'}: {tools}")
        else:
            yield chosen._replace(found=f"{chosen.found}: {tools}")
            yield Finding("image", "skipped", "Only Docker needs one.")
        if not workspace:
            yield Finding("checks", "skipped", "`overnight init SPEC` sets them up.")
            yield Finding("tests", "skipped", "`overnight init SPEC` finds them.")
            return
        gate = Gate(git, sandboxes, settings.budget.gate_seconds, known_secrets(git, settings))
        try:
            checks = await _checks(gate, workspace.tip())
        except TROUBLE as error:
            checks = _failed("checks", error, "Correct that, and commit.")
        yield checks._replace(found=gate.secrets.redact(checks.found))
        if checks.status == "ok":
            yield await _own_tests(gate, workspace.tip())


async def _own_tests(gate: Gate, tip: Snapshot) -> Finding:
    try:
        baseline, _ = await gate.measure_baseline(tip)
    except TROUBLE as error:
        return _failed("tests", error, "Correct that, and commit.")
    if baseline.problem:
        return Finding("tests", "failed", baseline.figures(), baseline.problem)
    status: Literal["ok", "skipped"] = "ok" if baseline.passed else "skipped"
    return Finding(
        "tests", status, baseline.text() or "The project has no tests beside its features' checks."
    )


async def _checks(gate: Gate, tip: Snapshot) -> Finding:
    def failed(text: str, output: str, mend: str) -> Finding:
        return Finding("checks", "failed", f"{text}\n{condense_output(output.strip(), 1500)}".strip(), mend)

    count, checks, setup = counted(len(tip.features), "feature"), checks_of(tip), tip.layout.setup
    if not checks.runners:
        return failed("No runner is set.", "", "Add a [[checks.runners]] to overnight.toml, and commit.")
    async with gate.sandboxes.open(tip.commit, landed=tip.commit) as box:
        bench = GateSandbox(box, checks, gate.seconds)
        if (output := await bench.prepare()) is not None:
            mend = f"Mend what it reports, try it with `bash {setup}`, and commit."
            return failed(f"{setup} or a service fails.", output, mend)
        if changed := await bench.box.changed():
            untrack = shlex.join(["git", "rm", "--cached", "--", *changed[:20]])
            mend = (
                f"Run `bash {setup}` and commit the result. If they change every time, "
                f"add them to .gitignore, run `{untrack}`, and commit."
            )
            return failed(f"{setup} changes tracked files.", "\n".join(changed), mend)
        for runner in checks.runners:
            caught, run = await run_canary(bench.box, runner, bench.left)
            if not caught:
                mend = f"Mend `{runner.command}` in overnight.toml, or install its runner in {setup}."
                return failed(f"A failing test in {runner.pattern} is not reported.", run.output, mend)
        for command in checks.lint:
            if not (result := await bench.box.run(f"(\n{command}\n)", bench.left)).ok:
                mend = "Mend what it reports, or take it out of `lint`: it would block every feature."
                return failed(f"`{command}` fails.", result.output, mend)
    return Finding("checks", "ok", f"{setup} works, and each runner can fail. The list has {count}.")
