"""--device cuda, with the real back end and kernels on the stand-in for a GPU."""

import json
import re
import subprocess

import pytest
from batches import choices_by_id, mixed_requests, read_lines, write_lines
from driver import BUILD, ON_STAND_IN, ROOT, commas, error_of, kernel_barriers, mean_difference, tarn, tarn_json
from scripted import write_adapter

pytestmark = pytest.mark.cuda

REFERENCE = json.loads((ROOT / "tests/data/logprobs.json").read_text())
ALLOCATORS = ["malloc", "arena", "caching", "bfc", "cuda-pool"]
RUN = ("run", "--raw", "-p", "abc", "-n", 4, "-s", 1, "--ignore-eos")


def on_gpu(*arguments, stand_in="", **options):
    return tarn(*arguments, program=ON_STAND_IN, env={"TARN_STAND_IN": stand_in}, **options)


def gpu_json(*arguments, stand_in="", **options):
    return tarn_json(*arguments, "--device", "cuda", program=ON_STAND_IN, env={"TARN_STAND_IN": stand_in}, **options)


@pytest.fixture(scope="module")
def small(synth):
    return synth("micro-llama", "q4_0")


def reference_cases():
    """One mix stands for the others in CI, since tests/cuda has the matmuls of every weight type."""
    for case in REFERENCE["cases"]:
        marks = () if case["mix"] == "q4_k_m" else pytest.mark.exhaustive
        yield pytest.param(case, id=f"{case['shape']}-{case['mix']}", marks=marks)


def is_float(case):
    return case["mix"] in ("f32", "f16", "bf16")


def gpu_logprobs(synth, case, **options):
    job = ("score", "-m", synth(case["shape"], case["mix"]), "--ids", commas(REFERENCE["ids"]), "--graphs", "off")
    return gpu_json(*job, "--allocator", "cuda-pool", "--kv", "f32" if is_float(case) else "q8", **options)["logprobs"]


@pytest.mark.parametrize("case", list(reference_cases()))
def test_logprobs_follow_llama_cpp(synth, case):
    assert mean_difference(gpu_logprobs(synth, case), case["logprobs"]) < (0.002 if is_float(case) else 0.15)


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", list(reference_cases()))
def test_the_order_of_warps_changes_no_bit(synth, case):
    assert gpu_logprobs(synth, case, stand_in="reverse=1") == gpu_logprobs(synth, case)


@pytest.mark.parametrize("barrier", kernel_barriers())
def test_each_barrier_is_missed_when_it_is_removed(barrier):
    def fails(reverse):
        subject = {"rowwise.h": "norms", "matmul.h": "matmuls", "attention.h": "attention"}[barrier.split(":")[0]]
        command = [BUILD / "tarn_cuda_tests", "--abort-after=1", f"--test-case={subject}*"]
        env = {"TARN_STAND_IN": f"skip_barrier={barrier},reverse={reverse}"}
        return b"ERROR" in subprocess.run(command, env=env, capture_output=True).stdout

    assert fails(0) or fails(1)


def kernels_of(*job):
    result = on_gpu(*job, "--device", "cuda", stand_in="list_kernels=1")
    assert result.returncode == 0, result.stderr
    return sorted(set(re.findall(r"^kernel (\S+)$", result.stderr.decode(), re.M)))


@pytest.mark.parametrize(
    ("command", "shape", "mix", "flags"),
    [
        ("run", "micro-llama", "f32", "--weights q8_0 -ctk q8 -ctv f16 --lora {adapter} -md {other}"),
        ("run", "micro-gemma4moe", "mxfp4", "--kv q4"),
        ("score", "micro-llama", "q4_0", "--against-model {other} --against-kv f32"),
    ],
)
def test_the_self_test_finds_any_broken_kernel_that_a_model_would_run(synth, tmp_path, command, shape, mix, flags):
    files = {"adapter": write_adapter(tmp_path / "lora.gguf", shape), "other": synth("micro-mistral", "q5_1")}
    job = (command, "-m", synth(shape, mix), *flags.format(**files).split(), "-p", "1" * 72, "-ub", 34)
    job += ("--raw", "-n", 3, "--ignore-eos") if command == "run" else ()
    kernels = kernels_of(*job)
    assert len(kernels) > 12
    for kernel in kernels:
        operation, kind = kernel.split("/")[:2]
        message = error_of(on_gpu(*job, "--device", "cuda", stand_in=f"broken={kernel}"))
        assert all(word in message for word in ("does not agree with the CPU", operation, kind)), kernel


