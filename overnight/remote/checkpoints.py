"""A session's checkpoint as a parcel, so that any worker can go on with it."""

import re

from pydantic import ValidationError

from coding_agent import checkpoint
from coding_agent.checkpoint import Checkpoint, SessionState, sessions_folder
from coding_agent.job import Job, Outcome
from gate.gate import Gate
from overnight.remote.git_transfer import wrap
from overnight.remote.validate import OBJECT_ID, Refused, check_names
from repository.errors import InfrastructureError

STATE = checkpoint.STATE
NAME = re.compile(r"\w[\w-]*\.jsonl?")
Papers = dict[str, bytes]
"""The state and the journals, by file name."""


def papers(gate: Gate, job: Job) -> Papers:
    return {
        path.name: path.read_bytes()
        for path in (sessions_folder(gate.git) / job.session).glob("*")
        if NAME.fullmatch(path.name)
    }


async def files(gate: Gate, job: Job) -> str | None:
    """The tree that a session has left in its sandbox."""
    if job.session not in gate.sandboxes.kept():
        return None
    async with gate.sandboxes.open(job.base, keep=job.session) as box:
        return await box.snapshot()


def pack_up(gate: Gate, job: Job, found: Papers, tree: str | None) -> str:
    """Between two turns the sandbox holds just the candidate, so no `tree` is needed."""
    git, state = gate.git, SessionState.model_validate_json(found[STATE])
    works = [state.work, *([state.next.work] if isinstance(state.next, Outcome) else [])]
    contents = {name: git.store(content).id for name, content in found.items()}
    contents["files/"] = tree or git.tree(state.work.candidate)
    return wrap(git, [job.base, *filter(None, [state.intact])], works, contents)


async def unpack(gate: Gate, job: Job, commit: str) -> None:
    """Another worker wrote it. If it is unsound, the session starts anew."""
    git, folder = gate.git, (sessions_folder(gate.git) / job.session)
    try:
        names = list(filter(NAME.fullmatch, git("ls-tree", "--name-only", commit).split("\n")))
        found = dict(zip(names, git.blobs(f"{commit}:{name}" for name in names), strict=True))
        state = SessionState.model_validate_json(found.get(STATE) or b"")
        check_names(state.work)
        if state.work.base != job.base or not re.fullmatch(OBJECT_ID, state.intact or job.base):
            raise Refused("it is another job's")
        async with gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as box:
            await box.restore(git("rev-parse", f"{commit}:files"))
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in found.items():
            (folder / name).write_bytes(content or b"")
    except (InfrastructureError, ValidationError):
        forget(gate, job.session)


def forget(gate: Gate, session: str) -> None:
    Checkpoint(gate.git, gate.sandboxes, session).remove()
