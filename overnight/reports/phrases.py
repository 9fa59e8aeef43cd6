"""What the terminal's views and the page both say."""

from overnight.format import counted, dollars, duration
from repository.proofs import Check

NEEDS = {
    "run": "The last run stopped",
    "tests": "Your tests can't guard the project",
    "spec": "The spec has changed",
    "question": "Question",
    "approval": "Approval",
    "blocked": "Blocked",
    "amendment": "Amended check",
}


MEASURES = {"cost_usd": "cost", "seconds": "time", "steps": "steps"}


def taken(usd: float, seconds: float, steps: int) -> str:
    return f"{dollars(usd)}, {duration(seconds)}, {counted(steps, 'step')}"


def sighting(check: Check) -> str:
    if not check.seen_to_fail:
        return "Added beside a check that was seen to fail."
    failed = check.seen_to_fail.failed
    how = f"{counted(len(failed), 'test')} failed" if failed else "it could not be loaded"
    return f"Seen to fail on {check.seen_to_fail.on}: {how}."


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def amount(measure: str, value: float) -> str:
    if measure == "cost_usd":
        return dollars(value)
    return duration(value) if measure == "seconds" else f"{value:,.0f}"
