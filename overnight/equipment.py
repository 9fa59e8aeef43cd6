"""Setting up what the commands that write, test or call a model work with."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.util import find_spec

from coding_agent.job import Executor, new_session
from coding_agent.session import session
from coding_agent.workshop import Workshop
from gate.gate import Gate
from gate.land import Branch
from gate.secrets import Secrets, known_values
from harness.budget import Purse
from harness.crew import Crew
from harness.models import Models
from harness.options import Limits
from harness.trace import Event
from overnight.home import Home
from overnight.settings import Settings
from overnight.words import dollars
from sandbox.errors import BadInput
from sandbox.git import Git
from sandbox.pool import Sandboxes


@asynccontextmanager
async def open_gate(git: Git, settings: Settings, keys: list[str] | None = None) -> AsyncIterator[Gate]:
    budget, secrets = settings.budget, Secrets([*(keys or ()), *known_values(git.root)])
    async with Sandboxes(git, settings, budget.setup_seconds) as sandboxes:
        yield Gate(git, sandboxes, budget.gate_seconds, secrets)


def models_for(settings: Settings) -> Models:
    return Models(settings, token_cap=settings.budget.session_tokens is not None)


@asynccontextmanager
async def open_workshop(
    git: Git, settings: Settings, purse: Purse, listener: Callable[[Event], None]
) -> AsyncIterator[Workshop]:
    async with AsyncExitStack() as stack:
        access: Models | BadInput
        try:
            access = models_for(settings)
            keys = access.secrets()
            stack.push_async_callback(access.close)
        except BadInput as missing:
            if not settings.temporal:
                raise
            access, keys = missing, []  # The workers have keys of their own.
        gate = await stack.enter_async_context(open_gate(git, settings, keys))
        yield Workshop(git, gate, access, settings, purse, listener)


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


def open_branch(home: Home, secrets: Secrets | None = None) -> Branch:
    branch = Branch(home.git, home.branch, secrets or Secrets(known_values(home.git.root)))
    branch.start(home.tip().commit)
    return branch


def start_session(shop: Workshop, title: str, limits: Limits, session: str | None = None) -> Crew:
    """One that builds no feature, such as the Initializer's."""
    crew = shop.crew(session or new_session(), "", limits)
    crew.trace.add("start", text=title, model=shop.models.default)
    return crew


def sandbox_name(sandboxes: Sandboxes) -> str:
    return f"{sandboxes.backend} (unconfined)" if sandboxes.backend == "worktree" else sandboxes.backend


def banner(shop: Workshop) -> str:
    """The first line of every command that spends money."""
    sandbox = sandbox_name(shop.gate.sandboxes)
    workers = f", workers at {_server(shop)}" if _server(shop) else ""
    return f"Model {model_name(shop)}, sandbox {sandbox}, budget {dollars(shop.purse.usd)}{workers}"
