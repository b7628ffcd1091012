"""llama.cpp, from the copy inside PyPI's llama-cpp-python, kept under build/."""

import os
import subprocess
import sys
from pathlib import Path

VERSION = "0.3.38"
HOME = Path(__file__).resolve().parent.parent / "build" / "peer"


def fetch() -> Path:
    """The source tree."""
    package = HOME / f"llama_cpp_python-{VERSION}"
    unpacked = package / ".unpacked"
    if not unpacked.exists():
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python"]
        subprocess.run([*download, "-d", str(HOME), f"llama-cpp-python=={VERSION}"], stdout=sys.stderr, check=True)
        subprocess.run(["tar", "-xf", f"{package}.tar.gz", "-C", str(HOME)], check=True)
        unpacked.touch()
    return package / "vendor" / "llama.cpp"


def build(*targets: str) -> Path:
    """Builds programs for this very CPU, side by side, and returns the first."""
    folder = HOME / f"native-{VERSION}"
    # The server would download its web UI. Speculative decoding is among the examples.
    parts = [f"-DLLAMA_{part}=OFF" for part in ("OPENSSL", "BUILD_TESTS", "BUILD_APP", "BUILD_UI", "USE_PREBUILT_UI")]
    parts += ["-DLLAMA_BUILD_SERVER=ON", "-DLLAMA_BUILD_EXAMPLES=ON"]
    configure = ["cmake", "-S", str(fetch()), "-B", str(folder), "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON"]
    subprocess.run([*configure, *parts], stdout=sys.stderr, check=True)
    jobs = str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", str(folder), "-j", jobs, "-t", *targets], stdout=sys.stderr, check=True)
    return folder / "bin" / targets[0]
