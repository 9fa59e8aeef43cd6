"""The setting `hide`: folders that no sandbox can read, whatever else it is shown."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from repository.errors import BadInput


class Hidden:
    def __init__(self, names: Iterable[str]) -> None:
        real = {Path(os.path.realpath(os.path.expanduser(name))) for name in names}
        if files := sorted(path for path in real if path.is_file()):
            raise BadInput(f"`hide` names {files[0]}, which is a file. Name its folder.")
        self._folders = [path for path in real if real.isdisjoint(path.parents)]

    def masked(self, mounts: Mapping[str, str], empty: Path, system: Iterable[str] = ()) -> dict[str, str]:
        """These mounts, less those from a hidden folder, with `empty` over each place where one would show.

        `system` is shown by other means, at its own paths.
        """
        hidden = [folder for folder in self._folders if folder.is_dir()]
        if not hidden:
            return dict(mounts)
        empty.mkdir(exist_ok=True)
        shown, covers = dict(mounts), set()
        for inside, source in ({path: path for path in system} | shown).items():
            real = Path(os.path.realpath(source))
            if inside.startswith("/sandbox/"):  # Overnight's own, such as the history.
                continue
            if any(map(real.is_relative_to, hidden)):
                shown.pop(inside, None)
                covers |= {Path(inside)} if inside not in mounts else set()
            else:
                covers |= {inside / path.relative_to(real) for path in hidden if path.is_relative_to(real)}
        return shown | {str(place): str(empty) for place in covers}
