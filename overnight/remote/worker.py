"""A worker polls Temporal for jobs, and runs their sessions in its own sandboxes with its own keys."""

import asyncio
import itertools
import json
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from secrets import token_hex
from typing import Any
from weakref import WeakValueDictionary

from platformdirs import user_cache_path
from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from coding_agent.checkpoint import remove_checkpoints
from coding_agent.job import Outcome, OutcomeKind
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from overnight.format import counted
from overnight.remote.git_transfer import GitTransport
from overnight.remote.protocol import (
    ACTIVITY,
    WORKER_QUEUE,
    Channel,
    Hello,
    JobRequest,
    JobResult,
    Lease,
    connect,
)
from overnight.remote.validation import (
    InvalidMessage,
    check_job,
    empty_outcome,
    sanitize_outcome,
    settings_for_job,
)
from overnight.remote.worker_session import WorkerSession
from overnight.settings import Settings, load
from overnight.wiring import known_secrets, models_for, open_gate_and_agents
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.secrets import Secrets
from repository.text import line
from repository.threads import finish, in_thread
from sandbox import files
from sandbox.backends.selection import choose_backend
from sandbox.workdirs import IDLE_DAYS, lock

HEARTBEAT_SECONDS = 1
LEASE_WAIT_SECONDS = 120
"""How long a job may take up a place here while its run does not answer."""
MAX_IDLE_RUNTIMES = 4
NEWEST_REF = "refs/heads/newest"
"""The base of the latest job in a worker's copy of a repository."""
REPOSITORY_GLOB = "[0-9a-f]" * 16


async def run_worker(flags: Mapping[str, Any], remotes: Sequence[str], say: Callable[[str], None]) -> None:
    """Serve jobs until cancelled. A missing key or sandbox is reported at once, and not at the first job."""
    settings = load(None, flags)
    if not settings.temporal:
        raise BadInput("Name the server: `overnight worker --temporal HOST:PORT`.")
    models = models_for(settings)
    models.warm()
    if not remotes and settings.temporal_remote:
        remotes = [settings.temporal_remote]
    # Git runs in the worker's copies, where a relative path would lead elsewhere.
    cache = WorkerCache(flags, [os.path.abspath(name) if os.path.exists(name) else name for name in remotes])
    try:
        sandbox, _ = choose_backend(Git(cache.folder, cache.folder), cache.folder, settings)
        worker = Worker(
            await connect(settings.temporal),
            task_queue=WORKER_QUEUE,
            activities=[JobActivity(cache, known_secrets(None, settings), say).run],
            max_concurrent_activities=settings.jobs,
            # With one poll each, jobs spread evenly over the workers.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            # A cancellation arrives as the answer to a heartbeat.
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        )
        jobs = counted(settings.jobs, "job")
        say(f"Serving {settings.temporal}: model {models.default}, sandbox {sandbox}, {jobs}")
        await worker.run()
    except RuntimeError as error:
        raise InfrastructureError(f"Temporal turned this worker away: {line(str(error), 500)}") from None
    finally:
        await finish(cache.close())
        await models.close()


@dataclass
class JobRuntime:
    """What the jobs with the same repository and settings share, and with it their view of the rate limit."""

    gate: Gate
    agents: AgentFactory
    settings: Settings
    resources: AsyncExitStack
    users: int = 0


class WorkerCache:
    """What a worker keeps between jobs: a copy of each repository, and the runtimes that it has open."""

    def __init__(self, flags: Mapping[str, Any], remotes: Sequence[str]) -> None:
        self._flags = {**flags, "temporal": ""}  # A worker does not send its sessions on to other workers.
        self._remotes = remotes
        # The workers on one machine each take a folder of their own, and reuse the folders after a restart.
        for number in itertools.count():
            self.folder = user_cache_path("overnight") / "workers" / str(number)
            if folder_lock := lock(self.folder):
                self._folder_lock = folder_lock
                break
        for copy in self.folder.glob(f"{REPOSITORY_GLOB}/"):
            if time.time() - copy.stat().st_mtime > IDLE_DAYS * 86400:
                files.remove(copy)
        self._transports: dict[str, GitTransport] = {}
        self._runtimes: dict[str, JobRuntime] = {}
        """The one that was used most recently is last."""
        self._runtimes_lock = asyncio.Lock()
        self._cleaned: set[str] = set()

    def transport(self, request: JobRequest) -> GitTransport:
        """Return the transport into this worker's copy of the repository. It blocks to create the copy."""
        root = self.folder / request.repository
        if request.repository not in self._transports:
            root.mkdir(parents=True, exist_ok=True)
            git = Git(root, root / ".git")
            git("init", "--quiet", f"--object-format={'sha1' if len(request.job.base) == 40 else 'sha256'}")
            self._transports[request.repository] = GitTransport(git, request.repository, self._remotes)
        os.utime(root)
        return self._transports[request.repository]

    @asynccontextmanager
    async def runtime(self, request: JobRequest, git: Git) -> AsyncIterator[JobRuntime]:
        key = request.repository + json.dumps(request.settings, sort_keys=True)
        async with self._runtimes_lock:
            runtime = self._runtimes.pop(key, None) or await self._open_runtime(request, git)
            idle = [other for other, each in self._runtimes.items() if not each.users]
            self._runtimes[key] = runtime
            for other in idle[:-MAX_IDLE_RUNTIMES]:
                await self._runtimes.pop(other).resources.aclose()
            runtime.users += 1
        try:
            yield runtime
        finally:
            runtime.users -= 1

    async def close(self) -> None:
        for runtime in self._runtimes.values():
            await runtime.resources.aclose()
        self._folder_lock.close()

    async def _open_runtime(self, request: JobRequest, git: Git) -> JobRuntime:
        settings = settings_for_job(request.settings, self._flags)
        async with AsyncExitStack() as resources:
            # Each session replaces the budget and the listener with its own.
            gate, agents = await resources.enter_async_context(
                open_gate_and_agents(git, settings, RunBudget(0), lambda _: None)
            )
            if request.repository not in self._cleaned:
                self._cleaned.add(request.repository)
                await in_thread(_remove_leftovers, gate)
            return JobRuntime(gate, agents, settings, resources.pop_all())


