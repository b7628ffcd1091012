#!/usr/bin/env python3
"""Run tarn, an earlier tarn and its peers in turns on the same files, and print each ratio beside its target.

With no model it writes synthetic ones (33 GB for all the groups, under build/), and downloads SmolLM2 for the drafts.
With no --llama-bench it first builds llama.cpp for this CPU. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp_source
import measure_drafting
import speed_chart
import speed_targets as targets
from contest import play
from contestants import Contestant, IkLlamaCpp, LlamaCpp, Tarn, Test, running
from measuring import SCRATCH, TARN, converted_model, json_from, synthetic_model
from roofline import Roofline
from speed_tables import Comparison, SpeedRow, heading, line, ratios_of
from speed_targets import IK, LLAMA, Case

OURS, BASELINE = "tarn", "baseline"
GROUPS = ("steps", "drafts", "cache", *targets.CASES, "memory")


class Suite:
    """Each group's comparisons. It builds the peer and the roofline only if a group needs them."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.tarn = Tarn(OURS, TARN, args.threads, args.isa)
        self.builds = [self.tarn]
        if args.baseline:
            # One that lacks this instruction set uses its own best.
            has_isa = args.isa in json_from(args.baseline, "info", "--json")["isas"]
            self.builds.append(Tarn(BASELINE, args.baseline, args.threads, args.isa if has_isa else None))
        self.speed_rows: list[SpeedRow] = []

    @cached_property
    def llama_bench(self) -> Path:
        programs = dict.fromkeys(("llama-bench", "llama-batched-bench", *measure_drafting.LLAMA_PROGRAMS))
        return Path(self.args.llama_bench or llama_cpp_source.build(*programs))

    @cached_property
    def roofline(self) -> Roofline:
        return Roofline(self.args.threads, self.args.isa)

    def is_wanted(self, shape: str, mix: str) -> bool:
        return self.args.only in f"{shape}-{mix}"

    def rows_of(self, model: Path, test: Test, contestants: Sequence[Contestant]) -> dict[str, SpeedRow]:
        rows = {}
        for name, speeds in play(model, test, contestants, self.args.rounds).items():
            ours, limits = speeds.pop(OURS, []), speeds.pop(Roofline.name, [])
            if ours:
                rows[name] = SpeedRow(model.stem, name, ours, speeds, limits)
        return rows

    def with_baseline(self, row: SpeedRow, target: float = targets.OVER_BASELINE) -> Iterator[Comparison]:
        """It also keeps the row for the table of speeds."""
        self.speed_rows.append(row)
        if BASELINE in row.others:
            yield row.compared_with(BASELINE, target)

    def group(self, name: str) -> Iterator[Comparison]:
        if name == "steps":
            for mix in targets.MAIN_MIXES:
                if self.is_wanted("llama-1b", mix):
                    yield from self.steps(synthetic_model(mix, "llama-1b"))
        elif name == "drafts":
            if self.is_wanted(*targets.DRAFTED_MODEL):
                yield from self.drafts()
        elif name == "cache":
            if self.is_wanted(*targets.CACHE_MODEL):
                yield from self.cache(synthetic_model(targets.CACHE_MODEL[1], targets.CACHE_MODEL[0]))
        else:
            for case in targets.CASES.get(name, []):
                if self.is_wanted(case.shape, case.mix):
                    yield from self.against_peers(synthetic_model(case.mix, case.shape), case)

    def against_peers(self, model: Path, case: Case) -> Iterator[Comparison]:
        peers: list[Contestant] = [LlamaCpp(self.llama_bench, self.args.threads)]
        if self.args.ik_bench and IK in case.peers:
            peers.append(IkLlamaCpp(self.args.ik_bench, self.args.threads))
        for row in self.rows_of(model, case.test, [*self.builds, *peers, self.roofline]).values():
            for peer in peers:
                yield row.compared_with(peer.name, case.target(row.test, peer.name))
            yield from self.with_baseline(row)

    def steps(self, model: Path) -> Iterator[Comparison]:
        test = targets.STEPS
        rows = self.rows_of(model, test, [*self.builds, self.roofline])
        one = rows[test.decode_row(1)]
        for tokens, cost_with_vnni in targets.STEP_COSTS_WITH_VNNI.items():
            row = rows[test.decode_row(tokens)]
            costs = [tokens * ratio for ratio in ratios_of(one.ours, row.ours)]
            limit = tokens * median(ratios_of(one.limits, row.limits))
            target = cost_with_vnni if self.args.isa in targets.VNNI_ISAS else targets.STEP_COST_OVER_LIMIT * limit
            name, note = f"time of a step of {tokens} tokens", f"the limit is {limit:.2f}"
            yield Comparison(model.stem, name, "a step of one", costs, target, note, is_cost=True)
            yield from self.with_baseline(row)

    def cache(self, model: Path) -> Iterator[Comparison]:
        """Each build computes the long prompt once for each type of KV cache, and not in every round."""
        test = targets.Q4_CACHE
        context = test.prompt + test.generation + 1
        with ExitStack() as stack:
            q8 = [stack.enter_context(running(tarn, model, context)) for tarn in self.builds]
            (shared,) = self.rows_of(model, targets.SHARED_PREFIX, q8).values()
            yield from self.with_baseline(shared, targets.SHARED_PREFIX_OVER_BASELINE)

            q4 = [stack.enter_context(running(tarn, model, context, "q4")) for tarn in self.builds]
            default = replace(q8[0], name="the default cache")
            (row,) = self.rows_of(model, test, [*q4, default]).values()
            row.test += ", --kv q4"
            yield row.compared_with(default.name, targets.Q4_CACHE_OVER_DEFAULT)
            yield from self.with_baseline(row)

    def drafts(self) -> Iterator[Comparison]:
        model, draft = self.args.drafted or (converted_model(*m) for m in (targets.DRAFTED_MODEL, targets.DRAFT_MODEL))
        for row in measure_drafting.rows(
            model,
            draft,
            threads=self.args.threads,
            rounds=self.args.rounds,
            tarn=TARN,
            baseline=self.args.baseline,
            llama_bin=self.llama_bench.parent,
            only=self.args.draft_cases,
        ):
            yield Comparison(model.stem, row.test, row.against, row.ratios, row.target, row.note)

    def memory_line(self, model: Path) -> str:
        stats = json_from(*self.tarn.answer(model, targets.PREFILL.prompt, targets.DECODE.generation))["stats"]
        needed, peak = model.stat().st_size + stats["kv_bytes"], stats["peak_rss_bytes"]
        return line([model.stem, *(f"{size / 2**20:.0f} MiB" for size in (needed, peak, 1.1 * needed + 2**26))])


