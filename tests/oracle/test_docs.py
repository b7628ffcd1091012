"""Each command in the documentation and in the help, as written. model.gguf is a tiny model."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import huggingface_hub.constants
import pytest
from batches import write_lines
from driver import BUILD, ROOT, TARN, commands, tarn
from scripted import write_adapter, write_model
from serving import serving
from synth_gguf import SHAPES

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
LEFT_OUT = {
    r"bootstrap --(test|all)|cmake --preset|\.ci/run": "CI itself runs it",
    r"compare_speed|--seconds 600|\.ci/full|synthetic\.gguf|check_memory|TARN_MUTATIONS": "it takes too long",
    r"--device cuda|gpu-check": "it needs a GPU; tests/cli runs its like on the stand-in",
    r"aider|codex|lm_eval|claude": "it installs or runs another project's client",
    r"sbatch": "test_slurm.py runs it",
    r"owner/repo": "that name stands for any; tests/cli runs it on a stand-in hub",
}


def scripts():
    for page in PAGES:
        for block in re.finditer(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S):
            yield pytest.param(block[1], id=f"{page.name}:{block.string.count(chr(10), 0, block.start()) + 1}")
    for command in commands():
        yield pytest.param(tarn(command, "--help").stdout.decode().partition("Examples:\n")[2], id=command)


@pytest.fixture
def folder(tmp_path):
    """With the files that the commands speak of."""
    # Random weights seldom end an answer, so the context is what bounds it.
    write_model(tmp_path / "model.gguf", shape=replace(SHAPES["micro-llama"], context=8192), mix="q4_0")
    for name in ("tools", "alloc"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    for name in ("notes.txt", "prompts.txt"):
        (tmp_path / name).write_text("The soup was cold.\nThe room was warm.\n")
    (tmp_path / "tickets.csv").write_text("subject,body\nRefund,I was charged twice.\n")
    (tmp_path / "schema.json").write_text('{"enum": ["yes", "no"]}')
    (tmp_path / "messages.json").write_text(json.dumps([{"role": "user", "content": "Hello"}]))
    for name in ("in.jsonl", "requests.jsonl"):
        write_lines(tmp_path / name, [{"prompt": f"Question {i}", "max_tokens": 4} for i in range(4)])
    for name in ("my-adapter", "law", "verse.gguf"):
        write_adapter(tmp_path / name, "micro-llama")
    return tmp_path


def with_servers_started(lines, servers, env):
    """A server runs beside the other lines, on a free port in place of the one that they name."""
    port = 8080
    for line in lines:
        if found := re.match(r" *(?:build/)?tarn serve (.*?)(?: &)?(?: +#.*)?$", line):
            port = servers.enter_context(serving(TARN, *shlex.split(found[1]), "--port", 0, env=env)).port
        elif re.match(r" *(?:build/)?tarn ab (?!.* -r )", line):
            yield line.replace("tarn ab", "tarn ab -r 1")  # or it would sample for a minute
        else:
            yield line.replace(":8080", f":{port}")


@pytest.mark.parametrize("script", list(scripts()))
def test_as_written(script, folder, request, monkeypatch):
    lines = script.replace("\\\n", "").splitlines()
    kept = [line for line in lines if line.strip() and not re.search("|".join(LEFT_OUT), line)]
    if not kept:
        pytest.skip(next(reason for pattern, reason in LEFT_OUT.items() if re.search(pattern, script)))
    if "HuggingFaceTB/" in script:
        request.getfixturevalue("real_model")
    if script.lstrip().startswith("tarn merge"):
        kept.insert(0, "tarn batch -m model.gguf -i in.jsonl -o out-0.jsonl")
    cache = {"HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}
    env = os.environ | cache | {"PATH": f"{BUILD}:{sys.prefix}/bin:{os.environ['PATH']}", "HOME": str(folder)}
    monkeypatch.chdir(folder)
    with contextlib.ExitStack() as servers:
        command = ["bash", "-euo", "pipefail", "-c", "\n".join(with_servers_started(kept, servers, env))]
        result = subprocess.run(command, env=env, input=b"Hello\n", capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr


def test_the_tests_and_tools_that_a_page_names_exist():
    paths = [path for page in PAGES for path in re.findall(r"`((?:tests|tools)/[\w./-]+)", page.read_text())]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", page.read_text())  # code such as `f[i](x)` is no link
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], page.name
