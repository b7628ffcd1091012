import csv
import json
import shutil
import statistics

import pytest
from driver import EXAMPLE, ODD, ROOT, error_of, tarn, tarn_json

TRACE = ROOT / "tests/data/trace-v1.csv"


def ab(*flags, **options):
    return tarn_json("ab", "-r", 2, *flags, **options)


@pytest.mark.parametrize("workload", ["decode", "prefill", "chat", "batch", "serve --requests 8"])
@pytest.mark.slow
def test_each_workload_compares_the_built_in_allocators(model, workload):
    result = ab("-m", model, "--workload", *workload.split())
    assert result["outputs_identical"] is True
    baseline, *others = result["arms"]
    assert [arm["allocator"] for arm in result["arms"]] == ["malloc", "arena", "caching", "bfc"]
    assert (baseline["verdict"], baseline["ratio"], baseline["ratio_interval"]) == ("baseline", 1, [1, 1])
    for arm in others:
        ratios = [a / b for a, b in zip(arm["seconds"], baseline["seconds"], strict=True)]
        assert arm["ratio"] == pytest.approx(statistics.geometric_mean(ratios))
        low, high = arm["ratio_interval"]
        assert arm["verdict"] == ("faster" if high < 1 else "slower" if low > 1 else "tie")
        assert (arm["calls"], arm["peak_bytes"]) == (baseline["calls"], baseline["peak_bytes"])
        assert arm["upstream_calls"] < baseline["upstream_calls"]
        assert arm["peak_bytes"] <= arm["peak_reserved_bytes"] < arm["peak_rss_bytes"]
        assert arm["page_faults"] > 0
        assert (arm["name"], arm["same_output"], arm["output_may_differ"]) == (arm["allocator"], True, False)
        assert arm["conclusive"] == (arm["verdict"] != "tie" or 0.95 < low <= high < 1.05)
    assert result["winner"] is None  # two rounds are too few


def test_a_users_own_prompts(model, tmp_path):
    def subject(workload, data):
        result = tarn(
            "ab", "-m", model, "-r", 1, "--allocator", "arena", "--workload", workload, "-n", 3, "-f", "-", stdin=data
        )
        return result.stdout.decode().splitlines()[0]

    assert "7 tokens in and 3 out" in subject("decode", b"12345")
    assert "2 requests, 2 at a time, 7 tokens in and 6 out" in subject("batch", b"12\r\n\r\n3\r\n")
    assert "2 turns, 6 tokens in and 6 out" in subject("chat", b"12\n3")
    assert "empty" in error_of(tarn("ab", "-m", model, "-p", " "))
    assert "context" in error_of(tarn("ab", "-m", model, "-c", 20))


@pytest.mark.parametrize(
    ("fault", "fate"), [("crash", "crashed with signal 6"), ("killed", "out of memory"), ("exhausted", "out of memory")]
)
@pytest.mark.slow
def test_the_others_are_compared_when_an_arm_fails(model, fault, fate):
    failed, baseline, other = ab("-m", model, "--allocator", f"{ODD}:fault={fault},arena,{EXAMPLE}")["arms"]
    assert (failed["verdict"], failed["ratio"], baseline["verdict"]) == ("failed", None, "baseline")
    assert fate in failed["error"]
    assert len(other["seconds"]) == 2


@pytest.mark.slow
def test_an_arm_that_hangs_times_out(model):
    hanging, other = ab("-r", 1, "-m", model, "--allocator", f"{ODD}:fault=hanging,arena", "--timeout", 8)["arms"]
    assert (hanging["verdict"], hanging["token_s"], other["verdict"]) == ("failed", None, "baseline")
    assert "timed out after 8 s" in hanging["error"]


def test_rounds_go_on_until_the_time_is_used_but_five_always_run(model):
    assert tarn_json("ab", "-m", model, "-n", 2, "--allocator", "arena,bfc", "--max-time", 0.001)["rounds"] == 5
    assert tarn_json("ab", "-m", model, "-n", 2, "--allocator", "arena", "--max-time", 600)["rounds"] == 10


def test_when_every_arm_fails(model):
    assert "memory limit" in error_of(tarn("ab", "-m", model, "--memory-limit", "1MiB"))


def test_an_allocator_that_corrupts_memory_is_caught(model):
    result = tarn(
        "ab", "-m", model, "-r", 2, "--json", "--allocator", f"{ODD}:fault=scribbling,arena,{ODD}:fault=chatty"
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["outputs_identical"]) == (1, False)
    assert [arm["same_outputs"] for arm in report["arms"]] == [False, True, True]
    assert "scribbling" in report["conclusion"]


def test_the_reports_agree_and_names_stay_text(tmp_path):
    plugin = tmp_path / '<script>"a&b".so'
    shutil.copy(EXAMPLE.removeprefix("plugin:"), plugin)
    table = tmp_path / "ab.csv"
    result = ab("--replay", TRACE, "--allocator", f"bfc,plugin:{plugin}", "--csv", table)

    for row, arm in zip(csv.DictReader(table.read_text().splitlines()), result["arms"], strict=True):
        assert (row["allocator"], float(row["ratio"]), int(row["calls"])) == (arm["allocator"], arm["ratio"], 5)


def test_outputs_are_checked_before_the_work(tmp_path):
    trace = shutil.copy(TRACE, tmp_path)
    assert "overwritten" in error_of(tarn("ab", "--replay", trace, "--csv", trace), status=2)
    assert "cannot write" in error_of(tarn("ab", "--replay", trace, "--html", tmp_path / "no" / "page"))
    assert "caching" in error_of(tarn("ab", "--replay", trace, "--allocator", "arena,cashing"), status=2)
    assert "No such file" in error_of(tarn("ab", "--replay", trace, "--allocator", "plugin:/no/such.so"))
    assert "--replay" in error_of(tarn("ab"), status=2)
    assert "excludes" in error_of(tarn("ab", "--replay", trace, "-m", "x"), status=2)
