"""What the machine that serves a session provides for it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from coding_agent.options import SessionOptions
from gate.gate import Gate
from harness.agent_factory import SessionAgents
from harness.budget import RunBudget, SessionBudget
from harness.models import Models
from harness.options import Limits
from harness.redaction import Redaction
from harness.trace import Event, Trace
from repository.errors import BadInput
from repository.git import Git


@dataclass(frozen=True)
class Workshop:
    git: Git
    gate: Gate
    access: Models | BadInput
    """The models or, in a run that leaves them to workers, why this machine has none."""
    options: SessionOptions
    run_budget: RunBudget
    listener: Callable[[Event], None]

    @property
    def models(self) -> Models:
        if isinstance(self.access, BadInput):
            raise self.access
        return self.access

    def checkpoint(self, session: str) -> Path:
        """The folder in which a session keeps all that it needs to be resumed."""
        return self.git.state / "sessions" / session

    def agents(self, session: str, feature: str, limits: Limits) -> SessionAgents:
        redaction = Redaction(self.gate.secrets.redact_known, self.gate.secrets.redact_quickly)
        trace = Trace(self.git.traces, session, feature, self.listener, redaction)
        return SessionAgents(
            self.models,
            self.options,
            self.options.explore_model,
            SessionBudget(limits, self.run_budget),
            trace,
        )
