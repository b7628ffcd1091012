import os
import pty
import signal
import subprocess

import pytest
from driver import TARN, error_of, score, tarn, tarn_json, tokenize


def run(model, *flags, **options):
    return tarn_json("run", "-m", model, "--raw", *flags, **options)


def test_the_json_has_every_field_and_the_models_own_logprobs(model):
    result = run(model, "-p", "hello", "-n", 80, "-s", 7, "--temp", 1.5, "--ignore-eos")
    assert (result["seed"], result["finish_reason"], len(result["ids"])) == (7, "length", 80)
    assert result["prompt_ids"] == tokenize(model, "hello")
    assert result["logprobs"] == score(model, result["prompt_ids"] + result["ids"])["logprobs"][-80:]
    stats = result["stats"]
    assert stats["isa"] == tarn_json("info")["isa"]
    assert all(stats[key] > 0 for key in ("load_s", "first_token_s", "prefill_tok_s", "decode_tok_s", "peak_rss_bytes"))
    assert stats["kv_bytes"] == 128 * 2 * 2 * 2 * 68  # tokens, layers, heads, keys and values, bytes a head


def test_the_stream_is_the_json_text(model):
    flags = ("-p", "hello", "-n", 200, "-s", 3, "--ignore-eos")
    streamed = tarn("run", "-m", model, "--raw", *flags)
    assert streamed.stdout.decode().removesuffix("\n") == run(model, *flags)["text"].removesuffix("\n")
    assert streamed.stderr == b""


def test_a_seed_repeats_an_answer(model):
    first = run(model, "-p", "a", "-n", 30, "--ignore-eos")
    again = ("-p", "a", "-n", 30, "--ignore-eos", "-t", 3, "-s")
    assert run(model, *again, first["seed"])["ids"] == first["ids"]
    assert run(model, *again, first["seed"] + 1)["ids"] != first["ids"]


@pytest.mark.parametrize("flags", [("--top-k", 1), ("--top-p", 0), ("--min-p", 1)])
def test_the_tightest_filter_is_greedy(model, flags):
    assert run(model, "-p", "a", "-n", 20, *flags)["ids"] == run(model, "-p", "a", "-n", 20, "--temp", 0)["ids"]


def test_an_end_token_stops_the_answer(model):
    result = run(model, "-p", "a", "-s", 1, "--temp", 100, "--top-k", 0, "--top-p", 1, "--min-p", 0)
    assert result["finish_reason"] == "stop"
    assert result["ids"][-1] in (2, 4, 5)
    assert not {2, 4, 5} & set(result["ids"][:-1])


def test_prompts_come_from_flags_files_and_pipes(model, tmp_path):
    (tmp_path / "prompt").write_text("one two")
    expected = tokenize(model, "one two")
    assert run(model, "-n", 0, "-f", tmp_path / "prompt")["prompt_ids"] == expected
    assert run(model, "-n", 0, stdin=b"one two")["prompt_ids"] == expected
    assert run(model, "-n", 0, "-p", "one", stdin=b" two")["prompt_ids"] == expected
    assert "cannot read" in error_of(tarn("run", "-m", model, "--raw", "-f", tmp_path))


@pytest.mark.parametrize("text", ["-np", "--json", "[a,b]", "<|im_end|>", "{}", "%%", "--"])
def test_a_prompt_stays_text(model, text):
    ids = run(model, "-p", text, "-n", 0)["prompt_ids"]
    assert ids == tokenize(model, text)
    assert min(ids[1:]) > 5


@pytest.mark.parametrize("kv", ["f16", "q8", "q4"])
def test_a_full_context_is_reported(model, kv):
    result = tarn("run", "-m", model, "--raw", "-p", "a", "-c", 8, "--kv", kv, "--ignore-eos")
    assert result.returncode == 0
    assert b"context of 8 tokens is full" in result.stderr
    assert "context of 8" in error_of(tarn("run", "-m", model, "--raw", "-p", "word " * 9, "-c", 8))


def endless(model, **streams):
    command = [TARN, "run", "-m", model, "--raw", "-p", "a", "--ignore-eos"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **streams)


def test_a_closed_pipe_ends_it_quietly(model):
    with endless(model, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_an_interrupt_exits_with_130(model):
    with endless(model, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_full_disk_is_an_error(model):
    with open("/dev/full", "wb") as full, endless(model, stdout=full) as process:
        assert process.wait(60) == 1
        assert b"No space left" in process.stderr.read()


def test_tokens_cannot_drive_a_terminal(model):
    ours, theirs = pty.openpty()
    escape = 6 + 0x1B
    subprocess.run([TARN, "tokenize", "-m", model, "--decode", f"{escape}"], stdout=theirs, check=True)
    shown = os.read(ours, 100)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b" not in shown
    assert b"1b" in shown.lower()


@pytest.mark.parametrize("temperature", [0, 0.3])
def test_drafting_changes_no_output(model, temperature, tmp_path):
    job = ("run", "-m", model, "--raw", "-p", "abc" * 20, "-n", 200, "--ignore-eos", "-s", 1, "--temp", temperature)
    job += ("--repeat-penalty", 0.3)  # so that it repeats itself
    drafted, plain = tarn_json(*job), tarn_json(*job, "--draft", "off")
    traced = tarn_json(*job, "--alloc-trace", tmp_path / "trace.csv")  # its drafts do not depend on the clock
    assert traced.pop("stats")["accepted_tokens"] > 20
    del drafted["stats"]
    assert plain.pop("stats")["drafted_tokens"] == 0
    assert drafted == traced == plain
