"""The batch endpoints of OpenAI and Anthropic. `test_mocks.py` drives them with the official SDKs."""

import time
from datetime import UTC, datetime

import orjson
from aiohttp import web

from tests.server import Call, Server, as_json, error


class BatchServer(Server):
    """Lines are answered by `answer`, which may also return "expire". Batches run for as long as `held` is set."""

    def __init__(self, **options):
        super().__init__(**options)
        self.files, self.batches, self.lines, self.gone = {}, {}, [], set()
        self.held, self.most_queued, self.after_creating = False, 10**9, None

    def routes(self):
        return [
            *super().routes(),
            web.post("/v1/files", self.upload),
            web.get("/v1/files/{id}/content", self.download),
            web.get("/v1/messages/batches/{id}/results", self.download),
            *(
                route
                for path in ("/v1/batches", "/v1/messages/batches")
                for route in (web.post(path, self.create), web.get(path, self.list), web.get(path + "/{id}", self.get))
            ),
        ]

    async def upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        self.files[name := f"file-{len(self.files)}"] = form["file"].file.read()
        return as_json({"id": name, "object": "file"})

    async def download(self, request):
        name = request.match_info["id"]
        return error(404, "No such file.") if name in self.gone else web.Response(body=self.files[name])

    async def create(self, request):
        order, name = await request.json(), f"batch_{len(self.batches)}"
        lines = order.get("requests") or [orjson.loads(x) for x in self.files[order["input_file_id"]].splitlines()]
        assert len({line["custom_id"] for line in lines}) == len(lines)
        batch = {"id": name, "order": order, "size": len(lines), "owner": self.sent_key(request), "at": time.time()}
        self.batches[name] = batch
        if len(lines) <= self.most_queued:
            results = [await self.run_line(request, line) for line in reversed(lines)]
            failed = [r for r in results if "result" not in r and (r["response"] or {}).get("status_code") != 200]
            self.files[name] = b"".join(orjson.dumps(r) + b"\n" for r in results if r not in failed)
            self.files[f"{name}-errors"] = b"\n".join(map(orjson.dumps, failed))
        instead = self.after_creating and await self.after_creating()
        return instead if instead is not None else as_json(self.view(batch))

    async def run_line(self, request, line):
        body = line.get("body") or line["params"]
        self.lines.append(call := Call(request, body, len(orjson.dumps(body))))
        response = await self.respond(call)
        payload, expired, ok = orjson.loads(response.body), b"expire" in response.body, response.status == 200
        if "params" not in line:
            answered = None if expired else {"status_code": response.status, "body": payload}
            return {
                "custom_id": line["custom_id"],
                "response": answered,
                "error": {"code": "batch_expired"} if expired else None,
            }
        result = (
            {"type": "succeeded", "message": payload}
            if ok
            else {"type": "errored", "error": {"type": "error", **payload}}
        )
        return {"custom_id": line["custom_id"], "result": {"type": "expired"} if expired else result}

    def visible(self, request):
        return {name: batch for name, batch in self.batches.items() if batch["owner"] == self.sent_key(request)}

    async def get(self, request):
        batch = self.visible(request).get(request.match_info["id"])
        return as_json(self.view(batch)) if batch else error(404, "No such batch.")

    async def list(self, request):
        """One to a page, so that paging is always exercised."""
        names = [*reversed(self.visible(request))]
        after = request.query.get("after") or request.query.get("after_id")
        names = names[names.index(after) + 1 :] if after else names
        page = [self.view(self.batches[name]) for name in names[:1]]
        return as_json({"data": page, "has_more": len(names) > 1, "last_id": names[0] if names else None})

    def view(self, batch):
        name = batch["id"]
        if "requests" in batch["order"]:
            counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
            created = datetime.fromtimestamp(batch["at"], UTC).isoformat().replace("+00:00", "Z")
            return {
                "id": name,
                "type": "message_batch",
                "created_at": created,
                "expires_at": created,
                "processing_status": "in_progress" if self.held else "ended",
                "request_counts": counts | {"processing" if self.held else "succeeded": batch["size"]},
                "results_url": f"{self.url}/messages/batches/{name}/results",
            }
        view = {"id": name, "object": "batch", "created_at": int(batch["at"]), **batch["order"]}
        if name not in self.files:
            return view | {
                "status": "failed",
                "errors": {"data": [{"code": "token_limit_exceeded", "message": "Full"}]},
            }
        if self.held:
            return view | {"status": "in_progress"}
        return view | {"status": "completed", "output_file_id": name, "error_file_id": f"{name}-errors"}
