import pytest
from driver import ROOT, error_of, tarn, tarn_json

TRACE = ROOT / "tests/data/trace-v1.csv"


def ab(*flags, **options):
    return tarn_json("ab", "-r", 2, *flags, **options)


def test_a_trace_of_version_1_replays():
    result = ab("--replay", TRACE)
    assert result["lower_bound_bytes"] == 34816 + 2048 + 65536
    assert [(arm["calls"], arm["cache"]["calls"]) for arm in result["arms"]] == [(5, 1)] * 4
    assert result["arms"][0]["reserved_over_bound"] == 1


@pytest.mark.parametrize("shape", ["tiny-qwen3", pytest.param("smollm2-135m", marks=pytest.mark.exhaustive)])
def test_the_default_stays_near_the_lower_bound_in_a_prefill(synth, tmp_path, shape):
    trace = tmp_path / "trace"
    flags = ("--allocator", tarn_json("info")["allocator"])
    live = ab("-r", 1, "-m", synth(shape, "q4_k_m"), "--workload", "prefill", "--alloc-trace", trace, *flags)["arms"][0]
    replayed = ab("--replay", trace, *flags)
    assert replayed["lower_bound_bytes"] == live["peak_bytes"]
    assert replayed["arms"][0]["peak_reserved_bytes"] == live["peak_reserved_bytes"] <= 1.15 * live["peak_bytes"]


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
    ],
)
def test_damaged_traces(tmp_path, old, new, cause):
    (tmp_path / "trace").write_text(TRACE.read_text().replace(old, new))
    assert cause in error_of(tarn("ab", "--replay", tmp_path / "trace"))
