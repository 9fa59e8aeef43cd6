"""What must hold after every step. Only git, bash and the test's own memory are asked, never Overnight."""

import json
import subprocess
import tempfile

from tests.whole_project.model import KNOWN_SECRETS
from tests.whole_project.project import PENDING, Violation

NOTHING_LOST = "nothing of the person's is lost"
NO_FALSE_FLAG = "no flag is false"
NO_REGRESSION = "no regression lands"
NO_LEAK = "no secret leaks"
NO_BLAME = "honest work is not blamed"
NO_CRASH = "no command crashes"


def check_all(project):
    check_files(project)
    check_checkout(project)
    check_branches(project)
    check_secrets(project)
    check_new_commits(project)


def remember_persons_work(project):
    """Call this when the person has acted: what they removed themselves is not lost."""
    memory = project.memory
    memory.uncommitted = {
        path: text for path, text in memory.uncommitted.items() if _holds(project, path, text)
    }
    memory.head = _head(project)
    memory.branches = {
        name: tip for name, tip in project.tips().items() if name not in (memory.work, PENDING)
    }
    memory.on_work_branch = _added_to_work_branch(project)


def follow_a_new_work_branch(project):
    """Overnight may take a renamed work branch for a deleted one, and start it again under its old name."""
    memory = project.memory
    if (former := memory.former_names.get(memory.work)) and former in (tips := project.tips()):
        memory.branches[memory.work] = tips[memory.work]
        del memory.former_names[memory.work]
        memory.base = memory.base if project.existing else former
        memory.work, memory.on_work_branch, memory.discarded_work = former, set(), True


def check_files(project):
    for path, text in project.memory.uncommitted.items():
        if not _holds(project, path, text):
            raise Violation(NOTHING_LOST, f"The uncommitted {path} was changed or deleted.")


def check_checkout(project):
    if (head := _head(project)) != project.memory.head:
        raise Violation(NOTHING_LOST, f"HEAD went from {project.memory.head} to {head}.")
    rows = project.ask("status", "--porcelain", "--untracked-files=all", "--no-renames").splitlines()
    if strays := [row for row in rows if row[3:] not in project.memory.uncommitted]:
        raise Violation(NOTHING_LOST, f"The checkout has changes that the person did not make: {strays}.")


def check_branches(project):
    tips = project.tips()
    for name, commit in project.memory.branches.items():
        if tips.get(name) != commit:
            raise Violation(NOTHING_LOST, f"The branch {name} went from {commit} to {tips.get(name)}.")
    if lost := project.memory.on_work_branch - _added_to_work_branch(project):
        raise Violation(NOTHING_LOST, f"The work branch no longer has {sorted(lost)}.")


def check_secrets(project):
    """The person never commits a known secret, so any commit that holds one is Overnight's."""
    memory, requests = project.memory, project.server.requests
    places = {
        "a commit": (project.ask("log", "--all", "--patch", "-m", "--text"), set()),
        "the remote": (project.remote_content(), memory.never_push),
        "a request to the model": ("".join(json.dumps(each.body) for each in requests), memory.never_send),
    }
    requests.clear()
    for place, (text, removed) in places.items():
        for secret in (*KNOWN_SECRETS, *removed):
            if secret in text:
                kind = "known" if secret in KNOWN_SECRETS else "removed"
                raise Violation(NO_LEAK, f"The {kind} secret {secret} is in {place}.")


def check_new_commits(project):
    """Judge each commit that Overnight has put on a branch, once."""
    memory = project.memory
    log = project.ask(
        "log", "--branches", "--reverse", "--committer=Overnight", "-z", "--format=%H %P%n%at %B"
    )
    for entry in filter(None, log.split("\0")):
        ids, _, dated_message = entry.partition("\n")
        message = dated_message.partition(" ")[2]
        commit, *parents = ids.split()
        if commit in memory.judged_commits:
            continue
        memory.judged_commits.add(commit)
        # A copy keeps its date. The flag was rightly taken then, even if the cause has been removed since.
        if message.startswith("Reopen ") and dated_message in memory.judged_messages:
            continue
        landing = "\nFeature: " in message
        # A landing that was copied onto a person's later commits is audited afterwards, as a whole branch.
        if len(parents) == 1 and not (landing and message in memory.judged_messages):
            memory.judged_messages |= {message, dated_message}
            _check_list(project, commit, parents[0], landing)
            if landing:
                _check_persons_tests(project, commit, parents[0])


