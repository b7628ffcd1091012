#!/usr/bin/env python3
"""Print what a JSON Schema costs in decode speed, how much faster --choices labels rows than a schema does, and how a
batch's time and memory grow with its rows.

Run nothing else meanwhile.
"""

import argparse
import json
import statistics
from pathlib import Path

from measuring import SCRATCH, TARN, json_from, median_and_range, synthetic_model

TOKENS = 64
RECORD = {
    "properties": {"label": {"enum": ["good", "bad"]}, "score": {"type": "number"}, "why": {"maxLength": 30}},
    "required": ["label", "score", "why"],
}
SCHEMAS = {
    "a list of records": {"items": RECORD, "minItems": TOKENS},
    # The worst case: each token leads to a new state, in which nearly the whole vocabulary has to be tried.
    "a long string with a length": {"minLength": 100 * TOKENS},
}

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTIMENT = {"properties": {"sentiment": {"enum": ["positive", "negative"]}}, "required": ["sentiment"]}
ASK = "Say whether the review is positive or negative."
ASK_FOR_JSON = ' Answer in JSON: {"sentiment": "positive"} or {"sentiment": "negative"}.'


def decode_speed(model: Path, seed: int, *flags: str) -> float:
    result = json_from(TARN, "run", "-m", model, "--raw", "-p", "a", "-n", TOKENS, "-s", seed, "--json", *flags)
    return float(result["stats"]["decode_tok_s"])


def schema_row(model: Path, name: str, rounds: int) -> str:
    costs = []
    for seed in range(rounds):
        sides = [("--ignore-eos",), ("-j", json.dumps(SCHEMAS[name]))]
        speeds = {flags: decode_speed(model, seed, *flags) for flags in sides[:: 1 if seed % 2 else -1]}
        costs.append(1 - speeds[sides[1]] / speeds[sides[0]])
    return f"| {name} | {statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%}) |"


def labels_row(rounds: int, *flags: str) -> str:
    """The same short reviews, with a system prompt that asks for JSON or for a word."""
    things = ["soup", "room", "film", "book", "phone", "hotel", "show", "coffee", "trip", "course"]
    verdicts = "great lovely superb perfect wonderful awful poor boring terrible disappointing"
    reviews = [f"The {thing} was {verdict}{end}" for thing in things for verdict in verdicts.split() for end in ".!"]
    (SCRATCH / "reviews.txt").write_text("\n".join(reviews))
    files = ("-i", SCRATCH / "reviews.txt", "-o", SCRATCH / "answers.jsonl", "--overwrite")
    command = (TARN, "batch", "-m", REAL_MODEL, *files, "--temp", 0, "--json", *flags)
    sides = [("-j", json.dumps(SENTIMENT), "-sys", ASK + ASK_FOR_JSON), ("--choices", "Positive,Negative", "-sys", ASK)]
    rates = []
    for turn in range(rounds):
        seconds = {side: json_from(*command, *side)["seconds"] for side in sides[:: 1 if turn % 2 else -1]}
        rates.append([len(reviews) / seconds[side] for side in sides])
    schema, choices = (statistics.median(side) for side in zip(*rates, strict=True))
    ratio = median_and_range([b / a for a, b in rates])
    return f"| {' '.join(flags) or 'as published'} | {schema:.0f} | {choices:.0f} | {ratio} |"


def growth_row(rows: int) -> str:
    table = SCRATCH / "questions.csv"
    table.write_text("id,text\n" + "".join(f"{i},Question {i}\n" for i in range(rows)))
    files = ("-i", table, "-p", "{text}", "-o", SCRATCH / "answers.csv", "--overwrite")
    summary = json_from(TARN, "batch", "-m", synthetic_model("q4_0", "tiny-llama"), *files, "-n", 4, "--json")
    return f"| {rows:,} | {summary['seconds']:.1f} s | {summary['peak_rss_bytes'] / 2**20:.1f} MiB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="by default, random weights in the shape of Qwen3 0.6B")
    parser.add_argument("-r", "--rounds", type=int, default=9)
    parser.add_argument("--only", choices=["schemas", "labels", "growth"])
    args = parser.parse_args()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    if args.only in (None, "schemas"):
        model = args.model or synthetic_model("q4_k_m", "qwen3-0.6b")
        print("| schema | cost (range) |\n| --- | --- |")
        for name in SCHEMAS:
            print(schema_row(model, name, args.rounds), flush=True)
    if args.only in (None, "labels"):
        print("\n| weights | rows a second with -j | with --choices | ratio (range) |\n| --- | --- | --- | --- |")
        for flags in ((), ("--weights", "q8_0")):
            print(labels_row(args.rounds, *flags), flush=True)
    if args.only in (None, "growth"):
        print("\n| rows | time | peak RSS |\n| --- | --- | --- |")
        for rows in (10_000, 100_000):
            print(growth_row(rows), flush=True)


if __name__ == "__main__":
    main()
