"""A second backend gets the tools, hooks, limits, trace and journal without writing any of them."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from harness.agent_factory import AgentFactory
from harness.backend import BaseAgent, TurnResult
from harness.budget import RunBudget
from harness.messages import Reply, ToolCall
from harness.options import Extensions, SessionLimits
from harness.redaction import Redaction
from harness.tools.tool import Arguments, Tool
from harness.trace import read_trace
from repository.errors import BadInput

SANDBOX = SimpleNamespace(root="/repo", services={})


class ListAgent(BaseAgent):
    """Takes its replies from a list."""

    def __init__(self, config, backend):
        super().__init__(config, backend.name)
        self.replies = backend.replies

    async def work(self):
        while not (result := self.check_limits()):
            reply = self.replies.pop(0)
            self.charge(reply, seconds=0)
            self.journal.add(reply=reply)
            if result := await (self.run_tools() if reply.calls else self.finish(reply)):
                break
        return result


@dataclass
class ListBackend:
    name: str = "list:one"
    replies: list = field(default_factory=list)
    is_open: bool = False

    @asynccontextmanager
    async def open(self, config):
        self.is_open = True
        try:
            yield ListAgent(config, self)
        finally:
            self.is_open = False


def says(text):
    return Reply(model="list:one", stop="end", text=text, cost_usd=1)


def calls(name, **arguments):
    call = ToolCall(id="1", name=name, arguments=arguments)
    return Reply(model="list:one", stop="tools", calls=[call], cost_usd=1)


async def peek(_):
    return "The key is hunter2."


@pytest.fixture
def backend():
    return ListBackend()


@pytest.fixture
def factory(backend, tmp_path):
    return AgentFactory(
        models=SimpleNamespace(backend=lambda name: backend),
        extensions=Extensions(),
        explore_model=None,
        run_budget=RunBudget(100),
        traces=tmp_path,
        redaction=Redaction(known=lambda text: text.replace("hunter2", "***")),
        listener=lambda event: None,
    )


async def take_turn(factory, journal=None, **limits):
    agents = factory.for_session("session", "F001", SessionLimits(**limits))
    tools = [Tool("peek", "Look.", Arguments, peek)]
    async with agents.agent(SANDBOX, system="", briefing=[], tools=tools, journal=journal) as agent:
        assert agent.model_name == factory.model_name() == "list:one"
        return await agent.turn(0, "Do it.", phase="Execute", effort="high"), agents


async def test_its_calls_run_and_are_traced_and_paid_for(factory, backend):
    backend.replies += [calls("peek"), says("Done.")]
    result, agents = await take_turn(factory)
    assert result == TurnResult(kind="done", text="Done.")
    events = list(read_trace(agents.trace.path))
    assert [event.kind for event in events] == ["phase", "reply", "tool", "reply"]
    assert (events[2].result, events[2].parent) == ("The key is ***.", events[1].span)
    assert agents.budget.spend.cost_usd == factory.run_budget.spent == 2
    assert not backend.is_open


async def test_hooks_watch_its_calls_and_its_last_reply(factory, backend):
    backend.replies += [calls("peek"), says(""), calls("give_up", reason="No way.")]
    rules = Extensions(rules=[{"action": "deny", "tools": ["peek"]}])
    result, agents = await take_turn(replace(factory, extensions=rules))
    assert (result.kind, result.text) == ("tool", "No way.")
    trace = agents.trace.path.read_text()
    assert "denies peek" in trace and "Your reply was empty" in trace


async def test_the_limits_stop_it(factory, backend):
    backend.replies += [calls("peek")] * 5
    result, _ = await take_turn(factory, session_usd=2)
    assert (result.kind, len(backend.replies)) == ("limit", 3)


async def test_a_finished_turn_is_not_taken_or_paid_for_again(factory, backend, tmp_path):
    backend.replies += [says("Done.")]
    journal = tmp_path / "journal.jsonl"
    first, _ = await take_turn(factory, journal)
    again, agents = await take_turn(factory, journal)
    assert again == first
    assert agents.budget.spend.cost_usd == factory.run_budget.spent == 1


async def test_a_closed_conversation_counts_for_the_session_but_not_again_for_the_run(
    factory, backend, tmp_path
):
    backend.replies += [calls("peek"), says("Done.")]
    await take_turn(factory, tmp_path / "review.jsonl")
    resumed = factory.for_session("session", "F001", SessionLimits())
    resumed.count_spending(tmp_path / "review.jsonl")
    assert resumed.budget.spend.cost_usd == factory.run_budget.spent == 2


def test_a_factory_without_models_says_why(factory):
    factory = replace(factory, models=None, unavailable="No key is set.")
    with pytest.raises(BadInput, match="No key is set"):
        factory.model_name()
    with pytest.raises(BadInput, match="No key is set"):
        factory.for_session("session", "F001", SessionLimits())
