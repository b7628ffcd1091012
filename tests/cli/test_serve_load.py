"""An answer does not depend on who else is asking."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from batches import batch, body, mixed_requests
from driver import TARN
from serving import eventually, serving

CHAT = "/v1/chat/completions"
CLIENTS = 64
TOOL = {"name": "count", "parameters": {"properties": {"to": {"type": "integer"}}, "required": ["to"]}}


def seeded_bodies():
    for seed, line in enumerate(mixed_requests(CLIENTS)):
        tools = {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "required"} if seed % 10 == 0 else {}
        yield {"seed": seed, "logprobs": True, "stream": seed % 2 == 1} | tools | line["body"]


def essence(choices):
    """The text, the calls, the log-probabilities and the end of each choice, whether whole or in deltas."""
    found = {}
    for choice in choices:
        message = choice.get("message") or choice["delta"]
        whole = found.setdefault(choice["index"], {"text": "", "calls": "", "logprobs": [], "end": None})
        whole["text"] += message.get("content") or ""
        whole["calls"] += "".join(call["function"].get("arguments", "") for call in message.get("tool_calls") or [])
        whole["logprobs"] += (choice.get("logprobs") or {}).get("content") or []
        whole["end"] = choice["finish_reason"] or whole["end"]
    return found


def read_answer(response):
    with response:
        text = response.read()
    assert response.status == 200, text
    if not text.startswith(b"data:"):
        return essence(json.loads(text)["choices"])
    chunks = [json.loads(line[5:]) for line in text.splitlines() if line.startswith(b"data: {")]
    return essence(choice for chunk in chunks for choice in chunk["choices"])


def ask_all_at_once(server, requests):
    """Every eighth client first leaves in mid-answer, another stalls in its request, and a third in reading."""
    start, others_are_done = threading.Barrier(CLIENTS), threading.Event()

    def client(number):
        start.wait()
        request = requests[number]
        if number % 8 == 2:
            with server.send(CHAT, request | {"stream": True, "max_tokens": 5000, "ignore_eos": True}) as response:
                for _ in range(number // 4):
                    response.readline()
        if number % 8 == 4:
            data = json.dumps(request).encode()

            def halting():
                yield data[:20]
                others_are_done.wait()
                yield data[20:]

            return read_answer(server.send(CHAT, halting()))
        if number % 8 == 5:
            with server.stalled_client():
                others_are_done.wait()
        return read_answer(server.send(CHAT, request))

    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = [pool.submit(client, number) for number in range(CLIENTS)]
        for number, answer in enumerate(answers):
            if number % 8 not in (4, 5):
                answer.exception()
        others_are_done.set()
        return [answer.result() for answer in answers]


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["micro-llama", "micro-gemma3", "micro-qwen35"])
def test_many_clients_get_the_same_bits_as_alone_and_as_batch(synth, shape):
    model, requests = synth(shape), list(seeded_bodies())
    expected = [essence(body(line)["choices"]) for line in batch(model, requests, "-c", 2048)]
    assert all(answer[0]["logprobs"] or answer[0]["end"] == "stop" for answer in expected)
    with serving(TARN, model, "-c", 2048, "-t", 1, "-np", 1, "--no-prefix-cache", "--draft", "off") as server:
        assert [read_answer(server.send(CHAT, request)) for request in requests] == expected
    with serving(TARN, model, "-c", 2048, "-t", 2) as server:
        assert ask_all_at_once(server, requests) == expected
        eventually(lambda: server.metrics()["sequences_running"] == 0)
        assert server.metrics()["cached_prompt_tokens_total"] > 0
