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
from sandbox.backends.base import HiddenFolders, bind_mounts, guest_command, spawn
from sandbox.backends.toolchains import PYTHON, Toolchains
from sandbox.connection import GuestProcess
from sandbox.options import SandboxOptions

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


def _base_command() -> list[str]:
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--hostname", "sandbox"]
    arguments += ["--uid", str(USER), "--gid", str(GROUP), "--cap-drop", "ALL"]
    arguments += ["--die-with-parent", "--new-session", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for path in filter(os.path.exists, SYSTEM):
        arguments += (
            ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
        )
    return arguments


def obstacle() -> str | None:
    """Return why bubblewrap cannot confine commands on this machine, or None if it can."""
    if not shutil.which("bwrap"):
        return f"bubblewrap is not installed. On Linux, run {INSTALL}."
    try:
        command = [*_base_command(), "/bin/sh", "-c", ":"]
        tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run ({error}). Reinstall it: {INSTALL}."
    if tried.returncode:
        return f"bubblewrap can't confine here ({decode(tried.stderr).strip()}). {_namespace_advice()}"
    return None


def _namespace_advice() -> str:
    """Return the commands that let bubblewrap make a user namespace."""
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
        self._options, self._hidden = options, HiddenFolders(options.hide)
        self._checkout = checkout.resolve()
        self._toolchains = Toolchains(checkout)
        self.variables, self.identity = self._toolchains.variables, self._toolchains.identity

    @cached_property
    def _host_mounts(self) -> dict[str, str]:
        etc = [path for name in ETC for path in glob.glob(f"/etc/{name}") if os.path.exists(path)]
        return {path: path for path in [*etc, *self._toolchains.paths]}

    async def prepare(self) -> None:
        """The kernel removes a dead sandbox's processes and mounts, so nothing is ever left."""

    async def start(
        self, workdir: Path, paths: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> GuestProcess:
        arguments = _base_command()
        # These may lie under /usr, as in /usr/src/app.
        for private in (self._checkout, Path.home().resolve()):
            if private.is_relative_to("/usr") and private.is_dir():
                arguments += ["--tmpfs", str(private)]
        system = (path for path in SYSTEM if os.path.isdir(path) and not os.path.islink(path))
        shown = self._hidden.mask({**self._host_mounts, **mounts}, workdir / "empty", system)
        for source, inside, writable in bind_mounts(workdir, paths, shown, USER, GROUP):
            arguments += ["--bind" if writable else "--ro-bind", source, inside]
        arguments += ["--tmpfs", paths["control"], "--remount-ro", "/proc", "--remount-ro", "/"]
        guest = guest_command(PYTHON, "/sandbox", paths, self._options.memory_gb)
        return await spawn([*arguments, *guest, str(self._options.processes)], variables, workdir)