def parse_arguments(machine: dict[str, Any]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="GGUF files, in place of the groups")
    parser.add_argument("-g", "--groups", nargs="+", choices=GROUPS, default=GROUPS, help="run in the order given")
    parser.add_argument("--only", default="", metavar="TEXT", help="of those, the models whose names contain this")
    parser.add_argument("--baseline", type=Path, help="another build of tarn, such as the last release")
    parser.add_argument("--llama-bench", type=Path, help="of llama.cpp, with its other programs beside it")
    parser.add_argument("--ik-bench", type=Path, help="the same, of ik_llama.cpp")
    parser.add_argument("--drafted", nargs=2, type=Path, metavar=("MODEL", "DRAFT"), help="GGUF files for the drafts")
    parser.add_argument(
        "--draft-cases", nargs="+", choices=measure_drafting.cases(Path(), Path()), help="all by default"
    )
    parser.add_argument("-t", "--threads", type=int, default=machine["threads"])
    parser.add_argument("--isa", choices=machine["isas"], default=machine["isa"], help="of tarn and of the limits")
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def comparisons_of(suite: Suite) -> Iterator[Comparison]:
    for model in suite.args.models:
        for test in (targets.PREFILL, targets.DECODE):
            yield from suite.against_peers(model, Case(model.stem, "", test))
    for group in () if suite.args.models else suite.args.groups:
        yield from suite.group(group)


def print_speeds(rows: list[SpeedRow]) -> None:
    others = [name for name in (LLAMA, IK, BASELINE) if any(name in row.others for row in rows)]
    print(SpeedRow.heading(others), *(row.text(others) for row in rows), sep="\n", flush=True)


def write_chart(path: Path, title: str, rows: list[SpeedRow]) -> None:
    peers = [name for name in (LLAMA, IK) if any(name in row.others for row in rows)]
    bars = [
        (f"{row.model}, {row.test}", {p: median(ratios_of(row.ours, row.others[p])) for p in peers if p in row.others})
        for row in rows
        if LLAMA in row.others
    ]
    if not bars:
        sys.exit(f"{path}: these groups have no ratio to llama.cpp to draw; choose others")
    path.write_text(speed_chart.draw(f"tarn's speed. {title}", peers, bars), encoding="utf-8")


def print_memory(suite: Suite) -> None:
    print(heading("model", "file + cache", "peak RSS", "file + cache + 10% + 64 MiB"))
    wanted = (synthetic_model(mix, shape) for shape, mix in targets.MEMORY_MODELS if suite.is_wanted(shape, mix))
    for model in suite.args.models or wanted:
        print(suite.memory_line(model), flush=True)


def main() -> None:
    if not TARN.exists():
        sys.exit(f"{TARN} is missing; run tools/bootstrap first")
    machine = json_from(TARN, "info", "--json")
    args = parse_arguments(machine)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    suite = Suite(args)
    title = f"{machine['cpu']}, {args.isa}, {args.threads} threads; medians of {args.rounds} rounds"
    print(title, Comparison.HEADING, sep="\n", flush=True)
    for comparison in comparisons_of(suite):
        print(comparison.text(), flush=True)
    if suite.speed_rows:
        print_speeds(suite.speed_rows)
    if "memory" in args.groups:
        print_memory(suite)
    if args.chart:
        write_chart(args.chart, title, suite.speed_rows)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare_speed.py: {error}")
