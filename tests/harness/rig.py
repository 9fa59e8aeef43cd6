"""Agents on a real sandbox, talking through the real SDKs to a scripted server."""

from contextlib import AsyncExitStack

from harness.agent_factory import SessionAgents
from harness.budget import RunBudget, SessionBudget
from harness.models import ModelOptions, Models
from harness.options import Extensions, SessionLimits
from harness.trace import Trace, read_trace
from tests.model_server import bad_key, call, in_turn

PROVIDERS = {
    "anthropic": "anthropic:claude-opus-5-6",
    "responses": "openai:gpt-6.1-sol",
    "chat": "chat:local",
}
BRIEFING = ["What all sessions share. " * 150, "This feature."]


def bash(command):
    return call("bash", command=command)


def turn(agent, number=0):
    return agent.turn(number, "# Execute F001\nDo it.", phase="execute", effort="high")


class Rig:
    """Each `agent` is made as a new process would make it, on the same sandbox, journal and trace."""

    pause = bad_key()
    """An answer that ends a turn in a way that can be resumed."""

    def __init__(self, sandbox, server, folder):
        self.sandbox = sandbox
        self.server = server
        self.requests = server.requests
        self.journal = folder / "journal.jsonl"
        self.trace = Trace(folder / "traces", "session", "F001")
        self.stack = AsyncExitStack()

    async def agent(
        self,
        *script,
        provider="anthropic",
        fallback=None,
        system="You write code.",
        briefing=BRIEFING,
        tools=(),
        extensions=None,
        run_budget=None,
        **limits,
    ):
        """`script` is one function, or answers to give in turn."""
        self.server.script = script[0] if callable(script[0]) else in_turn(*script)
        url = f"{self.server.url}/v1" if provider == "chat" else None
        options = ModelOptions(model=PROVIDERS[provider], fallback_model=fallback, base_url=url)
        models = Models(options, token_cap=False)
        self.stack.push_async_callback(models.close)
        self.budget = SessionBudget(SessionLimits(**limits), run_budget or RunBudget(100, None))
        agents = SessionAgents(models, Extensions(**extensions or {}), None, self.budget, self.trace)
        return await self.stack.enter_async_context(
            agents.agent(self.sandbox, system=system, briefing=briefing, tools=tools, journal=self.journal)
        )

    def events(self, kind=None):
        return [event for event in read_trace(self.trace.path) if kind in (None, event.kind)]

    @property
    def results(self):
        return [event.result for event in self.events("tool")]

    async def exists(self, path):
        return (await self.sandbox.run(f"test -e {path}", 20)).ok
