"""Running the host's git safely on files that an agent wrote.

It works from a git folder of its own, with no user config. So no filter is defined, and no attribute can run
a program. It is told which files to look at, so it never meets a nested repository.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from repository.errors import InfrastructureError
from repository.git import Git, decode

ALWAYS_IGNORED = ("__pycache__", ".pytest_cache", ".venv", "node_modules")
"""These are never committed unless they are tracked already, even if the project does not ignore them."""


def make_git_folder(folder: Path, commit: str) -> None:
    for name in ("info", "refs", "objects/info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "HEAD").write_text(commit + "\n")
    (folder / "info/exclude").write_text("\n".join(ALWAYS_IGNORED) + "\n")
    (folder / "config").write_text(
        "[core]\nrepositoryformatversion = 1\nexcludesFile = /dev/null\nattributesFile = /dev/null\n"
        f"[extensions]\nobjectformat = {hash_name(commit)}\n[include]\npath = conversion\n"
    )


def conversion_settings(repository: Git, folder: Path) -> dict[str, bytes]:
    """Return the files, by path, that make this git folder convert content as the user's clone does.

    `core.autocrlf` applies only to what is stored. On checkout it would give shell scripts CRLF, so that
    a preference of one machine decided whether tests pass.
    """
    sources = {
        "info/attributes": repository.common / "info/attributes",
        "attributes": repository.user_attributes,
    }
    settings = {name: path.read_bytes() if path.is_file() else b"" for name, path in sources.items()}
    autocrlf = b"input" if repository.autocrlf else b"false"
    attributes = os.fsencode(folder / "attributes").replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return settings | {
        "conversion": b'[core]\nautocrlf = %b\nattributesFile = "%b"\n' % (autocrlf, attributes)
    }


class PrivateGit:
    def __init__(self, repository: Git, root: Path, private: Path) -> None:
        self._git = Git(root, private)
        self._env = {
            "GIT_DIR": str(private),
            "GIT_WORK_TREE": str(root),
            "GIT_OBJECT_DIRECTORY": str(repository.common / "objects"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_CONFIG_PARAMETERS": "",
            **{f"GIT_{kind}_PATHSPECS": "0" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")},
        }

    def ignored(self, paths: Iterable[str]) -> set[str]:
        # "./" keeps a leading colon from being read as pathspec magic.
        request = nul_terminated(f"./{path}" for path in paths)
        done = self._git.attempt("check-ignore", "--no-index", "-z", "--stdin", input=request, env=self._env)
        if done.returncode > 1:
            raise InfrastructureError(f"git check-ignore failed: {decode(done.stderr).strip()}")
        return {path[2:] for path in os.fsdecode(done.stdout).split("\0")}

    def run(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        return self._git.output(*args, input=input, env={**self._env, **env})

    def fields(self, *args: str) -> list[str]:
        return os.fsdecode(self.run(*args)).split("\0")[:-1]


def hash_name(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def nul_terminated(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(path + "\0" for path in paths))
