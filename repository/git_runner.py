"""How git is started and how objects are read, through GitPython. Only `repository.git` imports this.

Overnight uses GitPython's command runner and its long-lived `git cat-file`. It does not use the classes
`Repo`, `Commit`, `Head` and `Remote`, which cannot read repositories that use SHA-256 or reftable.
"""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from git import cmd
from git.exc import GitCommandNotFound

from repository.errors import InfrastructureError
from repository.process import kill_group

SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "core.splitIndex=false"),
    # A user's own choices here would change what is read from history, or garble what is written to it.
    *("log.showSignature=false", "log.follow=false", "log.showRoot=true", "grep.patternType=basic"),
    *("i18n.commitEncoding=UTF-8", "i18n.logOutputEncoding=UTF-8", "core.useReplaceRefs=false"),
    "trailer.separators=:",
)
SAFE = tuple(word for setting in SETTINGS for word in ("-c", setting))
# These are set when Overnight is started from a git hook or alias. They point git at another repository.
REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# The process lives all night, so its caches are kept small.
CAT_FILE = (
    *("-c", "core.deltaBaseCacheLimit=16m"),
    *("-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=32m"),
    *("cat-file", "--batch"),
)


class GitObject(NamedTuple):
    id: str
    kind: str
    content: bytes


class GitRunner(cmd.Git):
    """GitPython's runner with Overnight's settings. Several threads may use one at the same time."""

    def __init__(self, root: Path) -> None:
        # The folder is given with `-C`, as GitPython would fall back to the current one if it were gone.
        super().__init__(Path("/"))
        self._root = root.absolute()
        self._reading = threading.Lock()

    def run(
        self, args: Sequence[str], input: bytes, env: Mapping[str, str], timeout: float
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git to its end. After the timeout, it is killed with all that it started."""
        handle = self._start(args, env)
        # The handle would terminate git when it is dropped, as on Ctrl-C, but git has to finish its writing.
        process, handle.proc = handle.proc, None
        assert process
        with process:
            try:
                out, err = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                kill_group(process)
                out, err = b"", b"it gave no answer in %d seconds" % timeout
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def read_objects(self, names: Sequence[str], timeout: float) -> list[GitObject | None]:
        """Return the object for each name, or None if there is none. No name may hold a line break."""
        with self._reading:
            process = self._cat_file()
            watchdog = threading.Timer(timeout, kill_group, [process])
            watchdog.daemon = True
            watchdog.start()
            try:
                return [self._read_object(name, process) for name in names]
            except (EOFError, BrokenPipeError):
                cause = _read_errors(process) or f"it was killed, or gave no answer in {timeout:g} seconds"
                self.clear_cache()
                raise InfrastructureError(f"git cat-file failed: {cause}") from None
            except BaseException:
                # The rest of an answer may still be in the pipe, and would be taken for the next one.
                self.clear_cache()
                raise
            finally:
                watchdog.cancel()

    def _start(self, args: Sequence[str], env: Mapping[str, str]) -> "cmd.Git.AutoInterrupt":
        """Start git in a session of its own.

        There it has no terminal to prompt on. If a signal ends Overnight, git finishes and frees its locks.
        """
        if not self._root.is_dir():
            raise InfrastructureError(f"git did not start: there is no folder {self._root}")
        command = ["git", "-C", str(self._root), *SAFE, *args]
        # GitPython can add variables to the environment, but cannot remove any.
        if inherited := [name for name in REDIRECTS if name in os.environ and name not in env]:
            command = ["env", *(f"-u{name}" for name in inherited), *command]
        try:
            return self.execute(
                command,
                istream=subprocess.PIPE,
                as_process=True,
                env={"GIT_TERMINAL_PROMPT": "0", **env},
                start_new_session=True,
            )
        except (GitCommandNotFound, OSError) as error:
            raise InfrastructureError(f"git did not start: {error.__cause__ or error}") from error

    def _cat_file(self) -> "subprocess.Popen[bytes]":
        """Return the process that GitPython reads objects from, and start it if it is not running.

        It ends when its input is closed, which also happens if Overnight is killed.
        """
        if self.cat_file_all is None or self.cat_file_all.poll() is not None:
            self.cat_file_all = self._start(CAT_FILE, {})
            os.set_blocking(self.cat_file_all.stderr.fileno(), False)
        process: subprocess.Popen[bytes] | None = self.cat_file_all.proc
        assert process
        return process

    def _read_object(self, name: str, process: "subprocess.Popen[bytes]") -> GitObject | None:
        try:
            id, kind, size, content = self.get_object_data(name)
        except KeyError:
            found = None
        else:
            if len(content) != size:
                raise EOFError
            found = GitObject(id, kind, content)
        _read_errors(process)  # Warnings would otherwise fill the pipe, and git would wait.
        return found

    def _prepare_ref(self, ref: object) -> bytes:
        """GitPython's own version fails on a file name that is not UTF-8."""
        return os.fsencode(f"{ref}\n")

    def _parse_object_header(self, header_line: str | bytes) -> tuple[str, str, int]:
        """GitPython's own version refuses SHA-256, and can't tell a missing object from a dead git."""
        if not header_line:
            raise EOFError
        *words, size = os.fsdecode(header_line).split()
        if not size.isdigit():
            raise KeyError(header_line)
        id, kind = words
        return id, kind, int(size)


def _read_errors(process: "subprocess.Popen[bytes]") -> str:
    """Return what the process has written to stderr since the last call, without waiting."""
    assert process.stderr
    return (process.stderr.read() or b"").decode(errors="replace").strip()
