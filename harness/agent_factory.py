"""The agents of one session: what they share, and how each is set to work."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.agent import Agent
from harness.budget import SessionBudget
from harness.equip import equip
from harness.models import Models
from harness.options import Extensions
from harness.tools.tool import Tool
from harness.trace import Trace
from sandbox.protocol import Sandbox

FOR_AUTHORS = ("edit", "setup")


@dataclass(frozen=True)
class SessionAgents:
    models: Models
    extensions: Extensions
    explore_model: str | None
    budget: SessionBudget
    trace: Trace

    @asynccontextmanager
    async def agent(
        self,
        box: Sandbox,
        *,
        model: str | None = None,
        system: str,
        briefing: Sequence[str],
        tools: Sequence[Tool],
        journal: Path | None = None,
        author: bool = True,
    ) -> AsyncIterator[Agent]:
        """An agent with the standard tools and these. One that is no `author` only tries the code."""
        async with equip(
            box,
            limits=self.budget.limits,
            extensions=self.extensions,
            explore_model=self.models.get(self.explore_model or model),
            budget=self.budget,
            trace=self.trace,
        ) as (standard, hooks):
            yield Agent(
                model=self.models.get(model),
                system=system,
                briefing=briefing,
                tools=[*(tool for tool in standard if author or tool.name not in FOR_AUTHORS), *tools],
                hooks=hooks,
                budget=self.budget,
                trace=self.trace,
                journal=journal,
            )
