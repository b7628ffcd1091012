"""Adapters that PEFT makes, saves and runs."""

import json

import gguf
import peft
import pytest
import torch
from driver import error_of, mean_difference, score, tarn
from reference import logprobs_of
from safetensors.torch import load_file
from test_convert_output import add_tokenizer, convert
from test_folders import IDS, save

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]


def adapt(model, folder, name="default", **options):
    config = peft.LoraConfig(**{"r": 5, "lora_alpha": 8, "target_modules": "all-linear"} | options)
    if isinstance(model, peft.PeftModel):
        model.add_adapter(name, config)
    else:
        model = peft.get_peft_model(model, config, name)
    for key, parameter in model.named_parameters():
        if f".{name}." in key:
            parameter.data.normal_(0, 0.08)
    model.save_pretrained(folder, selected_adapters=[name])
    return model.eval()


def difference(model, expected, *adapters):
    flags = [word for adapter in adapters for word in ("--lora", adapter)]
    return mean_difference(score(model, IDS, "-c", 200, "--kv", "f32", *flags)["logprobs"], expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llama", {}),
        ("qwen3", {"use_rslora": True, "rank_pattern": {"v_proj": 1}, "alpha_pattern": {"1.mlp.up_proj": 30}}),
        ("phi3", {}),
        ("qwen3.5", {}),
        ("gemma4", {}),
        ("qwen3-next", {"target_modules": ["in_proj_qkvz", "in_proj_ba", "out_proj", "q_proj"]}),
        ("granite4", {}),
        ("lfm2", {}),
        ("gpt-oss", {"target_modules": ATTENTION}),
    ],
)
def test_a_folder_over_safetensors_and_over_their_gguf(tmp_path, name, options):
    expected = logprobs_of(adapt(save(tmp_path, name, torch.bfloat16), tmp_path / "a", **options), IDS)
    assert difference(tmp_path, expected) > 0.1
    assert difference(tmp_path, expected, tmp_path / "a") < 1e-4
    add_tokenizer(tmp_path)
    assert difference(convert(tmp_path, "bf16"), expected, tmp_path / "a/adapter_model.safetensors") < 1e-4


def test_several_with_scales_and_over_quantized_weights(tmp_path):
    model = adapt(adapt(save(tmp_path), tmp_path, "one"), tmp_path, "two", r=40, target_modules=ATTENTION)
    model.base_model.set_adapter(["one", "two"])
    for module in model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.set_scale("one", -0.5)
    expected = logprobs_of(model, IDS)
    assert difference(tmp_path, expected, f"{tmp_path}/one:-0.5", tmp_path / "two") < 1e-4
    quantized = score(tmp_path, IDS, "--weights", "q8_0", "--lora", f"{tmp_path}/one:-0.5", "--lora", tmp_path / "two")
    assert mean_difference(quantized["logprobs"], expected) < 0.05


def test_a_gguf_adapter_has_llamas_rows_interleaved(tmp_path):
    expected = logprobs_of(adapt(save(tmp_path), tmp_path / "a"), IDS)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 8)
    for key, tensor in load_file(tmp_path / "a/adapter_model.safetensors").items():
        module, factor = key.removeprefix("base_model.model.").removesuffix(".weight").rsplit(".", 1)
        is_rotated = factor == "lora_B" and module.endswith(("q_proj", "k_proj"))
        rows = tensor.reshape(-1, 2, 8, 5).transpose(1, 2).reshape(tensor.shape) if is_rotated else tensor
        writer.add_tensor(f"{names.get_name(module)}.weight.{factor.lower()}", rows.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert difference(tmp_path, expected, tmp_path / "a.gguf") < 1e-4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"target_modules": ["embed_tokens"]}, "merge the adapter"),
        ({"modules_to_save": ["norm"]}, "no part of a plain LoRA"),
        ({"lora_bias": True}, "no part of a plain LoRA"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_other_kinds_are_refused(tmp_path, options, cause):
    adapt(save(tmp_path), tmp_path / "a", **options)
    assert cause in error_of(tarn("info", "-m", tmp_path, "--lora", tmp_path / "a"))


def test_one_for_another_model_is_refused_with_the_mismatch(tmp_path):
    adapt(save(tmp_path, "mistral"), tmp_path / "a", target_modules=["q_proj"])
    save(tmp_path)
    job = ("info", "-m", tmp_path, "--lora", tmp_path / "a")
    assert "its blk.0.attn_q.weight is 240 x 96 and the model's is 96 x 96" in error_of(tarn(*job))
    assert "as its adapter (see -m and --lora)" in error_of(tarn("info", "-m", tmp_path / "a"))
    config = tmp_path / "a/adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"init_lora_weights": "pissa"}))
    assert "pissa" in error_of(tarn(*job))
