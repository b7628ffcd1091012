"""A server's prefix cache: within the memory limit, and on disk across restarts."""

import os
import random
import resource
import stat

import pytest
from driver import TARN, error_of, tarn
from scripted import write_adapter
from serving import eventually, serving


def prompt_of(seed, size=300):
    return random.Random(seed).choices(range(10, 500), k=size)


def ask(server, prompt, **fields):
    """The tokens that the cache had, and the answer with its log-probabilities."""
    request = {"model": "any", "prompt": prompt, "max_tokens": 4, "logprobs": 2, "seed": 1, "ignore_eos": True}
    reply = server.post("/v1/completions", request | fields)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"]


def ask_once(model, folder, prompt, *flags, **fields):
    with serving(TARN, model, "-t", 1, "--cache-dir", folder, *flags) as server:
        return ask(server, prompt, **fields)


@pytest.mark.parametrize("shape", ["micro-llama", "micro-mistral", "micro-gemma3", "micro-qwen35"])
def test_a_prompt_is_cached_after_a_restart_and_gets_the_same_bits(synth, tmp_path, shape):
    model, folder = synth(shape), tmp_path / "new" / "cache"
    with serving(TARN, model, "-t", 1, "--no-prefix-cache") as server:
        _, alone = ask(server, prompt_of(1))
    assert ask_once(model, folder, prompt_of(1)) == (0, alone)
    assert ask_once(model, folder, prompt_of(1)) == (256, alone)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert all(file.read_bytes().startswith(b"tarn prefix cache, version 1\n") for file in folder.iterdir())


def test_it_survives_a_kill_and_is_shared_with_a_running_server(synth, tmp_path):
    arguments = (synth("micro-llama"), "-t", 1, "--cache-dir", tmp_path)
    with serving(TARN, *arguments) as killed, serving(TARN, *arguments) as other:
        _, answer = ask(killed, prompt_of(1))
        eventually(lambda: len(list(tmp_path.glob("*.tarn-cache"))) == 4)
        killed.process.kill()
        killed.process.wait()
        assert ask(other, prompt_of(1)) == (256, answer)
        eventually(lambda: other.metrics()["disk_cache_read_tokens_total"] == 256)


@pytest.mark.parametrize("shape", ["micro-gemma3", "micro-qwen35"])
def test_a_prompt_too_large_for_the_folder_leaves_no_useless_file(synth, tmp_path, shape):
    limit = ("--cache-dir-limit", "100KiB")
    ask_once(synth(shape), tmp_path, prompt_of(1, 1500), *limit)
    has_files = any(tmp_path.iterdir())
    assert has_files == (ask_once(synth(shape), tmp_path, prompt_of(1, 1500), *limit)[0] > 0)


def test_whatever_changes_the_bits_has_files_of_its_own(synth, tmp_path):
    model, folder, prompt = synth("micro-llama", "q8_0"), tmp_path / "cache", prompt_of(1, 70)
    one, two = (write_adapter(tmp_path / f"{name}.gguf", "micro-llama", seed) for seed, name in enumerate("ab"))
    for flags in [(), ("--kv", "q4"), ("--lora", one), ("--lora", two), ("--lora", f"{one}:0.5")]:
        assert ask_once(model, folder, prompt, *flags)[0] == 0, flags
    assert ask_once(synth("micro-llama", "q4_0"), folder, prompt)[0] == 0
    assert ask_once(model, folder, prompt, "-ub", 16, "-np", 2)[0] == 64


def test_the_least_recently_used_go_and_other_files_stay(synth, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    os.utime(tmp_path / "notes.txt", (0, 0))
    model, limit = synth("micro-llama"), ("--cache-dir-limit", "256KiB")
    with serving(TARN, model, "-t", 1, "--cache-dir", tmp_path, *limit) as server:
        for seed in range(1, 12):
            ask(server, prompt_of(0))
            ask(server, prompt_of(seed))
    assert sum(file.stat().st_size for file in tmp_path.glob("*.tarn-cache")) <= 256 << 10
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with serving(TARN, model, "-t", 1, "--cache-dir", tmp_path) as server:
        assert [ask(server, prompt_of(seed))[0] for seed in (0, 11, 1)] == [256, 256, 0]


def test_a_disk_that_takes_nothing_costs_one_warning(synth, tmp_path):
    with serving(TARN, synth("micro-llama"), "-t", 1, "--cache-dir", tmp_path) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        assert [ask(server, prompt_of(seed))[0] for seed in (1, 2, 1)] == [0, 0, 299]
        server.process.terminate()
        assert server.process.wait(120) == 130
        assert server.log().count(f"{tmp_path}: cannot write: File too large") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["file", "file/cache"])
def test_an_unusable_folder_is_an_error_at_the_start(model, tmp_path, name):
    (tmp_path / "file").write_text("mine")
    error = error_of(tarn("serve", model, "--port", 0, "--cache-dir", tmp_path / name, timeout=60))
    assert f"{tmp_path / name}: cannot keep the prefix cache there: Not a directory" in error
