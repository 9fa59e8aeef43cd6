"""Confinement by Linux namespaces, with the host's own toolchains."""

import glob
import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from repository.git import decode
from sandbox.backend import binds, guest_command, spawn
from sandbox.channel import Line
from sandbox.hiding import Hidden
from sandbox.options import SandboxOptions
from sandbox.toolchains import PYTHON, Toolchains

INSTALL = "`sudo apt install bubblewrap` (Fedora: `sudo dnf install bubblewrap`)"
SYSCTL = Path("/proc/sys")
NAMESPACE_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
APPARMOR = """\
It needs user namespaces. On Ubuntu 24.04, AppArmor forbids them until /usr/bin/bwrap has its profile:
  sudo apt install bubblewrap apparmor-profiles
  sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
Most containers forbid them too. In that case, run Overnight outside the container."""
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
ETC = (
    *("alternatives", "ld.so.cache", "nsswitch.conf", "os-release", "localtime", "mime.types", "protocols"),
    *("services", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/tls/cert.pem"),
    *("pki/ca-trust", "ca-certificates", "crypto-policies", "fonts", "chromium", "chromium.d", "java*"),
    *("maven/m2.conf", "maven/logging", "php", "R"),
)
"""What programs need of /etc. The rest stays out, as it holds secrets."""
# Root gets another number inside, because PostgreSQL and Chromium refuse to run as root.
USER, GROUP = os.getuid() or 1000, os.getgid() or 1000


def _confinement() -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--hostname", "sandbox"]
    words += ["--uid", str(USER), "--gid", str(GROUP), "--cap-drop", "ALL"]
    words += ["--die-with-parent", "--new-session", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for path in filter(os.path.exists, SYSTEM):
        words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    return words


def obstacle() -> str | None:
    """Why bubblewrap can't confine here, if it can't."""
    if not shutil.which("bwrap"):
        return f"bubblewrap is not installed. On Linux, run {INSTALL}."
    try:
        command = [*_confinement(), "/bin/sh", "-c", ":"]
        tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run ({error}). Reinstall it: {INSTALL}."
    if tried.returncode:
        return f"bubblewrap can't confine here ({decode(tried.stderr).strip()}). {_allow_namespaces()}"
    return None


def _allow_namespaces() -> str:
    """The commands that let bubblewrap make a user namespace."""
    for name, value in NAMESPACE_SWITCHES.items():
        with suppress(OSError):
            if (SYSCTL / name.replace(".", "/")).read_text().strip() == "0":
                return (
                    "User namespaces are turned off. Turn them on:\n"
                    f"  echo {name}={value} | sudo tee -a /etc/sysctl.d/60-user-namespaces.conf\n"
                    "  sudo sysctl --system"
                )
    return APPARMOR


class Bubblewrap:
    confined = True

    def __init__(self, checkout: Path, options: SandboxOptions) -> None:
        self._options, self._hidden = options, Hidden(options.hide)
        self._checkout = checkout.resolve()
        self._toolchains = Toolchains(checkout)
        self.variables, self.identity = self._toolchains.variables, self._toolchains.identity

    @cached_property
    def _host(self) -> dict[str, str]:
        etc = [path for name in ETC for path in glob.glob(f"/etc/{name}") if os.path.exists(path)]
        return {path: path for path in [*etc, *self._toolchains.paths]}

    async def enter(self) -> None:
        """The kernel removes a dead sandbox's processes and mounts, so nothing is ever left."""

    async def start(
        self, slot: Path, places: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> Line:
        words = _confinement()
        # These may lie under /usr, as in /usr/src/app.
        for private in (self._checkout, Path.home().resolve()):
            if private.is_relative_to("/usr") and private.is_dir():
                words += ["--tmpfs", str(private)]
        system = (path for path in SYSTEM if os.path.isdir(path) and not os.path.islink(path))
        shown = self._hidden.masked({**self._host, **mounts}, slot / "empty", system)
        for source, inside, writable in binds(slot, places, shown, USER, GROUP):
            words += ["--bind" if writable else "--ro-bind", source, inside]
        words += ["--tmpfs", places["control"], "--remount-ro", "/proc", "--remount-ro", "/"]
        guest = guest_command(PYTHON, "/sandbox", places, self._options.memory_gb)
        return await spawn([*words, *guest, str(self._options.processes)], variables, slot)
