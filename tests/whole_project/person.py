"""The steps that a person takes, by day or while a night is running.

Each takes the project and a seeded `Random`, and raises `NotPossible` where it makes no sense or git refuses.
"""

import shutil
import subprocess

from tests.whole_project import invariants
from tests.whole_project.project import PENDING, WORK, Violation

BROKEN_TEST = "own/does_not_load.sh"


class NotPossible(Exception):
    """The step is not counted, and another is drawn."""


def take(step, project, random):
    try:
        step(project, random)
    finally:
        invariants.remember_persons_work(project)


def require(condition):
    if not condition:
        raise NotPossible
    return condition


def git(project, *arguments, undo=()):
    """The address differs each time, so a rewritten commit gets a new id even within one second."""
    who = ["-c", "user.name=Person", "-c", f"user.email=person{project.unique()}@example.com"]

    def succeeds(words):
        done = subprocess.run(["git", *who, *words], cwd=project.repo, env=project.env, capture_output=True)
        return done.returncode == 0

    if not succeeds(arguments):
        if undo:
            succeeds(undo)
        raise NotPossible
    project.note(f"$ git {' '.join(arguments)}")


def commit_files(project, files, subject, *options):
    """If git refuses, as it does while Overnight holds the index, the files stay uncommitted."""
    require(not set(files) & set(project.memory.uncommitted))
    where = "the work branch" if on_work_branch(project) else "another branch"
    message = ["--no-edit"] if "--amend" in options else ["-m", f"{subject} ({project.unique()}) on {where}"]
    project.leave(files)
    git(project, "add", "--force", "--", *files)
    git(project, "commit", "-q", *options, *message, "--", *files)
    for path in files:
        del project.memory.uncommitted[path]


def on_work_branch(project):
    return project.checked_out == project.memory.work


def new_note(project):
    number = project.unique()
    return {f"notes/{'work' if on_work_branch(project) else 'other'}/{number}.txt": f"Note {number}.\n"}


def with_line(project, path, line):
    return {path: f"{(project.repo / path).read_text()}{line}\n"}


def choose(random, options):
    return random.choice(sorted(require(options)))


def code_path(project, random, *, passing):
    """The file of a feature that has landed, or of one that has not."""
    ids = [id for id, each in project.newest_list().items() if each["passes"] == passing]
    return f"app/{choose(random, ids).lower()}"


# Files


def commit(project, random):
    commit_files(project, new_note(project), "Add a note")


def leave_an_edit(project, random):
    path = choose(random, project.paths("HEAD", "progress.txt", "AGENTS.md", "app", "notes"))
    project.leave(with_line(project, path, "An unsaved thought."))
    project.note(f"{path} is edited.")


def leave_an_untracked_file(project, random):
    path = code_path(project, random, passing=False)
    require(not (project.repo / path).exists())
    project.leave({path: "A draft.\n"})
    project.note(f"{path} is in the way.")
    return path


def leave_an_ignored_file(project, random):
    path = leave_an_untracked_file(project, random)
    (project.repo / ".git/info").mkdir(exist_ok=True)
    with (project.repo / ".git/info/exclude").open("a") as exclude:
        exclude.write(f"/{path}\n")


def tidy_up(project, random):
    """Discard all that is uncommitted, except .env."""
    paths = sorted(require(set(project.memory.uncommitted) - {".env"}))
    git(project, "reset", "-q", "--hard")
    git(project, "clean", "-qfx", "--", *paths)
    (project.repo / ".git/info/exclude").unlink(missing_ok=True)


# Features and tests


def break_a_feature(project, random):
    path = code_path(project, random, passing=True)
    commit_files(project, {path: f"wrong {project.unique()}\n"}, "Break a feature")


def build_a_feature_by_hand(project, random):
    path = code_path(project, random, passing=False)
    require(not (project.repo / path).exists())
    commit_files(project, {path: f"{int(path.removeprefix('app/f'))}\n"}, "Build a feature")


def edit_a_check(project, random):
    """Either it gains a comment, or it asks for a further file and so fails."""
    path = choose(random, project.paths("HEAD", "checks"))
    name = path.removeprefix("checks/").removesuffix(".sh")
    line = random.choice(["# A comment.", f"[ $? = 0 ] && [ -e app/{name}-{project.unique()} ]"])
    commit_files(project, with_line(project, path, line), "Edit a check")


def edit_own_tests(project, random):
    require(project.existing)
    new = f"own/test_{project.unique()}.sh"
    edits = [
        {new: "[ -e lib/total ]\n"},
        {new: "false\n"},
        with_line(project, "own/total.sh", "# A comment."),
    ]
    commit_files(project, random.choice(edits), "Edit the tests")


def break_the_suite(project, random):
    """The test runner dies in this file, and leaves no report that can be read."""
    require(project.existing and project.checked_out == project.memory.base)
    commit_files(project, {BROKEN_TEST: "kill -9 $$\n"}, "Add a test that does not load")


