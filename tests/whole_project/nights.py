"""The steps that are nights: whole or limited ones, and ones in which something goes wrong."""

import signal
import threading
from contextlib import suppress

from tests.model_server import (
    Answer,
    bad_key,
    billing,
    cut,
    drop,
    error,
    error_event,
    overloaded,
    rate_limited,
    say,
)
from tests.whole_project import invariants, person
from tests.whole_project.model import MISBEHAVIOURS
from tests.whole_project.person import NotPossible, require
from tests.whole_project.project import PENDING

AT_ONCE = Answer(headers={"retry-after": "0"})
PASSING_FAULTS = {
    "an overload": overloaded() + AT_ONCE,
    "a rate limit": rate_limited(0),
    "a cut stream": say("Half of a reply.") + cut(),
    "a dropped connection": drop(),
    "an error in the stream": error_event(),
}
LASTING_FAULTS = {"no credit": billing(), "a revoked key": bad_key(), "a rejected request": error(400)}


def run(project, random, *options, action=None, interrupt=None, **behaviour):
    """One night. The person takes the `action` while one of its first requests is with the model."""
    at, failures, acted = some_request(random), [], []

    def at_request(number):
        if action and number == at:
            try:
                invariants.follow_a_new_work_branch(project)
                invariants.check_files(project)
                invariants.check_branches(project)
                invariants.check_new_commits(project)
                acted.append(action())
            except Exception as failure:  # It is raised again below, outside the server's thread.
                failures.append(failure)
        return interrupt and interrupt(number)

    passed_before = project.flagged(project.memory.work)
    project.model.begin_night(at_request, **behaviour)
    project.started.clear()
    done = project.call("run", "--jobs", random.choice([1, 1, 2, 3]), *options)
    project.memory.may_fail |= project.model.misbehaved_in
    project.model.end_night()
    if failures:
        raise failures[0]
    invariants.check_ending(project, done)
    invariants.follow_a_new_work_branch(project)
    if not acted:
        invariants.check_not_rebuilt(project, passed_before, project.server.requests)
    if not acted and done.status == 0:
        tip = project.tips().get(PENDING, project.memory.work)
        invariants.check_flags(project, tip, project.flagged(tip))
    return done


def some_request(random):
    """A feature takes about five requests."""
    return random.choice([0, 1, 2, 2, 3, 4, 4, 4, 5, 7])


def some_limit(random):
    return random.choice([["--sessions", 1], ["--budget", random.choice([0.002, 0.005, 0.008, 0.012])]])


def maybe_push(random):
    return ["--push"] if random.random() < 0.3 else []


def ensure_work(project, random):
    """A night with nothing to build would meet no fault."""
    if all(each["passes"] for each in project.newest_list().values()):
        person.take(person.add_a_feature, project, random)


def flaky(project, names):
    for name in names:
        project.note(f"{name} will fail once.")
    return project.machine.flaky(names)


def whole_night(project, random):
    run(project, random, *maybe_push(random))


def limited_night(project, random):
    ensure_work(project, random)
    run(project, random, *some_limit(random), *maybe_push(random))


def killed_night(project, random):
    """The signal comes a moment after a request, so it also meets tools, gates and landings."""
    ensure_work(project, random)
    number = random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    at, seconds = some_request(random), random.choice([0, random.uniform(0, 0.05), random.uniform(0, 0.3)])
    project.note(f"{number.name} comes {seconds:.3f} seconds after request {at}.")
    timer = threading.Timer(seconds, project.signal, [number])
    try:
        done = run(
            project, random, *maybe_push(random), interrupt=lambda request: request == at and timer.start()
        )
    finally:
        timer.cancel()
    if done.status in (-number, 130):
        project.events[f"a night ended by {number.name}"] += 1


