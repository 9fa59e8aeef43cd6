"""A remote session's trace on the run's side, and the cost that follows from it."""

from collections import defaultdict

from coding_agent.job import Job, Outcome
from harness.agent_factory import AgentFactory
from harness.trace import Event, Trace, read_trace
from overnight.remote.validate import MOST_ITEMS, is_picture
from repository.progress import SessionStats


class RemoteTrace:
    def __init__(self, agents: AgentFactory, session: str) -> None:
        self.agents = agents
        self.path = Trace(agents.traces, session, "").path
        self._seen: set[tuple[str, float]] = set()
        self._costs: dict[str, float] = defaultdict(float)
        for event in filter(None, read_trace(self.path) if self.path.exists() else ()):
            self._count(event)

    def add(self, event: Event) -> None:
        """Write, charge and announce it, unless this run or an earlier one has."""
        if (event.span, event.at) in self._seen:
            return
        self._count(event)
        self.agents.run_budget.charge(event.cost_usd)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(event.model_dump_json(exclude_defaults=True) + "\n")
        self.agents.listener(event)

    def keep(self, job: Job, name: str, picture: bytes) -> None:
        if is_picture(name, job):
            self.path.with_name(name).write_bytes(picture)

    def accounted(self, job: Job, outcome: Outcome) -> Outcome:
        """With the cost that this side has counted, which includes the tries that were lost."""
        phases = dict([each for each in self._costs.items() if each[1]][:MOST_ITEMS])
        counted = SessionStats(
            sessions=[job.session], cost_usd=sum(self._costs.values()), cost_by_phase=phases
        )
        total = (job.work.figures if job.work else SessionStats()) + counted
        outcome = outcome.model_copy(deep=True)
        for name in counted.model_fields_set:
            setattr(outcome.work.figures, name, getattr(total, name))
        return outcome

    def _count(self, event: Event) -> None:
        self._seen.add((event.span, event.at))
        self._costs[event.phase] += event.cost_usd
