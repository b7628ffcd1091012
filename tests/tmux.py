"""Drives the built binary in tmux, to see what a real terminal emulator shows."""

import os
import subprocess
import tempfile
import time

from driver import TARN


class Tmux:
    def __init__(self, columns, *arguments, rows=50):
        self.folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        variables = ["NO_COLOR=", "TARN_HISTORY=", "TERM=screen", "LC_ALL=C.UTF-8"]
        options = ["set", "-g", "status", "off", ";", "set", "-g", "remain-on-exit", "on", ";"]
        self.run(*options, "new-session", "-d", "-x", columns, "-y", rows, "env", *variables, TARN, *arguments)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("kill-server")
        self.folder.cleanup()

    def run(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", f"{self.folder.name}/socket", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def lines(self, *flags):
        """Every row, from the start of the history. -J joins those that the terminal wrapped, as copying does, and -e
        adds the styles."""
        return [line.rstrip(" ") for line in self.run("capture-pane", "-p", "-S", "-", *flags).rstrip().split("\n")]

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.lines()
            time.sleep(0.02)

    def say(self, message):
        """Types a line, and waits for the prompt after it."""
        self.wait_until(lambda: self.lines()[-1] == ">>>")
        self.run("send-keys", "-l", message, ";", "send-keys", "Enter")
        self.wait_until(lambda: f">>> {message}" in (lines := self.lines()) and lines[-1] == ">>>")

    def answer_to(self, message, *flags):
        lines = self.lines(*flags)
        start = next(i for i, line in enumerate(lines) if line.endswith(f">>> {message}")) + 1
        end = next(i for i in range(start, len(lines)) if ">>>" in lines[i])
        return lines[start : end - 1]
