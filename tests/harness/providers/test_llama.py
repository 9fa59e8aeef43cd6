"""All three adapters against a server that we didn't write."""

import pytest

from harness.messages import Image, Reply
from tests.harness.providers.talk import Talk
from tests.llama import WINDOW, llama  # noqa: F401
from tests.model_server import call

pytestmark = pytest.mark.slow


@pytest.fixture(params=["anthropic:smol", "openai:smol", "chat:smol"])
def talk(request, llama, models):  # noqa: F811
    return Talk(models(request.param, base_url=llama, token_cap=True).get(), system="Be brief.")


async def test_a_conversation_goes_on_and_reuses_its_prefix(talk):
    first = await talk.say("A question.", "What is the capital of France?", effort="xhigh", shared=1)
    assert isinstance(first, Reply) and "Paris" in first.text, first
    talk.reload()
    second = await talk.say("Count from one to a hundred.")
    assert isinstance(second, Reply), second
    assert second.stop == "end" and 0 < second.usage.output <= len(second.text) <= 40
    assert second.usage.prompt > second.usage.cache_read >= first.usage.prompt
    assert isinstance(await talk.say("Thanks."), Reply)
    # This server closes a connection after a stream, at times just as it is used again.
    assert [why for why, _ in talk.waits if "connection was lost" not in why] == []


async def test_a_prompt_beyond_the_window_is_an_overflow(talk):
    assert (await talk.say("word " * WINDOW)).kind == "overflow"


async def test_calls_and_results_are_accepted_and_an_image_is_left_out(talk, server, models):
    server.script, server.strict = (lambda request: call("bash", command="ls")), False
    scripted = Talk(models(talk.model.name, base_url=server.url, token_cap=True).get(), system="Be brief.")
    await scripted.say("List the files.")
    talk.conversation = scripted.conversation
    reply = await talk.answer("page.png", image=Image(media_type="image/png", base64="aGVsbG8="))
    assert isinstance(reply, Reply), reply
