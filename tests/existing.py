"""A repository with a history, for Overnight to come into."""

WORK = "overnight/work"
SUITE = "bash run-checks {report} own/*.sh"


def existing(world, files=None):
    """A repository on `main`, with one commit."""
    world.git("init", "-q", "-b", "main")
    world.commit({"README.md": "An old project.\n", **(files or {})}, "Start")
    return world


def state(world):
    """All that a person can see of their repository."""
    files = {
        str(path.relative_to(world.repo)): path.is_file() and path.read_bytes()
        for path in world.repo.rglob("*")
        if ".git" not in path.relative_to(world.repo).parts[:-1]
    }
    if not (world.repo / ".git").exists():
        return files
    return files, world.git("for-each-ref"), world.git("status", "--porcelain", "--branch")


def subjects(world, count, revision="HEAD"):
    """Newest first."""
    return world.git("log", f"-{count}", "--first-parent", "--format=%s", revision).splitlines()
