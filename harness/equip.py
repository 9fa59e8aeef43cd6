"""The one place that gives an agent its tools and hooks."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec

from harness.budget import SessionBudget
from harness.hooks.hook import Hook
from harness.hooks.loop_detector import LoopDetector
from harness.hooks.rules import Rules
from harness.hooks.team import TeamHook
from harness.model import Model
from harness.options import Extensions, Limits
from harness.tools.explore import explore_tool
from harness.tools.standard import standard_tools
from harness.tools.tool import Tool
from harness.trace import Trace
from repository.errors import BadInput
from sandbox.protocol import Sandbox


@asynccontextmanager
async def equip(
    box: Sandbox,
    *,
    limits: Limits,
    extensions: Extensions,
    explore_model: Model,
    budget: SessionBudget,
    trace: Trace,
) -> AsyncIterator[tuple[list[Tool], list[Hook]]]:
    """MCP servers run for as long as the block does."""
    async with AsyncExitStack() as stack:
        tools = standard_tools(box, limits)
        for name, server in extensions.mcp.items():
            if not find_spec("mcp"):
                raise BadInput("MCP servers need an extra. Install Overnight as `overnight[mcp]`.")
            from harness.tools.mcp import Connection

            tools += await stack.enter_async_context(
                Connection(name, server, box, limits.command_seconds).open()
            )

        general = {tool.name for tool in tools if not tool.ends} | {"explore", "search"}
        team = [TeamHook(options, box, general) for options in extensions.hooks]
        guards: list[Hook] = [Rules(extensions.rules, box.root, general)] if extensions.rules else []
        guards += [*(hook for hook in team if hook.options.on != "stop"), LoopDetector(box)]
        if extensions.explore:
            tools.append(explore_tool(box, explore_model, guards, budget, trace))
        yield tools, [*guards, *(hook for hook in team if hook.options.on == "stop")]
