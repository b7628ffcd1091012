"""How tarn, llama.cpp and ik_llama.cpp are each made to run the same test."""

import json
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from measuring import PEER_ENVIRONMENT, json_from, logged_by_peer, run

Speeds = dict[str, float]  # by the name of a row: tokens a second, or for START answers a second
Setting = tuple[str, ...]

START = "start to first token"
WARM_UP_PROMPT = 32
WARM_UP_GENERATION = 4


@dataclass(frozen=True)
class Test:
    # prefill, decode: one of them, from an empty cache. both: decode goes on from the prompt.
    # shared: decode alone, after a prompt that all sequences share. start: a whole process that gives one token.
    kind: Literal["prefill", "decode", "both", "shared", "start"]
    prompt: int = 0
    generation: int = 0
    sequences: tuple[int, ...] = (1,)  # each gives a row

    def prefill_row(self) -> str:
        return f"prefill {self.prompt}"

    def decode_row(self, sequences: int = 1) -> str:
        if sequences == 1:
            return f"decode at depth {self.prompt}" if self.prompt else "decode"
        return f"decode, {sequences} sequences" + (f" that share {self.prompt} tokens" if self.prompt else "")


def starts_a_second(*command: object, env: dict[str, str] | None = None) -> Speeds:
    began = time.perf_counter()
    run(*command, env=env)
    return {START: 1 / (time.perf_counter() - began)}


class Contestant(ABC):
    name: str

    def settings(self, test: Test) -> list[Setting]:
        return [()]

    @abstractmethod
    def speeds(self, model: Path, test: Test, setting: Setting) -> Speeds: ...


@dataclass
class Tarn(Contestant):
    """It uses only flags that every release has, so that an earlier one can be the baseline."""

    name: str
    program: Path
    threads: int
    isa: str | None

    def command(self, name: str, model: Path) -> tuple[object, ...]:
        return (self.program, name, "-m", model, "-t", self.threads, *(("--isa", self.isa) if self.isa else ()))

    def answer(self, model: Path, prompt: int, tokens: int) -> tuple[object, ...]:
        """The `run` command. Synthetic vocabularies have a token for each digit."""
        plain = ("--raw", "--draft", "off", "--temp", 0, "--ignore-eos", "--json")
        return (*self.command("run", model), *plain, "-p", "1" * prompt, "-n", tokens)

    def speeds(self, model: Path, test: Test, setting: Setting) -> Speeds:
        if test.kind == "start":
            return starts_a_second(*self.answer(model, test.prompt, 1))
        if test.kind == "decode":
            sizes = ("-p", 0, "-n", test.generation, "-np", ",".join(map(str, test.sequences)))
            results = json_from(*self.command("bench", model), *sizes, "-r", 1, "--json")
            return {test.decode_row(result["n_parallel"]): result["avg_ts"] for result in results}
        # `bench` would compute the prompt a second time, to warm up. Loading has just written the weights.
        stats = json_from(*self.answer(model, test.prompt, test.generation + 1))["stats"]
        decode = {test.decode_row(): stats["decode_tok_s"]} if test.kind == "both" else {}
        return {test.prefill_row(): stats["prefill_tok_s"], **decode}


@dataclass
class RunningTarn(Contestant):
    """A `batch` command on a pipe, which keeps a long prompt in its prefix cache from one round to the next."""

    name: str
    process: subprocess.Popen[str]

    def usage_of(self, test: Test, sequences: int, tokens: int) -> Any:
        # The token after the shared ones is the input of the first step.
        prompt = [100 + index % 500 for index in range(test.prompt + 1)]
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps({"prompt": prompt, "n": sequences, "max_tokens": tokens}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        body = (json.loads(line or "{}").get("response") or {}).get("body", {})
        if "usage" not in body:
            sys.exit(f"{self.name} gave no answer: {line.strip()[-500:]}")
        return body["usage"]

    def speeds(self, model: Path, test: Test, setting: Setting) -> Speeds:
        speeds = {}
        for sequences in test.sequences:
            self.usage_of(test, sequences, 1)  # the warm-up, which the first time computes the prompt
            began = time.perf_counter()
            usage = self.usage_of(test, sequences, test.generation)
            speeds[test.decode_row(sequences)] = usage["completion_tokens"] / (time.perf_counter() - began)
            if usage["prompt_tokens_details"]["cached_tokens"] < test.prompt:
                sys.exit(f"{self.name} did not keep the prompt in its prefix cache; free some memory")
        return speeds


@contextmanager
def running(tarn: Tarn, model: Path, context: int, kv: str | None = None) -> Iterator[RunningTarn]:
    flags = ("-q", "-i", "-", "-o", "-", "--raw", "--draft", "off", "--ignore-eos", "-c", context)
    words = [str(word) for word in (*tarn.command("batch", model), *flags, *(("--kv", kv) if kv else ()))]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield RunningTarn(tarn.name, process)


@dataclass
class LlamaCpp(Contestant):
    bench: Path  # llama-batched-bench is beside it
    threads: int
    name: str = "llama.cpp"

    def settings(self, test: Test) -> list[Setting]:
        loading: list[Setting] = [(), ("--repack", "0")] if test.kind == "start" else [()]
        return [("-fa", choice, *flags) for choice in ("off", "on") for flags in loading]

    def bench_flags(self, setting: Setting) -> tuple[object, ...]:
        """Without its own warm-up, which for a prefill is as long as the test."""
        return (*setting, "--no-warmup")

    def speeds(self, model: Path, test: Test, setting: Setting) -> Speeds:
        if test.kind == "both" or test.sequences != (1,):
            return self.batched_speeds(model, test, setting)
        command = (self.bench, "-m", model, "-t", self.threads, *self.bench_flags(setting), "-r", 1, "-o", "json")
        if test.kind == "start":
            return starts_a_second(*command, "-p", test.prompt, "-n", 0, env=PEER_ENVIRONMENT)
        # The first of the two lengths is the warm-up.
        if test.kind == "prefill":
            row, sizes = test.prefill_row(), ("-p", f"{WARM_UP_PROMPT},{test.prompt}", "-n", "0")
        else:
            row, sizes = test.decode_row(), ("-p", "0", "-n", f"{WARM_UP_GENERATION},{test.generation}")
        return {row: json_from(*command, *sizes, env=PEER_ENVIRONMENT)[-1]["avg_ts"]}

    def batched_speeds(self, model: Path, test: Test, setting: Setting) -> Speeds:
        (sequences,) = test.sequences
        prompt = max(test.prompt, 1)
        context = sequences * (prompt + test.generation)
        sizes = ("-c", context, "-npp", prompt, "-ntg", test.generation, "-npl", sequences)
        command = (self.bench.with_name("llama-batched-bench"), "-m", model, "-t", self.threads, *sizes, *setting)
        cells = logged_by_peer(r"^\| *\d.*", *command).split("|")
        prefill = {test.prefill_row(): float(cells[6])} if test.kind == "both" else {}
        return {**prefill, test.decode_row(sequences): float(cells[8])}


@dataclass
class IkLlamaCpp(LlamaCpp):
    name: str = "ik_llama.cpp"

    def settings(self, test: Test) -> list[Setting]:
        return [(), ("-rtr",)]

    def bench_flags(self, setting: Setting) -> tuple[object, ...]:
        return ("-rtr", len(setting), "-w", 0)
