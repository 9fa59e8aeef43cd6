"""How commits travel. A parcel is one commit that reaches all that has to arrive.

It goes through a git remote, or as a pack: a bundle without the names of refs. Either way it arrives as
objects alone, each checked by fsck, so the sender can write no ref.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from coding_agent.job import Work
from overnight.remote.validate import OBJECT_ID, Refused, check_names
from repository.errors import BadInput, InfrastructureError
from repository.git import Git, decode
from repository.secrets import Secrets
from repository.text import line

MOST_BYTES = 12_000_000
"""Temporal ends a workflow whose history passes 50 MB, and each try may need a pack of its own."""
LOOSE_BYTES = 1_000_000
TOO_LARGE = (
    f"The commits to send take more than {MOST_BYTES // 10**6} MB, which is too much for Temporal to carry. "
    "Set a git remote for them: `temporal_remote` for the run, and `--remote` for each worker."
)
# Old histories often have these, and they are harmless.
COSMETIC = ("badDate", "badEmail", "badName", "badTimezone", "missingEmail", "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail", "zeroPaddedDate", "zeroPaddedFilemode")  # fmt: skip
ObjectId = Annotated[str, StringConstraints(pattern=OBJECT_ID)]


class Parcel(BaseModel):
    commit: ObjectId
    pushed: bool = False


def wrap(git: Git, parents: Sequence[str], works: Sequence[Work], contents: Mapping[str, str] = {}) -> str:
    """`contents` are blobs by name, and trees by a name that ends in a slash."""
    for work in works:
        check_names(work)
    named = {f"{entry.id}.frozen": entry.id for work in works for entry in work.frozen.values()} | {
        **contents
    }
    rows = (
        f"040000 tree {id}\t{name[:-1]}\n" if name.endswith("/") else f"100644 blob {id}\t{name}\n"
        for name, id in named.items()
    )
    commits = (commit for work in works for commit in (work.base, work.candidate, *work.broken.values()))
    return git.commit(git("mktree", input="".join(rows).encode()), [*parents, *commits], "Parcel")


def holds_secret(git: Git, parcel: str, base: str, secrets: Secrets) -> bool:
    """Whether a parcel brings a line with a known secret that `base` does not have already."""
    listed = git("rev-list", "--objects", parcel, f"^{base}").split("\n")
    ids, names = zip(*(row.partition(" ")[::2] for row in listed), strict=True)
    texts = chain(names, (decode(blob or b"") for blob in git.blobs(ids)))
    for text in texts:
        if secrets.redact_known(text) != text:
            # A secret of several lines is in no single one.
            rows = [row for row in text.split("\n") if secrets.redact_known(row) != row]
            grep = ("grep", "-qF", "-f", "-", base)
            if not rows or any(git.attempt(*grep, input=row.encode()).returncode for row in rows):
                return True
    return False


class Route:
    """One repository's way to the other side. The methods block."""

    def __init__(self, git: Git, repository: str, remotes: Sequence[str]) -> None:
        self.git = git
        self.refs = f"refs/overnight/parcels/{repository}"
        self.remotes = list(remotes)
        """The first is the one that last had a parcel."""

    def send(self, commit: str, *, has: str | None, push: bool) -> tuple[Parcel, bytes]:
        if push:
            self._push([f"{commit}:{self.refs}/{commit}"])
            return Parcel(commit=commit, pushed=True), b""
        return Parcel(commit=commit), self.pack(commit, has)

    def pack(self, commit: str, has: str | None) -> bytes:
        known = [f"^{has}"] if has and self.git.resolve(f"{has}^{{commit}}") else []
        # Packing gigabytes just to refuse them would take minutes.
        if int(self.git("rev-list", "--objects", "--disk-usage", commit, *known)) > 20 * MOST_BYTES:
            raise BadInput(TOO_LARGE)
        revisions = "".join(f"{revision}\n" for revision in (commit, *known)).encode()
        pack = self.git.output("pack-objects", "--revs", "--thin", "--stdout", "-q", input=revisions)
        if len(pack) > MOST_BYTES:
            raise BadInput(TOO_LARGE)
        return pack

    def receive(self, parcel: Parcel, pack: bytes) -> None:
        if parcel.pushed:
            return self._fetch(parcel.commit)
        strict = "--strict=" + ",".join(f"{name}=ignore" for name in COSMETIC)
        command = (
            ("unpack-objects", "-q") if len(pack) < LOOSE_BYTES else ("index-pack", "--stdin", "--fix-thin")
        )
        if (done := self.git.attempt(*command, strict, input=pack)).returncode:
            raise Refused(f"git would not take its objects: {_why(done.stderr)}")

    def tidy(self, base: str) -> None:
        """Delete the parcels on the remote. `base` stays there, so that the next push is a small one."""
        listed = self.git("ls-remote", "--", self.remotes[0], f"{self.refs}/*").split()[1::2]
        parcels = [ref for ref in listed if re.fullmatch(OBJECT_ID, ref.removeprefix(f"{self.refs}/"))]
        self._push([f"+{base}:{self.refs}/base", *(f":{ref}" for ref in parcels)])

    def _push(self, refspecs: Iterable[str]) -> None:
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
        if (done := self.git.attempt("push", *options, "--", self.remotes[0], *refspecs)).returncode:
            raise InfrastructureError(f"git push failed: {_why(done.stderr)}")

    def _fetch(self, commit: str) -> None:
        if not self.remotes:
            raise BadInput("The commits travel through a git remote, and this side has none. See `--remote`.")
        checks = ["fetch.fsckObjects=true", *(f"fetch.fsck.{name}=ignore" for name in COSMETIC)]
        words = [word for check in checks for word in ("-c", check)]
        words += ["fetch", "--quiet", "--no-tags", "--no-prune", "--refmap=", "--no-write-fetch-head"]
        words += ["--no-recurse-submodules", "--no-auto-gc", "--"]
        errors = b""
        for remote in self.remotes:
            done = self.git.attempt(*words, remote, f"{self.refs}/{commit}")
            if not done.returncode:
                self.remotes = sorted(self.remotes, key=lambda other: other != remote)
                return
            errors += done.stderr
        raise InfrastructureError(f"git fetch failed: {_why(errors)}")


def _why(stderr: bytes) -> str:
    """A remote's address may hold a token."""
    return line(re.sub(r"://[^/\s]*@", "://", decode(stderr)), 500)
