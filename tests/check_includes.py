#!/usr/bin/env python3
"""Check the layout: includes point one way, folders stay small, and each kind of knowledge stays in its place."""

import math
import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A folder may include itself and the lines above its own. Those on one line may not include each other.
LAYERS = [
    ["core"],
    ["core/os", "core/hash"],
    ["alloc"],
    ["alloc/policies", "alloc/adaptors", "alloc/trace", "alloc/cuda"],
    ["alloc/plugins"],
    ["alloc/memory"],
    ["ops", "ops/simd"],
    ["ops/quant"],
    ["ops/cpu/kernels"],
    ["ops/cpu"],
    ["ops/cuda"],
    ["models/text/jinja", "models/text/tokenizer"],
    ["models/text/chat"],
    ["models/grammar", "models/checkpoint"],
    ["models/grammar/json", "models/layers", "models/families/common"],
    ["models/grammar/schema", "models/families"],
    ["models/io/common"],
    ["models/io/gguf", "models/io/hf"],
    ["models/io"],
    ["models/hub", "models/runtime/cache", "models/tools"],
    ["models/runtime/speculative"],
    ["models/runtime"],
    ["models/labels"],
    ["models/service"],
    ["app/terminal/markdown"],
    ["app/api/common"],
    ["app/api/anthropic", "app/api/openai"],
    ["app/api", "app/http", "app/terminal"],
    ["app/cli", "app/table"],
    ["app/commands"],
    ["app/commands/batch/input", "app/commands/info"],
    ["app/commands/batch/output"],
    ["app/commands/batch", "app/commands/bench", "app/commands/chat", "app/commands/score", "app/commands/serve"],
    ["app/commands/ab/sample"],
    ["app/commands/ab/analysis"],
    ["app/commands/ab/report"],
    ["app/commands/ab/report/html"],
    ["app/commands/ab"],
    ["app"],
]
RANK = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
# The CUDA kernels and their launcher are one part of the back end.
RANK_ALIASES = {"ops/cuda/kernels": "ops/cuda"}

MAX_MODULES = 16  # a module is a header with its source; the Jinja interpreter is one library of its own
MAX_MODULES_IN = {"app": 4, "models/text/jinja": 18, "models/families": math.inf}  # a file for each family

STRING = r'"(?:\\.|[^"\\\n])*'
# What a file may contain only under the given folder.
CONFINED = [
    ("a flag's name", "app/", STRING + r"(?<![\w-])(?:--[a-z]{2}|-(?:c|f|m|n|np|p|t|ub)\b)"),
    (
        "output to a standard stream",
        "app/",
        r"\b(?:stdout|stderr|STD(?:OUT|ERR)_FILENO|std::c(?:out|err)|fmt::print)\b",
    ),
    ("nlohmann's ordered JSON, which OrderedJson replaces", "core/", r"nlohmann::ordered_json"),
    ("CLI11", "app/cli/", r"<CLI/"),
    (
        "a call that only Linux has",
        "core/os/",
        r'"/(?:proc|sys)/|<sys/(?:auxv|prctl)\.h>|<(?:link|malloc)\.h>'
        r"|\b(?:madvise|mincore|memfd_create|sched_getaffinity|prctl|getauxval|dlinfo|malloc_trim|ppoll)\(",
    ),
]


def folder_of(name):
    folder = name.rpartition("/")[0]
    return RANK_ALIASES.get(folder, folder)


def may_include(name, included):
    own, other = folder_of(name), folder_of(included)
    return own in RANK and other in RANK and (own == other or RANK[other] < RANK[own])


def faults_in(name, text):
    for bracket, included in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', text, re.M):
        if (bracket == '"' or (ROOT / included).exists()) and not may_include(name, included):
            yield f"{name} may not include {included}"
    for what, home, pattern in CONFINED:
        if not name.startswith(home) and (found := re.search(pattern, text)):
            yield f"{name} has {what}, which belongs in {home}: {found[0][-40:]}"


def faults():
    modules = defaultdict(set)
    for top in sorted({folder.split("/")[0] for folder in RANK}):
        for file in sorted(file for suffix in ("h", "cpp", "cu") for file in (ROOT / top).rglob(f"*.{suffix}")):
            name = file.relative_to(ROOT).as_posix()
            modules[name.rpartition("/")[0]].add(file.stem)
            yield from faults_in(name, file.read_text())
    for folder, names in modules.items():
        if len(names) > MAX_MODULES_IN.get(folder, MAX_MODULES):
            yield f"{folder} has {len(names)} modules; split it by job"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
