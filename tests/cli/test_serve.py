"""`tarn serve` as an HTTP server: who may use it, its limits, and how it starts and ends."""

import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
from dataclasses import replace

import pytest
from driver import TARN, error_of, tarn
from scripted import write_model
from serving import eventually, serving
from synth_gguf import SHAPES

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
SHORT = {"model": "any", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
ENDLESS = SHORT | {"max_tokens": 1 << 20, "ignore_eos": True}


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    """It would take hours to fill its context."""
    shape = replace(SHAPES["micro-llama"], context=1 << 21)
    return write_model(tmp_path_factory.mktemp("serve") / "long.gguf", shape=shape, mix="q4_0")


@pytest.fixture(scope="module")
def server(long_model):
    flags = ["--max-body", "1MiB", "--allow-origin", "https://Chat.example.com/", "--allow-host", "llm.example.com"]
    with serving(TARN, long_model, "-t", 1, *flags) as started:
        yield started


def outcome(response):
    with response:
        return response.status, json.loads(response.read())


def request_bytes(path, body, *headers, version="1.1"):
    data = json.dumps(body)
    return "\r\n".join([f"POST {path} HTTP/{version}", f"Content-Length: {len(data)}", *headers, "", data]).encode()


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def read_to_end(connection):
    with connection.makefile("rb") as file:
        return file.read()


def running(server):
    metrics = server.metrics()
    return metrics["sequences_running"] + metrics["sequences_waiting"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "LLM.example.com"}, 200),
        ({"Host": "rebound.example.com:8080"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Origin": "https://chat.example.com"}, 200),
        ({"Origin": "http://chat.example.com"}, 403),
        ({"Origin": "http://localhost.example.com"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(server, headers, status):
    response = server.send(CHAT, SHORT, **headers)
    assert outcome(response)[0] == status
    assert response.getheader("Access-Control-Allow-Origin") == (headers.get("Origin") if status == 200 else None)


def test_the_key(model):
    with serving(TARN, "-m", model, env={"TARN_API_KEY": "sesame"}) as server:
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "sesame"}, {"x_api_key": "sesame!"}):
            for path, body in ((CHAT, SHORT), ("/metrics", None), ("/v1/models", None), ("/nothing", None)):
                assert outcome(server.send(path, body, **wrong))[0] == 401
        assert server.post(CHAT, SHORT, Authorization="bearer sesame")["choices"]
        assert server.post(MESSAGES, SHORT, x_api_key="sesame")["role"] == "assistant"
        assert outcome(server.send("/health")) == (200, {"status": "ok"})
        asked = {"Origin": "http://localhost:3000", "Access_Control_Request_Headers": "authorization"}
        with server.send(CHAT, method="OPTIONS", **asked) as preflight:
            assert (preflight.status, preflight.getheader("Access-Control-Allow-Headers")) == (204, "authorization")
        assert "sesame" not in server.log()


@pytest.mark.parametrize("path", [CHAT, MESSAGES])
@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"body": b"{"}, 400, "truncated"),
        ({"body": b"[]"}, 400, "not a JSON object"),
        ({"body": b'{"a": "\xff"}'}, 400, "UTF-8"),
        ({"body": b"[" * 100_000}, 400, "simplify"),
        ({"body": SHORT, "Content_Encoding": "gzip"}, 400, "gzip"),
        ({"body": b" " * (8 << 20)}, 413, "larger than 1"),
        ({"body": SHORT, "Cookie": "a" * 40_000}, 431, "headers"),
        ({}, 405, "use POST"),
    ],
)
def test_a_refusal_has_the_form_of_its_api(server, path, sent, status, cause):
    found, body = outcome(server.send(path, **sent))
    assert (found, body.get("type")) == (status, "error" if path == MESSAGES else None)
    assert cause in body["error"]["message"]


def test_an_unknown_route_is_told_the_known_ones(server):
    status, body = outcome(server.send("/chat/completions", SHORT))
    assert status == 404
    assert CHAT in body["error"]["message"]


def test_what_is_not_http_is_refused(server):
    with server.connect() as connection:
        connection.sendall(b"\x16\x03\x01\x02\x00\x01\r\n\r\n")
        assert outcome(read_response(connection))[0] == 400


@pytest.mark.parametrize("coding", ["gzip", "chunked, identity", "identity\r\nContent-Length: 0"])
def test_a_body_cannot_pass_for_a_request(server, coding):
    with server.connect() as connection:
        connection.sendall(
            f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: {coding}\r\n\r\nGET /health HTTP/1.1\r\n\r\n".encode()
        )
        assert re.findall(rb"HTTP/1.1 (\d+) ", read_to_end(connection)) == [b"400"]


