"""The last invariant: one quiet night puts everything right.

Where only a person can mend the state, the night has to name the cause. The test then does what that person
would do, and the next night has to put everything right.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tests.whole_project import invariants, nights, person
from tests.whole_project.project import PENDING, Violation

RECOVERS = "one quiet night puts everything right"


class Obstacle(NamedTuple):
    name: str
    pattern: str
    """What the night's output must match, to have named it."""
    mend: Callable
    stops_the_run: bool = True


def quiet_night(project, random):
    push, mended = nights.maybe_push(random), set()
    while True:
        done = nights.run(project, random, *push)
        invariants.check_all(project)
        if not (wrong := what_is_wrong(project, done, push)):
            project.memory.may_fail.clear()
            return
        named = [
            each
            for each in obstacles(project, push)
            if each.name not in mended and re.search(each.pattern, done.text)
            if done.status in (2, 3) or not each.stops_the_run
        ]
        if not named:
            raise Violation(RECOVERS, wrong)
        for obstacle in named:
            project.note(f"{wrong} The person mends {obstacle.name}.")
            project.events[f"mend {obstacle.name}"] += 1
            mended.add(obstacle.name)
            person.take(obstacle.mend, project, random)


def what_is_wrong(project, done, push):
    memory, tips = project.memory, project.tips()
    if done.status:
        return f"The run exited {done.status}."
    if PENDING in tips:
        return f"Work waits on {PENDING}."
    listed = project.listed(memory.work)
    if not listed or not all(each["passes"] for each in listed.values()):
        return f"Not every feature passes on {memory.work}."
    if missing := set(project.paths(memory.base, "notes/other")) - set(project.paths(memory.work, "notes")):
        return f"The base's {sorted(missing)} were not taken in."
    history = project.ask("log", "--patch", "-m", memory.work, "--") if memory.never_send else ""
    if any(secret in history for secret in memory.never_send):
        raise Violation(invariants.NO_LEAK, "A removed secret is still in the history of the work branch.")
    if push and project.ask("rev-parse", memory.work, folder=project.remote) != tips[memory.work]:
        return "The remote does not have the work."
    if project.call("verify", memory.work).status:
        return "`overnight verify` fails."
    status = project.call("status", "--json")
    if status.status or status.json["needs"]:
        return "`overnight status` says that a person is needed."
    project.transcript.pop()
    return None


def obstacles(project, push):
    """What the person or a misbehaving model did that Overnight has no right to undo."""
    memory, tips = project.memory, project.tips()
    for name, former in memory.former_names.items():
        yield Obstacle(f"the name of {former}", re.escape(former), rename_back(name, former))
    if set(memory.uncommitted) - {".env"} and PENDING in tips:
        # All the work is done and safe, so the run may count as a success.
        yield Obstacle("files in the way", PENDING, person.tidy_up, stops_the_run=False)
    if any(project.paths(name, person.BROKEN_TEST) for name in (memory.base, memory.work, PENDING)):
        yield Obstacle("the suite", "(?i)suite|your tests|own tests", remove_the_broken_test)
    for id, feature in project.newest_list().items():
        if feature.get("blocked") and id in memory.may_fail:
            yield Obstacle("a blocked feature", id, retry(id))
    pushed = project.ask("rev-parse", "--verify", memory.work, folder=project.remote)
    if push and pushed not in project.ask("rev-list", memory.work, "--"):
        yield Obstacle("a remote that has diverged", "(?i)push", delete_the_remote_branch)


def rename_back(name, former):
    def mend(project, random):
        memory = project.memory
        person.git(project, "branch", "-m", name, former)
        memory.work, memory.base = (former if each == name else each for each in (memory.work, memory.base))
        del memory.former_names[name]

    return mend


def remove_the_broken_test(project, random):
    """On the base or, if it no longer has the file, on the work branch."""
    memory = project.memory
    branch = memory.base if project.paths(memory.base, person.BROKEN_TEST) else memory.work
    person.git(project, "switch", "-q", "--discard-changes", branch)
    person.git(project, "rm", "-qf", person.BROKEN_TEST)
    person.git(project, "commit", "-qm", "Remove the test that does not load", "--", person.BROKEN_TEST)


def retry(id):
    return lambda project, random: person.steer(project, "retry", id)


def delete_the_remote_branch(project, random):
    person.git(project, "push", "-q", "--delete", "origin", project.memory.work)
