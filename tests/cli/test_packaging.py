"""Help, the manual, completion, and what is installed."""

import gzip
import re
import shutil
import subprocess

import pytest
from driver import BUILD, ROOT, TARN, commands, error_of, tarn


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


def packages_asked_for(folder, *options, **env):
    result = tarn("-S", ROOT, "-B", folder, "-DTARN_TESTS=OFF", *options, program=shutil.which("cmake"), env=env)
    assert (result.returncode, result.stderr.count(b"CMake Error at")) == (1, 1), result.stderr
    return set(re.search(r"apt-get install (.*)", result.stderr.decode())[1].split())


@pytest.mark.large
def test_the_build_names_all_missing_packages_at_once(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CLI11", "CURL")]
    asked = packages_asked_for(tmp_path, *hidden, PKG_CONFIG_LIBDIR=str(tmp_path), PKG_CONFIG_PATH="")
    by_pkg_config = {"libpcre2-dev", "libedit-dev", "libmd4c-dev", "libxxhash-dev", "libutf8proc-dev"}
    assert asked == {"libcli11-dev", "libcurl4-openssl-dev"} | by_pkg_config


@pytest.mark.parametrize("compiler", ["", "x86_64-linux-gnu-g++ -pthread"], ids=["by hand", "as pip sets it"])
def test_without_a_compiler_it_names_the_documented_packages(tmp_path, compiler):
    rows = (ROOT / "third_party/README.md").read_text().splitlines()
    needed = [
        row.split("|")[2]
        for row in rows
        if "`" in row and row.startswith("|") and not re.search("Optional|Tests only", row)
    ]
    assert packages_asked_for(tmp_path, PATH="", CXX=compiler) == {
        "pkg-config",
        *re.findall(r"`(.*?)`", "".join(needed)),
    }
