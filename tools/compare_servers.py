#!/usr/bin/env python3
"""Run `tarn serve` and llama-server in turns on the same file, and print each ratio beside its target.

With no model it writes a synthetic one under build/. With no --llama-server it first builds llama.cpp for this CPU.
Run nothing else meanwhile.
"""

import argparse
import itertools
import math
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp_source
from contest import read_into_page_cache
from measuring import PEER_ENVIRONMENT, SCRATCH, TARN, json_from, synthetic_model
from servers import Server, ServerError, serving
from speed_tables import Comparison, ratios_of

LLAMA = "llama-server"
# Its V cache can be quantized only with flash attention. q8_0 is the type of tarn's cache.
LLAMA_SETTINGS = ("-fa off", "-fa on", "-fa on -ctk q8_0 -ctv q8_0")
TRIAL_CLIENTS = 2

THROUGHPUT_TARGET, FIRST_TOKEN_TARGET, GAP_TARGET, RESTART_TARGET = 2.5, 0.5, 5, 20

SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}  # llama-server's defaults
PROMPT_TOKENS = range(300, 1000)  # ordinary tokens in every vocabulary
STREAM_PROMPT = 32
USUAL_GAPS = 200  # measured before the long prompt is sent


def prompt_of(number: int, size: int) -> list[int]:
    """Prompts with nearby numbers differ in their first token, and so share no prefix."""
    return [PROMPT_TOKENS[number % len(PROMPT_TOKENS)], *random.Random(number).choices(PROMPT_TOKENS, k=size - 1)]


@dataclass
class Answer:
    sent: float = field(default_factory=time.perf_counter)
    arrivals: list[float] = field(default_factory=list)  # of each piece of its stream
    cached_tokens: int = 0

    def first_token(self) -> float:
        return self.arrivals[0] - self.sent


def complete(server: Server, prompt: list[int], tokens: int, until: Callable[[Answer], bool] | None = None) -> Answer:
    """It leaves as soon as `until` is true. Otherwise the server must have done all the work that was asked for."""
    body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "seed": prompt[0], **SAMPLING}
    answer = Answer()
    usage: dict[str, Any] = {}
    for event in server.events("/v1/completions", body | {"stream": True, "stream_options": {"include_usage": True}}):
        if "error" in event:
            raise ServerError(f"a stream failed: {event['error']}")
        usage = event.get("usage") or usage
        if any(choice["text"] or choice["finish_reason"] for choice in event["choices"]):
            answer.arrivals.append(time.perf_counter())
            if until and until(answer):
                return answer
    if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (len(prompt), tokens):
        raise ServerError(f"asked for {tokens} tokens after {len(prompt)}, but the usage is {usage}")
    answer.cached_tokens = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
    return answer


def warm_up(server: Server) -> None:
    complete(server, prompt_of(-1, 64), 8)


@dataclass
class Load:
    tokens_per_second: float  # of the answers
    first_token: float  # the median, in seconds


def under_load(server: Server, clients: int, requests: int, prompt: int, tokens: int) -> Load:
    """The clients start together, and each sends its next request when its last has been answered."""

    def client(index: int) -> list[Answer]:
        return [complete(server, prompt_of(index * requests + i, prompt), tokens) for i in range(requests)]

    with ThreadPoolExecutor(clients) as pool:
        answers = list(itertools.chain.from_iterable(pool.map(client, range(clients))))
    seconds = max(answer.arrivals[-1] for answer in answers) - min(answer.sent for answer in answers)
    return Load(len(answers) * tokens / seconds, median(answer.first_token() for answer in answers))


@dataclass
class Gaps:
    """Between a stream's tokens, in seconds."""

    usual: float  # the median before the other prompt was sent
    p99: float  # from then until its first token
    first_token: float  # of that prompt

    @staticmethod
    def of(stream: Answer, other: Answer) -> "Gaps":
        pairs = list(itertools.pairwise(stream.arrivals))
        during = sorted(end - start for start, end in pairs if end > other.sent and start < other.arrivals[0])
        usual = median(end - start for start, end in pairs if end <= other.sent)
        return Gaps(usual, during[math.ceil(0.99 * len(during)) - 1], other.first_token())


