"""The messages and the stored state, without a server."""

import json
from types import SimpleNamespace

import pytest
from temporalio.api.history.v1 import HistoryEvent

from coding_agent.job import Outcome
from overnight.remote.git_transfer import Bundle
from overnight.remote.protocol import (
    CHUNK_BYTES,
    MESSAGE_ADAPTER,
    Channel,
    CheckpointUpload,
    ImageUpload,
    JobResult,
)
from overnight.remote.remote_session import RemoteState
from overnight.remote.validation import InvalidMessage, sanitize_outcome
from overnight.remote.worker_session import without_work
from tests.overnight.remote.test_validation import a_job

COMMIT, SENDER = "a" * 40, "b" * 16
STORED_BUNDLE = {"commit": COMMIT, "pushed": True}


class FakeWorkflow:
    """Keeps signals in a history, as Temporal does."""

    def __init__(self):
        self.history = []
        self.channel = Channel(SimpleNamespace(get_workflow_handle=lambda _: self), "workflow")

    async def signal(self, name, args):
        event = HistoryEvent()
        for data in args:
            event.workflow_execution_signaled_event_attributes.input.payloads.add(data=data)
        self.history.append(event)

    async def fetch_history_events(self, wait_new_event):
        for event in self.history:
            yield event

    async def received(self):
        return [each async for each in self.channel.read()]


@pytest.mark.parametrize(
    "stored",
    [
        {"kind": "hello", "worker": "host", "has": COMMIT},
        {"kind": "grant", "usd": 1, "seconds": 2, "parcel": STORED_BUNDLE, "checkpoint": None, "shallow": []},
        {"kind": "piece", "offset": 0},
        {"kind": "news", "events": []},
        {"kind": "picture", "name": "a.png"},
        {"kind": "checkpoint", "parcel": STORED_BUNDLE},
    ],
)
def test_messages_keep_the_names_that_histories_hold(stored):
    stored = stored | {"sender": SENDER}
    assert json.loads(MESSAGE_ADAPTER.validate_json(json.dumps(stored)).model_dump_json()) == stored


def test_the_stored_state_of_a_session_keeps_its_names():
    job = a_job(COMMIT).model_dump(mode="json")
    order = {"repository": SENDER, "job": job, "share_usd": 2, "settings": {}}
    stored = {"order": order, "workflow": "w", "answered": [SENDER], "checkpoint": COMMIT, "outcome": None}
    state = RemoteState.model_validate_json(json.dumps(stored))
    assert state.request.share_usd == 2
    assert json.loads(state.model_dump_json()) == stored


async def test_a_large_pack_is_sent_in_chunks_and_an_image_whole():
    workflow, content = FakeWorkflow(), b"abc" * CHUNK_BYTES
    messages = [CheckpointUpload(bundle=Bundle(commit=COMMIT)), ImageUpload(name="a.png")]
    for message in messages:
        await workflow.channel.send(message, content)
    assert len(workflow.history) == 3 + 2
    assert await workflow.received() == [(message, content) for message in messages]


async def test_a_malformed_message_is_refused():
    workflow = FakeWorkflow()
    await workflow.signal("letter", [b'{"kind": "unknown"}', b""])
    with pytest.raises(InvalidMessage):
        await workflow.received()


@pytest.mark.parametrize("kind", ["returned", "postponed"])
async def test_an_outcome_that_costs_no_attempt_arrives_with_its_work(kind):
    workflow, job = FakeWorkflow(), a_job(COMMIT)
    outcome = Outcome(kind=kind, work=job.no_work().model_copy(update={"candidate": "c" * 40}), model="m")
    result = JobResult(outcome=sanitize_outcome(outcome, str), bundle=Bundle(commit=COMMIT))
    await workflow.channel.send(result)
    [(received, _)] = await workflow.received()
    assert (received.outcome, received.bundle) == (outcome, result.bundle)
    assert not received.outcome.resumable
    dropped = without_work(job, outcome)
    assert (dropped.kind, dropped.work) == (kind, job.no_work())
