"""The mocks are only evidence if the providers' own SDKs accept them. Each SDK validates every response here."""

import inspect

import anthropic
import openai
import orjson
import pytest

from tests.batch_server import BatchServer
from tests.server import error
from tests.support import KEY, record, sweep

ASK = {"model": "model", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello?"}]}


@pytest.fixture
async def server():
    async with BatchServer(key=KEY) as running:
        yield running


async def test_openais_sdk(server):
    async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY, max_retries=0) as client:
        reply = openai.types.chat.ChatCompletion.model_validate((await client.chat.completions.create(**ASK)).to_dict())
        assert reply.choices[0].message.content == "It is about a sore knee."
        line = orjson.dumps({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": ASK})
        file = await client.files.create(file=("in.jsonl", line), purpose="batch")
        order = {"input_file_id": file.id, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
        made = [await client.batches.create(**order, metadata={"n": n}) for n in "12"]
        assert [batch.metadata async for batch in client.batches.list()] == [{"n": "2"}, {"n": "1"}]
        batch = openai.types.Batch.model_validate((await client.batches.retrieve(made[0].id)).to_dict())
        assert orjson.loads((await client.files.content(batch.output_file_id)).content)["custom_id"] == "a"
        server.answer = lambda call: error(400, code="unsupported_value", param="temperature")
        with pytest.raises(openai.BadRequestError) as caught:
            await client.chat.completions.create(**ASK)
        assert (caught.value.code, caught.value.param) == ("unsupported_value", "temperature")


async def test_anthropics_sdk(server):
    async with anthropic.AsyncAnthropic(base_url=server.origin, api_key=KEY, max_retries=0) as client:
        reply = anthropic.types.Message.model_validate((await client.messages.create(**ASK)).to_dict())
        assert reply.content[0].text == "It is about a sore knee."
        made = [await client.messages.batches.create(requests=[{"custom_id": n, "params": ASK}]) for n in "ab"]
        assert [batch.id async for batch in client.messages.batches.list()] == [made[1].id, made[0].id]
        anthropic.types.messages.MessageBatch.model_validate(made[0].to_dict())
        [line] = [line async for line in await client.messages.batches.results(made[0].id)]
        assert (line.custom_id, line.result.message.content) == ("a", reply.content)


async def test_azure_is_called_as_its_sdk_calls_it(server, monkeypatch):
    async with openai.AsyncAzureOpenAI(azure_endpoint=server.origin, api_key=KEY, api_version="2024-10-21") as client:
        await client.chat.completions.create(**ASK)
    monkeypatch.setenv("POLAR_API_KEY", KEY)
    await sweep(server, [record()], base_url=f"{server.origin}/openai/deployments/model?api-version=2024-10-21")
    theirs, ours = ((call.request.path_qs, call.request.headers["api-key"]) for call in server.calls)
    assert ours == theirs


async def test_the_sdks_read_the_streams_and_the_responses_api(server):
    said = "It is about a sore knee."
    async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY, max_retries=0) as client:
        async with client.chat.completions.stream(**ASK) as stream:
            assert (await stream.get_final_completion()).choices[0].message.content == said
        ask = {"model": "model", "input": ASK["messages"]}
        assert (
            openai.types.responses.Response.model_validate((await client.responses.create(**ask)).to_dict()).output_text
            == said
        )
        async with client.responses.stream(**ask) as stream:
            assert (await stream.get_final_response()).output_text == said
    client = anthropic.AsyncAnthropic(base_url=server.origin, api_key=KEY, max_retries=0)
    async with client, client.messages.stream(**ASK) as stream:
        assert await stream.get_final_text() == said


async def test_the_responses_api_is_sent_only_fields_that_its_sdk_knows(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    await sweep(None, [record(turns=2)], model_a_provider="openai-responses")
    known = inspect.signature(openai.OpenAI(api_key=KEY).responses.create).parameters
    assert [call.body.keys() - known.keys() for call in server.calls] == [set(), set()]
