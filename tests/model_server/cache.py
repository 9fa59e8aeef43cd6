"""The vendors' prompt caches, simulated at four characters a token."""

import time
from itertools import accumulate

from harness.messages import Usage

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
LOOKBACK = 20


class Cache:
    def __init__(self):
        self.entries = {}
        self.skipped = 0
        """Add seconds to this to let time pass."""

    def visit(self, wire, request):
        """Set the request's usage. Returns what to `keep` once its reply starts."""
        items = request.items
        sizes = list(accumulate((item.tokens for item in items), initial=0))
        minimum = wire.minimum(request.model)
        marks = {at + 1: item.ttl for at, item in enumerate(items) if item.ttl}
        if moving := wire.moving_ttl(request.body):
            marks.setdefault(len(items), moving)
        marks = {end: ttl for end, ttl in sorted(marks.items()) if sizes[end] >= minimum}
        scope = request.model, wire.cache_scope(request.body)

        def key(end):
            spared = request.protocol == "anthropic" and items[end - 1].kind in ("tool", "system")
            return request.model if spared else scope, request.prefixes[end]

        now = time.time() + self.skipped
        reach = (end for mark in marks for end in self._reach(request, mark))
        hit = max((end for end in reach if self.entries.get(key(end), (0, ""))[0] > now), default=0)
        request.written = dict.fromkeys(SECONDS, 0)
        done = hit
        for end, ttl in marks.items():
            if end > done and request.protocol != "chat":
                request.written[ttl] += sizes[end] - sizes[done]
                done = end
        request.usage = Usage(
            input=sizes[-1] - sizes[done], cache_read=sizes[hit], cache_write=sizes[done] - sizes[hit]
        )
        sent = sizes[request.turns[-1].start] if request.turns else 0
        request.cache_miss = sent >= minimum and sizes[hit] < sent
        if hit:
            marks[hit] = self.entries[key(hit)][1]
        return {key(end): (now + SECONDS[ttl], ttl) for end, ttl in marks.items()}

    def keep(self, entries):
        self.entries.update(entries)

    def _reach(self, request, mark):
        """The prefixes that a breakpoint looks for. A run of calls, or of results, is one position."""
        positions = 0
        for end in range(mark, 0, -1):
            yield end
            kind = request.items[end - 1].kind
            positions += kind not in ("call", "result") or request.items[end - 2].kind != kind
            if positions > LOOKBACK and request.protocol == "anthropic":
                return