def test_the_limits_hold_for_a_request_in_pieces(server):
    with server.connect() as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX")
        for _ in range(10):
            connection.sendall(b"-A: " + b"a" * 8000 + b"\r\nX")
            server.metrics()  # a pause, in which the server reads that piece
        connection.sendall(b": b\r\n\r\n")
        assert outcome(read_response(connection))[0] == 431
    assert outcome(server.send(CHAT, iter([b" " * 100_000] * 11)))[0] == 413


def test_stalled_uploads_hold_up_only_large_bodies(server):
    def padded(size):
        return SHORT | {"user": "a" * size}

    def stall_one():
        held.enter_context(server.connect()).sendall(request_bytes(CHAT, padded(1_000_000))[:-1])

    def is_refused():
        """The server reads all the bodies at once, and may refuse a stalled one instead. Another takes its place."""
        if outcome(server.send(CHAT, padded(1_000_000)))[0] == 429:
            return True
        with contextlib.suppress(ConnectionError):
            stall_one()
        return False

    with contextlib.ExitStack() as held:
        for _ in range(5):
            stall_one()
        eventually(is_refused)
        assert server.post(CHAT, padded(200_000))["choices"]
    eventually(lambda: outcome(server.send(CHAT, padded(1_000_000)))[0] == 200)


@pytest.mark.slow
def test_a_whole_response_has_a_limit(server):
    body = {"prompt": [[7] * 200] * 128, "echo": True, "logprobs": 20, "max_tokens": 0}
    status, answer = outcome(server.send("/v1/completions", body))
    assert (status, "for a stream" in answer["error"]["message"]) == (400, True)
    eventually(lambda: running(server) == 0)


def test_the_forms_that_a_request_may_take(server):
    body = SHORT | {"seed": 1}
    data, expected = json.dumps(body).encode(), server.post(CHAT, body)["choices"]
    with server.connect() as connection:
        for byte in request_bytes(CHAT + "?beta=true", body):
            connection.sendall(bytes([byte]))
        assert outcome(read_response(connection))[1]["choices"] == expected

        connection.sendall(
            f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        chunks = (b"\xef\xbb\xbf", data[:9], data[9:], b"")
        connection.sendall(b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks))
        assert outcome(read_response(connection))[1]["choices"] == expected

        connection.sendall(b"\r\nHEAD /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        both = read_to_end(connection)
        assert (both.count(b" 200 OK"), both.count(b'"ok"')) == (2, 1)


def test_an_event_is_one_line_to_any_reader(tmp_path):
    text = "a\u2028b\u2029c\x85d"  # httpx ends a line at each of these, as str.splitlines does
    model = write_model(tmp_path / "model.gguf", [text])
    with serving(TARN, model, "-t", 1) as server, server.send(CHAT, SHORT | {"stream": True}) as response:
        lines = response.read().decode().splitlines()
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]
    assert "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks) == text


def test_a_stream_to_a_proxy_that_speaks_http_1_0(server):
    with server.connect() as connection:
        connection.sendall(request_bytes(CHAT, SHORT | {"stream": True}, version="1.0"))
        head, _, body = read_to_end(connection).partition(b"\r\n\r\n")
    assert b"chunked" not in head
    assert re.fullmatch(rb"(data: \{.*\}\n\n)+data: \[DONE\]\n\n", body)


@pytest.mark.parametrize(
    "body", [ENDLESS, ENDLESS | {"stream": True}, SHORT | {"messages": [{"role": "user", "content": "7" * 200_000}]}]
)
def test_a_client_that_leaves_is_cancelled(server, body):
    before = server.metrics()["cancellations_total"]
    with server.connect() as connection:
        connection.sendall(request_bytes(CHAT, body))
        eventually(lambda: running(server) == 1)
    eventually(lambda: running(server) == 0 and server.metrics()["cancellations_total"] == before + 1)


@pytest.mark.slow
def test_a_full_queue(long_model):
    with serving(TARN, long_model, "-t", 1, "-np", 1, "--max-queue", 1) as server:
        with server.send(CHAT, ENDLESS | {"stream": True}):
            assert outcome(server.send(CHAT, SHORT | {"n": 2}))[0] == 429
            # It has its headers, and then signs of life, although it has to wait.
            with server.send(CHAT, ENDLESS | {"stream": True}) as waiting:
                for path in (CHAT, MESSAGES):
                    response = server.send(path, SHORT)
                    assert (outcome(response)[0], response.getheader("Retry-After")) == (429, "1")
                assert server.post("/tokenize", {"content": "a"})["tokens"]  # which needs no place in the queue
                assert any(line.startswith(b":") for line in waiting)
        eventually(lambda: running(server) == 0)
        assert len(server.post(CHAT, SHORT | {"n": 5})["choices"]) == 5