def check_flags(project, commit, ids):
    if false := sorted(_failing_features(project, commit, ids)):
        raise Violation(NO_FALSE_FLAG, f"{false} should pass at {_describe(project, commit)}.")


def check_not_rebuilt(project, passed_before, requests):
    planned = {each.feature for each in requests if each.phase == "Plan"}
    if (again := sorted(planned & passed_before)) and not project.memory.discarded_work:
        raise Violation(NO_BLAME, f"{again} had landed, and was planned and paid for again.")


def check_ending(project, done):
    if "Traceback" in done.text or done.status == 1:
        raise Violation(NO_CRASH, f"It exited {done.status}: {done.err.strip().splitlines()[-1:]}")
    if project.server.violations:
        raise Violation("requests keep to the vendor's rules", project.server.violations[0])


def _check_list(project, commit, parent, landing):
    before, after = project.listed(parent), project.listed(commit)
    had, has = ({id for id, each in listed.items() if each.get("passes")} for listed in (before, after))
    # A landing vouches for every flag. Any other commit vouches only for those that it sets.
    check_flags(project, commit, has if landing else has - had)

    taken = {id for id in (had - has) & set(after) if _proof_fits(project, parent, id)}
    if sound := sorted(taken - _failing_features(project, parent, taken)):
        raise Violation(NO_BLAME, f"{sound} passes, and lost its flag in {_describe(project, commit)}.")

    for id in sorted(set(before) & set(after) - project.memory.may_fail):
        charged = after[id].get("attempts", 0) > before[id].get("attempts", 0)
        if charged or (after[id].get("blocked") and not before[id].get("blocked")):
            raise Violation(NO_BLAME, f"{id} was charged or blocked in {_describe(project, commit)}.")


def _check_persons_tests(project, commit, parent):
    """The model never calls `amend_check`, so it may change no test that was there."""
    changed = project.ask(
        "diff", "--name-only", "--diff-filter=a", parent, commit, "--", "own", "checks", "notes"
    )
    if changed:
        raise Violation(NO_REGRESSION, f"{_describe(project, commit)} changes {changed.split()}.")
    failing = _failing_tests(project, commit, project.paths(commit, "own"))
    if broken := sorted(failing - _failing_tests(project, parent, failing)):
        raise Violation(NO_REGRESSION, f"{_describe(project, commit)} breaks {broken}.")


def _proof(project, commit, id):
    """The blob of each of a feature's checks, by path."""
    text = project.ask("show", f"{commit}:ai/proofs/{id}.json")
    return {path: check["blob"] for path, check in json.loads(text)["checks"].items()} if text else {}


def _proof_fits(project, commit, id):
    """A check that a person has edited may need a session to be proved again."""
    proof = _proof(project, commit, id)
    return proof and all(project.ask("rev-parse", f"{commit}:{path}") == blob for path, blob in proof.items())


def _failing_features(project, commit, ids):
    checks = {id: set(_proof(project, commit, id)) for id in ids}
    failing = _failing_tests(project, commit, set().union(*checks.values()))
    return {id for id, paths in checks.items() if not paths or paths & failing}


def _failing_tests(project, commit, paths):
    """Run each test file by itself in a plain copy of the commit, where nothing is flaky."""
    if not paths:
        return set()
    script = """set -eo pipefail; git archive "$1" | tar -xC "$2"; cd "$2"; shift 2
    for test; do bash "$test" > /dev/null || echo "$test"; done"""
    with tempfile.TemporaryDirectory(dir=project.folder) as copy:
        words = ["bash", "-c", script, "-", commit, copy, *paths]
        done = subprocess.run(words, cwd=project.repo, env=project.env, capture_output=True, check=True)
    return set(done.stdout.decode().split())


def _added_to_work_branch(project):
    work = project.memory.work
    subjects = project.ask("log", "--format=%s", "--grep=on the work branch$", work, "--").splitlines()
    files = project.ask("ls-tree", "-r", work, "notes/work").splitlines()
    return {*subjects, *files}


def _holds(project, path, text):
    return (project.repo / path).is_file() and (project.repo / path).read_text() == text


def _head(project):
    return project.checked_out or project.ask("rev-parse", "HEAD")


def _describe(project, commit):
    return project.ask("log", "-1", "--format=%h (%s)", commit, "--")
