import re
import statistics

import pytest
from driver import error_of, score, tarn, tarn_json


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("", "choose from chat"),
        ("rum", "choose from chat"),
        ("score", "--model"),
        ("score -m", "--model needs a value;"),
        ("score -m x --nonsense", "--nonsense"),
        ("score -m x -t 0", "--threads"),
        ("score -m x -t 1,2", "--threads"),
        ("score -m x -ub 1.5", "--ubatch-size"),
        ("score -m x --ids 1,,2", "--ids"),
        ("score -m x --ids 1,2 -p a", "excludes"),
        ("score -m x --kv q5", "q4"),
        ("score -m x --allocator mallok", "arena"),
        ("score -m x --isa sse", "scalar"),
        ("score -m x --weights q2", "q8_0"),
        ("run -m x --raw --temp nan", "--temp"),
        ("run -m x --raw --top-p 2", "--top-p"),
        ("run -m x --raw -sys a", "excludes"),
        ("run -m x --think maybe", "on or off"),
        ("run -m x --date 2025-02-30", "--date"),
        ("run -m x -n 1.5", "whole number"),
        ("chat -m x --raw", "tarn run"),
        ("bench -m x -p 0 -n 0", "nothing to measure"),
    ],
)
def test_wrong_usage(arguments, hint):
    assert hint in error_of(tarn(*arguments.split()), status=2)


@pytest.mark.parametrize("arguments", ["--help", "--version", "run --help", "bench -h"])
def test_help_goes_to_standard_output(arguments):
    result = tarn(*arguments.split())
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"tarn" in result.stdout


def test_llama_cpp_habits_get_a_hint(model):
    flags = ("-ngl", 99, "-fa", "-b", 2048, "-np", 2)
    assert tarn_json("score", "-hf", model, "--ids", "1,2", *flags, "-fa", "on") == score(model, [1, 2])
    assert len(tarn("score", "-m", model, "--ids", "1,2", *flags).stderr.splitlines()) == 3
    assert tarn("-q", "score", "-m", model, "--ids", "1,2", *flags).stderr == b""


def test_bench_sweeps(model):
    results = tarn_json("bench", "-m", model, "-p", "0,8", "-n", 4, "-d", "0,70", "-np", 2, "-t", "1,2", "-r", 3)
    tests = [(r["n_threads"], r["n_depth"], r["n_prompt"], r["n_gen"], r["n_parallel"]) for r in results]
    assert tests == [(t, d, p, n, 2) for t in (1, 2) for d in (0, 70) for p, n in ((8, 0), (0, 4))]
    for result in results:
        assert len(result["samples_ts"]) == 3
        assert result["avg_ts"] == pytest.approx(statistics.mean(result["samples_ts"]))
        assert result["stddev_ts"] == pytest.approx(statistics.stdev(result["samples_ts"]))
    assert "context" in error_of(tarn("bench", "-m", model, "-c", 100))


def test_the_profile_names_each_operation(model):
    job = ("bench", "-m", model, "-p", 0, "-n", 40, "-r", 1, "--profile")
    (result,) = tarn_json(*job)
    assert set(result["profile_s"]) >= {"attention", "linear", "add_linear", "gated", "rms_norm", "sample"}
    assert re.search(r"\n  attention +[\d.]+ ms +[\d.]+%", tarn(*job).stdout.decode())
    assert not {"profile_s", "scaling_model"} & set(tarn_json(*job[:-1])[0])


def test_the_profile_models_more_cores(model):
    job = ("bench", "-m", model, "-p", 20, "-n", 2, "-d", 5, "-r", 1, "--top-k", 0, "--profile")
    for result in tarn_json(*job):
        one_thread, predictions = (result["scaling_model"][key] for key in ("one_thread_step_s", "predictions"))
        assert [prediction["n_threads"] for prediction in predictions] == [16, 64]
        for prediction in predictions:
            assert prediction["synchronizations"] >= 8  # two layers of four matmuls
            assert 0 < prediction["serial_s"] < prediction["step_s"]
            assert prediction["serial_share"] == pytest.approx(prediction["serial_s"] / one_thread)
            assert prediction["speedup"] == pytest.approx(one_thread / prediction["step_s"])
    assert re.search(r"not a measurement:\n  16 threads: [\d.]+ ms serial", tarn(*job).stdout.decode())


def test_bench_stores_a_shared_prefix_once(model, tmp_path):
    def blocks_allocated(*flags):
        trace = tmp_path / "trace.csv"
        job = ("bench", "-m", model, "-p", 0, "-n", 2, "-d", 640, "-np", 4, "-r", 1, "--alloc-trace", trace)
        assert tarn_json(*job, *flags)[0]["shared_prefix"] == bool(flags)
        return len(re.findall(r"^allocate,\d+,cache,", trace.read_text(), re.MULTILINE))

    assert blocks_allocated("--shared-prefix") < blocks_allocated() / 2


def test_info_estimates_a_full_context(synth):
    model = synth("tiny-llama3", "f32")
    info = tarn_json("info", "-m", model, "-c", 1024)
    parameters = 1024 * 256 + 256 + 2 * (2 * 256 + 256 * (2 * 256 + 2 * 64 + 3 * 768))
    assert (info["architecture"], info["parameters"]) == ("llama", parameters)
    memory = info["memory"]
    assert memory["weights_bytes"] == 4 * (parameters + 2 * 3 * 64)  # each layer has a key transform
    assert tarn_json("info", "-m", model, "-c", 1024, "-np", 3)["memory"]["kv_bytes"] == 3 * memory["kv_bytes"]

    stats = tarn_json("run", "-m", model, "--raw", "-c", 1024, "-p", "1" * 1000, "--ignore-eos")["stats"]
    assert memory["kv_bytes"] == stats["kv_bytes"]
    assert memory["kv_bytes"] + memory["scratch_bytes"] == pytest.approx(stats["allocator"]["peak_bytes"], rel=0.15)
