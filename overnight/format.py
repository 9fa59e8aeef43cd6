"""Formats numbers, times and the phrases that several views share."""

from datetime import datetime

from repository.proofs import Check

ACTION_TITLES = {
    "run": "The last run stopped",
    "tests": "Your tests can't guard the project",
    "spec": "The spec has changed",
    "question": "Question",
    "approval": "Approval",
    "blocked": "Blocked",
    "amendment": "Amended check",
}
METRIC_NAMES = {"cost_usd": "cost", "seconds": "time", "steps": "steps"}


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.005 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def clock(at: datetime) -> str:
    """Format a date and time in the local time zone."""
    return f"{at.astimezone():%a %-d %b %H:%M}"


def counted(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 test" or "2 tests"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def metric_value(metric: str, value: float) -> str:
    """Format a value of one of `METRIC_NAMES` in its unit."""
    if metric == "cost_usd":
        return dollars(value)
    return duration(value) if metric == "seconds" else f"{value:,.0f}"


def usage(usd: float, seconds: float, steps: int) -> str:
    return f"{dollars(usd)}, {duration(seconds)}, {counted(steps, 'step')}"


def observed_failure(check: Check) -> str:
    """Say how the check failed before its feature was built."""
    if not check.seen_to_fail:
        return "Added beside a check that was seen to fail."
    failed = check.seen_to_fail.failed
    how = f"{counted(len(failed), 'test')} failed" if failed else "it could not be loaded"
    return f"Seen to fail on {check.seen_to_fail.on}: {how}."