class JobActivity:
    """The Temporal activity that serves a request: it gets a lease and the commits, and runs the session."""

    def __init__(self, cache: WorkerCache, secrets: Secrets, say: Callable[[str], None]) -> None:
        self.cache = cache
        self.secrets = secrets
        self.say = say
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        secrets.redact("This loads the rules now. Later it would hold up a job's heartbeats.")

    @activity.defn(name=ACTIVITY)
    async def run(self, text: str) -> None:
        request = _parse_request(text)
        name = f"{request.job.feature.id} of {request.repository[:8]}, session {request.job.session}"
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            self.say(f"Began {name}")
            channel = Channel(activity.client(), str(activity.info().workflow_id))
            # This worker may still be handing over an earlier try of the same session.
            async with self._lock(request.repository + request.job.session):
                outcome = await self._serve(request, channel)
            self.say(f"Ended {name}: {line(f'{outcome.kind} {outcome.reason}')}")
        except asyncio.CancelledError:
            self.say(f"Gave back {name}")
            raise
        except Exception as error:
            reason = line(self.secrets.redact(repr(error)), 500)
            self.say(f"Failed {name}: {reason}")
            # The SDK would write the original error and its causes, unredacted, into the history.
            raise ApplicationError(reason) from None
        finally:
            heartbeats.cancel()

    async def _serve(self, request: JobRequest, channel: Channel) -> Outcome:
        job, sender = request.job, token_hex(8)
        try:
            # A repository's jobs take turns here, so that no two of them ask for the same commits.
            async with self._lock(request.repository):
                transport = await in_thread(self.cache.transport, request)
                lease = await _get_lease(channel, sender, transport, job.base)
            if lease:
                async with self.cache.runtime(request, transport.git) as runtime:
                    session = WorkerSession(job, lease, channel, transport, runtime.gate)
                    return await session.run(runtime.agents, runtime.settings)
            outcome = empty_outcome(job, "paused", "The run did not answer the worker.")
        except (InfrastructureError, OSError, BadInput) as error:
            kind: OutcomeKind = "fatal" if isinstance(error, BadInput) else "fault"
            reason = f"On the worker {socket.gethostname()}: {error}"
            outcome = sanitize_outcome(empty_outcome(job, kind, reason), self.secrets.redact)
        await channel.send(JobResult(sender=sender, outcome=outcome))
        return outcome

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


def _parse_request(text: str) -> JobRequest:
    try:
        request = JobRequest.model_validate_json(text)
        check_job(request.job)
    except (ValidationError, InvalidMessage):
        reason = "The job is malformed, or from another version of Overnight."
        raise ApplicationError(reason, non_retryable=True) from None
    return request


async def _get_lease(channel: Channel, sender: str, transport: GitTransport, base: str) -> Lease | None:
    """Ask the run for a lease, and take in its commits. Return None if it does not answer."""
    newest = await in_thread(transport.git.resolve, NEWEST_REF)
    await channel.send(Hello(sender=sender, worker=socket.gethostname(), has=newest))
    answer = await _wait_for_lease(channel, sender)
    if not answer:
        return None
    lease, pack = answer
    await in_thread(_receive_commits, transport, lease, pack, base)
    return lease


async def _wait_for_lease(channel: Channel, sender: str) -> tuple[Lease, bytes] | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(LEASE_WAIT_SECONDS):
            async for message, pack in channel.read():
                if isinstance(message, Lease) and message.sender == sender:
                    return message, pack
    return None


def _receive_commits(transport: GitTransport, lease: Lease, pack: bytes, base: str) -> None:
    git = transport.git
    if lease.shallow:
        shallow = dict.fromkeys([*git.shallow, *lease.shallow])
        save(git.common / "shallow", "".join(f"{commit}\n" for commit in shallow))
    transport.receive(lease.bundle, pack)
    git("update-ref", NEWEST_REF, base)


def _remove_leftovers(gate: Gate) -> None:
    """Remove what a killed worker left in a copy. The checkpoints that count are those that the run has."""
    remove_checkpoints(gate.git, gate.sandboxes, lambda _: True)
    files.remove(gate.git.traces)
    gate.git.attempt("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")


async def _send_heartbeats() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT_SECONDS / 2)
