import hashlib
import json
import math
import random

import pytest
from driver import ROOT, built_in_allocators, error_of, mean_difference, resident_bytes, score, tarn, tarn_json

# From llama.cpp, with the weights widened to F32 and an F32 cache.
REFERENCE = json.loads((ROOT / "tests/data/logprobs.json").read_text())
IDS = random.Random(1).choices(range(1000), k=1100)


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: f"{case['shape']}-{case['mix']}")
def test_logprobs_follow_llama_cpp(synth, case):
    model = synth(case["shape"], case["mix"])
    assert hashlib.sha256(model.read_bytes()).hexdigest() == case["sha256"]
    assert mean_difference(score(model, REFERENCE["ids"])["logprobs"], case["logprobs"]) < 0.15
    if case["mix"] in ("f32", "f16", "bf16"):
        assert mean_difference(score(model, REFERENCE["ids"], "--kv", "f32")["logprobs"], case["logprobs"]) < 0.002


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "mix", "kv"),
    [
        ("tiny-qwen2", "q4_k_m", "q8"),
        ("tiny-llama3", "q4_k_m", "q4"),
        ("tiny-llama", "iq2_xs", "q8"),
        ("tiny-qwen3", "bf16", "f16"),
        ("tiny-qwen3moe", "q4_k_m", "q8"),
        ("tiny-gemma3", "q4_0", "q8"),
        ("micro-qwen35moe", "q4_0", "q8"),
        ("micro-gemma4", "q4_0", "q4"),
        ("micro-gpt-oss", "mxfp4", "q8"),
    ],
)
def test_the_same_bits_whatever_the_settings(synth, shape, mix, kv):
    machine = tarn_json("info")
    settings = [("-t", n) for n in (1, 2, 3)] + [("-ub", n) for n in (1, 37, 512)]
    settings += [("--isa", isa) for isa in machine["isas"]] + [("--allocator", name) for name in built_in_allocators()]
    expected = score(synth(shape, mix), IDS, "--kv", kv)
    assert len(expected["logprobs"]) == 1099
    for setting in settings:
        assert score(synth(shape, mix), IDS, "--kv", kv, *setting) == expected, setting


def test_the_cache_is_the_size_that_its_windows_imply(synth):
    model = synth("tiny-gemma3", "q4_0")
    stats = tarn_json("run", "-m", model, "--raw", "-p", "1" * 2046, "-n", 1, "-ub", 64, "--no-prefix-cache")["stats"]
    block = 64 * 2 * 256 * 34 // 32  # one layer's keys and values, in q8
    # Five of six layers slide, over 24 tokens. They keep the block of the step, the one before it, and one to spare.
    assert stats["kv_bytes"] == (2048 // 64 + 5 * 3) * block
    estimate = tarn_json("info", "-m", model, "-c", 2048, "-ub", 64, "--no-prefix-cache")["memory"]["kv_bytes"]
    assert stats["kv_bytes"] <= estimate <= stats["kv_bytes"] + 5 * 2 * block


def test_layers_that_store_nothing_give_the_same_bits_on_the_output_rows_alone(synth):
    model = synth("micro-gemma4", "q4_0")
    result = tarn_json("run", "-m", model, "--raw", "-p", "1234567" * 20, "-n", 3, "--ignore-eos", "-ub", 100)
    assert result["logprobs"] == score(model, result["prompt_ids"] + result["ids"])["logprobs"][-3:]


def test_experts_that_stay_in_their_file_give_the_same_bits(synth):
    model = synth("tiny-qwen3moe", "q4_k_m")
    limit = ("--resident-weights", "700KiB")
    vectors = resident_bytes(model, "--resident-weights", 0)  # the limit is on matrices
    assert vectors + 2**19 < resident_bytes(model, *limit) <= vectors + 700 * 2**10 < resident_bytes(model) / 2
    assert score(model, IDS[:40], *limit) == score(model, IDS[:40])


def test_a_long_text_is_scored_in_windows(model):
    result = score(model, IDS[:50], "-c", 20)
    windows = [IDS[0:20], IDS[19:39], IDS[38:50]]
    assert result["logprobs"] == [p for window in windows for p in score(model, window)["logprobs"]]
    assert result["perplexity"] == pytest.approx(math.exp(-sum(result["logprobs"]) / 49), rel=1e-12)


def test_each_window_of_a_text_starts_with_bos(model):
    result = tarn_json("score", "-m", model, "-p", "The quick brown fox jumps over the lazy dog", "-c", 10)
    assert result["logprobs"][9:18] == score(model, [1, *result["ids"][10:19]])["logprobs"]


def test_a_coarser_cache_costs_more(model):
    results = {kv: score(model, IDS[:200], "-c", 120, "--kv", kv, "--against-kv", "f32") for kv in ("f32", "q8", "q4")}
    assert (results["f32"]["mean_kl"], results["f32"]["top1_agreement"]) == (0, 1)
    assert 0 < 10 * results["q8"]["mean_kl"] < results["q4"]["mean_kl"]
    assert results["q4"]["top1_agreement"] < results["q8"]["top1_agreement"]
    assert results["q4"]["logprobs"] == score(model, IDS[:200], "-c", 120, "--kv", "q4")["logprobs"]


def test_key_and_value_types_can_differ(model):
    assert score(model, IDS[:9], "-ctk", "q4_0", "-ctv", "q4") == score(model, IDS[:9], "--kv", "q4")
    assert score(model, IDS[:9], "-ctk", "q4") != score(model, IDS[:9], "-ctv", "q4")


@pytest.mark.parametrize(("ids", "cause"), [("1", "nothing to score"), ("1,1003", "no token 1003")])
def test_ids_that_cannot_be_scored(model, ids, cause):
    assert cause in error_of(tarn("score", "-m", model, "--ids", ids))
