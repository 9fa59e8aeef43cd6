"""Times each command on a tiny project, and on one of 2,000 features, 50,000 files and 10,000 commits.

python -m benchmarks.width

No process may have more than 1 GiB of data. The model is scripted, and answers at once.
"""

from collections.abc import Iterator

from benchmarks.rig import Rig, Took, rig, table
from tests.model_server import call
from tests.toy import feature

SIZES = {
    "Tiny": {"features": 20, "landed": 2},
    "Wide": {"features": 2000, "landed": 1900, "files": 50_000, "commits": 10_000},
}
MEMORY_CAP = 1 << 30
MORE = 10


def commands(here: Rig, features: int, **_: int) -> Iterator[tuple[str, Took]]:
    def timed(*words: object, note: str = "", status: int = 0) -> tuple[str, Took]:
        return f"`{words[0]}`{note}", here.overnight(*words, status=status)

    last, model = f"F{features:03}", here.model
    model.on("Garden", call("file_chores", chores=[]))
    model.on("Replan", call("add_features", features=[feature(features + 2)]))
    yield timed("--help")
    yield timed("status")
    yield timed("show", "F002")
    yield timed("report", "--out", here.folder / "report.html")
    yield timed("verify", note=", the first checkout")
    yield timed("verify")
    yield timed("doctor")
    yield timed("run", "--sessions", 1, note=", the first feature")
    yield timed("run", "--sessions", 1, note=", one feature")
    yield timed("run", "--sessions", MORE, "--jobs", 1, note=f", {MORE} features in turn")
    yield timed("add", "A sum is shown")
    yield timed("answer", last, "Round half up")
    model.on(f"Plan {last}", call("give_up", reason="It can't be done."))
    yield timed("run", "--feature", last, "--sessions", 1, note=", a session that fails", status=3)
    yield timed("retry", last)
    yield timed("drop", last)
    yield timed("garden")
    (here.repo / "ai/spec.md").write_text("Keep numbers in files, and one more.")
    yield timed("replan", "--yes")
    here.git("rm", "-rq", "overnight.toml", "features.json", "progress.txt", "ai", "checks", "init.sh")
    here.git("commit", "-qm", "An existing repository, without Overnight")
    model.features = [feature(number) for number in range(1, features + 1)]
    yield timed("init", "Keep numbers in files.")


def main() -> None:
    rows: dict[str, list[str]] = {}
    for size in SIZES.values():
        with rig() as here:
            here.project(**size)
            here.overnight("--help")  # An installed copy has its bytecode.
            here.memory_cap = MEMORY_CAP
            for name, took in commands(here, **size):
                rows.setdefault(name, []).extend([f"{took.seconds:.2f}", f"{took.peak_mib:.0f}"])
    head = ["Command", *(f"{size}, {unit}" for size in SIZES for unit in ("s", "MiB"))]
    table(head, [[name, *figures] for name, figures in rows.items()])


if __name__ == "__main__":
    main()
