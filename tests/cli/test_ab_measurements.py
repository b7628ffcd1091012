"""What ab reports of latency and memory, checked against plug-ins whose faults are known."""

import csv
import json

import pytest
from driver import ODD, error_of, tarn, tarn_json

MIB = 2**20


def ab(model, *flags, rounds=1):
    return tarn_json("ab", "-m", model, "-t", 1, "-r", rounds, *flags)


def test_a_rare_stall_shows_in_the_tail_and_in_the_longest_call(model):
    """A sleep is at least as long as was asked for, so these bounds hold on any machine."""
    plain = ab(model, "-n", 100, "--allocator", "malloc")["arms"][0]
    every = plain["temporaries"]["calls"] * 10 // 35  # three stalls
    arm = ab(model, "-n", 100, "--allocator", f"{ODD}:stall_us=20000:every={every}")["arms"][0]
    gaps = arm["samples"][0]["token_s"]
    assert len(gaps) == 99
    assert arm["token_s"]["max"] >= arm["token_s"]["p99"] >= sorted(gaps)[-3] >= 0.02
    assert arm["samples"][0]["first_token_s"][0] + sum(gaps) <= arm["seconds"][0]
    decode = arm["phases"]["decode"]
    assert decode["allocator_s"] >= 0.06
    assert decode["allocator_s"] > decode["longest_call_s"] >= 0.02
    assert sum(phase["calls"] for phase in arm["phases"].values()) >= 2 * arm["calls"]


@pytest.mark.large
def test_a_hoard_loses_on_idle_rss_though_tarn_cannot_count_it(model):
    result = ab(model, "-n", 8, "--allocator", f"{ODD},{ODD}:fault=hoarding", rounds=5)
    plain, hoarder = result["arms"]
    assert hoarder["peak_reserved_bytes"] == plain["peak_reserved_bytes"]
    assert hoarder["comparisons"]["idle_rss"]["verdict"] == "larger"
    assert "idle RSS" in " ".join([result["conclusion"], *result["notes"]])
    for moment in ("peak", "idle", "trimmed"):
        assert hoarder["held_bytes"][moment] - plain["held_bytes"][moment] > 15 * MIB
    assert hoarder["fragmentation"]["idle"] == hoarder["held_bytes"]["idle"] / hoarder["live_bytes"]["idle"]
    assert hoarder["fragmentation"]["trimmed"] is None  # nothing is live
    assert hoarder["rss_timeline"][-1][1] - plain["rss_timeline"][-1][1] > 15 * MIB
    assert sum(phase["page_faults"] for phase in hoarder["phases"].values()) > 0


def test_what_cannot_be_known_is_not_printed(model):
    text = tarn("ab", "-m", model, "-r", 1, "-n", 2, "--allocator", "malloc,arena").stdout.decode()
    malloc, arena = text.partition("peak reserved\n")[2].splitlines()[:2]
    assert malloc.endswith("n/a")
    assert arena.endswith("iB")


def serve(model, *flags):
    return ab(model, "--workload", "serve", "--requests", 16, *flags)


@pytest.mark.slow
def test_every_arm_gets_the_same_traffic_and_the_seed_changes_it(model, tmp_path):
    slow = f"{ODD}:stall_us=300:every=50"
    arms = serve(model, "--arm", "", "--arm", f"--allocator {slow}", "--arm", "--draft lookup -np 2")["arms"]
    assert [arm["same_output"] for arm in arms] == [True] * 3
    assert arms[0]["calls"] == arms[1]["calls"]
    counts = {tuple(len(arm["samples"][0][key]) for key in ("first_token_s", "token_s")) for arm in arms}
    assert len(counts) == 1
    assert counts.pop()[0] == 14  # two clients hang up before their first token
    assert arms[0]["phases"].keys() == {"prefill", "decode", "mixed", "idle"}
    times = [seconds for seconds, _ in arms[0]["rss_timeline"]]
    assert times == sorted(times) == [seconds for seconds, _ in arms[0]["live_timeline"]]
    assert serve(model, "--allocator", "arena", "-s", 1)["arms"][0]["calls"] != arms[0]["calls"]


@pytest.mark.slow
def test_the_traffic_outgrows_its_cache_and_its_trace_replays(model, tmp_path):
    trace = tmp_path / "trace"
    short = serve(model, "--allocator", "arena", "--requests", 24, "--alloc-trace", trace)["arms"][0]
    long = serve(model, "--allocator", "arena", "--requests", 40)["arms"][0]
    assert long["live_bytes"]["idle"] <= 1.1 * short["live_bytes"]["idle"]
    assert sum(row[0] == "trim" and row[4] == "idle" for row in csv.reader(trace.open())) == 3
    replayed = tarn_json("ab", "--replay", trace, "-r", 1, "--allocator", "arena")["arms"][0]
    assert (replayed["live_bytes"], replayed["token_s"]) == (short["live_bytes"], None)


@pytest.mark.parametrize("name", ["in.jsonl", "in.txt", "in.csv"])
def test_a_batch_file_gets_the_tokens_that_batch_gives_it(model, tmp_path, name):
    requests = [
        {"url": "/v1/completions", "body": {"prompt": "One", "max_tokens": 9, "temperature": 1}},
        {"prompt": "Two", "n": 2},
        {"prompt": "Three", "response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}},
        {"prompt": "Four", "max_tokens": 300, "temperature": 2, "stop": list("aeiou1234")},
        {"promt": "Five"},
    ]
    texts = {"in.jsonl": "".join(json.dumps(request) + "\n" for request in requests)}
    (tmp_path / name).write_text(texts.get(name, "word\nOne\nTwo\n"))
    flags = ("-i", tmp_path / name, "-n", 5, *(("-p", "Say {word}") if name == "in.csv" else ()))
    summary = json.loads(tarn("batch", "-m", model, *flags, "-o", tmp_path / "out", "--json").stdout)

    result = tarn("ab", "-m", model, "-r", 1, *flags, "--arm", "", "--arm", "-np 1 --allocator bfc", "--json")
    assert (b"1 request left out; line 5" in result.stderr) == (name == "in.jsonl")
    for arm in json.loads(result.stdout)["arms"]:
        sample = arm["samples"][0]
        assert len(sample["first_token_s"]) + len(sample["token_s"]) == summary["completion_tokens"]
        assert arm["same_output"]


def test_workloads_that_cannot_run(model, tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"promt": "x"}\n')
    assert "line 1" in error_of(tarn("ab", "-m", model, "-i", tmp_path / "bad.jsonl"))
    assert "pipe" in error_of(tarn("ab", "-m", model, "-i", "-"), status=2)
    assert "with -i" in error_of(tarn("ab", "-m", model, "--workload", tmp_path / "bad.jsonl"), status=2)
    assert "serve" in error_of(tarn("ab", "-m", model, "--requests", 3), status=2)
