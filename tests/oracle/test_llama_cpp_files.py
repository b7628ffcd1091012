"""Tiny random models as llama.cpp's converter writes them, against transformers on the folders that they came from."""

import subprocess
import sys
from pathlib import Path

import gguf
import llama_cpp_source
import pytest
from driver import mean_difference, score
from reference import logprobs_of
from test_folders import IDS, edit_config, save, transpose_experts

NAMES = ["ministral3", "mixtral", "qwen3-vl", "qwen3-vl-moe", "qwen3-next", "granite", "granite-moe"]
NAMES += ["granite-moe-shared", "granite4", "lfm2", "lfm2-moe", "qwen2-fused", "llama-biased-fused", "qwen3-next-fused"]


@pytest.fixture(scope="module")
def converted(tmp_path_factory, real_model):
    """For each name, the GGUF and the right log-probabilities. `real_model` skips where nothing can be downloaded."""
    root, expected = tmp_path_factory.mktemp("converted"), {}
    for name in NAMES:
        expected[name] = logprobs_of(save(root / name, name.removesuffix("-fused")), IDS)
    # The converter knows only the forms in which these two are published.
    edit_config(root / "granite4", layer_types=["attention"] * 2)
    transpose_experts(root / "qwen3-vl-moe")
    script = Path(__file__).with_name("convert_with_llama_cpp.py")
    subprocess.run([sys.executable, script, llama_cpp_source.fetch(), *(root / name for name in NAMES)], check=True)
    return {name: (root / name / "llama_cpp.gguf", logprobs) for name, logprobs in expected.items()}


@pytest.mark.parametrize("name", NAMES)
def test_logprobs(converted, name):
    path, expected = converted[name]
    assert mean_difference(score(path, IDS, "-c", 200, "--kv", "f32")["logprobs"], expected) < 1e-4


def test_the_fused_files_are_fused(converted):
    names = {tensor.name for tensor in gguf.GGUFReader(converted["qwen2-fused"][0]).tensors}
    assert {"blk.0.attn_qkv.weight", "blk.0.attn_qkv.bias"} <= names