def stream_tokens(long_prompt: int) -> int:
    """Enough to outlast the prompt, of which each step takes a few tokens."""
    return max(long_prompt, 5 * USUAL_GAPS)


def beside_long_prompt(server: Server, size: int) -> Gaps:
    with ThreadPoolExecutor(1) as pool:
        sent = []

        def has_been_answered(stream: Answer) -> bool:
            if len(stream.arrivals) == USUAL_GAPS + 1:
                sent.append(pool.submit(complete, server, prompt_of(1, size), 1))
            return any(future.done() for future in sent)

        stream = complete(server, prompt_of(0, STREAM_PROMPT), stream_tokens(size), has_been_answered)
        if not has_been_answered(stream):
            raise ServerError("the stream ended before the long prompt was answered")
        return Gaps.of(stream, sent[0].result())


class Suite:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.model: Path = args.model or synthetic_model("q4_k_m", "smollm2-135m")
        self.load_context = args.prompt + args.tokens + 1
        self.long_context = STREAM_PROMPT + stream_tokens(args.long_prompt) + 1

    def tarn(self, context: int, *flags: object) -> AbstractContextManager[Server]:
        """Without drafts, which llama-server has only on request, and which random weights would flatter."""
        sizes = ("-t", self.args.threads, "-np", self.args.clients, "-c", context)
        return serving(self.args.tarn, "serve", "-m", self.model, *sizes, "--draft", "off", *flags)

    @cached_property
    def llama_program(self) -> Path:
        return Path(self.args.llama_server or llama_cpp_source.build(LLAMA))

    def llama(self, context: int, setting: str) -> AbstractContextManager[Server]:
        """Its context is for all slots. No prompt comes twice, so saving them to its cache would only cost time."""
        sizes = ("-t", self.args.threads, "-np", self.args.clients, "-c", context * self.args.clients)
        flags = ("--offline", "--cache-ram", 0, *shlex.split(setting))
        return serving(self.llama_program, "-m", self.model, *sizes, *flags, env=PEER_ENVIRONMENT)

    def load_on(self, start: Callable[[int], AbstractContextManager[Server]], clients: int, requests: int) -> Load:
        with start(self.load_context) as server:
            warm_up(server)
            return under_load(server, clients, requests, self.args.prompt, self.args.tokens)

    @cached_property
    def llama_setting(self) -> str:
        """The fastest at a part of the load."""
        if self.args.llama_flags is not None:
            return str(self.args.llama_flags)
        speeds = {}
        for setting in LLAMA_SETTINGS:
            trial = self.load_on(partial(self.llama, setting=setting), min(self.args.clients, TRIAL_CLIENTS), 1)
            speeds[setting] = trial.tokens_per_second
            print(f"{LLAMA} {setting}: {speeds[setting]:.1f} tokens/s in a trial", file=sys.stderr)
        return max(speeds, key=speeds.__getitem__)

    def load(self) -> Iterator[Comparison]:
        args = self.args
        ours: list[Load] = []
        theirs: list[Load] = []
        turns: list[tuple[Callable[[int], AbstractContextManager[Server]], list[Load]]]
        turns = [(self.tarn, ours), (partial(self.llama, setting=self.llama_setting), theirs)]
        for index in range(args.rounds):
            for start, results in turns[:: -1 if index % 2 else 1]:
                results.append(self.load_on(start, args.clients, args.requests))
        test, against = f"{args.clients} clients, prompts of {args.prompt}", f"{LLAMA} {self.llama_setting}"
        speeds = ([load.tokens_per_second for load in loads] for loads in (ours, theirs))
        yield self.comparison(f"{test}: throughput", against, *speeds, target=THROUGHPUT_TARGET, unit="tokens/s")
        waits = ([load.first_token for load in loads] for loads in (ours, theirs))
        yield self.comparison(f"{test}: first token", against, *waits, target=FIRST_TOKEN_TARGET, is_cost=True)

    def gaps_on(self, start: Callable[[int], AbstractContextManager[Server]]) -> Gaps:
        with start(self.long_context) as server:
            warm_up(server)
            return beside_long_prompt(server, self.args.long_prompt)

    def gap_comparison(self, name: str, rounds: list[Gaps], target: float | None) -> Comparison:
        test = f"{name}: a stream's p99 gap during a prompt of {self.args.long_prompt}"
        gaps = [1000 * each.p99 for each in rounds], [1000 * each.usual for each in rounds]
        comparison = self.comparison(test, "its usual gap", *gaps, target=target, unit="ms", is_cost=True)
        comparison.note += f"; the prompt took {median(each.first_token for each in rounds):.1f} s"
        return comparison

    def stream(self) -> Iterator[Comparison]:
        yield self.gap_comparison("tarn", [self.gaps_on(self.tarn) for _ in range(self.args.rounds)], GAP_TARGET)

    def llama_stream(self) -> Iterator[Comparison]:
        start = partial(self.llama, setting=self.llama_setting)
        yield self.gap_comparison(LLAMA, [self.gaps_on(start) for _ in range(self.args.rounds)], None)

    def restart(self) -> Iterator[Comparison]:
        """Each request is its server's first. The cache's files are still in the page cache."""
        cold: list[float] = []
        restarted: list[float] = []
        for _ in range(self.args.rounds):
            with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
                for seconds in (cold, restarted):
                    with self.tarn(self.long_context, "--cache-dir", folder) as server:
                        seconds.append(complete(server, prompt_of(1, self.args.long_prompt), 1).first_token())
        test = f"first token of a prompt of {self.args.long_prompt}, cold"
        yield self.comparison(test, "after a restart with --cache-dir", cold, restarted, target=RESTART_TARGET)

    def comparison(
        self,
        test: str,
        against: str,
        *both: Sequence[float],
        target: float | None,
        unit: str = "s",
        is_cost: bool = False,
    ) -> Comparison:
        ours, theirs = both
        note = f"{median(ours):.3g} {unit} against {median(theirs):.3g}"
        return Comparison(self.model.stem, test, against, ratios_of(ours, theirs), target, note, is_cost)


