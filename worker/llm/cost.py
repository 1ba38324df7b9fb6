"""Prices, and what a call costs."""

from collections.abc import Sequence

from models.sweep_file import Price

OUTPUT_CAPS = {"extractor": 2048, "answerer": 2048, "judge": 1024}
_MILLION = 1_000_000
_PROBE = 1000  # Tokens: few enough to stay in every model's first price tier.
_FRAMING = 16  # Tokens that a chat template adds to a message, at most.


def look_up(model: str) -> Price | None:
    """The list price, from the table that ships with genai-prices. `vendor/name` is priced as `name`."""
    from genai_prices import Usage, calc_price

    if model.endswith(":free"):
        return Price(input=0, output=0)

    def rate(**tokens: int) -> float:
        name = model.rpartition("/")[2]
        # The table cannot tell an embedding model's provider from its name.
        provider = "openai" if name.startswith("text-embedding-") else None
        priced = calc_price(Usage(**tokens), name, provider_id=provider)
        return float(priced.total_price * _MILLION / _PROBE)

    try:
        cached = rate(input_tokens=_PROBE, cache_read_tokens=_PROBE)
        price = Price(input=rate(input_tokens=_PROBE), output=rate(output_tokens=_PROBE), cached_input=cached)
    except LookupError:
        return None
    return price if price.input or price.output else None


def context_window(model: str) -> int | None:
    """In tokens, from the same table."""
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), model.rpartition("/")[2]).model.context_window
    except LookupError:
        return None


def cost(
    price: Price | None, input_tokens: float, output_tokens: float, cached_tokens: int = 0
) -> float | None:
    if price is None:
        return None
    discount = 0 if price.cached_input is None else cached_tokens * (price.input - price.cached_input)
    return (input_tokens * price.input - discount + output_tokens * price.output) / _MILLION


def ceiling(price: Price | None, texts: Sequence[str], output_cap: int) -> float:
    """The most that a call can cost, since no token is shorter than a byte."""
    size = sum(
        _FRAMING + (len(text) if text.isascii() else len(text.encode(errors="replace"))) for text in texts
    )
    return cost(price, size, output_cap) or 0
