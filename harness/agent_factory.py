"""Creates agents: it chooses the backend, and gives each agent its tools, hooks, budget and trace."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from harness.backend import Agent, AgentConfig
from harness.budget import RunBudget, SessionBudget
from harness.hooks.base import Hook
from harness.hooks.configured import CommandHook, RuleHook
from harness.hooks.loop_detector import LoopDetector
from harness.journal import read_records
from harness.models import Models
from harness.options import Extensions, SessionLimits
from harness.redaction import Redaction
from harness.tools.explore import explore_tool
from harness.tools.standard import standard_tools
from harness.tools.tool import Tool
from harness.trace import Event, Trace
from repository.errors import BadInput
from sandbox.protocol import Sandbox

AUTHOR_TOOLS = ("edit", "setup")


@dataclass(frozen=True, kw_only=True)
class AgentFactory:
    """What all the agents of one run share."""

    models: Models | None
    """This is None in a run that leaves the models to its workers."""
    unavailable: str = ""
    """Why there are no models, if there are none."""
    extensions: Extensions
    explore_model: str | None
    run_budget: RunBudget
    traces: Path
    """The folder in which each session's trace is written."""
    redaction: Redaction
    listener: Callable[[Event], None]
    """It is called with each event that is added to a trace."""

    def model_name(self, model: str | None = None) -> str:
        """The full name of this model, or of the default one."""
        return self._require_models().backend(model).name

    def for_session(self, session: str, feature: str, limits: SessionLimits) -> "SessionAgents":
        return SessionAgents(
            self._require_models(),
            self.extensions,
            self.explore_model,
            SessionBudget(limits, self.run_budget),
            Trace(self.traces, session, feature, self.listener, self.redaction),
        )

    def _require_models(self) -> Models:
        if self.models is None:
            raise BadInput(self.unavailable)
        return self.models


@dataclass(frozen=True)
class SessionAgents:
    """Opens the conversations of one session, which share its budget and its trace."""

    models: Models
    extensions: Extensions
    explore_model: str | None
    budget: SessionBudget
    trace: Trace

    @asynccontextmanager
    async def agent(
        self,
        sandbox: Sandbox,
        *,
        model: str | None = None,
        system: str,
        briefing: Sequence[str],
        tools: Sequence[Tool],
        journal: Path | None = None,
        author: bool = True,
    ) -> AsyncIterator[Agent]:
        """Open a conversation that has the standard tools and the given ones, and works in this sandbox.

        An agent that is not an `author`, such as a reviewer, gets no tools to edit files or to install.
        """
        async with AsyncExitStack() as stack:
            common = standard_tools(sandbox, self.budget.limits) + await self._start_mcp_servers(
                sandbox, stack
            )
            wildcard_tools = {tool.name for tool in common if not tool.ends} | {"explore", "search"}
            tool_hooks, stop_hooks = self._hooks(sandbox, wildcard_tools)
            if self.extensions.explore:
                explorer = self.models.backend(self.explore_model or model)
                common.append(explore_tool(sandbox, explorer, tool_hooks, self.budget, self.trace))
            if not author:
                common = [tool for tool in common if tool.name not in AUTHOR_TOOLS]
            config = AgentConfig(
                system=system,
                briefing=briefing,
                tools=[*common, *tools],
                hooks=[*tool_hooks, *stop_hooks],
                budget=self.budget,
                trace=self.trace,
                journal=journal,
            )
            yield await stack.enter_async_context(self.models.backend(model).open(config))

    def count_spending(self, journal: Path) -> None:
        """Add to the session's budget what was spent in a conversation that will not be opened again."""
        for record, _ in read_records(journal):
            if record.spent:
                self.budget.load(record.spent)

    async def _start_mcp_servers(self, sandbox: Sandbox, stack: AsyncExitStack) -> list[Tool]:
        """Start the servers, which run until the stack is closed, and return their tools."""
        if not self.extensions.mcp:
            return []
        if not find_spec("mcp"):
            raise BadInput("MCP servers need an extra. Install Overnight as `overnight[mcp]`.")
        from harness.tools.mcp import McpConnection

        tools: list[Tool] = []
        for name, server in self.extensions.mcp.items():
            connection = McpConnection(name, server, sandbox, self.budget.limits.command_seconds)
            tools += await stack.enter_async_context(connection.open())
        return tools

    def _hooks(self, sandbox: Sandbox, wildcard_tools: Collection[str]) -> tuple[list[Hook], list[Hook]]:
        """The hooks that watch tool calls, and those that are asked when the agent ends its turn."""
        tool_hooks: list[Hook] = []
        stop_hooks: list[Hook] = []
        if self.extensions.rules:
            tool_hooks.append(RuleHook(self.extensions.rules, sandbox.root, wildcard_tools))
        for options in self.extensions.hooks:
            hooks = stop_hooks if options.on == "stop" else tool_hooks
            hooks.append(CommandHook(options, sandbox, wildcard_tools))
        tool_hooks.append(LoopDetector(sandbox))
        return tool_hooks, stop_hooks
