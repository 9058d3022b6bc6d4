"""A provider is a row of data. A route is one model at one provider, with everything needed to reach it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import orjson
from yarl import URL

from polar_async.errors import ConfigError

Charge = Literal["used", "larger", "reserved"]
"""What a request takes from a token quota: prompt plus reply, the larger of prompt and cap, or prompt plus cap."""


@dataclass(frozen=True)
class Provider:
    wire: Literal["chat", "messages", "responses"] = "chat"
    url: str | None = None
    """Set for hosted providers."""
    url_variable: str | None = None
    key_variable: str = "POLAR_API_KEY"
    token_field: str = "max_tokens"
    omits: tuple[str, ...] = ()
    charge: Charge = "used"
    price_list: str | None = None
    batches: bool = False
    keyed_cache: bool = False


PROVIDERS = {
    "openai-compatible": Provider(),
    "openai": Provider(
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        token_field="max_completion_tokens",
        charge="larger",
        price_list="openai",
        batches=True,
        keyed_cache=True,
    ),
    "claude": Provider(
        wire="messages",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variable="ANTHROPIC_API_KEY",
        omits=("seed", "top_p"),
        price_list="anthropic",
        batches=True,
    ),
    "gemini": Provider(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        url_variable="GEMINI_BASE_URL",
        key_variable="GEMINI_API_KEY",
        omits=("seed",),
        price_list="google",
    ),
}
PROVIDERS["openai-responses"] = replace(
    PROVIDERS["openai"], wire="responses", token_field="max_output_tokens", omits=("seed",)
)


@dataclass(frozen=True)
class Price:
    """USD per million tokens."""

    input: float
    output: float
    cached: float
    cache_written: float
    listed: bool = field(default=False, compare=False)
    """Whether it comes from the list of known prices, which also knows tiers and times of day."""


@dataclass(frozen=True)
class Route:
    name: str
    id: str
    provider: Provider
    bases: tuple[URL, ...]
    key_variable: str
    key: str | None = field(repr=False)
    max_tokens: int | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    rpm: float | None = None
    tpm: float | None = None
    quota: str | None = None
    """Names a quota that several models share."""
    batch: bool = False
    stream: bool = False
    price: Price | None = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def settings(self) -> str:
        """All that its requests hold beside their messages and seed."""
        return orjson.dumps([self.id, self.max_tokens, self.extra_body], option=orjson.OPT_SORT_KEYS).decode()

    @property
    def paid(self) -> bool:
        if self.provider.url or ((self.key or self.headers) and any(base.scheme == "https" for base in self.bases)):
            return True
        return self.price is not None and self.price.input + self.price.output > 0


def parse_base(text: str, provider: Provider) -> URL:
    """The address that API paths hang from, however much of it the user typed. A custom path and query are kept."""
    try:
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(f"{public(text)!r} is not an HTTP address. Write it as http://HOST:PORT/v1.")
    if url.user or url.password:
        raise ConfigError(f"{public(url)} is given with a user name or password. Put the key in a variable instead.")
    path = url.path.rstrip("/")
    if provider.wire == "messages":
        path = path.removesuffix("/messages").removesuffix("/v1") + "/v1"
    else:
        path = path.removesuffix("/chat/completions").removesuffix("/responses") if path else "/v1"
    return url.with_path(path, keep_query=True)


def join(base: URL, path: str) -> URL:
    """A path that starts with `../` is one of the server's own pages, which stand one level above /v1."""
    folder = base.path.rstrip("/").removesuffix("/v1" if path.startswith("../") else "")
    return base.with_path(f"{folder}/{path.removeprefix('../')}", keep_query=True)


def public(address: URL | str) -> str:
    """An address that is safe to show: a password or a query may be a key."""
    scheme, separator, rest = str(address).partition("?")[0].rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]
