"""Imitations of the GGUF files that Ollama writes, each against its twin in llama.cpp's usual layout.

They follow the source of Ollama's converter in its several versions. None was compared with a real file.
"""

import dataclasses
import json
import math

import numpy as np
import pytest
import synth_gguf
from driver import error_of, score, tarn, tarn_json, tokenize
from synth_gguf import Exact

IDS = [6 + i * 89 % 293 for i in range(48)]
TEXT = "a 12345 x\u0301 <|tag|> [PAD0]"
TOKENIZER, SCALING = "tokenizer.ggml.", ".rope.scaling."
EPSILON = ".attention.layer_norm_rms_epsilon"
NORMAL, CONTROL, USER_DEFINED, UNUSED = 1, 3, 4, 5


@dataclasses.dataclass(frozen=True)
class Model:
    arch: str
    keys: dict  # one that starts with a dot stands under the architecture's name
    tensors: dict

    def edit(self, keys, arch=None):
        """None removes a key."""
        return Model(arch or self.arch, {k: v for k, v in (self.keys | keys).items() if v is not None}, self.tensors)

    def put(self, *tensors):
        return Model(self.arch, self.keys, self.tensors | {tensor.name: tensor for tensor in tensors})

    def drop(self, part):
        return Model(self.arch, self.keys, {name: t for name, t in self.tensors.items() if part not in name})

    def named(self, part):
        return [tensor for name, tensor in self.tensors.items() if part in name]

    def rename(self, old, new):
        renamed = (dataclasses.replace(t, name=t.name.replace(old, new)) for t in self.named(old))
        return self.drop(old).put(*renamed)

    def with_unused(self, *names):
        """Their type is one that tarn cannot read, so they must go before anything checks it."""
        return self.put(*(Exact(name, (14, 14, 3, 2), "i8", data=bytes(1176)) for name in names))

    def with_tokens(self, changes):
        """`changes` has a text and a type for each id."""
        tokens, kinds = list(self.keys[TOKENIZER + "tokens"]), list(self.keys[TOKENIZER + "token_type"])
        for token, (text, kind) in changes.items():
            tokens[token], kinds[token] = text, kind
        return self.edit({TOKENIZER + "tokens": tokens, TOKENIZER + "token_type": kinds})

    def converted(self):
        """With what Ollama's converter does to every model."""
        always = {TOKENIZER + "pre": "default", TOKENIZER + "scores": [0.0] * len(self.keys[TOKENIZER + "tokens"])}
        return self.edit(always | self.keys | {"general.name": None, "general.file_type": 1})

    def write(self, path):
        keys = {self.arch + key if key[0] == "." else key: value for key, value in self.keys.items()}
        synth_gguf.write(path, {"general.architecture": self.arch} | keys, list(self.tensors.values()), 1)
        return path


@pytest.fixture(autouse=True)
def other_types(monkeypatch):
    monkeypatch.setitem(synth_gguf.TYPES, "i8", synth_gguf.Type(24, 1, 1))
    monkeypatch.setitem(synth_gguf.TYPES, "early_mxfp4", synth_gguf.Type(4, 32, 17))


def exact(tensor):
    return Exact(tensor.name, tensor.dims, tensor.kind, data=b"".join(tensor.chunks(1)))


def synth(name, mix="f32", **changes):
    shape = dataclasses.replace(synth_gguf.SHAPES[name], **changes)
    keys = {key.removeprefix(shape.arch): value for key, value in synth_gguf.metadata(name, shape).items()}
    return Model(keys.pop("general.architecture"), keys, {}).put(*map(exact, synth_gguf.tensors(shape, mix)))


