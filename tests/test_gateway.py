"""The gateway as a proxy: transparent and private."""

import asyncio
import base64
import gzip
import http.client
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import zlib
from dataclasses import astuple

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from jev_prune import formats
from jev_prune.cli import main
from jev_prune.gateway.parsing import Reader
from jev_prune.gateway.replies import OverflowReplacer, Watcher
from jev_prune.gateway.routes import Route
from jev_prune.hosts.codex.daemon import ByLogin
from jev_prune.transcripts.streams import zstd
from tests.gateway_rig import DEADLINE, gateway, upstream

STREAM = [("Content-Type", "text/event-stream")]
COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd().compress}
# Watched by the gateway, since it could be pruned; spelled as no serialiser would spell it.
HISTORY = """{ "tools": [{"name": "Bash"}], "n": 1.50, "model": "caf\u00e9 \\ud83d", "input": [
 {"type": "function_call", "call_id": "a", "name": "Bash", "arguments": "{}"},
 {"type": "function_call_output", "call_id": "a", "output": "ok"} ] }""".encode()


@pytest.mark.parametrize("encoding", [None, *COMPRESS])
@pytest.mark.parametrize("body", [HISTORY, b"not json", b"[1]", b'{"input": [7]}', b"[" * 9999])
def test_a_body_with_nothing_to_project_goes_through_byte_for_byte(body, encoding):
    body = COMPRESS[encoding](body) if encoding else body
    headers = {"Authorization": "Bearer k", "X-Odd": "1"}
    headers |= {"Content-Encoding": encoding} if encoding else {}
    with upstream() as far, gateway(far.url) as near:
        assert near.send("/v1/responses?a=%2F&a=2", body, headers).status == 200
    [seen] = far.seen
    assert (seen.path, seen.data) == ("/v1/responses?a=%2F&a=2", body)
    added = {"Host": far.url[7:], "Content-Length": str(len(body)), "Accept-Encoding": "identity"}
    assert dict(seen.headers) == headers | added


@pytest.mark.parametrize(("method", "path"), [("POST", "/responses"), ("DELETE", "/files/1")])
@pytest.mark.parametrize("status", [200, 307, 400, 401, 429, 529])
def test_replies_pass_through_and_redirects_are_not_followed(status, method, path):
    data = gzip.compress(b'{"error": "slow down"}')
    headers = [("Retry-After", "7"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    headers += [("Content-Encoding", "gzip"), ("Location", "/elsewhere")]
    with upstream(lambda r: r.reply(status, data, headers)) as far, gateway(far.url) as near:
        near.send(path, HISTORY, method=method)
        response = near.send(path, HISTORY, method=method)
    assert (response.status, response.data) == (status, data)
    assert set(headers) <= set(response.getheaders())
    assert [(r.command, r.path, r.headers["Cookie"]) for r in far.seen] == [
        (method, path, None)
    ] * 2


def test_a_stream_is_relayed_as_it_arrives_and_a_disconnect_cancels_it():
    hung_up = threading.Event()

    def respond(request):
        request.reply(200, b"data: half a li", STREAM, length=False)
        if request.rfile.read(1) == b"":
            hung_up.set()

    with upstream(respond) as far, gateway(far.url) as near:
        with near.connect() as connection:
            connection.request("POST", "/responses", HISTORY)
            with connection.getresponse() as response:
                assert response.read(15) == b"data: half a li"
                assert not hung_up.is_set()
        assert hung_up.wait(DEADLINE)


def test_a_reply_that_breaks_off_does_not_look_complete():
    def respond(request):
        request.reply(200, b"5\r\nhello\r\n", [*STREAM, ("Transfer-Encoding", "chunked")], False)

    with (
        upstream(respond) as far,
        gateway(far.url) as near,
        pytest.raises(http.client.IncompleteRead),
    ):
        near.send("/responses", HISTORY)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "page.example"},
        {"Host": "127.0.0.1.page.example:80"},
        {"Host": "["},
    ],
)
def test_browsers_and_foreign_hosts_are_refused(headers):
    with upstream() as far, gateway(far.url) as near:
        assert near.send("/responses", HISTORY, headers).status in (400, 403)
        assert not far.seen
        assert near.send("/responses", HISTORY, {"Host": "localhost:1"}).status == 200


