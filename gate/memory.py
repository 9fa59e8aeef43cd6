"""What the gate remembers within a run, so that it tests no tree twice."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")
SIZE = 64


class Memory(dict[K, V]):
    """It forgets the oldest."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        if len(self) > SIZE:
            del self[next(iter(self))]
