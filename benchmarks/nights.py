"""Whole runs on a project of 5,000 files: feature 500 against feature 20, and 8 jobs against 1.

python -m benchmarks.nights
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Semaphore

from benchmarks.rig import own_seconds, rig, table
from tests.model_server import Answer, Request
from tests.toy import Pytest

FILES = 5000
MARKS, AROUND, THINKING_SECONDS = (20, 500), 18, 0.2
JOBS, FEATURES_PER_JOB, REPLY_SECONDS = (1, 8), 4, 4


def night(mark: int, ours: Semaphore, theirs: Semaphore) -> tuple[list[float], float]:
    """A run up to just past this feature: its medians there, and its peak memory.

    Near the mark it takes turns with the other run, three features at a time, so that both meet the same
    machine. The first of the three gains from the wait and is not counted. Over the second, the model takes
    a moment. Otherwise it answers at once.
    """
    last = mark + AROUND
    slow, instant = (range(mark - AROUND + place, last, 3) for place in (1, 2))
    with rig() as here:

        def script(request: Request) -> Answer:
            number = int(request.feature[1:])
            if _opens(request) and (number + 1 in slow or number == last):
                theirs.release()
                ours.acquire()
            here.server.delay = THINKING_SECONDS * (number in slow)
            return here.model(request)

        here.server.script = script
        ours.acquire()
        try:
            here.project(features=MARKS[-1] + AROUND, files=FILES)
            took = here.overnight("run", "--jobs", 1, "--sessions", last)
        finally:
            theirs.release(AROUND)
        requests = here.server.requests
    # A feature's own time runs from its first request to the next feature's, less the server's time.
    starts = [at for at, request in enumerate(requests) if _opens(request)]
    gaps = own_seconds(requests)
    seconds = [sum(gaps[start:end]) for start, end in pairwise(starts)]
    sizes = [requests[start].usage.prompt for start in starts]
    measures = (seconds, slow), (seconds, instant), (sizes, slow)
    return [statistics.median(values[n - 1] for n in numbers) for values, numbers in measures], took.peak_mib


def _opens(request: Request) -> bool:
    return (request.phase, request.step) == ("Plan", 0)


def long_night() -> None:
    turns = Semaphore(0), Semaphore(1)
    with ThreadPoolExecutor() as pool:
        (early, early_mib), (late, late_mib) = pool.map(night, MARKS, turns, reversed(turns))
    forms = {
        f"Own time per feature, at {THINKING_SECONDS} s a reply, s": ".2f",
        "... with a model that answers at once, s": ".2f",
        "First request, tokens": ",.0f",
    }
    rows = [
        [name, f"{before:{form}}", f"{after:{form}}", f"{after / before:.2f}"]
        for (name, form), before, after in zip(forms.items(), early, late, strict=True)
    ]
    rows.append(["Peak memory of the whole run, MiB", f"{early_mib:.0f}", f"{late_mib:.0f}", ""])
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
