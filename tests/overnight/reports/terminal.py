"""The command on a real pseudo-terminal of 80 columns."""

import os
import pty
import termios
import threading


class Terminal:
    def __init__(self, world, *arguments, env=None):
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.process = world.start(*arguments, env={"TERM": "xterm-256color", **(env or {})}, **streams)
        os.close(slave)
        self.content = b""
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        try:
            while chunk := os.read(self.master, 65536):
                self.content += chunk
        except OSError:
            pass

    @property
    def text(self):
        return self.content.decode(errors="replace")

    def finish(self):
        assert self.process.wait(120) == 0, self.text
        self.reader.join(10)
        os.close(self.master)
        return self.text
