"""`overnight doctor`: checks all that a run needs, and says how to mend what fails. It calls no model."""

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
from repository.threads import in_thread
from sandbox.pool import SandboxPool

CHECKS = ("git", "settings", "model", "key", "price", "sandbox", "image", "checks", "tests")
INSTALL_GIT = "`sudo apt install git` (Fedora: `sudo dnf install git`; macOS: `brew install git`)"
EXPECTED_ERRORS = (BadInput, InfrastructureError, OSError)


class Diagnosis(NamedTuple):
    check: str
    status: Literal["ok", "failed", "skipped"]
    found: str
    mend: str = ""


async def diagnose(folder: Path, flags: Table) -> AsyncIterator[Diagnosis]:
    """Yield a diagnosis for each of `CHECKS`, in order. A check that could not run is skipped."""
    rest, why = list(CHECKS), "It needs what failed above."
    async for diagnosis in _run_checks(folder, flags):
        while (check := rest.pop(0)) != diagnosis.check:
            yield Diagnosis(check, "skipped", why)
        yield diagnosis
    for check in rest:
        yield Diagnosis(check, "skipped", why)


async def _run_checks(folder: Path, flags: Table) -> AsyncIterator[Diagnosis]:
    version = await in_thread(_check_git)
    yield version
    try:
        git = await in_thread(Git.find, folder) if version.status == "ok" else None
        workspace = await in_thread(Workspace.of, git, flags) if git else None
        if workspace:
            settings = workspace.settings
        else:
            settings = load(checked_out_settings(git) if git else None, flags)
    except EXPECTED_ERRORS as error:
        yield _failed("settings", error, "Correct that, and run this again.")
        return
    yield Diagnosis(
        "settings", "ok", f"Work lands on {workspace.branch}." if workspace else "This is no project yet."
    )
    async for diagnosis in _check_models(settings):
        yield diagnosis
    if version.status == "ok":
        with tempfile.TemporaryDirectory() as empty:
            if not git:
                git = Git(Path(empty), Path(empty, ".git"))
                await in_thread(git, "init", "--quiet")
            async for diagnosis in _check_sandbox(git, settings, workspace):
                yield diagnosis


def _failed(check: str, error: Exception, default_mend: str) -> Diagnosis:
    """Show an error's first sentence as the cause, and the rest, if there is any, as the remedy."""
    found, *mend = re.split(r"(?<=\.)\s+(?=[A-Z-])", str(error), maxsplit=1)
    return Diagnosis(check, "failed", found, mend[0] if mend else default_mend)


def _check_git() -> Diagnosis:
    oldest = ".".join(map(str, OLDEST_GIT))
    mend = f"Install git {oldest} or newer: {INSTALL_GIT}."
    output = Git(Path("/"), Path("/")).ask("--version") if shutil.which("git") else None
    number = re.search(r"(\d+)\.(\d+)", output or "")
    if not output or not number:
        return Diagnosis("git", "failed", "git is not installed, or does not run.", mend)
    if tuple(map(int, number.groups())) < OLDEST_GIT:
        return Diagnosis("git", "failed", f"{output} is too old.", mend)
    return Diagnosis("git", "ok", output)


async def _check_models(settings: Settings) -> AsyncIterator[Diagnosis]:
    try:
        roles = {role: full_name(name) for role, name in settings if role.endswith("model") and name}
    except BadInput as error:
        yield _failed("model", error, "Name it as in `overnight doctor --model anthropic:ID`.")
        return
    named = ", ".join(f"{role} = {name}" for role, name in roles.items())
    yield Diagnosis("model", "ok", named or "None is named, so the key's provider decides.")
    try:
        # With a cap on tokens no price is needed, so this can only fail for an endpoint or a key.
        models = Models(settings, token_cap=True)
    except BadInput as error:
        yield _failed("key", error, "Correct that, and run this again.")
        return
    in_use = dict.fromkeys(map(models.get, [models.default, *roles.values()]))
    served = [model for model in in_use if isinstance(model, ProviderModel)]
    key = await _check_key(served)
    yield key._replace(found=known_secrets(None, settings).redact(key.found))
    try:
        models_for(settings)
    except BadInput as error:
        yield _failed("price", error, "Set its price.")
    else:
        yield Diagnosis("price", "ok", "\n".join(map(_describe_price, served)))


async def _check_key(models: list[ProviderModel]) -> Diagnosis:
    rows, untried = [], False
    for endpoint in dict.fromkeys(model.provider.endpoint for model in models):
        try:
            accepted = await Probe(endpoint).accepted()
        except ProviderError as failure:
            mend = f"Correct the address, or start the server. Try it with `curl -I {endpoint.origin}`."
            mend = f"Set a valid key in {endpoint.key_source}." if failure.status else mend
            return Diagnosis("key", "failed", f"{endpoint.origin}: {failure.message}", mend)
        untried |= bool(endpoint.key) and not accepted
        verdict = "and accepts the key" if accepted else "but lists no models, so the key is untried"
        rows.append(f"{endpoint.origin} answers, {verdict if endpoint.key else 'and is given no key'}.")
    return Diagnosis("key", "skipped" if untried else "ok", "\n".join(rows))


