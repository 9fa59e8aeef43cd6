"""What can fail outside the repository: a package index, and flaky tests.

Both live in one folder, which sandboxes see through the setting `mounts`.
"""

import os
import shlex
from contextlib import contextmanager

from tests.toy import Shell


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.package = folder / "package"
        folder.mkdir()
        self.package.write_text("A dependency.\n")

    @property
    def files(self):
        """An `init.sh` that needs the index, and the toy's test runner with flakiness added."""
        flaky = f'{shlex.quote(str(self.folder))}/"$name"'
        flake = f"{{ [ -p {flaky} ] && read -rt 0 < {flaky} && read -rt 1 < {flaky}; }}"
        test = '( . "./$file" )'
        return {
            "init.sh": f"mkdir -p build && cp {shlex.quote(str(self.package))} build/package\n",
            "run-checks": Shell.files["run-checks"].replace(test, f"{test} && ! {flake}"),
        }

    def take_index_down(self):
        self.package.unlink(missing_ok=True)

    def bring_index_up(self):
        self.package.write_text("A dependency.\n")

    @contextmanager
    def flaky(self, names):
        """Each of these test files fails exactly once, in whichever sandbox runs it first.

        A sandbox can't write to the folder, so the failure is a line in a named pipe, which one reader takes.
        """
        pipes = {}
        for name in names:
            os.mkfifo(self.folder / name)
            pipes[name] = os.open(self.folder / name, os.O_RDWR)
            os.write(pipes[name], b"fail\n")
        try:
            yield
        finally:
            for name, pipe in pipes.items():
                (self.folder / name).unlink()
                os.close(pipe)
