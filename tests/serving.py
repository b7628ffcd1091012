"""Starts `tarn serve` on a free port of loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import socket
import time

import servers


def eventually(condition, seconds=120):
    """Its first value that is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, launched):
        self.process, self.port, self.log = launched.process, launched.port, launched.log
        self.url = f"http://127.0.0.1:{self.port}"
        assert re.search(r"^tarn: listening on http://\S+:\d+$", self.log(), re.M), self.log()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def send(self, path, body=None, method=None, **headers):
        """The response, with its body still to be read. Headers are given with _ for a dash."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        named = {"Connection": "close"} | {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, data, named)
        return connection.getresponse()

    def post(self, path, body, **headers):
        """The JSON of a response that must succeed."""
        with self.send(path, body, **headers) as response:
            text = response.read()
        assert response.status == 200, text
        return json.loads(text)

    def stalled_client(self):
        """A socket that reads nothing of a response that is far too large for the buffers on the way. Each chunk
        repeats the model's name."""
        body = {
            "model": "m" * 100_000,
            "prompt": "a",
            "max_tokens": 200,
            "ignore_eos": True,
            "logprobs": 0,
            "stream": True,
        }
        data, connection = json.dumps(body), self.connect()
        connection.sendall(f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode())
        assert connection.recv(12) == b"HTTP/1.1 200"
        return connection

    def metrics(self):
        with self.send("/metrics") as response:
            lines = [line.split() for line in response.read().decode().splitlines() if not line.startswith("#")]
        return {name.removeprefix("tarn_"): float(value) for name, value in lines}


@contextlib.contextmanager
def serving(program, *arguments, env=None):
    """On leaving, it ends the server as a user would, and checks its exit status, unless the test has waited for it."""
    environment = os.environ | {"TARN_API_KEY": ""} | (env or {})
    with servers.launched(program, "serve", "--port", 0, *arguments, env=environment, seconds=120) as launched:
        server = Server(launched)
        yield server
        if server.process.returncode is None:
            server.process.terminate()
            assert server.process.wait(120) == 130, server.log()
