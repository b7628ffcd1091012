import os

import pytest
from driver import ROOT, TARN, error_of, tarn, tarn_json
from serving import serving

TRACE = ROOT / "tests/data/trace-v1.csv"


def ab(*flags, **options):
    return tarn_json("ab", "-r", 2, *flags, **options)


def test_a_trace_of_version_1_replays():
    result = ab("--replay", TRACE)
    assert result["lower_bound_bytes"] == 34816 + 2048 + 65536
    assert [(arm["calls"], arm["cache"]["calls"]) for arm in result["arms"]] == [(5, 1)] * 4
    malloc, *others = (arm["reserved_over_bound"] for arm in result["arms"])
    assert malloc is None
    assert all(ratio > 1 for ratio in others)


@pytest.mark.parametrize("shape", ["tiny-qwen3", pytest.param("smollm2-135m", marks=pytest.mark.exhaustive)])
def test_the_default_stays_near_the_lower_bound_in_a_prefill(synth, tmp_path, shape):
    trace = tmp_path / "trace"
    flags = ("--allocator", tarn_json("info")["allocator"])
    live = ab("-r", 1, "-m", synth(shape, "q4_k_m"), "--workload", "prefill", "--alloc-trace", trace, *flags)["arms"][0]
    replayed = ab("--replay", trace, *flags)
    assert replayed["lower_bound_bytes"] == live["peak_bytes"]
    assert replayed["arms"][0]["peak_reserved_bytes"] == live["peak_reserved_bytes"] <= 1.15 * live["peak_bytes"]


@pytest.mark.large
def test_the_default_gives_back_a_long_prompts_scratch_without_a_trim(tmp_path):
    steps = [("prefill", 24 * 2**20)] * 3 + [("decode", 2**19)] * 12
    lines = [*TRACE.read_text().splitlines()[:2], f"allocate,0,cache,{48 * 2**20},prefill,"]
    for phase, size in steps:
        lines += [f"{event},1,temporaries,{size},{phase}," for event in ("allocate", "release")]
    (tmp_path / "trace").write_text("\n".join(lines) + "\n")
    flags = ("--allocator", tarn_json("info")["allocator"] + ",caching")
    default, caching = ab("--replay", tmp_path / "trace", *flags)["arms"]
    assert default["fragmentation"]["idle"] <= 1.1 < 1.4 < caching["fragmentation"]["idle"]


def test_a_trace_that_went_through_an_editor_or_was_cut_short(tmp_path):
    path, lines = tmp_path / "trace", TRACE.read_text().splitlines()
    path.write_text("\ufeff" + "\r\n".join(lines[:5]) + "\r\n\r\n")
    assert ab("--replay", path)["lower_bound_bytes"] == 34816 + 2048 + 65536


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version 1", "version 2", "version 2 "),
        ("# tarn", "", "not an allocation trace"),
        ("release,2,", "release,7,", "line 6: no block 7"),
        ("allocate,2,", "allocate,1,", "line 5: block 1 is live"),
        (",65536,", ",-5,", "line 5: '-5'"),
        (",65536,", f",{2**58},", "line 5: more is live"),
        (",65536,", f",{2**50},", "memory limit"),
        ("cache,34816,decode,\n", "cac", "truncated"),
        pytest.param("linear", "x" * 70000, "line 5: it is too long", id="long-line"),
    ],
)
def test_damaged_traces(tmp_path, old, new, cause):
    (tmp_path / "trace").write_text(TRACE.read_text().replace(old, new))
    assert cause in error_of(tarn("ab", "--replay", tmp_path / "trace"))


def test_what_is_no_trace(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    (tmp_path / "header").write_text("\n".join(TRACE.read_text().splitlines()[:2]))
    causes = {"pipe": "save it to a file", "empty": "file is empty", "header": "trace is empty", "absent": "No such"}
    for name, cause in causes.items():
        assert cause in error_of(tarn("ab", "--replay", tmp_path / name))


def write_queue(path, blocks, live, size):
    """A trace whose blocks are freed oldest first. The last ones stay live."""
    with path.open("w") as file:
        file.write("# tarn allocation trace version 1\n")
        for number in range(blocks):
            if number >= live:
                file.write(f"release,{number - live},temporaries,{size},decode,\n")
            file.write(f"allocate,{number},temporaries,{size},decode,linear\n")
    return path


@pytest.mark.large
def test_a_longer_trace_takes_no_more_memory(tmp_path):
    def replay(blocks):
        result = tarn_json("ab", "-r", 1, "--replay", write_queue(tmp_path / "trace", blocks, live=3000, size=1024))
        assert (result["lower_bound_bytes"], result["outputs_identical"]) == (3000 * 1024, True)
        assert {arm["calls"] for arm in result["arms"]} == {blocks}
        return result["arms"]

    for short, long in zip(replay(15_000), replay(150_000), strict=True):
        assert long["peak_rss_bytes"] < short["peak_rss_bytes"] + 2**20  # the longer file has 12 MiB
        if long["allocator"] != "malloc":
            assert long["peak_reserved_bytes"] == short["peak_reserved_bytes"]
            assert long["upstream_calls"] == short["upstream_calls"]


def test_the_trace_of_a_server_that_was_terminated_replays(model, tmp_path):
    trace = tmp_path / "trace"
    with serving(TARN, "-m", model, "-t", 1, "--alloc-trace", trace) as server:
        for prompt in ("a", "b" * 200):
            server.post("/v1/completions", {"prompt": prompt, "max_tokens": 20, "ignore_eos": True})
    events = [line.partition(",")[0] for line in trace.read_text().splitlines()]
    (arm,) = ab("--replay", trace, "--allocator", "arena")["arms"]
    assert arm["calls"] == events.count("allocate") == events.count("release") > 1000
