"""Tiny random models, saved and run by transformers."""

import copy
import json
import random

import pytest
import torch
import transformers
from driver import error_of, mean_difference, score, tarn
from reference import logprobs_of
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

IDS = random.Random(1).choices(range(300), k=150)
SIZES = {
    "vocab_size": 300,
    "hidden_size": 96,
    "intermediate_size": 176,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e3, "factor": 4.0, "original_max_position_embeddings": 128}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 3.0, 5.0, 8.0, 13.0],
}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
GEMMA = {
    "head_dim": 40,
    "query_pre_attn_scalar": 24,
    "sliding_window": 20,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "rope_theta": 1e5, "factor": 8.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
QWEN35 = {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "full_attention", "linear_attention", "linear_attention"],
    "head_dim": 48,
    "attention_bias": True,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 24,
    "linear_value_head_dim": 64,
    "linear_conv_kernel_dim": 3,
}
GEMMA4 = {
    "num_hidden_layers": 6,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "head_dim": 24,
    "global_head_dim": 48,
    "sliding_window": 20,
    "final_logit_softcapping": 4.0,
    "vocab_size_per_layer_input": 300,
    "hidden_size_per_layer_input": 32,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA4_MOE = {
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 7,
    "top_k_experts": 3,
    "moe_intermediate_size": 64,
}
GPT_OSS = {"head_dim": 32, "sliding_window": 20, "num_local_experts": 7, "num_experts_per_tok": 3}
MINISTRAL3 = YARN | {"original_max_position_embeddings": 32, "factor": 16.0, "llama_4_scaling_beta": 0.3}
MINISTRAL3 |= {"mscale": 1.0, "mscale_all_dim": 1.0}
QWEN3_VL = {"head_dim": 48, "rope_parameters": {"rope_type": "default", "rope_theta": 5e3, "mrope_section": [8, 8, 8]}}
QWEN3_NEXT = QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 64, "linear_key_head_dim": 32}
QWEN3_NEXT |= {"linear_value_head_dim": 32, "attention_bias": False}
LOCAL_EXPERTS = {"num_local_experts": 7, "num_experts_per_tok": 3, "intermediate_size": 64}
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.3, "attention_multiplier": 0.1, "logits_scaling": 2.5}
GRANITE |= {"rms_norm_eps": 0.02}  # large enough to show whether it is scaled with the residual stream
GRANITE4 = GRANITE | {"layer_types": ["attention"] * 2, "mamba_n_heads": 6, "shared_intermediate_size": 176}
GRANITE4_DENSE = {"num_local_experts": 0, "num_experts_per_tok": 0, "position_embedding_type": "rope"}
LFM2 = {"num_hidden_layers": 4, "layer_types": ["conv", "conv", "full_attention", "conv"], "norm_eps": 1e-3}
MODELS = {
    "llama": ("llama", {}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}),
    "llama-linear": ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}}),
    "mistral": ("mistral", {"head_dim": 40, "sliding_window": 50}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 80}),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 30, "max_window_layers": 1}),
    "qwen3-yarn": ("qwen3", {"head_dim": 48, "rope_parameters": YARN}),
    "llama-yarn": ("llama", {"rope_parameters": YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "attention_factor": 1.4}}),
    "llama-yarn-exact": ("llama", {"rope_parameters": YARN | {"truncate": False}}),
    "qwen3-moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3-moe-mixed": ("qwen3_moe", EXPERTS | {"mlp_only_layers": [0]}),
    "phi3": ("phi3", {"sliding_window": 70, "pad_token_id": 0}),
    "phi4": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 128, "pad_token_id": 0}),
    "gemma3": ("gemma3_text", GEMMA),
    "qwen3.5": ("qwen3_5_text", QWEN35 | {"tie_word_embeddings": True}),
    "qwen3.5-moe": ("qwen3_5_moe_text", QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 64}),
    "gemma4": ("gemma4_text", GEMMA4),
    "gemma4-moe": ("gemma4_text", GEMMA4 | GEMMA4_MOE),
    "gemma4-unified": ("gemma4_unified_text", {key: value for key, value in GEMMA4.items() if "per_layer" not in key}),
    "gpt-oss": ("gpt_oss", GPT_OSS | {"intermediate_size": 160, "rope_parameters": YARN | {"truncate": False}}),
    "smollm3": ("smollm3", {"num_hidden_layers": 5, "pad_token_id": 0}),
    "ministral": ("ministral", {"head_dim": 16, "sliding_window": 20, "layer_types": GEMMA["layer_types"]}),
    "ministral3": ("ministral3", {"head_dim": 32, "rope_parameters": MINISTRAL3}),
    "mixtral": ("mixtral", LOCAL_EXPERTS),
    "qwen3-vl": ("qwen3_vl_text", QWEN3_VL),
    "qwen3-vl-moe": ("qwen3_vl_moe_text", QWEN3_VL | EXPERTS | {"moe_intermediate_size": 64}),
    "qwen3-next": ("qwen3_next", QWEN3_NEXT),
    "granite": ("granite", GRANITE | {"tie_word_embeddings": True}),
    "granite-moe": ("granitemoe", GRANITE | LOCAL_EXPERTS),
    "granite-moe-shared": ("granitemoeshared", GRANITE | LOCAL_EXPERTS | {"shared_intermediate_size": 32}),
    "granite4": ("granitemoehybrid", GRANITE4 | GRANITE4_DENSE),
    "granite4-moe-nope": ("granitemoehybrid", GRANITE4 | LOCAL_EXPERTS),
    "lfm2": ("lfm2", LFM2 | {"block_multiple_of": 32, "block_ffn_dim_multiplier": 1.3}),
    "lfm2-moe": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 1, "conv_L_cache": 4}),
}
# Text models that exist only beside a vision encoder: the whole model's type, and that encoder's sizes.
QWEN_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 96}
QWEN_VISION |= {"patch_size": 2, "num_position_embeddings": 4, "deepstack_visual_indexes": [0]}
WITH_VISION = {"qwen3_vl_text": ("qwen3_vl", QWEN_VISION), "qwen3_vl_moe_text": ("qwen3_vl_moe", QWEN_VISION)}