def byte_bpe(pre, size):
    """With merges that show where a pre-tokenizer splits TEXT."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    merges = ["2 3", "3 4", "1 2", "4 5", "x \u00cc"]  # the last joins a letter and its accent
    tokens = [chr(c) for c in [*shown, *range(256, 512 - len(shown))]] + [merge.replace(" ", "") for merge in merges]
    keys = {"model": "gpt2", "pre": pre, "merges": merges, "scores": None, "unknown_token_id": None}
    keys["token_type"] = [NORMAL] * len(tokens) + [CONTROL] * (size - len(tokens))
    keys["tokens"] = tokens + [f"<|spare{i}|>" for i in range(len(tokens), size)]
    keys |= {"bos_token_id": size - 2, "eos_token_id": size - 1, "add_bos_token": False}
    return {TOKENIZER + key: value for key, value in keys.items()}


def yarn(factor, original):
    return {SCALING + "type": "yarn", SCALING + "factor": factor, SCALING + "original_context_length": original}


@pytest.fixture
def results(tmp_path):
    def of(model):
        path = model.write(tmp_path / "sha256-0123")
        return score(path, IDS, "--kv", "f32", "-t", 1)["logprobs"], tokenize(path, TEXT)

    return of


@pytest.fixture
def refusal(tmp_path):
    return lambda model: error_of(tarn("info", "-m", model.write(tmp_path / "sha256-0123")))


def test_llama3_without_its_pre_tokenizer(tmp_path):
    plain = Model("llama", byte_bpe("llama-bpe", 128256), {}).with_tokens({128009: ("<|eot_id|>", CONTROL)})
    expected = tokenize(plain.write(tmp_path / "a"), TEXT)
    for pre in [None, "default"]:
        assert tokenize(plain.edit({TOKENIZER + "pre": pre}).write(tmp_path / "a"), TEXT) == expected


def test_another_llama_without_its_pre_tokenizer_is_refused(refusal):
    assert "pre-tokenizer 'default'" in refusal(synth("micro-llama").edit(byte_bpe("default", 512)).converted())


def test_llama_whose_heads_are_not_its_width_divided(results):
    plain = synth("micro-llama", head_size=48)
    assert results(plain.edit({".attention.head_dim": 48, ".rope.dimension_count": 32}).converted()) == results(plain)


def test_llama_with_biases_is_refused_only_from_ollama(results, refusal):
    unbiased = synth("micro-llama")
    plain = unbiased.put(exact(synth_gguf.Tensor("blk.0.attn_q.bias", (64,), between=(-1.0, 1.0))))
    assert results(plain) != results(unbiased)
    assert "attn_q.bias" in refusal(plain.converted())


def test_mixtral_with_up_and_down_swapped(results):
    plain = synth("micro-llama", experts=4, experts_used=2).edit({".expert_feed_forward_length": None})
    published = plain.rename("up_exps", "w2").rename("down_exps", "up_exps").rename("w2", "down_exps")
    assert results(published.converted()) == results(plain.converted()) == results(plain)


def mistral3():
    unscaled = {".attention.temperature_scale": None, SCALING + "original_context_length": None}
    return synth("micro-llama", arch="mistral3").edit(byte_bpe("tekken", 512) | unscaled)


@pytest.mark.parametrize("sign", [Model.converted, lambda model: model.with_unused("v.patch_conv.weight")])
def test_mistral_small(results, sign):
    """The first converter divided the width by the number of layers, in place of heads."""
    published = mistral3().edit({".rope.dimension_count": 16, TOKENIZER + "pre": "default"})
    assert results(sign(published)) == results(mistral3())


def test_ministral3(results, refusal):
    base = mistral3().edit(yarn(16.0, 16) | {".rope.freq_base": 100.0})
    plain = base.edit({SCALING + "yarn_beta_fast": 2.0, SCALING + "yarn_beta_slow": 0.5})
    plain = plain.edit({SCALING + "yarn_log_multiplier": 1.0, ".attention.temperature_scale": 0.1})
    published = base.edit({SCALING + "beta_fast": 2.0, SCALING + "beta_slow": 0.5, ".rope.scaling_beta": 0.1})
    published = published.edit({SCALING + "mscale": 1.0, SCALING + "mscale_all_dim": 1.0}).converted()
    assert results(published) == results(plain) != results(base)
    assert "rope.scaling.mscale" in refusal(published.edit({SCALING + "mscale": 0.7}))
    assert "YaRN" in refusal(published.edit({SCALING + "type": None, SCALING + "factor": None}))


def test_added_and_padding_tokens(tmp_path, results):
    base = synth("micro-llama")
    plain = base.with_tokens({510: ("<|tag|>", CONTROL), 511: ("[PAD0]", UNUSED)})
    added = base.with_tokens({510: ("<|tag|>", USER_DEFINED), 511: ("[PAD0]", USER_DEFINED)})
    assert results(added.converted()) == results(plain) != results(added)
    said = [
        tarn_json("run", "-m", model.write(tmp_path / "a"), "-p", TEXT, "-n", 1)["prompt_ids"]
        for model in (added.converted(), plain, added)
    ]
    assert said[0] == said[1]
    assert [510 in ids for ids in said] == [False, False, True]


@pytest.mark.parametrize("kind", ["", "default", "mrope"])
def test_settings_that_the_config_lacked(results, kind):
    plain = synth("micro-llama", arch="qwen3", kv_heads=2)
    zeros = [".attention.head_count_kv", ".attention.key_length", ".attention.value_length"]
    published = plain.edit(dict.fromkeys(zeros, 0) | yarn(0.0, 0) | {SCALING + "type": kind})
    assert results(published.converted()) == results(plain)


def test_yarn_settings_that_the_config_lacked(results):
    plain = synth("micro-llama").edit(yarn(4.0, 32768))
    zeros = {SCALING + "original_context_length": 0, SCALING + "yarn_beta_fast": 0.0, SCALING + "yarn_beta_slow": 0.0}
    assert results(plain.edit(zeros).converted()) == results(plain)


def rope_factors(count):
    names = ["rope_factors_long.weight", "rope_factors_short.weight"]
    return [exact(synth_gguf.Tensor(name, (count,), between=(1.0, 4.0))) for name in names]


def test_phi3_without_longrope(results):
    plain = synth("micro-llama", arch="phi3")
    assert results(plain.put(*rope_factors(0)).converted()) == results(plain)


def test_phi3_with_partial_rope(results):
    plain = synth("micro-llama", arch="phi3").put(*rope_factors(12)).edit({".rope.dimension_count": 24})
    assert results(plain.edit({".rope.dimension_count": 32}).converted()) == results(plain)


def gemma3(layers=6, context=32768):
    model = synth("micro-gemma3", layers=layers, width=32, ffn=32, context=context, rope_base=1e6)
    small = exact(synth_gguf.Tensor("token_embd.weight", (32, 512), rms=1e-3))  # so that the norm's epsilon matters
    return model.put(small).edit({EPSILON: 1e-6, TOKENIZER + "add_space_prefix": False})


@pytest.mark.parametrize(
    "sign",
    [
        lambda model: model.converted(),
        lambda model: model.with_unused("v.patch_embedding.weight"),
        lambda model: model.with_unused("mm.mm_input_projection.weight"),
        lambda model: model.edit({".mm.tokens_per_image": 256}),
        lambda model: model.edit({".rope.global.freq_base": 1e6}),
        lambda model: model.edit({".rope.local.freq_base": 1e4}),
        lambda model: model.edit({TOKENIZER + "add_padding_token": False}),
        lambda model: model.edit({TOKENIZER + "add_unknown_token": False}),
        lambda model: model.edit({EPSILON: None}),
    ],
)
def test_gemma3_by_each_sign(results, sign):
    plain = gemma3()
    assert results(sign(plain.edit({".rope.freq_base": None, TOKENIZER + "add_space_prefix": None}))) == results(plain)


def test_gemma3_rope_bases(results):
    plain = gemma3().edit({".rope.freq_base": 5e4, ".rope.freq_base_swa": 300.0})
    published = gemma3().edit({".rope.freq_base": None, ".rope.global.freq_base": 5e4, ".rope.local.freq_base": 300.0})
    assert results(published) == results(plain)


@pytest.mark.parametrize(("layers", "sign"), [(6, ".rope.global.freq_base"), (26, ".mm.tokens_per_image")])
def test_gemma3_has_no_soft_cap(results, layers, sign):
    plain = gemma3(layers)
    capped = plain.edit({".final_logit_softcapping": 30.0})
    assert results(capped.edit({sign: 1e6})) == results(plain) != results(capped)


@pytest.mark.parametrize(("layers", "context"), [(6, 131072), (34, 8192), (48, 8192), (62, 8192)])
def test_gemma3_scales_its_rope(results, layers, context):
    unscaled = gemma3(layers, context)
    plain = unscaled.edit({SCALING + "type": "linear", SCALING + "factor": 8.0})
    assert results(unscaled.converted()) == results(plain) != results(unscaled)


def test_gemma3_of_another_publisher(results, refusal):
    """Its window is its context. It keeps its soft cap, and has YaRN or no scaling."""
    base = gemma3(26, 131072).edit({".attention.sliding_window": 131072, ".final_logit_softcapping": 30.0})
    assert results(base.converted()) == results(base)
    base = base.edit(yarn(4.0, 512))
    plain = base.edit({SCALING + "yarn_beta_fast": 64.0, SCALING + "yarn_beta_slow": 4.0})
    own = {SCALING + "beta_fast": 64.0, SCALING + "beta_slow": 4.0, SCALING + "extrapolation_factor": 1.0}
    assert results(base.edit(own).converted()) == results(plain) != results(base)
    assert "extrapolation_factor" in refusal(base.edit({SCALING + "extrapolation_factor": 0.5}))


def test_gemma3_with_a_token_beyond_its_embedding(tmp_path):
    plain = gemma3()
    more = {"tokens": "<image_soft_token>", "scores": 0.0, "token_type": USER_DEFINED}
    published = plain.edit({TOKENIZER + key: [*plain.keys[TOKENIZER + key], last] for key, last in more.items()})
    paths = published.converted().write(tmp_path / "a"), plain.write(tmp_path / "b")
    assert tokenize(paths[0], "<image_soft_token>") == tokenize(paths[1], "<image_soft_token>")


def test_gemma3_without_a_chat_template(tmp_path):
    base = gemma3().with_tokens({105: ("<start_of_turn>", CONTROL), 106: ("<end_of_turn>", CONTROL)})
    turns = {"system": "Be brief.", "user": " Hi ", "assistant": "Yes?"}
    messages = [{"role": role, "content": turns[role]} for role in [*turns, "user"]]
    (tmp_path / "messages.json").write_text(json.dumps(messages))

    def rendered(model):
        return tarn_json("tokenize", "-m", model.write(tmp_path / "a"), "--messages", tmp_path / "messages.json")["ids"]

    text = "<start_of_turn>user\nBe brief.\n\nHi<end_of_turn>\n<start_of_turn>model\nYes?<end_of_turn>\n"
    text += "<start_of_turn>user\nHi<end_of_turn>\n<start_of_turn>model\n"
    expected = rendered(base.edit({"tokenizer.chat_template": "{{ bos_token }}{{ " + json.dumps(text) + " }}"}))
    assert rendered(base.edit({"tokenizer.chat_template": None}).converted()) == expected
    assert rendered(base.converted()) == rendered(base) != expected


def test_embedding_gemma_is_refused(refusal):
    assert "EmbeddingGemma" in refusal(gemma3().with_unused("dense.0.weight"))


def test_gemma4(results):
    base = synth("micro-gemma4moe", ffn=96).put(*synth("micro-gemma4moe").named("_exps"))
    base = base.edit({".expert_feed_forward_length": 32})
    tokens = base.keys[TOKENIZER + "tokens"]
    merges = [f"{token[:-1]} {token[-1]}" for token in reversed(tokens[262:]) if len(token) > 1]
    plain = base.edit({TOKENIZER + "model": "gemma4", TOKENIZER + "merges": merges})
    own = {TOKENIZER + "model": "llama", TOKENIZER + "pre": "gemma4", ".expert_feed_forward_length": None}
    published = plain.edit(own).rename("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")
    for both in plain.named("ffn_gate_up_exps"):
        halves = np.frombuffer(both.data, np.float32).reshape(6, 2, -1)
        for i, half in enumerate(["gate", "up"]):
            name = both.name.replace("gate_up", half)
            published = published.drop(both.name).put(Exact(name, (64, 32, 6), data=halves[:, i].tobytes()))
    published = published.with_tokens({i: (tokens[i], NORMAL) for i in range(6, 262)})
    published = published.with_unused("v.patch_embd.weight", "a.conv1d.0.weight", "mm.a.fc.weight")
    assert results(published.with_unused("model.vision_tower.std_bias").converted()) == results(plain)


def gpt_oss():
    """As it is published now, and plain."""
    plain = synth("micro-gpt-oss", "mxfp4", ffn=160).edit(byte_bpe("gpt-4o", 1024) | yarn(32.0, 4096))
    own = {SCALING + "type": None, ".expert_feed_forward_length": None, TOKENIZER + "pre": "default"}
    published = plain.edit(own, "gptoss").rename("attn_output", "attn_out").rename("attn_sinks.weight", "attn_sinks")
    return published.rename("post_attention_norm", "ffn_norm").converted(), plain


def with_alternating_rows(model, suffix):
    for gate in model.named("ffn_gate_exps" + suffix):
        up, rows = model.tensors[gate.name.replace("gate", "up")], math.prod(gate.dims[-2:])
        data = np.stack([np.frombuffer(t.data, np.uint8).reshape(rows, -1) for t in (gate, up)], 1).tobytes()
        dims = (*gate.dims[:-2], 2 * gate.dims[-2], gate.dims[-1])
        both = Exact(gate.name.replace("gate", "gate_up"), dims, gate.kind, data=data)
        model = model.drop(gate.name).drop(up.name).put(both)
    return model


def in_early_mxfp4(tensor):
    blocks = np.frombuffer(tensor.data, np.uint8).reshape(-1, 17).copy()
    codes = np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4])
    blocks[:, 1:] = codes[:, 0::2] | codes[:, 1::2] << 4
    return Exact(tensor.name, tensor.dims, "early_mxfp4", data=blocks.tobytes())


def test_gpt_oss(results):
    published, plain = gpt_oss()
    assert results(published) == results(plain)
    assert results(published.edit({SCALING + "original_context_length": 0})) == results(plain)
    assert results(plain.edit({SCALING + "type": None})) != results(plain)


def test_gpt_oss_with_gate_and_up_in_one_tensor(results, refusal):
    published, plain = gpt_oss()
    published = with_alternating_rows(published, ".weight").rename("_exps.weight", "_exps")
    assert results(published) == results(plain)
    odd = Exact("blk.0.ffn_gate_up_exps.bias", (3, 6), data=bytes(72))
    assert "ffn_gate_up_exps.bias does not fit" in refusal(published.put(odd))


def test_gpt_oss_as_it_was_first_published(results):
    published, plain = gpt_oss()
    published = with_alternating_rows(with_alternating_rows(published, ".weight"), ".bias")
    published = published.put(*map(in_early_mxfp4, published.named("_exps.weight")))
    for q in published.named("attn_q."):
        parts = [published.tensors[q.name.replace("attn_q", "attn_" + part)] for part in "qkv"]
        dims, data = (*q.dims[:-1], sum(t.dims[-1] for t in parts)), b"".join(t.data for t in parts)
        for part in parts:
            published = published.drop(part.name)
        published = published.put(Exact(q.name.replace("attn_q", "attn_qkv"), dims, q.kind, data=data))
    assert results(published) == results(plain)


@pytest.mark.parametrize("normalizes", [False, True])
def test_qwen3_moe(results, normalizes):
    base = synth("micro-llama", arch="qwen3moe", experts=4, experts_used=2)
    own = {".norm_top_k_prob": normalizes, ".expert_feed_forward_length": None, ".feed_forward_length": 256}
    assert results(base.edit(own).converted()) == results(base.edit({".expert_weights_norm": normalizes}))


@pytest.mark.parametrize("name", ["micro-qwen35", "micro-qwen35moe"])
def test_qwen35(results, refusal, name):
    plain = synth(name)
    own = {".ssm.v_head_reordered": True, ".rope.mrope_interleaved": True, ".vision.block_count": 1}
    own |= {key: [11, 11, 10] for key in [".mrope_sections", ".rope.mrope_section", ".rope.dimension_sections"]}
    own[".attention.head_count_kv"] = [layer % 2 for layer in range(plain.keys[".block_count"])]
    published = plain.edit(own).rename("ssm_dt.bias", "ssm_dt").converted()
    published = published.with_unused("v.patch_embed.weight", "mtp.fc.weight", "mtp.layers.0.attn_q.weight")
    assert results(published) == results(plain)
    assert "ssm.v_head_reordered" in refusal(published.edit({".ssm.v_head_reordered": False}))


@pytest.mark.parametrize("normalizes", [False, True])
def test_qwen3_next(results, refusal, normalizes):
    base = synth("micro-qwen35moe", delta=(2, 4, 32)).edit(byte_bpe("qwen2", 1024), "qwen3next")
    base = base.drop("ssm_alpha").drop("ssm_beta").edit({".rope.dimension_sections": None})
    base = base.put(exact(synth_gguf.Tensor("blk.0.ssm_ba.weight", (64, 8), rms=0.2)))
    expected = results(base.edit({".expert_weights_norm": normalizes}))
    published = base.edit({".norm_top_k_prob": normalizes, ".attention.head_count_kv": [0, 1]}).converted()
    published = published.rename("ssm_dt.bias", "ssm_dt")
    assert results(published) == expected
    misnamed = published.edit({TOKENIZER + "pre": "qwen35"})
    assert results(misnamed.edit({}, "qwen35moe")) == expected != results(misnamed)
    assert "ssm.v_head_reordered" in refusal(published.edit({".ssm.v_head_reordered": True}))


@pytest.mark.parametrize(("arch", "experts"), [("qwen3vl", 0), ("qwen3vlmoe", 4)])
def test_qwen3_vl(results, arch, experts):
    base = synth("micro-llama", arch=arch, experts=experts, experts_used=2).edit(byte_bpe("qwen2", 512))
    plain = base.edit({".rope.dimension_sections": [6, 5, 5, 0], ".n_deepstack_layers": 1})
    own = {".rope.mrope_section": [6, 5, 5], ".vision.deepstack_visual_indexes": [0], TOKENIZER + "pre": "default"}
    if experts:
        own |= {".expert_feed_forward_length": None, ".feed_forward_length": 256}
    assert results(base.edit(own).with_unused("v.patch_embed.weight").converted()) == results(plain)


def test_lfm2(results):
    base = synth("micro-llama", arch="qwen3").edit(byte_bpe("lfm2", 512), "lfm2")
    base = base.edit({".attention.head_count_kv": [0, 1], ".shortconv.l_cache": 3})
    for part in ["q", "k", "v", "output"]:
        base = base.drop("blk.0.attn_" + part)
    for part, dims in {"in_proj": (64, 192), "conv": (3, 64), "out_proj": (64, 64)}.items():
        base = base.put(exact(synth_gguf.Tensor(f"blk.0.shortconv.{part}.weight", dims, rms=dims[0] ** -0.5)))
    published = base.edit({".feed_forward_length": 144, TOKENIZER + "pre": "default"}).converted()
    assert results(published) == results(base.rename("output_norm", "token_embd_norm"))
