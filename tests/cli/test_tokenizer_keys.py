"""What a GGUF file says about BOS, end tokens, normalizing and sampling is honoured, or else named."""

import pytest
import synth_gguf
from driver import error_of, tarn, tarn_json, tokenize
from scripted import SHAPE, write_model

BOS = 1


@pytest.mark.parametrize(
    ("start", "asks", "flags", "count"),
    [
        ("", True, (), 1),
        ("{{ bos_token }}", True, (), 1),
        ("{{ '\\n' }} {{ bos_token }}", True, (), 1),
        ("", False, (), 0),
        ("{{ bos_token }}", False, (), 1),
        ("", True, ("--no-bos",), 0),
    ],
)
def test_a_prompt_has_one_bos_if_the_vocabulary_or_the_template_asks(tmp_path, start, asks, flags, count):
    keys = {"tokenizer__chat_template": start + "{{ messages[0].content }}", "tokenizer__ggml__add_bos_token": asks}
    model = write_model(tmp_path / "m.gguf", **keys)
    ids = tarn_json("run", "-m", model, "-p", "<s>a", "-n", 0, *flags)["prompt_ids"]
    assert ids.count(BOS) == count
    assert start or (ids[0] == BOS) == (count == 1)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("<|over|>", {"tokenizer__ggml__eos_token_ids": [4, -1, SHAPE.vocab - 2, SHAPE.vocab]}),
        *(("<|over|>", {f"tokenizer__ggml__{role}_token_id": SHAPE.vocab - 2}) for role in ("eot", "eom", "fim_sep")),
        ("<|file_sep|>", {}),
        ("<|end_of_text|>", {}),
    ],
)
def test_each_end_token_ends_the_answer_and_outlives_conversion(tmp_path, name, keys):
    kinds = synth_gguf.vocabulary(SHAPE.vocab)["tokenizer.ggml.token_type"]
    kinds[-2] = 3
    model = write_model(tmp_path / "m.gguf", ["Yes", name, "More"], tokenizer__ggml__token_type=kinds, **keys)
    tarn_json("convert", "-m", model, "--weights", "f16", "-o", tmp_path / "out.gguf")
    for path in (model, tmp_path / "out.gguf"):
        assert tarn_json("run", "-m", path, "-p", "a")["text"] == "Yes"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("normalizer.lowercase", True),
        ("normalizer.strip_accents", True),
        ("normalizer.nfc", True),
        ("remove_extra_whitespaces", True),
        ("precompiled_charsmap", [1, 2]),
        ("metaspace.prepend_scheme", "sometimes"),
    ],
)
def test_a_normalizer_that_tarn_lacks_is_refused_by_name(tmp_path, key, value):
    model = write_model(tmp_path / "m.gguf", **{f"tokenizer.ggml.{key}": value})
    assert key in error_of(tarn("tokenize", "-m", model, "-p", "a"))


def test_keys_that_ask_for_nothing_are_passed_over_in_silence(tmp_path):
    off = ("add_eos_token", "remove_extra_whitespaces", "normalizer.lowercase", "normalizer.nfc")
    keys = {f"tokenizer.ggml.{key}": False for key in off} | {"tokenizer.ggml.add_sep_token": True}
    keys |= {"general.sampling.mirostat": 0, "general.sampling.penalty_last_n": 0}
    model = write_model(tmp_path / "m.gguf", **keys, general__sampling__penalty_repeat=100.0)
    plain = write_model(tmp_path / "plain.gguf")
    results = [tarn("run", "-m", path, "-p", "A  a", "-n", 40, "--temp", 0) for path in (model, plain)]
    assert (results[0].stdout, results[0].stderr) == (results[1].stdout, b"")
    assert tokenize(model, "A  a") == tokenize(plain, "A  a")


def test_what_is_left_out_of_generating_is_named(tmp_path):
    keys = {"tokenizer.ggml.add_eos_token": True, "general.sampling.mirostat": 2}
    keys |= {"general.sampling.xtc_probability": 0.5, "general.sampling.penalty_last_n": 64}
    model = write_model(tmp_path / "m.gguf", **keys, general__sampling__penalty_repeat=1.1)
    result = tarn("run", "-m", model, "-p", "a", "-n", 1)
    assert result.returncode == 0
    assert [key for key in keys if key.rpartition(".")[2] + " is ignored" not in result.stderr.decode()] == []
