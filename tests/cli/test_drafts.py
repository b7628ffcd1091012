"""Speculative decoding. With a trace, the lengths of drafts do not depend on the clock."""

import json
import random

import pytest
import synth_gguf
from batches import batch, choices_by_id, mixed_requests
from driver import error_of, resident_bytes, tarn, tarn_json
from scripted import write_adapter

MALLOC_SLACK = 1 << 20
FAMILIES = [
    *(shape for shape in synth_gguf.SHAPES if shape.startswith("micro-") and not shape.endswith("-mtp")),
    *("tiny-qwen2", "tiny-qwen3", "tiny-qwen3moe", "tiny-phi3"),
]


@pytest.fixture
def small(synth):
    return synth("micro-llama")


def drafts_in(job, flags, tmp_path):
    """Checks that they change nothing, and returns the tokens accepted and rejected."""
    plain = tarn_json(*job, "--draft", "off")
    drafted = tarn_json(*job, *flags, "--alloc-trace", tmp_path / "trace.csv")
    assert plain.pop("stats")["drafted_tokens"] == 0
    stats = drafted.pop("stats")
    assert drafted == plain
    return stats["accepted_tokens"], stats["drafted_tokens"] - stats["accepted_tokens"]


@pytest.mark.slow
@pytest.mark.parametrize("shape", FAMILIES)
@pytest.mark.parametrize("kind", ["lookup", "model", "grammar"])
def test_no_kind_of_draft_changes_a_token_or_a_log_probability(synth, tmp_path, shape, kind):
    rng, model = random.Random(shape + kind), synth(shape)
    # The adapter makes the target differ a little from the same file as a draft model.
    adapter = write_adapter(tmp_path / "adapter.gguf", shape)
    names = ["".join(rng.choices("ABCDEFGHIJKLMNOP0123456789", k=5)) + "abab" for _ in range(5)]
    schema = {"properties": {name: {"type": "boolean"} for name in names}, "required": names, "type": "object"}
    # Penalties make the text repeat itself for lookup, and otherwise keep lookup from finding anything.
    settings, flags = {
        "lookup": (
            ("--presence-penalty", -2, "--repeat-penalty", 0.5, "--frequency-penalty", 0.4),
            ("--draft", "lookup"),
        ),
        "model": (("--presence-penalty", 2), ("-md", model)),
        "grammar": (("-j", json.dumps(schema)), ()),
    }[kind]
    rejections = 0
    for temperature in (0, rng.uniform(0.3, 1)):
        prompt = "".join(rng.choices("0123", k=rng.randrange(20, 150)))
        job = ("run", "-m", model, "--lora", f"{adapter}:0.05", "--raw", "-p", prompt, "-n", 80, "--ignore-eos")
        job += ("-s", rng.randrange(1000), "--temp", temperature, "-t", 1, *settings)
        accepted, rejected = drafts_in(job, flags, tmp_path)
        assert accepted > 0
        rejections += rejected
    assert rejections > 0


@pytest.mark.parametrize("shapes", [("micro-llama", "micro-qwen35"), ("micro-qwen35", "micro-llama")])
def test_a_draft_model_may_be_of_another_family_and_have_other_padding(tmp_path, shapes):
    for shape in shapes:
        sizes = synth_gguf.SHAPES[shape]
        keys = synth_gguf.metadata(shape, sizes)
        keys["tokenizer.ggml.token_type"][512:] = [5] * (sizes.vocab - 512)  # unused
        synth_gguf.write(tmp_path / f"{shape}.gguf", keys, list(synth_gguf.tensors(sizes, "q8_0")), 1)
    target, draft = (tmp_path / f"{shape}.gguf" for shape in shapes)
    job = ("run", "-m", target, "--raw", "-p", "123", "-n", 60, "--ignore-eos", "-s", 1, "--presence-penalty", 2)
    plain = tarn_json(*job, "--draft", "off")
    drafted = tarn_json(*job, "-md", draft, "--alloc-trace", tmp_path / "trace.csv")
    # Its guesses are too poor to be verified, but its cache shows that it made some.
    assert drafted.pop("stats")["kv_bytes"] > plain.pop("stats")["kv_bytes"]
    assert drafted == plain


@pytest.mark.parametrize("temperature", [0, 0.1])
def test_an_mtp_layer_drafts_by_default_and_changes_nothing(synth, tmp_path, temperature):
    model = synth("micro-qwen35-mtp", "q8_0")
    job = ("run", "-m", model, "--raw", "-p", "123" * 30, "-n", 150, "--ignore-eos", "-s", 1, "--temp", temperature)
    job += ("--presence-penalty", 2, "-t", 1)
    accepted, rejected = drafts_in(job, (), tmp_path)
    assert (accepted, rejected) == drafts_in(job, ("--draft", "mtp"), tmp_path)
    assert accepted > drafts_in(job, ("--draft", "lookup"), tmp_path)[0] + 10
    assert rejected > 0


