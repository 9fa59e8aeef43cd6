"""What backends have in common. A backend only starts a guest; all else is the same for each of them."""

import asyncio
import os
import shutil
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from repository.errors import BadInput, InfrastructureError
from repository.git import decode
from sandbox.connection import GuestProcess
from sandbox.guest import main as guest
from sandbox.workdirs import WRITABLE

GUEST_FOLDER = Path(guest.__file__).parent
"""Importing the guest here compiles its bytecode, which it could not write from inside a sandbox."""
CONFINED_PATHS = {
    "repo": "/sandbox/repo",
    "home": "/sandbox/home",
    "tmp": "/tmp",
    "scratch": "/sandbox/scratch",
    "logs": "/sandbox/logs",
    "meta": "/sandbox/meta",
    "control": "/sandbox/control",
}
"""Where a confined sandbox sees each folder of its working directory. Environments hold these paths."""
FRESH_CLONE_PATHS = CONFINED_PATHS | {"repo": "/sandbox/fresh/clone"}
"""The same for a sandbox that stands for a fresh clone. Code that names the usual path fails there."""
OOM_SCORE = 500
"""If the whole machine runs out of memory, Linux kills a sandbox's process before the user's programs."""
SET_OOM_SCORE = f'{{ echo {OOM_SCORE} >/proc/self/oom_score_adj; }} 2>/dev/null; exec "$@"'


class SandboxBackend(Protocol):
    confined: bool
    """False if commands have the user's own rights, paths and network."""

    async def prepare(self) -> None:
        """Get ready, and remove what dead runs left."""

    @property
    def variables(self) -> Mapping[str, str]:
        """PATH, and what else the toolchains need."""

    @property
    def identity(self) -> str:
        """A text that changes when an environment that was built on this backend may no longer work."""

    async def start(
        self, workdir: Path, paths: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> GuestProcess:
        """Start a guest with these environment variables.

        `paths` maps each folder of the working directory to its path inside the sandbox.
        `mounts` maps a path inside the sandbox to the host's path that is shown there, read-only.
        """


def guest_command(python: str, folder: str, paths: Mapping[str, str], memory_gb: float) -> list[str]:
    """Return the command that starts the guest package which lies in `folder`."""
    code = "import sys; sys.path.append(sys.argv[1]); from guest.main import main; main()"
    folders = [paths[name] for name in ("repo", "logs", "control")]
    return [python, "-ISBc", code, folder, *folders, str(int(memory_gb * 2**30))]


def bind_mounts(
    workdir: Path, paths: Mapping[str, str], mounts: Mapping[str, str], user: int, group: int
) -> list[tuple[str, str, bool]]:
    """Return the host's path, the path inside and whether it is writable, for each mount of a sandbox."""
    # Programs such as PostgreSQL want their user to have a name.
    identities = {
        "passwd": f"agent:x:{user}:{group}::{CONFINED_PATHS['home']}:/bin/bash\n",
        "group": f"agent:x:{group}:\n",
        "hosts": "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
    }
    for name, text in identities.items():
        (workdir / name).write_text(text)
    for inside, source in mounts.items():
        # Docker would make these as root, and then the user could not empty the folder.
        if inside.startswith("/tmp/"):
            point = workdir / inside[1:]
            (point if os.path.isdir(source) else point.parent).mkdir(parents=True, exist_ok=True)
    readable = {
        CONFINED_PATHS["meta"]: str(workdir / "meta"),
        "/sandbox/guest": str(GUEST_FOLDER),
        **{f"/etc/{name}": str(workdir / name) for name in identities},
        **mounts,
    }
    return [(str(workdir / name), paths[name], True) for name in WRITABLE] + [
        (readable[inside], inside, False) for inside in sorted(readable)
    ]


async def spawn(command: Sequence[str], variables: Mapping[str, str], workdir: Path) -> GuestProcess:
    """Start a guest from the event loop's thread, because bubblewrap dies with the thread that starts it."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
    with theirs, (workdir / "errors").open("wb") as errors:
        try:
            process = await asyncio.create_subprocess_exec(
                *(shutil.which("bash") or "bash", "--norc", "-c", SET_OOM_SCORE, "bash"),
                *command,
                cwd="/",
                env=variables,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            writer.close()
            raise InfrastructureError(f"The sandbox did not start: {error}") from error

    async def stop() -> str:
        try:
            await asyncio.wait_for(process.wait(), 10)
        except TimeoutError:
            process.kill()
            await process.wait()
        with suppress(FileNotFoundError), (workdir / "errors").open("rb") as errors:
            return decode(errors.read(4000)).strip()
        return ""

    return GuestProcess(reader, writer, stop)


class HiddenFolders:
    """The setting `hide`: folders that no sandbox can read, whatever else it is shown."""

    def __init__(self, names: Iterable[str]) -> None:
        real = {Path(os.path.realpath(os.path.expanduser(name))) for name in names}
        if files := sorted(path for path in real if path.is_file()):
            raise BadInput(f"`hide` names {files[0]}, which is a file. Name its folder.")
        self._folders = [path for path in real if real.isdisjoint(path.parents)]

    def mask(self, mounts: Mapping[str, str], empty: Path, system: Iterable[str] = ()) -> dict[str, str]:
        """Drop the mounts that come from a hidden folder, and mount `empty` wherever one would still show.

        `system` has the folders that the backend mounts by itself, each at its own path.
        """
        hidden = [folder for folder in self._folders if folder.is_dir()]
        if not hidden:
            return dict(mounts)
        empty.mkdir(exist_ok=True)
        shown, covers = dict(mounts), set()
        for inside, source in ({path: path for path in system} | shown).items():
            real = Path(os.path.realpath(source))
            if inside.startswith("/sandbox/"):  # These are Overnight's own, such as the history.
                continue
            if any(map(real.is_relative_to, hidden)):
                shown.pop(inside, None)
                if inside not in mounts:
                    covers.add(Path(inside))
            else:
                covers |= {inside / path.relative_to(real) for path in hidden if path.is_relative_to(real)}
        return shown | {str(place): str(empty) for place in covers}
