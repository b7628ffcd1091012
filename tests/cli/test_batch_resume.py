"""Batches that are killed, resumed, sharded and merged."""

import json
import random
import re
import resource
import shutil
import signal
import subprocess
import time

import pytest
from batches import batch, body, choices_by_id, mixed_requests, read_lines, with_flags, write_lines
from driver import ROOT, TARN, error_of, tarn, tarn_json
from scripted import write_model
from terminal import Terminal


class Job:
    def __init__(self, model, folder, requests):
        self.requests, self.out = requests, folder / "out.jsonl"
        self.source = write_lines(folder / "in.jsonl", requests)
        self.command = ("batch", "-m", model, "-i", self.source, "-o", self.out)

    def run(self, *flags, **options):
        return tarn(*with_flags(self.command, *flags), **options)

    def start(self, *flags, **options):
        return subprocess.Popen([TARN, *self.command, *map(str, flags)], stderr=subprocess.PIPE, **options)

    def size(self):
        return self.out.stat().st_size if self.out.exists() else 0

    def wait_for_more(self, process):
        size = self.size()
        while self.size() <= size and process.poll() is None:
            time.sleep(0.001)

    def answers(self):
        return [(line["custom_id"], body(line)["choices"]) for line in read_lines(self.out)]


@pytest.fixture
def job(model, tmp_path):
    return Job(model, tmp_path, list(mixed_requests(12, longest=10)))


@pytest.fixture
def long_job(model, tmp_path):
    return Job(model, tmp_path, list(mixed_requests(200)))


@pytest.fixture(scope="module")
def long_answers(model):
    return list(choices_by_id(batch(model, mixed_requests(200))).items())


@pytest.mark.slow
def test_twenty_kills(long_job, long_answers):
    rng, kills = random.Random(1), 0
    while kills < 20:
        before = long_job.out.read_bytes() if long_job.out.exists() else b""
        with long_job.start("-np", rng.choice([1, 3, 8])) as process:
            if rng.random() < 0.8:
                long_job.wait_for_more(process)
            time.sleep(rng.random() / 100)
            process.kill()
            assert process.wait() in (0, -signal.SIGKILL)
        after = long_job.out.read_bytes() if long_job.out.exists() else b""
        assert after.startswith(before[: before.rfind(b"\n") + 1])
        if after.count(b"\n") < 200:
            kills += 1
        else:  # the job was quicker than the kills
            assert long_job.answers() == long_answers
            long_job.out.write_bytes(after[: len(after) // 4])
    summary = tarn_json(*long_job.command)
    assert 0 < summary["resumed"] < summary["requests"] == 200
    assert long_job.answers() == long_answers


@pytest.mark.slow
def test_signals_a_second_run_and_a_full_disk(long_job, long_answers):
    for ending in (signal.SIGINT, signal.SIGTERM):
        with long_job.start("-np", 1) as process:
            long_job.wait_for_more(process)
            process.send_signal(signal.SIGSTOP)
            assert "already writing" in error_of(long_job.run("--overwrite"))
            process.send_signal(ending)
            process.send_signal(signal.SIGCONT)
            assert process.wait(120) == 130
            assert b"the same command goes on" in process.stderr.read()
    limit = long_job.size() + 9000
    with long_job.start("-q", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) as process:
        assert process.wait(120) == 1
        assert b"free some space" in process.stderr.read()
    done = long_job.answers()
    assert done == long_answers[: len(done)]
    assert long_job.run().returncode == 0
    assert long_job.answers() == long_answers


def test_a_torn_line_is_mended_and_deleted_lines_are_made_again(job):
    job.run()
    expected, lines = job.answers(), job.out.read_bytes().splitlines(keepends=True)
    start = b"".join(lines[:5])
    for left, kept in [
        (start + lines[5][:100], 5),
        (start + b"\0" * 99, 5),
        (start[:-1], 5),
        (lines[0][:9], 0),
        (lines[7] + lines[2] + lines[2], 2),
        (b"".join(lines), 12),
    ]:
        job.out.write_bytes(left)
        assert tarn_json(*job.command)["resumed"] == kept
        assert job.answers() == expected
        assert {line for line in lines if line in left} <= set(job.out.read_bytes().splitlines(keepends=True))
    job.out.write_bytes(start)
    assert tarn_json(*job.command, "-i", "-", stdin=json.dumps(job.requests, indent=1).encode())["resumed"] == 5
    assert job.answers() == expected


def test_failed_lines_count_in_a_resumed_job(model, tmp_path):
    job = Job(model, tmp_path, [{"custom_id": "a", "prompt": "x", "max_tokens": 1}] * 3)
    assert job.run().returncode == 3
    first = job.out.read_bytes()
    assert (job.run().returncode, job.out.read_bytes(), len(read_lines(first))) == (3, first, 3)


def test_the_output_of_another_job_is_left_alone(job, synth, tmp_path):
    job.run()
    torn = job.out.read_bytes()[:-500]
    job.out.write_bytes(torn)
    edited = write_lines(tmp_path / "edited.jsonl", [{"custom_id": "r0", "prompt": "new"}, *job.requests[1:]])
    for flags, hint in [
        (("-m", synth(mix="q8_0")), "another model"),
        (("--kv", "f16"), "cache type"),
        (("--temp", 0), "with another --temp;"),
        (("-s", 1, "--top-k", 3), "with another --seed and another --top-k;"),
        (("-sys", "x", "--redo", "failed"), "with another --system-prompt;"),
        (("-c", 999), "; give at least that"),
        (("-n", 4000), "with -n 2048; add --redo"),
        (("-n", 9, "--redo", "truncated"), "with -n 2048; give at least that"),
        (("-i", edited), "line 1 answers a request of another input"),
        (("--shard", "1/2"), "another input or shard"),
    ]:
        assert hint in error_of(job.run(*flags))
        assert job.out.read_bytes() == torn
    assert tarn_json(*job.command, "-m", shutil.copy(synth(), tmp_path), "-t", 1, "--allocator", "bfc")["resumed"] > 0
    assert tarn_json(*job.command, "--temp", 0, "--overwrite")["resumed"] == 0
    assert len(job.answers()) == 12


def test_only_truncated_or_failed_requests_are_redone(model, tmp_path):
    short = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 1}}}, "temperature": 0}
    job = Job(model, tmp_path, [{"prompt": "a"}, {"prompt": "b"} | short, {"prompt": "7" * 300}, {"prompt": "d"}])
    assert json.loads(job.run("-n", 30, "-c", 200, "--json").stdout)["truncated"] == 2
    first = job.out.read_bytes().splitlines()
    for kind, context, resumed, status in [("truncated", 200, 2, 3), ("failed", 500, 3, 0)]:
        result = job.run("-n", 40, "-c", context, "--redo", kind, "--json")
        assert (result.returncode, json.loads(result.stdout)["resumed"]) == (status, resumed)
        assert job.out.read_bytes().splitlines()[1] == first[1]
    assert job.answers() == list(choices_by_id(batch(model, job.requests, "-n", 40, "-c", 500)).items())
    assert tarn_json(*job.command, "-n", 40, "-c", 500)["resumed"] == 4


