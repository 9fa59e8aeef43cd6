"""What only a vendor's real API can confirm. These tests cost money, so pytest doesn't find them by itself:

    .venv/bin/pytest tests/live/providers.py

Each vendor whose key is set is tested. LIVE_ANTHROPIC and LIVE_OPENAI choose other models.
"""

import os
import uuid

import pytest

from harness.messages import Reply
from harness.models import ModelOptions, Models
from harness.prices import Pricing, find_listed
from tests.harness.providers.talk import Talk

MODELS = {
    "anthropic": os.environ.get("LIVE_ANTHROPIC", "claude-sonnet-5-6"),
    "openai": os.environ.get("LIVE_OPENAI", "gpt-6.1-sol"),
}
USE_THE_TOOL = (
    "Work out 17 * 23 in your head, then call bash once to echo it. After its result, say only: done."
)
PUZZLE = "Use no tool. How many multiples of 7 below 5000 have digits that sum to 19? Only the number."

pytestmark = pytest.mark.timeout(1800)
both = pytest.mark.parametrize("vendor", MODELS)


@pytest.fixture
async def start():
    """Begins a conversation whose system prompt no cache has seen."""
    made = []

    def start(vendor, rules=150, **options):
        if not os.environ.get(variable := f"{vendor.upper()}_API_KEY"):
            pytest.skip(f"needs {variable}")
        made.append(Models(ModelOptions(model=f"{vendor}:{MODELS[vendor]}", **options), token_cap=True))
        system = f"Run {uuid.uuid4()}.\n" + "".join(f"Rule {n}: do as the user asks.\n" for n in range(rules))
        talk = Talk(made[-1].get(), system=system)
        talk.seconds = 600
        return talk

    yield start
    for models in made:
        await models.close()


def whole(talk, answer):
    """The reply, if nothing had to be given up to get it."""
    assert isinstance(answer, Reply), answer
    assert not [why for why, _ in talk.waits if "Going on" in why]
    return answer


async def phase(talk, effort):
    """The first reply of a phase with a tool call in it."""
    first = reply = whole(talk, await talk.say(USE_THE_TOOL, effort=effort))
    assert first.calls, first
    for _ in range(3):
        reply = whole(talk, await talk.answer("391")) if reply.calls else reply
    assert reply.stop == "end"
    return first


@both
async def test_the_cache_holds_across_xhigh_high_xhigh(start, vendor):
    talk = start(vendor)
    await phase(talk, "xhigh")
    for effort in ("high", "xhigh"):
        before = talk.conversation.entries[-1].usage.prompt
        assert (await phase(talk, effort)).usage.cache_read >= 0.95 * before


async def test_an_effort_item_applies_when_text_follows_tool_results(start):
    async def thinking(effort):
        talk = start("anthropic")
        assert whole(talk, await talk.say(USE_THE_TOOL, effort="low")).calls
        talk.add_results("391")
        return whole(talk, await talk.say(PUZZLE, effort=effort)).usage.output

    low, high = [[await thinking(effort) for _ in range(2)] for effort in ("low", "max")]
    assert sum(high) > 1.5 * sum(low), (low, high)


@both
async def test_reasoning_is_accepted_after_a_round_trip_through_json(start, vendor):
    talk = start(vendor)
    assert whole(talk, await talk.say(PUZZLE, effort="high")).stop == "end"
    assert any(item["type"].endswith(("thinking", "reasoning")) for item in talk.conversation.entries[-1].raw)
    talk.reload()
    talk.model = start(vendor).model
    assert (await phase(talk, "high")).usage.cache_read > 0


async def test_effort_items_work_at_the_flex_tier(start):
    talk = start("openai", flex=True)
    await phase(talk, "xhigh")
    reply = await phase(talk, "high")
    assert reply.usage.cache_read > 0
    assert reply.cost_usd == pytest.approx(
        Pricing(find_listed(MODELS["openai"], ["openai"])).cost(reply.usage) / 2
    )


async def test_anthropic_caches_a_prompt_of_under_1024_tokens(start):
    for rules in range(0, 80, 10):
        talk = start("anthropic", rules=rules)
        usage = whole(talk, await talk.say("Say hi.", effort="low")).usage
        if usage.prompt >= 512:
            break
    assert 512 <= usage.prompt < 1024 and usage.cache_write > 0, usage