def test_connections_beyond_the_limit(long_model):
    with serving(TARN, long_model, "-t", 1, "--max-connections", 2) as server, contextlib.ExitStack() as held:
        idle = held.enter_context(server.connect())
        held.enter_context(server.send(CHAT, ENDLESS | {"stream": True}))
        eventually(lambda: held.enter_context(server.send(CHAT, ENDLESS | {"stream": True})).status == 200)
        assert idle.recv(1) == b""  # it made room
        response = server.send(MESSAGES, SHORT)
        status, body = outcome(response)
        assert (status, response.getheader("Retry-After"), body["type"]) == (503, "1", "error")


def test_stalled_clients_time_out(long_model):
    with serving(TARN, long_model, "-t", 1, "--timeout", 1) as server, contextlib.ExitStack() as held:
        idle, slow = (held.enter_context(server.connect()) for _ in range(2))
        slow.sendall(request_bytes(CHAT, SHORT)[:-1])
        held.enter_context(server.stalled_client())
        assert server.post(CHAT, SHORT)["choices"]
        assert idle.recv(1) == b""
        assert outcome(read_response(slow))[0] == 408
        eventually(lambda: server.metrics()["cancellations_total"] == 1 and running(server) == 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_shutting_down(long_model, number):
    with serving(TARN, long_model, "-t", 1) as server, server.connect() as idle, server.connect() as whole:
        whole.sendall(request_bytes(CHAT, ENDLESS))
        with server.stalled_client(), server.send(MESSAGES, ENDLESS | {"stream": True}) as stream:
            eventually(lambda: running(server) == 2)
            server.process.send_signal(number)
            # This raises if the chunked body has no end.
            assert stream.read().split(b"\n\n")[-2].startswith(b"event: error\n")
            assert outcome(read_response(whole))[0] == 503
            assert server.process.wait(120) == 130
        assert idle.recv(1) == b""


@pytest.mark.parametrize("flags", [["-v"], ["--log-requests"]])
def test_prompts_are_logged_only_if_asked_for(model, flags):
    with serving(TARN, model, *flags) as server:
        for _ in range(2):
            server.post(CHAT, SHORT | {"messages": [{"role": "user", "content": "private"}], "colour": "red"})
        assert outcome(server.send(CHAT, SHORT | {"temperature": "private"}))[0] == 400
        assert ("private" in server.log()) == ("--log-requests" in flags)
        assert server.log().count("ignoring 'colour'") == 1


def test_metrics_count_what_was_served(model):
    with serving(TARN, model) as server:
        body = {"prompt": [7] * 100, "max_tokens": 5, "ignore_eos": True}
        usages = [server.post("/v1/completions", body)["usage"] for _ in range(2)]
        eventually(lambda: running(server) == 0)
        metrics = server.metrics()
    assert (metrics["prompt_tokens_total"], metrics["generated_tokens_total"]) == (200, 10)
    assert metrics["cached_prompt_tokens_total"] == usages[1]["prompt_tokens_details"]["cached_tokens"] > 0
    assert metrics["time_to_first_token_seconds_count"] == metrics['request_seconds_bucket{le="+Inf"}'] == 2
    assert 0 < metrics["kv_cache_bytes"] <= metrics['allocator_reserved_bytes{pool="cache"}'] < metrics["rss_bytes"]


@pytest.mark.parametrize(("flags", "name"), [([], None), (["--alias", "my/model"], "my/model")])
def test_it_says_where_it_listens(model, flags, name):
    command = [TARN, "serve", model, "--port", "0", "--json", "-q", "-c", "100", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            started = json.loads(process.stdout.readline())
        finally:
            process.terminate()
        assert process.stderr.read().decode() == f"tarn: listening on {started['url']}\n"
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", started["url"])
    assert (started["model"], started["context"], process.returncode) == (name or model.name, 100, 130)


def test_a_port_that_is_taken(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port" in error_of(tarn("serve", model, "--port", taken.getsockname()[1]))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "the model is missing"),
        (["a.gguf", "-m", "b.gguf"], "'a.gguf' was not expected"),
        (["a.gguf", "--api-key", ""], "--api-key: it is empty"),
        (["a.gguf", "--allow-origin", "example.com"], "not an origin"),
        (["a.gguf", "--allow-host", "example.com:80"], "without a port"),
        (["a.gguf", "--raw"], "/v1/completions"),
        (["a.gguf", "--cache-dir", "x", "--no-prefix-cache"], "drop one"),
    ],
)
def test_wrong_usage(flags, cause):
    assert cause in error_of(tarn("serve", *flags), status=2)
