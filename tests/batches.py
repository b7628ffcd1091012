"""Files for `tarn batch`."""

import json
import random

from driver import tarn


def write_lines(path, requests):
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path


def read_lines(data):
    return [json.loads(line) for line in (data if isinstance(data, bytes) else data.read_bytes()).splitlines()]


def body(line):
    return line["response"]["body"]


def choices_by_id(lines):
    return {line["custom_id"]: body(line)["choices"] for line in lines}


def batch(model, requests, *flags, status=0):
    """Through pipes."""
    stdin = requests if isinstance(requests, bytes) else "".join(json.dumps(r) + "\n" for r in requests).encode()
    result = tarn("batch", "-m", model, "-i", "-", "-o", "-", *flags, stdin=stdin)
    assert result.returncode == status, result.stderr
    return read_lines(result.stdout)


def with_flags(command, *flags):
    """A command's name and its pairs of flag and value, with `flags` added. They replace the pairs that they repeat."""
    name, *words = command
    kept = [word for pair in zip(words[::2], words[1::2], strict=True) if pair[0] not in flags for word in pair]
    return (name, *kept, *flags)


def mixed_requests(count, longest=60):
    """Of many kinds and lengths, with prefixes in common."""
    rng = random.Random(count)
    extras = [
        {},
        {"seed": 3, "n": 2},
        {"temperature": 0, "logprobs": True, "top_logprobs": 2},
        {"temperature": 1.5, "top_k": 0, "frequency_penalty": 0.5, "stop": ["ab"]},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"items": {"type": "integer"}}}}},
    ]
    for i in range(count):
        system = {"role": "system", "content": "12345" * rng.choice([1, 14, 30])}
        user = {"role": "user", "content": f"Question {i} " + "7" * rng.randrange(100)}
        request = {"messages": [system, user], "max_tokens": rng.randrange(1, longest), **extras[i % len(extras)]}
        yield {"custom_id": f"r{i}", "method": "POST", "url": "/v1/chat/completions", "body": request}
