"""What tools/release has built, as a user gets it, in minimal systems with no compiler. It needs root."""

import json
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import pytest
import terminal
from driver import BUILD, ROOT
from minimal_root import Root
from serving import serving

DIST = BUILD / "release/dist"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
OTHER_RELEASE = "trixie"
# The manylinux policy leaves these to the system.
FROM_THE_SYSTEM = {"libc", "libm", "libresolv", "libstdc++", "libgcc_s", "libz"}
INSTALL = {
    "tarball": "mkdir -p 'my apps' .local/bin; tar -xf /opt/*.tar.gz -C 'my apps'; ln -s ~/my*/*/bin/tarn .local/bin",
    "pipx": "pipx install /opt/*.whl",
    "uv": "/opt/uv tool install --offline /opt/*.whl",
}


def built(pattern):
    (file,) = DIST.glob(pattern)
    return file


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("root"), OTHER_RELEASE, "ca-certificates", "pipx")
    for file in (built("*.whl"), built("*.tar.gz"), shutil.which("uv")):
        shutil.copy(file, root.path / "opt")
    yield root
    shutil.rmtree(root.path)


@pytest.fixture(scope="module", params=INSTALL)
def user(request, root):
    user = root.add_user(request.param)
    user.run(INSTALL[request.param])
    return user


@pytest.fixture
def tiny(user, model):
    shutil.copyfile(model, user.home / "tiny.gguf")
    return "tiny.gguf"


def test_the_root_is_minimal(root):
    packages = root.add_user("curious").run("dpkg-query -W -f '${Package}\\n'")
    assert "libc6\n" in packages
    assert not re.findall(r"^(gcc|g\+\+|clang|locales)$|^lib(curl|edit|gomp|sentencepiece|mimalloc)", packages, re.M)


def test_the_path_has_the_program_itself_with_its_own_libraries(user):
    assert user.run('head -c 4 "$(command -v tarn)"') == "\x7fELF"
    loaded = re.findall(r"(lib[\w+]+)\S* => (.*)", user.run("LD_TRACE_LOADED_OBJECTS=1 tarn"))
    assert {name for name, path in loaded if "/lib/tarn/" not in path} == FROM_THE_SYSTEM
    assert user.run("tarn --version") == f"tarn {built('*.whl').name.split('-')[1]}\n"


def test_it_downloads_the_model_and_chats_on_a_terminal(user, monkeypatch):
    monkeypatch.setattr(terminal, "TARN", user.launcher("tarn"))
    with terminal.Terminal("chat", "-m", MODEL, "--temp", 0, "-n", 16) as chat:
        chat.expect(terminal.PROMPT)
        assert b"Paris" in chat.enter(QUESTION)
        chat.enter("Zoë 日本語\x7f!")  # Backspace takes a whole character, though no locale is set
        chat.enter("/save chat.json")
        chat.type("\x04")
        assert chat.wait() == 0
    assert "Zoë 日本!" in str(json.loads((user.home / "chat.json").read_text()))
    assert list(user.home.glob(".cache/huggingface/hub/*SmolLM2*/snapshots/*/model.safetensors"))


def test_it_picks_the_instruction_set_at_run_time(user, tiny):
    info = json.loads(user.run("tarn info --json"))
    if " avx2 " in user.run("cat /proc/cpuinfo"):
        assert "avx2" in info["isas"]
    assert info["isa"] == info["isas"][-1]
    assert len({user.run(f"tarn run -m {tiny} -p Hello -n 8 -s 1 --isa {isa} | od") for isa in info["isas"]}) == 1


def test_ab_restarts_it_with_the_bundled_allocators(user, tiny):
    names = ["arena", "mimalloc", "tcmalloc", "jemalloc"]
    report = json.loads(user.run(f"tarn ab -m {tiny} --allocator {','.join(names)} -r 1 -n 4 --json"))
    assert [(arm["name"], arm["same_output"]) for arm in report["arms"]] == [(name, True) for name in names]


