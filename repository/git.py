"""The user's repository, through git's plumbing. Nothing here runs a hook or touches their index."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from repository.cache import BoundedCache
from repository.errors import BadInput, InfrastructureError
from repository.textfiles import encoding_of, rewrite

ID = re.compile("[0-9a-f]{40,64}")
GIT_SECONDS = 300
SIGNING_SECONDS = 15
SMALL_BYTES = 50_000
BATCH_BYTES = 4_000_000
OLDEST_GIT = (2, 38)
SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "core.splitIndex=false"),
    # A user's own choices here would change what is read from history, or garble what is written to it.
    *("log.showSignature=false", "log.follow=false", "log.showRoot=true", "grep.patternType=basic"),
    *("i18n.commitEncoding=UTF-8", "i18n.logOutputEncoding=UTF-8", "core.useReplaceRefs=false"),
)
SAFE = tuple(word for setting in SETTINGS for word in ("-c", setting))
CHANGES = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
IMPORT = (
    *("-c", "core.ignoreCase=false", "-c", "fastimport.unpackLimit=100"),
    *("fast-import", "--quiet", "--done"),
)
# It lists the root of a commit that is then given up, so no ref is written.
EDIT = b"""\
commit refs/overnight/edit
committer <> 0 +0000
data 0
M 040000 %b ""
%bls ""

