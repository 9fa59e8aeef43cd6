"""The host's toolchains: what a sandbox must see of them for the host's PATH to work, and no more."""

import glob
import os
import re
import shutil
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

PYTHON = os.path.realpath(sys._base_executable)  # type: ignore[attr-defined]
"""The interpreter that runs the guest. A venv's own may be a copy, which does not run without that venv."""
SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/nix/store/", "/gnu/store/", "/etc/alternatives/")
"""These folders are always visible."""
TOOLCHAIN_MARKERS = (
    *("pyvenv.cfg", "conda-meta", "shims", "lib/python3*/os.py", "lib/pypy3*", "lib/node_modules"),
    *("lib/rustlib", "lib/ruby", "lib/modules", "pkg/tool", "Cellar", "share/postgresql", "lib/maven-core*"),
)
"""One of these, beside a folder on PATH, shows that its parent is a toolchain's own folder."""
TOOLCHAIN_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg", "conda-meta"),
    *("compiler_compat", "*-linux-gnu", "shims", "versions", "version", "installs", "plugins", "pyenv.d"),
    *("rbenv.d", "pkg", "src", "go", "go.env", "VERSION", "conf", "boot", "release", "Cellar", "opt"),
)
"""Only these parts of such a folder are shown. Credentials lie beside them, as in etc/npmrc or .condarc."""
PASSED_VARIABLES = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "GOROOT", "JAVA_HOME")


class Toolchains:
    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout.resolve()
        self._home = home = Path.home().resolve()
        data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
        uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
        # uv looks for its own Pythons in the home folder, which a sandbox doesn't share, and then on PATH.
        listed = [*map(Path, os.get_exec_path()), *sorted(uv.glob("*/bin"))]
        self._path = [path for path in dict.fromkeys(listed) if path.is_absolute() and self._may_show(path)]
        self.variables = {name: os.environ[name] for name in PASSED_VARIABLES if name in os.environ}
        self.variables["PATH"] = os.pathsep.join(map(str, self._path))
        # Toolchains from environment modules or from GitHub's setup-python find their libraries this way.
        libraries = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
        self._libraries = [path for path in libraries if path.is_absolute() and self._may_show(path)]
        if self._libraries:
            self.variables["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, self._libraries))
        rustups = [os.environ.get("RUSTUP_HOME"), home / ".rustup"]
        rustups += [path.parent.with_name(".rustup") for path in self._path if path.parent.name == ".cargo"]
        if rustup := next((path for path in rustups if path and os.path.isdir(path)), None):
            self.variables["RUSTUP_HOME"] = str(rustup)

    @property
    def identity(self) -> str:
        """A text that changes with PATH, and when an interpreter on it is replaced or pyenv is switched."""
        found = [shutil.which(name, path=self.variables["PATH"]) for name in ("python3", "node", "ruby")]
        found += [f"{path.parent}/version" for path in self._path if path.name == "shims"]
        times = [(path, os.stat(path).st_mtime) for path in found if path and os.path.exists(path)]
        return repr([self.variables, times])

    def _may_show(self, path: Path) -> bool:
        """Refuse the user's checkout, paths in it, and any folder that holds it or the home folder."""
        real = Path(os.path.realpath(path))
        if self._checkout.is_relative_to(real) or self._home.is_relative_to(real):
            return False
        return not real.is_relative_to(self._checkout) or self._home.is_relative_to(self._checkout)

    @cached_property
    def paths(self) -> list[str]:
        """The files and folders to mount read-only, each at its own path."""
        shown = {*self._python(), *self._libraries}
        if "RUSTUP_HOME" in self.variables:
            shown.add(Path(self.variables["RUSTUP_HOME"]))
        folders = [*self._path, *(Path(os.path.realpath(path)) for path in self._path)]
        folders = list(dict.fromkeys(folders))
        # The list grows as links and venvs lead to the folders of other toolchains.
        for folder in folders:
            if not os.path.isdir(folder) or (_is_system(folder) and folder != Path("/usr/local/bin")):
                continue
            targets = _link_targets(folder)
            shown |= set(filter(self._may_show, [folder, *self._parts(folder.parent), *targets]))
            more = [target.parent for target in targets if self._parts(target.parent.parent)]
            with suppress(OSError):
                config = (folder.parent / "pyvenv.cfg").read_text(errors="replace")
                more += map(Path, re.findall(r"(?m)^home *= *(/.*?)\s*$", config))
            more.append(folder.resolve())
            folders += [path for path in dict.fromkeys(more) if path not in folders and self._may_show(path)]
        outermost = (path for path in shown if shown.isdisjoint(path.parents))
        return sorted(str(path) for path in outermost if os.path.exists(path) and not _is_system(path))

    def _python(self) -> list[Path]:
        """Return the guest's interpreter with its libraries, whether or not it is on PATH."""
        prefixes = (sys.base_prefix, sys.base_exec_prefix)
        folders = [Path(prefix, name) for prefix in prefixes for name in ("lib", sys.platlibdir)]
        # Homebrew keeps the loader and each library in a package of its own.
        cellars = [folder for folder in Path(PYTHON).parents if folder.name == "Cellar"]
        brewed = [part for cellar in cellars for part in self._parts(cellar.parent)]
        return [Path(PYTHON), *folders, *(folder.resolve() for folder in folders), *brewed]

    def _parts(self, prefix: Path) -> list[Path]:
        """Return what to show of this folder. That is nothing unless it is a toolchain's own."""
        if _is_system(prefix) or not self._may_show(prefix):
            return []
        if prefix.name == ".local":  # Its `share` holds keyrings and much else.
            return [prefix / "lib"] if any(glob.iglob("lib/node_modules", root_dir=prefix)) else []
        if not any(glob.glob(marker, root_dir=prefix) for marker in TOOLCHAIN_MARKERS):
            return []
        return [prefix / name for part in TOOLCHAIN_PARTS for name in glob.glob(part, root_dir=prefix)]


def _is_system(path: Path) -> bool:
    return f"{path}/".startswith(SYSTEM)


def _link_targets(folder: Path) -> list[Path]:
    """Return the programs elsewhere that this folder's links lead to, with each step on the way."""
    targets = []
    with suppress(OSError):
        for path in [Path(entry) for entry in os.scandir(folder) if entry.is_symlink() and entry.is_file()]:
            while os.access(path, os.X_OK) and path.is_symlink():
                path = Path(os.path.normpath(path.parent / path.readlink()))
                if not path.is_relative_to(folder.parent / "lib") and path.parent != folder:
                    targets.append(path)
    return targets
