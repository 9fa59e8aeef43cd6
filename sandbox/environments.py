"""Cached environments: what `init.sh` installed on a landed commit, for commits with the same manifests.

An environment must hold no project code. A file that `init.sh` never read cannot be in what it made, so
installed folders are cached only if access times show that it read nothing but manifests. Otherwise only
the download caches are.

Each working directory has a copy of its own, and whatever was changed in it is copied again before each use.
So an agent's changes reach neither the cache nor the next sandbox.
"""

import asyncio
import hashlib
import marshal
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from repository.git import Git
from repository.threads import blocking
from sandbox import files
from sandbox.checkout import Checkout
from sandbox.guest_sandbox import SETUP_SCRIPTS, GuestSandbox
from sandbox.workdirs import RepositoryCache, delete_folder, lock

MAX_PER_REPOSITORY = 3
INSTALLED = (".venv", "venv", "node_modules")
DOWNLOADS = (
    *(".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".npm/_cacache", ".cache/node/corepack"),
    *(".cargo/registry", ".cargo/git/db", "go/pkg/mod", ".cache/ms-playwright", ".cache/puppeteer"),
)
"""The download caches in the home folder. They suit any commit, as their keys name what was fetched."""
MANIFEST = re.compile(
    r"""(?x) (^|/) (
      init(\.overnight)?\.sh | pyproject\.toml | setup\.(py|cfg) | Pipfile | uv\.toml | poetry\.toml
    | [^/]*(requirements|constraints)[^/]*\.(txt|in) | requirements/.*
    | environment\.ya?ml | pylock[^/]*\.toml
    | package\.json | package-lock\.json | npm-shrinkwrap\.json | pnpm-[^/]*\.yaml | \.npmrc | \.yarnrc[^/]*
    | [^/]*\.lockb? | Cargo\.toml | rust-toolchain[^/]* | go\.(mod|sum|work) | Gemfile | composer\.json
    | \.(python|node|ruby)-version | \.nvmrc | \.tool-versions | (\.?venv|node_modules)(/.*)?
    ) $""",
    re.DOTALL,
)
DOCUMENT = re.compile(r"(^|/)((README|LICEN[CS]E|COPYING|NOTICE|AUTHORS)(\.(md|rst|txt))?|\.gitignore)$")
"""Packaging tools read these files, but they hold no code."""
Contents = dict[str, list[str]]
"""Maps a folder of a working directory, such as `home` or `repo/.venv`, to its paths, parents first."""


@dataclass(frozen=True)
class CachedEnvironment:
    """One entry of the cache. With its defaults it is the empty environment."""

    path: Path = Path()
    id: str = ""
    folders: Contents = field(default_factory=lambda: {"home": []})
    modes: dict[str, int] = field(default_factory=dict)
    """The permissions of folders that have unusual ones. PostgreSQL, for one, insists on its own."""

    @property
    def installed(self) -> set[str]:
        """The folders that it puts in the checkout."""
        return {folder.removeprefix("repo/") for folder in self.folders if folder != "home"}

    def only_downloads(self) -> "CachedEnvironment":
        return replace(self, folders={"home": _only_downloads(self.folders["home"])})

    def copy_to(self, workdir: Path, tracked: files.StatCache) -> None:
        """Make the folders of a working directory equal to these. Its checkout must have been reset."""
        state_file = workdir / "environment"
        try:
            last_id, last_copied = marshal.loads(state_file.read_bytes())
        except (OSError, EOFError, ValueError, TypeError):
            last_id, last_copied = None, {}
        copied = {}
        for folder, paths in self.folders.items():
            # This commit may lack the folder above an installed one, or have a link in its place.
            above = files.parents([folder.removeprefix("repo/")])
            if any(tracked.get(parent) != files.FOLDER for parent in above):
                continue
            known = last_copied.get(folder, {}) if last_id == self.id else {}
            copied[folder] = _mirror(f"{self.path}/{folder}", f"{workdir}/{folder}", paths, known)
            for path, mode in self.modes.items():
                if path.startswith(f"{folder}/") and path.removeprefix(f"{folder}/") in copied[folder]:
                    os.chmod(workdir / path, mode)
        if (self.id, copied) != (last_id, last_copied):
            state_file.write_bytes(marshal.dumps((self.id, copied)))


def _mirror(source: str, target: str, paths: list[str], known: files.StatCache) -> files.StatCache:
    """Make `target` hold these paths of `source`. Files that still match `known` are not copied again."""
    if not files.is_folder(target):
        files.remove(target)
        os.mkdir(target)
    stat_cache = {path: known[path] for path in paths if path in known}
    scan = files.scan(target, stat_cache, reset=True)
    for path in scan.changed + scan.unknown:
        files.remove(f"{target}/{path}")
    for path in scan.changed + scan.missing:
        del stat_cache[path]
    wanted = [path for path in paths if path not in stat_cache]
    for path in wanted:
        if stat.S_ISDIR(os.lstat(f"{source}/{path}").st_mode):
            os.mkdir(f"{target}/{path}", 0o755)
        else:
            shutil.copy2(f"{source}/{path}", f"{target}/{path}", follow_symlinks=False)
    return stat_cache | files.fingerprints(target, wanted)


class EnvironmentCache:
    """The cached environments of one repository."""

    def __init__(self, git: Git, cache: RepositoryCache, limit_bytes: float) -> None:
        self._git, self._cache, self._limit = git, cache, limit_bytes
        self._failed: set[str] = set()
        """The commits whose `init.sh` failed. They are not built again."""
        self._manifests = lru_cache(maxsize=64)(self._read_manifests)

    @asynccontextmanager
    async def use(
        self, commit: str, landed: str | None, identity: str, build: Callable[[str, Path], Awaitable[None]]
    ) -> AsyncIterator[CachedEnvironment]:
        """Yield the environment of `landed`, or as much of it as suits `commit`. It is not evicted meanwhile.

        `identity` is the backend's. If the environment is missing, `build` is called with `landed` and the
        path to `store` it at.
        """
        if not landed or not self._limit:
            yield CachedEnvironment()
            return
        manifests = await blocking(self._manifests, landed)
        changes = await blocking(self._git.changes, landed, commit)
        same_manifests = not any(map(MANIFEST.search, changes))
        can_build = manifests != "" and same_manifests
        path = self._cache.path / f"env-{hashlib.sha256(os.fsencode(identity + manifests)).hexdigest()[:16]}"
        # Readers share the lock, and the one who builds has it alone.
        while True:
            if held := lock(path, shared=True):
                with held:
                    if found := self._load(path):
                        # Installed folders would keep a dependency that this commit has dropped.
                        yield found if same_manifests else found.only_downloads()
                        return
                    if not can_build or landed in self._failed:
                        yield CachedEnvironment()
                        return
            if can_build and (held := lock(path)):
                with held:
                    if not self._load(path):
                        await build(landed, path)
                    if not self._load(path):
                        self._failed.add(landed)
            else:
                await asyncio.sleep(0.02)

    def store(self, workdir: Path, folders: Contents, path: Path) -> None:
        """Move a stopped sandbox's folders into the cache, and make room for them."""
        paths = (f"{folder}/{name}" for folder, names in folders.items() for name in names)
        statuses = {name: os.lstat(workdir / name) for name in paths}
        size = sum(status.st_size for status in statuses.values())
        modes = {name: stat.S_IMODE(s.st_mode) for name, s in statuses.items() if stat.S_ISDIR(s.st_mode)}
        modes = {name: mode for name, mode in modes.items() if mode != 0o755}
        if size > self._limit:
            size, folders = 0, {"home": []}
        files.empty(path)
        for folder, names in folders.items():
            for name in set(files.walk(f"{workdir}/{folder}")).difference(names):
                # A link is among `names`, or was not followed, so this stays inside the folder.
                files.remove(f"{workdir}/{folder}/{name}")
            (path / folder).parent.mkdir(parents=True, exist_ok=True)
            (workdir / folder).rename(path / folder)
        (path / "size").write_text(str(size))
        (path / "contents").write_bytes(marshal.dumps((uuid.uuid4().hex, folders, modes)))
        self._evict()

    def _evict(self) -> None:
        """Remove the least recently used environments of all repositories, until the limits are met."""
        total = own = 0
        with suppress(OSError, ValueError):  # Another process may be evicting too.
            for size_file in sorted(
                self._cache.root.glob("*/env-*/size"), key=os.path.getmtime, reverse=True
            ):
                size, is_own = int(size_file.read_text()), size_file.parent.parent == self._cache.path
                unwanted = total + size > self._limit or (is_own and own >= MAX_PER_REPOSITORY)
                if unwanted and (held := lock(size_file.parent)):
                    with held:
                        delete_folder(size_file.parent)
                else:
                    total += size
                    if is_own:
                        own += 1

    def _load(self, path: Path) -> CachedEnvironment | None:
        try:
            os.utime(path / "size")
            return CachedEnvironment(path, *marshal.loads((path / "contents").read_bytes()))
        except (OSError, EOFError, ValueError, TypeError):
            return None

    def _read_manifests(self, commit: str) -> str:
        """Return a text that identifies this commit's manifests. It is empty if there is no setup script."""
        tracked = self._git.files(commit)
        if not any(name in tracked for name in SETUP_SCRIPTS):
            return ""
        return repr([(path, *tracked[path]) for path in filter(MANIFEST.search, tracked)])


async def capture_dependencies(
    sandbox: GuestSandbox, checkout: Checkout, *, portable: bool
) -> Contents | None:
    """Run `init.sh`, and return those of its results that may be cached. Return None if it fails.

    Installed folders hold their own path. So they are cached only if they are `portable`, which means that
    every sandbox has its checkout at the same path.
    """
    times = await blocking(_reset_access_times, checkout)
    if not (await sandbox.setup()).ok:
        return None
    workdir = Path(checkout.root).parent
    installed, others = await blocking(_new_paths, checkout)
    cacheable = portable and await blocking(_holds_no_project_code, checkout, times, installed)
    if cacheable and others:
        # With `[ -d .venv ] || { ...; make; }`, a cached .venv would mean that the rest is never made.
        # So the script must show that it makes the rest again.
        await blocking(_remove, checkout.root, others)
        cacheable = (
            (await sandbox.setup()).ok
            and await blocking(_new_paths, checkout) == (installed, others)
            and await blocking(_holds_no_project_code, checkout, times, installed)
        )
    # Looking for changed files comes last, because it reads them and so updates their access times.
    if cacheable and not await sandbox.changed():
        folders = ["home", *(f"repo/{path}" for path in sorted(installed))]
        return {folder: await blocking(_copyable_paths, f"{workdir}/{folder}") for folder in folders}
    return {"home": _only_downloads(await blocking(_copyable_paths, f"{workdir}/home"))}


def _only_downloads(paths: list[str]) -> list[str]:
    """Return those paths of a home folder that belong to download caches."""
    above, below = files.parents(DOWNLOADS), tuple(f"{folder}/" for folder in DOWNLOADS)
    return [path for path in paths if path in above or f"{path}/".startswith(below)]


def _times(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_atime_ns, status.st_ctime_ns


def _reset_access_times(checkout: Checkout) -> dict[str, tuple[int, int] | None]:
    """Make sure that the next read of each tracked file shows, and return the times of those files."""
    paths = list(filter(checkout.is_tracked_file, checkout.stat_cache))
    paths = [path for path in paths if not os.path.islink(f"{checkout.root}/{path}")]
    paths.append(".git")  # Whoever runs git reads this file, and may then read any code.
    for path in paths:
        status = os.lstat(f"{checkout.root}/{path}")
        # Setting the access time also updates ctime, so the next reset writes the file again. That is
        # avoided where Linux records the read anyway, as it does for the first read after a write.
        # Manifests are always written again, because uv keys its cached builds by their ctime.
        unread = sys.platform == "linux" and status.st_atime_ns <= status.st_mtime_ns
        if not unread or path == ".git" or MANIFEST.search(path):
            os.utime(f"{checkout.root}/{path}", (0, status.st_mtime))
    return {path: _times(f"{checkout.root}/{path}") for path in paths}


def _holds_no_project_code(
    checkout: Checkout, before: dict[str, tuple[int, int] | None], installed: set[str]
) -> bool:
    """Tell whether `init.sh` read only manifests and documents, and installed no copy of the project."""
    used = {path for path, times in before.items() if _times(f"{checkout.root}/{path}") != times}
    # Bash read init.sh. If that doesn't show, this file system keeps no access times.
    if used.isdisjoint(SETUP_SCRIPTS) or not all(
        MANIFEST.search(path) or DOCUMENT.search(path) for path in used
    ):
        return False
    # `pip install .` reads no code while there is none, but its copy of the project would stay empty.
    for folder in installed:
        for record in Path(checkout.root, folder).glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            text = record.read_bytes() if record.is_file() else b""
            if b"dir_info" in text and b"editable" not in text:
                return False
    return True


def _new_paths(checkout: Checkout) -> tuple[set[str], set[str]]:
    """Return the installed folders, and the other paths that are new in the checkout."""
    new = set(files.scan(checkout.root, checkout.stat_cache, {".git"}).unknown)
    named = (path for path in new if path.rpartition("/")[2] in INSTALLED)
    installed = {path for path in named if files.is_folder(f"{checkout.root}/{path}")}
    return installed, {path for path in new - installed if not path.endswith((".egg-info", "__pycache__"))}


def _remove(root: str, paths: set[str]) -> None:
    for path in paths:
        files.remove(f"{root}/{path}")


def _copyable_paths(folder: str) -> list[str]:
    def can_be_copied(path: str) -> bool:
        return (
            os.path.islink(path) or os.path.isdir(path) or (os.path.isfile(path) and os.access(path, os.R_OK))
        )

    return [path for path in files.walk(folder) if can_be_copied(f"{folder}/{path}")]