def save(folder, name="llama", dtype=torch.float32, with_vision=None, **options):
    kind, settings = MODELS[name]
    torch.manual_seed(1)
    auto = transformers.AutoModelForCausalLM
    config = transformers.AutoConfig.for_model(kind, **SIZES | copy.deepcopy(settings))
    if with_vision := with_vision or WITH_VISION.get(kind):
        auto, (whole, vision) = transformers.AutoModelForImageTextToText, with_vision
        config = transformers.AutoConfig.for_model(whole, text_config=config.to_dict(), vision_config=dict(vision))
    model = auto.from_config(config)
    for key, tensor in model.state_dict().items():
        tensor.normal_(0, 0.12 if tensor.dim() >= 2 else 1)
        if kind.startswith(("qwen3_5", "qwen3_next")) and key.endswith("norm.weight"):
            tensor /= 3  # or the model is chaotic: q8_0 costs 0.27 then, in llama.cpp too
        if key.endswith("expert_bias"):
            tensor /= 5  # or the bias alone would choose the experts
        if key.endswith("A_log"):
            tensor -= 2  # so that some heads remember for long
        if key.endswith("gate_up_proj_bias"):
            tensor[:, :8] *= 60  # beyond the clamps
        if kind.startswith("gemma4") and key.endswith("q_norm.weight"):
            tensor /= 5  # as its scores are not scaled
    model.to(dtype).save_pretrained(folder, **options)
    return auto.from_pretrained(folder, dtype=torch.float32)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", MODELS)
