"""ab --arm: any settings, models and builds."""

import csv
import json
import shlex
import shutil
import subprocess
import sys

import pytest
from driver import ODD, TARN, error_of, tarn, tarn_json


def command(*arms, flags=()):
    rounds = () if "-r" in flags else ("-r", 1)
    return ("ab", *rounds, "-n", 4, *flags, *(word for arm in arms for word in ("--arm", arm)))


def test_only_some_settings_may_change_the_output(model, synth, tmp_path):
    other = shutil.copy(synth("tiny-qwen3"), tmp_path / "a model.gguf")
    same = ["", "", "-t 2 -ub 3", "--isa scalar --allocator bfc", "--draft lookup", f"-md {model}", "-ctk q8"]
    different = ["--kv q4", f"-m {shlex.quote(str(other))}"]
    table = tmp_path / "ab.csv"
    result = tarn_json(*command(*same, *different, flags=("-m", model, "-t", 1, "--csv", table)))
    arms = result["arms"]
    assert [arm["name"] for arm in arms] == same + different
    assert [arm["same_output"] for arm in arms] == [True] * len(same) + [False] * 2
    assert [arm["output_may_differ"] for arm in arms] == [False] * len(same) + [True] * 2
    assert all(arm["same_outputs"] for arm in arms)
    assert not result["outputs_identical"]
    assert "--kv q4 has another type of KV cache than (defaults), and its outputs differ" in result["notes"][0]
    assert arms[-2]["cache"]["peak_bytes"] < arms[0]["cache"]["peak_bytes"]
    assert [row["name"] for row in csv.DictReader(table.open())][-2] == "'--kv q4"  # and so no formula


def test_an_arms_flags_override_the_shared_ones(model):
    def cache_bytes(*arms, flags=()):
        result = tarn_json(*command(*arms, flags=("-m", model, "--allocator", "caching", *flags)))
        return [(arm["allocator"], arm["cache"]["peak_bytes"]) for arm in result["arms"]]

    assert cache_bytes("", "--kv q8", flags=("--kv=f32",)) == cache_bytes("--kv f32", "")


def test_a_difference_between_arms_that_must_agree_is_a_failure(model):
    arms = ("--kv q4", "", "-t 1", f"--allocator {ODD}:fault=scribbling")
    result = tarn(*command(*arms, flags=("-m", model, "--json")))
    assert result.returncode == 1
    assert [arm["same_outputs"] for arm in json.loads(result.stdout)["arms"]] == [True, True, True, False]


def test_of_two_arms_that_disagree_the_plugin_is_blamed(model):
    result = tarn(*command(f"--allocator {ODD}:fault=scribbling", "--allocator malloc", flags=("-m", model, "--json")))
    assert [arm["same_outputs"] for arm in json.loads(result.stdout)["arms"]] == [False, True]


def test_an_empty_value_after_an_equals_sign_is_an_arm(model):
    arms = tarn_json(*command(flags=("-m", model, "--arm=", "--arm=--kv=q4", "--arm=")))["arms"]
    assert [arm["name"] for arm in arms] == ["", "--kv=q4", ""]


def test_an_arm_can_turn_a_shared_switch_off(model):
    def calls(*arms, flags=()):
        result = tarn_json(*command(*arms, flags=("-m", model, "--workload", "chat", "-ub", 16, *flags)))
        return [arm["calls"] for arm in result["arms"]]

    without, cached = calls("", "--no-prefix-cache=false", flags=("--no-prefix-cache",))
    assert without > cached == calls("")[0]


def test_arms_that_fail_in_a_later_round(model, tmp_path):
    def dying_at(sample, name):
        path = tmp_path / name
        path.write_text(f"""#!/bin/sh
[ "$1" = ab ] && echo >> "$0.count" && [ "$(wc -l < "$0.count")" -ge {sample} ] && exit 3
exec {shlex.quote(str(TARN))} "$@"
""")
        path.chmod(0o755)
        return f"--binary {path}"

    flags = ("-m", model, "-r", 3, "--csv", tmp_path / "ab.csv")
    first, second, third = tarn_json(*command(dying_at(3, "a"), "", "", flags=flags))["arms"]
    assert (first["verdict"], len(first["seconds"]), first["token_s"]) == ("failed", 1, None)
    assert (second["verdict"], len(second["seconds"]), third["same_output"]) == ("baseline", 3, True)
    assert "no arm got through" in error_of(tarn(*command(dying_at(3, "b"), dying_at(4, "c"), flags=flags)), status=1)


