"""What a model's tokens cost, by genai-prices or by the user's own figures."""

import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from pydantic import Field

from harness.messages import Usage
from sandbox.options import Options

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

OPENAI_OUTPUT_TOKENS = 128_000
# These estimate what a new context costs, and for how many steps it then saves cache reads.
RESTART = Usage(cache_write=50_000, output=10_000)
STEPS_AHEAD = 20
LEAST_RESTART_TOKENS = 100_000


class Price(Options):
    """A model's prices, in USD per million tokens."""

    input: float = Field(ge=0, description="Input that is not cached.")
    output: float = Field(ge=0, description="Output, reasoning included.")
    cache_read: float | None = Field(default=None, ge=0, description="By default, the price of input.")
    cache_write: float | None = Field(default=None, ge=0, description="By default, 1.25 times that of input.")


class Pricing:
    """One model's prices. If none is known, every request costs nothing."""

    def __init__(self, listed: "ModelInfo | None", own: Price | None = None) -> None:
        self._listed = listed
        self._own = _model_price(own) if own else None
        self.known = bool(self._own or self._listed)

    @property
    def window(self) -> int | None:
        if not (self._listed and self._listed.context_window):
            return None
        # From GPT-5 on, the listed figure includes room that only output may use.
        total = self._listed.context_window
        if re.match(r"gpt-[5-9]", self._listed.id) and total > 2 * OPENAI_OUTPUT_TOKENS:
            return total - OPENAI_OUTPUT_TOKENS
        return total

    @property
    def has_flex(self) -> bool:
        variants = self._listed.price_variants if self._listed else None
        return any(variant.when.get("service_tier") == "flex" for variant in variants or [])

    def cost(self, usage: Usage, *, hour_writes: int = 0, tier: str | None = None) -> float:
        """`hour_writes` is the part of the cache writes that lives for an hour."""
        import genai_prices

        if not (prices := self._prices(tier)):
            return 0.0
        used = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=min(hour_writes, usage.cache_write),
            output_tokens=usage.output,
        )
        return float(prices.calc_price(used)["total_price"])

    def restart_tokens(self, window: int) -> int:
        """The context size at which to start a new context.

        It is 70% of the window, unless the price steps up earlier, or a restart is cheaper than going on.
        """
        marks = [window * 0.7]
        tiers = getattr(getattr(self._prices(), "input_mtok", None), "tiers", [])
        marks += [tier.start * 0.9 for tier in tiers]
        if reading := self.cost(Usage(cache_read=1)) * STEPS_AHEAD:
            marks.append(max(RESTART.prompt + self.cost(RESTART) / reading, LEAST_RESTART_TOKENS))
        return round(min(marks))

    def _prices(self, tier: str | None = None) -> "ModelPrice | None":
        if self._own or not self._listed:
            return self._own
        return self._listed.get_prices(datetime.now(UTC), {"service_tier": tier} if tier else None)


def nearest_listed(id: str, price_lists: Mapping[str, str]) -> str | None:
    """The name of the listed model that is most like this id. `price_lists` gives each list's prefix."""
    from genai_prices.data_snapshot import get_snapshot

    names = {
        model.id: f"{price_lists[vendor.id]}:{model.id}"
        for vendor in get_snapshot().providers
        if vendor.id in price_lists
        for model in vendor.models
    }
    return next((names[match] for match in difflib.get_close_matches(id.lower(), names, 1)), None)


def find_listed(id: str, price_lists: Sequence[str], url: str | None = None) -> "ModelInfo | None":
    """Look a model up in the price list of the vendor at `url`, and then in these lists."""
    from genai_prices.data_snapshot import get_snapshot

    if url:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(id, None, None, url)[1]
    for vendor in price_lists:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(id, None, vendor, None)[1]
    return None


def _model_price(price: Price) -> "ModelPrice":
    from genai_prices.types import ModelPrice

    write = price.input * 1.25 if price.cache_write is None else price.cache_write
    rates = {
        "input_mtok": price.input,
        "output_mtok": price.output,
        "cache_read_mtok": price.input if price.cache_read is None else price.cache_read,
        "cache_write_mtok": write,
        "cache_write_1h_mtok": write * 1.6,
    }
    return ModelPrice(**{name: Decimal(str(rate)) for name, rate in rates.items()})
