"""What tokens cost."""

from typing import Any

from yarl import URL

from polar_async.chat import Usage
from polar_async.models.protocol.providers import Price, Provider

BATCH_SHARE = 0.5
# Anthropic's surcharge, assumed for its models when a price is given by hand, so that a cap errs on the safe side.
CACHE_WRITE_FACTOR = 1.25


def given_price(input_usd: float, output_usd: float, provider: Provider) -> Price:
    written = input_usd * (CACHE_WRITE_FACTOR if provider.price_list in ("anthropic", "openai") else 1)
    return Price(input_usd, output_usd, cached=input_usd, cache_written=written)


def listed_price(model: str, provider: Provider, base: URL) -> Price | None:
    """The price in genai-prices' bundled list, at the tier for prompts of the benchmark's size."""
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    where: dict[str, Any] = {"provider_id": provider.price_list, "provider_api_url": str(base)}
    del where["provider_api_url" if provider.price_list else "provider_id"]
    try:
        listed = calc_price(Tokens(), model, **where).model_price
    except LookupError:
        return None

    def per_million(**thousand: int) -> float:
        return float(listed.calc_price(Tokens(**thousand))["total_price"]) * 1000

    return Price(
        input=per_million(input_tokens=1000),
        output=per_million(output_tokens=1000),
        cached=per_million(input_tokens=1000, cache_read_tokens=1000),
        cache_written=per_million(input_tokens=1000, cache_write_tokens=1000),
    )


def cost_usd(usage: Usage, price: Price, batch: bool = False) -> float:
    fresh = max(0, usage.input - usage.cached - usage.cache_written)
    prompt = fresh * price.input + usage.cached * price.cached + usage.cache_written * price.cache_written
    return (prompt + usage.output * price.output) / 1e6 * (BATCH_SHARE if batch else 1)


def worst_case_usd(size_bytes: int, max_tokens: int, price: Price, batch: bool = False) -> float:
    """No token is shorter than a byte, so this holds for any tokenizer."""
    written = size_bytes if price.cache_written > price.input else 0
    return cost_usd(Usage(size_bytes, max_tokens, cache_written=written), price, batch)
