import asyncio
import io
from collections import Counter

import PIL.Image
import pytest

from harness.tools.tool import Arguments, Tool
from tests.harness.rig import PROVIDERS, bash, turn
from tests.model_server import call, raw_call, say, stop, think

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_phases_share_one_conversation_and_its_cache(rig, provider):
    agent = await rig.agent(
        bash("echo one"), say("The plan."), bash("echo two"), say("Built."), provider=provider
    )
    plan = await agent.turn(0, "# Plan F001\nPlan it.", phase="plan", effort="xhigh")
    built = await agent.turn(1, "# Execute F001\nDo it.", phase="execute", effort="high")

    assert (plan.kind, plan.text, built.kind, built.text) == ("done", "The plan.", "done", "Built.")
    assert [each.heading for each in rig.requests] == ["Plan F001"] * 2 + ["Execute F001"] * 2
    assert rig.results == ["one", "two"]
    assert rig.budget.spend.steps == 4
    if provider != "chat":
        assert [each.effort for each in rig.requests] == ["xhigh", "xhigh", "high", "high"]
        assert not any(each.cache_miss for each in rig.requests)
        assert sum(rig.budget.spend.by_phase.values()) == pytest.approx(rig.budget.run_budget.spent)
        assert rig.budget.spend.by_phase["execute"] > 0


async def test_every_step_is_traced_under_its_parent(rig):
    await turn(await rig.agent(think("Look first.") + bash("echo hi; false"), say("Done.")))
    phase, first, tool, last = rig.events()

    assert (phase.kind, phase.text, phase.parent) == ("phase", "# Execute F001\nDo it.", "session")
    assert (first.parent, first.step, first.thought, first.effort) == (phase.span, 1, "Look first.", "high")
    assert (tool.parent, tool.step, tool.failed) == (first.span, 1, True)
    assert (tool.call.arguments, tool.result) == ({"command": "echo hi; false"}, "hi\n[Exit status 1]")
    assert (last.step, last.text) == (2, "Done.")
    assert first.cost_usd + last.cost_usd == pytest.approx(rig.budget.spend.cost_usd)
    assert first.tokens + last.tokens == rig.budget.spend.tokens


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_later_turn_can_follow_any_ending(rig, provider):
    gives_up = call("give_up", reason="No way.") + bash("touch never")
    script = [gives_up, stop("refusal"), say(""), say(""), say(""), *[bash("true")] * 4, say("At last.")]
    agent = await rig.agent(*script, provider=provider, phase_steps=4)
    turn_results = [await turn(agent, number) for number in range(5)]

    assert [each.kind for each in turn_results] == ["tool", "stuck", "stuck", "limit", "done"]
    assert turn_results[0].call.arguments == {"reason": "No way."}
    assert not (await rig.sandbox.run("test -e never", 5)).ok


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_bad_call_is_told_how_to_mend_it(rig, provider):
    calls = (
        call("shell") + call("read", file="a") + call("give_up") + call("write", path="a", content="\ud83d")
    )
    turn_result = await turn(await rig.agent(calls, raw_call("bash", "[1]"), say("Done."), provider=provider))

    assert turn_result.kind == "done"
    assert "You have: bash, read" in rig.results[0]
    assert "read(path, offset, limit)" in rig.results[1]
    assert "reason: Field required" in rig.results[2]
    assert "not a JSON object" in rig.results[4]


async def test_reads_run_together_but_never_past_a_write(rig):
    log = []
    both = asyncio.Barrier(2)

    async def look(_):
        await asyncio.wait_for(both.wait(), 20)
        log.append("look")
        return "seen"

    async def change(_):
        log.append("change")
        return ""

    tools = [Tool("look", "Look.", Arguments, look, read_only=True), Tool("change", "Do.", Arguments, change)]
    twice = call("look") + call("look")
    await turn(await rig.agent(twice + call("change") + twice, say("Done."), tools=tools))
    assert log == ["look", "look", "change", "look", "look"]
    assert Counter(rig.results) == {"seen": 4, "(no output)": 1}


@pytest.mark.parametrize(
    ("reply", "lesson"),
    [
        (say("Half a th") + stop("length"), "output limit"),
        (say(""), "empty replies"),
        (say('Sure.\n<tool_call>{"name": "bash"}</tool_call>'), "tool calls as text"),
        (say('```json\n{"name": "bash", "arguments": {"command": "ls"}}\n```'), "tool calls as text"),
    ],
)
async def test_useless_replies_are_answered_twice_and_then_end_the_turn(rig, reply, lesson):
    turn_result = await turn(await rig.agent(reply, bash("true"), reply))
    assert (turn_result.kind, len(rig.requests)) == ("stuck", 5)
    assert lesson in turn_result.text
    assert rig.requests[-1].round == 1


async def test_a_paused_reply_is_sent_back(rig):
    turn_result = await turn(await rig.agent(say("Thinking on.") + stop("pause"), say("Done.")))
    assert (turn_result.kind, turn_result.text) == ("done", "Done.")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_an_image_is_scaled_shown_and_kept(rig, provider):
    PIL.Image.new("RGB", (4000, 1000), "red").save(file := io.BytesIO(), "PNG")
    await rig.sandbox.write("page.png", file.getvalue())
    await turn(await rig.agent(call("read", path="page.png"), say("Red."), provider=provider))

    [name] = rig.events("tool")[0].images
    with PIL.Image.open(rig.trace.path.with_name(name)) as kept:
        assert (kept.size, kept.getpixel((9, 9))) == ((1568, 392), (255, 0, 0))
    assert len(rig.requests[-1].images) == 1
