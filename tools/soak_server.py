#!/usr/bin/env python3
"""Send `tarn serve` many mixed requests, and check that its RSS stays level once its KV cache has filled."""

import argparse
import http.client
import json
import random
import re
import string
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import TARN, synthetic_model
from servers import Server, ServerError, serving
from speed_tables import heading, line

MIB = 2**20
TOLERANCE = 0.02
FULL_SHARE = 0.99  # of the most that the KV cache may take
CONTEXT = 2048
SAMPLE_EVERY = 250  # requests
Body = dict[str, Any]


@dataclass
class Request:
    path: str
    body: bytes | None = None
    status: int = 200  # that it must get


def words(rng: random.Random, most: int) -> str:
    count = rng.randint(1, most)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 6))) for _ in range(count))


def text(rng: random.Random) -> str:
    """Half begin with one of a few instructions, and some are long."""
    shared = words(random.Random(rng.randrange(8)), 60) if rng.random() < 0.5 else ""
    return f"{shared} {words(rng, 150 if rng.random() < 0.05 else 15)}"


def schema(rng: random.Random) -> Body:
    """Half are new, so that the cache of grammars must evict."""
    name = f"field{rng.randrange(4) if rng.random() < 0.5 else rng.randrange(10**9)}"
    properties = {name: {"type": "integer"}, "colour": {"enum": ["red", "green"]}}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def post(path: str, body: Body, status: int = 200) -> Request:
    return Request(path, json.dumps(body).encode(), status)


def generation(rng: random.Random, path: str, limit: str, body: Body) -> Request:
    common = {"model": "any", limit: rng.randint(1, 24), "stream": rng.random() < 0.5, "temperature": rng.random()}
    return post(path, common | body)


def one_of(rng: random.Random, *extras: Body) -> Body:
    """Or, half the time, none of them."""
    return rng.choice(extras) if rng.random() < 0.5 else {}


def chat_completion(rng: random.Random) -> Request:
    tool = {"type": "function", "function": {"name": "paint", "parameters": schema(rng)}}
    extra = one_of(
        rng,
        {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema(rng)}}},
        {"tools": [tool], "tool_choice": rng.choice(["auto", "required"])},
        {"n": 2, "stop": ["a"]},
        {"logprobs": True, "top_logprobs": 3},
        {f"unknown{rng.randrange(10**9)}": 1},
    )
    messages = [{"role": "user", "content": text(rng)}]
    return generation(rng, "/v1/chat/completions", "max_tokens", {"messages": messages} | extra)


def completion(rng: random.Random) -> Request:
    extra = one_of(rng, {"echo": True, "logprobs": 1, "stream": False}, {"prompt": [text(rng), text(rng)]})
    return generation(rng, "/v1/completions", "max_tokens", {"prompt": text(rng)} | extra)


def response(rng: random.Random) -> Request:
    extra = one_of(
        rng,
        {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema(rng)}}},
        {"tools": [{"type": "function", "name": "paint", "parameters": schema(rng)}], "tool_choice": "required"},
    )
    return generation(rng, "/v1/responses", "max_output_tokens", {"input": text(rng)} | extra)


def message(rng: random.Random) -> Request:
    extra = one_of(rng, {"tools": [{"name": "paint", "input_schema": schema(rng)}], "tool_choice": {"type": "any"}})
    messages = [{"role": "user", "content": text(rng)}]
    return generation(rng, "/v1/messages", "max_tokens", {"messages": messages} | extra)


def without_generation(rng: random.Random) -> Request:
    return rng.choice(
        [
            post("/v1/messages/count_tokens", {"model": "any", "messages": [{"role": "user", "content": text(rng)}]}),
            post("/tokenize", {"content": text(rng)}),
            post("/detokenize", {"tokens": rng.choices(range(500), k=20)}),
            *map(Request, ("/v1/models", "/health", "/metrics")),
        ]
    )


def bad_request(rng: random.Random) -> Request:
    return rng.choice(
        [
            Request("/v1/chat/completions", b'{"messages": [{"role": "us', 400),
            post("/v1/messages", {"model": "any", "max_tokens": 1, "messages": 7}, 400),
            post("/v1/completions", {"prompt": [7] * (CONTEXT + 1)}, 400),
            post("/v1/responses", {"input": text(rng), "previous_response_id": "resp_1"}, 400),
            Request(f"/{rng.randrange(10**9)}", None, 404),
            Request("/v1/completions", None, 405),
        ]
    )


def long_answer(rng: random.Random) -> Request:
    """For a client that leaves before its end."""
    body = {"prompt": text(rng), "max_tokens": 500, "ignore_eos": True, "stream": rng.random() < 0.7}
    return post("/v1/completions", body)


WEIGHTS: dict[Callable[[random.Random], Request], int] = {
    chat_completion: 30,
    completion: 15,
    response: 12,
    message: 12,
    without_generation: 11,
    bad_request: 10,
    long_answer: 10,
}