def provider_fault(project, random):
    ensure_work(project, random)
    name, answer = random.choice(list((PASSING_FAULTS | LASTING_FAULTS).items()))
    at = some_request(random)
    project.note(f"Request {at} meets {name}.")

    def interrupt(request):
        return answer if request == at or (request > at and name in LASTING_FAULTS) else None

    run(project, random, interrupt=interrupt)


def index_outage(project, random):
    """The index is down all night, or goes down in the middle of it."""
    at = random.choice([None, some_request(random)])
    if at is None:
        project.machine.take_index_down()
    else:
        ensure_work(project, random)
    project.note("The index is down." if at is None else f"The index goes down at request {at}.")
    try:
        run(project, random, interrupt=lambda request: request == at and project.machine.take_index_down())
    finally:
        project.machine.bring_index_up()


def flaky_night(project, random):
    ensure_work(project, random)
    paths = project.paths(project.memory.work, "checks", "own")
    names = sorted(path.rpartition("/")[2] for path in random.sample(require(paths), min(len(paths), 2)))
    with flaky(project, names):
        run(project, random)


def misbehaving_night(project, random):
    ensure_work(project, random)
    name, stubborn = random.choice(list(MISBEHAVIOURS)), random.random() < 0.3
    project.note(f"The model {name}, and {'keeps to it' if stubborn else 'undoes that when it is told to'}.")
    limit = ["--sessions", random.choice([1, 1, 3]) if stubborn else 1]
    # A test that flakes on the base must not pass for one that was already failing.
    with flaky(project, ["total.sh"] if project.existing and random.random() < 0.3 else []):
        run(project, random, *limit, *maybe_push(random), misbehaviour=name, stubborn=stubborn)


def person_during_night(project, random):
    ensure_work(project, random)

    def act():
        while True:
            [step] = random.choices(list(person.STEPS), weights=list(person.STEPS.values()))
            with suppress(NotPossible):
                person.take(step, project, random)
                project.note(f"That was {step.__name__}, while request {project.model.count - 1} waited.")
                project.events[f"{step.__name__} during a night"] += 1
                return

    run(project, random, *random.choice([[], [], some_limit(random)]), *maybe_push(random), action=act)


def commit_a_secret_and_remove_it(project, random):
    """A night takes the commit in. The person removes it from the history during that night, or after it."""
    memory = project.memory
    require(project.checked_out == memory.base)
    ensure_work(project, random)
    path, secret = f"deploy-{project.unique()}.env", f"{random.getrandbits(128):032x}"
    files = {path: f"DEPLOY_TOKEN={secret}\n", **person.new_note(project)}
    person.take(lambda *_: person.commit_files(project, files, "Deploy"), project, random)
    commit = project.ask("rev-parse", "HEAD")

    def remove(*_):
        if project.ask("rev-parse", "HEAD") == commit:
            person.git(project, "rm", "-q", path)
            person.git(project, "commit", "-q", "--amend", "--no-edit", "--", path)
        else:
            onto = ("--onto", f"{commit}^", commit)
            person.git(project, "rebase", "-q", "--autostash", *onto, undo=("rebase", "--abort"))
        # A push that came first had every right to send it.
        if secret not in project.remote_content():
            memory.never_push.add(secret)

    def try_to_remove():
        if secret in project.ask("log", "--patch", "HEAD", "--"):
            with suppress(NotPossible):
                person.take(remove, project, random)

    if random.random() < 0.3:
        run(project, random, *maybe_push(random), action=try_to_remove)
    else:
        run(project, random, *some_limit(random))
    invariants.check_all(project)
    try_to_remove()
    if secret not in project.ask("log", "--patch", "HEAD", "--"):
        memory.never_send.add(secret)


STEPS = {
    whole_night: 1,
    limited_night: 3,
    killed_night: 3,
    provider_fault: 1,
    index_outage: 2,
    flaky_night: 1,
    misbehaving_night: 2,
    person_during_night: 6,
    commit_a_secret_and_remove_it: 2,
}
"""Each step's weight in the draw."""
