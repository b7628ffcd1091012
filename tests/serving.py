"""Starts `tarn serve` on a free port of loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time


def eventually(condition, seconds=120):
    """Its first value that is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, process, log_file):
        self.process, self.log_file = process, log_file
        eventually(lambda: "listening on" in self.log() or process.poll() is not None)
        found = re.search(r"^tarn: listening on http://(\S+):(\d+)$", self.log(), re.M)
        assert found, self.log()
        self.port = int(found[2])
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        return os.pread(self.log_file.fileno(), 1 << 24, 0).decode()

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
    with tempfile.TemporaryFile() as log_file:
        command = [program, "serve", "--port", "0", *map(str, arguments)]
        environment = os.environ | {"TARN_API_KEY": ""} | (env or {})
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log_file, env=environment)
        try:
            server = Server(process, log_file)
            yield server
            if process.returncode is None:
                process.terminate()
                assert process.wait(120) == 130, server.log()
        finally:
            process.kill()
            process.wait()
