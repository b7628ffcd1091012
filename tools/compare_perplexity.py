#!/usr/bin/env python3
"""Print the perplexity of tarn and of llama.cpp on a real model that llama.cpp's own tools convert and quantize.

llama.cpp also runs each file widened to F32, which leaves out the error of its 8-bit activations.
The start of the text is scored, and its end makes the importance matrix. The files are kept under build/, and used
again. It needs the packages of tests/oracle/requirements.txt, and builds llama.cpp.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import llama_cpp_source
from measuring import SCRATCH, TARN, convert_with_peer, json_from, logged_by_peer, run

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # its vocabulary has no BOS for llama.cpp to put at each window's start
WINDOW = 512
WINDOWS = 8
CALIBRATION_BYTES = 30000


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem(f"{path.stem}-partial")
        write(partial)
        partial.rename(path)
    return path


def quantized(programs: Path, wide: Path, text: Path, mix: str) -> Path:
    folder = SCRATCH / f"{wide.stem}-{text.stem}"

    def calibrate(path: Path) -> None:
        calibration = folder / "calibration.txt"
        calibration.write_bytes(text.read_bytes()[-CALIBRATION_BYTES:].partition(b"\n")[2])
        run(programs / "llama-imatrix", "-m", wide, "-f", calibration, "-c", WINDOW, "--chunks", WINDOWS, "-o", path)

    quantize = (programs / "llama-quantize", "--imatrix", kept(folder / "imatrix.gguf", calibrate), wide)
    return kept(folder / f"{mix}.gguf", lambda path: run(*quantize, path, mix))


def tarn_perplexity(model: Path, ids: list[int]) -> float:
    """Over the second half of each window, which is all that llama-perplexity scores."""
    logprobs = []
    for start in range(0, WINDOWS * WINDOW, WINDOW):
        window = ",".join(map(str, ids[start : start + WINDOW]))
        logprobs += json_from(TARN, "score", "-m", model, "--ids", window, "--json")["logprobs"][WINDOW // 2 :]
    return math.exp(-fmean(logprobs))


def peer_perplexity(program: Path, model: Path, text: Path) -> float:
    command = (program, "-m", model, "-f", text, "-c", WINDOW, "--chunks", WINDOWS)
    return float(logged_by_peer(r"Final estimate: PPL = (\S+)", *command))


def widened_perplexity(program: Path, model: Path, text: Path) -> float:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        widened = Path(folder) / "f32.gguf"
        run(program.with_name("llama-quantize"), "--allow-requantize", "--pure", model, widened, "F32")
        return peer_perplexity(program, widened, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("mixes", nargs="*", default=["IQ2_XS", "IQ3_M", "Q4_K_M"], help="as llama-quantize names them")
    args = parser.parse_args()
    perplexity = llama_cpp_source.build("llama-perplexity", "llama-imatrix", "llama-quantize")
    wide = kept(SCRATCH / f"{MODEL.rpartition('/')[2]}-f16.gguf", lambda path: convert_with_peer(MODEL, "f16", path))
    ids = json_from(TARN, "tokenize", "-m", wide, "-f", args.text, "--json")["ids"]
    if len(ids) < 3 * WINDOWS * WINDOW:
        sys.exit(f"{args.text} has {len(ids)} tokens; give a text of at least {3 * WINDOWS * WINDOW}")
    print("| file | size | tarn | llama.cpp | difference | llama.cpp in F32 | difference |\n" + "| --- " * 7 + "|")
    for mix in args.mixes:
        model = quantized(perplexity.parent, wide, args.text, mix)
        ours = tarn_perplexity(model, ids)
        theirs = (measure(perplexity, model, args.text) for measure in (peer_perplexity, widened_perplexity))
        cells = " | ".join(f"{each:.3f} | {ours / each - 1:+.2%}" for each in theirs)
        print(f"| {mix} | {model.stat().st_size / 2**20:.0f} MiB | {ours:.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
