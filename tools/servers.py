"""Starts tarn's server or llama.cpp's on a free port of loopback, and talks to it."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 3600  # only so that a failure does not hang


class ServerError(Exception):
    pass


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)

    def get(self, path: str) -> tuple[int, str]:
        with closing(self.connect()) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def events(self, path: str, body: dict[str, Any]) -> Iterator[Any]:
        """The JSON of each server-sent event. Closing the iterator closes the connection."""
        with closing(self.connect()) as connection:
            connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status != 200:
                    raise ServerError(f"{path} gave status {response.status}: {response.read(500)!r}")
                yield from (json.loads(line[5:]) for line in response if line.startswith(b"data: {"))


def wait_until_ready(process: subprocess.Popen[bytes], log: IO[bytes]) -> Server:
    while True:
        has_ended = process.poll() is not None
        text = os.pread(log.fileno(), 2**24, 0).decode(errors="replace")
        if has_ended:
            raise ServerError(f"the server ended as it started: {text.strip()[-500:]}")
        if found := re.search(rf"listening on http://{re.escape(HOST)}:(\d+)\s", text):
            server = Server(process, int(found[1]))
            if server.get("/health")[0] == 200:
                return server
        time.sleep(0.02)


@contextmanager
def serving(*command: object, env: dict[str, str] | None = None) -> Iterator[Server]:
    """On leaving, it ends the server with SIGTERM, and waits for it."""
    words = [str(word) for word in (*command, "--host", HOST, "--port", 0)]
    # A key, or a setting of llama-server, must not come from the user's environment.
    clean = {k: v for k, v in (env or os.environ).items() if not k.startswith(("TARN_API_KEY", "LLAMA_"))}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=clean) as process,
    ):
        try:
            yield wait_until_ready(process, log)
        finally:
            process.terminate()