@pytest.mark.parametrize(("operation", "slight"), [("matmul/q4_0", 1.01), ("attention", 1.1)])
def test_a_slight_fault_or_a_nan_stops_tarn_with_a_remedy(small, operation, slight):
    kernel = next(name for name in kernels_of(*RUN, "-m", small) if name.startswith(operation))
    for damage, fault in ((slight, "times the tolerance"), ("nan", "gives NaN")):
        message = error_of(on_gpu(*RUN, "-m", small, "--device", "cuda", stand_in=f"broken={kernel},damage={damage}"))
        assert re.search(f"Stand-in 0 .*{fault}; .*cpu.*tools/gpu-check.*--device", message)
    assert on_gpu(*RUN, "-m", small, "--device", "cpu", stand_in=f"broken={kernel}").returncode == 0


def test_the_self_test_comes_before_a_server_listens_or_a_batch_writes(small, tmp_path):
    broken = "broken=attention/q8_0/q8_0/32/full/split"
    requests = write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}])
    for job in (("serve", "--port", 0), ("batch", "-i", requests, "-o", tmp_path / "out")):
        result = on_gpu(*job, "-m", small, "--device", "cuda", stand_in=broken, timeout=60)
        assert (result.returncode, b"gpu-check" in result.stderr, b"listening" in result.stderr) == (1, True, False)
    assert not (tmp_path / "out").exists() or read_lines(tmp_path / "out") == []


@pytest.mark.parametrize("graphs", ["off", "full"])
def test_drafting_changes_no_output(small, graphs, tmp_path):
    job = ("run", "-m", small, "--raw", "-p", "abc" * 4, "-n", 24, "--ignore-eos", "--temp", 0, "--graphs", graphs)
    job += ("--repeat-penalty", 0.3)  # so that it repeats itself
    drafted = gpu_json(*job, "--alloc-trace", tmp_path / "trace.csv")  # so that drafts do not depend on the clock
    assert drafted["stats"]["accepted_tokens"] > 0
    assert drafted["ids"] == gpu_json(*job, "--draft", "off")["ids"]


def test_the_same_bits_whatever_the_settings(small):
    job = ("score", "-m", small, "--ids", commas(range(70)), "--against-kv", "f32")
    expected = gpu_json(*job, "--graphs", "off")
    assert 0 < expected["mean_kl"] < 0.01
    for setting in (
        ("-ub", 1),
        ("-ub", 13, "--graphs", "piecewise", "--allocator", "cuda-pool:threshold=0"),
        ("-ub", 20, "--graph-buckets", "7,3", "--allocator", "bfc"),
    ):
        assert gpu_json(*job, *setting) == expected, setting


def test_a_reference_model_shares_the_gpu(small, synth):
    job = ("score", "-m", small, "--against-model", synth("micro-gemma3", "q4_0"), "--ids", commas(range(60)))
    expected = gpu_json(*job, "--graphs", "off")
    assert expected["mean_kl"] == pytest.approx(tarn_json(*job)["mean_kl"], rel=0.02)
    needed = re.search(r"needs (\d+MiB)", error_of(on_gpu(*job, "--device", "cuda", "--memory-limit", 1)))[1]
    assert gpu_json(*job, "--memory-limit", needed) == expected


@pytest.mark.parametrize(
    "shape", ["tiny-gemma3", "tiny-qwen3moe", "micro-qwen35moe", "micro-gemma4", "micro-gemma4moe", "micro-gpt-oss"]
)
def test_graphs_hold_every_kind_of_layer(synth, shape):
    job = ("score", "-m", synth(shape, "q4_0"), "--ids", commas(range(30)))
    expected = gpu_json(*job, "--graphs", "off")
    assert gpu_json(*job, "-ub", 1, "--graphs", "full") == expected
    assert gpu_json(*job, "-ub", 7, "--graphs", "piecewise") == expected


