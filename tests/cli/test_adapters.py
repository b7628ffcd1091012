"""--lora. tests/oracle holds its results to PEFT's."""

import json

import pytest
from batches import read_lines, write_lines
from driver import ON_STAND_IN, TARN, commas, error_of, mean_difference, score, tarn, tarn_json
from scripted import write_adapter

IDS = range(3, 43)


@pytest.fixture
def small(synth):
    return synth("micro-llama", "q4_0")


@pytest.fixture
def adapters(tmp_path):
    return [write_adapter(tmp_path / f"{name}.gguf", "micro-llama", seed) for seed, name in enumerate(["law", "verse"])]


@pytest.mark.parametrize("program", [TARN, pytest.param(ON_STAND_IN, marks=pytest.mark.cuda)], ids=["cpu", "cuda-pool"])
def test_each_request_of_a_batch_gets_its_own_adapter_and_prefixes(small, adapters, tmp_path, program):
    device = ("--allocator", "cuda-pool") if program == ON_STAND_IN else ()

    def answers(models, *loaded, status=0):
        request = {"prompt": "1" * 70, "max_tokens": 3, "logprobs": 0}
        write_lines(tmp_path / "in.jsonl", [request | {"model": model, "seed": 1} for model in models])
        job = ("batch", "-m", small, "-i", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl", "--overwrite", "--raw")
        flags = [word for path in loaded for word in ("--lora", path)]
        assert tarn(*job, *flags, *device, program=program).returncode == status
        return [line["error"] or line["response"]["body"]["choices"] for line in read_lines(tmp_path / "out.jsonl")]

    alone = [answers([None], *loaded)[0] for loaded in (adapters[:1], adapters[1:], [], adapters)]
    assert len({json.dumps(answer) for answer in alone}) == 4
    *mixed, stranger = answers(["law", str(adapters[1]), "base", None] * 2 + ["lore"], *adapters, status=3)
    assert mixed == alone * 2
    assert stranger["code"] == "model_not_found"
    assert "law, verse" in stranger["message"]


def test_a_batch_does_not_resume_under_another_scale(small, adapters, tmp_path):
    write_lines(tmp_path / "in.jsonl", [{"prompt": "a", "max_tokens": 1}])
    job = ("batch", "-m", small, "-i", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl", "--lora")
    assert tarn(*job, adapters[0]).returncode == 0
    assert tarn(*job, f"{adapters[0]}:1").returncode == 0
    assert "its answers were made with" in error_of(tarn(*job, f"{adapters[0]}:0.5"))


@pytest.mark.cuda
@pytest.mark.parametrize("shape", ["micro-qwen35moe", "micro-gemma4", "tiny-phi3"])
def test_the_same_bits_whatever_the_settings_and_nearly_on_a_gpu(synth, tmp_path, shape):
    model, adapter = synth(shape, "f32"), write_adapter(tmp_path / "a:b.gguf", shape)
    expected = score(model, IDS, "--kv", "f32", "--lora", adapter)
    for setting in [("-t", 3), ("-ub", 1), *(("--isa", isa) for isa in tarn_json("info")["isas"])]:
        assert score(model, IDS, "--kv", "f32", "--lora", adapter, *setting) == expected, setting
    assert score(model, IDS, "--lora", f"{adapter}:0") == score(model, IDS) != score(model, IDS, "--lora", adapter)
    job = ("score", "-m", model, "--ids", commas(IDS), "--kv", "f32", "--lora", adapter, "--device", "cuda", "-ub", 9)
    assert mean_difference(tarn_json(*job, program=ON_STAND_IN)["logprobs"], expected["logprobs"]) < 1e-4


@pytest.mark.parametrize(
    "shape", ["micro-qwen35", "micro-qwen35moe", "micro-gemma4", "micro-gemma4moe", "micro-gpt-oss"]
)
@pytest.mark.parametrize("is_adapted", [False, True])
def test_the_estimate_covers_the_scratch_and_the_cache_that_a_run_takes(synth, tmp_path, shape, is_adapted):
    flags = ("-m", synth(shape, "q4_0"), "-c", 600, *["--lora", write_adapter(tmp_path / "a.gguf", shape)] * is_adapted)
    estimate = tarn_json("info", *flags)["memory"]
    stats = tarn_json("run", *flags, "--raw", "-p", "1" * 590, "-n", 3)["stats"]
    assert stats["kv_bytes"] <= estimate["kv_bytes"]
    assert 0.7 < stats["allocator"]["temporaries"]["peak_bytes"] / estimate["scratch_bytes"] <= 1


def test_an_adapter_that_is_forgotten_or_repeated_gets_a_warning(small, adapters, tmp_path):
    def warnings(*flags):
        return tarn("chat", "-m", small, "-n", 1, "--session", tmp_path / "chat.json", *flags, stdin=b"Hi\n").stderr

    assert b"warning" not in warnings("--lora", adapters[0]) + warnings("--lora", adapters[0])
    assert b'held with the adapters ["law"]' in warnings()
    assert b"two adapters are named law" in warnings("--lora", adapters[0], "--lora", adapters[0])


def test_what_is_no_adapter_for_this_model(small, model, adapters, tmp_path):
    def refusal(base, path, status=1):
        return error_of(tarn("info", "-m", base, "--lora", path), status)

    assert "is 32 x 64 and the model's is 128 x 256" in refusal(model, adapters[0])
    assert "qwen3 and the model's is llama" in refusal(small, write_adapter(tmp_path / "q.gguf", "tiny-qwen3"))
    assert "as its adapter (see -m and --lora)" in refusal(adapters[0], small)
    assert "not a LoRA adapter" in refusal(small, small)
    assert "adapter_config.json" in refusal(small, tmp_path)
    assert "or a .gguf adapter (see --lora)" in refusal(small, __file__)
    assert "no such file" in refusal(small, tmp_path / "gone:0.5")
    assert "my-adapter:0.5" in refusal(small, f"{adapters[0]}:half", 2)
