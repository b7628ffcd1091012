#!/usr/bin/env python3
"""Print how many of a folder's JSON Schemas tarn accepts, and hold a random model's answers to the jsonschema package.

The exit status is 1 if a finished answer is invalid.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import synth_gguf
from measuring import TARN, TOOLS, run

SHAPE = "micro-llama"
TEMPERATURE = 10  # so that the biases decide, and not what the random weights happen to prefer
# Left alone, a random model would seldom close a string. These end an answer soon, or try more of its optional parts.
BIASES: list[dict[str, float]] = [
    {'"': 5, "}": 7, "]": 7, ",": 4, "{": 4, "[": 4, " \t\n": -3},
    {'"': 5, "}": 5, "]": 5, ",": 4.5, "{": 4.5, "[": 4, "-.0123456789ftn": 2, " \t\n": -3},
    {'"': 5, "}": 3, "]": 5, ",": 4.5, "{": 5, "[": 3, "-.0123456789ftn": 2.5, " \t\n": -3},
]


@dataclass
class Outcome:
    refusal: str | None = None
    answers: list[str] = field(default_factory=list)  # those that finished
    unfinished: int = 0


def logit_bias(by_characters: dict[str, float]) -> dict[int, float]:
    tokens = synth_gguf.vocabulary(synth_gguf.SHAPES[SHAPE].vocab)["tokenizer.ggml.tokens"]
    assert isinstance(tokens, list)
    by_piece = {}
    for characters, bias in by_characters.items():
        for character in characters:
            by_piece[character.replace(" ", "▁")] = by_piece[f"<0x{ord(character):02X}>"] = bias * TEMPERATURE

    return {token: by_piece[piece] for token, piece in enumerate(tokens) if piece in by_piece}


def answer(schemas: list[Any], model: Path, tarn: Path, each: int, tokens: int) -> tuple[list[Outcome], list[str]]:
    """Asks for `each` answers to a schema under each bias. Also returns tarn's warnings."""
    biases = [logit_bias(bias) for bias in BIASES]
    requests = [
        {"prompt": "a", "n": each, "seed": seed, "max_tokens": tokens, "logit_bias": bias}
        | {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}
        for number, schema in enumerate(schemas)
        for seed, bias in enumerate(biases, start=number * len(biases))
    ]
    sampling = ("--temp", TEMPERATURE, "--top-k", 0, "--top-p", 1, "--min-p", 0)
    flags = (*sampling, "-c", tokens + 64, "-t", 1, "--draft", "off")
    command = [str(word) for word in (tarn, "batch", "-m", model, "-i", "-", "-o", "-", *flags)]
    done = subprocess.run(command, input="\n".join(map(json.dumps, requests)).encode(), capture_output=True)
    log = done.stderr.decode(errors="replace")
    if done.returncode not in (0, 3):
        sys.exit(f"tarn failed with status {done.returncode}: {log[-500:]}")
    outcomes = [Outcome() for _ in schemas]
    for number, line in zip(range(len(requests)), map(json.loads, done.stdout.splitlines()), strict=True):
        outcome = outcomes[number // len(biases)]
        if line["error"]:
            outcome.refusal = line["error"]["message"]
            continue
        choices = line["response"]["body"]["choices"]
        finished = [choice["message"]["content"] for choice in choices if choice["finish_reason"] == "stop"]
        outcome.answers += finished
        outcome.unfinished += len(choices) - len(finished)
    return outcomes, re.findall(r"warning: (.*)", log)


def validator_for(schema: Any) -> Any:
    """With every format that jsonschema can check, and an empty registry, so that it fetches nothing."""
    formats = jsonschema.FormatChecker()
    kind = jsonschema.validators.validator_for(schema)
    # That has draft 3's "time", which forbids the offset that drafts 7 and later require.
    formats.checkers["time"] = kind.FORMAT_CHECKER.checkers.get("time", formats.checkers["time"])
    return kind(schema, format_checker=formats, registry=referencing.Registry())


def kind_of(message: str) -> str:
    """Without what differs from schema to schema."""
    return re.sub(r'(?<="pattern" ).*(?=, )|(?<=\$ref )".*"|(?<=its value ).*|^.*?line \d+: ', "…", message)


def report(names: list[str], schemas: list[Any], outcomes: list[Outcome]) -> int:
    """Returns how many answers are invalid."""
    refused: dict[str, list[str]] = {}
    counts: Counter[str] = Counter()
    for name, schema, outcome in zip(names, schemas, outcomes, strict=True):
        if outcome.refusal is not None:
            refused.setdefault(kind_of(outcome.refusal), []).append(name)
            continue
        counts.update(accepted=1, answered=bool(outcome.answers))
        counts.update(finished=len(outcome.answers), unfinished=outcome.unfinished)
        validator = validator_for(schema)
        for text in outcome.answers:
            try:
                fault = next(validator.iter_errors(json.loads(text)), None)
            except (re.error, referencing.exceptions.Unresolvable, AttributeError, TypeError) as error:
                counts["unchecked"] += 1
                print(f"jsonschema cannot check {name}: {error!s:.200}")
                continue
            if fault is not None:
                counts["invalid"] += 1
                print(f"invalid for {name}, at {fault.json_path}: {fault.message:.300}")
    for reason, files in sorted(refused.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(files)} refused, such as {', '.join(files[:3])}: {reason}")
    print(f"{counts['accepted']} of {len(schemas)} schemas accepted ({counts['accepted'] / len(schemas):.1%})")
    print(f"{counts['finished']} answers finished, for {counts['answered']} schemas; {counts['unfinished']} did not")
    print(f"{counts['invalid']} invalid; {counts['unchecked']} that jsonschema cannot check")
    return counts["invalid"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with one schema in each .json file")
    parser.add_argument("-n", "--count", type=int, default=1000, help="schemas to sample")
    parser.add_argument("-s", "--seed", type=int, default=0)
    parser.add_argument("--max-bytes", type=int, default=20_000, help="only smaller files are sampled")
    parser.add_argument("--answers", type=int, default=2, help=f"to a schema, under each of {len(BIASES)} biases")
    parser.add_argument("--tokens", type=int, default=1000, help="at most, in an answer")
    parser.add_argument("--warnings", action="store_true", help="also print tarn's warnings")
    parser.add_argument("--binary", type=Path, default=TARN)
    args = parser.parse_args()
    files = sorted(path for path in args.folder.rglob("*.json") if path.stat().st_size < args.max_bytes)
    if not files:
        sys.exit(f"{args.folder} has no .json file under {args.max_bytes} bytes")
    files = random.Random(args.seed).sample(files, min(args.count, len(files)))
    schemas = [json.loads(path.read_bytes()) for path in files]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        run(sys.executable, TOOLS / "synth_gguf.py", SHAPE, "q8_0", model)
        outcomes, warnings = answer(schemas, model, args.binary, args.answers, args.tokens)
    for warning in warnings if args.warnings else []:
        print(f"warning: {warning}")
    sys.exit(1 if report([path.name for path in files], schemas, outcomes) else 0)


if __name__ == "__main__":
    main()
