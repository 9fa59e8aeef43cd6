"""Builds the gate, the agents and the branch that a command works with from its settings."""

import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec

from coding_agent.job import new_session
from gate.gate import Gate
from harness.agent_factory import AgentFactory, SessionAgents
from harness.budget import RunBudget
from harness.models import Models
from harness.options import SessionLimits
from harness.providers.endpoints import header_variables, key_settings, key_variables
from harness.redaction import Redaction, redacted
from harness.trace import Event
from overnight.format import dollars
from overnight.settings import Settings
from overnight.workspace import Workspace
from repository.branch import Branch
from repository.env_files import known_values, secret_parts
from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.secrets import Secrets
from repository.threads import in_thread
from sandbox.pool import SandboxPool

NO_KEY = re.compile(r"(?i)(sk-)?(not?[-_](key[-_])?(needed|required)|lm[-_]?studio)")
"""What the manuals of local model servers suggest in place of a key."""
CREDENTIAL_VARIABLE = re.compile(r"(?i).*_(API_KEY|TOKEN|PAT|PROXY|BASE_URL|INDEX_URL)|TEMPORAL_GRPC_META_.*")
"""These count without `pass_env`. The tokens of forges and Temporal's key are among them."""


def known_secrets(git: Git | None, settings: Settings) -> Secrets:
    """Every secret of the user's that Overnight can know of. Without `git`, no .env file is read."""
    stored = [getattr(settings, name) for name in key_settings()]
    keys = [os.environ.get(name, "") for name in key_variables()]
    keys += [key.get_secret_value() for key in stored if key]
    notify = [url.get_secret_value() for url in settings.notify]
    named = [(name, value) for name, value in os.environ.items() if CREDENTIAL_VARIABLE.fullmatch(name)]
    named += [("url", url) for url in (*notify, settings.base_url, settings.temporal_remote) if url]
    for variable in header_variables():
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
    budget, secrets = settings.budget, await in_thread(known_secrets, git, settings)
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
async def open_gate_and_agents(
    git: Git, settings: Settings, run_budget: RunBudget, listener: Callable[[Event], None]
) -> AsyncIterator[tuple[Gate, AgentFactory]]:
    """What every command that calls a model needs. A missing key is reported before a sandbox is started."""
    async with AsyncExitStack() as stack:
        models, unavailable = None, ""
        try:
            models = models_for(settings)
            stack.push_async_callback(models.close)
        except BadInput as error:
            if not settings.temporal:
                raise
            unavailable = str(error)  # The workers have keys of their own.
        gate = await stack.enter_async_context(open_gate(git, settings))
        agents = AgentFactory(
            models=models,
            unavailable=unavailable,
            extensions=settings,
            explore_model=settings.explore_model,
            run_budget=run_budget,
            traces=git.traces,
            redaction=Redaction(gate.secrets.redact_known, gate.secrets.redact_quickly),
            listener=listener,
        )
        yield gate, agents


def need_temporal() -> None:
    if not find_spec("temporalio"):
        raise BadInput("Workers need an extra. Install Overnight as `overnight[temporal]`.")


def open_branch(workspace: Workspace, secrets: Secrets | None = None) -> Branch:
    branch = Branch(
        workspace.git, workspace.branch, secrets or known_secrets(workspace.git, workspace.settings)
    )
    branch.start(workspace.tip().commit)
    return branch


def start_session(
    factory: AgentFactory, title: str, limits: SessionLimits, session: str | None = None
) -> SessionAgents:
    """Start a session that builds no feature, such as the Initializer's."""
    agents = factory.for_session(session or new_session(), "", limits)
    agents.trace.add("start", text=title, model=factory.model_name())
    return agents


def model_label(settings: Settings, agents: AgentFactory) -> str:
    if settings.temporal:
        return settings.model or "of each worker"
    return agents.model_name()


def sandbox_name(sandboxes: SandboxPool) -> str:
    return f"{sandboxes.backend} (unconfined)" if sandboxes.backend == "worktree" else sandboxes.backend


def banner(settings: Settings, gate: Gate, agents: AgentFactory) -> str:
    """The first line of every command that spends money."""
    model, sandbox = model_label(settings, agents), sandbox_name(gate.sandboxes)
    workers = f", workers at {settings.temporal}" if settings.temporal else ""
    return f"Model {model}, sandbox {sandbox}, budget {dollars(agents.run_budget.usd)}{workers}"
