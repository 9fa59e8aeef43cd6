"""A bounded cache, for what is learned on the way and not by a call that `lru_cache` could wrap."""

import threading
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")
SIZE = 64
_WRITING = threading.Lock()


class BoundedCache(dict[K, V]):
    """It forgets the oldest."""

    def __setitem__(self, key: K, value: V) -> None:
        with _WRITING:
            super().__setitem__(key, value)
            if len(self) > SIZE:
                del self[next(iter(self))]
