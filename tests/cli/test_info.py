"""The verdict of `info` is what loading does, and its advice works."""

import json
import re

import pytest
from driver import tarn, tarn_json


def fit_of(*flags):
    return tarn_json("info", *flags)["fit"]


def load(flags):
    """What the command that `info` speaks for makes of these flags: a verdict, and the context if it is lowered."""
    if "-np" in flags:
        result = tarn("batch", *flags, "-n", 1, "-i", "-", "-o", "-", stdin=b'{"prompt": "Hi"}\n')
    else:
        result = tarn("chat", *flags, "-n", 1, stdin=b"Hi\n")
    if result.returncode != 0:
        assert b"this job needs" in result.stderr
        return "too_large", 0
    lowered = re.search(rb"lowered from \d+ to (\d+)", result.stderr)
    return ("shorter_context", int(lowered[1])) if lowered else ("fits", None)


@pytest.mark.parametrize(
    ("shape", "mix", "flags", "share", "verdict", "advised"),
    [
        ("tiny-llama3", "f32", "-c 4096", 1, "fits", []),
        ("tiny-llama3", "f32", "-c 4096 -ub 16 --kv f32", 0.8, "shorter_context", ["-c", "--weights", "--kv"]),
        ("tiny-llama3", "f32", "-c 4096 -ub 16 -ctk f32 -ctv f32", 0.8, "shorter_context", ["-ctk"]),
        ("tiny-llama3", "f32", "-c 512", 0.8, "too_large", ["-ub"]),
        ("tiny-llama3", "f32", "-c 4096 -ub 32", 0.4, "too_large", ["--weights"]),
        ("tiny-llama3", "q8_0", "-c 256 -ub 16", 0.8, "too_large", ["--resident-weights"]),
        ("tiny-llama3", "f32", "-c 4096", 0.001, "too_large", ["--memory-limit"]),
        ("micro-qwen35-mtp", "q4_0", "-c 32768", 0.3, "shorter_context", ["-c", "--memory-limit"]),
        ("micro-gemma3", "q4_0", "-c 32768 -np 4 --kv f32", 0.5, "shorter_context", ["-c", "--memory-limit"]),
    ],
)
@pytest.mark.slow
def test_the_verdict_is_what_loading_does_and_all_advice_works(synth, shape, mix, flags, share, verdict, advised):
    job = [synth(shape, mix), "-t", 1, *flags.split()]
    job += ["--memory-limit", int(share * fit_of(*job)["needed_bytes"])]
    fit = fit_of(*job)
    assert load(job) == (verdict, None if verdict == "fits" else fit["context"])
    assert fit["verdict"] == verdict
    assert set(advised) <= {flag for way in fit["advice"] for flag in way["flags"]}
    assert bool(advised) == bool(fit["advice"])
    for way in fit["advice"]:
        assert load([*job, *way["flags"]]) == ("fits", None), json.dumps(way)


def test_one_byte_less_than_it_needs_does_not_fit(model):
    needed = fit_of(model)["needed_bytes"]
    assert load([model, "--memory-limit", needed - 1])[0] != "fits"
    assert fit_of(model, "--memory-limit", needed - 1)["verdict"] != "fits"


def test_the_advised_context_can_be_filled(synth):
    job = [synth("micro-llama"), "-t", 1, "--kv", "f32", "-c", 4096, "-ub", 64]
    job += ["--memory-limit", int(0.6 * fit_of(*job)["needed_bytes"])]
    flag, context = fit_of(*job)["advice"][0]["flags"]
    answer = tarn_json("run", *job, flag, context, "--raw", "--ignore-eos", "1" * (int(context) - 20))
    assert len(answer["prompt_ids"]) + len(answer["ids"]) >= int(context)


def test_the_verdict_in_words(synth):
    job = (synth("tiny-llama3", "f32"), "-c", 4096)
    assert "\n\nThe model fits.\n" in tarn("info", *job).stdout.decode()
    text = tarn("info", *job, "--memory-limit", "5MiB").stdout.decode()
    assert "\n\nThe model does not fit.\n" in text
    printed = [line.split("  ")[1].split() for line in text.partition("one of these:\n")[2].splitlines()]
    assert printed == [way["flags"] for way in fit_of(*job, "--memory-limit", "5MiB")["advice"]] != []
