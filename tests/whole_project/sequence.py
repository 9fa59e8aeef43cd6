"""One seed: a new project, a sequence of steps, and the invariants after each."""

import copy
import shutil
import subprocess
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from random import Random

from tests.model_server import ModelServer
from tests.whole_project import invariants, nights, person
from tests.whole_project.project import Project, Violation
from tests.whole_project.recovery import quiet_night

LENGTH = 20
STEPS = person.STEPS | nights.STEPS | {quiet_night: 1}


@dataclass
class Result:
    seed: int
    steps: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    transcript: list = field(default_factory=list)
    violation: Violation | None = None

    def __str__(self):
        return "\n".join(
            [f"Seed {self.seed}", *self.transcript, f"Seed {self.seed}: {self.violation or 'ok'}"]
        )


def play(seed, folder, variables, *, length=LENGTH, every_step=False, program=None):
    """The sequence ends with a quiet night, or at its first violation."""
    with ModelServer(None) as server:
        project = Project(folder, server, variables, program)
        result = Result(seed, events=project.events, transcript=project.transcript)
        try:
            begin(project, existing=Random(seed).random() < 0.65)
            for number in range(1, length + 1):
                random = Random(f"{seed} {number}")
                # Most steps are about work that has landed, so the first is a night.
                choices = nights.STEPS if number == 1 else STEPS if number < length else {quiet_night: 1}
                step = take_one(project, random, choices, result.steps)
                if every_step and step is not quiet_night:
                    with undone_afterwards(project):
                        project.note("A quiet night, to be undone:")
                        quiet_night(project, random)
        except Violation as violation:
            result.violation = violation
        except Exception:
            result.violation = Violation("the test itself works", traceback.format_exc())
    return result


def begin(project, existing):
    project.transcript.append(f"0. {'an existing repository' if existing else 'an empty folder'}")
    project.begin(existing)
    invariants.remember_persons_work(project)
    invariants.check_all(project)


def take_one(project, random, choices, counts):
    """Draw steps until one is possible."""
    while True:
        [step] = random.choices(list(choices), weights=list(choices.values()))
        counts[step.__name__] += 1
        project.transcript.append(f"{counts.total()}. {step.__name__}")
        length = len(project.transcript)
        try:
            (partial(person.take, step) if step in person.STEPS else step)(project, random)
        except person.NotPossible:
            if step is quiet_night:
                raise
            counts[step.__name__] -= 1
            project.note("It was not possible.") if project.transcript[length:] else project.transcript.pop()
        else:
            invariants.check_all(project)
            return step


@contextmanager
def undone_afterwards(project):
    """Put the repository, the cache and the remote back as they were, unless there was a violation."""
    saved, memory, repo = project.folder.with_name("saved"), copy.deepcopy(project.memory), project.repo
    length, serial = len(project.transcript), project.serial
    subprocess.run(["cp", "-a", project.folder, saved], check=True)
    yield
    shutil.rmtree(project.folder)
    saved.rename(project.folder)
    project.memory, project.repo, project.serial = memory, repo, serial
    del project.transcript[length:]
    # The copies have new inodes, which git would take for edits.
    project.git("update-index", "-q", "--refresh", check=False)
