"""Which changes are too risky to land until a person has approved them."""

import re
from collections.abc import Sequence

from coding_agent.job import Work
from gate.hooks import hooks_folder
from repository.snapshot import Snapshot
from repository.text import few

PLAN, DELETIONS = "plan", "deletions"
# Each of these runs outside the sandbox: in CI, or on the person's machine when they next use git.
ALWAYS_PROTECTED = (
    *(".github/workflows/**", ".github/actions/**", ".gitlab-ci.yml", ".circleci/**", ".buildkite/**"),
    *("Jenkinsfile", "azure-pipelines.yml", ".travis.yml", "bitbucket-pipelines.yml", ".ci/**"),
    *(".husky/**", ".githooks/**", ".pre-commit-config.yaml", "lefthook.yml", ".gitmodules", ".lfsconfig"),
)
DRIVER = re.compile(r"\b(?:filter|merge|diff)=(?!lfs\b)\S+|\s[-!]filter\b")
FILTER = re.compile(r"\bfilter=")
MANY_FILES, FEWEST_FILES, SHARE = 50, 5, 0.25


def risks(base: Snapshot, work: Work, protected: Sequence[str]) -> list[str]:
    """The protected paths that the work changes, and `deletions` if it deletes much of the tree."""
    from wcmatch import glob

    git = base.git
    changes = git.changes(work.base, work.candidate)
    hooks = hooks_folder(git)
    given = [pattern.strip().removeprefix("./").strip("/") for pattern in protected]
    # As in .gitignore, a name without a slash counts at any depth, and a folder for all that is in it.
    given = [pattern if "/" in pattern else f"**/{pattern}" for pattern in given if pattern]
    globs = [*ALWAYS_PROTECTED, *given, *([glob.escape(hooks)] if hooks else [])]
    globs += [f"{pattern}/**" for pattern in globs]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.IGNORECASE | glob.MATCHBASE | glob.FORCEUNIX
    found = glob.globfilter(changes, globs, flags=flags)
    for path in changes:
        if path.lower().endswith(".gitattributes") and path not in found:
            before, after = (
                set((git.text(commit, path) or "").split("\n")) for commit in (work.base, work.candidate)
            )
            # Without its filter, a later file would be stored in clear text.
            if any(map(DRIVER.search, after - before)) or any(map(FILTER.search, before - after)):
                found.append(path)
    kept = {entry.id for entry in changes.values() if entry}
    deleted = sum(1 for path, entry in changes.items() if not entry and base.files[path].id not in kept)
    if deleted >= FEWEST_FILES:
        files = sum(not base.layout.is_record(path) for path in base.files)
        if deleted >= min(MANY_FILES, SHARE * files):
            found.append(DELETIONS)
    return found


def approval_question(work: Work, awaiting: Sequence[str]) -> str:
    if PLAN in awaiting:
        return f"Do you approve of this plan?\n\n{work.plan}"
    risks = []
    if paths := [each for each in awaiting if each != DELETIONS]:
        risks.append(f"changes {few(paths)}")
    if DELETIONS in awaiting:
        risks.append("deletes much of the tree")
    return f"Do you approve? It passes its checks, but {' and '.join(risks)}."