def test_a_timeout_ends_all_that_an_arm_has_started(model, tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec 9>"$0.lock"\nflock 9\nsh -c "sleep 30; true"\ntrue\n')
    wrapper.chmod(0o755)
    assert "timed out" in error_of(tarn(*command(f"--binary {wrapper}", flags=("-m", model, "--timeout", 1))), status=1)
    # Each of the three processes holds the lock for as long as it lives.
    assert subprocess.run(["flock", "--timeout", "15", f"{wrapper}.lock", "true"], check=False).returncode == 0


def test_one_round_claims_no_interval(model):
    text = tarn(*command("", "", flags=("-m", model))).stdout.decode()
    assert text.splitlines()[5].split()[-4:-2] == ["n/a", "inconclusive"]
    assert "one round gives no intervals" in text


@pytest.fixture
def released(tmp_path):
    """Answers as the first release does: with only the time and the counts, and a hash that -np changes."""
    path = tmp_path / "released"
    path.write_text(f"""#!{sys.executable}
import json, subprocess, sys
output = subprocess.run([{str(TARN)!r}, *sys.argv[1:]], stdout=subprocess.PIPE, check=True).stdout
if sys.argv[1] == "ab":
    sample = json.loads(output)
    sample["hash"] ^= "--parallel" in sys.argv
    print("\\n" + json.dumps({{key: sample[key] for key in ("seconds", "hash", "counts")}} | {{"timeline": []}}))
""")
    path.chmod(0o755)
    return path


def test_an_older_builds_order_of_hashing_is_no_corruption(model, released):
    arms = (f"--binary {released} {flags}" for flags in ("", "--allocator bfc", "-np 2"))
    result = tarn_json(*command(*arms, flags=("-m", model, "--workload", "batch")))
    assert [arm["same_output"] for arm in result["arms"]] == [True, True, None]


def test_builds_may_differ_in_a_replay(model, released, tmp_path):
    trace = tmp_path / "trace"
    tarn_json(*command("", flags=("-m", model, "--alloc-trace", trace)))
    result = tarn_json("ab", "-r", 1, "--replay", trace, "--arm", "", "--arm", f"--binary {released} -np 2")
    assert [(arm["same_output"], arm["output_may_differ"]) for arm in result["arms"]] == [(True, False), (False, True)]


def test_another_build(model, released, tmp_path):
    arms = (f"--binary {released}", "", "--binary true")
    old, own, wrong = tarn_json(*command(*arms, flags=("-m", model, "--html", tmp_path / "page")))["arms"]
    assert (old["verdict"], old["token_s"], old["idle_rss_bytes"], old["phases"]) == ("baseline", None, None, None)
    assert (own["same_output"], own["output_may_differ"], own["comparisons"]["token_p99"]) == (True, True, None)
    assert own["token_s"]["p99"] > 0
    assert wrong["error"] == "exited without a result"
    assert b"n/a" in tarn(*command(*arms[:2], flags=("-m", model))).stdout


@pytest.mark.parametrize(
    ("arm", "status", "cause"),
    [
        ("--kv q3", 2, "--arm '--kv q3': --kv: 'q3' is unknown"),
        ("--workload chat", 2, "an arm takes"),
        ("arena", 2, "--allocator"),
        ("-m 'open", 2, "quote"),
        ("-m $(touch x)", 2, "special to the shell"),
        ("--allocator cashing", 2, "caching"),
        ("--draft model", 2, "-md"),
        ("--binary /no/such/tarn", 1, "/no/such/tarn: cannot be run"),
        ("--binary ''", 2, "--binary is empty"),
        ("-m no-such.gguf", 1, "no-such.gguf"),
    ],
)
def test_a_bad_arm_is_refused_before_the_work(model, arm, status, cause):
    assert cause in error_of(tarn(*command("", arm, flags=("-m", model))), status=status)


def test_arms_and_outputs_that_do_not_go_together(model, tmp_path):
    assert "each --arm" in error_of(tarn(*command("", flags=("-m", model, "--allocator", "arena,bfc"))), status=2)
    assert "-m MODEL" in error_of(tarn(*command(f"-m {model}", "")), status=2)
    assert "-i is empty" in error_of(tarn(*command("", flags=("-m", model, "-i", ""))), status=1)
    for flags in (("--text",), ("--encoding", "latin1")):
        assert "-i FILE" in error_of(tarn(*command("", flags=("-m", model, *flags))), status=2)
    copy = shutil.copy(model, tmp_path)
    assert "overwritten" in error_of(tarn(*command(f"-m {copy}", flags=("--html", copy))), status=2)
