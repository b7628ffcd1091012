"""The tests of compare_speed.py, in groups, with the ratios that tarn aims for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from contestants import IkLlamaCpp, LlamaCpp, Test

LLAMA, IK = LlamaCpp.name, IkLlamaCpp.name
OVER_BASELINE = 1.0  # for any row that has no other
OVER_LLAMA = 1.1


@dataclass(frozen=True)
class Case:
    shape: str
    mix: str
    test: Test
    targets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by row, and then by peer
    peers: tuple[str, ...] = (LLAMA, IK)

    def target(self, row: str, peer: str) -> float | None:
        return self.targets.get(row, {}).get(peer, OVER_LLAMA if peer == LLAMA else None)


PREFILL, DECODE = Test("prefill", prompt=512), Test("decode", generation=64)
DEPTH = Test("both", prompt=4096, generation=64)
BATCH = Test("decode", generation=32, sequences=(16,))

# The time of a step of this many tokens, over one's. Without VNNI the multiply-adds bound it, and so the target.
STEPS = Test("decode", generation=16, sequences=(1, 2, 4, 8))
STEP_COSTS_WITH_VNNI = {2: 1.1, 4: 1.25, 8: 1.7}
STEP_COST_OVER_LIMIT = 1.5
VNNI_ISAS = ("avx-vnni", "avx512")

CACHE_MODEL = ("qwen3-0.6b", "q4_k_m")
Q4_CACHE, Q4_CACHE_OVER_DEFAULT = Test("shared", prompt=4096, generation=64), 1.15
SHARED_PREFIX, SHARED_PREFIX_OVER_BASELINE = Test("shared", prompt=4096, generation=16, sequences=(16,)), 2.0

DRAFTED_MODEL = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "q4_k_m")
DRAFT_MODEL = ("HuggingFaceTB/SmolLM2-135M-Instruct", "q8_0")

MAIN_MIXES = ("q4_0", "q4_k_m")
FAMILIES = ("qwen3.5-0.8b", "gemma3-270m", "gemma4-e2b", "moe-2b")
OTHER_TYPES = ("q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4", "f16", "f32")
CODEBOOK_TYPES = ("iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_s", "iq1_m")
CODEBOOK_TARGETS = {"prefill 128": {LLAMA: 1.5}, "decode": {LLAMA: 1.0}}


def both_phases(shape: str, mix: str, prompt: int, generation: int, *peers: str) -> list[Case]:
    tests = (Test("prefill", prompt=prompt), Test("decode", generation=generation))
    return [Case(shape, mix, test, peers=peers) for test in tests]


# Some groups leave out ik_llama.cpp, to save time.
CASES = {
    "prefill": [Case("llama-1b", mix, PREFILL, {PREFILL.prefill_row(): {LLAMA: 3.3, IK: 2.1}}) for mix in MAIN_MIXES],
    "decode": [Case("llama-1b", mix, DECODE, {DECODE.decode_row(): {LLAMA: 1.35, IK: 1.2}}) for mix in MAIN_MIXES],
    "batch": [Case("llama-1b", "q4_k_m", BATCH, {BATCH.decode_row(16): {LLAMA: 3.2}})],
    "depth": [
        Case(
            *CACHE_MODEL, DEPTH, {DEPTH.prefill_row(): {LLAMA: 4.0, IK: 2.4}, DEPTH.decode_row(): {LLAMA: 2.4, IK: 1.8}}
        )
    ],
    "bf16": both_phases("llama-1b", "bf16", 128, 16, LLAMA),
    "q8_0": both_phases("llama-1b", "q8_0", 512, 64, LLAMA, IK),
    "start": [Case("llama-1b", "q4_k_m", Test("start", prompt=16))],
    "shapes": [
        *both_phases("smollm2-135m", "q4_k_m", 512, 64, LLAMA, IK),
        *both_phases("llama-8b", "q4_k_m", 64, 8, LLAMA, IK),
    ],
    "families": [case for shape in FAMILIES for case in both_phases(shape, "q4_k_m", 512, 64, LLAMA)],
    "types": [case for mix in OTHER_TYPES for case in both_phases("llama-1b", mix, 128, 16, LLAMA)],
    "codebooks": [
        replace(case, targets=CODEBOOK_TARGETS)
        for mix in CODEBOOK_TYPES
        for case in both_phases("llama-1b", mix, 128, 16, LLAMA)
    ],
}

MEMORY_MODELS = [
    *(("llama-1b", mix) for mix in (*MAIN_MIXES, "q8_0", *CODEBOOK_TYPES)),
    *((shape, "q4_k_m") for shape in ("qwen3-0.6b", "smollm2-135m", "llama-8b", *FAMILIES)),
]
