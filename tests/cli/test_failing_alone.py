"""A request whose logits are not numbers fails, and the others go on."""

import math
import struct
from dataclasses import replace

import pytest
import synth_gguf
from batches import batch, body, read_lines, write_lines
from driver import ON_STAND_IN, TARN, error_of, tarn
from scripted import SHAPE, Exact, write_adapter


@pytest.mark.parametrize("program", [TARN, pytest.param(ON_STAND_IN, marks=pytest.mark.cuda)], ids=["cpu", "stand-in"])
@pytest.mark.parametrize(("shape", "kv"), [("micro-llama", "q8"), ("micro-qwen35moe", "f16")])
def test_an_adapter_with_nans_costs_only_its_own_requests(synth, tmp_path, program, shape, kv):
    adapter = write_adapter(tmp_path / "diverged.gguf", shape, has_diverged=True)
    device = ("--device", "cuda") if program == ON_STAND_IN else ()

    def answers(name, models, *flags, status):
        # Two at a time, so that sound requests share steps with failing ones, and then take over their KV blocks.
        requests = [{"prompt": "Hi", "model": model, "seed": 1, "max_tokens": 3, "logprobs": 0} for model in models]
        files = ("-i", write_lines(tmp_path / "in.jsonl", requests), "-o", tmp_path / name)
        job = ("batch", "-m", synth(shape, "q4_0"), *files, "--raw", "-np", 2, "--kv", kv, "--no-prefix-cache")
        assert tarn(*job, *flags, *device, program=program).returncode == status
        return [line["error"] or body(line)["choices"] for line in read_lines(tmp_path / name)]

    (alone,) = answers("alone.jsonl", ["base"], status=0)
    models = ["base", "diverged", "diverged", "base", "base"]
    mixed = answers("mixed.jsonl", models, "--lora", adapter, status=3)
    assert [mixed[0], *mixed[3:]] == [alone] * 3
    assert [failure["code"] for failure in mixed[1:3]] == ["model_error"] * 2
    assert answers("mixed.jsonl", [*models, "base"], "--lora", adapter, status=3) == [*mixed, alone]


def test_a_failed_request_leaves_no_nans_in_the_prefix_that_it_shares(tmp_path):
    shape, damaged = replace(SHAPE, layers=2), 7
    embedding, *others = synth_gguf.tensors(shape, "f32")
    data = bytearray(b"".join(embedding.chunks(1)))
    struct.pack_into("<f", data, 4 * damaged * shape.width, math.nan)
    tensors = [Exact(embedding.name, embedding.dims, data=bytes(data)), *others]
    synth_gguf.write(tmp_path / "model.gguf", synth_gguf.metadata("damaged", shape), tensors, 1)

    bad, sound = (
        {"prompt": [*range(10, 40), last], "seed": 1, "max_tokens": 1, "logprobs": 0} for last in (damaged, 8)
    )
    flags = ("--raw", "--kv", "f32", "-np", 1)
    failed, answered = batch(tmp_path / "model.gguf", [bad, sound], *flags, status=3)
    assert failed["error"]["code"] == "model_error"
    assert not answered["error"]
    assert body(answered)["choices"] == body(batch(tmp_path / "model.gguf", [sound], *flags)[0])["choices"]


@pytest.mark.parametrize("command", ["run", "score"])
def test_a_command_with_one_request_fails_with_it(synth, tmp_path, command):
    adapter = write_adapter(tmp_path / "diverged.gguf", "micro-llama", has_diverged=True)
    assert "not a number" in error_of(
        tarn(command, "-m", synth("micro-llama", "q4_0"), "-p", "Hello", "--lora", adapter)
    )
