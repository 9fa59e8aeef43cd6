"""What has gone wrong in a run without costing an attempt, so that none of it repeats without end."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from repository.disk import save

FAULTS_BEFORE_SET_ASIDE = 2
LANDINGS_BEFORE_SET_ASIDE = 3
FEATURES_LOST_IN_A_ROW = 3


class Setbacks:
    def __init__(self, state: Path) -> None:
        self.faults: dict[str, str] = {}
        """The last fault of each feature that has not got past it since."""
        self.internal = False
        """Whether one of them was a bug of Overnight's."""
        self.lost = 0
        """Features that were blocked or set aside since the last landing."""
        self._counts: Counter[str] = Counter()
        self._landings: Counter[str] = Counter()
        self._file = state / "faults.json"
        self.nights: Counter[str] = Counter()
        """For each feature, the runs in a row that set it aside because its session faulted."""
        with suppress(FileNotFoundError, ValidationError):
            self.nights.update(TypeAdapter(dict[str, int]).validate_json(self._file.read_bytes()))
        self.postponed: set[str] = set()
        """Features whose finished work was sent back too often in this run."""

    def limit(self) -> str | None:
        how = "were interrupted or failed" if self.faults else "failed"
        return f"{self.lost} features in a row {how}." if self.lost >= FEATURES_LOST_IN_A_ROW else None

    def set_aside(self, id: str) -> bool:
        """For the rest of this run. A feature that keeps landing is one that keeps being reopened."""
        if id in self.postponed:
            return True
        return self._counts[id] >= FAULTS_BEFORE_SET_ASIDE or self._landings[id] >= LANDINGS_BEFORE_SET_ASIDE

    def faulted(self, id: str, reason: str) -> None:
        self.faults[id] = reason
        self._counts[id] += 1
        self.lost += self._counts[id] == FAULTS_BEFORE_SET_ASIDE

    def lost_night(self, id: str) -> int:
        self.nights[id] += 1
        save(self._file, json.dumps(self.nights))
        return self.nights[id]

    def came_through(self, id: str) -> None:
        """Its job is over, for better or worse."""
        self.faults.pop(id, None)
        self._counts.pop(id, None)
        if self.nights.pop(id, None):
            save(self._file, json.dumps(self.nights))

    def landed(self, id: str) -> None:
        self.lost = 0
        self._landings[id] += 1
