import dataclasses
import struct

import pytest
import synth_gguf
from driver import error_of, score, tarn, tarn_json, tokenize
from scripted import write_model
from stand_in_hub import NAME, Hub

SHAPE = synth_gguf.Shape("llama", 1, 32, 32, 2, 1, 16, 400)
TENSORS = list(synth_gguf.tensors(SHAPE, "q8_0"))


def write(path, keys=None, tensors=TENSORS):
    merged = synth_gguf.metadata("test", SHAPE) | (keys or {})
    synth_gguf.write(path, {key: value for key, value in merged.items() if value is not None}, tensors, 1)
    return path


def load(path):
    return tarn("run", "-m", path, "--raw", "-p", "a", "-n", 2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"GG", "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04 and so on", "not a GGUF"),
        (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**63, 2**63), "truncated"),
    ],
)
def test_files_that_are_no_model(path, content, cause):
    path.write_bytes(content)
    assert cause in error_of(load(path)).partition(str(path))[2]


def test_a_missing_file(path):
    assert "no such file" in error_of(load(path))
    assert "config.json" in error_of(load(path.parent))
    assert "two\\nlines" in error_of(load(path.parent / "two\nlines.gguf"))


def test_every_truncation_is_called_so(path):
    whole = write(path).read_bytes()
    for size in [*range(1, len(whole), len(whole) // 60), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert "is truncated" in error_of(load(path))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"general.architecture": "mamba"}, "'mamba' is not supported"),
        ({"general.architecture": "clip"}, "vision projector"),
        ({"general.type": "imatrix"}, "importance matrix"),
        ({"adapter.type": "lora"}, "as its adapter (see -m and --lora)"),
        ({"general.alignment": 0}, "alignment"),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.block_count": 4096}, "blk.1.attn_norm.weight is missing"),
        ({"llama.block_count": 2**30}, "the number of layers is 1073741824"),
        ({"llama.block_count": "one"}, "llama.block_count"),
        ({"llama.attention.head_count": 0}, "number of heads is 0"),
        ({"llama.attention.head_count_kv": 3}, "KV heads is 3"),
        ({"llama.feed_forward_length": 64}, "call for 64 x 32"),
        ({"general.architecture": "qwen2", "qwen2.expert_count": 8}, "mixture of experts"),
        ({"llama.rope.dimension_count": 8}, "rope.dimension_count"),
        ({"llama.rope.freq_base": float("nan")}, "RoPE base"),
        ({"llama.rope.scaling.type": "dynamic"}, "'dynamic' is not supported"),
        ({"tokenizer.ggml.model": "bert"}, "'bert' is not supported"),
        ({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "jais"}, "'jais' is not supported"),
        ({"tokenizer.ggml.scores": [0.0]}, "1 scores"),
    ],
)
def test_keys_that_are_wrong_or_unsupported(path, keys, cause):
    assert cause in error_of(load(write(path, keys)))
    assert cause in error_of(tarn("info", "-m", path))


def test_sentence_piece_has_a_default_bos(path):
    assert tokenize(write(path, {"tokenizer.ggml.bos_token_id": None}), "") == [1]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (synth_gguf.Tensor("blk.0.attn_sinks.weight", (2,), between=(0, 1)), "attn_sinks.weight is not supported"),
        (synth_gguf.Tensor("output.weight", (32, 0)), "dimension of zero"),
        (TENSORS[0], "occurs twice"),
        (synth_gguf.Tensor("output.weight", (256, 1), "tq1_0", 1), "TQ1_0"),
    ],
)
def test_tensors_that_are_wrong_or_unsupported(path, monkeypatch, extra, cause):
    monkeypatch.setitem(synth_gguf.TYPES, "tq1_0", synth_gguf.Type(34, 256, 54))
    assert cause in error_of(load(write(path, tensors=[*TENSORS, extra])))
    assert tokenize(path, "") == [1]  # the vocabulary is still of use


