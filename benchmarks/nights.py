"""Whole runs on a project of 5,000 files: 510 features in turn, and 8 jobs against 1.

python -m benchmarks.nights
"""

import statistics
from itertools import pairwise

from benchmarks.rig import rig, table
from tests.model_server import Answer, Request
from tests.toy import Pytest

FILES = 5000
MARKS, AROUND = (20, 500), 10
JOBS, FEATURES_PER_JOB, REPLY_SECONDS = (1, 8), 4, 4


def long_night() -> None:
    """A feature's own time runs from its first request to the next feature's, less the server's time."""
    with rig() as here:
        here.project(features=MARKS[-1] + AROUND, files=FILES)
        here.overnight("run", "--jobs", 1)
        requests = here.server.requests
    starts = [at for at, request in enumerate(requests) if (request.phase, request.step) == ("Plan", 0)]
    gaps = [after.received - before.answered for before, after in pairwise(requests)]
    seconds = [sum(gaps[start:end]) for start, end in pairwise(starts)]
    sizes = [requests[start].usage.prompt for start in starts]
    rows = []
    for name, values, form in (
        ("Own time per feature, s", seconds, ".2f"),
        ("First request, tokens", sizes, ",.0f"),
    ):
        early, late = (statistics.median(values[mark - AROUND : mark + AROUND - 1]) for mark in MARKS)
        rows.append([name, f"{early:{form}}", f"{late:{form}}", f"{late / early:.2f}"])
    table(["", *(f"Feature {mark}" for mark in MARKS), "Ratio"], rows)


def pace(jobs: int) -> tuple[float, float, float]:
    """Features an hour from the command's start to its end, and the two measures of memory."""
    with rig(delay=REPLY_SECONDS) as here:
        here.model.toy, held = Pytest, []

        def script(request: Request) -> Answer:
            held.append(here.memory())
            return here.model(request)

        here.server.script = script
        here.project(features=jobs * FEATURES_PER_JOB, files=FILES)
        took = here.overnight("run", "--jobs", jobs)
    return jobs * FEATURES_PER_JOB * 3600 / took.seconds, took.peak_mib, max(held)


def side_by_side() -> None:
    rates, peaks, held = zip(*map(pace, JOBS), strict=True)
    memory = {"Peak memory of the largest process, MiB": peaks, "Memory of all processes, MiB": held}
    rows = [["Features an hour", *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.1f}x"]]
    for name, (one, many) in memory.items():
        rows.append([name, f"{one:.0f}", f"{many:.0f}", f"{(many - one) / (JOBS[1] - 1):+.1f} a job"])
    table(["", "1 job", f"{JOBS[1]} jobs", ""], rows)


def main() -> None:
    long_night()
    side_by_side()


if __name__ == "__main__":
    main()
