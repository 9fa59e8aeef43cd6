"""A request of any protocol, as the flat list of items that a cache and a script see."""

import hashlib
import json
import re
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

HEADING = re.compile(r"# (Initialize|Replan|Garden|Explore|(?:Plan|Execute|Verify|Review) \S+)[ \t]*(?:\n|$)")
ASSISTANT = ("thinking", "said", "call")
IMAGE_TOKENS = 1000


class Item(NamedTuple):
    kind: str
    """tool, system, text, image, effort, result, or one of ASSISTANT."""
    text: str = ""
    id: str = ""
    """A tool's name, a call's id, or a thought's signature."""
    ttl: str = ""
    """Set where there is a cache breakpoint."""

    @property
    def tokens(self):
        return IMAGE_TOKENS if self.kind == "image" else -(-len(self.text) // 4)


def digest(*parts):
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=12).hexdigest()


class Request:
    def __init__(self, wire, body, headers, received):
        self.protocol = wire.NAME
        self.body = body
        self.headers = headers
        """With names in lower case."""
        self.model = body["model"]
        self.items = list(wire.items(body))
        self.request_effort = wire.effort(body)
        self.received = received
        self.answered = None
        """Like `received`, by time.time(). None until the reply's last bytes are ready to go."""
        self.usage = None
        self.cache_miss = False

    def __repr__(self):
        return f"<{self.protocol} request: {self.heading!r}, round {self.round}, step {self.step}>"

    def of(self, kind, start=0):
        return [item for item in self.items[start:] if item.kind == kind]

    @cached_property
    def prefixes(self):
        """At index n, a hash of the first n items."""
        return list(accumulate(self.items, lambda before, item: digest(before, *item[:3]), initial=""))

    @cached_property
    def turns(self):
        """The range of items of each assistant turn."""
        runs = groupby(range(len(self.items)), lambda at: self.items[at].kind in ASSISTANT)
        return [range(run[0], run[-1] + 1) for run in (list(run) for ours, run in runs if ours)]

    @property
    def system(self):
        return "\n".join(item.text for item in self.of("system"))

    @property
    def tools(self):
        return [item.id for item in self.of("tool")]

    @property
    def texts(self):
        return [item.text for item in self.of("text")]

    @property
    def images(self):
        """The base64 text of each image, in results or not."""
        return [item.text.rpartition(",")[2] for item in self.of("image")]

    @property
    def results(self):
        return [item.text for item in self.of("result", self.turns[-1].stop if self.turns else 0)]

    @property
    def effort(self):
        """The effort in force. An effort item takes effect only with user text."""
        effort = pending = self.request_effort
        for item in self.items:
            if item.kind == "effort":
                pending = item.text
            elif item.kind == "text":
                effort = pending
        return effort

    @cached_property
    def _headings(self):
        found = ((at, HEADING.match(item.text)) for at, item in enumerate(self.items) if item.kind == "text")
        return [(at, match[1]) for at, match in found if match]

    @property
    def heading(self):
        return self._headings[-1][1] if self._headings else ""

    @property
    def phase(self):
        return self.heading.partition(" ")[0]

    @property
    def feature(self):
        return self.heading.partition(" ")[2]

    @property
    def prompt(self):
        return self.items[self._headings[-1][0]].text if self._headings else ""

    @property
    def round(self):
        return sum(heading == self.heading for _, heading in self._headings)

    @property
    def step(self):
        """Assistant turns since the heading or, if there is none, since the start."""
        since = self._headings[-1][0] if self._headings else -1
        return sum(turn.start > since for turn in self.turns)


def parts(content):
    """Content as a list of blocks, whichever way it was written."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
