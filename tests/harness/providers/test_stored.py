"""Conversations that version 0.1.0 stored, each with the request that it sent next."""

import json
from pathlib import Path

import pytest

from harness.messages import Conversation
from tests.harness.providers.talk import NAMES, Talk

pytestmark = pytest.mark.slow

STORED = json.loads(Path(__file__).with_name("stored_by_0.1.0.json").read_text("utf-8"))


async def test_a_stored_conversation_goes_on_with_the_same_request(talk, server, protocol):
    talk.conversation = Conversation.model_validate(STORED[protocol]["conversation"])
    assert (await talk.ask()).text == "Done."
    assert server.requests[0].body == STORED[protocol]["request"]


@pytest.mark.parametrize("protocol", ["responses"])
async def test_a_stored_conversation_goes_on_at_the_flex_tier(server, models, protocol):
    talk = Talk(models(NAMES[protocol], flex=True).get())
    talk.conversation = Conversation.model_validate(STORED[protocol]["conversation"])
    await talk.ask()
    assert server.requests[0].body["service_tier"] == "flex"
