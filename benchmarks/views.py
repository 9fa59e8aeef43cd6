"""Times the views on a made-up project of 2,000 features and 5,000 commits, and an event of the live view.

Run it from the repository's root: python -m benchmarks.views
It exits 1 if a target is missed.
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.trace import read_trace
from overnight.reports.live import Live
from tests.overnight.reports.past import Past

ROUNDS = 9
STATUS_TIMES, REPORT_SECONDS = 8, 3
OVERNIGHT = [sys.executable, "-m", "overnight"]
COMMANDS = {
    "baseline": [sys.executable, "-c", "import asyncio, json, subprocess"],
    "status": [*OVERNIGHT, "status"],
    "show": [*OVERNIGHT, "show", "F1000"],
    "report": [*OVERNIGHT, "report"],
}


def seconds(command: list[str], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def sdks_of_status(folder: Path) -> set[str]:
    command = [sys.executable, "-X", "importtime", "-m", "overnight", "status"]
    rows = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    return {row.rpartition("|")[2].strip() for row in rows.splitlines()} & {"anthropic", "openai"}


def event_seconds(folder: Path) -> float:
    paths = sorted((folder / ".git/overnight/traces").iterdir())[:500]
    events = [event for path in paths for event in read_trace(path) if event]
    with contextlib.redirect_stdout(io.StringIO()), Live() as live:
        began = time.perf_counter()
        for event in events:
            live.event(event)
        return (time.perf_counter() - began) / len(events)


def main() -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed copy has its bytecode.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Past(folder, 2000, landed=1900, failures=3096)
        # In turns, so that a busy moment slows them all alike.
        rounds = [{key: seconds(words, folder) for key, words in COMMANDS.items()} for _ in range(ROUNDS)]
        sdks, each = sdks_of_status(folder), event_seconds(folder)
    medians = {key: statistics.median(times[key] for times in rounds) for key in COMMANDS}
    for key, median in medians.items():
        print(f"{key:<9}{median:6.3f} s {median / medians['baseline']:5.1f}x")
    print(f"Model SDKs that status imports: {', '.join(sdks) or 'none'}")
    print(f"An event of the live view: {each * 1e6:.0f} µs")
    slow = medians["status"] > STATUS_TIMES * medians["baseline"] or medians["report"] > REPORT_SECONDS
    return int(slow or bool(sdks))


if __name__ == "__main__":
    sys.exit(main())
