"""Each key of config.json means what it means to transformers, is ignored as it is there, or is refused by name."""

import json

import pytest
import transformers
from driver import error_of, mean_difference, score, tarn
from reference import logprobs_of
from test_folders import IDS, YARN, edit_config, save

ABSENT = object()
LINEAR = {"rope_type": "linear", "factor": 3.0}


def case(name, **changes):
    return pytest.param(name, changes, id=f"{name}-{'-'.join(changes)}")


def change_config(folder, changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(
        json.dumps({key: value for key, value in config.items() if value is not ABSENT})
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        # Defaults.
        case("gpt-oss", rope_parameters=ABSENT, max_position_embeddings=131072),
        case("gemma4", rope_parameters=None),
        case("ministral3", rope_parameters=ABSENT, max_position_embeddings=262144),
        case("mixtral", rope_parameters=ABSENT, rms_norm_eps=ABSENT),
        # Keys that only other families read.
        case("llama", use_sliding_window=True, sliding_window=9, final_logit_softcapping=2.0),
        case("llama", num_experts=1, num_local_experts=None),
        case("granite", position_embedding_type=None, shared_intermediate_size=32),
        case("mistral", use_sliding_window=False, max_window_layers=1),
        case("phi3", use_sliding_window=False, max_window_layers=1),
        case("gemma3", use_sliding_window=False),
        case("gpt-oss", norm_topk_prob=False, layer_types=ABSENT, sliding_window_pattern=3),
        case("qwen3.5-moe", norm_topk_prob=False),
        case("qwen3-next", norm_topk_prob=False),
        # Two spellings at once, and older ones.
        case("llama3", rope_scaling={}),
        case("gemma3", rope_scaling=LINEAR),
        case("llama", rope_parameters=YARN | {"mscale": 2.0, "mscale_all_dim": 0.7}),
        case("llama", rope_parameters=YARN | {"mscale_all_dim": 0.7}),
        case("lfm2", layer_types=ABSENT, full_attn_idxs=[2], intermediate_size=1, block_ff_dim=176),
    ],
)
def test_settings_mean_what_they_mean_to_transformers(tmp_path, name, changes):
    save(tmp_path, name)
    change_config(tmp_path, changes)
    expected = logprobs_of(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), IDS)
    assert mean_difference(score(tmp_path, IDS, "--kv", "f32", "-c", 200)["logprobs"], expected) < 1e-4


@pytest.mark.parametrize("name", ["mistral", "qwen2-sliding"])
def test_the_default_window(tmp_path, name):
    save(tmp_path, name)
    change_config(tmp_path, {"sliding_window": ABSENT, "max_position_embeddings": 8192})
    ids = IDS * 28
    absent = score(tmp_path, ids, "-c", len(ids))
    edit_config(tmp_path, sliding_window=transformers.AutoConfig.from_pretrained(tmp_path).sliding_window)
    assert absent == score(tmp_path, ids, "-c", len(ids))
    edit_config(tmp_path, sliding_window=None)
    assert absent != score(tmp_path, ids, "-c", len(ids))


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen3", {"is_causal": False}, "is_causal"),
        ("qwen3", {"layer_types": ["full_attention", "chunked_attention"]}, "'chunked_attention' is not supported"),
        ("gemma3", {"layer_types": ["sliding_attention"]}, "the length of layer_types"),
        ("gemma3", {"rope_parameters": LINEAR}, "rope_parameters"),
        ("gemma4", {"per_layer_config": {"1": {"head_dim": 48, "sliding_window": 5}}}, "'sliding_window' in per_layer"),
        ("granite4", {"layer_types": ["attention", "mamba"]}, "'mamba' is not supported"),
        ("granite4", {"layer_types": ABSENT}, "'mamba' is not supported"),
        ("lfm2-moe", {"use_expert_bias": False}, "use_expert_bias"),
        ("qwen3-next", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("granite", {"model_type": "mistral3", "text_config": {"model_type": "granite"}}, "a granite text model"),
        ("lfm2-moe", {"routed_scaling_factor": 2.5}, "routed_scaling_factor"),
        ("ministral3", {"model_type": "mistral3", "text_config": {"model_type": "mistral4"}}, "'mistral4' is not"),
    ],
)
def test_what_tarn_does_not_have_is_refused_by_name(tmp_path, name, changes, cause):
    save(tmp_path, name)
    change_config(tmp_path, changes)
    assert cause in error_of(tarn("info", "-m", tmp_path))
