"""Positional arguments, several files in a prompt, a system prompt from a file, and flags that are repeated."""

import json
import re

import pytest
from driver import commands, error_of, tarn, tarn_json


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    for name, text in {"a.txt": "alpha\n", "b.txt": "beta\r\n\r\n", "sub/a.txt": "other", "empty.txt": "\n"}.items():
        (tmp_path / name).write_bytes(text.encode())


def prompt_ids(*arguments, stdin=b""):
    return tarn_json("run", "-n", 0, "-t", 1, *arguments, stdin=stdin)["prompt_ids"]


def ids_of(model, text, system=None):
    """By another route, which knows none of the forms."""
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": text}]
    return tarn_json("tokenize", "-m", model, "--messages", "-", stdin=json.dumps(messages).encode())["ids"]


def warnings_of(*arguments):
    result = tarn(*arguments)
    assert result.returncode == 0, result.stderr
    return re.findall(r"tarn: warning: (.*)", result.stderr.decode())


@pytest.mark.parametrize(
    ("words", "prompt"),
    [
        (["MODEL", "Why not?"], "Why not?"),
        (["-m", "MODEL", "Why not?"], "Why not?"),
        (["Why not?", "-hf", "MODEL"], "Why not?"),
        (["-p", "Why not?", "MODEL"], "Why not?"),
        (["-qs", "7", "MODEL", "--stats", "why", "not", "chat", "-s7"], "why not chat"),
        (["-fa", "MODEL", "-fa", "on", "on"], "on"),
        (["-m", "MODEL", "-fa", "ON", "-fa", "yes", "-f", "a.txt"], "alpha\n"),
        (["MODEL", "- milk"], "- milk"),
        (["MODEL", "-5", "squared"], "-5 squared"),
        (["MODEL", "--temp is what?"], "--temp is what?"),
        (["MODEL", "-p", "-np"], "-np"),
        (["MODEL", "-pone two"], "one two"),
        (["MODEL", "[a,b]", "++"], "[a,b] ++"),
        (["MODEL", "-f", "a.txt"], "alpha\n"),
        (["MODEL", "-f", "a.txt", "-f", "a.txt"], "alpha\n"),
        (["MODEL", "-f", "a.txt", "-f", "b.txt"], "a.txt:\nalpha\n\nb.txt:\nbeta"),
        (["-f", "sub/a.txt", "MODEL", "Why?"], "a.txt:\nother\n\nWhy?"),
        (["MODEL", "Why?", "-f", "a.txt", "b.txt"], "a.txt:\nalpha\n\nb.txt:\nbeta\n\nWhy?"),
        (["MODEL", "-f", "a.txt", "sub/a.txt", "Why?"], "a.txt:\nalpha\n\nsub/a.txt:\nother\n\nWhy?"),
    ],
)
def test_the_prompt_of_run(model, words, prompt):
    assert prompt_ids(*(model if word == "MODEL" else word for word in words)) == ids_of(model, prompt)


def test_after_two_dashes_nothing_is_a_flag(model):
    result = tarn("run", model, "-n", 0, "--json", "--", "--help", "-np", "-")
    assert json.loads(result.stdout)["prompt_ids"] == ids_of(model, "--help -np -")


@pytest.mark.parametrize(
    ("words", "prompt"),
    [
        ([], "piped\n"),
        (["Why?"], "Why?\n\npiped\n"),
        (["-f", "-"], "piped\n"),
        (["-f", "a.txt"], "alpha\n"),
        (["Why?", "-f", "a.txt"], "a.txt:\nalpha\n\nWhy?\n\npiped\n"),
        (["Why?", "-f", "-", "-f", "a.txt"], "standard input:\npiped\n\na.txt:\nalpha\n\nWhy?"),
    ],
)
def test_piped_input(model, words, prompt):
    assert prompt_ids(model, *words, stdin=b"piped\n") == ids_of(model, prompt)


def test_raw_parts_are_only_concatenated(model):
    expected = tarn_json("tokenize", model, "alpha\nother", "and", "so")["ids"]
    assert prompt_ids(model, "--raw", "-f", "a.txt", "-f", "sub/a.txt", " and ", stdin=b"so") == expected