def test_families(tmp_path, name):
    expected = logprobs_of(save(tmp_path, name), IDS)
    assert mean_difference(score(tmp_path, IDS, "-c", 200, "--kv", "f32")["logprobs"], expected) < 1e-4
    assert mean_difference(score(tmp_path, IDS, "-c", 200, "--weights", "q8_0")["logprobs"], expected) < 0.15


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shards_of_halves(tmp_path, dtype):
    expected = logprobs_of(save(tmp_path, dtype=dtype, max_shard_size="100KB"), IDS)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4
    shard = sorted(tmp_path.glob("model-*.safetensors"))[1]
    shard.unlink()
    assert shard.name in error_of(tarn("info", "-m", tmp_path))


def test_a_file_stands_for_its_folder_only_if_it_is_read(tmp_path):
    save(tmp_path)
    assert score(tmp_path / "model.safetensors", IDS) == score(tmp_path, IDS)
    (tmp_path / "other.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes())
    assert "Hugging Face folder" in error_of(tarn("info", "-m", tmp_path / "other.safetensors"))


def test_the_older_spelling_of_rotation_settings(tmp_path):
    expected = logprobs_of(save(tmp_path, "llama3"), IDS)
    scaling = {key: value for key, value in LLAMA3.items() if key != "rope_theta"}
    edit_config(tmp_path, rope_parameters=None, rope_theta=500, rope_scaling=scaling)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


@pytest.mark.parametrize(
    "changes",
    [
        {"no_rope_layers": [0, 1, 1, 1, 0]},
        {"no_rope_layers": None, "no_rope_layer_interval": 2},
        {"use_sliding_window": True, "sliding_window": 20, "layer_types": None},
    ],
)
def test_other_layers_without_rope(tmp_path, changes):
    usual = logprobs_of(save(tmp_path, "smollm3"), IDS)
    edit_config(tmp_path, **changes)
    expected = logprobs_of(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), IDS)
    assert mean_difference(usual, expected) > 0.01
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


def test_longrope_keeps_to_its_original_context_unless_a_longer_one_is_asked_for(tmp_path):
    expected = logprobs_of(save(tmp_path, "phi4"), IDS[:128])
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"][:127], expected) < 1e-4


@pytest.mark.parametrize("name", ["gemma3", "qwen3-moe", "mistral", "qwen3.5", "gemma4", "gpt-oss"])
def test_past_the_edges_of_chunks(tmp_path, name):
    ids = random.Random(2).choices(range(300), k=700)
    expected = logprobs_of(save(tmp_path, name), ids)
    assert mean_difference(score(tmp_path, ids, "--kv", "f32", "-c", 700, "-ub", 90)["logprobs"], expected) < 1e-4


def test_gemma_with_vision_and_its_older_sparse_config(tmp_path):
    torch.manual_seed(1)
    text = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 6, "sliding_window": 20, "vocab_size": 300}
    text |= {"model_type": "gemma3_text", "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=copy.deepcopy(text), vision_config=vision)
    model = transformers.Gemma3ForConditionalGeneration(config).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.12 if parameter.dim() == 2 else 0.3)
    model.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], logprobs_of(model, IDS)) < 1e-4


@pytest.mark.parametrize(("name", "kind"), [("qwen3.5", "qwen3_5"), ("gemma4", "gemma4")])
def test_checkpoints_as_they_are_published(tmp_path, name, kind):
    """With the text model nested beside other senses, tensors that are left over, and the older spelling of Gemma 4."""
    expected = logprobs_of(save(tmp_path, name), IDS)
    stored = load_file(tmp_path / "model.safetensors")
    tensors = {key.replace("model.", "model.language_model.", 1): value for key, value in stored.items()}
    extras = ["model.visual.pos_embed.weight", "model.audio_tower.a.weight", "mtp.fc.weight"]
    extras += ["model.language_model.visual.blocks.0.attn.qkv.weight"]
    extras += ["model.language_model.layers.5.self_attn.k_proj.weight"] * (name == "gemma4")
    save_file(tensors | {key: torch.zeros(2, 2) for key in extras}, tmp_path / "model.safetensors")
    text = json.loads((tmp_path / "config.json").read_text()) | {"per_layer_config": None, "global_head_dim": 48}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind, "text_config": text}))
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


