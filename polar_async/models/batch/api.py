"""The batch endpoints of OpenAI and Anthropic, reduced to the four things that a sweep needs of them."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

import aiohttp
import orjson

from polar_async.errors import Retryable
from polar_async.models.protocol.faults import diagnose
from polar_async.models.protocol.http import Host, Response
from polar_async.models.protocol.providers import join, public
from polar_async.models.protocol.wire import pack, parse_json

# Allows for our clock and the provider's to disagree.
_CLOCK_SKEW_S = 3600


class Ending(NamedTuple):
    """A batch that is over."""

    files: list[str]
    complaint: str = ""
    too_large: bool = False


class Candidate(NamedTuple):
    id: str
    certain: bool
    about: str = ""


class BatchApi(ABC):
    _PATH: ClassVar[str]

    def __init__(self, host: Host) -> None:
        self._host = host

    @abstractmethod
    def line(self, custom_id: str, body: dict[str, Any]) -> bytes: ...

    @abstractmethod
    async def submit(self, lines: list[bytes], tag: str) -> str: ...

    @abstractmethod
    async def find(self, tag: str, count: int, since: float) -> list[Candidate]:
        """The batches that may be one whose submission was never confirmed."""

    @abstractmethod
    async def ending(self, remote: str) -> Ending | None:
        """None while it runs."""

    def cancel_address(self, remote: str) -> str:
        return public(join(self._host.base, f"{self._PATH}/{remote}/cancel"))

    async def results(self, ending: Ending) -> AsyncIterator[tuple[str, Response]]:
        """Each line that was answered, well or badly, as if it had been a live response."""
        for path in ending.files:
            async for raw in self._host.lines(join(self._host.base, path)):
                if raw.strip():
                    line = parse_json(raw)
                    status, body = self._outcome(line)
                    yield line["custom_id"], Response(status, {}, pack(body))

    @abstractmethod
    def _outcome(self, line: Any) -> tuple[int, Any]: ...

    async def _call(self, path: str, data: bytes | aiohttp.FormData | None = None, **query: str | int) -> Any:
        response = await self._host.fetch(join(self._host.base, path).update_query(query), data)
        if response.status != 200:
            raise diagnose(*response)
        try:
            return orjson.loads(response.body)
        except orjson.JSONDecodeError:
            raise Retryable(f"{path} did not answer in JSON", maybe_billed=True) from None

    async def _listed(self, path: str, cursor: str) -> AsyncIterator[Any]:
        """Newest first."""
        page = await self._call(path, limit=100)
        while True:
            for batch in page["data"]:
                yield batch
            if not page.get("has_more"):
                return
            page = await self._call(path, None, limit=100, **{cursor: page["data"][-1]["id"]})


class OpenAiBatches(BatchApi):
    _PATH = "batches"

    def __init__(self, host: Host, path: str) -> None:
        """`path` is that of the live API that the batch stands for."""
        super().__init__(host)
        self._endpoint = f"/v1/{path}"

    def line(self, custom_id: str, body: dict[str, Any]) -> bytes:
        return pack({"custom_id": custom_id, "method": "POST", "url": self._endpoint, "body": body})

    async def submit(self, lines: list[bytes], tag: str) -> str:
        upload = aiohttp.FormData({"purpose": "batch"})
        upload.add_field("file", b"\n".join([*lines, b""]), filename=f"polar-async-{tag}.jsonl")
        order = {
            "input_file_id": (await self._call("files", upload))["id"],
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"polar_async": tag},
        }
        return str((await self._call("batches", pack(order)))["id"])

    async def find(self, tag: str, count: int, since: float) -> list[Candidate]:
        async for batch in self._listed("batches", "after"):
            if (batch.get("metadata") or {}).get("polar_async") == tag:
                return [Candidate(batch["id"], certain=True)]
            if batch["created_at"] < since - _CLOCK_SKEW_S:
                break
        return []

    async def ending(self, remote: str) -> Ending | None:
        batch = await self._call(f"batches/{remote}")
        if batch["status"] not in ("completed", "failed", "expired", "cancelled"):
            return None
        errors = (batch.get("errors") or {}).get("data") or [{}]
        return Ending(
            [f"files/{batch[key]}/content" for key in ("output_file_id", "error_file_id") if batch.get(key)],
            complaint=errors[0].get("message") or f"the batch is {batch['status']}",
            too_large=errors[0].get("code") == "token_limit_exceeded",
        )

    def _outcome(self, line: Any) -> tuple[int, Any]:
        if response := line.get("response"):
            return response["status_code"], response["body"]
        return 503, {"error": line.get("error")}


class AnthropicBatches(BatchApi):
    _PATH = "messages/batches"
    _STATUSES: ClassVar = {"invalid_request_error": 400, "billing_error": 402, "not_found_error": 404}

    def line(self, custom_id: str, body: dict[str, Any]) -> bytes:
        return pack({"custom_id": custom_id, "params": body})

    async def submit(self, lines: list[bytes], tag: str) -> str:
        return str((await self._call("messages/batches", b'{"requests":[%s]}' % b",".join(lines)))["id"])

    async def find(self, tag: str, count: int, since: float) -> list[Candidate]:
        """A batch has no metadata here, so only its size and its age can tell."""
        candidates = []
        async for batch in self._listed("messages/batches", "after_id"):
            if datetime.fromisoformat(batch["created_at"]).timestamp() < since - _CLOCK_SKEW_S:
                break
            if sum(batch["request_counts"].values()) == count:
                candidates.append(Candidate(batch["id"], False, f"created {batch['created_at']}"))
        return candidates

    async def ending(self, remote: str) -> Ending | None:
        batch = await self._call(f"messages/batches/{remote}")
        # Not `results_url`: the key goes only to the address that it was given for.
        return Ending([f"messages/batches/{remote}/results"]) if batch["processing_status"] == "ended" else None

    def _outcome(self, line: Any) -> tuple[int, Any]:
        result = line["result"]
        if result["type"] == "succeeded":
            return 200, result["message"]
        error = (result.get("error") or {}).get("error") or {"message": f"the request is {result['type']}"}
        return self._STATUSES.get(error.get("type", ""), 503), {"error": error}
