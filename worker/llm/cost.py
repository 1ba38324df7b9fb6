"""Prices, and what a call costs. List prices come from the table that ships with genai-prices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from models.settings import Listed, Model
from models.sweep_file import Price

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

OUTPUT_CAPS = {"extractor": 2048, "answerer": 2048, "judge": 1024, "writer": 1024}
FREE = Price(input=0, output=0)
_MILLION = 1_000_000
_PROBE = 1000  # Tokens: few enough to stay in every model's first price tier.
_FRAMING = 16  # Tokens that a chat template adds to a message, at most.
_CACHE_WRITE = 1.25  # Times the input price, at OpenAI and Anthropic.
M = TypeVar("M", bound=Model)


@dataclass(frozen=True, slots=True)
class Tokens:
    """Of one call. `input` includes the tokens that were read from the cache, or written to it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def with_list_price(model: M) -> M:
    """The model with its provider's list price, unless it has a price or the table has none."""
    if model.price is not None:
        return model
    if model.name.endswith(":free"):
        return model.model_copy(update={"price": FREE})
    if (listed := _entry(model.name, model.base_url or "")) is None:
        return model
    model = model.model_copy(update={"listed": listed})

    def rate(tokens: Tokens) -> float:
        return round((cost(model, tokens) or 0) * _MILLION / _PROBE, 9)

    price = Price(
        input=rate(Tokens(_PROBE)),
        output=rate(Tokens(output=_PROBE)),
        cached_input=rate(Tokens(_PROBE, cache_read=_PROBE)),
        cache_write=rate(Tokens(_PROBE, cache_write=_PROBE)),
    )
    return model.model_copy(update={"price": price} if price.input or price.output else {"listed": None})


def at_server(model: M, facts: Mapping[str, str]) -> M:
    """A model on the user's own server costs nothing, unless the sweep file gives it a price."""
    if "server" in facts and (model.listed or model.price is None):
        return model.model_copy(update={"price": FREE, "listed": None})
    return model


def context_window(model: str) -> int | None:
    """In tokens."""
    found = _calculate(model.rpartition("/")[2], None, Tokens())
    return found.model.context_window if found else None


def cost(model: Model, tokens: Tokens, served: str | None = None, tier: str | None = None) -> float | None:
    """`served` and `tier` are the model and the service tier that the reply names."""
    if model.listed:
        tier = tier or str(model.params.get("service_tier", "default"))
        for name in filter(None, (served, model.listed.name)):
            if found := _calculate(name, model.listed.provider, tokens, tier):
                return float(found.total_price)
    if (price := model.price) is None:
        return None
    read = price.input if price.cached_input is None else price.cached_input
    write = price.input * _CACHE_WRITE if price.cache_write is None else price.cache_write
    plain = tokens.input - tokens.cache_read - tokens.cache_write
    inputs = plain * price.input + tokens.cache_read * read + tokens.cache_write * write
    return (inputs + tokens.output * price.output) / _MILLION


def ceiling(model: Model, texts: Sequence[str], output_cap: int) -> float:
    """The most that a call can cost, since no token is shorter than a byte."""
    size = sum(
        _FRAMING + (len(text) if text.isascii() else len(text.encode(errors="replace"))) for text in texts
    )
    return max(cost(model, Tokens(size, output_cap, cache_write=written)) or 0 for written in (0, size))


def _entry(model: str, base_url: str) -> Listed | None:
    from genai_prices.data_snapshot import get_snapshot

    bare = model.rpartition("/")[2]
    provider = next(
        (each.id for each in get_snapshot().providers if re.match(each.api_pattern, base_url)), None
    )
    if provider:
        name = next((name for name in (model, bare) if _calculate(name, provider, Tokens())), None)
        return Listed(provider=provider, name=name, guessed=False) if name else None
    # The table cannot tell an embedding model's maker from its name.
    found = _calculate(bare, "openai" if bare.startswith("text-embedding-") else None, Tokens())
    return Listed(provider=found.provider.id, name=bare, guessed=True) if found else None


def _calculate(
    name: str, provider: str | None, tokens: Tokens, tier: str = "default"
) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        return calc_price(usage, name, provider_id=provider, price_context={"service_tier": tier})
    except LookupError:
        return None
