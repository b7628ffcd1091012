"""Help, the manual, completion, and what is installed."""

import gzip
import re
import shutil
import subprocess

import pytest
from driver import BUILD, TARN, commands, error_of, tarn


def need(program):
    if shutil.which(program) is None:
        pytest.skip(f"needs {program}")


def test_each_help_has_an_example_and_the_manual_has_each_flag():
    manual = tarn("manual").stdout.decode().replace("\\-", "-")
    for command in commands():
        text = tarn(command, "--help").stdout.decode()
        assert f"tarn {command}" in text.partition("\nExamples:\n")[2]
        section = manual.partition(f".SS {command}\n")[2].partition("\n.S")[0]
        flags = re.findall(r"^  (?:-\w+, )*(--[\w-]+)", text, re.M)
        assert "--help" in flags
        assert set(flags) <= set(re.findall(r"--[\w-]+", section))
    assert tarn("help", "run").stdout == tarn("run", "-h").stdout
    assert b"\n  -np, --parallel N " in tarn("help", "run").stdout


def test_the_manual_is_sound_roff():
    need("man")
    result = subprocess.run(["man", "--warnings", "-l", "-"], input=tarn("manual").stdout, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"EXIT STATUS" in result.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("c", "chat convert completion"),
        ("run --the", ""),
        ("run --th", "--think --threads"),
        ("bench -ctk q4", "q4 q4_0"),
        ("run --think o", "on off"),
        ("-q models f", "fetch"),
        ("merge -o all ''", ""),
        ("chat -m -", ""),
        ("chat ''", ""),
        ("run model.gguf -sys", "-sys -sysf"),
    ],
)
def test_bash_completes(typed, offered):
    script = f'source <("$0" completion bash); COMP_WORDS=(tarn {typed}) COMP_CWORD={len(typed.split())}'
    assert (
        tarn("-c", script + '; _tarn; echo "${COMPREPLY[@]}"', TARN, program="bash").stdout.decode() == offered + "\n"
    )


def test_zsh_completes(tmp_path):
    need("zsh")
    (tmp_path / "_tarn").write_bytes(tarn("completion", "zsh").stdout)
    (tmp_path / "only.gguf").touch()
    script = r"""
        cd $1; zmodload zsh/zpty; zpty shell zsh -f -i
        zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D'
        zpty -w shell 'tarn() { echo "got $* end" | tr a-z A-Z }'
        zpty -w shell $'tarn ben\t--ubatch\t8 --graphs piec\t-m onl\t'
        zpty -r shell line '*GOT*END'; print -r $line
        zpty -w shell $'tarn run onl\twhy not -sysf onl\t'
        zpty -r shell line '*GOT*END'; print -r $line; zpty -d shell"""
    result = tarn("-fc", script, "zsh", tmp_path, program="zsh", timeout=60)
    assert b"GOT BENCH --UBATCH-SIZE 8 --GRAPHS PIECEWISE -M ONLY.GGUF END" in result.stdout
    assert b"GOT RUN ONLY.GGUF WHY NOT -SYSF ONLY.GGUF END" in result.stdout
    assert "bash, zsh" in error_of(tarn("completion", "fish"), status=2)


def test_an_installation(tmp_path):
    assert tarn("--install", BUILD, "--prefix", tmp_path, program="cmake").returncode == 0
    assert re.fullmatch(rb"tarn \d+\.\d+\.\d+\n", tarn("--version", program=tmp_path / "bin/tarn").stdout)
    assert gzip.decompress((tmp_path / "share/man/man1/tarn.1.gz").read_bytes()) == tarn("manual").stdout
    assert (tmp_path / "share/bash-completion/completions/tarn").read_bytes() == tarn("completion", "bash").stdout
    assert (tmp_path / "include/tarn_allocator.h").exists()
