"""The long run: `python -m tests.whole_project FIRST LAST`."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import overnight
from tests.whole_project.sequence import LENGTH, play


def arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.whole_project", description="Play a range of seeds."
    )
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, nargs="?", help="without it, one seed is shown and its folder kept")
    parser.add_argument("--length", type=int, default=LENGTH, help="the steps of each seed")
    parser.add_argument("--every-step", action="store_true", help="try a quiet night after every step")
    parser.add_argument("--program", type=Path, help="an installed `overnight` to start for each command")
    return parser.parse_args()


def main():
    given = arguments()
    replay, program = given.last is None, given.program and given.program.absolute()
    seeds = range(given.first, (given.first if replay else given.last) + 1)
    steps, events, failed, began = Counter(), Counter(), [], time.monotonic()
    print(f"Testing {program or Path(overnight.__file__).parent}")
    for seed in seeds:
        folder = Path(tempfile.mkdtemp(prefix=f"whole-project-{seed}-"))
        result = play(seed, folder, {}, length=given.length, every_step=given.every_step, program=program)
        steps += result.steps
        events += result.events
        print(f"\n{result}\n" if replay or result.violation else f"Seed {seed}: ok", flush=True)
        if result.violation:
            failed.append(result)
        if replay:
            print(f"Its files are in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)

    for title, counts in (("Steps", steps), ("Inside those steps", events)):
        print(f"\n{title}:", *(f"{count:6} {name}" for name, count in counts.most_common()), sep="\n")
    seconds = time.monotonic() - began
    print(
        f"\n{steps.total()} steps of {len(seeds)} seeds in {seconds:.0f} seconds. Violations: {len(failed)}"
    )
    for result in failed:
        print(f"Seed {result.seed}: {result.violation}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
