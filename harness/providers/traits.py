"""What each model takes. No API tells all of it, so it is read from the id."""

import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

from harness.messages import Effort

LEVELS: tuple[Effort, ...] = get_args(Effort)
TO_HIGH = LEVELS[:3]
OUTPUT_TOKENS = 64_000


@dataclass(frozen=True)
class Traits:
    """The defaults are for a model that we don't know."""

    max_output: int
    levels: tuple[Effort, ...] = LEVELS
    effort_items: bool = False
    thinking: Literal["adaptive", "budget", ""] = ""
    summaries: bool = False
    breakpoints: bool = False
    images: Literal["yes", "maybe", "no"] = "maybe"

    def level(self, effort: Effort) -> Effort | None:
        """The nearest that the model has, and the higher of two."""
        wanted = LEVELS.index(effort)
        return min(reversed(self.levels), key=lambda each: abs(LEVELS.index(each) - wanted), default=None)

    def without(self, error: str) -> "Traits | None":
        """These traits less the one that the server's error refuses, if it names one."""

        def refuses(words: str) -> bool:
            return bool(re.search(words, error[:300], re.I))  # further on, it may quote the whole request

        if self.images == "maybe" and refuses("image|multi-?modal|'input text'"):
            return replace(self, images="no")
        if self.summaries and refuses("reasoning.summar|thinking.*display"):
            return replace(self, summaries=False)
        if self.effort_items and refuses("mid-conversation|configuration_update|messages.*output_config"):
            return replace(self, effort_items=False)
        if self.levels and refuses("effort|support thinking|think value|reasoning.level"):
            return replace(self, levels=() if self.levels == TO_HIGH else TO_HIGH)
        return None


def traits_of(provider: str, id: str, window: int) -> Traits:
    id = id.lower()
    unknown = Traits(max_output=min(window // 4, 32_000))
    if provider == "anthropic":
        found = re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d\d?)\b)?", id)
        return _claude(found[1], (int(found[2]), int(found[3] or 0))) if found else unknown
    if found := re.match(r"gpt-(\d+)(?:\.(\d+))?", id):
        return _gpt((int(found[1]), int(found[2] or 0)), responses=provider == "openai")
    if provider == "ollama" or re.search(r"gemini|gpt-oss|^o\d", id):
        return replace(unknown, levels=TO_HIGH)
    return replace(unknown, levels=("low", "high", "max")) if "deepseek" in id else unknown


def _claude(family: str, version: tuple[int, int]) -> Traits:
    levels = LEVELS if version >= (4, 7) else (*TO_HIGH, "max") if version == (4, 6) else ()
    first_with_items = {"opus": (5, 0), "fable": (5, 1), "mythos": (5, 1)}.get(family, (5, 5))
    return Traits(
        max_output=OUTPUT_TOKENS if version >= (4, 5) else 32_000,
        levels=TO_HIGH if (family, version) == ("opus", (4, 5)) else levels,
        effort_items=version >= first_with_items,
        thinking="adaptive" if version >= (4, 6) else "budget",
        summaries=version >= (4, 7),
        images="yes",
    )


def _gpt(version: tuple[int, int], responses: bool) -> Traits:
    if version < (5, 0):
        return Traits(max_output=16_000, levels=())
    return Traits(
        max_output=OUTPUT_TOKENS,
        levels=LEVELS if version >= (6, 0) else LEVELS[:4] if version >= (5, 2) else TO_HIGH,
        effort_items=responses and version >= (6, 0),
        summaries=responses,
        breakpoints=responses and version >= (5, 6),
        images="yes",
    )
