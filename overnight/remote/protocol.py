"""How a run and a worker talk to each other through Temporal.

The run starts one workflow for each `JobRequest`, and a worker takes the workflow's only activity. Each
message is a signal to that workflow, and both sides read the messages from its history. That keeps them in
order, and keeps them while the run is down.

    worker: Hello
    run:    Lease
    worker: EventBatch, ImageUpload and CheckpointUpload, as often as needed
    worker: JobResult

The history of a session outlives an upgrade, so the names in the JSON and in Temporal must not change.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError
from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RawValue, RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from coding_agent.job import Job, Outcome
from harness.trace import Event
from overnight.remote.git_transfer import MAX_PACK_BYTES, Bundle, ObjectId
from overnight.remote.validation import InvalidMessage
from repository.errors import BadInput, InfrastructureError
from repository.text import line

WORKER_QUEUE = "overnight"
"""The task queue that workers poll."""
ACTIVITY = "overnight-session"
SIGNAL = "letter"
MAX_TRIES = 3
JOB_TIMEOUT = timedelta(days=2)
CONNECT_SECONDS = 15
CHUNK_BYTES = 400_000
"""Temporal warns about a payload at 512 KB, and refuses it at 2 MB."""
TRANSIENT_STATUSES = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,  # This is how a broken connection is reported.
)
RandomId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
T = TypeVar("T")


class JobRequest(BaseModel):
    """A job, as the task queue holds it. It has no key, and names no address or path."""

    model_config = ConfigDict(allow_inf_nan=False)

    repository: RandomId
    job: Job
    share_usd: float
    """What all of its tries together may spend."""
    settings: dict[str, Any] = {}
    """The settings of the run that a repository's own file could have set."""


class ChannelMessage(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    sender: RandomId = "0" * 16
    """Identifies one worker's try at the request. The run's answer repeats it."""


class Hello(ChannelMessage):
    """A worker has taken the request, and asks for what it needs to start."""

    kind: Literal["hello"] = "hello"
    worker: str
    has: ObjectId | None = None
    """The newest commit that the worker has of this repository."""


class Lease(ChannelMessage):
    """The run gives one try its money, its time and its commits."""

    kind: Literal["grant"] = "grant"
    usd: float
    seconds: float | None
    """How long it is until the run's time is up."""
    bundle: Bundle = Field(validation_alias="parcel", serialization_alias="parcel")
    checkpoint: ObjectId | None = None
    """The checkpoint to resume from, if an earlier try uploaded one."""
    shallow: list[ObjectId] = []
    """The commits at which the history of a shallow clone is cut off."""


class PackChunk(ChannelMessage):
    """Comes with a part of the pack for this sender's next message that has a bundle."""

    kind: Literal["piece"] = "piece"
    offset: int = Field(ge=0, lt=MAX_PACK_BYTES)


class EventBatch(ChannelMessage):
    """The next events of the session's trace."""

    kind: Literal["news"] = "news"
    events: list[Event]


class ImageUpload(ChannelMessage):
    """Comes with an image that the next batch of events refers to."""

    kind: Literal["picture"] = "picture"
    name: str


class CheckpointUpload(ChannelMessage):
    kind: Literal["checkpoint"] = "checkpoint"
    bundle: Bundle = Field(validation_alias="parcel", serialization_alias="parcel")


class JobResult(ChannelMessage):
    kind: Literal["result"] = "result"
    outcome: Outcome
    bundle: Bundle | None = Field(default=None, validation_alias="parcel", serialization_alias="parcel")


AnyMessage = Hello | Lease | PackChunk | EventBatch | ImageUpload | CheckpointUpload | JobResult
MESSAGE_ADAPTER: TypeAdapter[AnyMessage] = TypeAdapter(Annotated[AnyMessage, Field(discriminator="kind")])


@workflow.defn(name="overnight-job", sandboxed=False)
class JobWorkflow:
    """The workflow of one request. The run hosts it, and workers serve its activity."""

    @workflow.run
    async def run(self, request: str, heartbeat_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            request,
            task_queue=WORKER_QUEUE,
            start_to_close_timeout=JOB_TIMEOUT,
            heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
            retry_policy=RetryPolicy(maximum_attempts=MAX_TRIES),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(dynamic=True)
    def accept_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Messages are read from the history, so there is nothing to keep here."""


class Channel:
    """Sends and reads the messages of one workflow. Each can come with bytes: a pack or an image."""

    def __init__(self, client: Client, workflow_id: str) -> None:
        self.handle = client.get_workflow_handle(workflow_id)

    async def send(self, message: ChannelMessage, content: bytes = b"") -> None:
        """Send a message. A large pack goes ahead of it in chunks."""
        if len(content) > CHUNK_BYTES and not isinstance(message, ImageUpload):
            for offset in range(0, len(content), CHUNK_BYTES):
                chunk = PackChunk(sender=message.sender, offset=offset)
                await self._signal(chunk, content[offset : offset + CHUNK_BYTES])
            content = b""
        await self._signal(message, content)

    async def read(self) -> AsyncIterator[tuple[AnyMessage, bytes]]:
        """Yield every message with its content, from the first one on, until the workflow ends."""
        packs: dict[str, bytearray] = {}
        async for event in self.handle.fetch_history_events(wait_new_event=True):
            if not event.HasField("workflow_execution_signaled_event_attributes"):
                continue
            payloads = event.workflow_execution_signaled_event_attributes.input.payloads
            try:
                text, content = (payload.data for payload in payloads)
                message = MESSAGE_ADAPTER.validate_json(text)
            except (ValidationError, ValueError):
                raise InvalidMessage("a message is malformed, or from another version of Overnight") from None
            if isinstance(message, PackChunk):
                packs.setdefault(message.sender, bytearray())[message.offset :] = content
            elif isinstance(message, Lease | CheckpointUpload | JobResult):
                chunks = bytes(packs.pop(message.sender, b""))
                yield message, content or chunks
            else:
                yield message, content

    async def _signal(self, message: ChannelMessage, content: bytes) -> None:
        await self.handle.signal(SIGNAL, args=[message.model_dump_json().encode(), content])


async def connect(address: str) -> Client:
    """Connect to Temporal. The namespace, TLS and the API key come from the SDK's own variables and file."""
    if "://" in address or "@" in address:
        raise BadInput("Write Temporal's address as HOST:PORT, such as localhost:7233.")
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise BadInput(f"Temporal's own settings can't be read: {line(str(error), 400)}") from None
    config["target_host"] = address.strip()
    # The SDK logs each retry with a traceback. Overnight reports the failures that matter itself.
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            client = await Client.connect(**config, runtime=Runtime(telemetry=TelemetryConfig(logging=None)))
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request)
    except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
        reason = line(str(error), 400) or "it gave no answer"
        raise InfrastructureError(f"Temporal at {address} can't be used: {reason}") from None
    return client


async def retry_during_outage(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call for as long as Temporal can't be reached. The caller is cancelled if that takes long."""
    while True:
        try:
            return await call()
        except RPCError as error:
            if error.status not in TRANSIENT_STATUSES:
                raise
            await asyncio.sleep(1)
