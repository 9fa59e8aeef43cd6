"""The list's rules and the rounds of mending, with no model and no repository."""

import pytest

from harness.backend import TurnResult
from harness.messages import ToolCall
from initializer.draft import Draft
from initializer.revision import Revision
from initializer.rounds import ROUNDS, RoundFeedback, run_rounds
from repository.features import Feature, FeatureList
from repository.spec import Spec

SPEC = "# Shop\n\nA shop.\n\n## Cart\n\nAdd items.\n\n## Pay\n\nPay by card.\n\n## Style\n\nBe brief.\n"


def proposal(section, **fields):
    return {"name": section, "test_case": f"{section} works.", "spec": section, **fields}


def revise(text):
    features = [Feature(**proposal("Cart", id="F001")), Feature(**proposal("Pay", id="F002"))]
    listed = FeatureList(features=features).planned_from("", Spec(SPEC))
    return Revision(listed, Spec(text), used=["F001", "F002", "F003"])


async def test_every_section_needs_a_feature_or_has_to_be_named_as_context():
    draft = Draft(Spec(SPEC))
    await draft.add_tool.call({"features": [proposal("Cart", passes=True), proposal("Pay")]})
    assert [(each.id, each.passes) for each in draft.features.values()] == [("F001", False), ("F002", False)]
    [problem] = draft.problems()
    assert "Style" in problem
    await draft.add_tool.call({"features": [], "context_sections": ["Style"]})
    assert not list(draft.problems())


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([proposal("Pay", id="F002"), proposal("Pay", id="f002")], "duplicate"),
        ([proposal("Pay"), proposal("Refunds")], "no section 'Refunds'"),
        ([proposal("Pay"), proposal("Cart", id="F001")], "is the user's"),
    ],
)
async def test_a_bad_batch_adds_nothing(batch, message):
    draft = Draft(Spec(SPEC), [Feature(**proposal("Cart", id="F001"))])
    output = await draft.add_tool.call({"features": batch})
    assert output.error and message in output.text
    assert list(draft.features) == ["F001"]


def test_features_follow_a_section_that_was_only_renamed():
    revision = revise(SPEC.replace("## Cart", "## Basket"))
    assert not revision.changed
    assert [each.spec for each in revision.result] == ["Basket", "Pay"]


async def test_only_the_features_of_a_changed_section_may_be_retired():
    revision = revise(SPEC.replace("by card", "in cash"))
    assert revision.undecided == {"F002"}
    assert (await revision.settle_tool.call({"retire": ["F001"]})).error
    await revision.settle_tool.call({"retire": ["F002"]})
    await revision.add_tool.call({"features": [proposal("Pay")]})
    assert [each.id for each in revision.result] == ["F001", "F004"]
    assert not list(revision.problems())


def test_a_change_to_a_section_without_features_opens_every_feature():
    revision = revise(SPEC.replace("Be brief", "Be polite"))
    assert all(revision.touchable(each) for each in revision.result)
    assert not revision.undecided


class ScriptedAgent:
    def __init__(self, result=None):
        self.result = result
        self.prompts = []

    async def turn(self, number, prompt, *, phase, effort):
        self.prompts.append(prompt)
        return self.result or TurnResult(kind="done", text=f"Summary {number}.")


async def run(agent, *feedback):
    remaining = iter(feedback)

    async def validate():
        return next(remaining)

    return await run_rounds(agent, "Begin.", validate, phase="Initialize", effort="low", goal="finished")


async def test_problems_go_back_to_the_model_and_its_first_summary_is_kept():
    agent = ScriptedAgent()
    assert await run(agent, RoundFeedback(["It is red."], ["a.py"]), RoundFeedback([])) == "Summary 0."
    assert "- It is red." in agent.prompts[1] and "edits to a.py were dropped" in agent.prompts[1]


async def test_the_last_rounds_problems_are_the_failure():
    failure = await run(ScriptedAgent(), *[RoundFeedback(["It is red."])] * ROUNDS)
    assert failure.reason == "After 3 rounds the model had not finished:\nIt is red."


async def test_giving_up_passes_the_models_question_on():
    call = ToolCall(id="1", name="give_up", arguments={"reason": "Unclear.", "question": "Which bank?"})
    failure = await run(ScriptedAgent(TurnResult(kind="tool", call=call)))
    assert failure.reason == "The model gave up: Unclear.\nIts question: Which bank?"