def test_a_corrected_request_is_redone_and_a_killed_redo_loses_nothing(model, tmp_path):
    job = Job(model, tmp_path, [{"prompt": "a", "max_tokens": 2}, {"promt": "b"}])
    job.run()
    first = job.out.read_bytes()
    write_lines(job.source, [{"prompt": "a", "max_tokens": 2}, {"prompt": "b", "max_tokens": 2}])
    assert "give --redo failed" in error_of(job.run())
    assert tarn_json(*job.command, "--redo", "failed")["resumed"] == 1
    second = job.out.read_bytes()
    # A redo appends its lines, and drops the old ones only at its end.
    job.out.write_bytes(first + second)
    assert tarn_json(*job.command, "--redo", "failed")["resumed"] == 2
    assert job.out.read_bytes() == second


def test_shards_with_truncated_answers_must_have_one_limit(model, tmp_path):
    job = Job(model, tmp_path, [{"prompt": "a"}] * 2)
    for shard, tokens in (("0/2", 2), ("1/2", 3)):
        job.run("--shard", shard, "-n", tokens, "-o", tmp_path / "part{shard}")
    merge = ("merge", "-i", job.source, "-o", job.out, tmp_path / "part0", tmp_path / "part1")
    assert "part0: unlike other shards, it was made with -n 2" in error_of(tarn(*merge))
    job.run("--shard", "0/2", "-n", 3, "-o", tmp_path / "part0", "--redo", "truncated")
    assert tarn(*merge).returncode == 0


