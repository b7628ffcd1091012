#!/usr/bin/env python3
"""Check that `tarn info` foretells the peak RSS, and that RSS stays flat in a long chat and a long batch."""

import argparse
import json
import random
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import SCRATCH, TARN, json_from, synthetic_model

MIB = 2**20
# A shape, its weights, the context, the sequences at once, and other flags.
ESTIMATES = [
    ("smollm2-135m", "q8_0", 2048, 1, "--kv f16"),
    ("smollm2-135m", "q4_k_m", 128, 1, "--allocator malloc"),
    ("smollm2-135m", "q4_k_m", 512, 4, ""),
    ("qwen3-0.6b", "q4_k_m", 1024, 1, "--allocator caching"),
    ("gemma3-270m", "q4_k_m", 2048, 2, "--kv q4 --allocator bfc"),
    ("qwen3.5-0.8b", "q4_k_m", 256, 1, "--no-prefix-cache"),
    ("llama-1b", "q4_0", 768, 1, ""),
]
ALLOCATORS = ["malloc", "arena", "caching", "bfc"]
TURNS, REQUESTS = 2000, 50000
Row = tuple[str, bool]


def peak_of_full_contexts(flags: tuple[object, ...], context: int, parallel: int) -> int:
    """Each prompt nearly fills the context. The first tokens differ, so that they share no block."""
    prompts = [f"{i}" * (context - (16 if parallel == 1 else 64)) for i in range(parallel)]
    (SCRATCH / "prompts.txt").write_text("\n".join(prompts))
    files = ("-i", SCRATCH / "prompts.txt", "-o", SCRATCH / "answers.jsonl", "--overwrite")
    return int(json_from(TARN, "batch", *flags, *files, "--raw", "--ignore-eos", "--json")["peak_rss_bytes"])


def estimates() -> Iterator[Row]:
    yield "| model | flags | estimate | peak RSS | error |\n" + "| --- " * 5 + "|", True
    for shape, mix, context, parallel, others in ESTIMATES:
        settings = f"-c {context} -np {parallel} {others}".strip()
        flags = ("-m", synthetic_model(mix, shape), *settings.split())
        estimate = json_from(TARN, "info", *flags, "--json")["memory"]["total_bytes"]
        peak = peak_of_full_contexts(flags, context, parallel)
        sizes = f"{estimate / MIB:.0f} MiB | {peak / MIB:.0f} MiB | {estimate / peak - 1:+.1%}"
        yield f"| {shape}-{mix} | `{settings}` | {sizes} |", abs(estimate / peak - 1) <= 0.05


def sizes_during(arguments: list[str], lines: Iterator[str], count: int, at_once: int) -> list[int]:
    """The RSS each time that a group of lines has been answered, with a line each."""
    model = ["-m", str(synthetic_model("q4_0", "micro-llama")), "-q", "-t", "1", "-c", "512"]
    sizes = []
    with subprocess.Popen([TARN, *arguments, *model], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tarn:
        assert tarn.stdin is not None
        assert tarn.stdout is not None
        for _ in range(count // at_once):
            tarn.stdin.write("".join(next(lines) + "\n" for _ in range(at_once)).encode())
            tarn.stdin.flush()
            if not all(tarn.stdout.readline() for _ in range(at_once)):
                sys.exit("tarn ended early")
            status = Path(f"/proc/{tarn.pid}/status").read_text()
            sizes.append(1024 * int(re.findall(r"VmRSS:\s+(\d+)", status)[0]))
    return sizes


def texts() -> Iterator[str]:
    rng = random.Random(1)
    while True:
        yield str(rng.getrandbits(rng.randrange(8, 120)))


def soaks() -> Iterator[Row]:
    """A chat has to keep its transcript, and a batch the hash of each id, so that much growth is allowed."""
    yield "| allocator | job | RSS after a tenth | at the end | growth for each |\n" + "| --- " * 5 + "|", True
    # The schema keeps an answer to one line.
    chat = ["chat", "-n", "8", "-s", "1", "-j", '{"type": "integer"}']
    batch = ["batch", "-i", "-", "-o", "-", "-n", "2", "--raw"]
    requests = (json.dumps({"prompt": text}) for text in texts())
    for allocator in ALLOCATORS:
        for job, lines, count, at_once, allowed in (
            (chat, texts(), TURNS, 1, 2048),
            (batch, requests, REQUESTS, 50, 64),
        ):
            sizes = sizes_during([*job, "--allocator", allocator], lines, count, at_once)
            tenth = len(sizes) // 10
            early, late = max(sizes[:tenth]), max(sizes[-tenth:])
            each = (late - early) / (0.9 * count)
            name = f"{count:,} {'turns' if job is chat else 'requests'}"
            yield (
                f"| {allocator} | {name} | {early / MIB:.1f} MiB | {late / MIB:.1f} MiB | {each:.0f} B |",
                each <= allowed,
            )


def main() -> None:
    checks: dict[str, Callable[[], Iterator[Row]]] = {"estimate": estimates, "soak": soaks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    all_hold = True
    for row, holds in checks[parser.parse_args().check]():
        print(row if holds else f"{row} FAILED", flush=True)
        all_hold &= holds
    sys.exit(0 if all_hold else 1)


if __name__ == "__main__":
    main()