def test_stats_show_graphs_and_the_pools_own_figures(small):
    job = (*RUN, "-m", small, "--allocator", "cuda-pool")
    # A prefill and a decode warm up, one decode is captured, and one is replayed.
    for mode, counts in {"off": [0, 0, 4], "piecewise": [3, 3, 2], "full": [1, 1, 2]}.items():
        stats = gpu_json(*job, "--graphs", mode)["stats"]
        assert [stats["graphs"][key] for key in ("captures", "replays", "eager_steps")] == counts
        assert (stats["graphs"]["bytes"] > 0) == (mode != "off")
        cache = stats["allocator"]["cache"]
        assert cache["driver"]["peak_used_bytes"] == cache["peak_bytes"]
        assert cache["driver"]["peak_reserved_bytes"] == cache["peak_reserved_bytes"]
    text = on_gpu(*job, "--stats").stderr.decode()
    assert "graphs: 1 capture, 1 replay, 2 eager steps" in text
    assert "by the driver" in text


def test_a_chat_resumes_from_its_snapshot_and_passes_over_the_cpus(small, tmp_path):
    def chat(session, message, run=gpu_json):
        job = ("chat", "-m", small, "-n", 3, "-s", 1, "--session", tmp_path / session)
        return run(*job, stdin=message.encode())["turns"][-1]

    chat("a.json", "1" * 70)
    resumed = chat("a.json", "Go on")
    assert resumed["cached_tokens"] == 64
    assert resumed["ids"] == chat("b.json", "1" * 70 + "\nGo on")["ids"]
    chat("c.json", "1" * 70, lambda *job, **options: tarn_json(*job, program=ON_STAND_IN, **options))
    assert chat("c.json", "Go on")["cached_tokens"] == 0


def test_a_batch_depends_on_no_setting_and_does_not_mix_devices(small, tmp_path):
    job = ("batch", "-m", small, "-i", write_lines(tmp_path / "in.jsonl", mixed_requests(5, 5)), "-o", tmp_path / "out")
    gpu_json(*job, "-ub", 64)
    expected = choices_by_id(read_lines(tmp_path / "out"))
    gpu_json(*job, "--overwrite", "-np", 1, "--graphs", "off", "--allocator", "cuda-pool")
    assert choices_by_id(read_lines(tmp_path / "out")) == expected
    assert "--device" in error_of(tarn(*job))


def test_ab_compares_the_pool_with_the_others_and_replays_a_trace(small, tmp_path):
    result = gpu_json("ab", "-m", small, "-r", 1, "-n", 3, "--alloc-trace", tmp_path / "trace")
    replayed = gpu_json("ab", "--replay", tmp_path / "trace", "-r", 1)
    for comparison in (result, replayed):
        assert comparison["outputs_identical"]
        plain, *others = arms = comparison["arms"]
        assert [arm["allocator"] for arm in arms] == ALLOCATORS
        assert plain["upstream_calls"] == plain["calls"] > 50  # so the graphs are off
        assert all(arm["upstream_calls"] < plain["calls"] / 2 for arm in others)
    assert replayed["lower_bound_bytes"] == result["arms"][0]["peak_bytes"]


def test_ab_leaves_the_pool_out_with_the_reason_unless_it_is_named(small):
    job = ("ab", "-m", small, "-r", 1, "-n", 1)
    for stand_in, reason in (("driver=0", "no CUDA driver"), ("", "--device cuda")):
        result = on_gpu(*job, stand_in=stand_in)
        assert (result.returncode, b"cuda-pool" in result.stdout) == (0, False)
        assert re.search(f"cuda-pool is left out: .*{reason}", result.stderr.decode())
    assert "no memory pools" in gpu_json(*job, stand_in="pools=0")["left_out"]["cuda-pool"]
    assert "no CUDA driver" in error_of(on_gpu(*job, "--allocator", "bfc,cuda-pool", stand_in="driver=0"))
    assert b"Stand-in 0" in on_gpu(*job, "--allocator", "bfc,cuda-pool").stdout


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("graphs", ["off", "full"])
def test_a_refused_job_runs_with_what_it_says_it_needs(small, allocator, graphs):
    job = ("score", "-m", small, "-p", "1" * 70, "-ub", 32, "--allocator", allocator, "--graphs", graphs)
    message = error_of(on_gpu(*job, "--device", "cuda", "--memory-limit", 1))
    gpu_json(*job, "--memory-limit", re.search(r"needs (\d+MiB)", message)[1])


