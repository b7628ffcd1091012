"""Qwen's multi-token prediction layer. transformers skips it, so the reference is assembled from transformers' own
decoder layer and norms, in the way that vLLM and llama.cpp define it."""

import copy

import gguf
import numpy as np
import pytest
import torch
import transformers
from driver import BUILD, score, tarn
from safetensors.torch import load_file, save_file
from test_convert_output import add_tokenizer, convert
from test_folders import IDS, edit_config, save

DRAFT_TOKEN = 7


class Mtp(torch.nn.Module):
    def __init__(self, target_config):
        super().__init__()
        config = copy.deepcopy(target_config)
        config.num_hidden_layers, config.layer_types = 1, ["full_attention"]
        self.decoder = transformers.AutoModel.from_config(config)
        del self.decoder.embed_tokens
        self.pre_fc_norm_embedding = copy.deepcopy(self.decoder.norm)
        self.pre_fc_norm_hidden = copy.deepcopy(self.decoder.norm)
        self.fc = torch.nn.Linear(2 * config.hidden_size, config.hidden_size, bias=False)
        for tensor in self.state_dict().values():
            tensor.copy_(tensor.normal_(0, 0.12 if tensor.dim() >= 2 else 0.3).bfloat16())

    def forward(self, embeddings, states, first_position):
        inputs = self.fc(torch.cat([self.pre_fc_norm_embedding(embeddings), self.pre_fc_norm_hidden(states)], -1))
        positions = first_position + torch.arange(len(inputs))
        return self.decoder(inputs_embeds=inputs[None], position_ids=positions[None], use_cache=False)[0][0]


def with_separate_experts(tensors):
    for key, tensor in tensors.items():
        prefix, _, kind = key.rpartition(".")
        if not prefix.endswith(".experts"):
            yield key, tensor
            continue
        names = ["gate_proj", "up_proj"] if kind == "gate_up_proj" else [kind]
        for expert, matrix in enumerate(tensor):
            for name, part in zip(names, matrix.chunk(len(names)), strict=True):
                yield f"{prefix}.{expert}.{name}.weight", part.clone()


def save_with_mtp(folder, name, separate_experts=False):
    model = save(folder, name, torch.bfloat16)
    mtp = Mtp(model.config).eval()
    tensors = {"mtp." + key.removeprefix("decoder."): value.bfloat16() for key, value in mtp.state_dict().items()}
    if separate_experts:
        tensors = dict(with_separate_experts(tensors))
    save_file(load_file(folder / "model.safetensors") | tensors, folder / "model.safetensors")
    edit_config(folder, mtp_num_hidden_layers=1, eos_token_id=None)
    return model, mtp


@torch.no_grad()
def expected_logits(model, mtp, start):
    """For each draft that mtp_logits.cpp makes, those of its two tokens."""
    embed = model.get_input_embeddings()
    hidden = model.model(torch.tensor([IDS])).last_hidden_state[0]  # after the final norm
    drafts = []
    for end in range(start + 3, len(IDS), 3):
        tokens, states = IDS[start + 1 : end + 1], hidden[start:end]
        first = mtp(embed(torch.tensor(tokens)), states, start)[-1:]
        second = mtp(embed(torch.tensor([*tokens, DRAFT_TOKEN])), torch.cat([states, first]), start)[-1:]
        drafts.append(model.lm_head(torch.cat([first, second])))
    return torch.stack(drafts).numpy()


def run_mtp(path, start=0):
    return tarn(path, start, DRAFT_TOKEN, *IDS, program=BUILD / "tarn_mtp_logits")


def check_logits(path, expected, start=0):
    result = run_mtp(path, start)
    assert result.returncode == 0, result.stderr
    assert np.abs(np.frombuffer(result.stdout, np.float32).reshape(expected.shape) - expected).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "separate_experts"),
    [("qwen3.5", False), ("qwen3.5-moe", False), ("qwen3.5-moe", True), ("qwen3-next", True)],
)
def test_two_draft_steps_from_a_folder_and_from_gguf(tmp_path, name, separate_experts):
    expected = expected_logits(*save_with_mtp(tmp_path, name, separate_experts), 0)
    check_logits(tmp_path, expected)
    add_tokenizer(tmp_path)
    check_logits(convert(tmp_path, "bf16"), expected)


def test_the_context_starts_where_the_prefix_cache_ends(tmp_path):
    check_logits(tmp_path, expected_logits(*save_with_mtp(tmp_path, "qwen3.5"), 70), 70)


def test_convert_writes_the_layer_as_the_gguf_package_names_it(tmp_path):
    _, mtp = save_with_mtp(tmp_path, "qwen3.5")
    add_tokenizer(tmp_path)
    file = gguf.GGUFReader(convert(tmp_path, "bf16"))
    assert file.fields[gguf.Keys.LLM.NEXTN_PREDICT_LAYERS.format(arch="qwen35")].contents() == 1
    assert file.fields["qwen35.block_count"].contents() == 5
    assert file.fields["qwen35.attention.recurrent_layers"].contents() == [True, False, True, True, False]
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in file.tensors}
    for kind, weights in [
        (gguf.MODEL_TENSOR.NEXTN_EH_PROJ, mtp.fc.weight),
        (gguf.MODEL_TENSOR.NEXTN_ENORM, 1 + mtp.pre_fc_norm_embedding.weight),
        (gguf.MODEL_TENSOR.NEXTN_HNORM, 1 + mtp.pre_fc_norm_hidden.weight),
        (gguf.MODEL_TENSOR.NEXTN_SHARED_HEAD_NORM, 1 + mtp.decoder.norm.weight),
        (gguf.MODEL_TENSOR.ATTN_Q, mtp.decoder.layers[0].self_attn.q_proj.weight),
    ]:
        assert np.array_equal(tensors[gguf.TENSOR_NAMES[kind].format(bid=4) + ".weight"], weights.detach().numpy())


def test_a_model_opens_without_a_layer_that_is_missing_or_damaged(tmp_path):
    save_with_mtp(tmp_path, "qwen3.5-moe")
    whole, expected = load_file(tmp_path / "model.safetensors"), score(tmp_path, IDS)
    for tensors in [
        {key: value for key, value in whole.items() if not key.startswith("mtp.")},
        {key: value for key, value in whole.items() if key != "mtp.norm.weight"},
        whole | {"mtp.layers.0.mlp.experts.down_proj": torch.zeros(2, 2)},
    ]:
        save_file({key: value.clone() for key, value in tensors.items()}, tmp_path / "other")
        (tmp_path / "other").replace(tmp_path / "model.safetensors")
        assert score(tmp_path, IDS) == expected
        assert run_mtp(tmp_path).stderr == b"no MTP layer"
