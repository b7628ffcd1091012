import random

import pytest
from driver import commas, error_of, tarn, tarn_json, tokenize

VOCABULARIES = ["gpt-2", "llama-spm", "starcoder"]


@pytest.fixture(params=VOCABULARIES)
def vocabulary(request, outside_data):
    return outside_data / "vocab" / f"ggml-vocab-{request.param}.gguf"


@pytest.mark.large
def test_llama_cpps_vectors(vocabulary):
    texts = vocabulary.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = vocabulary.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        assert tokenize(vocabulary, text, "--no-bos") == [int(word) for word in line.split()], text


@pytest.mark.large
@pytest.mark.parametrize(
    "unit", ["a", " ", "é", *(pytest.param(unit, marks=pytest.mark.exhaustive) for unit in "\n7<\u0301")]
)
def test_megabytes_of_one_character(vocabulary, unit):
    """This takes a few seconds; quadratic work would not end within the timeout."""
    text = unit * (2**21 // len(unit.encode()))
    ids = tokenize(vocabulary, text, "--no-bos", timeout=90)
    assert ids[:20] == tokenize(vocabulary, text[:65536], "--no-bos")[:20]


def test_any_bytes_come_back(model):
    rng = random.Random(1)
    for data in (b"", b" a  b ", "\ufeffé😀\r\n".encode(), b"<s>\x00\xff", rng.randbytes(3000)):
        assert tarn("tokenize", "-m", model, "--decode", commas(tokenize(model, data))).stdout == data


def test_control_tokens_count_only_when_asked(model):
    assert 4 not in tokenize(model, "a<|im_end|>")
    ids = tokenize(model, "<s>a<|im_end|>b", "--special")
    assert (ids.count(1), ids.count(4)) == (1, 1)
    assert tarn_json("tokenize", "-m", model, "--decode", commas(ids), "--special")["text"] == "<s>a<|im_end|>b"


def test_json_is_valid_for_half_a_character(model):
    result = tarn_json("tokenize", "-m", model, "-p", "é", "--no-bos")
    assert result == {"ids": [262, 6 + 0xC3, 6 + 0xA9], "pieces": [" ", "\ufffd", "\ufffd"]}
    assert tarn_json("tokenize", "-m", model, "--decode", 6 + 0xC3) == {"text": "\ufffd"}
    assert "no token 1003" in error_of(tarn("tokenize", "-m", model, "--decode", 1003))