CHANGES = {
    "input cut": lambda job: job.source.write_bytes(job.source.read_bytes()[:999]),
    "input replaced": lambda job: write_lines(job.source.with_name("new"), job.requests * 2).rename(job.source),
    "output emptied": lambda job: job.out.write_bytes(b""),
    "output deleted": lambda job: job.out.unlink(),
    "output replaced": lambda job: shutil.copy(job.out, job.out.with_name("new")).rename(job.out),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_under_a_job_is_no_success(long_job, long_answers, change):
    with long_job.start("-np", 1, "-q") as process:
        long_job.wait_for_more(process)
        process.send_signal(signal.SIGSTOP)
        CHANGES[change](long_job)
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 1
        assert b"while the job ran" in process.stderr.read()
    write_lines(long_job.source, long_job.requests)
    assert long_job.run().returncode == 0
    assert long_job.answers() == long_answers


def test_other_files_are_never_lost(job, tmp_path):
    before = job.source.read_bytes()
    (tmp_path / "link").symlink_to(job.source)
    assert "the input itself" in error_of(job.run("-o", tmp_path / "link", "--overwrite"))
    assert job.source.read_bytes() == before
    assert "no such file" in error_of(job.run("-m", tmp_path / "absent.gguf"))
    assert not job.out.exists()
    for text in (b"My thesis", b"\0\0mine", b'{"id": "theirs"}\n', before):
        job.out.write_bytes(text)
        assert "--overwrite" in error_of(job.run())
        assert "cannot read" in error_of(job.run("-i", tmp_path / "absent", "--overwrite"))
        assert job.out.read_bytes() == text


def test_the_date_is_kept_for_resuming_and_across_shards(tmp_path):
    model = write_model(
        tmp_path / "m.gguf", tokenizer__chat_template="{{ strftime_now('%d') }}{{ messages[0].content }}"
    )
    job = Job(model, tmp_path, [{"prompt": "a", "max_tokens": 9}] * 4)
    # These zones are 26 hours apart, and so never share a date.
    east, west = {"env": {"TZ": "AAA-14"}}, {"env": {"TZ": "BBB+12"}}
    job.run(**west)
    in_the_west = job.answers()
    job.run("--overwrite", **east)
    in_the_east = job.answers()
    assert in_the_east != in_the_west
    job.out.write_bytes(job.out.read_bytes().splitlines(keepends=True)[0])
    assert "the date" in error_of(job.run("--date", "2020-01-01"))
    job.run(**west)
    assert job.answers() == in_the_east

    for shard, zone in (("0/2", east), ("1/2", west)):
        job.run("--shard", shard, "-o", tmp_path / "part{shard}", **zone)
    tarn_json("merge", "-i", job.source, "-o", job.out, "--overwrite", tmp_path / "part0", tmp_path / "part1")
    assert job.answers() == in_the_east


def test_merging_restores_the_order_and_names_what_is_missing(job, tmp_path):
    job.run()
    expected = job.answers()
    parts = [tmp_path / f"part{i}" for i in range(3)]
    again = {f"SLURM_ARRAY_TASK_{name}": "1" if name == "COUNT" else "3" for name in ("ID", "MIN", "MAX", "COUNT")}
    assert "submit all of it" in error_of(job.run("--shard", "slurm", env=again), status=2)
    for task in (1, 3, 5):
        array = {"ID": task, "MIN": 1, "MAX": 5, "STEP": 2, "COUNT": 3}
        env = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in array.items()}
        assert job.run("--shard", "slurm", "-o", tmp_path / "part{shard}", env=env).returncode == 0
    merge = ("merge", "-i", job.source, "-o", job.out)
    assert "--overwrite" in error_of(tarn(*merge, *parts))
    job.out.unlink()
    assert "4 of 12 answers missing, so nothing is written: r1, r4, r7, r10" in error_of(
        tarn(*merge, parts[0], parts[2])
    )
    assert json.loads(tarn(*merge, *parts[:2], "--json").stdout)["missing"] == ["r2", "r5", "r8", "r11"]
    assert "one of the shards" in error_of(tarn(*with_flags(merge, "-o", parts[0], "--overwrite"), *parts))
    assert not job.out.exists()
    assert tarn_json(*merge, *parts[::-1]) == {"requests": 12, "failed": 0, "missing": []}
    assert job.answers() == expected
    job.run("--shard", "1/3", "-o", parts[1], "--overwrite", "-s", 9)
    assert "another --seed" in error_of(tarn(*merge, *parts, "--overwrite"))


def test_an_output_of_version_1_resumes(model, tmp_path):
    job = Job(model, tmp_path, [{"prompt": "One", "max_tokens": 2}, {}, {"prompt": "Three", "max_tokens": 2}])
    old = (ROOT / "tests" / "data" / "batch-v1.jsonl").read_bytes()
    job.out.write_bytes(old)
    result = job.run()
    assert result.returncode == 3
    assert b"lacked the BOS" in result.stderr  # this model's template has none
    assert job.out.read_bytes().startswith(old)
    assert [line["custom_id"] for line in read_lines(job.out)] == ["line-1", "line-2", "line-3"]
    job.out.write_bytes(old)
    assert "with -n 2048; add --redo" in error_of(job.run("-n", 4000))
    assert json.loads(job.run("-n", 4000, "--redo", "truncated", "--json").stdout)["resumed"] == 1
    assert json.loads(job.run("-n", 4000, "--json").stdout)["resumed"] == 3
    job.out.write_bytes(old.replace(b"tarn1_", b"tarn3_"))
    assert "upgrade" in error_of(job.run())


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(model, tmp_path):
    job = Job(model, tmp_path, [{"prompt": "a", "max_tokens": 20}] * 50000)
    with Terminal(*job.command) as terminal:
        # A bar has no estimate before the first answer, so look at the first one that has.
        assert re.search(rb"% \d+/50000 done, \d+ tokens/s, [\d.]+ \w+$", terminal.expect(b" left"))
    with job.start("--overwrite") as process:
        line = process.stderr.readline()
        process.kill()
    assert b"/50000 done, " in line
    assert b"\x1b" not in line
