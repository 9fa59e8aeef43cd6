"""The worker's side of a session. It runs as a local one does, and its trace and checkpoints are uploaded."""

import asyncio
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError
from temporalio.service import RPCError

from coding_agent.checkpoint import STATE, Checkpoint, SessionState
from coding_agent.job import Job, Outcome
from coding_agent.session import run_session
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from harness.trace import Event
from overnight.remote.git_transfer import Bundle, GitTransport, bundle_commit, holds_secret
from overnight.remote.protocol import (
    CHUNK_BYTES,
    Channel,
    ChannelMessage,
    CheckpointUpload,
    EventBatch,
    ImageUpload,
    JobResult,
    Lease,
    retry_during_outage,
)
from overnight.remote.validation import (
    OBJECT_ID,
    InvalidMessage,
    check_names,
    sanitize_event,
    sanitize_outcome,
)
from overnight.settings import Settings
from repository.errors import BadInput, InfrastructureError
from repository.threads import finish, in_thread

BATCH_SECONDS = 0.1
"""How long an event waits for others, so that a reply and its tools' results are sent together."""
MAX_UNREPORTED_SECONDS = 10
FINAL_UPLOAD_SECONDS = 10
MAX_IMAGE_BYTES = 1_800_000
AGENT_PHASES = ("Plan", "Execute", "Verify", "Review")
CHECKPOINT_FILE = re.compile(r"\w[\w-]*\.jsonl?")
SECRET_IN_WORK = "The work was dropped, as a file in it held a secret. Read secrets from the environment."


class LeasedBudget(RunBudget):
    """A lease's money. Spending stops when it can't be reported, as the run may lease the rest to another."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease.usd, None if lease.seconds is None else time.time() + lease.seconds)
        self.unreported: deque[float] = deque()
        """The time of each event that has not been uploaded yet."""

    def exhausted(self) -> str | None:
        if self.unreported and time.monotonic() - self.unreported[0] > MAX_UNREPORTED_SECONDS:
            return "The worker could not reach Temporal."
        return super().exhausted()


@dataclass(frozen=True)
class CheckpointCopy:
    """A checkpoint as it was at one moment, waiting to be uploaded."""

    files: dict[str, bytes]
    """The state and the journals, by file name, without secrets."""
    tree: str | None
    """The agent's files. Between two turns this is None, because they are those of the candidate."""


