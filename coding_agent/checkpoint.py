"""Whether a session's checkpoint can be resumed, and saving, restoring and discarding its files."""

from contextlib import suppress

from pydantic import ValidationError

from coding_agent.desk import JOURNAL, STATE, State, Step
from coding_agent.job import Job
from coding_agent.session_refs import all_exist, files_ref
from coding_agent.workshop import Workshop
from harness.journal import is_complete
from repository.errors import InfrastructureError
from sandbox.protocol import Sandbox


def discard_if_unusable(shop: Workshop, job: Job) -> str | None:
    """Leave either a checkpoint that can be resumed or none. Returns why one was discarded."""
    if not (shop.checkpoint(job.session) / STATE).exists():
        discard(shop, job.session)
        return None
    if problem := _problem(shop, job):
        discard(shop, job.session)
    return problem


def discard(shop: Workshop, session: str) -> None:
    """The job stays, and starts from its beginning. The state goes first, in case this is interrupted."""
    folder = shop.checkpoint(session)
    for path in [folder / STATE, *folder.glob("*.jsonl")]:
        path.unlink(missing_ok=True)
    shop.gate.sandboxes.discard(session)
    shop.git("update-ref", "-d", files_ref(session))


async def save_files(shop: Workshop, job: Job, box: Sandbox) -> None:
    """Store a paused session's files in git, since the cache folder that holds its checkout may go."""
    # If this fails, as on a full disk, the checkout still serves.
    with suppress(InfrastructureError, OSError):
        tree = await box.snapshot()
        require_checkout(shop, job)
        shop.git("update-ref", files_ref(job.session), tree)


async def restore_files(shop: Workshop, job: Job, state: State, box: Sandbox) -> None:
    """Give a resumed session the files that its conversation expects."""
    if tree := _saved_files(shop, job, state):
        if await box.snapshot() != tree:
            await box.restore(tree)
        shop.git("update-ref", "-d", files_ref(job.session))


def require_checkout(shop: Workshop, job: Job) -> None:
    if job.session not in shop.gate.sandboxes.kept():
        raise InfrastructureError(
            "The session's checkout was deleted from the cache folder while it was in use."
        )


def _problem(shop: Workshop, job: Job) -> str | None:
    folder = shop.checkpoint(job.session)
    try:
        state = State.model_validate_json((folder / STATE).read_bytes())
    except ValidationError:
        return f"its {STATE} is damaged"
    if state.work.base != job.base:
        return "it began on another commit"
    if not all_exist(shop.git, job.base, state.objects):
        return "git no longer has its commits"
    if not isinstance(state.next, Step):
        return None
    if not is_complete(folder / JOURNAL, records=state.records, turns=len(state.turns)):
        return "its conversation is damaged"
    if job.session not in shop.gate.sandboxes.kept() and not _saved_files(shop, job, state):
        return "its checkout is no longer in the cache folder"
    return None


def _saved_files(shop: Workshop, job: Job, state: State) -> str | None:
    """The tree that the checkout should hold. None in the middle of a turn that was killed."""
    if not isinstance(state.next, Step):
        return None
    if state.next.phase in ("Gate", "Review"):
        return shop.git.tree(state.work.candidate)
    return shop.git.resolve(f"{files_ref(job.session)}^{{tree}}")
