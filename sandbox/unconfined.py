"""`--sandbox worktree`: the same checkout and shell, with all the rights and the network of the user."""

import os
from collections.abc import Mapping
from pathlib import Path

from sandbox.backend import GUEST, INSIDE, guest_command, spawn
from sandbox.channel import Line
from sandbox.options import SandboxOptions
from sandbox.toolchains import PYTHON, Toolchains


def places(slot: Path) -> dict[str, str]:
    return {name: str(slot / name) for name in INSIDE}


class Unconfined:
    confined = False

    def __init__(self, checkout: Path, options: SandboxOptions) -> None:
        self._memory_gb = options.memory_gb
        proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        toolchains = Toolchains(checkout)
        self.variables, self.identity = toolchains.variables | proxies, f"unconfined {toolchains.identity}"

    async def enter(self) -> None:
        """A guest ends with the run that started it, so nothing is ever left."""

    async def start(
        self, slot: Path, places: Mapping[str, str], variables: Mapping[str, str], mounts: Mapping[str, str]
    ) -> Line:
        return await spawn(guest_command(PYTHON, str(GUEST.parent), places, self._memory_gb), variables, slot)
