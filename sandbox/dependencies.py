"""Running `init.sh` once, and telling which of its results are dependencies and nothing else.

What `init.sh` never read can't be in what it made. So installed folders are cached only if the files that
it read, as their access times show, were manifests. Otherwise only the download caches are.
"""

import os
import re
import sys
from pathlib import Path

from repository.threads import blocking
from sandbox import files
from sandbox.box import SCRIPTS, Box
from sandbox.checkout import Checkout

INSTALLED = (".venv", "venv", "node_modules")
DOWNLOADS = (
    *(".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".npm/_cacache", ".cache/node/corepack"),
    *(".cargo/registry", ".cargo/git/db", "go/pkg/mod", ".cache/ms-playwright", ".cache/puppeteer"),
)
"""In the home folder. They are keyed by what they fetched."""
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
PROSE = re.compile(r"(^|/)((README|LICEN[CS]E|COPYING|NOTICE|AUTHORS)(\.(md|rst|txt))?|\.gitignore)$")
"""Packaging tools read these, and they are no code."""


async def capture_dependencies(
    box: Box, checkout: Checkout, *, portable: bool
) -> dict[str, list[str]] | None:
    """By folder of the slot, the paths in it to cache. None if `init.sh` failed.

    Installed folders hold their own path, so they are cached only if that is `portable` between slots.
    """
    before = await blocking(_forget_reads, checkout)
    if not (await box.setup()).ok:
        return None
    slot = Path(checkout.root).parent
    installed, others = await blocking(_products, checkout)
    pure = portable and await blocking(_is_pure, checkout, before, installed)
    if pure and others:
        # With `[ -d .venv ] || { ...; make; }`, a cached .venv would mean that the rest is never made.
        await blocking(_remove, checkout.root, others)
        pure = (await box.setup()).ok and (await blocking(_products, checkout)) == (installed, others)
        pure = pure and await blocking(_is_pure, checkout, before, installed)
    pure = pure and not await box.changed()  # Last, because it reads every file.
    folders = ["home", *(f"repo/{path}" for path in sorted(installed) if pure)]
    found = await blocking(lambda: {folder: _contents(f"{slot}/{folder}") for folder in folders})
    return found if pure else {"home": downloads(found["home"])}


def downloads(paths: list[str]) -> list[str]:
    above, below = files.parents(DOWNLOADS), tuple(f"{folder}/" for folder in DOWNLOADS)
    return [path for path in paths if path in above or f"{path}/".startswith(below)]


def _times(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_atime_ns, status.st_ctime_ns


def _forget_reads(checkout: Checkout) -> dict[str, tuple[int, int] | None]:
    paths = [path for path, mark in checkout.marks.items() if mark]
    paths = [path for path in paths if not os.path.islink(f"{checkout.root}/{path}")]
    paths.append(".git")  # Whoever runs git reads this file, and may then read any code.
    for path in paths:
        status = os.lstat(f"{checkout.root}/{path}")
        # Linux notes the first read after a write by itself. Setting the time moves the ctime, so the next
        # reset writes the file anew: slow for all files, but right for manifests, by which uv keys builds.
        unread = sys.platform == "linux" and status.st_atime_ns <= status.st_mtime_ns
        if not unread or path == ".git" or MANIFEST.search(path):
            os.utime(f"{checkout.root}/{path}", (0, status.st_mtime))
    return {path: _times(f"{checkout.root}/{path}") for path in paths}


def _is_pure(checkout: Checkout, before: dict[str, tuple[int, int] | None], installed: set[str]) -> bool:
    used = {path for path, times in before.items() if _times(f"{checkout.root}/{path}") != times}
    # Bash read init.sh. If that doesn't show, this file system keeps no access times.
    if used.isdisjoint(SCRIPTS) or not all(MANIFEST.search(path) or PROSE.search(path) for path in used):
        return False
    # `pip install .` reads no code while there is none, but its copy of the project would stay empty.
    for folder in installed:
        for record in Path(checkout.root, folder).glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            if record.is_file() and b"dir_info" in (text := record.read_bytes()) and b"editable" not in text:
                return False
    return True


def _products(checkout: Checkout) -> tuple[set[str], set[str]]:
    """The installed folders, and what else is new in the checkout."""
    new = set(files.survey(checkout.root, checkout.marks, {".git"}).unknown)
    named = (path for path in new if path.rpartition("/")[2] in INSTALLED)
    installed = {path for path in named if files.is_folder(f"{checkout.root}/{path}")}
    return installed, {path for path in new - installed if not path.endswith((".egg-info", "__pycache__"))}


def _remove(root: str, paths: set[str]) -> None:
    for path in paths:
        files.remove(f"{root}/{path}")


def _contents(folder: str) -> list[str]:
    def can_be_copied(path: str) -> bool:
        return (
            os.path.islink(path) or os.path.isdir(path) or (os.path.isfile(path) and os.access(path, os.R_OK))
        )

    return [path for path in files.walk(folder) if can_be_copied(f"{folder}/{path}")]
