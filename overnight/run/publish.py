"""`run --push` and `--pr`. The push is never forced, and a failure leaves all commits where they are."""

import json
import os
import re
import subprocess

from overnight.branch_problems import is_stale, pushed_before_rewrite
from overnight.exits import INTERRUPTED, NEEDS_A_PERSON
from overnight.summary import Summary
from overnight.wiring import known_secrets
from overnight.workspace import Workspace
from repository.base_branch import base_commit
from repository.errors import InfrastructureError
from repository.git import Git, PushRejected, decode
from repository.process import run_process
from repository.secrets import Secrets
from repository.text import clip, line, plain

GH_SECONDS = 120
LFS_SECONDS = 1800
BODY_CHARACTERS = 60_000


def publish(workspace: Workspace, summary: Summary, *, pull_request: bool) -> None:
    """Push the branch and, if asked, open or update its pull request. The summary says how that went."""
    if summary.status == INTERRUPTED:
        return
    secrets, step = known_secrets(workspace.git, workspace.settings), "The push"
    body = _as_code_block(secrets.redact(summary.text()))
    try:
        if not (remote := workspace.git.push_remote(workspace.branch)):
            raise InfrastructureError(
                "there is no remote named origin. Add one with `git remote add origin URL`."
            )
        _push(workspace, remote, secrets)
        summary.notices.append(f"Pushed {workspace.branch} to {remote}.")
        if pull_request:
            step = "The pull request"
            summary.notices.append(f"Pull request: {_pull_request(workspace, remote, summary, body)}")
    except InfrastructureError as error:
        why = line(secrets.redact(str(error)), 600)
        summary.notices.append(f"{step} failed, and the work is safe on {workspace.branch}: {why}")
        summary.status = summary.status or NEEDS_A_PERSON


def _push(workspace: Workspace, remote: str, secrets: Secrets) -> None:
    """The commit that was checked is the one that is pushed, even if the branch moves meanwhile."""
    git, ref = workspace.git, f"refs/heads/{workspace.branch}"
    commit = git("rev-parse", "--verify", ref)
    _refuse_secrets(workspace, remote, commit, secrets)
    _refuse_removed(workspace, remote, commit)
    if _upload_large_files(git, remote, ref):  # That may have taken many minutes.
        _refuse_removed(workspace, remote, commit)
    try:
        git.push(remote, f"{commit}:{ref}")
    except PushRejected:
        raise InfrastructureError(f"{remote} has commits that it lacks. Pull them, then push.") from None


def _refuse_removed(workspace: Workspace, remote: str, commit: str) -> None:
    if is_stale(workspace, commit):
        raise InfrastructureError(
            f"it still has commits that were removed from {workspace.settings.base}. "
            "The next run rebuilds it without them, unless uncommitted work in its checkout is in the way."
        )
    if advice := pushed_before_rewrite(workspace, remote):
        raise InfrastructureError(advice)


def _refuse_secrets(workspace: Workspace, remote: str, commit: str, secrets: Secrets) -> None:
    """Check Overnight's commits again, since a value may have become a known secret after the gate saw it.

    They are told from a person's by the fact that each of them changes the progress file.
    """
    git, progress = workspace.git, workspace.tip().layout.progress
    unpushed = (commit, "--not", f"--remotes={remote}")
    for each in git("rev-list", "--no-merges", "--full-history", *unpushed, "--", progress).split():
        patch = git(
            "diff-tree", "--root", "-r", "-M", "-U0", "--text", "--no-ext-diff", "--no-textconv", each
        )
        added = (row[1:] for row in patch.split("\n") if row.startswith("+"))
        text = "\n".join([git("log", "-1", "--format=%B", each), *added])
        if secrets.redact_known(text) != text:
            raise InfrastructureError(
                f"the commit {each[:12]} holds one of your secrets. Take it out of that commit, "
                f"as with `git rebase -i {each[:12]}^`, or replace the secret with a new one."
            )


def _upload_large_files(git: Git, remote: str, ref: str) -> bool:
    """Do the work of Git LFS's `pre-push` hook, as no hook runs, if this clone holds any of its content."""
    store = git.common / (git.ask("config", "lfs.storage") or "lfs") / "objects"
    if not any(store.glob("*/*/*")):
        return False
    done = git.attempt("lfs", "push", remote, ref, timeout=LFS_SECONDS)
    if done.returncode:
        said = decode(done.stderr or done.stdout)
        raise InfrastructureError(
            f"Git LFS could not upload its files. Try `git lfs push {remote} {ref}`. {said}"
        )
    return True


def _is_default(git: Git, remote: str, branch: str) -> bool:
    """Whether this is the remote's default branch, or its only one."""
    rows = git("ls-remote", "--symref", remote, "HEAD", "refs/heads/*").splitlines()
    others = {row.split()[-1] for row in rows} - {"HEAD", f"refs/heads/{branch}"}
    return f"ref: refs/heads/{branch}\tHEAD" in rows or not others


def _pull_request(workspace: Workspace, remote: str, summary: Summary, body: str) -> str:
    """Returns its address. An open one gets a comment, since a person may have edited its description."""
    git, branch, base = workspace.git, workspace.branch, workspace.settings.base
    if branch == base or (not base and _is_default(git, remote, branch)):
        return f"none is needed, as the work lands on {branch} itself."
    listed = _gh(git, "list", f"--head={branch}", "--state=open", "--json=url,isCrossRepository")
    try:
        urls: list[str] = [each["url"] for each in json.loads(listed) if not each["isCrossRepository"]]
    except (ValueError, TypeError, KeyError):
        raise InfrastructureError(f"gh gave an answer that can't be read: {listed}") from None
    if urls:
        if summary.landed or summary.failed or summary.questions:
            _gh(git, "comment", urls[0], "--body-file=-", input=body)
        return urls[0]
    commit = base_commit(git, base) if base else None
    if commit and git.ask("diff", "--name-only", f"{commit}...refs/heads/{branch}") == "":
        return f"none is needed, as {base} has all of it."
    title = f"--title=Overnight: {line(workspace.tip().listed.project or branch, 100)}"
    target = [f"--base={base}"] if base else []
    return _gh(git, "create", f"--head={branch}", *target, title, "--body-file=-", input=body)


def _gh(git: Git, *words: str, input: str = "") -> str:
    try:
        env = os.environ | {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0"}
        done = run_process(
            ["gh", "pr", *words], timeout=GH_SECONDS, input=input.encode(), cwd=git.root, env=env
        )
    except FileNotFoundError:
        raise InfrastructureError("it needs GitHub's `gh`, which is not on the PATH.") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InfrastructureError(str(error)) from None
    if done.returncode:
        raise InfrastructureError(decode(done.stderr or done.stdout))
    return decode(done.stdout).strip()


def _as_code_block(text: str) -> str:
    """Put it in a code block, where a model's words can't mention people, close issues or load images."""
    text = clip(plain(text), BODY_CHARACTERS)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
