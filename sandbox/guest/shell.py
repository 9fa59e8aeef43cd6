"""The persistent shell. When it dies or hangs, the next one takes over its exported variables."""

from __future__ import annotations

import os

from .loop import Loop

# Arguments: the checkout and the control folder. Descriptor 199 carries each command's exit status.
PRELUDE = b"""\
readonly __root=$1 __control=$2; set --
[[ -f $__control/variables ]] && . "$__control/variables"
__before() { builtin cd -- "$__root"; }
__after() {
  local status=$?
  builtin set +aeuvxCf +o pipefail
  builtin export -p >"$__control/variables"
  builtin echo "$status" >&199
}
readonly -f __before __after
"""
COMMAND = b'__before; builtin . "$__control/command" </dev/null &>"$__control/output" 199>&-; __after\n'


class Shell:
    def __init__(self, loop: Loop, root: bytes, control: bytes) -> None:
        self.loop, self.control = loop, control
        self.status: int | None = None
        """The last command's; None while it runs."""
        script, self._script = os.pipe()
        self._statuses, statuses = os.pipe()
        self.pid = loop.spawn([b"-s", root, control], {0: script, 199: statuses})
        # Holding the shell's ends too means that its death shows in one way only: as an ended child.
        self._descriptors = (script, self._script, self._statuses, statuses)
        loop.readers[self._statuses] = self._read
        os.write(self._script, PRELUDE)

    def start(self, command: bytes) -> tuple[int, int]:
        """Begin a command, and return both ends of a new pipe that gets its output."""
        path = self.control + b"/output"
        if os.path.lexists(path):
            os.unlink(path)
        os.mkfifo(path)
        ends = os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)
        with open(self.control + b"/command", "wb") as file:
            file.write(command)
        self.status = None
        os.write(self._script, COMMAND)
        return ends

    def close(self) -> None:
        del self.loop.readers[self._statuses]
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _read(self) -> None:
        words = os.read(self._statuses, 4096).split()
        if words and words[-1].isdigit():
            self.status = int(words[-1])
