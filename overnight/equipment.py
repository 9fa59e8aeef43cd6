"""Setting up what the commands that write, test or call a model work with."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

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
    models = models_for(settings)
    try:
        async with open_gate(git, settings, models.secrets()) as gate:
            yield Workshop(git, gate, models, settings, purse, listener)
    finally:
        await models.close()


@asynccontextmanager
async def open_executor(
    shop: Workshop, settings: Settings, notice: Callable[[str], None]
) -> AsyncIterator[Executor]:
    yield partial(session, shop=shop)


def model_name(shop: Workshop) -> str:
    return shop.models.default


def warm(shop: Workshop) -> None:
    shop.models.warm()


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
    return f"Model {shop.models.default}, sandbox {sandbox}, budget ${shop.purse.usd:.2f}"
