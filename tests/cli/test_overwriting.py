"""No output replaces an input or another output, and a killed run leaves nothing for good."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from batches import write_lines
from driver import BUILD, TARN, error_of, tarn
from scripted import write_adapter
from serving import eventually, serving


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stat().st_size > 0}


@pytest.fixture
def files(synth, tmp_path, monkeypatch):
    """The working folder, with an input of each kind."""
    monkeypatch.chdir(tmp_path)
    for name in ("model", "draft", "split-00001-of-00002.gguf", "split-00002-of-00002.gguf"):
        shutil.copy(synth("micro-llama", "f32"), name)
    write_adapter(tmp_path / "adapter", "micro-llama")
    shutil.copy(BUILD / "tests/example_plugin.so", "plugin")
    write_lines(tmp_path / "requests", [{"prompt": "a"}])
    Path("folder").mkdir()
    texts = {"template": "{{ messages }}", "schema": "{}", "prompt": "{prompt}", "table.csv.answers": "{prompt}"}
    for name, text in (texts | dict.fromkeys(["folder/config.json", "folder/a.safetensors"], "{}")).items():
        Path(name).write_text(text)
    return tmp_path


BATCH = "batch -m model -i requests -n 1 --overwrite"
AB = "ab -m model -r 1 -n 1 --allocator malloc"
CLASHES = [
    (f"{AB} --lora adapter --csv OUT", "adapter"),
    (f"{AB} --lora adapter:0.5 --html OUT", "adapter"),
    (f"{AB},plugin:./plugin --html OUT", "plugin"),
    (f"{AB} -f prompt --csv OUT", "prompt"),
    (f"{AB} --html page --csv OUT", "page"),
    (f"{AB} --alloc-trace page --html OUT", "page"),
    ("ab -m folder --csv OUT", "folder/a.safetensors"),
    (f"{BATCH} -o OUT", "model"),
    (f"{BATCH} -md draft -o OUT", "draft"),
    (f"{BATCH} --lora adapter:2 -o OUT", "adapter"),
    (f"{BATCH} --lora folder -o OUT", "folder/config.json"),
    (f"{BATCH} --chat-template-file template -o OUT", "template"),
    (f"{BATCH} -j schema -o OUT", "schema"),
    (f"{BATCH} --allocator plugin:./plugin -o OUT", "plugin"),
    (f"{BATCH} --alloc-trace answers -o OUT", "answers"),
    (f"{BATCH} -f prompt -o OUT", "prompt"),
    (f"{BATCH} -f OUT -o table.csv", "table.csv.answers"),
    (f"{BATCH} -m split-00001-of-00002.gguf -o OUT", "split-00002-of-00002.gguf"),
    ("merge -i requests --overwrite prompt -o OUT", "requests"),
    ("convert -m folder --weights q8_0 --overwrite -o OUT", "folder/config.json"),
    ("chat -m model -n 1 -f prompt --session OUT", "prompt"),
    ("chat -m model -n 1 -p a --alloc-trace chat --session OUT", "chat"),
    ("chat -m model -n 1 -p a --session chat --alloc-trace OUT", "chat.tarn-kv"),
    ("serve --port 0 model --alloc-trace OUT", "model"),
]


@pytest.mark.parametrize(("command", "victim"), CLASHES)
@pytest.mark.slow
def test_an_output_is_refused_under_any_name(files, command, victim):
    Path("link").symlink_to(victim)
    names = [victim, f"folder/../{victim}", files / "link"]
    if Path(victim).exists():
        os.link(victim, "twin")
        names.append("twin")
    before = contents(files)
    for name in names:
        result = tarn(*(name if word == "OUT" else word for word in command.split()), "-q", timeout=60)
        assert result.returncode in (1, 2)
        assert "would be overwritten" in error_of(result, result.returncode)
        assert contents(files) == before


def test_a_chats_snapshot_does_not_replace_the_model(files):
    Path("saved.tarn-kv").symlink_to("model")
    before = Path("model").read_bytes()
    for flags, lines in ((["--session", "saved"], b"a\n"), ([], b"a\n/save saved\n")):
        assert b"the model itself" in tarn("chat", "-m", "model", "-n", 1, *flags, stdin=lines).stderr
        assert Path("model").read_bytes() == before


def test_devices_are_shared_and_a_models_folder_takes_other_files(files):
    assert tarn(*AB.split(), "--html", "/dev/null", "--csv", "/dev/null").returncode == 0
    Path("folder/notes.csv").write_text("older")
    assert "overwritten" not in error_of(tarn("ab", "-m", "folder", "--csv", "folder/notes.csv"))


def bytes_being_written(process, folder):
    with contextlib.suppress(FileNotFoundError):
        opened = [link for link in Path(f"/proc/{process.pid}/fd").iterdir() if folder in link.readlink().parents]
        return sum(link.stat().st_size for link in opened)


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_killed_run_leaves_nothing_for_good(synth, tmp_path, has_nameless_files):
    """Without /proc, a file cannot be given a name later, as on a file system without O_TMPFILE."""
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$0" "$@"']
    if not has_nameless_files and subprocess.run([*hidden, TARN, "--version"], capture_output=True).returncode != 0:
        pytest.skip("needs the right to make a mount namespace, and a program that runs without /proc")
    job = ["convert", "-m", synth("tiny-qwen3moe", "f32"), "--weights", "q4_k_m", "-t", "1", "-o", tmp_path / "out"]
    for stop, leftovers in ((subprocess.Popen.terminate, 0), (subprocess.Popen.kill, 0 if has_nameless_files else 1)):
        with subprocess.Popen([*([] if has_nameless_files else hidden), TARN, *job]) as process:
            while process.poll() is None and not bytes_being_written(process, tmp_path):
                pass
            stop(process)
        assert process.returncode in (130, -9)
        assert len(os.listdir(tmp_path)) == leftovers
    assert tarn("convert", "-m", synth("micro-llama", "f32"), *job[3:]).returncode == 0
    assert os.listdir(tmp_path) == ["out"]


def test_only_what_a_dead_tarn_left_is_removed(synth, tmp_path):
    def ended_process():
        with subprocess.Popen(["true"]) as process:
            return process.pid

    job = ("convert", "-m", synth("micro-llama", "f32"), "--weights", "q8_0", "--overwrite", "-o", tmp_path / "out")
    assert tarn(*job).returncode == 0
    whole = (tmp_path / "out").read_bytes()
    begun = whole[:-100]
    abandoned = {"out.tarn-0123abcd.tmp": begun} | {f"out.{ended_process()}.tmp": data for data in (begun, b"")}
    kept = {
        "out.tarn-89abcdef.tmp": begun,  # locked below
        f"out.{os.getpid()}.tmp": begun,
        f"out.{ended_process()}.tmp": b"my own notes",
        "out.20250101.tmp": whole,  # a user's copies
        "out.20250102.tmp": begun + b"of another model",
        f"other.{ended_process()}.tmp": begun,
        "out.tarn-my-notes.tmp": begun,
        "out.tmp": begun,
    }
    for name, data in (abandoned | kept).items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "out.tarn-00000000.tmp").symlink_to("out.tmp")
    with open(tmp_path / "out.tarn-89abcdef.tmp") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        result = tarn(*job)
    assert result.returncode == 0
    assert set(os.listdir(tmp_path)) == {"out", "out.tarn-00000000.tmp", *kept}


def test_a_server_removes_what_a_killed_one_left_in_its_cache(synth, tmp_path):
    stem = "0" * 32 + ".tarn-cache"
    old, recent = [tmp_path / f"{stem}.aB3xyz", tmp_path / f"{stem}.tarn-0123abcd.tmp"], tmp_path / f"{stem}.zzzzzz"
    for path in [*old, recent]:
        path.write_text("tarn")
    for path in old:
        os.utime(path, (0, 0))
    with serving(TARN, "-m", synth("micro-llama", "f32"), "--cache-dir", tmp_path) as server:
        server.post("/v1/completions", {"prompt": "7" * 200, "max_tokens": 1})
        eventually(lambda: not any(path.exists() for path in old))
    assert recent.exists()