def test_a_refusal_names_what_would_help(model):
    job = ("score", "-m", model, "-p", "1" * 70, "--device", "cuda", "--memory-limit")
    for flags, remedy, cure in (
        ((), "turn graphs off (see --memory-limit and --graphs)", ("--graphs", "off")),
        (("--allocator", "cuda-pool"), "another allocator (see --allocator)", ("--allocator", "bfc")),
    ):
        limit = re.search(r"needs (\d+MiB)", error_of(on_gpu(*job, "1KiB", *cure)))[1]
        assert error_of(on_gpu(*job, limit, *flags)).endswith(remedy)
        assert on_gpu(*job, limit, *cure).returncode == 0


def test_a_model_that_does_not_fit_is_refused_with_both_sizes(synth):
    job = (*RUN, "-m", synth("tiny-llama", "f32"), "--device", "cuda", "--memory-limit", "1GiB")
    message = error_of(on_gpu(*job, stand_in="memory=4000000"))
    assert re.search(r"needs \d+MiB \(weights 6.\d MiB.* of 2.\d MiB \(all that is available on Stand-in 0\)", message)


@pytest.mark.parametrize(
    ("stand_in", "flags", "status", "cause"),
    [
        ("driver=0", "--device cuda", 1, "no CUDA driver"),
        ("driver=12040", "--allocator cuda-pool", 1, "CUDA driver is for CUDA 12.4, and this build needs 13"),
        ("devices=0", "--device cuda", 1, "no CUDA device"),
        ("devices=2", "--device cuda:2", 1, "no CUDA device 2; the last is cuda:1"),
        ("capability=61", "--device cuda", 1, "6.1, and tarn needs 7.5"),
        ("pools=0", "--allocator cuda-pool", 1, "no memory pools"),
        ("", "--device cuda:first", 2, "cuda:N"),
        ("", "--device cpu --allocator cuda-pool", 2, "leave out --device cpu"),
        ("", "--device cuda --allocator jemalloc", 2, "cannot hold a GPU's memory"),
        ("", "--allocator cuda-pool:size=1", 2, "threshold=SIZE, keep=SIZE"),
        ("", "--device cuda --graphs on", 2, "off, piecewise, full"),
        ("", "--device cuda --graph-buckets 4,0", 2, "from 1 to"),
        ("", "--device cuda --graph-buckets ,", 2, "from 1 to"),
    ],
)
def test_what_is_missing_or_wrong_is_named(small, stand_in, flags, status, cause):
    assert cause in error_of(on_gpu(*RUN, "-m", small, *flags.split(), stand_in=stand_in), status)


@pytest.mark.parametrize("flag", ["--device=cuda", "--allocator=cuda-pool"])
def test_there_is_never_a_silent_fall_back(small, flag):
    job = (*RUN, "-m", small, flag)
    assert "this build has no CUDA" in error_of(tarn(*job, program=BUILD / "tarn_without_cuda"))
    message = error_of(tarn(*job, env={"CUDA_VISIBLE_DEVICES": ""}))
    assert re.search("CUDA driver|no CUDA device" if (BUILD / "tarn_gpu_tests").exists() else "no CUDA back", message)


def test_info_lists_the_gpus_and_any_can_be_chosen(small):
    machine = gpu_json("info", stand_in="devices=2")
    assert machine["devices"] == ["cpu", "cuda:0", "cuda:1"]
    assert machine["cuda"]["cuda:1"]["gb_a_second"] == 1  # 8 bits, twice in each cycle of 500 MHz
    result = on_gpu(*RUN, "-m", small, "--json", "--device", "cuda:1", "--allocator", "cuda-pool", stand_in="devices=2")
    assert json.loads(result.stdout)["stats"]["gpu"] == "Stand-in 1"
    assert re.search(r"cuda +there is no CUDA driver", on_gpu("info", stand_in="driver=0").stdout.decode())


def test_the_failure_of_any_call_is_reported(small):
    header = (ROOT / "tests/cuda/stand_in/cuda_runtime.h").read_text()
    calls = set(re.findall(r"^cudaError_t (cuda\w+)\(", header, re.M)) - {"cudaDriverGetVersion"}
    assert len(calls) > 25
    for call in calls:
        result = on_gpu(*RUN, "-m", small, "--allocator", "cuda-pool", stand_in=f"fail={call}")
        is_release = re.search("Free|Destroy|Trim", call)
        assert result.returncode in ((0, 1) if is_release else (1,)), (call, result.stderr)
        assert result.stderr.count(b"unspecified launch failure") == 1, (call, result.stderr)
