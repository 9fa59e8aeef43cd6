import pytest

from tests.harness.rig import BRIEFING, PROVIDERS, bash, turn
from tests.model_server import error, overflow, say, stop, tokens

pytestmark = pytest.mark.slow

FULL = tokens(input=900_000)


@pytest.mark.parametrize("provider", ["anthropic", "responses"])
async def test_a_full_context_restarts_from_the_models_own_state(rig, provider):
    script = [say("The plan."), bash("echo big") + FULL, say("Findings: the cart rounds down."), say("Done.")]
    agent = await rig.agent(*script, provider=provider, session_usd=100)
    await agent.turn(0, "# Plan F001", phase="plan", effort="xhigh")
    assert (await turn(agent, 1)).text == "Done."

    *_, summary, fresh = rig.requests
    assert "working state" in summary.texts[-1]
    assert not summary.cache_miss
    *briefing, state, task = fresh.texts
    assert (briefing, task, fresh.effort, fresh.turns) == (BRIEFING, "# Execute F001\nDo it.", "high", [])
    assert "the cart rounds down" in state
    assert "The plan." in state


@pytest.mark.parametrize(
    "answers",
    [
        [bash("echo clue; false"), overflow()],
        [bash("echo clue; false"), error(400)],
        [bash("echo clue; false") + FULL, overflow()],
        [bash("echo clue; false") + FULL, bash("echo no summary")],
    ],
)
async def test_without_a_summary_the_state_comes_from_the_history(rig, answers):
    turn_result = await turn(await rig.agent(bash("true"), *answers, say("Done."), session_usd=100))
    assert (turn_result.kind, len(rig.results)) == ("done", 2)
    assert not rig.requests[-1].turns
    assert "Blockers: your last call failed.\nclue" in rig.requests[-1].texts[-2]


async def test_a_context_too_small_for_the_briefing_is_a_fault(rig):
    turn_result = await turn(await rig.agent(bash("true"), overflow()))
    assert (turn_result.kind, len(rig.requests)) == ("fault", 3)
    assert "can't hold even the briefing" in turn_result.text


async def test_a_context_that_starts_nearly_full_is_not_restarted_at_every_step(rig):
    await turn(await rig.agent(*[bash("true") + FULL] * 3, say("Done."), session_usd=100))
    assert [request.step for request in rig.requests] == [0, 1, 2, 3]


@pytest.mark.parametrize("failure", [stop("refusal"), error(400)])
async def test_the_fallback_takes_over_in_a_new_context(rig, failure):
    def script(request):
        if request.protocol == "responses":
            return say("Done.")
        return failure if rig.results else bash("echo clue")

    agent = await rig.agent(script, fallback=PROVIDERS["responses"])
    assert ((await turn(agent)).text, agent.model_name) == ("Done.", PROVIDERS["responses"])
    assert "clue" in rig.requests[-1].texts[-2]
    assert rig.requests[-1].heading == "Execute F001"