def test_only_the_configured_upstream_is_reached():
    with upstream() as far, upstream() as other, gateway(far.url + "/v1") as near:
        for path in (f"{other.url}/a", f"//{other.url[7:]}/a", "/v1/a", "/a"):
            near.send(path)
    assert not other.seen
    assert [seen.path for seen in far.seen][2:] == ["/v1/a", "/v1/a"]


def test_a_chatgpt_login_goes_to_its_own_backend():
    with (
        upstream() as api,
        upstream() as chat,
        gateway(ByLogin(URL(api.url + "/v1"), URL(chat.url + "/backend-api/codex"))) as near,
    ):
        near.send("/backend-api/codex/responses", HISTORY)
        near.send("/backend-api/codex/models", b"", {"chatgpt-account-id": "1"}, "GET")
    assert [seen.path for seen in api.seen] == ["/v1/responses"]
    assert [seen.path for seen in chat.seen] == ["/backend-api/codex/models"]


@pytest.mark.parametrize("encoding", ["identity", "chunked", *COMPRESS])
def test_a_body_past_the_limit_is_refused(encoding):
    body, headers = json.dumps({"input": " " * 5000}).encode(), {}
    if encoding in COMPRESS:
        body, headers = COMPRESS[encoding](body), {"Content-Encoding": encoding}
    elif encoding == "chunked":
        body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        headers = {"Transfer-Encoding": "chunked"}
    with upstream() as far, gateway(far.url, limit=4096) as near:
        response = near.send("/responses", body, headers)
    assert response.status == 413
    assert b"larger than" in response.data
    assert not far.seen


def test_only_websockets_that_would_carry_history_are_declined():
    async def echo(request):
        if request.path == "/moved":
            raise web.HTTPTemporaryRedirect("/realtime")
        await (far := web.WebSocketResponse()).prepare(request)
        await far.send_str(request.headers["Authorization"] + await far.receive_str())
        return far

    async def talk():
        app = web.Application()
        app.router.add_get("/{path}", echo)
        async with Server(app) as far, aiohttp.ClientSession(headers={"Authorization": "k"}) as s:
            with gateway(str(far.make_url(""))) as near:
                async with s.ws_connect(near.url + "/realtime") as line:
                    await line.send_str("!")
                    assert await line.receive_str() == "k!"
                for path, status in (("/responses", 426), ("/moved", 502)):
                    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
                        await s.ws_connect(near.url + path)
                    assert refused.value.status == status

    asyncio.run(talk())


