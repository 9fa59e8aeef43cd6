"""A night of kills and provider faults, after which every feature must have landed exactly once.

    python -m benchmarks.soak [--features 100] [--kills 100] [--seed 1]

The command, git and the sandbox are real, and the model is scripted. The seed fixes the features and the
draws for faults and kills. Where a kill strikes also depends on the machine's timing.
"""

import argparse
import json
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.model_server import ModelServer, cut, drop, error, error_event, overloaded, rate_limited, say
from tests.running import Running, processes
from tests.toy import APPROVE, Shell, bash, feature, write
from tests.world import World, wait_for

JOBS = 3
FAULT_SHARE = 0.1
REQUESTS_PER_FEATURE = 5


class Provider:
    """An honest model behind a provider that fails. Like a real one, it repeats a call that was cut short."""

    def __init__(self, seed, daemon):
        self.draws = random.Random(seed)
        self.daemon = daemon
        self.faults = self.replies = 0

    def __call__(self, request):
        answer = self.honest(request)
        if self.draws.random() >= FAULT_SHARE:
            self.replies += 1
            return answer
        self.faults += 1
        broken = [answer + how for how in (cut(), drop(), error_event())]
        return self.draws.choice([rate_limited(0.2), overloaded(), error(500), drop(), *broken])

    def honest(self, request):
        if request.phase == "Review":
            return APPROVE
        if request.step and not any("cut short" in result for result in request.results):
            return say(f"The words of {request.heading}.")
        if request.phase == "Plan":
            return write(*Shell.check(request.feature))
        return write(*Shell.code(request.feature)) + bash(f"setsid {self.daemon} &")


def soak(folder, features, kills, seed):
    """Returns the figures, and raises AssertionError if a promise was broken."""
    draws, began = random.Random(seed), time.monotonic()
    listed = [
        feature(n, *draws.sample(range(1, n), min(n - 1, draws.choice([0, 0, 1, 2]))))
        for n in range(1, features + 1)
    ]
    daemon = f"sleep 86400.{time.time_ns()}"
    with ModelServer(None, strict=False) as server:
        world = World(folder, server).init(*listed)
        provider = server.script = Provider(seed, daemon)
        killed = 0
        while (landed := len(world.passing())) < features:
            assert killed < 10 * kills, "It makes no headway."
            behind = killed < kills * 1.2 * (landed + JOBS) / features
            killed += _kill_one(world, draws, draws.randint(0, 2 if behind else 8))
        world.overnight("run")
        world.overnight("verify")
    ids = [each["id"] for each in listed]
    assert killed >= kills, f"Only {killed} kills struck."
    assert Counter(world.trailers("Feature")) == Counter(ids)
    assert world.trailers("Attempted") == []
    assert world.git("status", "--porcelain") == ""
    assert world.git("for-each-ref", "refs/heads/overnight") == ""
    assert not list(world.repo.glob(".git/overnight/sessions/*"))
    world.git("fsck", "--strict")
    wait_for(lambda: not processes(folder, daemon), 10)
    again = provider.replies - REQUESTS_PER_FEATURE * features
    assert again <= killed * JOBS, f"{again} replies were paid for again."
    return {
        "features": features,
        "kills": killed,
        "requests": provider.faults + provider.replies,
        "provider_faults": provider.faults,
        "replies_paid_again": again,
        "seconds": round(time.monotonic() - began),
    }


def _kill_one(world, draws, requests):
    """Start a run, and kill it a random while after this many requests. False if it ended first."""
    wanted, began = len(world.server.requests) + requests, time.monotonic()
    run = Running(world, "run", "--jobs", JOBS, "--budget", 1000)
    wait_for(lambda: len(world.server.requests) >= wanted or not run.process.is_alive(), 600)
    # In proportion to the machine's pace, so that kills reach start-up, gates and landings alike.
    run.process.join(draws.uniform(0, max(0.5, (time.monotonic() - began) / 2)))
    run.signal()
    done = run.wait()
    assert done.status in (0, -signal.SIGKILL) and not done.err and "interrupted" not in done.out, done.text
    return done.status != 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("features", 100), ("kills", 100), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Working in {folder}, which is kept.", flush=True)
    print(json.dumps(soak(folder, **vars(parser.parse_args())), indent=2))
