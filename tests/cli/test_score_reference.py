"""`score --against-model`. tests/oracle/test_divergence.py checks its figures against transformers."""

import csv
import json
import math
import random
import re
import struct
from dataclasses import replace

import pytest
import synth_gguf
from driver import built_in_allocators, commas, error_of, resident_bytes, score, tarn, tarn_json
from scripted import SHAPE, write_adapter, write_model

IDS = random.Random(1).choices(range(500), k=130)
FIGURES = ("mean_kl", "mean_kl_stderr", "p99_kl", "top1_agreement")


@pytest.fixture(scope="module")
def original(synth):
    return synth("micro-llama", "f32")


@pytest.fixture(scope="module")
def other(synth):
    """It has the same vocabulary, but other layers."""
    return synth("micro-gemma3", "q4_0")


def figures(result):
    return [result[key] for key in FIGURES]


def job(model, reference, *flags, ids=IDS):
    return ("score", "-m", model, "--against-model", reference, "--ids", commas(ids), *flags)


def with_one_logit(path, value):
    """A model whose logits are all zero, but for that of token 7, which is a positive multiple of the value."""

    def exact(tensor):
        values = [float("norm" in tensor.name or tensor.name == "token_embd.weight")] * (tensor.size() // 4)
        if tensor.name == "output.weight":
            values[7 * SHAPE.width] = value
        return synth_gguf.Exact(tensor.name, tensor.dims, data=struct.pack(f"<{len(values)}f", *values))

    synth_gguf.write(path, synth_gguf.metadata("flat", SHAPE), list(map(exact, synth_gguf.tensors(SHAPE, "f32"))), 1)
    return path


@pytest.mark.parametrize("flags", [(), ("--kv", "q4"), ("-ctk", "f16", "-ctv", "q4")])
def test_a_model_does_not_diverge_from_itself(original, flags):
    assert figures(tarn_json(*job(original, original, *flags))) == [0, 0, 0, 1]


def test_each_model_scores_as_it_does_alone(original):
    result = tarn_json(*job(original, original, "--weights", "q4_0", "-c", 100))
    assert result["logprobs"] == score(original, IDS, "--weights", "q4_0", "-c", 100)["logprobs"]
    assert result["reference_perplexity"] == score(original, IDS, "-c", 100)["perplexity"]
    assert 0 < result["mean_kl_stderr"] < result["mean_kl"] < result["p99_kl"]
    assert 10 * tarn_json(*job(original, original, "--weights", "q8_0", "-c", 100))["mean_kl"] < result["mean_kl"]


def test_against_kv_chooses_the_references_cache(original):
    flags = ("--kv", "q4", "--against-kv", "f32")
    both = tarn_json(*job(original, original, *flags))
    assert both == score(original, IDS, *flags)
    assert both["reference_perplexity"] == score(original, IDS, "--kv", "f32")["perplexity"] != both["perplexity"]


def test_a_notice_says_that_the_reference_has_no_adapter(original, tmp_path):
    result = tarn(*job(original, original, "--lora", write_adapter(tmp_path / "a.gguf", "micro-llama"), "--json"))
    assert b"--lora does not apply to the reference" in result.stderr
    assert json.loads(result.stdout)["reference_perplexity"] == score(original, IDS)["perplexity"]


def test_the_same_bits_whatever_the_settings(original, other):
    settings = [("-t", 1), ("-t", 3), ("-ub", 1), ("-ub", 37), ("--isa", "scalar"), ("--resident-weights", 0)]
    settings += [("--allocator", name) for name in built_in_allocators()]
    expected = tarn_json(*job(other, original, "-c", 100))
    for setting in settings:
        assert tarn_json(*job(other, original, "-c", 100, *setting)) == expected, setting


def test_the_windows_fit_both_contexts(original, tmp_path):
    short = write_model(tmp_path / "short.gguf", shape=replace(synth_gguf.SHAPES["micro-llama"], context=50), seed=2)
    for models in ((original, short), (short, original)):
        assert tarn_json(*job(*models)) == tarn_json(*job(*models, "-c", 50))
    assert b"windows of 50 tokens" in tarn(*job(original, short)).stderr
    assert b"the 50 that the reference was trained for" in tarn(*job(original, short, "-c", 60)).stderr


def test_the_text_has_the_figures_of_the_json(original, other):
    assert tarn(*job(other, original)).stdout.decode() == (
        "tokens          130\n"
        "perplexity      {perplexity:.4f} (reference {reference_perplexity:.4f})\n"
        "mean KL         {mean_kl:.6f} (standard error {mean_kl_stderr:.6f})\n"
        "p99 KL          {p99_kl:.6f}\n"
        "top-1 agreement {top1_agreement:.2%}\n"
    ).format(**tarn_json(*job(other, original)))


def test_one_token_has_no_standard_error(original, other):
    result = tarn_json(*job(other, original, ids=[1, 9]))
    assert result["mean_kl_stderr"] is None
    assert result["p99_kl"] == result["mean_kl"] > 0
    assert b"(standard error n/a)" in tarn(*job(other, original, ids=[1, 9])).stdout


def test_a_token_that_one_model_rules_out(tmp_path):
    uniform, without = with_one_logit(tmp_path / "a.gguf", 0), with_one_logit(tmp_path / "b.gguf", -math.inf)
    ids = range(10, 20)
    assert tarn_json(*job(uniform, without, ids=ids))["mean_kl"] == pytest.approx(math.log(500 / 499))
    assert figures(tarn_json(*job(without, without, ids=ids))) == [0, 0, 0, 1]
    assert figures(tarn_json(*job(without, uniform, ids=ids))) == [None, None, None, 1]
    assert b"inf (standard error n/a)\np99 KL          inf\n" in tarn(*job(without, uniform, ids=ids)).stdout


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_output_that_is_not_a_number_names_its_model(tmp_path, value):
    sound, damaged = with_one_logit(tmp_path / "a.gguf", 0), with_one_logit(tmp_path / "b.gguf", value)
    for models in ((sound, damaged), (damaged, sound)):
        assert f"{damaged}: the model's output is not a number" in error_of(tarn(*job(*models)))


def test_another_vocabulary_is_refused_before_the_weights_load(original, model):
    error = error_of(tarn(*job(model, original, "--memory-limit", 1)))
    assert f"{original}: this reference model has another vocabulary than {model}: token 512 is unused" in error


def test_a_reference_that_is_no_model(original, tmp_path):
    assert "--against-model is empty" in error_of(tarn(*job(original, "")), 2)
    for path in (tmp_path / "absent.gguf", write_adapter(tmp_path / "a.gguf", "micro-llama")):
        error = error_of(tarn(*job(original, path)))
        assert f"--against-model: {path}" in error
        assert "(see -m" not in error


def test_a_trace_cannot_overwrite_the_reference(original, tmp_path):
    reference = tmp_path / "copy.gguf"
    reference.write_bytes(original.read_bytes())
    assert "would be overwritten" in error_of(tarn(*job(original, reference, "--alloc-trace", reference)))
    assert reference.read_bytes() == original.read_bytes()


def test_the_allocator_serves_both_and_its_peak_does_not_grow_with_the_text(original, tmp_path):
    def traced(*arguments):
        """The operations of the blocks, and the peak of live bytes."""
        tarn_json(*arguments, "-c", 100, "--alloc-trace", tmp_path / "trace.csv")
        rows = csv.DictReader(line for line in (tmp_path / "trace.csv").read_text().splitlines() if line[0] != "#")
        live, peak, operations = {}, 0, []
        for row in rows:
            if row["event"] == "allocate":
                live[row["block"]] = int(row["bytes"])
                peak = max(peak, sum(live.values()))
                operations.append(row["operation"])
            else:
                live.pop(row["block"], None)
        return operations, peak

    operations, peak = traced(*job(original, original))
    alone, _ = traced("score", "-m", original, "--ids", commas(IDS))
    assert operations.count("cache_block") >= 2 * alone.count("cache_block") > 0
    assert traced(*job(original, original, ids=IDS * 4))[1] == peak


def test_the_limit_counts_both_models_weights(original, other):
    error = error_of(tarn(*job(other, original, "--memory-limit", 1)))
    weights = float(re.search(r"weights ([\d.]+) KiB with the reference model's", error)[1])
    assert weights == pytest.approx((resident_bytes(original) + resident_bytes(other)) / 2**10, abs=0.05)


@pytest.mark.large
@pytest.mark.parametrize("allocator", [*built_in_allocators(), "caching:match=exact"])
def test_a_refused_comparison_runs_with_what_it_says_it_needs(synth, allocator):
    small, large = synth("micro-qwen35", "q4_0"), synth("tiny-qwen3", "q4_k_m")
    for models in ((small, large), (large, small)):
        limited = job(*models, "-ub", 48, "--allocator", allocator, "--memory-limit", ids=IDS * 5)
        needed = int(re.search(r"needs (\d+)MiB", error_of(tarn(*limited, 1)))[1])
        tarn_json(*limited, f"{needed}MiB")
