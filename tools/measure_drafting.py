#!/usr/bin/env python3
"""Time speculative decoding against plain decoding, in turns, on a real model. Run nothing else meanwhile."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measuring import PEER_ENVIRONMENT, TARN, json_from, logged_by_peer, median_and_range

TOKENS = 160
LLAMA_PROGRAMS = ("llama-bench", "llama-speculative-simple")  # the second is one of its examples

CODE = """def read_prices(path):
    prices = {}
    with open(path, encoding="utf-8") as file:
        for number, line in enumerate(file, start=1):
            name, _, text = line.partition(",")
            if not text.strip():
                raise ValueError(f"line {number} has no price")
            prices[name.strip()] = float(text)
    return prices


def total_cost(order, prices):
    missing = [name for name in order if name not in prices]
    if missing:
        raise KeyError(", ".join(missing))
    return sum(count * prices[name] for name, count in order.items())
"""

COPY_AND_EDIT = f"Rewrite this code, renaming total_cost to bill:\n\n```python\n{CODE}```"
CHAT = "I have a free weekend and no plans. What could I do, and why might I enjoy it?"
EVERYDAY = (
    CHAT,
    "Explain how vaccines work to someone with no medical background.",
    "Write a Python function that merges two sorted lists, and explain it.",
    "Write a polite email to my landlord, asking for the heating to be repaired.",
    "Tell me about the history of the bicycle.",
)

# llama.cpp's default, and two others. It is credited with the quickest.
PEER_DRAFT_SETTINGS = (
    (),
    ("--spec-draft-n-max", 2),
    ("--spec-draft-n-max", 8, "--spec-draft-p-min", 0.6),
)

Program = Callable[[str, int], float]  # from a prompt and a seed to the tokens decoded a second


@dataclass(frozen=True)
class Row:
    test: str
    against: str
    ratios: list[float]  # of decode speeds, one for each round
    target: float | None
    note: str


@dataclass
class TarnRun:
    """A Program that keeps its answers."""

    command: tuple[object, ...]
    answers: list[Any] = field(default_factory=list)

    def __call__(self, prompt: str, seed: int) -> float:
        self.answers.append(json_from(*self.command, "-p", prompt, "-s", seed, "-n", TOKENS, "--json"))
        return float(self.answers[-1]["stats"]["decode_tok_s"])

    def outputs(self) -> list[tuple[list[int], list[float]]]:
        return [(answer["ids"], answer["logprobs"]) for answer in self.answers]

    def total(self, statistic: str) -> int:
        return sum(answer["stats"][statistic] for answer in self.answers)


@dataclass(frozen=True)
class LlamaCpp:
    folder: Path  # with LLAMA_PROGRAMS
    tarn: Path  # renders the chat template, so that both see the same prompt
    model: Path
    draft: Path
    threads: int

    def command(self, program: str) -> tuple[object, ...]:
        return (self.folder / program, "-m", self.model, "-t", self.threads)

    def plain(self, _prompt: str, _seed: int) -> float:
        """From an empty cache and with no sampling, both of which favour it."""
        job = ("-p", 0, "-n", TOKENS, "-fa", "off,on", "-r", 1, "-o", "json")
        results = json_from(*self.command("llama-bench"), *job, env=PEER_ENVIRONMENT)
        return max(float(result["avg_ts"]) for result in results)

    def speculative(self, prompt: str, _seed: int) -> float:
        with tempfile.NamedTemporaryFile("w") as messages:
            json.dump([{"role": "user", "content": prompt}], messages)
            messages.flush()
            text = json_from(self.tarn, "tokenize", "-m", self.model, "--messages", messages.name, "--json")["text"]
        job = ("-md", self.draft, "--spec-type", "draft-simple", "-p", text, "-n", TOKENS, "-c", 1024, "--temp", 0)
        command = (*self.command("llama-speculative-simple"), *job)
        speed = r"decoded .* speed: +([\d.]+)"
        return max(float(logged_by_peer(speed, *command, *setting)) for setting in PEER_DRAFT_SETTINGS)


def measure(prompts: Sequence[str], programs: Mapping[str, Program], rounds: int) -> dict[str, list[float]]:
    """Each program's speed in each round. A round takes the next prompt, and reverses the order of the programs."""
    speeds: dict[str, list[float]] = {name: [] for name in programs}
    for index in range(rounds):
        for name in list(programs)[:: -1 if index % 2 else 1]:
            speeds[name].append(programs[name](prompts[index % len(prompts)], index))
    return speeds


