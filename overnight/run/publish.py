"""`run --push` and `--pr`. The push is never forced, and a failure leaves all commits where they are."""

import json
import os
import re
import subprocess

from gate.intake import base_commit
from gate.secrets import Secrets, known_values
from gate.text import clip, line, plain
from overnight.exits import INTERRUPTED, NEEDS_A_PERSON
from overnight.home import Home
from overnight.run.summary import Summary
from sandbox.errors import MachineFault
from sandbox.git import Git, decode

GH_SECONDS = 120
LFS_SECONDS = 1800
BODY_CHARACTERS = 60_000


def publish(home: Home, summary: Summary, *, pull_request: bool) -> None:
    """What came of it is added to the summary."""
    if summary.status == INTERRUPTED:
        return
    secrets, step = Secrets(known_values(home.git.root)), "The push"
    body = _inert(secrets.redact(summary.text()))
    try:
        summary.notices.append(f"Pushed {home.branch} to {_push(home.git, home.branch)}.")
        if pull_request:
            step = "The pull request"
            summary.notices.append(f"Pull request: {_pull_request(home, summary, body)}")
    except MachineFault as error:
        why = line(secrets.redact(str(error)), 600)
        summary.notices.append(f"{step} failed, and the work is safe on {home.branch}: {why}")
        summary.status = summary.status or NEEDS_A_PERSON


def _push(git: Git, branch: str) -> str:
    remotes = git("remote").split()
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    named = [*(git.ask("config", key) for key in keys), "origin", *remotes * (len(remotes) == 1)]
    if not (remote := next((name for name in named if name in remotes), None)):
        raise MachineFault("there is no remote named origin. Add one with `git remote add origin URL`.")
    ref = f"refs/heads/{branch}"
    _upload_large_files(git, remote, ref)
    done = git.attempt(
        "push", "--quiet", "--no-follow-tags", "--no-recurse-submodules", remote, f"{ref}:{ref}"
    )
    if done.returncode:
        said = " ".join(row for row in decode(done.stderr).splitlines() if not row.startswith("hint:"))
        behind = "fetch first" in said or "non-fast-forward" in said
        raise MachineFault(f"{remote} has commits that it lacks. Pull them, then push." if behind else said)
    return remote


def _upload_large_files(git: Git, remote: str, ref: str) -> None:
    """Do the work of Git LFS's `pre-push` hook, as no hook runs, if this clone holds any of its content."""
    store = git.common / (git.ask("config", "lfs.storage") or "lfs") / "objects"
    if not any(store.glob("*/*/*")):
        return
    done = git.attempt("lfs", "push", remote, ref, timeout=LFS_SECONDS)
    if done.returncode:
        said = decode(done.stderr or done.stdout)
        raise MachineFault(f"Git LFS could not upload its files. Try `git lfs push {remote} {ref}`. {said}")


def _pull_request(home: Home, summary: Summary, body: str) -> str:
    """An open one gets the summary as a comment, since a person may have edited its description."""
    git, branch, base = home.git, home.branch, home.settings.base
    listed = _gh(git, "list", f"--head={branch}", "--state=open", "--json=url,isCrossRepository")
    try:
        urls: list[str] = [each["url"] for each in json.loads(listed) if not each["isCrossRepository"]]
    except (ValueError, TypeError, KeyError):
        raise MachineFault(f"gh gave an answer that can't be read: {listed}") from None
    if urls:
        if summary.landed or summary.failed or summary.questions:
            _gh(git, "comment", urls[0], "--body-file=-", input=body)
        return urls[0]
    commit = base and base_commit(git, base)
    if commit and git.ask("diff", "--name-only", f"{commit}...refs/heads/{branch}") == "":
        return f"none is needed, as {base} has all of it."
    title = f"--title=Overnight: {line(home.tip().listed.project or branch, 100)}"
    target = [f"--base={base}"] if base else []
    return _gh(git, "create", f"--head={branch}", *target, title, "--body-file=-", input=body)


def _gh(git: Git, *words: str, input: str = "") -> str:
    try:
        done = subprocess.run(
            ["gh", "pr", *words],
            cwd=git.root,
            env=os.environ | {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0"},
            input=input.encode(),
            capture_output=True,
            timeout=GH_SECONDS,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise MachineFault("it needs GitHub's `gh`, which is not on the PATH.") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MachineFault(str(error)) from None
    if done.returncode:
        raise MachineFault(decode(done.stderr or done.stdout))
    return decode(done.stdout).strip()


def _inert(text: str) -> str:
    """As a block of code, in which a model's words notify nobody, close no issue and load nothing."""
    text = clip(plain(text), BODY_CHARACTERS)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
