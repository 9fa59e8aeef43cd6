import asyncio

import pytest

from tests.harness.rig import PROVIDERS, bash, turn
from tests.model_server import call, say
from tests.sandbox.project import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_journal_cut_anywhere_resumes_and_repeats_no_command(rig, provider):
    def script(request):
        if request.step == 0:
            return bash(f"echo {request.phase} a") + bash(f"echo {request.phase} b")
        return say("The plan.") if request.phase == "Plan" else call("give_up", reason="Enough.")

    async def work(**changes):
        agent = await rig.agent(script, provider=provider, **changes)
        plan = await agent.turn(0, "# Plan F001", phase="plan", effort="xhigh")
        return plan.text, (await turn(agent, 1)).text

    assert await work() == ("The plan.", "Enough.")
    lines = rig.journal.read_bytes().splitlines(keepends=True)
    first = rig.requests[0]
    for count in range(1, len(lines) + 1):
        kept = b"".join(lines[:count])
        rig.journal.write_bytes(kept + b"".join(lines[count : count + 1])[:-9])
        asked, traced = len(rig.requests), len(rig.results)

        assert await work(system="Another prompt.", briefing=["Another briefing."]) == (
            "The plan.",
            "Enough.",
        )
        assert len(rig.requests) - asked <= 4 - kept.count(b'"reply":') + 1
        for request in rig.requests[asked:]:
            assert (request.system, request.texts[0]) == (first.system, first.texts[0])
        for phase in ("Plan", "Execute"):
            if f"echo {phase}".encode() in kept:
                assert not any(result.startswith(phase) for result in rig.results[traced:])
    assert len(rig.requests) == asked, "finished turns cost no request"
    assert rig.budget.spend.steps == 4
    assert rig.budget.run_budget.spent == 0


async def test_a_command_in_flight_is_reported_and_not_repeated(rig, tmp_path):
    command = bash("echo ran >> count; touch counted; sleep 500") + bash("echo next")
    agent = await rig.agent(command)
    working = asyncio.create_task(turn(agent))
    await eventually(lambda: any(tmp_path.rglob("counted")))
    working.cancel()
    await asyncio.gather(working, return_exceptions=True)

    assert (await turn(await rig.agent(say("Done.")))).kind == "done"
    cut, rest = rig.requests[-1].results
    assert "cut short" in cut
    assert "The shell is new" in cut
    assert "Not run." in rest
    assert await rig.sandbox.read("count") == b"ran\n"


async def test_another_models_journal_starts_a_new_context(rig):
    await turn(await rig.agent(call("write", path="cart.py", content="x = 1\n"), rig.pause))
    agent = await rig.agent(say("Done."), provider="responses")

    assert (await turn(agent)).kind == "done"
    assert agent.model_name == PROVIDERS["responses"]
    assert not rig.requests[-1].turns
    assert "Files: cart.py" in rig.requests[-1].texts[-2]