class Client:
    """It keeps its connection for a few requests at a time."""

    def __init__(self, server: Server, seed: int) -> None:
        self.connection = server.connect()  # which opens again by itself
        self.rng = random.Random(seed)
        self.counts: Counter[str] = Counter()

    def send(self, count: int) -> None:
        for kind in self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count):
            self.counts[kind.__name__] += 1
            request = kind(self.rng)
            method = "GET" if request.body is None else "POST"
            self.connection.request(method, request.path, request.body, {"Content-Type": "application/json"})
            if kind is long_answer:
                self.leave()
            else:
                self.read_answer(request)
        self.connection.close()

    def leave(self) -> None:
        """At once, or a little later, when the request may be in the queue, in prefill or in decode."""
        time.sleep(self.rng.choice([0, 0.002, 0.02]))
        self.connection.close()

    def read_answer(self, request: Request) -> None:
        answer = self.connection.getresponse()
        body = answer.read()
        has_failed_stream = re.search(rb'^(event: (error|response\.failed)|data: \{"error")', body, re.MULTILINE)
        if answer.status != request.status or has_failed_stream:
            raise ServerError(f"{request.path} gave status {answer.status}: {body[-300:]!r}, for {request.body!r:.500}")
        if self.rng.random() < 0.25:
            self.connection.close()


@dataclass
class Sample:
    requests: int
    rss: int
    peak_rss: int
    kv_bytes: int
    max_kv_bytes: int
    cancellations: int

    @staticmethod
    def of(server: Server, requests: int) -> "Sample":
        """The RSS is the kernel's figure, and not the server's own."""
        metrics = dict(re.findall(r"^tarn_(\w+) (\d+)$", server.get("/metrics")[1], re.MULTILINE))
        status = dict(re.findall(r"^(\w+):\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text(), re.M))
        figures = (int(metrics[name]) for name in ("kv_cache_bytes", "kv_cache_max_bytes", "cancellations_total"))
        return Sample(requests, 1024 * int(status["VmRSS"]), 1024 * int(status["VmHWM"]), *figures)

    def text(self) -> str:
        sizes = (f"{size / MIB:.1f} MiB" for size in (self.rss, self.kv_bytes, self.max_kv_bytes))
        return line([f"{self.requests:,}", *sizes, f"{self.cancellations:,}"])


def soak(server: Server, requests: int, client_count: int) -> list[Sample]:
    clients = [Client(server, seed) for seed in range(client_count)]
    samples = []
    print(heading("requests", "RSS", "KV cache", "its limit", "cancellations"), flush=True)
    with ThreadPoolExecutor(client_count) as pool:
        for done in range(0, requests, SAMPLE_EVERY):
            count = min(SAMPLE_EVERY, requests - done)
            list(pool.map(Client.send, clients, (len(range(i, count, client_count)) for i in range(client_count))))
            samples.append(Sample.of(server, done + count))
            if 20 * done // requests != 20 * (done + count) // requests:
                print(samples[-1].text(), flush=True)
    counts = sum((client.counts for client in clients), Counter[str]())
    print("\nSent:", ", ".join(f"{count:,} {name}" for name, count in counts.most_common()))
    return samples


def verdicts(samples: list[Sample], limit: int) -> list[tuple[str, bool]]:
    last = samples[-1]
    full = max(samples, key=lambda sample: sample.kv_bytes)  # the first at its final size
    if full.kv_bytes < FULL_SHARE * full.max_kv_bytes or full.requests > last.requests / 2:
        return [("The KV cache must fill in the first half; send more requests, or lower the memory limit", False)]
    changes = [sample.rss / full.rss - 1 for sample in samples if sample.requests >= full.requests]
    level = f"The KV cache was full after {full.requests:,} requests, at an RSS of {full.rss / MIB:.1f} MiB"
    return [
        (
            f"{level}; RSS then stayed within {min(changes):+.2%} and {max(changes):+.2%}",
            max(map(abs, changes)) <= TOLERANCE,
        ),
        (f"The peak RSS was {last.peak_rss / MIB:.1f} MiB, with a limit of {limit / MIB:.0f}", last.peak_rss <= limit),
        (f"The server cancelled {last.cancellations:,} requests", last.cancellations > 0),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Flags after -- go to the server.")
    parser.add_argument("-n", "--requests", type=int, default=50_000, help="(%(default)s)")
    parser.add_argument("--clients", type=int, default=12, help="at once, for 8 slots (%(default)s)")
    parser.add_argument("--memory-limit", type=int, default=128, metavar="MIB", help="(%(default)s)")
    parser.add_argument("-m", "--model", type=Path, help="in place of a tiny synthetic one")
    parser.add_argument("--tarn", type=Path, default=TARN)
    parser.add_argument("flags", nargs="*", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if min(args.requests, args.clients) < 1:
        parser.error("--requests and --clients must be at least 1")
    model = args.model or synthetic_model("q4_0", "micro-llama")
    sizes = ("-t", 1, "-np", 8, "-c", CONTEXT, "--memory-limit", f"{args.memory_limit}MiB")
    with serving(args.tarn, "serve", "-m", model, *sizes, *args.flags) as server:
        samples = soak(server, args.requests, args.clients)
    results = verdicts(samples, args.memory_limit * MIB)
    for verdict, holds in results:
        print(verdict if holds else f"{verdict}: FAILED")
    sys.exit(0 if all(holds for _, holds in results) else 1)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ServerError, http.client.HTTPException) as error:
        sys.exit(f"soak_server.py: {error}")