@dataclass(frozen=True)
class Case:
    name: str
    prompts: Sequence[str]
    sampling: tuple[object, ...]
    drafting: tuple[object, ...]
    target: float  # over plain decoding


def cases(model: Path, draft: Path) -> dict[str, Case]:
    greedy, lookup = ("--temp", 0), ("--draft", "lookup")
    at_random = ("--temp", 3, "--top-k", 0, "--top-p", 1, "--min-p", 0, "--ignore-eos")
    return {
        "model": Case("a draft model, greedy, on everyday prompts", EVERYDAY, greedy, ("-md", draft), 1.3),
        "copy": Case("lookup, copying and editing", [COPY_AND_EDIT], greedy, lookup, 2.3),
        "chat": Case("lookup in a chat, where it does not help", [CHAT], (), lookup, 0.97),
        "wrong": Case("a draft model that is mostly wrong", [CHAT], at_random, ("-md", draft), 0.97),
        "slow": Case("a draft model as slow as the target", [CHAT], (), ("-md", model), 0.97),
    }


def rows(
    model: Path,
    draft: Path,
    *,
    threads: int,
    rounds: int,
    tarn: Path = TARN,
    baseline: Path | None = None,
    llama_bin: Path | None = None,
    only: Collection[str] | None = None,
) -> Iterator[Row]:
    """`baseline` is an earlier tarn, which runs with its own default drafts. `only` has keys of cases()."""
    for key, case in cases(model, draft).items():
        if only and key not in only:
            continue
        job = ("run", "-m", model, "-t", threads, *case.sampling)
        drafted, plain = TarnRun((tarn, *job, *case.drafting)), TarnRun((tarn, *job, "--draft", "off"))
        others: dict[str, tuple[Program, float]] = {"plain decode": (plain, case.target)}
        if baseline:
            others["the baseline"] = (TarnRun((baseline, *job)), 1.0)
        if llama_bin and key == "model":
            peer = LlamaCpp(llama_bin, tarn, model, draft, threads)
            others["llama.cpp's plain decode"] = (peer.plain, 1.8)
            others["llama.cpp's speculative decoding"] = (peer.speculative, 1.0)

        programs = {name: program for name, (program, _) in others.items()}
        speeds = measure(case.prompts, {"drafted": drafted, **programs}, rounds)
        if drafted.outputs() != plain.outputs():
            sys.exit(f"drafting changed an answer: {case.name}")
        note = f"{drafted.total('accepted_tokens')} of {drafted.total('drafted_tokens')} draft tokens accepted"
        for name, (_, target) in others.items():
            ratios = [ours / theirs for ours, theirs in zip(speeds["drafted"], speeds[name], strict=True)]
            yield Row(case.name, name, ratios, target, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", type=Path, required=True)
    parser.add_argument("-md", "--model-draft", dest="draft", type=Path, required=True)
    parser.add_argument("--baseline", type=Path, help="an earlier tarn")
    parser.add_argument("--llama-bin", type=Path, help="a folder with llama-bench and llama-speculative-simple")
    parser.add_argument("--only", nargs="+", choices=cases(Path(), Path()))
    parser.add_argument("-t", "--threads", type=int, default=json_from(TARN, "info", "--json")["threads"])
    parser.add_argument("-r", "--rounds", type=int, default=5)
    options = vars(parser.parse_args())
    if options["rounds"] < 1:
        parser.error("--rounds must be at least 1")
    print("| test | against | ratio of decode speeds (range) | target | note |\n| --- | --- | --- | --- | --- |")
    for row in rows(**options):
        print(
            f"| {row.test} | {row.against} | {median_and_range(row.ratios)} | {row.target} | {row.note} |", flush=True
        )


if __name__ == "__main__":
    main()
