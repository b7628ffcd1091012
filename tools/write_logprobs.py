#!/usr/bin/env python3
"""Write llama.cpp's log-probabilities for tiny synthetic models to tests/data/logprobs.json.

With no arguments it computes every case of that file again. It builds llama.cpp.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import llama_cpp_source
from measuring import TOOLS, run

REFERENCE = TOOLS.parent / "tests" / "data" / "logprobs.json"


class Peer:
    def __init__(self, folder: Path) -> None:
        self.folder, self.scorer = folder, folder / "llama_logprobs"
        self.quantize = llama_cpp_source.build("llama-quantize")
        source, libraries = llama_cpp_source.fetch(), self.quantize.parent
        headers = (f"-I{source}/include", f"-I{source}/ggml/include")
        linking = (f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama")
        run("g++", "-std=c++20", *headers, TOOLS / "llama_logprobs.cpp", *linking, "-o", self.scorer)

    def case(self, shape: str, mix: str, seed: int, ids: list[int]) -> dict[str, Any]:
        """The weights are widened to F32 first, so that llama.cpp does not quantize its activations."""
        model, widened = self.folder / "model.gguf", self.folder / "f32.gguf"
        run(sys.executable, TOOLS / "synth_gguf.py", shape, mix, model, "--seed", seed)
        run(self.quantize, "--allow-requantize", "--pure", model, widened, "F32", 1)
        logprobs = [float(word) for word in run(self.scorer, widened, *ids).stdout.split()]
        sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
        return {"shape": shape, "mix": mix, "sha256": sha256, "logprobs": logprobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="SHAPE:MIX", help="of synth_gguf.py, to add or to replace")
    wanted = [name.partition(":")[::2] for name in parser.parse_args().cases]
    reference = json.loads(REFERENCE.read_text())
    seed, ids = reference["seed"], reference["ids"]
    cases = {(case["shape"], case["mix"]): case for case in reference["cases"]}
    with tempfile.TemporaryDirectory() as folder:
        peer = Peer(Path(folder))
        for shape, mix in wanted or list(cases):
            cases[shape, mix] = peer.case(shape, mix, seed, ids)
    lines = ",\n".join(json.dumps(case) for case in cases.values())
    REFERENCE.write_text(f'{{"seed": {seed},\n"ids": {json.dumps(ids)},\n"cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
