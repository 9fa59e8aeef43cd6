"""Whole conversations through the real SDKs. The server's rules are asserted when it closes."""

import random

import pytest

from harness.messages import Image, Reply
from tests.harness.providers.talk import NAMES, SYSTEM, Talk
from tests.model_server import Answer, call, error, in_turn, raw_call, say, stop, think, tokens

pytestmark = pytest.mark.slow

PICTURE = Image(media_type="image/png", base64="aGVsbG8=")
LS = call("bash", command="ls")


async def test_a_reply_brings_its_text_thought_calls_and_tokens(talk, server):
    server.script = in_turn(
        think("Look first.") + say("Voilà 🌙") + LS + call("bash", command="pwd"), say("Done.")
    )
    reply = await talk.say("Briefing", "# Plan F001\nPlan it.")
    assert (reply.stop, reply.text, reply.thought) == ("tools", "Voilà 🌙", "Look first.")
    assert [(c.name, c.arguments) for c in reply.calls] == [("bash", {"command": c}) for c in ("ls", "pwd")]
    assert (await talk.answer("a.py")).stop == "end"
    first, second = server.requests
    assert (reply.model, reply.usage) == (talk.model.name, first.usage)
    assert (first.system, first.tools, first.texts) == (
        SYSTEM,
        ["bash"],
        ["Briefing", "# Plan F001\nPlan it."],
    )
    assert (second.heading, second.step, second.results) == ("Plan F001", 1, ["a.py", "a.py"])


async def test_effort_follows_the_phases_and_keeps_the_cache_where_it_can(talk, server, protocol):
    server.script = lambda request: say("Done.") if request.step else LS
    for phase, effort in [("Plan", "xhigh"), ("Execute", "high"), ("Verify", "xhigh"), ("Verify", "xhigh")]:
        await talk.say(f"# {phase} F001", effort=effort)
        talk.reload()
        await talk.answer()
    assert [r.effort for r in server.requests[::2]] == ["xhigh", "high", "xhigh", "xhigh"]
    assert [r.effort for r in server.requests[1::2]] == ["xhigh", "high", "xhigh", "xhigh"]
    assert [r.round for r in server.requests[::2]] == [1, 1, 1, 2]
    misses = [at for at, request in enumerate(server.requests) if request.cache_miss]
    assert misses == ([2, 4] if protocol == "chat" else [])


@pytest.mark.parametrize(
    ("name", "efforts"),
    [
        ("anthropic:claude-sonnet-5", ["xhigh", "medium", "max"]),
        ("anthropic:claude-fable-5", ["xhigh", "medium", "max"]),
        ("anthropic:claude-sonnet-4-6", ["max", "medium", "max"]),
        ("anthropic:claude-opus-4-5-20251101", ["high", "medium", "high"]),
        ("anthropic:claude-haiku-4-5", [None, None, None]),
        ("openai:gpt-5.6-sol", ["xhigh", "medium", "xhigh"]),
        ("openai:gpt-5", ["high", "medium", "high"]),
        ("openai:gpt-4.1", [None, None, None]),
        ("chat:deepseek-chat", ["max", "high", "max"]),
        ("ollama:gpt-oss:20b", ["high", "medium", "high"]),
    ],
)
async def test_a_model_without_effort_items_gets_its_nearest_level_on_the_request(
    server, models, name, efforts
):
    talk = Talk(models(name, base_url=server.url).get())
    for effort in ("xhigh", "medium", "max"):
        await talk.say(effort=effort)
    assert [request.request_effort for request in server.requests] == efforts


async def test_a_prompt_may_follow_a_prompt_or_results(talk, server):
    server.script = in_turn(LS, say("Done."))
    talk.add("One", " ", effort="xhigh")
    await talk.say("Two", effort="low")
    talk.add_results()
    await talk.say("Three", effort="high")
    assert [request.effort for request in server.requests] == ["low", "high"]
    assert (server.requests[1].texts, server.requests[1].results) == (["One", "Two", "Three"], ["ok"])


@pytest.mark.parametrize("answer", [Answer(), say(" \n"), think("Long.") + stop("length"), stop("refusal")])
async def test_an_empty_reply_can_be_sent_back(talk, server, answer):
    server.script = in_turn(answer, say("Done."))
    assert not (await talk.say()).text.strip()
    assert (await talk.say("Go on.")).text == "Done."
    assert server.requests[1].step == 1


@pytest.mark.parametrize(("reason", "expected"), [("length",) * 2, ("refusal",) * 2, ("brand_new", "length")])
async def test_no_call_survives_a_reply_that_stopped_short(talk, server, reason, expected):
    server.script = in_turn(
        say("I will") + LS + raw_call("bash", '{"command": "rm -r') + stop(reason), say("Done.")
    )
    reply = await talk.say()
    assert (reply.stop, reply.text, reply.calls) == (expected, "I will", [])
    assert (await talk.say("Go on.")).stop == "end"