def steer(project, *arguments):
    done = project.call(*arguments)
    invariants.check_ending(project, done)
    invariants.follow_a_new_work_branch(project)
    # While a branch is missing, Overnight may ask for it first.
    require(done.status == 0 or not project.memory.former_names)
    if done.status:
        raise Violation("steering succeeds", f"`overnight {arguments[0]}` exited {done.status}.")


def add_a_feature(project, random):
    require(project.newest_list())
    steer(project, "add", f"Its file holds its number ({project.unique()})")


def drop_a_feature(project, random):
    listed = project.newest_list()
    require(len(listed) > 1)
    steer(project, "drop", choose(random, listed))


# History


def amend(project, random):
    commit_files(project, new_note(project), "", "--amend")


def earlier_commit(project, random):
    """A commit shortly before HEAD. It keeps the list, unless the work branch has that too."""
    target = require(project.ask("rev-parse", "--verify", f"HEAD~{random.randint(1, 3)}"))
    require(project.listed(target) or (not on_work_branch(project) and project.listed(project.memory.work)))
    return target


def rebase(project, random):
    """Rewrite the last few commits, or put the checked-out branch on top of the base."""
    base = project.memory.base
    onto = base if project.checked_out != base and random.random() < 0.5 else earlier_commit(project, random)
    git(project, "rebase", "-q", "--force-rebase", onto, undo=("rebase", "--abort"))


def reset(project, random):
    git(project, "reset", "-q", "--keep", earlier_commit(project, random))
    project.memory.discarded_work = True


def require_work_to_merge(project):
    require(project.existing and project.checked_out == project.memory.base)
    require(project.ask("rev-list", f"HEAD..{WORK}", "--"))


def merge_the_work(project, random):
    require_work_to_merge(project)
    git(
        project,
        "merge",
        "-q",
        "--no-edit",
        random.choice(["--ff", "--no-ff"]),
        WORK,
        undo=("merge", "--abort"),
    )
    after_merging(project, random)


def squash_the_work(project, random):
    require_work_to_merge(project)
    git(project, "merge", "-q", "--squash", WORK, undo=("reset", "--merge"))
    git(project, "commit", "-qm", "Squash the work", undo=("reset", "--merge"))
    after_merging(project, random)


def after_merging(project, random):
    """A removed secret that the person has merged back is theirs again. They may delete the work branch."""
    memory, history = project.memory, project.ask("log", "--patch", "HEAD", "--")
    back = {secret for secret in memory.never_send | memory.never_push if secret in history}
    memory.never_send -= back
    memory.never_push -= back
    if random.random() < 0.4:
        git(project, "branch", "-qD", WORK)


# Branches


def switch_branch(project, random):
    memory = project.memory
    targets = [[memory.base], [memory.work], ["-c", f"side-{project.unique()}"], ["--detach"]]
    target = random.choices(targets, weights=[4, 4, 1, 1])[0]
    require(target != [project.checked_out] and project.tips().keys() >= {memory.base, memory.work})
    git(project, "switch", "-q", "--no-guess", *target)


def rename_the_base(project, random):
    memory = project.memory
    old, new = memory.base, f"trunk-{project.unique()}"
    git(project, "branch", "-m", old, new)
    memory.former_names[new] = memory.former_names.pop(old, old)
    memory.work, memory.base = memory.work if project.existing else new, new


def rename_the_work_branch(project, random):
    memory = project.memory
    require(project.existing)
    old, new = memory.work, f"agent-{project.unique()}"
    git(project, "branch", "-m", old, new)
    memory.former_names[new] = memory.former_names.pop(old, old)
    memory.work = new


def delete_a_branch(project, random):
    name = choose(random, [name for name in project.tips() if name == PENDING or name.startswith("side-")])
    git(project, "branch", "-qD", name)
    project.memory.discarded_work |= name == PENDING


# The machine


def collect_garbage(project, random):
    git(project, "reflog", "expire", "--expire=now", "--all")
    git(project, "gc", "-q", "--prune=now")


def move_the_folder(project, random):
    project.repo = project.repo.rename(project.folder / f"moved {project.unique()}")


def delete_the_cache(project, random):
    require((project.home / ".cache").exists())
    shutil.rmtree(project.home / ".cache", ignore_errors=True)


STEPS = {
    commit: 6,
    leave_an_edit: 2,
    leave_an_untracked_file: 2,
    leave_an_ignored_file: 2,
    tidy_up: 3,
    break_a_feature: 4,
    build_a_feature_by_hand: 1,
    edit_a_check: 5,
    edit_own_tests: 3,
    break_the_suite: 1,
    add_a_feature: 1,
    drop_a_feature: 2,
    amend: 4,
    rebase: 4,
    reset: 4,
    merge_the_work: 6,
    squash_the_work: 8,
    switch_branch: 6,
    rename_the_base: 1,
    rename_the_work_branch: 1,
    delete_a_branch: 4,
    collect_garbage: 4,
    move_the_folder: 2,
    delete_the_cache: 2,
}
"""Each step's weight in the draw."""
