"""When the machine, and not the input, is what is wrong."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from batches import read_lines, write_lines
from driver import TARN, error_of, limited, tarn, tarn_json
from scripted import SHAPE, write_model
from stand_in_hub import NAME, Hub
from terminal import PROMPT, Terminal


@pytest.fixture
def jobs(synth, tmp_path, monkeypatch):
    """Each command's arguments. They run in an empty folder."""
    monkeypatch.chdir(tmp_path)
    model = ("-m", synth("micro-llama", "f32"))
    requests = write_lines(synth().parent / "requests.jsonl", [{"prompt": "a" * i} for i in range(1, 40)])
    return {
        "run": ("run", *model, "-p", "a", "-n", 200, "--ignore-eos"),
        "chat": ("chat", *model, "-p", "a", "-n", 100, "--ignore-eos", "--session", "out"),
        "batch": ("batch", *model, "-i", requests, "-o", "out", "--draft", "off", "-n", 8),
        "convert": ("convert", *model, "--weights", "q8_0", "-o", "out", "--overwrite"),
        "ab": ("ab", *model, "-r", 1, "-n", 2, "--allocator", "malloc,arena", "--html", "out"),
        "trace": ("score", *model, "-p", "abc" * 100, "-ub", 8, "--alloc-trace", "out"),
    }


def in_own_mounts(setup, *arguments, then=":", env=None):
    """Runs tarn between two shell commands, whose mounts no other process sees."""
    if subprocess.run("unshare -rm mount -t tmpfs none /mnt", shell=True, capture_output=True).returncode != 0:
        pytest.skip("needs the right to make a mount namespace")
    script = f'{setup} || exit 99; "$0" "$@"; status=$?; {then}; exit $status'
    return tarn("-rm", "sh", "-c", script, TARN, *arguments, program="unshare", env=env)


@pytest.mark.parametrize("job", ["chat", "batch", "convert", "ab", "trace"])
def test_a_full_disk_is_named_and_spoils_no_older_file(jobs, tmp_path, job):
    older = '[{"role": "system", "content": "Kept"}]' if job in ("chat", "convert", "ab") else ""
    setup = f'mount -t tmpfs -o size=8k none "$PWD" && cd "$PWD" && printf %s {shlex.quote(older)} >out'
    setup += " && ! cat /dev/zero >filler 2>/dev/null"
    result = in_own_mounts(setup, *jobs[job], "-q", then="echo; echo files: *; cat out")
    assert result.returncode == 1
    assert b"out: cannot write: No space left on device" in result.stderr
    assert result.stdout.endswith(b"files: filler out\n" + older.encode())


@pytest.mark.parametrize(("options", "cause"), [("ro", "Read-only file system"), ("size=8k", "free some space")])
def test_a_home_that_cannot_take_a_download(model, tmp_path, options, cause):
    with Hub() as hub:
        hub.publish({"tiny-Q4_0.gguf": model.read_bytes()})
        env = hub.environment("") | {"HOME": str(tmp_path), "XDG_CACHE_HOME": ""}
        error = error_of(in_own_mounts(f'mount -t tmpfs -o {options} none "$HOME"', "info", "-q", "-m", NAME, env=env))
    assert cause in error
    assert "HF_HOME" in error


@pytest.mark.parametrize("home", ["", "/proc/no such home"])
def test_a_chat_needs_no_home(model, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Terminal("chat", "-m", model, "-n", 4, HOME=home, XDG_STATE_HOME="", TARN_HISTORY=None) as terminal:
        terminal.expect(PROMPT)
        assert b"error" not in terminal.enter("Hello")
        terminal.type("\x04")
        assert terminal.wait() == 0
    assert os.listdir() == []


def cgroup_with(files):
    setup = "mount -t tmpfs none /sys/fs/cgroup && for kind in $(cut -d: -f2 /proc/self/cgroup) .; do "
    setup += "mkdir -p /sys/fs/cgroup/$kind && cd /sys/fs/cgroup/$kind && "
    setup += " && ".join(f"echo {value} >{name}" for name, value in files.items()) + "; done"
    return setup


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": 64 << 20, "memory.current": 60 << 20},
        {"cpu.max": "50000 100000", "memory.max": "max", "memory.high": 64 << 20, "memory.current": 60 << 20},
        {
            "cpu.cfs_quota_us": 50000,
            "cpu.cfs_period_us": 100000,
            "memory.limit_in_bytes": 64 << 20,
            "memory.usage_in_bytes": 60 << 20,
        },
    ],
)
def test_a_containers_limits_are_obeyed_and_its_page_cache_counts_as_free(model, files):
    files |= {"memory.stat": f"inactive_file {12 << 20}"}
    setup = cgroup_with(files)
    machine = json.loads(in_own_mounts(setup, "info", "--json").stdout)
    assert (machine["threads"], machine["available_bytes"]) == (1, 16 << 20)
    result = in_own_mounts(setup, "run", "-m", model, "-p", "a", "-n", 2)
    assert result.returncode == 0
    assert b"the context is lowered" in result.stderr


def test_two_models_that_do_not_fit_are_compared_from_their_files(tmp_path):
    shape = replace(SHAPE, layers=2, width=512, ffn=2048)  # 26 MiB each
    first, second = (write_model(tmp_path / f"{seed}.gguf", shape=shape, seed=seed) for seed in (1, 2))
    job = ("score", "-m", first, "--against-model", second, "-p", "1234")
    files = {"memory.max": 32 << 20, "memory.current": 0, "memory.limit_in_bytes": 32 << 20, "memory.usage_in_bytes": 0}
    result = in_own_mounts(cgroup_with(files), *job, "--json")
    assert b"read from its file at each step" in result.stderr
    assert json.loads(result.stdout) == tarn_json(*job)


