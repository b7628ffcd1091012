"""What the measuring scripts share: where things are, running a program, and synthetic models."""

import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import llama_cpp_source

TOOLS = Path(__file__).resolve().parent
TARN = TOOLS.parent / "build" / "tarn"
SCRATCH = llama_cpp_source.HOME

# tarn asks for huge pages itself. In a virtual machine, the peers lose much without them.
PEER_ENVIRONMENT = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def run(*command: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=env)
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed: {result.stderr.strip()[-500:]}")
    return result


def json_from(*command: object, env: dict[str, str] | None = None) -> Any:
    return json.loads(run(*command, env=env).stdout)


def logged_by_peer(pattern: str, *command: object) -> str:
    """The last match in its log. llama.cpp does not wait for its logging thread, so now and then a line is lost."""
    for _ in range(3):
        result = run(*command, env=PEER_ENVIRONMENT)
        if found := re.findall(pattern, result.stdout + result.stderr, re.MULTILINE):
            return str(found[-1])
    sys.exit(f"{command[0]} printed no result: {result.stderr.strip()[-500:]}")


def synthetic_model(mix: str, shape: str = "llama-1b") -> Path:
    path = SCRATCH / f"{shape}-{mix}.gguf"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        run(sys.executable, TOOLS / "synth_gguf.py", shape, mix, partial)
        partial.rename(path)
    return path


def converted_model(repository: str, mix: str) -> Path:
    """A real model from the Hugging Face Hub, as a GGUF that the peers can read too."""
    path = SCRATCH / f"{repository.rpartition('/')[2]}-{mix}.gguf"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        run(TARN, "convert", "-m", repository, "--weights", mix, "-o", path)
    return path


def convert_with_peer(repository: str, outtype: str, path: Path) -> None:
    """A model from the Hugging Face Hub, through llama.cpp's converter."""
    folder = json_from(TARN, "info", "-m", repository, "--json")["path"]
    converter = llama_cpp_source.fetch() / "convert_hf_to_gguf.py"
    run(sys.executable, converter, folder, "--outtype", outtype, "--outfile", path)


def median_and_range(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