def test_an_mtp_layer_counts_towards_the_memory_and_gives_way_unless_it_is_asked_for(synth):
    model = synth("micro-qwen35-mtp", "q8_0")
    assert resident_bytes(model) > resident_bytes(model, "--draft", "lookup")
    flags = ("-m", model, "-c", 200, "--allocator", "malloc", "--no-prefix-cache", "-t", 1)
    for mode in ("mtp", "lookup"):
        needs = tarn_json("info", *flags, "--draft", mode)["memory"]
        limit = needs["weights_bytes"] + needs["kv_bytes"] + needs["scratch_bytes"] + MALLOC_SLACK + 4096
        job = ("run", *flags, "--raw", "-p", "1" * 180, "--ignore-eos", "--memory-limit", limit)
        full = tarn_json(*job)
        assert len(full["prompt_ids"] + full["ids"]) == 200
    assert "memory limit" in error_of(tarn(*job, "--draft", "mtp"))


def test_an_mtp_layer_that_is_not_asked_for_never_shortens_the_context(synth):
    flags = ("-m", synth("micro-qwen35-mtp", "q8_0"), "-c", 2000, "--allocator", "malloc", "-t", 1)
    needs = tarn_json("info", *flags, "--draft", "mtp")["memory"]
    flags += (
        "--memory-limit",
        needs["weights_bytes"] + needs["kv_bytes"] * 3 // 4 + needs["scratch_bytes"] + MALLOC_SLACK,
    )
    default, lookup, mtp = (
        tarn_json("info", *flags, *mode)["memory"] for mode in ((), ("--draft", "lookup"), ("--draft", "mtp"))
    )
    assert default["context_that_fits"] == lookup["context_that_fits"] > mtp["context_that_fits"] > 600
    assert default["weights_bytes"] == lookup["weights_bytes"] < mtp["weights_bytes"]


def test_a_batch_and_a_chat_answer_the_same_with_a_draft_model(small, tmp_path):
    drafting = ("-md", small, "--alloc-trace", tmp_path / "trace.csv")
    requests = list(mixed_requests(10))
    plain = choices_by_id(batch(small, requests, "--draft", "off"))
    assert choices_by_id(batch(small, requests, *drafting, "-np", 3, "-c", 400)) == plain

    def chat(*flags):
        result = tarn("chat", "-m", small, "-n", 50, "-s", 1, *flags, stdin=b"one\ntwo\n/undo\nthree\n")
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert chat(*drafting) == chat("--draft", "off")


def test_a_draft_model_counts_towards_the_memory(small, tmp_path):
    assert resident_bytes(small, "-md", small) == 2 * resident_bytes(small)
    alone, both = (tarn_json("info", "-m", small, "-c", 4096, *flags)["memory"] for flags in ((), ("-md", small)))
    assert both["kv_bytes"] == 2 * alone["kv_bytes"]

    limit = ("--allocator", "malloc", "-ub", 16, "-t", 1)
    limit += ("--memory-limit", both["weights_bytes"] + MALLOC_SLACK + 200_000)
    context = tarn_json("info", "-m", small, "-md", small, *limit)["memory"]["context_that_fits"]
    assert 0 < context < tarn_json("info", "-m", small, *limit)["memory"]["context_that_fits"]
    drafting = ("-md", small, "--alloc-trace", tmp_path / "trace.csv")
    full = tarn_json("run", "-m", small, *drafting, "--raw", "-p", "1", "--ignore-eos", *limit)
    assert len(full["prompt_ids"] + full["ids"]) == context
    refusal = tarn("run", "-m", small, "-md", small, "-p", "1", "--memory-limit", both["weights_bytes"])
    assert "with the draft model's" in error_of(refusal)


def test_a_draft_model_with_another_vocabulary_is_refused_by_name(small, model):
    error = error_of(tarn("run", "-m", model, "-md", small, "-p", "1"))
    assert f"{small}: this draft model has another vocabulary than {model}: token 512 is unused" in error


def test_flags_that_contradict_each_other_are_refused(small, tmp_path):
    job = ("run", "-m", small, "-p", "1", "-n", 1)
    assert "-md" in error_of(tarn(*job, "--draft", "model"), 2)
    assert "-md" in error_of(tarn(*job, "--draft", "lookup", "-md", small), 2)
    assert "-md" in error_of(tarn(*job, "-md", ""), 2)
    assert "no MTP layer" in error_of(tarn(*job, "--draft", "mtp"))
    assert "(see -md)" in error_of(tarn(*job, "-md", tmp_path / "absent.gguf"))
