"""Setting up what the commands that write, test or call a model work with."""

import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.util import find_spec

from coding_agent.job import Executor, new_session
from coding_agent.session import session
from coding_agent.workshop import Workshop
from gate.gate import Gate
from harness.agent_factory import SessionAgents
from harness.budget import RunBudget
from harness.models import Models
from harness.options import Limits
from harness.redaction import redacted
from harness.trace import Event
from overnight.format import dollars
from overnight.settings import Settings
from overnight.workspace import Workspace
from repository.branch import Branch
from repository.env_files import known_values, secret_parts
from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.secrets import Secrets
from sandbox.pool import SandboxPool

MODEL_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OVERNIGHT_API_KEY")
NO_KEY = re.compile(r"(?i)(sk-)?(not?[-_](key[-_])?(needed|required)|lm[-_]?studio)")
"""What the manuals of local model servers suggest in place of a key."""
CREDENTIAL_VARIABLE = re.compile(r"(?i).*_(API_KEY|TOKEN|PAT|PROXY|BASE_URL|INDEX_URL)|TEMPORAL_GRPC_META_.*")
"""These count without `pass_env`. The tokens of forges and Temporal's key are among them."""


def known_secrets(git: Git | None, settings: Settings) -> Secrets:
    """Every secret of the user's that Overnight can know of. Without `git`, no .env file is read."""
    stored = (settings.api_key, settings.anthropic_api_key, settings.openai_api_key)
    keys = [os.environ.get(name, "") for name in MODEL_KEYS]
    keys += [key.get_secret_value() for key in stored if key]
    notify = [url.get_secret_value() for url in settings.notify]
    named = [(name, value) for name, value in os.environ.items() if CREDENTIAL_VARIABLE.fullmatch(name)]
    named += [("url", url) for url in (*notify, settings.base_url, settings.temporal_remote) if url]
    for variable in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        named += re.findall(r"(?m)^([^:\n]+):(.*)", os.environ.get(variable, ""))
    for server in settings.mcp.values():
        given = server.env | server.headers | ({"url": server.url} if server.url else {})
        named += [(name, value.get_secret_value()) for name, value in given.items()]
    own = [*keys, *notify, *(part for name, value in named for part in secret_parts(name, value))]
    passed = [part for name in settings.pass_env for part in secret_parts(name, os.environ.get(name, ""))]
    values = [*own, *(known_values(git.root, passed) if git else passed)]
    return Secrets(value for value in values if not NO_KEY.fullmatch(value))


@asynccontextmanager
async def open_gate(git: Git, settings: Settings) -> AsyncIterator[Gate]:
    budget, secrets = settings.budget, known_secrets(git, settings)
    try:
        async with SandboxPool(git, settings, budget.setup_seconds) as sandboxes:
            yield Gate(git, sandboxes, budget.gate_seconds, secrets)
    except (BadInput, InfrastructureError) as error:
        # The message may quote a command's output, and is on its way to the terminal.
        error.args = tuple(redacted(list(error.args), secrets.redact))
        raise


def models_for(settings: Settings) -> Models:
    return Models(settings, token_cap=settings.budget.session_tokens is not None)


@asynccontextmanager
async def open_workshop(
    git: Git, settings: Settings, run_budget: RunBudget, listener: Callable[[Event], None]
) -> AsyncIterator[Workshop]:
    async with AsyncExitStack() as stack:
        access: Models | BadInput
        try:
            access = models_for(settings)
            stack.push_async_callback(access.close)
        except BadInput as missing:
            if not settings.temporal:
                raise
            access = missing  # The workers have keys of their own.
        gate = await stack.enter_async_context(open_gate(git, settings))
        yield Workshop(git, gate, access, settings, run_budget, listener)


@asynccontextmanager
async def open_executor(
    shop: Workshop, settings: Settings, notice: Callable[[str], None]
) -> AsyncIterator[Executor]:
    if not settings.temporal:
        yield partial(session, shop=shop)
        return
    need_temporal()
    from overnight.remote.dispatch import open_dispatch

    async with open_dispatch(shop, settings, notice) as execute:
        yield execute


def need_temporal() -> None:
    if not find_spec("temporalio"):
        raise BadInput("Workers need an extra. Install Overnight as `overnight[temporal]`.")


def model_name(shop: Workshop) -> str:
    if _server(shop):
        return shop.options.model or "of each worker"
    return shop.models.default


def warm(shop: Workshop) -> None:
    if not _server(shop):
        shop.models.warm()


def _server(shop: Workshop) -> str | None:
    """Where this workshop's sessions are sent, if anywhere."""
    return shop.options.temporal if isinstance(shop.options, Settings) else None


def open_branch(workspace: Workspace, secrets: Secrets | None = None) -> Branch:
    branch = Branch(
        workspace.git, workspace.branch, secrets or known_secrets(workspace.git, workspace.settings)
    )
    branch.start(workspace.tip().commit)
    return branch


def start_session(shop: Workshop, title: str, limits: Limits, session: str | None = None) -> SessionAgents:
    """One that builds no feature, such as the Initializer's."""
    agents = shop.agents(session or new_session(), "", limits)
    agents.trace.add("start", text=title, model=shop.models.default)
    return agents


def sandbox_name(sandboxes: SandboxPool) -> str:
    return f"{sandboxes.backend} (unconfined)" if sandboxes.backend == "worktree" else sandboxes.backend


def banner(shop: Workshop) -> str:
    """The first line of every command that spends money."""
    sandbox = sandbox_name(shop.gate.sandboxes)
    workers = f", workers at {_server(shop)}" if _server(shop) else ""
    return f"Model {model_name(shop)}, sandbox {sandbox}, budget {dollars(shop.run_budget.usd)}{workers}"