def test_the_first_message_of_a_chat_is_what_slash_file_sends(model, tmp_path):
    def first_message(session, *words, stdin=b""):
        assert tarn("chat", model, "-n", 1, "-t", 1, "--session", session, *words, stdin=stdin).returncode == 0
        return json.loads((tmp_path / session).read_text())["messages"][0]["content"]

    typed = first_message("typed.json", stdin=b"/file a.txt\n/file b.txt\nWhy?\n")
    given = first_message("given.json", "Why?", "-f", "a.txt", "-f", "b.txt", stdin=b"And then?\n")
    assert typed == given == "a.txt:\nalpha\n\nb.txt:\nbeta\n\nWhy?"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("run", "the model is missing; give it after `tarn run`"),
        ("run x why --tmep 1", "'--tmep' was not expected; see tarn run --help, or put -- before"),
        ("run x -p why not", "'not' was not expected; see tarn run --help, or give the text once, in quotes"),
        ("run x why -sys Be brief", "'brief' was not expected"),
        ("run x -", "'-' was not expected"),
        ("run x why -n", "needs a value"),
        ("info x y", "'y' was not expected"),
        ("serve x -m y", "'x' was not expected"),
        ("score x a.txt", "'a.txt' was not expected"),
        ("run x why -sys a -sysf a.txt", "excludes"),
        ("run x why --raw -sysf a.txt", "excludes"),
        ("run x why -sysf -", "give a file"),
    ],
)
def test_wrong_usage(arguments, hint):
    assert hint in error_of(tarn(*arguments.split()), status=2)


def test_a_file_that_is_missing_or_empty_is_named(model):
    assert "gone.txt" in error_of(tarn("run", model, "-f", "gone.txt", "-f", "a.txt"))
    assert "gone.txt" in error_of(tarn("run", model, "why", "-sysf", "gone.txt"))
    assert "empty.txt: the file is empty" in error_of(tarn("run", model, "-f", "a.txt", "-f", "empty.txt"))


def test_every_command_that_runs_a_model_takes_it_first():
    needs = {"batch": ["-i", "a.txt", "-o", "out"], "convert": ["--weights", "q8_0", "-o", "out"], "run": ["why"]}
    needs["serve"] = ["--port", 0]
    for command in set(commands()) - {"merge", "models", "completion", "manual"}:
        assert re.search(rf"Usage: tarn {command} \[?\[-m\] MODEL", tarn(command, "--help").stdout.decode())
        assert "gone.gguf: " in error_of(tarn(command, "gone.gguf", *needs.get(command, [])))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_system_prompt_from_a_file(model, tmp_path, encoding, newline):
    (tmp_path / "system").write_bytes("Sé brief.\n\nVery.\n\n".replace("\n", newline).encode(encoding))
    assert prompt_ids(model, "Why?", "-sysf", "system") == ids_of(model, "Why?", "Sé brief.\n\nVery.")


def test_no_output_replaces_a_file_of_the_prompt(model, tmp_path):
    for job in (
        ("batch", model, "-i", "b.txt", "-sysf", "a.txt", "--overwrite", "-o"),
        ("chat", model, "-sysf", "a.txt", "--session"),
        ("run", model, "-f", "a.txt", "-f", "b.txt", "--alloc-trace"),
    ):
        assert "would be overwritten" in error_of(tarn(*job, "a.txt"))
    assert "the model itself" in error_of(tarn("run", model, "why", "--alloc-trace", model))
    assert (tmp_path / "a.txt").read_text() == "alpha\n"


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("-p x -sys a.txt", "use -sysf"),
        ("-p x -sysf empty.txt", "empty.txt is empty"),
        ("a.txt", "use -f"),
        ("-p x -t 2 --threads 1", "-t/--threads is given more than once"),
        ("-p x -ub 8 --ubatch-size=4", "-ub/--ubatch-size is given more than once"),
        ("-p x --temp 1 --temp 0", "--temp is given more than once"),
        ("-p x -p y", "-p/--prompt is given more than once"),
        ("-p x -sys sub", None),
        ("-p x -t 1 --threads 1 --json --json --stop a --stop b -f a.txt -f b.txt", None),
        ("-p x -t 2 -t 1 -sys a.txt -q", None),
    ],
)
def test_warnings(model, flags, warning):
    warnings = warnings_of("run", model, "-n", 0, *flags.split())
    assert [warning in line for line in warnings] == [True] * bool(warning)


def test_a_file_that_another_overrides_gets_a_warning(model):
    assert "-f/--file" in warnings_of("score", model, "-f", "a.txt", "-f", "b.txt")[0]


def test_an_arm_overrides_the_shared_flags_without_a_warning(model):
    job = ("ab", model, "-t", 1, "-n", 1, "-r", 1)
    assert not warnings_of(*job, "--kv", "f16", "--arm", "--kv q8", "--arm", "--kv q4")
    assert not warnings_of(*job, "--allocator", "malloc", "--allocator", "arena")
