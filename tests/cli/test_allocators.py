import csv
import ctypes.util
import re

import pytest
import synth_gguf
from driver import BUILD, EXAMPLE, ODD, built_in_allocators, error_of, score, tarn, tarn_json

IDS = list(range(300))


def run(model, *flags):
    return tarn_json("run", "-m", model, "--raw", "--ignore-eos", "-s", 1, *flags)


@pytest.mark.parametrize(
    "allocator", ["caching:cap=10MiB:match=exact", "bfc:region=64K", EXAMPLE, f"plugin:{BUILD}/tests/bare_malloc.so"]
)
def test_options_and_plugins_give_the_same_bits(model, allocator):
    assert score(model, IDS, "--allocator", allocator) == score(model, IDS)


@pytest.mark.parametrize("name", ["mimalloc", "tcmalloc", "jemalloc"])
def test_the_systems_malloc_replacements(model, name):
    library = ctypes.util.find_library(name.replace("tcmalloc", "tcmalloc_minimal"))
    if not library:
        assert "install it" in error_of(tarn("info", "--allocator", name))
        pytest.skip(f"{name} is not installed")
    if BUILD.name == "sanitize":
        pytest.skip("AddressSanitizer has to be the only malloc")
    for allocator in (name, f"plugin:{library}"):
        result = tarn_json("score", "-m", model, "--allocator", allocator, stdin=b"1" * 300)
        assert result == tarn_json("score", "-m", model, stdin=b"1" * 300)


@pytest.mark.parametrize(
    ("allocator", "status", "hint"),
    [
        ("cashing", 2, "caching, bfc"),
        ("caching:size=1", 2, "cap=SIZE, match=class|exact"),
        ("caching:cap", 2, "cap=SIZE"),
        ("caching:cap=lots", 2, "512MiB"),
        ("caching:match=near", 2, "class, exact"),
        ("malloc:cap=1", 2, "no options"),
        ("plugin", 2, "plugin:PATH"),
        ("plugin:/no/such.so", 1, "No such file"),
        (f"plugin:{__file__}", 1, "cannot load"),
        ("plugin:libm.so.6", 1, "not an allocator"),
        (f"plugin:{BUILD}/tests/future_plugin.so", 1, "version 99"),
        (f"{EXAMPLE}:colour=red", 1, "colour=red"),
        (f"{ODD}:fault=misaligned", 1, "misaligned"),
        (f"{ODD}:fault=exhausted", 1, "out of memory"),
    ],
)
def test_allocators_that_cannot_be_used(model, allocator, status, hint):
    assert hint in error_of(tarn("score", "-m", model, "--ids", "1,2", "--allocator", allocator), status)


def test_help_and_info_list_every_name_and_option():
    allocators = tarn_json("info")["allocators"]
    assert {"cap", "match"} == set(allocators["caching"]["options"])
    for text in (tarn(*words).stdout.decode() for words in (["info"], ["run", "--help"], ["ab", "--help"])):
        for name, entry in allocators.items():
            assert all(re.search(rf"^ +{word}\b", text, re.M) for word in [name, *entry.get("options", [])])


def test_decoding_rarely_goes_upstream(model):
    counts = {
        name: run(model, "-p", "a", "-n", 150, "--draft", "off", "--allocator", name)["stats"]["allocator"]
        for name in built_in_allocators()
    }
    plain = counts.pop("malloc")
    assert plain["calls"] == plain["upstream_calls"] > 1000
    assert plain["peak_bytes"] == plain["peak_reserved_bytes"]
    for count in counts.values():
        assert count["upstream_calls"] <= 0.02 * plain["upstream_calls"]
        assert (count["calls"], count["cache"]["calls"]) == (plain["calls"], 3)
        assert count["temporaries"]["hit_rate"] > 0.98
        assert plain["peak_bytes"] == count["peak_bytes"] <= count["peak_reserved_bytes"]
        for key in ("calls", "upstream_calls", "page_faults"):
            assert count[key] == count["cache"][key] + count["temporaries"][key]


@pytest.mark.large
@pytest.mark.parametrize("allocator", [*built_in_allocators(), "caching:match=exact"])
@pytest.mark.parametrize("command", [["run", "--raw", "-n", 1], ["score", "--against-kv", "f32"], ["score", "-ub", 64]])
def test_a_refused_job_runs_with_what_it_says_it_needs(synth, allocator, command):
    job = (*command, "-m", synth("tiny-qwen3", "q4_k_m"), "-p", "1" * 1500, "--allocator", allocator, "--memory-limit")
    message = error_of(tarn(*job, "1MiB"))
    assert "memory limit" in message
    needed = int(re.search(r"needs (\d+)MiB", message)[1])
    assert "needs" in error_of(tarn(*job, f"{needed - 1}MiB"))
    tarn_json(*job, f"{needed}MiB")


