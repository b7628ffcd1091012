"""The speeds at which this machine's 8-bit multiply-adds, or its memory, would be used in full."""

import os
from pathlib import Path
from typing import Any

from contestants import Contestant, Setting, Speeds, Test
from measuring import SCRATCH, TARN, TOOLS, json_from, run

COMPILER_FLAGS = {
    "avx512": "-march=native",
    "avx512bw": "-mavx512bw",
    "avx-vnni": "-mavxvnni",
    "neon": "-march=armv8.2-a+dotprod",
}


def limits_of(machine: dict[str, float], info: dict[str, Any], test: Test) -> Speeds:
    macs, bandwidth = machine["int8_gmac_per_s"] * 1e9, machine["read_gb_per_s"] * 1e9
    heads_width = info["heads"] * info["head_size"]
    qkv = info["width"] * (heads_width + 2 * info["kv_heads"] * info["head_size"])
    # The last layer needs only Q, K and V of all but a prompt's last token.
    rest = info["width"] * (heads_width + 3 * info["ffn_width"]) + heads_width * test.prompt
    limits = {test.prefill_row(): macs / (info["layers"] * qkv + (info["layers"] - 1) * rest)}
    for sequences in test.sequences:
        read = info["memory"]["weights_bytes"] / sequences + info["memory"]["kv_bytes"]
        limits[test.decode_row(sequences)] = min(bandwidth / read, macs / info["parameters"])
    return limits


class Roofline(Contestant):
    """It takes its turn in each round like a program, since a shared machine's limits move."""

    name = "the limit"

    def __init__(self, threads: int, isa: str) -> None:
        self.program = SCRATCH / "roofline"
        run("g++", "-O2", COMPILER_FLAGS.get(isa, "-mavx2"), "-fopenmp", TOOLS / "roofline.cpp", "-o", self.program)
        self.environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        self.machine = json_from(self.program, env=self.environment)  # finds the quickest way to read
        self.infos: dict[tuple[Path, Test], dict[str, Any]] = {}

    def speeds(self, model: Path, test: Test, setting: Setting) -> Speeds:
        if (model, test) not in self.infos:
            context = test.prompt + test.generation
            self.infos[model, test] = json_from(TARN, "info", "-m", model, "-c", context, "--json")
        info = self.infos[model, test]
        if test.kind == "start" or info["architecture"] not in ("llama", "qwen3"):
            return {}  # the counts hold only for layers that are all alike
        machine = json_from(self.program, self.machine["streams"], self.machine["prefetch"], env=self.environment)
        return limits_of(machine, info, test)
