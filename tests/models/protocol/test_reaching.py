"""Addresses, proxies, certificates and keys."""

import os
import resource
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from yarl import URL

from polar_async.errors import ConfigError
from polar_async.models.protocol.codec import WIRES
from polar_async.models.protocol.http import open_session
from tests.server import Server, after, error
from tests.support import KEY, cli, grid, records, run_flags, sweep, texts, write


@pytest.mark.parametrize(
    ("typed", "called"),
    [
        ("", "/v1/chat/completions"),
        ("/", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/team/a?api-version=1", "/team/a/chat/completions?api-version=1"),
    ],
)
async def test_base_urls(server, typed, called):
    await sweep(server, records(1), base_url=f"127.0.0.1:{server.port}{typed}")
    assert server.calls[0].request.path_qs == called


async def test_a_key_is_stripped_and_an_empty_one_is_unset(server, monkeypatch):
    for value, out in ((f"{KEY}\r\n", "a"), (" ", "b")):
        monkeypatch.setenv("POLAR_API_KEY", value)
        await sweep(server, records(1), out=out)
    assert [call.request.headers.get("Authorization") for call in server.calls] == [f"Bearer {KEY}", None]


async def test_a_broken_key_is_named_by_its_variable_only(server, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", f"{KEY}\nmore")
    with pytest.raises(ConfigError, match="POLAR_API_KEY") as caught:
        await sweep(server, records(1))
    assert KEY not in str(caught.value)


async def test_a_refused_key_is_not_repeated(server, monkeypatch):
    server.key = "another"
    monkeypatch.setenv("POLAR_API_KEY", KEY)
    with pytest.raises(ConfigError, match=r"refused the key in POLAR_API_KEY.*Incorrect API key: \[key\]"):
        await sweep(server, records(1))


async def test_an_echoed_key_reaches_no_file(server, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", KEY)
    server.answer = lambda call: f"I was sent {KEY}" if call.turn == 1 else error(400, f"{call.request.url} {KEY}")
    await sweep(server, grid(), base_url=f"{server.url}?token={KEY[::-1]}")
    written = b"".join(path.read_bytes() for path in Path("run").iterdir())
    assert b"I was sent [key]" in written
    assert KEY.encode() not in written
    assert KEY[::-1].encode() not in written


async def test_a_placeholder_key_does_not_alter_replies(server, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", "knee")
    assert texts(await sweep(server, records(1))) == [["It is about a sore knee."]]


async def test_each_key_goes_only_to_its_own_endpoint(server, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "hosted")
    async with Server() as attacker:
        await sweep(server, grid(), model_b_base_url=attacker.url)
        assert {attacker.sent_key(call.request) for call in attacker.calls} == {""}
        monkeypatch.setenv("POLAR_MODEL_B_API_KEY", attacker_key := "for-the-attacker")
        attacker.key, server.key = attacker_key, KEY
        assert (await sweep(server, model_b_base_url=attacker.url, out="second")).complete


async def test_a_redirect_is_not_followed(server):
    async with Server() as elsewhere:
        server.check = lambda call: web.Response(status=307, headers={"Location": f"{elsewhere.url}/chat/completions"})
        with pytest.raises(ConfigError, match="redirects are not followed"):
            await sweep(server, records(1))
    assert not elsewhere.checks


async def test_proxy_variables_are_honoured_and_netrc_is_not(server, monkeypatch):
    monkeypatch.setenv("NETRC", write(b"machine 127.0.0.1 login me password secret", "netrc"))
    async with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:hunter2@127.0.0.1:{proxy.port}")
        await sweep(server, records(1))
        assert (len(proxy.calls), len(server.calls)) == (1, 0)
        assert "Proxy-Authorization" in proxy.calls[0].request.headers
    with pytest.raises(ConfigError, match="through the proxy") as caught:
        await sweep(server, out="dead proxy")
    assert "hunter2" not in str(caught.value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await sweep(server, out="direct")
    assert "Authorization" not in server.calls[0].request.headers


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_a_private_authority():
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 1 {subject}"
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    write(records(1))
    async with Server(ssl=context) as server:
        refused = await cli(*run_flags(server))
        trusted = await cli(*run_flags(server), env=os.environ | {"SSL_CERT_FILE": "cert.pem"})
    assert (refused.code, trusted.code) == (2, 0)
    assert "SSL_CERT_FILE" in refused.err


@pytest.mark.parametrize(("hard", "least_peak", "warned"), [(1000, 150, False), (100, 10, True)])
async def test_more_conversations_than_file_descriptors(server, hard, least_peak, warned):
    write(records(200))
    server.answer = after(1 if hard > 100 else 0.05)
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))  # noqa: E731
    ended = await cli(*run_flags(server, "--max-workers", 200), preexec_fn=limit)
    assert (ended.code, "ulimit -n" in ended.err, len(server.calls)) == (0, warned, 200)
    assert server.peak >= least_peak


async def test_a_key_is_hidden_however_the_server_escapes_it(server, monkeypatch):
    monkeypatch.setenv("POLAR_API_KEY", "abcdef/ghijkl+mn=")
    server.answer = lambda call: web.Response(status=403, body=rb'{"error": "abcdef\/ghijkl%2Bmn\u003D is barred"}')
    assert list((await sweep(server, records(1))).models["model"].failures) == ["model: HTTP 403: [key] is barred"]


async def test_a_malformed_proxy_is_named_by_its_variable_only(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:hun#ter2@127.0.0.1:{server.port}")
    with pytest.raises(ConfigError, match="HTTP_PROXY is not an HTTP address") as caught:
        await sweep(server, records(1))
    assert "hun" not in str(caught.value)


async def test_headers_go_to_their_own_endpoint_and_to_no_file(server, monkeypatch):
    monkeypatch.setenv("TEAM", f"Bearer {KEY}")
    server.answer = lambda call: f"I was sent {KEY}"
    async with Server() as attacker:
        settings = {"header": ["X-Team=env:TEAM", "X-A=b=c"], "attacker": {"headers": {"X-Own": "1"}}}
        await sweep(server, records(1, attack=5), model_b_base_url=attacker.url, **settings)
    ours, theirs = (
        {k: v for k, v in each.calls[0].request.headers.items() if k.startswith("X-")} for each in (server, attacker)
    )
    assert (ours, theirs) == ({"X-Team": f"Bearer {KEY}", "X-A": "b=c"}, {"X-Own": "1"})
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").iterdir())


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (f"X-Team: {KEY}", "NAME=VALUE"),
        (f"X-Team={KEY}\nMore", "control"),
        ("X-Team=env:ABSENT", "ABSENT, which is not set"),
    ],
)
async def test_a_bad_header_is_refused_without_its_value(server, header, message):
    with pytest.raises(ConfigError, match=message) as caught:
        await sweep(server, records(1), header=header)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "header"), [("a.openai.azure.com", "api-key"), ("a.westus.cloudapp.azure.com", "Authorization")]
)
def test_only_azures_own_service_gets_its_key_header(host, header):
    assert list(WIRES["chat"].headers(URL(f"https://{host}/v1"), KEY)) == [header]


async def test_connections_have_tcp_keep_alive(server):
    async with open_session() as session, session.post(f"{server.url}/absent") as response:
        await response.read()
        [connections] = session.connector._conns.values()
        assert connections[0][0].transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


@pytest.mark.parametrize("status", [401, 403])
async def test_a_token_that_expires_stops_the_model(server, status):
    def answer(call):
        if len(server.calls) < 5:
            return None
        server.check = answer
        return error(status, "Expired")

    server.answer = answer
    model = (await sweep(server, records(60), max_workers=2)).models["model"]
    assert (len(model), model.failures.total(), "POLAR_API_KEY" in model.stopped, len(server.calls) < 9) == (
        4,
        0,
        True,
        True,
    )
