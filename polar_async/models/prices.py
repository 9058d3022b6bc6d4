"""What tokens cost."""

import functools
from datetime import UTC, datetime, timedelta
from typing import Any

from yarl import URL

from polar_async.chat import Billing, Usage
from polar_async.models.protocol.providers import Price, Provider, Route
from polar_async.models.reported_costs import ReportedCosts

BATCH_SHARE = 0.5
# Anthropic's surcharge, assumed for its models when a price is given by hand, so that a cap errs on the safe side.
CACHE_WRITE_FACTOR = 1.25
# The most that these are known to cost, where the list of prices does not say.
UNLISTED_FACTORS = {"priority": 2.5, "fast": 2.5}
UNLISTED_SPEED_FACTORS = {"fast": 2.0}
_USUAL = ("", "default", "standard", "auto", "on_demand", "batch")


def given_price(input_usd: float, output_usd: float, provider: Provider) -> Price:
    written = input_usd * (CACHE_WRITE_FACTOR if provider.price_list in ("anthropic", "openai") else 1)
    return Price(input_usd, output_usd, cached=input_usd, cache_written=written)


@functools.lru_cache(maxsize=1024)
def listed_price(
    model: str, provider: Provider, base: URL, tier: str = "", speed: str = "", at: datetime | None = None
) -> Price | None:
    """The price in genai-prices' bundled list, for prompts of the benchmark's size."""
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    where: dict[str, Any] = (
        {"provider_id": provider.price_list} if provider.price_list else {"provider_api_url": str(base)}
    )
    context = {name: value for name, value in (("service_tier", tier), ("speed", speed)) if value}
    try:
        listed = calc_price(Tokens(), model, genai_request_timestamp=at, price_context=context, **where).model_price
    except LookupError:
        return None

    def per_million(**thousand: int) -> float:
        return float(listed.calc_price(Tokens(**thousand))["total_price"]) * 1000

    return Price(
        input=per_million(input_tokens=1000),
        output=per_million(output_tokens=1000),
        cached=per_million(input_tokens=1000, cache_read_tokens=1000),
        cache_written=per_million(input_tokens=1000, cache_write_tokens=1000),
        listed=True,
    )


def cost_usd(usage: Usage, price: Price, batch: bool = False) -> float:
    fresh = max(0, usage.input - usage.cached - usage.cache_written)
    prompt = fresh * price.input + usage.cached * price.cached + usage.cache_written * price.cache_written
    return (prompt + usage.output * price.output) / 1e6 * (BATCH_SHARE if batch else 1)


class Tariff:
    """One model's. What its provider reports wins over any price, and scales later worst cases."""

    def __init__(self, route: Route) -> None:
        self._route, self._price = route, route.price
        self._scale = self._peak_factor()
        self.reports_costs = False
        self._reported: ReportedCosts | None = None

    @property
    def knows_worst_case(self) -> bool:
        return bool(self._price or self._reported)

    def worst_case_usd(self, size_bytes: int, max_tokens: int, batch: bool) -> float:
        """No token is shorter than a byte, so this holds for any tokenizer."""
        if not self._price:
            return self._reported.worst_case_usd(size_bytes, max_tokens) if self._reported else 0
        written = size_bytes if self._price.cache_written > self._price.input else 0
        return self._scale * cost_usd(Usage(size_bytes, max_tokens, cache_written=written), self._price, batch)

    def charge_usd(self, usage: Usage | None, billing: Billing | None, batch: bool) -> float | None:
        """None if it is unknown."""
        reported = billing.usd if billing else None
        self.reports_costs |= reported is not None
        if usage == Usage():
            return reported or (0 if self.knows_worst_case else None)  # Nothing was answered.
        if usage and reported and self._reported:
            self._reported.add(usage, reported)
        elif usage and reported and not self._price:
            self._reported = ReportedCosts(usage, reported)
        if not (usage and self._price):
            return reported
        plain = cost_usd(usage, self._price, batch)
        usd = reported or plain * self._factor(usage, billing or Billing())
        if plain:
            self._scale = max(self._scale, usd / plain)
        return usd

    def _factor(self, usage: Usage, billing: Billing) -> float:
        """For the reply's tier and speed, and with a listed price, for the time of day."""
        assert self._price
        tier, speed = ("" if each in _USUAL else each for each in (billing.tier, billing.speed))
        if not (tier or speed or self._price.listed):
            return 1
        now = datetime.now(UTC)
        at = now.replace(minute=now.minute // 15 * 15, second=0, microsecond=0)
        standard = self._listed(at)
        usual = self._price if self._price.listed else standard
        actual = self._listed(at, tier, speed)
        factor = 1.0
        if usual and actual and (usual_usd := cost_usd(usage, usual)):
            factor = cost_usd(usage, actual) / usual_usd
        # For a tier or speed that it lacks, the list gives the standard price.
        if self._listed(at, tier) == standard:
            factor *= UNLISTED_FACTORS.get(tier, 1)
        if self._listed(at, "", speed) == standard:
            factor *= UNLISTED_SPEED_FACTORS.get(speed, 1)
        return factor

    def _peak_factor(self) -> float:
        """The dearest time of the coming day, against now."""
        if not (self._price and self._price.listed and self._price.output):
            return 1
        hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
        prices = filter(None, (self._listed(hour + timedelta(hours=n)) for n in range(25)))
        return max(1, *(price.output / self._price.output for price in prices))

    def _listed(self, at: datetime, tier: str = "", speed: str = "") -> Price | None:
        return listed_price(self._route.id, self._route.provider, self._route.bases[0], tier, speed, at)
