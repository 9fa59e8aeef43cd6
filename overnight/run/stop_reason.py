"""Why a run stopped, and its exit status."""

import asyncio

from gate.errors import MissingEvidence
from overnight.exits import INTERNAL_ERROR, INTERRUPTED, NEEDS_A_PERSON, status_of
from overnight.format import counted
from overnight.run.reporter import internal_error
from overnight.scheduler.priority import ready
from overnight.scheduler.scheduler import Run
from repository.secrets import Secrets
from repository.text import few


def stop_reason(run: Run) -> tuple[str, int]:
    """Of a run that came to its end."""
    if run.fatal:
        return run.fatal, NEEDS_A_PERSON
    stopped, status = _reason(run)
    last_fault = list(run.setbacks.faults.values())[-1:]
    return " ".join([stopped, *last_fault]), INTERNAL_ERROR if run.setbacks.internal else status


def _reason(run: Run) -> tuple[str, int]:
    scope, tip = run.scope, run.branch.tip()
    if all(id in tip.passing for id in tip.features if scope.covers(id)):
        return "All features pass." if scope.features is None else "All that was asked for passes.", 0
    open = [feature.id for feature in ready(tip, side_by_side=False) if scope.covers(feature.id)]
    if not open:
        blocked = few([feature.id for feature in tip.features.values() if feature.blocked])
        run.summary.all_blocked = True
        return f"All that remains is blocked, by {blocked}. See `overnight status`.", NEEDS_A_PERSON
    limit = run.limit()
    if not (limit or run.sessions_left):
        limit = f"The limit of {counted(scope.sessions or 0, 'session')} was reached."
    if limit:
        return limit, 0 if run.summary.landed else NEEDS_A_PERSON
    if aside := [id for id in open if run.setbacks.set_aside(id)]:
        return f"{few(aside)} had to be set aside until the next run.", NEEDS_A_PERSON
    return f"{few(open)} was opened by the run's last audit. The next run takes it up.", NEEDS_A_PERSON


def stop_reason_for_error(error: BaseException, secrets: Secrets) -> tuple[str, int]:
    """Of a run that this error ended."""
    if isinstance(error, asyncio.CancelledError):
        return "Interrupted. The next run carries on from here.", INTERRUPTED
    if isinstance(error, MissingEvidence):
        return str(error), NEEDS_A_PERSON
    if (status := status_of(error)) == INTERNAL_ERROR:
        return internal_error(error, secrets), status
    return f"The machine failed: {error}" if status == NEEDS_A_PERSON else str(error), status
