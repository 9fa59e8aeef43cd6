"""A git repository, read and written with git's plumbing. Nothing here runs a hook or touches the index.

Every method blocks, and may be called from any thread. `blob`, `blobs`, `text` and `tree` ask one long-lived
`git cat-file`, so they are quick enough for the event loop. The others start a process.
"""

import codecs
import os
import re
import subprocess
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from repository.errors import BadInput, InfrastructureError
from repository.textfiles import encoding_of, rewrite

if TYPE_CHECKING:
    from repository.git_runner import GitObject, GitRunner
    from repository.snapshot import SnapshotCache

OBJECT_ID = re.compile("[0-9a-f]{40,64}")
GIT_SECONDS = 300
SIGNING_SECONDS = 15
OBJECTS_PER_TURN = 100
"""How many objects one thread reads before another may."""
OLDEST_GIT = (2, 38)
LOG_FORMAT = "%H %P%n%cI%n%s%n%(trailers:only,unfold)"
DIFF_TREE = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
FAST_IMPORT = (
    *("-c", "core.ignoreCase=false", "-c", "fastimport.unpackLimit=100"),
    *("fast-import", "--quiet", "--done"),
)
# This script starts a commit, edits its tree, prints the tree's id and drops the commit. No ref is written.
EDIT_SCRIPT = b"""\
commit refs/overnight/edit
committer <> 0 +0000
data 0
M 040000 %b ""
%bls ""

reset refs/overnight/edit
done
"""


class TreeEntry(NamedTuple):
    """A file, a symbolic link or a submodule in a tree."""

    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


@dataclass(frozen=True)
class LogEntry:
    """A commit, as `Git.log` lists it."""

    id: str
    parents: list[str]
    committed_at: datetime
    subject: str
    trailers: dict[str, list[str]]

    def trailer(self, key: str) -> list[str]:
        """Return the values of a trailer. Like git, it ignores the key's letter case."""
        matching = (values for name, values in self.trailers.items() if name.lower() == key.lower())
        return [value for values in matching for value in values]


class PushRejected(InfrastructureError):
    """The remote's branch has commits that the pushed one lacks."""


