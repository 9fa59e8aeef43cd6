"""A session's checkpoint as a parcel, so that any worker can go on with it."""

import re
import shutil

from pydantic import ValidationError

from coding_agent import desk
from coding_agent.desk import State
from coding_agent.job import Job, Outcome
from coding_agent.session_refs import release
from coding_agent.workshop import Workshop
from overnight.remote.git_transfer import wrap
from overnight.remote.validate import OBJECT_ID, Refused, check_names
from repository.errors import InfrastructureError

STATE = desk.STATE
NAME = re.compile(r"\w[\w-]*\.jsonl?")
Papers = dict[str, bytes]
"""The state and the journals, by file name."""


def papers(shop: Workshop, job: Job) -> Papers:
    return {
        path.name: path.read_bytes()
        for path in shop.checkpoint(job.session).glob("*")
        if NAME.fullmatch(path.name)
    }


async def files(shop: Workshop, job: Job) -> str | None:
    """The tree that a session has left in its sandbox."""
    if job.session not in shop.gate.sandboxes.kept():
        return None
    async with shop.gate.sandboxes.open(job.base, keep=job.session) as box:
        return await box.snapshot()


def pack_up(shop: Workshop, job: Job, found: Papers, tree: str | None) -> str:
    """Between two turns the sandbox holds just the candidate, so no `tree` is needed."""
    git, state = shop.git, State.model_validate_json(found[STATE])
    works = [state.work, *([state.next.work] if isinstance(state.next, Outcome) else [])]
    contents = {name: git.store(content).id for name, content in found.items()}
    contents["files/"] = tree or git.tree(state.work.candidate)
    return wrap(git, [job.base, *filter(None, [state.intact])], works, contents)


async def unpack(shop: Workshop, job: Job, commit: str) -> None:
    """Another worker wrote it. If it is unsound, the session starts anew."""
    git, folder = shop.git, shop.checkpoint(job.session)
    try:
        names = list(filter(NAME.fullmatch, git("ls-tree", "--name-only", commit).split("\n")))
        found = dict(zip(names, git.blobs(f"{commit}:{name}" for name in names), strict=True))
        state = State.model_validate_json(found.get(STATE) or b"")
        check_names(state.work)
        if state.work.base != job.base or not re.fullmatch(OBJECT_ID, state.intact or job.base):
            raise Refused("it is another job's")
        async with shop.gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as box:
            await box.restore(git("rev-parse", f"{commit}:files"))
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in found.items():
            (folder / name).write_bytes(content or b"")
    except (InfrastructureError, ValidationError):
        forget(shop, job.session)


def forget(shop: Workshop, session: str) -> None:
    shutil.rmtree(shop.checkpoint(session), ignore_errors=True)
    shop.gate.sandboxes.discard(session)
    release(shop.git, lambda name: name == session)
