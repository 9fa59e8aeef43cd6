"""Four workers of two jobs against eight local jobs, at 4 s a reply.

    TEMPORAL_CLI=PATH python -m benchmarks.workers [--features 48] [--delay 4] [--rounds 3]

The command, git, the sandboxes and Temporal's development server are real, and the model is scripted. All of
them share this machine. The features are independent, and each takes five replies. A rate counts the whole
run, from its start to its exit, with the workers already polling.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.model_server import ModelServer
from tests.overnight.remote.cluster import NO_KEYS, Cluster, temporal_server
from tests.toy import feature
from tests.world import World

WORKERS, JOBS_EACH = 4, 2
GOAL = 0.85


def night(folder, features, delay, address=None):
    folder.mkdir()
    with ModelServer(None, strict=False) as server:
        world = World(folder, server).init(*map(feature, range(1, features + 1)))
        server.delay = delay
        cluster, words, env = Cluster(world, address, folder.name), ["--jobs", WORKERS * JOBS_EACH], {}
        try:
            if address:
                for _ in range(WORKERS):
                    cluster.worker(jobs=JOBS_EACH).until("Serving")
                words, env = [*words, "--temporal", address], cluster.env | NO_KEYS
            began = time.monotonic()
            run = world.start("run", *words, env=env, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(run.pid, 0)
            seconds = time.monotonic() - began
            assert status == 0 and len(world.passing()) == len(world.trailers("Feature")) == features
            figures = {
                "features_per_minute": features / seconds * 60,
                "run_cpu_seconds_per_feature": (used.ru_utime + used.ru_stime) / features,
                "replies_per_feature": len(server.requests) / features,
            }
            if address:
                figures["history_kb_per_session"] = statistics.mean(map(len, cluster.histories())) / 1000
            return figures
        finally:
            cluster.close()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--features", type=int, default=48)
    parser.add_argument("--delay", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    nights = {"local": [], "workers": []}
    names = [f"workers-{number}" for number in range(given.rounds)]
    with tempfile.TemporaryDirectory() as folder, temporal_server(Path(folder), names) as address:
        for name in names:
            nights["local"].append(night(Path(folder, f"no-{name}"), given.features, given.delay))
            nights["workers"].append(night(Path(folder, name), given.features, given.delay, address))
    medians = {
        kind: {key: round(statistics.median(each[key] for each in found), 2) for key in found[0]}
        for kind, found in nights.items()
    }
    ratio = medians["workers"]["features_per_minute"] / medians["local"]["features_per_minute"]
    print(json.dumps({**vars(given), "cores": os.cpu_count(), **medians, "ratio": round(ratio, 3)}, indent=2))
    sys.exit(ratio < GOAL)


if __name__ == "__main__":
    main()