def test_info_says_that_weights_would_stay_on_disk_and_how_to_avoid_it(tmp_path):
    job = (write_model(tmp_path / "model.gguf", shape=replace(SHAPE, layers=2, width=512, ffn=2048)), "-t", 1)
    files = {"memory.max": 24 << 20, "memory.current": 0, "memory.limit_in_bytes": 24 << 20, "memory.usage_in_bytes": 0}
    setup = cgroup_with(files)
    fit = json.loads(in_own_mounts(setup, "info", *job, "--json").stdout)["fit"]
    assert fit["verdict"] == "weights_on_disk"
    assert b"read from its file at each step" in in_own_mounts(setup, "chat", *job, "Hi", "-n", 1).stderr
    advised = in_own_mounts(setup, "chat", *job, *fit["advice"][0]["flags"], "Hi", "-n", 1)
    assert (advised.returncode, advised.stderr) == (0, b"")


def test_slurms_allotment_bounds_the_threads():
    assert tarn_json("info", env={"SLURM_CPUS_PER_TASK": "1"})["threads"] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "info",
        "manual",
        "tokenize -m MODEL -p a",
        "batch -q -m MODEL -i - -o - --text -n 2",
        "chat -m MODEL -n 9",
        "bench -m MODEL -p 2 -n 0",
    ],
)
def test_a_pipe_that_is_closed_already(model, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [TARN, *(model if word == "MODEL" else word for word in arguments.split())]
    result = subprocess.run(command, input=b"a\n", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_closed_stream_is_never_mistaken_for_a_file(jobs, tmp_path):
    assert tarn("-c", '"$0" "$@" <&- >&- 2>&-', TARN, *jobs["batch"], program="sh").returncode == 0
    assert len(read_lines(tmp_path / "out")) == 39
    assert "standard output" in error_of(tarn("-c", '"$0" info >&-', TARN, program="sh"))


def handles(process, number):
    with open(f"/proc/{process.pid}/status") as status:
        caught = next(line for line in status if line.startswith("SigCgt"))
    return int(caught.split()[1], 16) >> (number - 1) & 1


@pytest.mark.parametrize("job", ["run", "chat", "batch", "convert", "ab"])
@pytest.mark.slow
def test_a_signal_at_any_moment_leaves_whole_files(jobs, tmp_path, job):
    rng, out = random.Random(1), tmp_path / "out"
    command = [TARN, *map(str, jobs[job])]
    started = time.monotonic()
    assert tarn(*jobs[job]).returncode == 0
    seconds, whole = time.monotonic() - started, job != "run" and out.read_bytes()
    statuses = set()
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1, signal.SIGXCPU] * 2:
        out.unlink(missing_ok=True)
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
            while process.poll() is None and not handles(process, number):
                time.sleep(0.001)
            time.sleep(rng.random() ** 2 * seconds)
            process.send_signal(number)
            statuses.add(process.wait(120))
        assert set(os.listdir()) <= {"out", "out.tarn-kv"}
        if out.exists() and job == "chat":
            assert len(json.loads(out.read_text())["messages"]) == 2
        elif out.exists() and job == "batch":
            assert whole.startswith(out.read_bytes())
        elif out.exists():
            assert out.read_bytes()[-16:] == whole[-16:]
    assert statuses - {0} == {130}


@pytest.mark.large
@pytest.mark.parametrize("job", ["run", "chat", "batch", "convert"])
def test_memory_runs_out_at_any_point(jobs, job):
    def within(kibibytes, *arguments):
        return limited(kibibytes << 10, *arguments, "-q")

    starts = next(size for size in range(16 << 10, 1 << 20, 1024) if within(size, "info").returncode == 0)
    statuses = set()
    for size in [*range(starts, starts + 8192, 256), *range(starts + 8192, starts + 40000, 2048), 1 << 21]:
        result = within(size, *jobs[job], "-t", 3)
        statuses.add(result.returncode)
        if result.returncode != 0:
            assert result.stderr.startswith(b"tarn: error: "), result.stderr
            assert b"memory" in result.stderr
    assert statuses == {0, 1}


def test_paths_with_spaces_and_accents(jobs, tmp_path, monkeypatch):
    folder = tmp_path / "Mes modèles {0} 100%"
    folder.mkdir()
    for name, job in jobs.items():
        model = shutil.copy(job[2], folder / "größer ñ.gguf")
        arguments = [folder / f"{name} été" if word == "out" else word for word in job[3:]]
        assert tarn(job[0], "-m", model, *arguments, env={"LC_ALL": "C"}).returncode == 0
        assert name == "run" or (folder / f"{name} été").stat().st_size > 0


@pytest.mark.large
def test_a_locale_with_a_decimal_comma_changes_nothing(model, tmp_path):
    if subprocess.run(f"localedef -i de_DE -f UTF-8 {shlex.quote(str(tmp_path))}/de", shell=True).returncode != 0:
        pytest.skip("needs the package locales")
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de"}
    assert tarn("decimal_point", program="locale", env=german).stdout == b",\n"
    flags = ("-m", model, "-p", "a", "-n", 9, "-s", 1, "--temp", "0.7", "--memory-limit", "0.5GiB")
    for job in (("score", *flags[:4]), ("score", *flags[:4], "--json"), ("run", *flags, "-j", '{"minimum": 0.5}')):
        assert tarn(*job, env=german).stdout == tarn(*job).stdout != b""
    with Terminal("chat", *flags, **german) as terminal:  # where the editor takes up the locale
        terminal.expect(PROMPT)
        assert b"temp is 0.25" in terminal.enter("/set temp 0.25")
