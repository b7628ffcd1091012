"""Drives the built binary as a user would."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TARN_BUILD", ROOT / "build")).resolve()
TARN = BUILD / "tarn"
ON_STAND_IN = BUILD / "tarn_on_stand_in"
EXAMPLE = f"plugin:{BUILD}/tests/example_plugin.so"
ODD = f"plugin:{BUILD}/tests/odd_plugin.so"


def tarn(*arguments, stdin=b"", env=None, timeout=600, program=TARN):
    command = [program, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | (env or {}), timeout=timeout)


def limited(address_space, *arguments, **options):
    """The sanitizers need more than any such limit allows."""
    return tarn(f"--as={address_space}", TARN, *arguments, program="prlimit", **options)


def tarn_json(*arguments, **options):
    result = tarn(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def error_of(result, status=1):
    """The one line that a failure prints."""
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout, len(lines)) == (status, b"", 1), result.stderr
    assert lines[0].startswith("tarn: error: ")
    return lines[0]


def commands():
    listing = tarn("--help").stdout.decode().partition("Commands:\n")[2].partition("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def built_in_allocators():
    return [
        name for name, entry in tarn_json("info")["allocators"].items() if entry["built_in"] and name != "cuda-pool"
    ]


def kernel_barriers():
    """FILE:LINE of each one in the CUDA kernels."""
    files = sorted((ROOT / "ops/cuda/kernels").iterdir())
    lines = [
        (file.name, number, line) for file in files for number, line in enumerate(file.read_text().splitlines(), 1)
    ]
    return [f"{name}:{number}" for name, number, line in lines if "__syncthreads()" in line]


def commas(ids):
    return ",".join(map(str, ids))


def score(model, ids, *flags):
    return tarn_json("score", "-m", model, "--ids", commas(ids), *flags)


def resident_bytes(model, *flags):
    """The bytes of weights that `run` holds in memory. It prints them rounded, so this returns the exact figure of
    `info`, having checked that the two agree."""
    estimate = tarn_json("info", "-m", model, *flags)["memory"]["weights_bytes"]
    result = tarn("run", "-m", model, "--raw", "-p", "1", "-n", 1, "--stats", *flags)
    number, unit = re.search(r"memory: weights ([\d.]+) (\w+),", result.stderr.decode()).groups()
    assert abs(estimate / {"B": 1, "KiB": 2**10, "MiB": 2**20}[unit] - float(number)) <= 0.0501, result.stderr
    return estimate


def tokenize(model, text, *flags, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return tarn_json("tokenize", "-m", model, *flags, stdin=data, **options)["ids"]


def mean_difference(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True)) / len(a)
