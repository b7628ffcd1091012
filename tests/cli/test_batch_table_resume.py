"""Batches on tables that are killed, resumed, sharded and merged."""

import random
import shutil
import subprocess
import time

import pytest
from batches import read_lines, with_flags
from driver import ROOT, TARN, error_of, tarn, tarn_json
from tables import read_records, read_table, write_table


class TableJob:
    def __init__(self, model, folder, rows):
        self.rows = [["id", "text"], *([str(i), f"Text {i}, é\nand more"] for i in range(rows))]
        self.source, self.out = write_table(folder / "in.csv", self.rows, delimiter=";"), folder / "out.csv"
        self.answers = folder / "out.csv.answers"
        self.command = ("batch", "-m", model, "-i", self.source, "-p", "Say: {text}", "-o", self.out, "-n", "6")

    def run(self, *flags):
        return tarn(*with_flags(self.command, *flags))

    def resumed(self, *flags):
        return tarn_json(*self.command, *flags)["resumed"]

    def whole(self):
        """From a run of its own."""
        self.run("-o", self.out.with_name("whole.csv"))
        return self.out.with_name("whole.csv").read_bytes()


@pytest.fixture
def job(model, tmp_path):
    return TableJob(model, tmp_path, 9)


@pytest.mark.slow
def test_twenty_kills_lose_no_row(model, tmp_path):
    job, rng = TableJob(model, tmp_path, 400), random.Random(1)
    whole = job.whole()
    for _ in range(20):
        before = job.answers.read_bytes() if job.answers.exists() else b""
        with subprocess.Popen([TARN, *job.command, "-np", "2", "-q"]) as process:
            while process.poll() is None and (not job.answers.exists() or job.answers.stat().st_size <= len(before)):
                time.sleep(0.001)
            time.sleep(rng.random() / 200)
            process.kill()
        assert job.answers.read_bytes().startswith(before[: before.rfind(b"\n") + 1])
        if job.out.exists():  # the job was quicker than the kills
            assert job.out.read_bytes() == whole
            job.out.unlink()
            job.answers.write_bytes(job.answers.read_bytes()[:9999])
    assert job.resumed() > 0
    assert job.out.read_bytes() == whole
    assert [row[:2] for row in read_table(job.out, ";")] == job.rows
    assert not list(tmp_path.glob("*.tmp"))


def test_a_trial_and_new_rows_are_resumed(job):
    whole = job.whole()
    assert job.resumed("--limit", 3) == 0
    assert len(read_records(job.out, ";")) == 3
    job.out.chmod(0o600)
    assert [job.resumed(), job.resumed("--limit", 3)] == [3, 9]
    assert (job.out.read_bytes(), job.out.stat().st_mode & 0o777) == (whole, 0o600)
    # A column that the template does not name may change.
    write_table(job.source, [job.rows[0], *(["x", text] for _, text in job.rows[1:]), ["x", "new"]])
    assert job.resumed() == 9
    assert [row["id"] for row in read_records(job.out)] == ["x"] * 10


def test_a_table_is_overwritten_only_if_it_is_as_tarn_left_it(job):
    job.out.write_text("My thesis")
    assert "the file exists" in error_of(job.run())
    assert (job.out.read_text(), job.answers.exists()) == ("My thesis", False)
    assert job.resumed("--overwrite") == 0
    whole = job.out.read_bytes()
    assert "another prompt template" in error_of(job.run("-p", "{text}"))
    job.out.write_bytes(whole + b"9;corrected\n")
    assert "other than tarn has written" in error_of(job.run())
    assert job.out.read_bytes() == whole + b"9;corrected\n"
    job.out.unlink()
    assert (job.resumed(), job.out.read_bytes()) == (9, whole)
    job.out.unlink()
    assert job.resumed("-p", "{text}") == 0


@pytest.mark.slow
def test_what_happens_to_a_table_while_its_job_runs_loses_nothing(model, tmp_path):
    job = TableJob(model, tmp_path, 400)
    job.run("--limit", 2)
    trial = job.answers.read_bytes()
    with subprocess.Popen([TARN, *job.command, "-np", "1", "-q"], stderr=subprocess.PIPE) as process:
        while job.out.exists():
            time.sleep(0.001)
        job.out.write_text("Saved from a spreadsheet")
        assert process.wait(120) == 1
        assert b"the answers are kept" in process.stderr.read()
    assert job.out.read_text() == "Saved from a spreadsheet"
    # As if it had been killed before its first answer. That is not a user who deleted the table.
    job.out.unlink()
    job.answers.write_bytes(b"".join(job.answers.read_bytes().splitlines(keepends=True)[: trial.count(b"\n") + 1]))
    assert "another --seed" in error_of(job.run("-s", 1))


def test_truncated_rows_are_redone(job):
    job.run("-n", 2)
    assert "'row-2' has been changed" in error_of(job.run("--redo", "truncated", "--shard", "0/2"))
    summary = tarn_json(*job.command, "--redo", "truncated", "--limit", 1)
    assert (summary["requests"], summary["resumed"], summary["truncated"]) == (9, 8, 9)
    assert job.resumed("--redo", "truncated") == 0
    assert job.out.read_bytes() == job.whole()
    assert job.resumed() == 9


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_shards_merge_without_the_jobs_flags(job, tmp_path, suffix):
    job.source.write_bytes(("A title\n" + job.source.read_text()).encode("cp1252"))
    flags = ("--encoding", "cp1252", "--choices", "a,b")
    job.run(*flags)
    parts = [tmp_path / f"part{i}.{suffix}" for i in range(2)]
    for i, part in enumerate(parts):
        assert job.run(*flags, "--shard", f"{i}/2", "-o", part).returncode == 0
    merge = ("merge", "-i", job.source, "-o", tmp_path / "all.csv")
    assert "4 of 9 answers missing, so nothing is written: row-2, row-4" in error_of(tarn(*merge, parts[0]))
    assert tarn_json(*merge, *parts) == {"requests": 9, "failed": 0, "missing": []}
    assert (tmp_path / "all.csv").read_bytes() == job.out.read_bytes()
    assert len(read_lines(tarn(*merge, *parts, "-o", "-").stdout)) == 9


def test_lines_that_an_earlier_version_wrote_under_a_tables_name_resume(model, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text('{"prompt": "One", "max_tokens": 2}\n{}\n{"prompt": "Three", "max_tokens": 2}\n')
    out.write_bytes((ROOT / "tests" / "data" / "batch-v1.jsonl").read_bytes())
    assert tarn("batch", "-m", model, "-i", source, "-o", out).returncode == 3
    assert [line["custom_id"] for line in read_lines(out)] == ["line-1", "line-2", "line-3"]


def test_a_table_with_lines_of_version_2_resumes(model, tmp_path):
    for name in ("table-v2.csv", "table-v2.csv.answers"):
        shutil.copy(ROOT / "tests" / "data" / name, tmp_path)
    source, out = write_table(tmp_path / "in.csv", [["id", "text"], [1, "One"], [2, "Two"]]), tmp_path / "table-v2.csv"
    old = out.read_bytes()
    summary = tarn_json("batch", "-m", model, "-i", source, "-p", "Say: {text}", "--choices", "a,b", "-o", out)
    assert (summary["resumed"], summary["requests"]) == (1, 2)
    assert out.read_bytes().startswith(old)
