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
    log_file: IO[bytes]  # its standard output and error

    def log(self) -> str:
        return text_of(self.log_file)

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


def text_of(log_file: IO[bytes]) -> str:
    return os.pread(log_file.fileno(), 2**24, 0).decode(errors="replace")


def port_of(process: subprocess.Popen[bytes], log_file: IO[bytes], seconds: float) -> int:
    """Waits for the line in which the server gives it."""
    deadline = time.monotonic() + seconds
    while not (found := re.search(r"listening on http://\S+:(\d+)\s", text_of(log_file))):
        if process.poll() is not None or time.monotonic() > deadline:
            raise ServerError(f"the server did not start: {text_of(log_file).strip()[-500:]}")
        time.sleep(0.01)
    return int(found[1])


@contextmanager
def launched(*command: object, env: dict[str, str], seconds: float = TIMEOUT_SECONDS) -> Iterator[Server]:
    """It has so many seconds to start listening. On leaving, it is killed if it still runs."""
    words = [str(word) for word in command]
    with (
        tempfile.TemporaryFile() as log_file,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, env=env) as process,
    ):
        try:
            yield Server(process, port_of(process, log_file, seconds), log_file)
        finally:
            process.kill()


@contextmanager
def serving(*command: object, env: dict[str, str] | None = None) -> Iterator[Server]:
    """On leaving, it ends the server with SIGTERM, and waits for it."""
    # A key, or a setting of llama-server, must not come from the user's environment.
    clean = {k: v for k, v in (env or os.environ).items() if not k.startswith(("TARN_API_KEY", "LLAMA_"))}
    with launched(*command, "--host", HOST, "--port", 0, env=clean) as server:
        while server.get("/health")[0] != 200:  # llama-server listens while it loads
            time.sleep(0.02)
        yield server
        server.process.terminate()
        server.process.wait()
