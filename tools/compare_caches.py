#!/usr/bin/env python3
"""Print what quantized caches cost in tarn and in llama.cpp: the mean KL divergence from each one's own f32 cache.

It needs the packages of tests/oracle/requirements.txt, and builds llama.cpp.
"""

import argparse
import re
import sys
from pathlib import Path

import gguf
import llama_cpp_source
import numpy as np
from measuring import SCRATCH, TARN, convert_with_peer, json_from, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 2048
CACHES = (("q8", "q8"), ("q8", "q4"), ("q4", "q4"))
OUTLIER = 50


def with_outliers(model: Path) -> Path:
    """A copy whose keys have a large bias, as Qwen2's do, in the two channels of each head that turn the slowest."""
    info, path = json_from(TARN, "info", "-m", model, "--json"), model.with_stem(f"{model.stem}-outliers")
    reader, writer = gguf.GGUFReader(model), gguf.GGUFWriter(path, "llama")
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), field.types[0], field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    bias = np.zeros((info["kv_heads"], info["head_size"]), np.float32)
    bias[:, -2:] = OUTLIER
    for layer in range(info["layers"]):
        writer.add_tensor(f"blk.{layer}.attn_k.bias", bias.ravel())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tarn_divergence(model: Path, windows: list[list[int]], keys: str, values: str) -> float:
    """Over the second half of each window, which is all that llama-perplexity scores."""

    def total(ids: list[int]) -> float:
        flags = ("--ids", ",".join(map(str, ids)), "-ctk", keys, "-ctv", values, "--against-kv", "f32", "--json")
        return float(json_from(TARN, "score", "-m", model, *flags)["mean_kl"]) * (len(ids) - 1)

    return sum(total(ids) - total(ids[: WINDOW // 2 + 1]) for ids in windows) / (len(windows) * (WINDOW // 2 - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("-w", "--windows", type=int, default=2)
    args = parser.parse_args()
    perplexity, logits = llama_cpp_source.build("llama-perplexity"), SCRATCH / "logits"
    plain = SCRATCH / "smollm2-f32.gguf"
    convert_with_peer(MODEL, "f32", plain)  # so that the cache is all that rounds
    ids = json_from(TARN, "tokenize", "-m", plain, "-f", args.text, "--json")["ids"]
    windows = [ids[start : start + WINDOW] for start in range(0, args.windows * WINDOW, WINDOW)]
    if not windows or len(windows[-1]) < WINDOW:
        sys.exit(f"{args.text} has {len(ids) // WINDOW} whole windows; ask for at least one, and no more than that")
    print("| model | keys | values | tarn | llama.cpp |\n" + "| --- " * 5 + "|")
    for name, model in (("as it is", plain), ("with outliers", with_outliers(plain))):
        peer = (perplexity, "-m", model, "-f", args.text, "-c", WINDOW, "--chunks", args.windows)
        run(*peer, "--kl-divergence-base", logits, "-ctk", "f32", "-ctv", "f32", "-fa", "off")
        for keys, values in CACHES:
            cache = ("-ctk", f"{keys}_0", "-ctv", f"{values}_0", "-fa", "on")
            result = run(*peer, "--kl-divergence-base", logits, "--kl-divergence", *cache)
            theirs = float(re.findall(r"Mean +KLD: *(\S+)", result.stdout + result.stderr)[0])
            ours = tarn_divergence(model, windows, keys, values)
            print(f"| {name} | {keys} | {values} | {ours:.3g} | {theirs:.3g} |", flush=True)


if __name__ == "__main__":
    main()
