"""The results folder: every trial's repository and record, and what they were run with."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from overnight.evaluation.trial import TrialRecord
from overnight.locks import holding
from repository.disk import save
from repository.documents import parse_json, validate
from repository.errors import BadInput
from repository.text import few


class ResultsFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.result = self.folder / "result.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and lock it. A folder that holds anything but results is refused."""
        trials, lock = self.folder / "trials", self.folder / "lock"
        ours = trials.is_dir() and (lock.is_file() or any(trials.glob("*/*/conditions.json")))
        if self.folder.is_file() or not (ours or all(path == trials for path in self.folder.rglob("*"))):
            raise BadInput(f"{self.folder} holds other things than results. Give `--out` a new folder.")
        trials.mkdir(parents=True, exist_ok=True)
        lock.touch()
        if not (self.folder / ".gitignore").exists():
            save(self.folder / ".gitignore", "*\n")
        with holding(lock, f"Another evaluation is running in {self.folder}."):
            yield

    def trial_folder(self, record: TrialRecord) -> Path:
        return self._folder_of(record.arm, record.task) / str(record.number)

    def _folder_of(self, arm: str, task: str) -> Path:
        return self.folder / "trials" / quote(arm, safe="=,") / task

    def records(self) -> list[TrialRecord]:
        """Return the trials of all arms and tasks that were ever run here."""
        paths = sorted(self.folder.glob("trials/*/*/*/trial.json"))
        return [validate(TrialRecord, parse_json(path.read_bytes(), str(path)), str(path)) for path in paths]

    def pin(self, arm: str, task: str, conditions: Mapping[str, Any]) -> None:
        """Store the conditions of these trials. If earlier trials ran under other ones, refuse to go on."""
        path = self._folder_of(arm, task) / "conditions.json"
        if path.exists() and any(path.parent.glob("*/trial.json")):
            before = parse_json(path.read_bytes(), str(path))
            if changed := [key for key in conditions if before.get(key, conditions[key]) != conditions[key]]:
                raise BadInput(
                    f"{self.folder} holds trials of {task} with another {few(changed)}. "
                    "Go back to that to resume them, or give `--out` a new folder."
                )
        save(path, json.dumps(conditions, indent=2))