PIXTRAL = {"model_type": "pixtral", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
PIXTRAL |= {"num_attention_heads": 1, "head_dim": 8}
SIGLIP = PIXTRAL | {"model_type": "siglip2_vision_model"}


@pytest.mark.parametrize(
    ("name", "whole"),
    [("mistral", ("mistral3", PIXTRAL)), ("ministral3", ("mistral3", PIXTRAL)), ("lfm2", ("lfm2_vl", SIGLIP))],
)
def test_text_models_beside_a_vision_encoder(tmp_path, name, whole):
    expected = logprobs_of(save(tmp_path, name, with_vision=whole), IDS)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


def transpose_experts(folder):
    """Qwen3-VL's are published so, though transformers saves them the other way round."""
    tensors = load_file(folder / "model.safetensors")
    tensors |= {key: stack.transpose(1, 2).contiguous() for key, stack in tensors.items() if ".experts." in key}
    save_file(tensors, folder / "other")
    (folder / "other").replace(folder / "model.safetensors")


def test_qwen3_vls_experts_as_they_are_published(tmp_path):
    expected = logprobs_of(save(tmp_path, "qwen3-vl-moe"), IDS)
    transpose_experts(tmp_path)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 1e-4


def save_in_mxfp4(folder):
    """Returns the model with those weights, as transformers widens them."""
    model = save(folder, "gpt-oss")
    tensors = load_file(folder / "model.safetensors")
    for key in [key for key in tensors if key.endswith("_proj") and ".experts." in key]:
        experts, cols, rows = tensors.pop(key).shape
        blocks = torch.randint(0, 256, (experts, rows, cols // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 123, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {key + "_blocks": blocks, key + "_scales": scales}
        model.get_parameter(key).data = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file(tensors, folder / "model.safetensors")
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    return model


def test_experts_in_mxfp4(tmp_path):
    expected = logprobs_of(save_in_mxfp4(tmp_path), IDS)
    # Activations are quantized for them.
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 0.03


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "'gpt2' is not supported"),
        ({"model_type": "qwen2"}, "attn_q.bias is missing"),
        ({"hidden_act": "gelu"}, "'gelu' is not supported"),
        ({"rope_scaling": {"type": "dynamic"}}, "'dynamic' is not supported"),
        ({"quantization_config": {"quant_method": "awq"}}, "'awq' is not supported"),
        ({"hidden_size": "96"}, "hidden_size"),
        ({"num_hidden_layers": 1}, "blk.1."),
    ],
)
def test_configs_that_are_wrong_or_unsupported(tmp_path, changes, cause):
    save(tmp_path)
    edit_config(tmp_path, **changes)
    assert cause in error_of(tarn("info", "-m", tmp_path))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_failed_downloads(tmp_path, name):
    save(tmp_path)
    whole = (tmp_path / name).read_bytes()
    cases = [(whole[:size], "is truncated") for size in (5, 100, len(whole) - 3)]
    for content, cause in [*cases, (b"", "is empty"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS")]:
        (tmp_path / name).write_bytes(content)
        assert cause in error_of(tarn("info", "-m", tmp_path)).partition(name)[2]


@pytest.mark.parametrize("factor", [1, -1])
def test_a_tied_model_that_also_has_an_output_matrix(tmp_path, factor):
    save(tmp_path, "qwen2")
    tensors = load_file(tmp_path / "model.safetensors")
    tensors["lm_head.weight"] = factor * tensors["model.embed_tokens.weight"]
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    expected = logprobs_of(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), IDS)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32")["logprobs"], expected) < 0.002
