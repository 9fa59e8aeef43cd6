"""Moves commits between a run and a worker. Everything here blocks.

A bundle is one commit from which all the objects that have to arrive can be reached. It goes through a git
remote, or through Temporal as a pack. Either way only objects arrive, each checked by fsck, so the sender
can't write any ref.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from coding_agent.job import Work
from overnight.remote.validation import OBJECT_ID, InvalidMessage, check_names
from repository.errors import BadInput, InfrastructureError
from repository.git import Git, as_lines, decode
from repository.secrets import Secrets
from repository.text import line

MAX_PACK_BYTES = 12_000_000
"""Temporal ends a workflow whose history passes 50 MB, and each try may need a pack of its own."""
UNPACK_BELOW_BYTES = 1_000_000
TOO_LARGE = (
    f"The commits to send take more than {MAX_PACK_BYTES // 10**6} MB, which is too much for Temporal "
    "to carry. Set a git remote for them: `temporal_remote` for the run, and `--remote` for each worker."
)
IGNORED_FSCK_CHECKS = (
    "badDate",
    "badEmail",
    "badName",
    "badTimezone",
    "missingEmail",
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "zeroPaddedDate",
    "zeroPaddedFilemode",
)
"""Old histories often fail these checks, and come to no harm."""
ObjectId = Annotated[str, StringConstraints(pattern=OBJECT_ID)]


class Bundle(BaseModel):
    commit: ObjectId
    pushed: bool = False
    """Whether it is on a git remote. Otherwise a pack comes with the message."""


def bundle_commit(
    git: Git, parents: Sequence[str], works: Sequence[Work], contents: Mapping[str, str] = {}
) -> str:
    """Write a commit that reaches `parents`, all the objects that `works` name, and `contents`.

    `contents` has the ids of blobs by name, and the ids of trees by a name that ends in a slash.
    """
    entries, commits = dict(contents), list(parents)
    for work in works:
        check_names(work)
        entries |= {f"{entry.id}.frozen": entry.id for entry in work.frozen.values()}
        commits += [work.base, work.candidate, *work.broken.values()]
    rows = (
        f"040000 tree {id}\t{name[:-1]}" if name.endswith("/") else f"100644 blob {id}\t{name}"
        for name, id in entries.items()
    )
    return git.commit(git("mktree", input=as_lines(rows)), commits, "Bundle")


def holds_secret(git: Git, commit: str, base: str, secrets: Secrets) -> bool:
    """Whether a bundle's commit brings a line with a known secret that `base` does not have already."""
    objects = [row.partition(" ") for row in git("rev-list", "--objects", commit, f"^{base}").split("\n")]
    names = (name for _, _, name in objects)
    contents = (decode(blob or b"") for blob in git.blobs(id for id, _, _ in objects))
    for text in chain(names, contents):
        if secrets.redact_known(text) == text:
            continue
        rows = [row for row in text.split("\n") if secrets.redact_known(row) != row]
        if not rows:  # The secret spans several lines.
            return True
        if any(git.attempt("grep", "-qF", "-f", "-", base, input=row.encode()).returncode for row in rows):
            return True
    return False


class GitTransport:
    """Sends and receives the bundles of one repository."""

    def __init__(self, git: Git, repository: str, remotes: Sequence[str]) -> None:
        self.git = git
        self.ref_prefix = f"refs/overnight/parcels/{repository}"
        self.remotes = list(remotes)
        """Bundles are pushed to the first, which is the one that a bundle was last fetched from."""

    def send(self, commit: str, *, has: str | None, push: bool) -> tuple[Bundle, bytes]:
        """Push the commit, or pack it for a receiver that `has` a commit. Return what the message carries."""
        if push:
            self._push(f"{commit}:{self.ref_prefix}/{commit}")
            return Bundle(commit=commit, pushed=True), b""
        return Bundle(commit=commit), self.pack(commit, has)

    def pack(self, commit: str, has: str | None) -> bytes:
        revisions = [commit]
        if has and self.git.resolve(f"{has}^{{commit}}"):
            revisions.append(f"^{has}")
        # Packing gigabytes just to refuse them would take minutes.
        if int(self.git("rev-list", "--objects", "--disk-usage", *revisions)) > 20 * MAX_PACK_BYTES:
            raise BadInput(TOO_LARGE)
        pack = self.git.output(
            "pack-objects", "--revs", "--thin", "--stdout", "-q", input=as_lines(revisions)
        )
        if len(pack) > MAX_PACK_BYTES:
            raise BadInput(TOO_LARGE)
        return pack

    def receive(self, bundle: Bundle, pack: bytes) -> None:
        if bundle.pushed:
            self._fetch(bundle.commit)
        else:
            self._unpack(pack)

    def clean_remote(self, base: str) -> None:
        """Delete the bundles on the remote. `base` stays there, so that the next push is a small one."""
        prefix = f"{self.ref_prefix}/"
        refs = self.git("ls-remote", "--", self.remotes[0], f"{prefix}*").split()[1::2]
        deletions = [f":{ref}" for ref in refs if re.fullmatch(OBJECT_ID, ref.removeprefix(prefix))]
        self._push(f"+{base}:{prefix}base", *deletions)

    def _push(self, *refspecs: str) -> None:
        try:
            self.git.push(self.remotes[0], *refspecs, options=["--no-signed"])
        except InfrastructureError as error:
            raise InfrastructureError(f"git push failed: {_without_credentials(str(error))}") from None

    def _unpack(self, pack: bytes) -> None:
        strict = "--strict=" + ",".join(f"{name}=ignore" for name in IGNORED_FSCK_CHECKS)
        if len(pack) < UNPACK_BELOW_BYTES:
            done = self.git.attempt("unpack-objects", "-q", strict, input=pack)
        else:
            done = self.git.attempt("index-pack", "--stdin", "--fix-thin", strict, input=pack)
        if done.returncode:
            raise InvalidMessage(f"git would not take its objects: {line(decode(done.stderr), 500)}")

    def _fetch(self, commit: str) -> None:
        if not self.remotes:
            raise BadInput("The commits travel through a git remote, and this side has none. See `--remote`.")
        command = ["-c", "fetch.fsckObjects=true"]
        for name in IGNORED_FSCK_CHECKS:
            command += ["-c", f"fetch.fsck.{name}=ignore"]
        command += ["fetch", "--quiet", "--no-tags", "--no-prune", "--refmap=", "--no-write-fetch-head"]
        command += ["--no-recurse-submodules", "--no-auto-gc", "--"]
        errors = ""
        for remote in self.remotes:
            done = self.git.attempt(*command, remote, f"{self.ref_prefix}/{commit}")
            if not done.returncode:
                self.remotes = [remote, *(other for other in self.remotes if other != remote)]
                return
            errors += decode(done.stderr)
        raise InfrastructureError(f"git fetch failed: {_without_credentials(errors)}")


def _without_credentials(message: str) -> str:
    """Return git's message as one line, without the token that a remote's address may hold."""
    return line(re.sub(r"://[^/\s]*@", "://", message), 500)
