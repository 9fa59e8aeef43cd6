"""`--sandbox worktree`: the same checkout and shell, with all the rights and the network of the user."""

import os
from collections.abc import Mapping
from pathlib import Path

from sandbox.backends.base import GUEST_FOLDER, guest_command, spawn
from sandbox.backends.toolchains import PYTHON, Toolchains
from sandbox.connection import GuestProcess
from sandbox.options import SandboxOptions


class Unconfined:
    confined = False

    def __init__(self, checkout: Path, options: SandboxOptions) -> None:
        self._memory_gb = options.memory_gb
        proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        toolchains = Toolchains(checkout)
        self.variables, self.identity = toolchains.variables | proxies, f"unconfined {toolchains.identity}"

    async def prepare(self) -> None:
        """A guest ends with the run that started it, so nothing is ever left."""

    async def start(
        self, workdir: Path, paths: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> GuestProcess:
        return await spawn(
            guest_command(PYTHON, str(GUEST_FOLDER.parent), paths, self._memory_gb), variables, workdir
        )
