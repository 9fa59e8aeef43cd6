"""Prices, the cache and the flex tier."""

import asyncio

import pytest

from harness.providers import caching
from tests.harness.providers.talk import NAMES, Talk
from tests.model_server import (
    call,
    cut,
    drop,
    error_event,
    flex_unavailable,
    in_turn,
    overloaded,
    say,
    tokens,
)
from tests.sandbox.project import eventually

pytestmark = pytest.mark.slow

USED = tokens(input=2000, cache_read=90_000, cache_write=8000, output=2000)
BRIEFING = "The same for all. " * 400


@pytest.mark.parametrize(
    ("name", "options", "usd"),
    [
        ("claude-opus-5-6", {}, 0.106),
        ("gpt-6.1-sol", {}, 0.053),
        ("gpt-6.1-sol", {"flex": True}, 0.0265),
        ("gpt-6.2-sol", {"flex": True}, 0.053),
        ("chat:gpt-6.1-sol", {}, 0.049),
        ("chat:small", {}, 0),
        ("chat:small", {"prices": {"chat:small": {"input": 1, "output": 5}}}, 0.11),
        (
            "claude-opus-5-6",
            {"prices": {"claude-opus-5-6": {"input": 1, "output": 5, "cache_read": 0}}},
            0.022,
        ),
    ],
)
async def test_a_reply_is_priced(server, models, name, options, usd):
    server.script = in_turn(say("Hi.") + USED)
    assert (await Talk(models(name, **options).get()).say()).cost_usd == pytest.approx(usd)


async def test_a_server_that_counts_no_tokens_does_not_escape_the_budget(talk, server):
    server.script = in_turn(say("Hi.") + tokens(input=0, cache_read=0, cache_write=0, output=0))
    reply = await talk.say()
    assert reply.usage.input > 1000 and reply.cost_usd > 0


@pytest.mark.parametrize(
    ("name", "options", "window", "restart"),
    [
        ("claude-opus-5-6", {}, 1_000_000, 162_500),
        ("claude-haiku-5-5", {}, 1_000_000, 90_000),
        ("claude-haiku-4-5", {}, 200_000, 106_250),
        ("gpt-6.2-sol", {}, 922_000, 162_500),
        ("chat:small", {}, 32_768, 22_938),
        ("claude-opus-5-6", {"context_window": 10_000}, 10_000, 7000),
    ],
)
async def test_a_context_restarts_at_70_percent_or_where_that_is_cheaper(
    server, models, name, options, window, restart
):
    model = models(name, **options).get()
    assert (model.window, model.restart_tokens) == (window, restart)


async def test_conversations_share_the_system_prompt_and_the_shared_blocks(talk, server, protocol):
    await talk.say(BRIEFING, "Feature one", shared=1)
    same = await Talk(talk.model).say(BRIEFING, "Feature two", shared=1)
    other = await Talk(talk.model).say("Another briefing", shared=1)
    if protocol != "chat":
        assert same.usage.prompt - same.usage.cache_read == 3
        assert other.usage.prompt - other.usage.cache_read == 4


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
async def test_the_first_of_parallel_requests_warms_the_cache_for_the_rest(talk, server, monkeypatch):
    monkeypatch.setattr(caching, "LONGEST_WARMING_SECONDS", 600)
    await Talk(talk.model, system="Only to load the SDKs.").say()
    server.delay = 600
    jobs = asyncio.gather(*(Talk(talk.model).say(BRIEFING, f"Feature {n}", shared=1) for n in range(4)))
    await eventually(lambda: len(server.requests) >= 5)  # so none waited for the first one's whole reply
    assert not any(request.answered for request in server.requests[1:])
    server.closed.set()
    assert sorted(reply.usage.cache_read > 0 for reply in await jobs) == [False, True, True, True]


async def test_the_cache_lives_an_hour_once_that_is_the_cheaper_way(server, models, clock):
    server.script = in_turn(call("bash", command="make test"))
    talk = Talk(models(NAMES["anthropic"]).get())
    await talk.say(BRIEFING, shared=1)
    for pause in (10, 10, 400, 400, 400, 400):
        clock.ahead += pause
        server.cache.skipped += pause
        reply = await talk.answer("ok " * 100)
    assert [r.body["cache_control"]["ttl"] for r in server.requests] == ["5m"] * 4 + ["1h"] * 3
    assert [r.cache_miss for r in server.requests] == [False] * 3 + [True] * 2 + [False] * 2
    used = reply.usage
    assert reply.cost_usd * 1e6 == pytest.approx(
        used.cache_read * 0.2 + used.cache_write * 8 + used.output * 20
    )


async def test_a_conversation_that_flex_has_no_room_for_stays_at_the_standard_tier(server, models, clock):
    server.script = lambda r: flex_unavailable() if r.body.get("service_tier") else say("Hi.") + USED
    talk = Talk(models(NAMES["responses"], flex=True).get())
    assert (await talk.say()).cost_usd == (await talk.say()).cost_usd == pytest.approx(0.053)
    talk.reload()
    await talk.say()
    server.script = in_turn(say("Hi."))
    await Talk(talk.model).say()
    assert [r.body.get("service_tier") for r in server.requests] == ["flex"] * 3 + [None] * 3 + ["flex"]


@pytest.mark.parametrize("counted", ["input", "output"])
async def test_the_one_count_that_a_server_gives_is_kept(talk, server, counted):
    nothing = {"input": 0, "cache_read": 0, "cache_write": 0, "output": 0}
    server.script = in_turn(say("Word. " * 100) + tokens(**nothing | {counted: 5000}))
    used = (await talk.say()).usage
    assert getattr(used, counted) == 5000
    assert used.input > 1000 and used.output > 100


@pytest.mark.parametrize("failure", [cut(), drop(), error_event()])
async def test_a_stream_that_breaks_is_charged_about_what_it_used(talk, server, clock, failure):
    await talk.say(BRIEFING * 20)
    answer = call("bash", command="echo word; " * 2000)
    server.script = in_turn(answer)
    whole = await Talk(talk.model).say(BRIEFING * 20)
    server.script, talk.seconds = in_turn(answer + failure), -1
    await talk.say()
    [broken] = talk.charges
    assert broken.usage.prompt == pytest.approx(whole.usage.prompt, rel=0.2)
    assert broken.usage.cache_read > 0.9 * broken.usage.prompt
    assert broken.usage.output == pytest.approx(whole.usage.output / 2, rel=0.3)
    assert broken.cost_usd > 0


async def test_a_request_that_is_turned_away_costs_nothing(talk, server, clock):
    for failure in (overloaded(), drop()):
        server.script, talk.seconds = in_turn(failure), -1
        assert (await talk.say()).cost_usd == 0
    assert talk.charges == []
