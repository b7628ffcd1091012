"""A signal ends tarn whatever it is waiting for."""

import contextlib
import ctypes
import fcntl
import json
import os
import pty
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest
from batches import write_lines
from driver import TARN
from serving import eventually

ENDINGS = [signal.SIGTERM, signal.SIGINT]


@pytest.fixture
def start(synth):
    """Starts a command, which is killed after the test if it has not ended."""
    with contextlib.ExitStack() as stack:

        def started(command, *flags, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            words = [TARN, command, "-m", synth("micro-llama", "f32"), "-t", 2, "-n", 1, *flags]
            process = stack.enter_context(subprocess.Popen(map(str, words), stdin=stdin, stdout=stdout, stderr=stderr))
            stack.callback(process.kill)
            return process

        yield started


@contextlib.contextmanager
def small_pipe(fifo=None):
    if fifo:
        os.mkfifo(fifo)
    ends = (os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), os.open(fifo, os.O_WRONLY)) if fifo else os.pipe()
    fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, 4096)
    with open(ends[0], "rb") as reader, open(ends[1], "wb", buffering=0) as writer:
        yield reader, writer


def wait_until_stalled(process):
    """Its main thread sleeps, and has used no processor time for a while."""

    def state():
        fields = Path(f"/proc/{process.pid}/task/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return fields[0], fields[11:13]

    def is_stalled():
        assert process.poll() is None
        before = state()
        time.sleep(0.15)
        return before == state() and before[0] == "S"

    eventually(is_stalled)


def signal_another_thread(process, number):
    other = max(set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid})
    assert ctypes.CDLL(None).tgkill(process.pid, other, number) == 0


def requests_with_ids_of(size, folder):
    return write_lines(folder / "in.jsonl", [{"custom_id": f"{i:0{size}}", "prompt": "a"} for i in range(40)])


@pytest.mark.parametrize(
    ("way", "id_size", "send", "number"),
    [
        ("pipe", 1, subprocess.Popen.send_signal, signal.SIGINT),
        ("pipe", 50_000, signal_another_thread, signal.SIGTERM),
        ("non-blocking pipe", 9_000, subprocess.Popen.send_signal, signal.SIGTERM),
        ("fifo", 1, signal_another_thread, signal.SIGINT),
        ("fifo", 9_000, subprocess.Popen.send_signal, signal.SIGTERM),
    ],
)
def test_a_stalled_reader_of_answers_gets_whole_lines(start, tmp_path, way, id_size, send, number):
    fifo = tmp_path / "fifo" if way == "fifo" else None
    with small_pipe(fifo) as (reader, writer):
        os.set_blocking(writer.fileno(), way != "non-blocking pipe")
        process = start("batch", "-i", requests_with_ids_of(id_size, tmp_path), "-o", fifo or "-", stdout=writer)
        writer.close()
        wait_until_stalled(process)
        send(process, number)
        assert process.wait(60) == 130
        lines = reader.read().splitlines(keepends=True)
    assert 0 < len(lines) < 40
    assert [json.loads(line)["custom_id"] for line in lines] == [f"{i:0{id_size}}" for i in range(len(lines))]
    assert lines[-1].endswith(b"\n")


def test_a_line_that_no_pipe_holds_is_given_up(start, tmp_path):
    requests = write_lines(tmp_path / "in.jsonl", [{"custom_id": "a" * 2**21, "prompt": "a"}])
    with contextlib.ExitStack() as stack:
        controller, terminal = (stack.enter_context(open(end, "rb")) for end in pty.openpty())
        process = start("batch", "-i", requests, "-o", "-", stdout=terminal)
        assert controller.read(1) == b"{"
        process.terminate()
        assert process.wait(60) == 130


@pytest.mark.parametrize("command", ["batch", "serve"])
def test_a_stalled_reader_of_messages(start, tmp_path, command):
    (tmp_path / "in.jsonl").write_text("not a request\n")
    flags = ["-i", tmp_path / "in.jsonl", "-o", tmp_path / "out"] if command == "batch" else ["--port", 0]
    with small_pipe() as (_, writer):
        writer.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        process = start(command, *flags, stderr=writer)
        wait_until_stalled(process)
        process.terminate()
        assert process.wait(60) == 130


def test_a_terminal_whose_output_is_stopped(start):
    with contextlib.ExitStack() as stack:
        _, terminal = (stack.enter_context(open(end, "rb")) for end in pty.openpty())
        termios.tcflow(terminal, termios.TCOOFF)
        process = start("run", "-p", "a", stdout=terminal, stderr=terminal)
        wait_until_stalled(process)
        process.terminate()
        assert process.wait(60) == 130


@pytest.mark.parametrize("flag", ["-i", "-o"])
def test_a_fifo_that_nobody_opens(start, tmp_path, flag):
    os.mkfifo(tmp_path / "fifo")
    paths = {"-i": requests_with_ids_of(1, tmp_path), "-o": tmp_path / "out", flag: tmp_path / "fifo"}
    process = start("batch", "-i", paths["-i"], "-o", paths["-o"])
    wait_until_stalled(process)
    process.terminate()
    assert process.wait(60) == 130


@pytest.mark.parametrize("number", ENDINGS)
@pytest.mark.parametrize("is_endless", [True, False])
def test_an_input_of_blank_lines(start, tmp_path, is_endless, number):
    """An endless one never lets the reader wait, and the other never wakes it."""
    out = tmp_path / "out"
    with small_pipe() as (reader, writer):
        process = start("batch", "-i", "-", "-o", out, stdin=reader)
        reader.close()
        writer.write(b'{"prompt": "a"}\n')
        eventually(lambda: out.exists() and out.stat().st_size > 0)
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 2**20)
        with subprocess.Popen(["yes", ""] if is_endless else ["echo"], stdout=writer) as blanks:
            time.sleep(0.1)
            signal_another_thread(process, number)
            try:
                assert process.wait(60) == 130
            finally:
                blanks.kill()
    assert len(out.read_text().splitlines()) == 1
