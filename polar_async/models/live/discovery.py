"""Asks a server what it is, on the pages that vLLM, SGLang, llama.cpp and Ollama offer. Most gateways tell nothing."""

import asyncio
from typing import Any

import orjson

from polar_async.errors import PolarError
from polar_async.models.account import ServerInfo
from polar_async.models.protocol.faults import Unreachable
from polar_async.models.protocol.http import CONNECT_TIMEOUT_S, Host

_ENGINES = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}
_PAGE_TIMEOUT_S = CONNECT_TIMEOUT_S + 2


async def ollama_version(host: Host) -> str | None:
    return _text((await _page(host, "../api/version")).get("version"))


async def lists_loaded_models(host: Host) -> bool:
    """Others have Ollama's version page too, but not this one."""
    return isinstance((await _page(host, "../api/ps")).get("models"), list)


async def describe(host: Host, model: str) -> ServerInfo:
    cards = _cards(await _page(host, "models"), "data")
    card = next((each for each in cards if each.get("id") == model), None)
    # Such a server answers to any name, and may even repeat it.
    only = _text(cards[0].get("id")) if not card and len(cards) == 1 and "*" not in str(cards[0].get("id")) else None
    card = card or (cards[0] if only else {})
    engine = _ENGINES.get(str(card.get("owned_by")))
    window = _count(card.get("max_model_len"))
    if engine == "llama.cpp":
        props = await _page(host, "../props")
        settings = props.get("default_generation_settings")
        window = _count(settings.get("n_ctx")) if isinstance(settings, dict) else None
        return ServerInfo(served=only, engine=engine, version=_text(props.get("build_info")), window=window)
    if engine == "vllm":
        version = _text((await _page(host, "../version")).get("version"))
        return ServerInfo(served=only, engine=engine, version=version, window=window, weights=_text(card.get("root")))
    return ServerInfo(served=only, engine=engine, window=window)


async def llama_slots(host: Host) -> int | None:
    return _count((await _page(host, "../props")).get("total_slots"))


async def describe_loaded(host: Host, model: str, version: str) -> ServerInfo:
    """Only Ollama's list of loaded models has the window that is really in use."""
    names = (model.lower(), f"{model.lower()}:latest")
    cards = _cards(await _page(host, "../api/ps"), "models")
    card = next((each for each in cards if str(each.get("name")).lower() in names), {})
    window, digest = _count(card.get("context_length")), _text(card.get("digest"))
    return ServerInfo(engine="ollama", version=version, window=window, weights=digest)


async def _page(host: Host, path: str) -> dict[str, Any]:
    try:
        async with asyncio.timeout(_PAGE_TIMEOUT_S):
            response = await host.fetch(host.url(path))
        page = orjson.loads(response.body) if response.status == 200 else None
    except Unreachable:
        raise
    except (PolarError, TimeoutError, orjson.JSONDecodeError):
        return {}
    return page if isinstance(page, dict) else {}


def _cards(page: dict[str, Any], key: str) -> list[dict[str, Any]]:
    cards = page.get(key)
    return [card for card in cards if isinstance(card, dict)] if isinstance(cards, list) else []


def _text(value: object) -> str | None:
    return value[:300] if isinstance(value, str) and value else None


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
