"""Whole runs on a project of 5,000 files: 515 features in turn, and 8 jobs against 1.

python -m benchmarks.nights
"""

import statistics
from itertools import pairwise

from benchmarks.rig import rig, table
from tests.model_server import Answer, Request
from tests.toy import Pytest

FILES = 5000
MARKS, AROUND, THINKING_SECONDS = (20, 500), 15, 0.2
JOBS, FEATURES_PER_JOB, REPLY_SECONDS = (1, 8), 4, 4


def long_night() -> None:
    """A feature's own time runs from its first request to the next feature's, less the server's time.

    Near the marks, the model takes a moment over every other feature. Otherwise it answers at once.
    """
    slow, instant = ({mark: range(mark - AROUND + odd, mark + AROUND, 2) for mark in MARKS} for odd in (0, 1))
    with rig() as here:

        def script(request: Request) -> Answer:
            thinks = any(int(request.feature[1:]) in numbers for numbers in slow.values())
            here.server.delay = THINKING_SECONDS * thinks
            return here.model(request)

        here.server.script = script
        here.project(features=MARKS[-1] + AROUND, files=FILES)
        took = here.overnight("run", "--jobs", 1)
        requests = here.server.requests
    starts = [at for at, request in enumerate(requests) if (request.phase, request.step) == ("Plan", 0)]
    gaps = [after.received - before.answered for before, after in pairwise(requests)]
    seconds = [sum(gaps[start:end]) for start, end in pairwise(starts)]
    sizes = [requests[start].usage.prompt for start in starts]
    rows = []
    for name, values, numbers, form in (
        (f"Own time per feature, at {THINKING_SECONDS} s a reply, s", seconds, slow, ".2f"),
        ("... with a model that answers at once, s", seconds, instant, ".2f"),
        ("First request, tokens", sizes, slow, ",.0f"),
    ):
        early, late = (statistics.median(values[n - 1] for n in numbers[mark]) for mark in MARKS)
        rows.append([name, f"{early:{form}}", f"{late:{form}}", f"{late / early:.2f}"])
    rows.append(["Peak memory of the whole run, MiB", "", f"{took.peak_mib:.0f}", ""])
    table(["", *(f"Feature {mark}" for mark in MARKS), "Ratio"], rows)


def pace(jobs: int) -> tuple[float, dict[str, float]]:
    """Features an hour from the command's start to its end, and the measures of memory."""
    with rig(delay=REPLY_SECONDS) as here:
        here.model.toy, held = Pytest, []

        def script(request: Request) -> Answer:
            held.append(here.memory())
            return here.model(request)

        here.server.script = script
        here.project(features=jobs * FEATURES_PER_JOB, files=FILES)
        took = here.overnight("run", "--jobs", jobs)
    return jobs * FEATURES_PER_JOB * 3600 / took.seconds, {
        "Peak memory of the largest process, MiB": took.peak_mib,
        "Memory of all of Overnight's processes, MiB": max(each.own for each in held),
        "... and of the project's pytest, MiB": max(each.own + each.pytest for each in held),
    }


def side_by_side() -> None:
    rates, (one, many) = zip(*map(pace, JOBS), strict=True)
    rows = [["Features an hour", *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.1f}x"]]
    for name in one:
        further = (many[name] - one[name]) / (JOBS[1] - JOBS[0])
        rows.append([name, f"{one[name]:.0f}", f"{many[name]:.0f}", f"{further:+.1f} a job"])
    table(["", "1 job", f"{JOBS[1]} jobs", ""], rows)


def main() -> None:
    long_night()
    side_by_side()


if __name__ == "__main__":
    main()