async def test_a_paused_turn_is_sent_back_to_go_on(server, models):
    server.script = in_turn(say("So far") + stop("pause"), say("Done."))
    talk = Talk(models(NAMES["anthropic"]).get())
    assert (await talk.say()).stop == "pause"
    assert (await talk.ask()).text == "Done."
    assert (await talk.say()).text == "Done."


@pytest.mark.parametrize("text", ['{"command": ', '{"a" 1}', "[1]", '{"a": NaN}', '{"a": "\\ud83d"}'])
async def test_arguments_that_are_no_json_object_come_as_text_and_can_be_answered(talk, server, text):
    server.script = in_turn(raw_call("bash", text), say("Sorry."))
    assert (await talk.say()).calls[0].arguments == text
    talk.reload()
    assert (await talk.answer("Not JSON.", error=True)).text == "Sorry."


async def test_a_call_without_arguments_has_an_empty_object(talk, server):
    server.script = in_turn(raw_call("setup", ""), say("Done."))
    assert (await talk.say()).calls[0].arguments == {}
    assert (await talk.answer("", error=True)).stop == "end"


async def test_lone_surrogates_go_neither_out_nor_in(talk, server):
    server.script = lambda request: say("a\ud83db")
    assert (await talk.say("caf\udce9")).text == "a?b"
    assert server.requests[0].texts == ["caf?"]


async def test_an_image_in_a_result_reaches_the_model(talk, server):
    server.script = in_turn(LS + LS, say("I see."))
    await talk.say()
    await talk.answer("page.png", image=PICTURE)
    assert (server.requests[1].images, server.requests[1].results) == ([PICTURE.base64] * 2, ["page.png"] * 2)


async def test_a_model_without_eyes_is_told_that_there_was_an_image(server, models):
    blind = error(500, "image input is not supported - hint: you may need to provide the mmproj")
    server.script = lambda request: blind if request.images else LS
    talk = Talk(models("chat:small").get())
    await talk.say()
    await talk.answer("page.png", image=PICTURE)
    await talk.answer("page.png", image=PICTURE)
    assert [len(request.images) for request in server.requests] == [0, 1, 0, 0]
    assert "can't see" in server.requests[-1].results[0]


async def test_an_effort_that_the_server_refuses_is_lowered_and_then_left_out(server, models):
    server.script = lambda r: (
        error(400, "Unsupported value for reasoning_effort.") if r.effort else say("Hi.")
    )
    talk = Talk(models("chat:small").get())
    assert (await talk.say(effort="xhigh")).text == (await talk.say(effort="xhigh")).text == "Hi."
    assert [request.effort for request in server.requests] == ["xhigh", "high", None, None]
    assert "reasoning_effort" in talk.waits[0][0]


async def test_an_organisation_that_may_not_see_summaries_goes_without(server, models):
    no = error(400, "You must be verified to generate reasoning summaries.", code="unsupported_value")
    server.script = lambda request: no if "summary" in request.body["reasoning"] else say("Hi.")
    assert (await Talk(models(NAMES["responses"]).get()).say()).text == "Hi."


async def test_a_tool_call_written_as_text_is_not_taken_for_a_finished_turn(server, models):
    server.script = lambda request: say('<tool_call>{"name": "bash"}</tool_call>')
    failure = await Talk(models("chat:small").get()).say()
    assert failure.kind == "rejected" and "tool parser" in failure.message


async def test_a_prompt_that_ollama_cut_silently_is_an_overflow(server, models):
    server.script = lambda request: say("What?") + tokens(input=256)
    failure = await Talk(models("ollama:small", base_url=server.url).get()).say()
    assert failure.kind == "overflow" and "OLLAMA_CONTEXT_LENGTH" in failure.message


@pytest.mark.parametrize("seed", range(3))
async def test_any_history_keeps_the_rules_and_the_cache(talk, server, protocol, seed):
    choose = random.Random(seed).choice
    answers = [LS, say("A") + LS + LS, say("B"), Answer(), LS + stop("length"), raw_call("bash", "{")]
    server.script = lambda request: choose(answers)
    effort = "high"
    talk.add("Start", effort=effort)
    for _ in range(25):
        reply = await talk.ask()
        assert isinstance(reply, Reply) and server.requests[-1].effort == effort
        assert protocol == "chat" or not server.requests[-1].cache_miss
        if reply.calls:
            talk.add_results(
                choose(["", "é\0\r\n"]), error=choose([True, False]), image=choose([None, PICTURE])
            )
        for _ in range(choose([0, 1, 2] if reply.calls else [1, 2])):
            talk.add("More", choose(["", "x"]), effort=(effort := choose(["low", "high", "max"])))
        if choose([True, False]):
            talk.reload()