def test_it_reads_another_encoding(user, tiny):
    (user.home / "in.csv").write_bytes("text\ncafé €\n".encode("windows-1252"))
    user.run(f"tarn batch -m {tiny} -i in.csv -o out.csv --encoding windows-1252 -p '{{text}}' --choices a,b")
    assert "café €" in (user.home / "out.csv").read_text()


def test_it_serves(user, tiny):
    with serving(user.launcher("tarn"), "-m", tiny) as server:
        body = json.dumps({"prompt": "Hello", "max_tokens": 1}).encode()
        with urllib.request.urlopen(f"http://127.0.0.1:{server.port}/v1/completions", body) as response:
            assert json.load(response)["usage"]["completion_tokens"] == 1


def test_the_systems_openssl_config_is_not_read(root, user):
    # As on a system in FIPS mode: the only provider is one that the bundled OpenSSL lacks.
    foreign = "openssl_conf = a\n[a]\nalg_section = b\n[b]\ndefault_properties = fips=yes\n"
    config = root.path / "etc/ssl/openssl.cnf"
    original = config.read_text()
    config.write_text(foreign)
    try:
        assert user.run(f"HF_HOME=$(mktemp -d) tarn tokenize -m {MODEL} -p Hello")
        named = f"OPENSSL_CONF=/etc/ssl/openssl.cnf HF_HOME=$(mktemp -d) tarn tokenize -m {MODEL} -p Hello"
        assert "tarn: error: " in user.run(f"! {named} 2>&1")
    finally:
        config.write_text(original)


def test_pip_names_the_packages_that_a_build_lacks(root):
    user = root.add_user("builder")
    shutil.copytree(ROOT, user.home / "tarn", ignore=shutil.ignore_patterns("build", ".*"))
    output = user.run("python3 -m venv env; ! env/bin/pip install ./tarn 2>&1")
    assert {"g++", "libcurl4-openssl-dev"} <= set(re.search("apt-get install (.*)", output)[1].split())


def test_the_bundled_libcurl_finds_each_systems_certificates(tmp_path, monkeypatch):
    subprocess.run(["tar", "-xf", built("*.tar.gz"), "-C", tmp_path, "--strip-components=1"], check=True)
    monkeypatch.setenv("TARN_BUILD", str(tmp_path / "bin"))
    subprocess.run([sys.executable, "-m", "pytest", "-q", ROOT / "tests/cli/test_certificates.py"], check=True)


def test_the_wheel_has_every_licence_and_cannot_be_uploaded():
    wheel = zipfile.Path(built("*-py3-none-manylinux_2_34_*.whl"))
    folders = {folder.name.rpartition(".")[2]: folder for folder in wheel.iterdir()}
    assert "Classifier: Private :: Do Not Upload" in (folders["dist-info"] / "METADATA").read_text()
    licences = folders["data"] / "data/share/doc/tarn/third-party"
    rows = re.findall(r"^\| \[(.*?)\].*?\|(.*?)\|", (licences / "README.md").read_text(), re.M)
    assert all((licences / f"{project}.txt").read_bytes() for project, _ in rows)
    listed = {name for _, files in rows for name in re.findall(r"`(.*?)`", files)}
    assert listed == {library.name for library in (folders["data"] / "data/lib/tarn").iterdir()}
    assert {"cli11", "nlohmann-json3", "spdlog", "boost1.74"} <= {project for project, _ in rows}
    assert "LESSER GENERAL PUBLIC" in (licences / "common-licenses/LGPL-2.1").read_text()


def test_the_deb_installs_and_chats_on_its_own_release(tmp_path):
    suite = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
    root = Root(tmp_path / "root", suite, built("*.deb"))
    assert "Paris" in root.add_user("deb").run(f"tarn chat -m {MODEL} --temp 0 -n 16", stdin=QUESTION)
    shutil.rmtree(root.path)