GROUPS = {"load": Suite.load, "stream": Suite.stream, "restart": Suite.restart, "llama-stream": Suite.llama_stream}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", type=Path, help="a GGUF file")
    parser.add_argument(
        "-g", "--groups", nargs="+", choices=GROUPS, default=["load", "stream", "restart"], help="(%(default)s)"
    )
    parser.add_argument("--tarn", type=Path, default=TARN)
    parser.add_argument("--llama-server", type=Path)
    parser.add_argument("--llama-flags", metavar="'FLAGS'", help="for llama-server, in place of the fastest in a trial")
    parser.add_argument("-t", "--threads", type=positive, help="of both servers (tarn's default)")
    for flags, default, meaning in (
        (("-r", "--rounds"), 3, "of each group"),
        (("--clients",), 8, "and as many slots"),
        (("--requests",), 2, "of each client in a round"),
        (("--prompt",), 1000, "tokens in each of their prompts"),
        (("--tokens",), 128, "in each of their answers"),
        (("--long-prompt",), 8000, "tokens in the prompt of the other groups"),
    ):
        parser.add_argument(*flags, type=positive, default=default, metavar="N", help=f"{meaning} ({default})")
    args = parser.parse_args()
    if args.clients < 2 and {"stream", "llama-stream"} & set(args.groups):
        parser.error("a stream and another prompt need --clients 2 or more")
    return args


def main() -> None:
    args = parse_arguments()
    if not args.tarn.exists():
        sys.exit(f"{args.tarn} is missing; run tools/bootstrap first")
    machine = json_from(args.tarn, "info", "--json")
    args.threads = args.threads or machine["threads"]
    SCRATCH.mkdir(parents=True, exist_ok=True)
    suite = Suite(args)
    read_into_page_cache(suite.model)
    title = f"{machine['cpu']}, {machine['isa']}, {args.threads} threads; medians of {args.rounds} rounds"
    print(title, Comparison.HEADING, sep="\n", flush=True)
    for group in args.groups:
        for comparison in GROUPS[group](suite):
            print(comparison.text(), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ServerError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare_servers.py: {error}")
