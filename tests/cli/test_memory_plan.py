"""What fits a memory limit does not shrink as -c grows, and runs within it."""

import contextlib
import json
import random
import re

import pytest
from batches import body, read_lines
from driver import TARN, error_of, tarn
from serving import eventually, serving

MODELS_CONTEXT = 32768


def prompt_of(tokens, first=0):
    return {"prompt": [300 + (first + i) % 200 for i in range(tokens)], "max_tokens": 8, "ignore_eos": True}


def run_batch(model, requests, *flags):
    """The answers, the context that was planned, and the messages."""
    lines = "".join(json.dumps(request | {"logprobs": 0, "seed": 1}) + "\n" for request in requests)
    result = tarn("batch", "-m", model, "-i", "-", "-o", "-", "--raw", "-t", 1, *flags, stdin=lines.encode())
    assert result.returncode in (0, 3), result.stderr
    answers = [line["error"]["code"] if line["error"] else body(line)["choices"] for line in read_lines(result.stdout)]
    lowered = re.search(rb"lowered from \d+ to (\d+) tokens", result.stderr)
    return answers, lowered and int(lowered[1]), result.stderr.decode()


def test_a_recurrent_model_needs_no_c_to_use_its_memory(synth):
    (answer,), _, _ = run_batch(synth("micro-qwen35"), [prompt_of(8900)], "-np", 1, "--memory-limit", "3MiB")
    assert answer[0]["finish_reason"] == "length"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["micro-qwen35", "micro-qwen35-mtp", "micro-gemma3", "micro-llama"])
@pytest.mark.slow
def test_a_larger_context_never_fits_fewer_tokens_and_what_fits_runs(synth, shape, seed):
    rng, model = random.Random(f"{shape} {seed}"), synth(shape)
    common = ["--kv", "f32", "-np", rng.choice([1, 2, 5, 16] if seed else [16])]
    common += ["-t", 1 + seed, "--allocator", rng.choice(["arena", "malloc", "caching"]) if seed else "arena"]
    common += ["--draft", "mtp"] if shape.endswith("mtp") else []
    limit = [*common, "--memory-limit", f"{rng.randrange(2600, 3400)}KiB"]

    def fitting(context):
        return run_batch(model, [prompt_of(1)], *limit, "-c", context)[1] or context

    most = run_batch(model, [prompt_of(1)], *limit)[1]
    contexts = sorted([most // 2 + 1, most, most + 1, 2 * most, *rng.sample(range(16, 3 * most), 3), MODELS_CONTEXT])
    assert [fitting(context) for context in contexts] == [min(context, most) for context in contexts]

    # Short ones before and after one that fills the context, and one that outgrows half of it while it answers.
    short = [prompt_of(rng.randrange(1, 150), first) for first in range(9)]
    growing = prompt_of(most // 2 - 20, 9) | {"max_tokens": 300}
    requests = [*short[:3], prompt_of(most - 8, 10), *short[3:6], growing, *short[6:]]
    answers, _, _ = run_batch(model, [*requests, prompt_of(most)], *limit)
    assert answers == [*run_batch(model, requests, *common)[0], "memory_limit"]


def test_labels_on_both_sides_of_half_the_context_are_scored_as_without_a_limit(synth):
    model, common, limit = synth("micro-qwen35"), ("--kv", "f32", "-np", 4), ("--memory-limit", "3MiB")
    half = run_batch(model, [prompt_of(1)], *common, *limit)[1] // 2
    lines = "".join(json.dumps({"prompt": text}) + "\n" for text in ("a", "7" * (half - 30), "b", "c")).encode()
    labels = ",".join(letter * size for letter, size in zip("bcdf", [1, 90] * 2, strict=True))

    def answers(*flags):
        job = ("batch", "-m", model, "-i", "-", "-o", "-", "--raw", "-t", 1, "--choices", labels, *common)
        return [body(line) for line in read_lines(tarn(*job, *flags, stdin=lines).stdout)]

    limited = answers(*limit)
    assert len(limited) == 4
    assert limited == answers()


def test_a_shorter_step_than_the_planned_one_fits_little_more(synth):
    flags = ("-t", 2, "--memory-limit", "8MiB")
    planned, shortest = (run_batch(synth("micro-qwen35"), [prompt_of(1)], *flags, "-ub", n)[1] for n in (512, 16))
    assert 1.02 * planned >= shortest


@pytest.mark.large
def test_a_server_whose_context_takes_all_the_memory_still_answers_short_requests_together(synth):
    flags = ("-m", synth("micro-qwen35"), "--kv", "f32", "-t", 1, "-ub", 64, "--port", 0, "--memory-limit")
    needs = int(re.search(r"needs (\d+)MiB", error_of(tarn("serve", *flags, "1MiB")))[1])
    with serving(TARN, *flags, f"{(needs + 4) * 4 // 3}MiB") as server:  # a quarter is for connections

        def run_three_together():
            endless = prompt_of(5) | {"max_tokens": 10**6, "stream": True}
            with contextlib.ExitStack() as streams:
                for _ in range(3):
                    streams.enter_context(server.send("/v1/completions", endless))
                eventually(lambda: server.metrics()["sequences_running"] == 3)

        context = int(re.search(r"lowered from \d+ to (\d+)", server.log())[1])
        run_three_together()
        assert server.post("/v1/completions", prompt_of(context - 8))["usage"]["total_tokens"] == context
        run_three_together()