def test_an_arena_in_fragments_starts_afresh_at_the_limit(tmp_path):
    shape = synth_gguf.Shape("llama", 2, 512, 8192, 16, 4, 64, 1000)
    synth_gguf.write(
        tmp_path / "wide.gguf", synth_gguf.metadata("wide", shape), list(synth_gguf.tensors(shape, "q4_0")), 1
    )
    job = ("score", "-m", tmp_path / "wide.gguf", "-p", "1" * 400, "--allocator", "arena", "--memory-limit")
    assert tarn_json(*job, re.search(r"needs (\d+MiB)", error_of(tarn(*job, 1)))[1]) == tarn_json(*job, "1GiB")


@pytest.mark.parametrize("allocator", built_in_allocators())
@pytest.mark.slow
def test_the_context_gives_way_to_the_limit_and_can_then_be_filled(model, allocator):
    flags = ("-m", model, "--kv", "f32", "-ub", 16, "--memory-limit", "7MiB", "--allocator", allocator)
    memory = tarn_json("info", *flags)["memory"]
    job = ("run", "--raw", "-p", "1" * 100, "--ignore-eos", *flags)
    assert f"lowered from 32768 to {memory['context_that_fits']} tokens" in tarn(*job, "-n", 1).stderr.decode()
    result = tarn_json(*job)
    assert len(result["prompt_ids"] + result["ids"]) == memory["context_that_fits"]
    assert memory["weights_bytes"] + result["stats"]["allocator"]["peak_reserved_bytes"] <= 7 * 2**20


@pytest.mark.parametrize("allocator", built_in_allocators())
def test_a_recurrent_model_at_the_limit_still_runs_requests_side_by_side(synth, tmp_path, allocator):
    (tmp_path / "in.txt").write_text("".join(f"{i}{'1' * 70}\n" for i in range(8)))
    job = ("batch", "-m", synth("micro-qwen35", "q4_0"), "-i", tmp_path / "in.txt", "-o", "-", "-n", 60, "-np", 4)
    result = tarn(*job, "-c", 32768, "--memory-limit", "8MiB", "--allocator", allocator)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 8), result.stderr
    assert b"the context is lowered" in result.stderr
    assert b"memory for the states" not in result.stderr


def test_weights_that_stay_in_the_file_give_the_same_bits_in_less_memory(synth):
    job = ("score", "-m", synth("tiny-llama3", "f32"), "-p", "1" * 20, "-t", 5)
    limit = ("--memory-limit", "5MiB")
    assert "smaller or more quantized" in error_of(tarn(*job, *limit))
    for step in (1, 512):
        assert tarn_json(*job, *limit, "--resident-weights", "1MiB", "-ub", step) == tarn_json(*job)


def test_a_trace_agrees_with_the_counts(model, tmp_path):
    path = tmp_path / "trace.csv"
    counts = run(model, "-p", "1" * 300, "-n", 5, "--alloc-trace", path)["stats"]["allocator"]
    signature, *lines = path.read_text().splitlines()
    assert signature == "# tarn allocation trace version 1"
    rows = list(csv.DictReader(lines))
    requests = [row for row in rows if row["event"] == "allocate"]
    assert len(requests) == counts["calls"]
    assert {row["phase"] for row in requests} == {"prefill", "decode"}
    assert {row["operation"] for row in requests} >= {"attention", "linear", "gated", "cache_block", "sample"}

    live = peak = 0
    for row in rows:
        live += {"allocate": 1, "release": -1, "trim": 0}[row["event"]] * int(row["bytes"] or 0)
        peak = max(peak, live)
    assert (live, peak) == (0, counts["peak_bytes"])
    trims = [i for i, row in enumerate(rows) if row["event"] == "trim"]
    assert [(rows[i - 1]["phase"], rows[i + 1]["phase"]) for i in trims] == [("prefill", "decode")]


def test_a_trace_loses_nothing(model, tmp_path):
    path = tmp_path / "notes"
    path.write_text("precious")
    job = ("score", "--ids", "1,2", "--alloc-trace")
    assert "is not a trace" in error_of(tarn(*job, path, "-m", model))
    assert path.read_text() == "precious"

    path.unlink()
    tarn_json(*job, path, "-m", model)
    recorded = path.read_text()
    error_of(tarn(*job, path, "-m", tmp_path / "absent.gguf"))
    assert path.read_text() == recorded
    full = tarn(*job, "/dev/full", "-m", model)
    assert (full.returncode, b"No space left" in full.stderr) == (1, True)