@given(st.lists(st.integers(0, 200)), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
def test_usage_is_read_wherever_a_stream_is_split(cuts, newline, may_rewrite):
    events = [
        b'data: {"message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 90}}}',
        b'data: {"delta": "\\"error\\" context_length_exceeded", "usage": null}',
        b'data: {"usage": {"output_tokens": 7}}',
        b": no end",
    ]
    stream = (newline * 2).join(events)
    watcher = OverflowReplacer("anthropic", "", b"{}") if may_rewrite else Watcher("anthropic", "")
    assert fed(watcher, stream, cuts) == stream
    assert astuple(watcher.usage)[:3] == (95, 7, 90)
    assert not watcher.overflowed


@given(st.lists(st.integers(0, 200)), st.booleans())
def test_usage_is_read_wherever_bedrocks_frames_are_split(cuts, is_wrapped):
    def frame(event):
        payload = json.dumps(event).encode()
        if is_wrapped:
            payload = json.dumps({"bytes": base64.b64encode(payload).decode()}).encode()
        return struct.pack(">III", len(payload) + 19, 3, 0) + b"abc" + payload + bytes(4)

    usage = {"inputTokens": 5, "cacheReadInputTokens": 90, "outputTokens": 7, "totalTokens": 102}
    stream = frame({"delta": {"text": "a\n"}}) + frame({"usage": usage}) + b"damage that follows"
    watcher = Watcher("converse", "")
    watcher.start("application/vnd.amazon.eventstream")
    assert fed(watcher, stream, cuts) == stream
    assert astuple(watcher.usage)[:3] == (95, 7, 90)


def fed(watcher, stream, cuts):
    pieces = [stream[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    return b"".join(map(watcher.feed, [*filter(None, pieces), b""]))


WORDS = st.text('ab"\\]},\né\U0001f600', max_size=6)


@given(st.lists(st.tuples(st.integers(0, 9), st.lists(WORDS, max_size=9)), max_size=6), st.data())
def test_reading_only_what_is_new_equals_reading_it_all(changes, data):
    reader, messages = Reader(), []
    style = data.draw(st.sampled_from([{"indent": 1}, {"separators": ",:", "ensure_ascii": False}]))
    for dropped, added in changes:
        del messages[max(0, len(messages) - dropped) :]
        messages += [{"role": "tool", "tool_call_id": "a", "content": text} for text in added]
        body = {"model": "é", "messages": messages, "tools": [{"messages": added}]}
        raw = json.dumps(body, **style).encode()
        parsed = reader.parse(raw, Route("chat"))
        assert list(parsed.body.items()) == list(body.items())
        assert parsed.conversation() == formats.read(body, "chat")
        for damaged in (raw[:-1], raw + b"1", raw[:-1] + b",}", raw[:-1] + b',"messages":[]}'):
            with pytest.raises(ValueError, match=r"(?i)expect"):
                reader.parse(damaged, Route("chat"))
        reader.parse(raw, Route("chat")).conversation()


def test_the_command_serves_and_never_repeats_a_credential(home):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody.getsockname()[1]}/v1"
        command = [sys.executable, "-m", "jev_prune", "gateway", "--upstream", url, "--port", "0"]
        env = os.environ | {"PATH": os.path.dirname(sys.executable)}  # noqa: PTH120
        with subprocess.Popen(command, stdout=-1, stderr=-1, env=env) as process:
            try:
                base = process.stdout.readline().decode().strip()
                connection = http.client.HTTPConnection(base.split("/")[2], timeout=DEADLINE)
                connection.request("POST", "/v1/responses?key=CANARY", HISTORY, {"Key": "CANARY"})
                response = connection.getresponse()
                said = response.read()
                connection.sock.sendall(b"GET / HTTP/1.1\r\nKey CANARY\r\n\r\n")
                assert b" 400 " in connection.sock.recv(99)
                connection.close()
            finally:
                process.send_signal(signal.SIGINT)
            said += process.stderr.read()
    assert base.startswith("http://127.0.0.1:")
    assert (response.status, process.returncode) == (502, 0)
    assert b"no answer from 127.0.0.1" in said
    assert b"Traceback" not in said
    assert b"CANARY" not in said + b"".join(file.read_bytes() for file in home.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--upstream", "127.0.0.1/v1"], "http://"),
        (["--upstream", "http://me:CANARY@127.0.0.1"], "password"),
        (["--upstream", "http://127.0.0.1:port"], "not a valid URL"),
        (["--port", "70000"], "--port"),
        (["--certificate", "missing.pem"], "missing.pem: No such file"),
        (["--certificate", __file__], "certificate and its key"),
        (["--window", "0"], "--window"),
        (["--upstream", "http://localhost:8377"], "own address"),
        (["--port", "{taken}"], "in use"),
    ],
)
def test_bad_options_are_named(options, cause, capsys):
    with upstream() as far, upstream() as taken:
        options = [option.format(taken=taken.server_port) for option in options]
        assert main(["gateway", "--upstream", far.url, *options]) == 1
    errors = capsys.readouterr().err
    assert cause in errors
    assert "CANARY" not in errors
