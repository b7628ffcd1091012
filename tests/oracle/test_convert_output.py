"""What `convert` writes, as the gguf package reads it."""

import gguf
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from driver import error_of, mean_difference, score, tarn, tarn_json, tokenize
from reference import logprobs_of
from test_folders import IDS, MODELS, edit_config, save, save_in_mxfp4

# The weights that share a scale, and the highest code if the type has an offset.
GRIDS = {"Q4_K": (32, 15), "Q5_K": (32, 31), "Q5_1": (32, 31), "Q5_0": (32, None), "Q6_K": (16, None)}


def add_tokenizer(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["the theme of these things"], 270, 1, False, ["<|a|>", "<|b|>", "<|c|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|b|>", "chat_template": "{{ eos_token }}"}')
    (folder / "generation_config.json").write_text('{"eos_token_id": [0, 1], "top_k": 7, "temperature": 0.6}')
    return tokenizer


def convert(folder, mix):
    tarn_json("convert", "-m", folder, "--weights", mix, "-o", folder / "out.gguf")
    return folder / "out.gguf"


@pytest.mark.parametrize("name", MODELS)
def test_each_family_keeps_its_logprobs_and_its_tokenizer(tmp_path, name):
    expected = logprobs_of(save(tmp_path, name, torch.bfloat16), IDS)
    tokenizer = add_tokenizer(tmp_path)
    edit_config(tmp_path, eos_token_id=None)
    path = convert(tmp_path, "bf16")
    assert mean_difference(score(path, IDS, "-c", 200, "--kv", "f32")["logprobs"], expected) < 1e-4
    assert tokenize(path, "these themes<|c|>é", "--special") == tokenizer.encode("these themes<|c|>é").ids
    fields = {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}
    assert len(set(fields["tokenizer.ggml.tokens"])) == 300
    assert (fields["tokenizer.ggml.eos_token_id"], fields["tokenizer.ggml.eot_token_id"]) == (1, 0)
    assert (fields["general.sampling.top_k"], fields["tokenizer.chat_template"]) == (7, "{{ eos_token }}")


def test_a_gpt_oss_file_that_is_older_than_the_key_for_rounding_in_yarn(tmp_path):
    expected = logprobs_of(save(tmp_path, "gpt-oss", torch.bfloat16), IDS)
    add_tokenizer(tmp_path)
    path = convert(tmp_path, "bf16")
    path.write_bytes(path.read_bytes().replace(b"yarn_truncate", b"yarn_whatever"))
    assert mean_difference(score(path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


def test_layers_without_rope_that_gguf_cannot_name_are_refused(tmp_path):
    save(tmp_path, "smollm3")
    add_tokenizer(tmp_path)
    edit_config(tmp_path, no_rope_layers=[1] * 5)
    assert "no_rope_layers" in error_of(
        tarn("convert", "-m", tmp_path, "--weights", "f16", "-o", tmp_path / "out.gguf")
    )


def test_mxfp4_is_kept_as_it_is(tmp_path):
    down = save_in_mxfp4(tmp_path).model.layers[1].mlp.experts.down_proj
    add_tokenizer(tmp_path)
    (tensor,) = (
        t for t in gguf.GGUFReader(convert(tmp_path, "q8_0")).tensors if t.name == "blk.1.ffn_down_exps.weight"
    )
    assert tensor.tensor_type.name == "MXFP4"
    assert np.array_equal(gguf.dequantize(tensor.data, tensor.tensor_type), down.detach().transpose(1, 2).numpy())


def plain_rounding(x, kind):
    span, top = GRIDS[kind]
    blocks = x.reshape(-1, span).astype(np.float64)
    if top:
        low = blocks.min(1, keepdims=True)
        step = (blocks.max(1, keepdims=True) - low) / top
        return np.round((blocks - low) / step) * step + low
    half = 16 if kind == "Q5_0" else 32
    step = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -half
    return np.minimum(np.round(blocks / step), half - 1) * step


@pytest.mark.parametrize(
    ("mix", "kinds"),
    [("q4_k_m", {"Q4_K", "Q5_0", "Q6_K", "Q8_0"}), ("q5_k_m", {"Q5_K", "Q5_1", "Q6_K", "Q8_0"}), ("f16", {"F16"})],
)
def test_weights_are_closer_than_plain_rounding_leaves_them(tmp_path, mix, kinds):
    torch.manual_seed(1)
    sizes = {"hidden_size": 256, "intermediate_size": 288, "num_hidden_layers": 2, "head_dim": 64, "vocab_size": 300}
    config = transformers.Qwen3Config(**sizes, num_attention_heads=4, num_key_value_heads=2)
    model = transformers.Qwen3ForCausalLM(config)
    for parameter in model.parameters():
        if parameter.dim() == 2:
            parameter.data[0], parameter.data[1], parameter.data[2] = 0, 0.25, -0.25
    model.save_pretrained(tmp_path)
    add_tokenizer(tmp_path)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 2)
    sources = {names.get_name(name, [".weight"]): value.numpy() for name, value in model.state_dict().items()}

    tensors = gguf.GGUFReader(convert(tmp_path, mix)).tensors
    assert {tensor.tensor_type.name for tensor in tensors} == kinds | {"F32"}
    for tensor in tensors:
        source, kind = sources.pop(tensor.name), tensor.tensor_type.name
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        if kind in GRIDS:
            assert np.allclose(values[:3], source[:3], rtol=2e-3, atol=0)
            assert np.std(values[3:] - source[3:]) < np.std(
                plain_rounding(source[3:], kind).ravel() - source[3:].ravel()
            )
        elif kind == "Q8_0":
            assert np.abs(values - source).max() < np.abs(source).max() / 250
        else:
            assert np.array_equal(values, source.astype(tensor.data.dtype))
    assert not sources