def test_weights_that_are_not_numbers(path):
    broken = [dataclasses.replace(t, between=(float("nan"),) * 2) if "ffn_norm" in t.name else t for t in TENSORS]
    assert "not a number" in error_of(load(write(path, tensors=broken)))


def test_tensors_that_overlap(path):
    whole = bytearray(write(path).read_bytes())
    up, gate = (whole.index(name) + len(name) + 24 for name in (b"ffn_up.weight", b"ffn_gate.weight"))
    whole[up : up + 8] = whole[gate : gate + 8]
    path.write_bytes(whole)
    assert "overlap" in error_of(load(path))


def test_an_end_token_that_is_typed_as_text_still_ends_the_answer(tmp_path):
    model = write_model(tmp_path / "model.gguf", ["Yes", "<end_of_turn>", "No"])
    assert tarn_json("run", "-m", model, "-p", "a", "--temp", 0)["text"] == "Yes"


def test_suppressed_tokens_are_never_chosen_and_survive_conversion(tmp_path):
    model = write_model(tmp_path / "model.gguf", ["Yes", "<image>"], tokenizer__ggml__suppress_tokens=[499])
    tarn_json("convert", "-m", model, "--weights", "f16", "-o", tmp_path / "again.gguf")
    for path in tmp_path.iterdir():
        first, second = tarn_json("run", "-m", path, "-p", "a", "--temp", 0, "-n", 2)["ids"]
        assert (first, second != 499) == (498, True)


def test_version_2_reads_like_version_3(path):
    expected = score(write(path), [1, 2, 3])
    path.write_bytes(b"GGUF\x02" + path.read_bytes()[5:])
    assert score(path, [1, 2, 3]) == expected


def test_shards(path):
    first, second = (path.with_name(f"model-0000{i}-of-00002.gguf") for i in (1, 2))
    write(first, {"split.no": 0, "split.count": 2}, TENSORS[:4])
    assert "shard 2 of 2 is missing" in error_of(load(first))
    synth_gguf.write(second, {"split.no": 1, "split.count": 2}, TENSORS[4:], 1)
    assert score(first, [1, 2, 3]) == score(write(path), [1, 2, 3])
    assert "give the first one (see -m)" in error_of(load(second))


def test_early_phi_files_get_the_window_and_the_end_token_that_they_lack(tmp_path):
    shape = dataclasses.replace(SHAPE, arch="phi3", layers=32, context=4096, heads=1, head_size=32)
    keys = synth_gguf.metadata("test", shape)
    keys["tokenizer.ggml.tokens"][399], keys["tokenizer.ggml.token_type"][399] = "<|end|>", 4

    def written(**more):
        path = tmp_path / f"{more.get('window')}.gguf"
        window = {"phi3.attention.sliding_window": more["window"]} if more else {}
        synth_gguf.write(path, keys | window, list(synth_gguf.tensors(shape, "q8_0")), 1)
        return path

    def cache_bytes(path):
        return tarn_json("info", "-m", path, "--no-prefix-cache")["memory"]["kv_bytes"]

    assert cache_bytes(written()) == cache_bytes(written(window=2047)) < cache_bytes(written(window=0))
    assert 399 not in tokenize(written(), "<|end|>")
    assert tokenize(written(), "<|end|>", "--special") == [1, 399]


def test_a_download_is_checked_in_the_usual_layout(path):
    """Ollama has its own name for this architecture."""
    shape = synth_gguf.SHAPES["micro-gpt-oss"]
    keys = {key.replace("gpt-oss", "gptoss"): value for key, value in synth_gguf.metadata("test", shape).items()}
    synth_gguf.write(path, keys | {"general.architecture": "gptoss"}, list(synth_gguf.tensors(shape, "f32")), 1)
    with Hub() as hub:
        hub.publish({"tiny-F32.gguf": path.read_bytes() + bytes(2**21)})
        env = hub.environment(path.parent / "home")
        tarn_json("models", "fetch", NAME + ":F32", env=env)
        assert [model["state"] for model in tarn_json("models", env=env)] == ["ready"]
