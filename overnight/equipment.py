"""Setting up what the commands that write, test or call a model work with."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib.util import find_spec

from filelock import FileLock, Timeout

from coding_agent.job import Executor
from coding_agent.session import session
from coding_agent.workshop import Workshop
from gate.gate import Gate
from gate.land import Branch
from gate.secrets import Secrets, known_values
from harness.budget import Purse
from harness.models import Models
from harness.trace import Event
from overnight.home import Home
from overnight.settings import Settings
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


@contextmanager
def only_run(git: Git) -> Iterator[None]:
    """One run at a time in a repository. The operating system frees the lock, however its holder ends."""
    lock = FileLock(git.state / "run.lock", timeout=1)  # `status` holds it for an instant.
    try:
        lock.acquire()
    except Timeout:
        raise BadInput("Overnight is already running in this repository. See `overnight watch`.") from None
    try:
        yield
    finally:
        lock.release()


def banner(shop: Workshop) -> str:
    """The first line of every command that spends money."""
    backend = shop.gate.sandboxes.backend
    sandbox = f"{backend} (unconfined)" if backend == "worktree" else backend
    workers = f", workers at {_server(shop)}" if _server(shop) else ""
    return f"Model {model_name(shop)}, sandbox {sandbox}, budget ${shop.purse.usd:.2f}{workers}"
