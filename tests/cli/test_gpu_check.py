"""The logic of tools/gpu-check, with the stand-in for a GPU and small scripts for the other programs."""

import os
import re
import subprocess
import sys

import pytest
from driver import BUILD, ON_STAND_IN, ROOT, kernel_barriers

pytestmark = pytest.mark.cuda


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def build(tmp_path):
    (tmp_path / "tarn").symlink_to(ON_STAND_IN)
    script(tmp_path / "tarn_gpu_tests", "echo '[doctest] test cases: 3 | 3 passed'")
    return tmp_path


def gpu_check(build, *flags, root=ROOT, **env):
    command = [sys.executable, root / "tools/gpu-check", "--build", build, *map(str, flags)]
    env = os.environ | {"PATH": f"{build}:{os.environ['PATH']}"} | env
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.large
def test_it_measures(build):
    flags = ("--shape", "micro-llama", "--tokens", 3, "--rounds", 1)
    status, output = gpu_check(build, *flags, "--only", "graphs", "speed", "allocators")
    assert status == 0, output
    assert len(re.findall(r"graphs \w+: prefill \d+, decode [\d.]+ tokens/s \([\d.]+% of 1 GB/s\)", output)) == 6
    assert re.findall(r"chat, ([\w-]+):", output) == ["malloc", "arena", "caching", "bfc", "cuda-pool"]
    assert "serve, cuda-pool:" in output
    assert "settings, --kv q4:" in output


@pytest.mark.large
@pytest.mark.parametrize(
    ("step", "finding"),
    [
        ("self_test", "passed its self-test in"),
        ("families", "tiny-lfm2moe: mean difference"),
        ("drafts", "mtp: "),
        ("scoring", "two models at once"),
        ("server", "prompt tokens from disk"),
    ],
)
def test_each_step_passes_on_the_stand_in(build, step, finding):
    status, output = gpu_check(build, "--only", step)
    assert (status, finding in output) == (0, True), output


def test_without_a_gpu_it_stops_at_once(build):
    status, output = gpu_check(build, TARN_STAND_IN="driver=0")
    assert (status, "no CUDA driver" in output, "== tests" in output) == (1, True, False)


def test_a_failure_is_named_and_the_other_steps_still_run(build):
    script(build / "compute-sanitizer", 'test "$2" != racecheck || { echo Race reported; exit 1; }')
    status, output = gpu_check(
        build, "--only", "tests", "reference", "sanitizer", TARN_STAND_IN="skip_barrier=" + kernel_barriers()[-1]
    )
    assert status == 1
    for text in ("3 passed", "initcheck is clean", "Race reported", "failed: reference, sanitizer"):
        assert text in output


def test_a_sanitizer_that_refuses_the_device_is_skipped(build):
    script(build / "compute-sanitizer", "echo Error: Device not supported; exit 1")
    status, output = gpu_check(build, "--only", "sanitizer")
    assert (status, "skipped" in output) == (0, True)


def test_it_keeps_to_its_time(build):
    script(build / "tarn_gpu_tests", "sleep 1000")
    status, output = gpu_check(build, "--only", "tests", "--seconds", 2)
    assert (status, "the time is up" in output) == (1, True)


def test_a_build_for_one_architecture_is_not_packed(build):
    (build / "CMakeCache.txt").write_text("//The GPU architectures\nTARN_NVCC:STRING=one\n")
    status, output = gpu_check(build, "--pack", build / "pack")
    assert (status, "tools/bootstrap --all" in output, (build / "pack").exists()) == (1, True, False)


def test_the_pack_holds_all_that_it_needs(tmp_path, tmp_path_factory):
    if not (BUILD / "tarn_gpu_tests").exists():
        pytest.skip("needs a build with nvcc")
    programs = tmp_path_factory.mktemp("programs")  # without CMake's cache, so that any architectures will do
    for name in ("tarn", "tarn_gpu_tests"):
        (programs / name).symlink_to(BUILD / name)
    assert gpu_check(programs, "--pack", tmp_path)[0] == 0
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 64 << 20
    _, output = gpu_check(tmp_path / "build", root=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert re.search("tarn: error: .*CUDA d", output)
    env = {"LD_LIBRARY_PATH": tmp_path / "build/lib"}
    listing = subprocess.run(["ldd", tmp_path / "build/tarn"], capture_output=True, text=True, env=env).stdout
    outside = {name for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", listing) if str(tmp_path) not in path}
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libresolv"}