class Git:
    def __init__(self, root: Path, common: Path) -> None:
        self.root = root
        self.common = common
        """The git folder that all worktrees share."""
        self.state = common / "overnight"
        """The folder for what is local to this clone: traces, checkpoints and locks."""
        self.traces = self.state / "traces"
        self.files = lru_cache(maxsize=8)(self._files)
        """Return the whole `listing`. It is cached, so pass an id and not a ref."""
        self._last_listing: tuple[str, Mapping[str, TreeEntry]] | None = None
        self._cached_fields = lru_cache(maxsize=32)(self.fields)

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Return the repository that holds this folder, if there is one."""
        if not folder.is_dir():
            raise BadInput(f"There is no folder {folder}.")
        check_version()
        found = cls(folder, folder).attempt(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
        )
        if found.returncode == 0:
            return cls(*(Path(os.fsdecode(line)) for line in found.stdout.splitlines()))
        if b"not a git repository" in found.stderr:
            return None
        raise BadInput(decode(found.stderr).strip())

    # Running commands

    def attempt(
        self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}, timeout: float = GIT_SECONDS
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git, and return its result whatever its exit status is."""
        try:
            runner = self._runner
        except ImportError:  # GitPython runs `git version` when it is imported.
            return subprocess.CompletedProcess(
                args, 127, b"", b"git did not start. Install it, or mend the PATH."
            )
        return runner.run(args, input, env, timeout)

    def output(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        """Run git, and return its output. A failure raises `InfrastructureError`."""
        done = self.attempt(*args, input=input, env=env)
        if done.returncode:
            command = next(word for word in args if word != "-c" and "=" not in word)
            raise InfrastructureError(f"git {command} failed: {decode(done.stderr).strip()}")
        return done.stdout

    def __call__(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> str:
        """Like `output`, but as text without the last line break."""
        return decode(self.output(*args, input=input, env=env)).rstrip("\n")

    def fields(self, *args: str, input: bytes = b"") -> list[str]:
        """Like `output`, for a command that ends each path or field with a NUL."""
        return os.fsdecode(self.output(*args, input=input)).split("\0")[:-1]

    def ask(self, *args: str) -> str | None:
        """Run git, and return its output as text, or None if it fails."""
        done = self.attempt(*args)
        return None if done.returncode else decode(done.stdout).rstrip("\n")

    # Refs and history

    def resolve(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)

    def refs(self, *patterns: str) -> dict[str, str]:
        """Return the id for each ref that has one of these names, or lies under one."""
        rows = self("for-each-ref", "--format=%(refname) %(objectname)", *patterns).split("\n")
        return {ref: id for ref, _, id in (row.partition(" ") for row in rows if row)}

    def update_refs(self, *commands: str) -> None:
        """Apply these commands of `git update-ref`, all or none."""
        if commands:
            self("update-ref", "--stdin", input=as_lines(commands))

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def log(self, *args: str, paths: Sequence[str] = ()) -> list[LogEntry]:
        """List commits with their trailers, in one process. `args` are revisions and options of `git log`."""
        records = self("log", "-z", f"--format={LOG_FORMAT}", *args, "--", *paths).split("\0")
        return [_log_entry(record) for record in records if record]

    # Reading objects

    def tree(self, revision: str) -> str:
        """Return the id of a commit's tree."""
        [found] = self._objects([f"{revision}^{{tree}}"])
        if found is None:
            raise InfrastructureError(f"git has no commit or tree {revision}.")
        return found.id

    def blob(self, name: str) -> bytes | None:
        """Return the content of a blob, named by its id or as `revision:path`. None means there is none."""
        return self.blobs([name])[0]

    def blobs(self, names: Iterable[str]) -> list[bytes | None]:
        return [found.content if found and found.kind == "blob" else None for found in self._objects(names)]

    def text(self, revision: str, path: str) -> str | None:
        content = self.blob(f"{revision}:{path}")
        return None if content is None else decode(content)

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """Return the size of each of these objects that the repository has, without reading any."""
        request = as_lines(ids)
        rows = self("cat-file", "--batch-check", input=request).splitlines() if request else []
        return {id: int(size) for id, *_, size in map(str.split, rows) if size.isdigit()}

    def stream(self, ids: Sequence[str], sizes: Mapping[str, int]) -> Iterator[bytes]:
        """Yield the content of one blob at a time. A blob that `sizes` lacks counts as empty."""
        for id in ids:
            content = self.blob(id) if id in sizes else None
            yield content or b""

    def listing(self, tree: str, *paths: str) -> Mapping[str, TreeEntry]:
        """Return every file of a commit or tree, or those under these paths."""
        rows = (row.split("\t", 1) for row in self.fields("ls-tree", "-r", "-z", "--full-tree", tree, *paths))
        return {path: TreeEntry(sys.intern(about[:6]), about.rpartition(" ")[2]) for about, path in rows}

    def changes(self, old: str, new: str) -> dict[str, TreeEntry | None]:
        """Return what `new` has at each path where it differs from `old`. None means deleted."""
        if old == new:
            return {}
        immutable = OBJECT_ID.fullmatch(old) and OBJECT_ID.fullmatch(new)
        fields = self._cached_fields(*DIFF_TREE, old, new) if immutable else self.fields(*DIFF_TREE, old, new)
        rows = zip((about.split() for about in fields[::2]), fields[1::2], strict=True)
        return {path: None if kind == "D" else TreeEntry(mode, id) for (_, mode, _, id, kind), path in rows}

    def diff(self, old: str, new: str, *options: str) -> str:
        """Return the patch between two trees. No attribute can run a program or convert the text."""
        return self("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new, *options)

    # Writing objects

    def store(self, content: bytes) -> TreeEntry:
        return TreeEntry("100644", self("hash-object", "-w", "--no-filters", "--stdin", input=content))

    def edit(self, tree: str, changes: Mapping[str, TreeEntry | str | None]) -> str:
        """Return a new tree in which these files are replaced, written as text, or deleted.

        Text keeps the encoding and the line endings of the file that it replaces.
        fast-import reads only the folders that change, whereas an index would hold every file.
        """
        tree = self.tree(tree)
        if not changes:
            return tree
        commands = [b"D %b\n" % quoted(path) for path, change in changes.items() if change is None]
        for path, change in changes.items():
            if isinstance(change, str):
                content = rewrite(self.blob(f"{tree}:{path}") or b"", change)
                if path.endswith(".json"):  # JSON allows no byte order mark, and many parsers refuse one.
                    content = content.removeprefix(codecs.BOM_UTF8)
                commands.append(b"M 100644 inline %b\ndata %d\n%b\n" % (quoted(path), len(content), content))
            elif change:
                commands.append(b"M %b %b\n" % (" ".join(change).encode(), quoted(path)))
        return self(*FAST_IMPORT, input=EDIT_SCRIPT % (tree.encode(), b"".join(commands))).split()[2]

    def commit(self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}) -> str:
        """Write a commit that is on no branch."""
        args = ("commit-tree", *_parent_options(parents), tree)
        return self(*args, input=message.encode(), env={**self.identity, **env})

    def empty_commit(self) -> str:
        return self.commit(self("mktree"), [], "Nothing yet")

    def signed_commit(
        self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}
    ) -> str | None:
        """Like `commit`, but signed. It returns None if the user's signer fails or waits for a passphrase."""
        args = ("commit-tree", "-S", *_parent_options(parents), tree)
        done = self.attempt(
            *args, input=message.encode(), env={**self.identity, **env}, timeout=SIGNING_SECONDS
        )
        return None if done.returncode else decode(done.stdout).strip()

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Apply the change from `base` to `theirs` on `ours`. Return the tree and the paths in conflict."""
        # Two new commits whose only parent is `base` make it the merge base, whatever the history is.
        sides = [self.commit(f"{side}^{{tree}}", [base], "side") for side in (ours, theirs)]
        done = self.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides)
        if done.returncode > 1 or not done.stdout:
            raise InfrastructureError(
                f"git merge-tree failed (it needs git 2.38): {decode(done.stderr).strip()}"
            )
        tree, *conflicts = os.fsdecode(done.stdout).rstrip("\0").split("\0")
        return tree, conflicts

    # Remotes

    def push_remote(self, branch: str) -> str | None:
        """Return the remote that git would push this branch to, or else `origin`, or else the only one."""
        remotes = self("remote").split()
        keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
        for name in (*(self.ask("config", key) for key in keys), "origin"):
            if name in remotes:
                return name
        return remotes[0] if len(remotes) == 1 else None

    def push(self, remote: str, *refspecs: str, options: Sequence[str] = ()) -> None:
        """Push these refs, and no tags or submodules. A failure raises `InfrastructureError`."""
        only_these = ("--no-follow-tags", "--no-recurse-submodules")
        done = self.attempt("push", "--quiet", *only_these, *options, "--", remote, *refspecs)
        if done.returncode:
            said = " ".join(row for row in decode(done.stderr).splitlines() if not row.startswith("hint:"))
            if "fetch first" in said or "non-fast-forward" in said:
                raise PushRejected(said)
            raise InfrastructureError(said)

    # The clone and the user's settings

    @property
    def shallow(self) -> list[str]:
        """The commits at which this clone's history is cut off."""
        with suppress(FileNotFoundError):
            return (self.common / "shallow").read_text().split()
        return []

    @property
    def partial(self) -> bool:
        """Whether this clone fetches files from its remote only when they are needed."""
        return any(self.common.glob("objects/pack/*.promisor"))

    def fetch_files(self, commit: str) -> None:
        """Have a partial clone get what it lacks of this commit. For a diff, git does so in one request."""
        if self.partial:
            self("diff-tree", "-r", "--shortstat", self("mktree"), commit)

    @cached_property
    def autocrlf(self) -> bool:
        """Whether the user has git store text files with LF, even where no attribute says so."""
        return self.ask("config", "--type=bool-or-str", "core.autocrlf") not in (None, "false")

    @cached_property
    def user_attributes(self) -> Path:
        """The user's file of attributes for all repositories. It need not exist."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes")
        return self.root / (self.ask("config", "--type=path", "core.attributesFile") or usual)

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that name Overnight as the author. It is empty if git knows the user's name."""
        roles = ("AUTHOR", "COMMITTER")
        if all(self.ask("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") for role in roles):
            return {}
        ours = {"NAME": "Overnight", "EMAIL": "overnight@localhost"}
        return {f"GIT_{role}_{key}": ours[key] for role in roles for key in ours}

    @cached_property
    def snapshot_cache(self) -> "SnapshotCache":
        """What the snapshots of this repository share. It lives as long as this object does."""
        from repository.snapshot import SnapshotCache

        return SnapshotCache()

    @cached_property
    def _runner(self) -> "GitRunner":
        # GitPython is imported late, as that takes time and fails where git is missing.
        from repository.git_runner import GitRunner

        runner = GitRunner(self.root)
        weakref.finalize(self, runner.clear_cache)
        return runner

    def _objects(self, names: Iterable[str]) -> "list[GitObject | None]":
        # cat-file reads one name on each line, so a name with a line break is replaced with its id.
        lines = [(self.resolve(name) or "") if "\n" in name or "\r" in name else name for name in names]
        found = []
        for start in range(0, len(lines), OBJECTS_PER_TURN):
            found += self._runner.read_objects(lines[start : start + OBJECTS_PER_TURN], GIT_SECONDS)
        return found

    def _files(self, tree: str) -> Mapping[str, TreeEntry]:
        """List a tree as a change to the last one. Sharing entries saves memory in a large repository."""
        files = None
        if self._last_listing:
            last_tree, last_files = self._last_listing
            with suppress(InfrastructureError):  # `git gc` may have deleted the last tree.
                merged = {**last_files, **self.changes(last_tree, tree)}
                files = {path: entry for path in sorted(merged) if (entry := merged[path])}
        if files is None:
            files = dict(sorted(self.listing(tree).items()))
        self._last_listing = tree, files
        return files


@cache
def check_version() -> None:
    said = Git(Path("/"), Path("/"))("--version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        raise BadInput("Overnight needs git {}.{} or newer, and this is {}.".format(*OLDEST_GIT, said))


def decode(content: bytes) -> str:
    """Return the content as text, with LF line endings and without a BOM."""
    return content.decode(encoding_of(content), "replace").removeprefix("\ufeff").replace("\r\n", "\n")


def as_lines(names: Iterable[str]) -> bytes:
    """Return the input for a command that reads one name on each line."""
    return "".join(f"{name}\n" for name in names).encode()


def quoted(path: str) -> bytes:
    """Quote a path so that git reads it back exactly, whatever characters it holds."""
    return b'"%b"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % ord(found[0]), os.fsencode(path))


def _parent_options(parents: Sequence[str]) -> list[str]:
    """Return the options that give a commit these parents."""
    return [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]


def _log_entry(record: str) -> LogEntry:
    ids, date, subject, *rows = record.split("\n")
    id, *parents = ids.split()
    trailers: dict[str, list[str]] = {}
    for row in filter(None, rows):
        key, _, value = row.partition(":")
        trailers.setdefault(key, []).append(value.strip())
    try:
        committed_at = datetime.fromisoformat(date)
    except ValueError:  # Old histories hold commits whose date or time zone is damaged.
        committed_at = datetime.fromtimestamp(0, UTC)
    return LogEntry(id, parents, committed_at, subject, trailers)