reset refs/overnight/edit
done
"""
# Set when Overnight is started from a git hook or alias; they would point git at another repository.
REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class TreeEntry(NamedTuple):
    """A file in a tree."""

    mode: str
    id: str


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content), "replace").removeprefix("\ufeff").replace("\r\n", "\n")


def ancestry(parents: Sequence[str]) -> list[str]:
    return [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]


def quoted(path: str) -> bytes:
    """As git reads a path that may hold any character."""
    return b'"%b"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % ord(found[0]), os.fsencode(path))


@cache
def check_version() -> None:
    said = Git(Path("/"), Path("/"))("--version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        raise BadInput("Overnight needs git {}.{} or newer, and this is {}.".format(*OLDEST_GIT, said))


class Git:
    def __init__(self, root: Path, common: Path) -> None:
        self.root = root
        self.common = common
        self.state = common / "overnight"
        """What is local to this clone: traces, checkpoints and locks."""
        self.traces = self.state / "traces"
        self.files = lru_cache(maxsize=8)(self._files)
        """The whole `listing`, cached: pass an id and not a ref."""
        self._listed: tuple[str, Mapping[str, TreeEntry]] | None = None
        self._recall = lru_cache(maxsize=32)(self._fields)
        self._trees: BoundedCache[str, str] = BoundedCache()
        """Of the commits that were made here."""
        self._small: BoundedCache[str, bytes] = BoundedCache()

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The repository that holds this folder, if any."""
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

    def attempt(
        self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}, timeout: float = GIT_SECONDS
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git, whatever its exit status.

        It has a session of its own, so it has no terminal to prompt on, and a signal that ends Overnight
        lets it finish and free its locks.
        """
        inherited = {name: value for name, value in os.environ.items() if name not in REDIRECTS}
        try:
            process = subprocess.Popen(
                ["git", *SAFE, *args],
                cwd=self.root,
                env={**inherited, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise InfrastructureError(f"git did not start: {error}") from error
        with process:
            try:
                out, err = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                out, err = b"", b"it gave no answer in %d seconds" % timeout
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def output(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        done = self.attempt(*args, input=input, env=env)
        if done.returncode:
            command = next(word for word in args if word != "-c" and "=" not in word)
            raise InfrastructureError(f"git {command} failed: {decode(done.stderr).strip()}")
        return done.stdout

    def __call__(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return decode(self.output(*args, input=input, env=env)).rstrip("\n")

    def ask(self, *args: str) -> str | None:
        """The answer to a question for which git's failure means "none"."""
        done = self.attempt(*args)
        return None if done.returncode else decode(done.stdout).rstrip("\n")

    def resolve(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)

    def tree(self, revision: str) -> str:
        return self._trees.get(revision) or self("rev-parse", f"{revision}^{{tree}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def blobs(self, names: Iterable[str]) -> list[bytes | None]:
        """The content of each blob (an id, or `revision:path`), in one call. None for what isn't one."""
        names = list(names)
        found = {name: known for name in names if (known := self._small.get(name)) is not None}
        unread = [name for name in names if name not in found]
        for name, content in zip(unread, self._read(unread), strict=True):
            if content is not None:
                found[name] = content
                if len(content) < SMALL_BYTES and ID.fullmatch(name.partition(":")[0]):
                    self._small[name] = content
        return list(map(found.get, names))

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """The size of each of these objects that the repository has. None of them is read."""
        request = "".join(f"{id}\n" for id in ids).encode()
        rows = self("cat-file", "--batch-check", input=request).splitlines() if request else []
        return {id: int(size) for id, *_, size in map(str.split, rows) if size.isdigit()}

    def stream(self, ids: Sequence[str], sizes: Mapping[str, int]) -> Iterator[bytes]:
        """The content of each blob in turn, with only a few in memory. One without a size counts as empty."""
        batches: list[list[str]] = [[]]
        held = 0
        for id in ids:
            if (held := held + sizes.get(id, 0)) > BATCH_BYTES:
                batches.append([])
                held = sizes.get(id, 0)
            batches[-1].append(id)
        for batch in batches:
            contents = iter(self._read(id for id in batch if id in sizes))
            yield from ((next(contents) or b"") if id in sizes else b"" for id in batch)

    def _read(self, names: Iterable[str]) -> list[bytes | None]:
        asked = [os.fsencode(name) for name in names]
        stream = self.output("cat-file", "--batch", "-z", input=b"\0".join([*asked, b""])) if asked else b""
        found: list[bytes | None] = []
        at = 0
        for name in asked:
            # What is missing is named again, with any line breaks that it has.
            at += len(name) if stream.startswith(name + b" missing\n", at) else 0
            start = stream.index(b"\n", at) + 1
            *_, kind, size = stream[at : start - 1].split(b" ")
            at = start + int(size) + 1 if size.isdigit() else start
            found.append(stream[start : at - 1] if kind == b"blob" and size.isdigit() else None)
        return found

    def text(self, revision: str, path: str) -> str | None:
        [content] = self.blobs([f"{revision}:{path}"])
        return None if content is None else decode(content)

    def listing(self, tree: str, *paths: str) -> Mapping[str, TreeEntry]:
        """Every file of a commit or tree, or those under these paths."""
        rows = (
            row.split("\t", 1) for row in self._fields("ls-tree", "-r", "-z", "--full-tree", tree, *paths)
        )
        return {path: TreeEntry(sys.intern(about[:6]), about.rpartition(" ")[2]) for about, path in rows}

    @property
    def shallow(self) -> list[str]:
        """The commits at which this clone's history is cut off."""
        with suppress(FileNotFoundError):
            return (self.common / "shallow").read_text().split()
        return []

    @property
    def partial(self) -> bool:
        return any(self.common.glob("objects/pack/*.promisor"))

    def fetch_files(self, commit: str) -> None:
        """Have a partial clone get what it lacks of this commit. git does so in one request for a diff."""
        if self.partial:
            self("diff-tree", "-r", "--shortstat", self("mktree"), commit)

    def changes(self, old: str, new: str) -> dict[str, TreeEntry | None]:
        """What `new` has at each path where it differs from `old`. None stands for deleted."""
        old, new = self._trees.get(old, old), self._trees.get(new, new)
        ask = self._recall if ID.fullmatch(old) and ID.fullmatch(new) else self._fields
        fields = ask(*CHANGES, old, new) if old != new else []
        rows = zip((about.split() for about in fields[::2]), fields[1::2], strict=True)
        return {path: None if kind == "D" else TreeEntry(mode, id) for (_, mode, _, id, kind), path in rows}

    def diff(self, old: str, new: str, *options: str) -> str:
        """The patch between two trees. Attributes can neither run a program nor pick a text conversion."""
        return self("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new, *options)

    def store(self, content: bytes) -> TreeEntry:
        return TreeEntry("100644", self("hash-object", "-w", "--no-filters", "--stdin", input=content))

    def edit(self, tree: str, changes: Mapping[str, TreeEntry | str | None]) -> str:
        """A new tree with these files replaced, written as text, or deleted.

        Text keeps the encoding and the line endings of the file that it replaces.
        fast-import reads only the folders that change, where an index would hold every file.
        """
        tree = self.tree(tree)
        rows = [b"D %b\n" % quoted(path) for path, change in changes.items() if change is None]
        texts = [path for path, change in changes.items() if isinstance(change, str)]
        earlier = dict(zip(texts, self.blobs(f"{tree}:{path}" for path in texts), strict=True))
        for path, change in changes.items():
            if isinstance(change, str):
                content = rewrite(earlier[path] or b"", change)
                rows.append(b"M 100644 inline %b\ndata %d\n%b\n" % (quoted(path), len(content), content))
            elif change:
                rows.append(b"M %b %b\n" % (" ".join(change).encode(), quoted(path)))
        if not rows:
            return tree
        return self(*IMPORT, input=EDIT % (tree.encode(), b"".join(rows))).split()[2]

    def commit(self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}) -> str:
        """A commit on no branch."""
        words = ("commit-tree", *ancestry(parents), tree)
        commit = self(*words, input=message.encode(), env=self.identity | {**env})
        if ID.fullmatch(tree):
            self._trees[commit] = tree
        return commit

    def empty_commit(self) -> str:
        return self.commit(self("mktree"), [], "Nothing yet")

    def signed_commit(
        self, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] = {}
    ) -> str | None:
        """None if the user's signer fails, or waits for a passphrase."""
        words = ("commit-tree", "-S", *ancestry(parents), tree)
        done = self.attempt(
            *words, input=message.encode(), env=self.identity | {**env}, timeout=SIGNING_SECONDS
        )
        return None if done.returncode else decode(done.stdout).strip()

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Apply the change from commit `base` to `theirs` on `ours`: the tree, and the paths in conflict."""
        # Two stand-ins whose only parent is `base` make it the merge base, whatever the history is.
        sides = [self.commit(f"{side}^{{tree}}", [base], "side") for side in (ours, theirs)]
        done = self.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides)
        if done.returncode > 1 or not done.stdout:
            raise InfrastructureError(
                f"git merge-tree failed (it needs git 2.38): {decode(done.stderr).strip()}"
            )
        tree, *conflicts = os.fsdecode(done.stdout).rstrip("\0").split("\0")
        return tree, conflicts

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
        """Variables that name an author, for a user who has told git of none."""
        roles = ("AUTHOR", "COMMITTER")
        if all(self.ask("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") for role in roles):
            return {}
        ours = {"NAME": "Overnight", "EMAIL": "overnight@localhost"}
        return {f"GIT_{role}_{key}": ours[key] for role in roles for key in ours}

    def _files(self, tree: str) -> Mapping[str, TreeEntry]:
        """A tree is much like the last one, so its listing is derived from that, and shares its entries."""
        found = None
        if self._listed:
            last, listing = self._listed
            with suppress(InfrastructureError):  # Git may have collected it.
                merged = {**listing, **self.changes(last, tree)}
                found = {path: entry for path in sorted(merged) if (entry := merged[path])}
        self._listed = tree, (found := found or dict(sorted(self.listing(tree).items())))
        return found

    def _fields(self, *args: str) -> list[str]:
        return os.fsdecode(self.output(*args)).split("\0")[:-1]