class WorkerSession:
    """One try at a job, from its lease to its result."""

    def __init__(self, job: Job, lease: Lease, channel: Channel, transport: GitTransport, gate: Gate) -> None:
        self.job = job
        self.lease = lease
        self.channel = channel
        self.transport = transport
        self.gate = gate
        self.git = gate.git
        self.checkpoint = Checkpoint(gate.git, gate.sandboxes, job.session)
        self.budget = LeasedBudget(lease)
        self._pending_events: deque[Event] = deque()
        self._pending_checkpoint: CheckpointCopy | None = None
        self._upload_due = asyncio.Event()
        self._turns = 0
        self._ended = False

    async def run(self, agents: AgentFactory, settings: Settings) -> Outcome:
        """Run the session, send its result, and remove all that it left on this machine."""
        uploader = asyncio.create_task(self._upload_until_ended())
        restored = False
        try:
            if self.lease.checkpoint:
                await self._restore_checkpoint(self.lease.checkpoint)
            restored = True
            agents = replace(agents, run_budget=self.budget, listener=self._queue_event)
            outcome = await run_session(self.job, self.gate, agents, settings)
            await self._finish_uploads(uploader, with_checkpoint=outcome.resumable)
            await self._send_result(outcome)
            return outcome
        except BaseException:
            await finish(self._hand_over(uploader, with_checkpoint=restored))
            raise
        finally:
            uploader.cancel()
            await in_thread(self._remove_local_files)

    async def _finish_uploads(self, uploader: asyncio.Task[None], *, with_checkpoint: bool) -> None:
        if with_checkpoint and self.checkpoint.has_checkout:
            with suppress(InfrastructureError):
                async with self.gate.sandboxes.open(self.job.base, keep=self.job.session) as sandbox:
                    self._queue_checkpoint(await sandbox.snapshot())
        self._ended = True
        self._upload_due.set()
        await asyncio.shield(uploader)

    async def _hand_over(self, uploader: asyncio.Task[None], *, with_checkpoint: bool) -> None:
        """Upload what is left of a cancelled session, so that the next worker resumes at this very step."""
        with suppress(TimeoutError, RPCError, OSError):
            async with asyncio.timeout(FINAL_UPLOAD_SECONDS):
                await self._finish_uploads(uploader, with_checkpoint=with_checkpoint)

    async def _send_result(self, outcome: Outcome) -> None:
        result = JobResult(
            sender=self.lease.sender, outcome=sanitize_outcome(outcome, self.gate.secrets.redact)
        )
        pack = b""
        if not outcome.resumable:
            commit = await in_thread(bundle_commit, self.git, [], [outcome.work])
            if await self._holds_secret(commit):
                result.outcome = without_work(self.job, result.outcome)
                commit = await in_thread(bundle_commit, self.git, [], [result.outcome.work])
            result.bundle, pack = await self._transfer(commit)
        await self._send(result, pack)

    def _remove_local_files(self) -> None:
        self.checkpoint.remove()
        traces, session = self.git.traces, self.job.session
        for path in [*traces.glob(f"{session}.jsonl"), *traces.glob(f"{session}-*")]:
            path.unlink()

    # Uploading, which goes on in order beside the session

    def _queue_event(self, event: Event) -> None:
        self._pending_events.append(event)
        self.budget.unreported.append(time.monotonic())
        if event.kind == "phase" and event.phase in AGENT_PHASES:
            # The first turn may be a resumed one, with files that no candidate holds yet.
            self._turns += 1
            if self._turns > 1:
                self._queue_checkpoint(None)
        self._upload_due.set()

    def _queue_checkpoint(self, tree: str | None) -> None:
        """Copy the checkpoint as it is now. The copy replaces one that is still waiting."""
        files = {
            path.name: self.gate.secrets.redact_known(path.read_bytes().decode(errors="replace")).encode()
            for path in self.checkpoint.folder.glob("*")
            if CHECKPOINT_FILE.fullmatch(path.name)
        }
        if STATE in files:
            self._pending_checkpoint = CheckpointCopy(files, tree)

    async def _upload_until_ended(self) -> None:
        while self._pending_events or self._pending_checkpoint or not self._ended:
            if self._pending_events:
                await self._upload_events()
            elif self._pending_checkpoint:
                copy, self._pending_checkpoint = self._pending_checkpoint, None
                # A checkpoint that can't be sent only means that more may have to be done again.
                with suppress(InfrastructureError, BadInput, OSError):
                    await self._upload_checkpoint(copy)
            else:
                self._upload_due.clear()
                await self._upload_due.wait()
                if not self._ended:
                    await asyncio.sleep(BATCH_SECONDS)

    async def _upload_events(self) -> None:
        events: list[Event] = []
        size = 0
        while self._pending_events and size < CHUNK_BYTES:
            event = sanitize_event(self._pending_events.popleft(), self.job, self.gate.secrets.redact)
            events.append(event)
            size += len(event.model_dump_json())
        for event in events:
            for name in event.images:
                image = (self.git.traces / name).read_bytes()
                if len(image) <= MAX_IMAGE_BYTES:
                    await self._send(ImageUpload(sender=self.lease.sender, name=name), image)
        await self._send(EventBatch(sender=self.lease.sender, events=events))
        for _ in events:
            self.budget.unreported.popleft()

    async def _upload_checkpoint(self, copy: CheckpointCopy) -> None:
        commit = await in_thread(self._commit_checkpoint, copy)
        if not await self._holds_secret(commit):
            bundle, pack = await self._transfer(commit)
            await self._send(CheckpointUpload(sender=self.lease.sender, bundle=bundle), pack)

    async def _holds_secret(self, commit: str) -> bool:
        return await in_thread(holds_secret, self.git, commit, self.job.base, self.gate.secrets)

    async def _transfer(self, commit: str) -> tuple[Bundle, bytes]:
        """Prepare a commit to go back by the same way that the job's commits came."""
        return await in_thread(self.transport.send, commit, has=self.job.base, push=self.lease.bundle.pushed)

    async def _send(self, message: ChannelMessage, content: bytes = b"") -> None:
        await retry_during_outage(lambda: self.channel.send(message, content))

    # A checkpoint travels as a commit that holds its files, and the agent's files under `files/`

    def _commit_checkpoint(self, copy: CheckpointCopy) -> str:
        state = SessionState.model_validate_json(copy.files[STATE])
        works = [state.work, state.next.work] if isinstance(state.next, Outcome) else [state.work]
        parents = [self.job.base, state.intact] if state.intact else [self.job.base]
        contents = {name: self.git.store(content).id for name, content in copy.files.items()}
        contents["files/"] = copy.tree or self.git.tree(state.work.candidate)
        return bundle_commit(self.git, parents, works, contents)

    async def _restore_checkpoint(self, commit: str) -> None:
        """Restore a checkpoint that another worker wrote. If it is not sound, the session starts anew."""
        job, folder = self.job, self.checkpoint.folder
        try:
            files, tree = await in_thread(self._read_checkpoint, commit)
            async with self.gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as sandbox:
                await sandbox.restore(tree)
        except (InfrastructureError, ValidationError):
            await in_thread(self.checkpoint.remove)
            return
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)

    def _read_checkpoint(self, commit: str) -> tuple[dict[str, bytes], str]:
        """Return the checkpoint's files by name, and the tree of the agent's files."""
        names = filter(CHECKPOINT_FILE.fullmatch, self.git("ls-tree", "--name-only", commit).split("\n"))
        files = {name: self.git.blob(f"{commit}:{name}") or b"" for name in names}
        state = SessionState.model_validate_json(files.get(STATE, b""))
        check_names(state.work)
        if state.work.base != self.job.base or (state.intact and not re.fullmatch(OBJECT_ID, state.intact)):
            raise InvalidMessage("the checkpoint is another job's")
        return files, self.git("rev-parse", f"{commit}:files")


def without_work(job: Job, outcome: Outcome) -> Outcome:
    """Drop an outcome's work, because it holds a secret. An outcome that needs its work becomes a failure."""
    work = job.no_work().model_copy(update={"figures": outcome.work.figures})
    kind = "failed" if outcome.kind in ("candidate", "planned") else outcome.kind
    reason = f"{outcome.reason}\n\n{SECRET_IN_WORK}".strip()
    return outcome.model_copy(update={"kind": kind, "work": work, "reason": reason})