def _describe_price(model: ProviderModel) -> str:
    if not model.pricing.known:
        return f"{model.name} has no price, so no budget in dollars limits it."
    # The price of a thousand tokens is scaled up, because a million at once would fall in a dearer tier.
    read, written = (model.pricing.cost(usage) * 1000 for usage in (Usage(input=1000), Usage(output=1000)))
    return f"{model.name}: ${read:.2f} in and ${written:.2f} out, per million tokens."


async def _check_sandbox(
    git: Git, settings: Settings, workspace: Workspace | None
) -> AsyncIterator[Diagnosis]:
    try:
        sandboxes = await in_thread(SandboxPool, git, settings, settings.budget.setup_seconds)
    except EXPECTED_ERRORS as error:
        yield _failed("sandbox", error, "Correct that, or choose another with --sandbox.")
        return
    docker, chosen = sandboxes.backend == "docker", Diagnosis("sandbox", "ok", sandbox_name(sandboxes))
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(sandboxes)
            tip = await in_thread(workspace.tip) if workspace else None
            commit = tip.commit if tip else await in_thread(git.empty_commit)
            async with sandboxes.open(commit) as sandbox:
                if not (await sandbox.run("git --version", 60)).ok:
                    raise InfrastructureError("git does not run in it.")
            tools = await sandboxes.toolchain()
        except EXPECTED_ERRORS as error:
            if docker:
                yield chosen
                mend = (
                    "Set `image` to one that has bash, git and python3. Try it with `docker run --rm "
                    f"{shlex.quote(settings.image or 'IMAGE')} bash -c 'git --version && python3 -V'`."
                )
                yield Diagnosis("image", "failed", str(error), mend)
            else:
                mend = "Correct that, or try another sandbox: `overnight doctor --sandbox docker`."
                yield Diagnosis("sandbox", "failed", str(error), mend)
            return
        if docker:
            yield chosen
            yield Diagnosis(
                "image", "ok", f"{settings.image or settings.dockerfile or 'The default'}: {tools}"
            )
        else:
            yield chosen._replace(found=f"{chosen.found}: {tools}")
            yield Diagnosis("image", "skipped", "Only Docker needs one.")
        if not tip:
            yield Diagnosis("checks", "skipped", "`overnight init SPEC` sets them up.")
            yield Diagnosis("tests", "skipped", "`overnight init SPEC` finds them.")
            return
        secrets = await in_thread(known_secrets, git, settings)
        gate = Gate(git, sandboxes, settings.budget.gate_seconds, secrets)
        try:
            tip = await Snapshot.load(git, tip.commit)
            checks = await _check_setup(gate, tip)
        except EXPECTED_ERRORS as error:
            checks = _failed("checks", error, "Correct that, and commit.")
        yield checks._replace(found=gate.secrets.redact(checks.found))
        if checks.status == "ok":
            yield await _check_own_tests(gate, tip)


async def _check_own_tests(gate: Gate, tip: Snapshot) -> Diagnosis:
    try:
        baseline, _ = await gate.measure_baseline(tip)
    except EXPECTED_ERRORS as error:
        return _failed("tests", error, "Correct that, and commit.")
    if baseline.problem:
        return Diagnosis("tests", "failed", baseline.figures(), baseline.problem)
    status: Literal["ok", "skipped"] = "ok" if baseline.passed else "skipped"
    return Diagnosis(
        "tests", status, baseline.text() or "The project has no tests beside its features' checks."
    )


async def _check_setup(gate: Gate, tip: Snapshot) -> Diagnosis:
    def failed(text: str, output: str, mend: str) -> Diagnosis:
        return Diagnosis("checks", "failed", f"{text}\n{condense_output(output.strip(), 1500)}".strip(), mend)

    count, checks, setup = counted(len(tip.features), "feature"), checks_of(tip), tip.layout.setup
    if not checks.runners:
        return failed("No runner is set.", "", "Add a [[checks.runners]] to overnight.toml, and commit.")
    async with gate.sandboxes.open(tip.commit, landed=tip.commit) as sandbox:
        environment = GateSandbox(sandbox, checks, gate.seconds)
        if (output := await environment.prepare()) is not None:
            mend = f"Mend what it reports, try it with `bash {setup}`, and commit."
            return failed(f"{setup} or a service fails.", output, mend)
        if changed := await environment.box.changed():
            untrack = shlex.join(["git", "rm", "--cached", "--", *changed[:20]])
            mend = (
                f"Run `bash {setup}` and commit the result. If they change every time, "
                f"add them to .gitignore, run `{untrack}`, and commit."
            )
            return failed(f"{setup} changes tracked files.", "\n".join(changed), mend)
        for runner in checks.runners:
            caught, run = await run_canary(environment.box, runner, environment.seconds_left)
            if not caught:
                mend = f"Mend `{runner.command}` in overnight.toml, or install its runner in {setup}."
                return failed(f"A failing test in {runner.pattern} is not reported.", run.output, mend)
        for command in checks.lint:
            if not (result := await environment.box.run(f"(\n{command}\n)", environment.seconds_left)).ok:
                mend = "Mend what it reports, or take it out of `lint`: it would block every feature."
                return failed(f"`{command}` fails.", result.output, mend)
    return Diagnosis("checks", "ok", f"{setup} works, and each runner can fail. The list has {count}.")
