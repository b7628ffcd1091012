"""`score --against-model`, against the logits of transformers and the statistics of numpy and scipy."""

import json

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from driver import commas, error_of, score, tarn
from test_convert_output import add_tokenizer, convert
from test_folders import IDS, save
from test_lora import adapt


def logits_of(model, windows):
    with torch.no_grad():
        return torch.cat([model(torch.tensor([ids])).logits[0, :-1] for ids in windows]).double().numpy()


def check(result, model, reference, windows=(IDS,)):
    ours, theirs = logits_of(model, windows), logits_of(reference, windows)
    logprobs = scipy.special.log_softmax(theirs, axis=1)[np.arange(len(IDS) - 1), IDS[1:]]
    shared = min(ours.shape[1], theirs.shape[1])
    q, p = (scipy.special.softmax(logits[:, :shared], axis=1) for logits in (ours, theirs))
    kl = scipy.stats.entropy(p, q, axis=1)
    expected = {
        "mean_kl": kl.mean(),
        "mean_kl_stderr": scipy.stats.sem(kl),
        "p99_kl": np.percentile(kl, 99),
        "top1_agreement": (p.argmax(1) == q.argmax(1)).mean(),
        "reference_perplexity": np.exp(-logprobs.mean()),
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected, rel=2e-4)
    assert result["mean_kl"] != pytest.approx(scipy.stats.entropy(q, p, axis=1).mean(), rel=2e-4)


def disturbed(folder, vocab_size=None, **options):
    """The model of `save` with noise in its weights, and perhaps more rows in its vocabulary."""
    model = save(folder, **options)
    if vocab_size:
        model.resize_token_embeddings(vocab_size, mean_resizing=False)
    for tensor in model.parameters():
        tensor.data += 0.02 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    return model


def against(reference, model, *flags):
    return score(model, IDS, "--against-model", reference, "--kv", "f32", *flags)


@pytest.mark.parametrize(("name", "other"), [("llama", "llama"), ("qwen3.5", "gemma3")])
def test_two_folders(tmp_path, name, other):
    reference, model = save(tmp_path / "a", name), disturbed(tmp_path / "b", name=other)
    check(against(tmp_path / "a", tmp_path / "b"), model, reference)
    windows = [IDS[0:60], IDS[59:119], IDS[118:]]
    check(against(tmp_path / "a", tmp_path / "b", "-c", 60), model, reference, windows)


def test_conversion_while_loading_leaves_the_reference_alone(tmp_path):
    reference = save(tmp_path)
    add_tokenizer(tmp_path)
    rounded = save(tmp_path / "rounded")
    for tensor in rounded.parameters():
        if tensor.dim() == 2:
            tensor.data = tensor.data.bfloat16().float()
    from_file = against(tmp_path, convert(tmp_path, "bf16"))
    p, q = (scipy.special.softmax(logits_of(model, [IDS]), axis=1) for model in (reference, rounded))
    assert from_file["mean_kl"] == pytest.approx(scipy.stats.entropy(p, q, axis=1).mean(), rel=0.01)

    quantized = against(tmp_path, tmp_path, "--weights", "q4_0")
    assert quantized["mean_kl"] > 100 * from_file["mean_kl"]
    assert quantized["reference_perplexity"] == from_file["reference_perplexity"]


def test_an_adapter_is_compared_with_its_base(tmp_path):
    reference, model = save(tmp_path), adapt(save(tmp_path), tmp_path / "a")
    check(against(tmp_path, tmp_path, "--lora", tmp_path / "a"), model, reference)


def test_padding_is_left_out_on_either_side(tmp_path):
    plain, padded = save(tmp_path / "plain"), disturbed(tmp_path / "padded", 320)
    job = ("score", "-m", tmp_path / "plain", "--against-model", tmp_path / "padded", "--ids", commas(IDS))
    assert "it has 320 tokens, not 300" in error_of(tarn(*job))  # with no tokenizer to show that they are padding
    for name in ("plain", "padded"):
        add_tokenizer(tmp_path / name)
    check(json.loads(tarn(*job, "--kv", "f32", "--json").stdout), plain, padded)
    check(against(tmp_path / "plain", tmp_path / "padded"), padded, plain)
    job = ("score", "-m", tmp_path / "padded", "--against-model", tmp_path / "plain", "--ids", "1,310")
    assert f"{tmp_path / 'plain'}: the model has no token 310" in error_of(tarn(*job))
