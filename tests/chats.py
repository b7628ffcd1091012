"""Drives `tarn chat` as a script would, one entry a line."""

import json

from driver import tarn, tarn_json

SHORT = ("-n", 20, "-s", 5)


def lines(*entries):
    return "".join(f"{entry}\n" for entry in entries).encode()


def chat(model, entries, *flags):
    return tarn_json("chat", "-m", model, *SHORT, *flags, stdin=lines(*entries))


def chat_and_log(model, entries, *flags, status=0, **options):
    result = tarn("chat", "-m", model, *SHORT, *flags, "--json", stdin=lines(*entries), **options)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout), result.stderr.decode()


def contents(result, role=None):
    return [message["content"] for message in result["messages"] if role in (None, message["role"])]
