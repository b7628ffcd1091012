"""Each GGUF key means what it means to llama.cpp, is ignored as it is there, or is refused by name."""

import dataclasses
import math

import pytest
from driver import commas, error_of, score, tarn
from test_ollama_files import IDS, SCALING, synth, yarn

# What llama.cpp's model saver writes for settings that a family does not have.
SAVED = {".attention.causal": True, ".attention.scale": 0.0, ".logit_scale": 0.0, ".attn_logit_softcapping": 50.0}
SAVED |= {".expert_weights_norm": False, ".expert_gating_func": 0, ".expert_group_count": 0}
SAVED |= {".pooling_type": 2**32 - 1, SCALING + "finetuned": False, SCALING + "yarn_log_multiplier": 0.0}


@pytest.fixture
def logprobs(tmp_path):
    return lambda model: score(model.write(tmp_path / "model.gguf"), IDS, "--kv", "f32")["logprobs"]


@pytest.mark.parametrize("name", ["micro-llama", "tiny-qwen3moe", "micro-qwen35moe", "micro-gpt-oss"])
def test_the_keys_that_llama_cpps_saver_adds_change_nothing(logprobs, name):
    plain = synth(name)
    assert logprobs(plain.edit(SAVED | {".final_logit_softcapping": 30.0})) == logprobs(plain)


def test_yarns_log_multiplier(logprobs):
    plain = synth("micro-llama").edit(yarn(16.0, 64))
    expected = logprobs(plain.edit({SCALING + "attn_factor": 1 / (1 + 0.05 * math.log(16))}))
    assert logprobs(plain) != pytest.approx(expected, abs=1e-3)
    assert logprobs(plain.edit({SCALING + "yarn_log_multiplier": 0.5})) == pytest.approx(expected, abs=1e-4)


def test_an_ambiguous_attention_factor_gets_a_warning(tmp_path):
    path = synth("micro-llama").edit(yarn(4.0, 64) | {SCALING + "yarn_attn_factor": 0.9}).write(tmp_path / "m.gguf")
    result = tarn("score", "-m", path, "--ids", commas(IDS))
    assert (result.returncode, result.stderr.count(b"yarn_attn_factor is ignored")) == (0, 1)


def test_smollm3s_listed_layers_without_rope(logprobs):
    plain = synth("micro-llama", layers=4)
    assert logprobs(plain.edit({}, "smollm3")) != logprobs(plain)
    assert logprobs(plain.edit({".attention.rope_pattern": [True] * 4}, "smollm3")) == logprobs(plain)


def test_an_early_mixtral_with_a_tensor_for_each_expert(logprobs):
    stacked = synth("micro-llama", experts=4, experts_used=2).edit({".expert_feed_forward_length": None})
    early = stacked.drop("_exps")
    for stack in stacked.named("_exps"):
        size = len(stack.data) // 4
        for i in range(4):
            name, data = stack.name.replace("_exps", f".{i}"), stack.data[i * size : (i + 1) * size]
            early = early.put(dataclasses.replace(stack, name=name, dims=stack.dims[:2], data=data))
    assert early.named("ffn_up.3")
    assert logprobs(early) == logprobs(stacked)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("micro-llama", {".attention.causal": False}, "llama.attention.causal"),
        ("micro-llama", {"prism.hadamard.version": 1}, "prism.hadamard"),
        ("micro-llama", {".decision.block_count": 1}, "llama.decision.block_count"),
        ("micro-qwen35moe", {".expert_group_count": 2}, "qwen35moe.expert_group_count"),
        ("micro-qwen35", {".rope.dimension_sections": [1, 1, 1, 1]}, "qwen35.rope.dimension_sections"),
        ("micro-gpt-oss", {".rope.freq_base_swa": 123.0}, "gpt-oss.rope.freq_base_swa"),
        ("micro-gemma3", {".attention.sliding_window_pattern": [True, False]}, "the length of gemma3.attention"),
    ],
)
def test_what_tarn_does_not_have_is_refused_by_name(tmp_path, name, keys, cause):
    assert cause in error_of(tarn("info", "-m", synth(name).edit(keys).write(tmp_path / "model.gguf")))
