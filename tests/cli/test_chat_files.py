"""Patterns in /file, transcripts, and the notice of a large snapshot."""

import json
import os
import shutil

import pytest
import synth_gguf
from chats import chat, chat_and_log, contents, lines
from driver import ROOT, error_of, tarn
from scripted import write_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {"b.py": "B", "a.py": "A", "Z.py": "Z", ".hidden.py": "H", "c.txt": "C", "[ab].py": "literal"}
    files |= {"x/main.c": "X", "y/main.c": "Y", "binary.py": "\0", "empty.py": "", "folder.py/inner": "I"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / "pipe.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("?.py", {"Z.py": "Z", "a.py": "A", "b.py": "B"}),
        ("~/[ba].py", {"a.py": "A", "b.py": "B"}),
        ("[ab].py", {"[ab].py": "literal"}),
        ("~/*/main.c", {"x/main.c": "X", "y/main.c": "Y"}),
        ("{c.txt,a*,a.py}", {"a.py": "A", "c.txt": "C"}),
    ],
)
def test_a_pattern_attaches_its_files_in_order(model, folder, pattern, expected):
    attached = "".join(f"{name}:\n{text}\n\n" for name, text in expected.items())
    assert contents(chat(model, [f"/file {pattern}", "Why?"], "-n", 1), "user") == [attached + "Why?"]


def test_two_stars_stand_for_any_number_of_folders(model, folder):
    for name in ("x/[1] {a,b}/deep/main.c", "x/.git/main.c"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("D")
    (folder / "x" / "loop").symlink_to(folder)
    result = chat(model, ["/file x/**/*.c", "One", "/file **/main.c", "Two"], "-n", 1)
    assert contents(result, "user") == [
        "[1] {a,b}/deep/main.c:\nD\n\nmain.c:\nX\n\nOne",
        "x/[1] {a,b}/deep/main.c:\nD\n\nx/main.c:\nX\n\ny/main.c:\nY\n\nTwo",
    ]


def test_matches_that_are_not_text_are_named_and_skipped(model, folder):
    result, log = chat_and_log(model, ["/file *.py", "Why?"], "-n", 1)
    assert contents(result)[0] == "Z.py:\nZ\n\n[ab].py:\nliteral\n\na.py:\nA\n\nb.py:\nB\n\nWhy?"
    skipped = [line.split()[2] for line in log.splitlines() if "is skipped" in line]
    assert skipped == ["binary.py", "empty.py", "folder.py", "pipe.py"]


@pytest.mark.parametrize(
    ("pattern", "hint"), [("*.rs", "no file matches"), ("bin*", "no text file matches"), ("*.long", "attach fewer")]
)
def test_a_pattern_that_fails_attaches_nothing_and_keeps_what_was_attached(model, folder, pattern, hint):
    for name in ("1.long", "2.long"):
        (folder / name).write_text("1" * 200)
    result, log = chat_and_log(model, ["/file a.py", f"/file {pattern}", "Why?"], "-c", 300, status=1)
    assert (contents(result, "user"), hint in log) == (["a.py:\nA\n\nWhy?"], True)


def test_a_transcript_has_each_message_and_closes_a_cut_code_block(model, folder):
    messages = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "````\n```\n````\n```a``` \x1b[2J"},
        {"role": "assistant", "content": "So:\n\n```py\nx = 1", "reasoning_content": "Hm"},
        {"role": "user", "content": "Thanks"},
    ]
    (folder / "chat.json").write_text(json.dumps(messages))
    _, log = chat_and_log(model, ["/save talk.MD", "/load chat.json", "/save talk.MD"])
    assert "held an earlier transcript" in log
    assert (folder / "talk.MD").read_text().split("\n", 1)[1] == (
        f"# Chat with `{model}`\n\n## System\n\nBe brief\n\n## User\n\n````\n```\n````\n```a``` \\x1b[2J\n\n"
        "## Assistant\n\n<details>\n<summary>Reasoning</summary>\n\nHm\n\n</details>\n\n"
        "So:\n\n```py\nx = 1\n```\n\n## User\n\nThanks\n"
    )
    assert not (folder / "talk.MD.tarn-kv").exists()
    assert "this is a transcript" in error_of(tarn("chat", "-m", model, stdin=lines("/load talk.MD")))
    assert "this is a transcript" in error_of(tarn("chat", "-m", model, "--session", "talk.MD"))


def test_a_transcript_replaces_neither_other_markdown_nor_a_saved_chat(model, folder):
    (folder / "README.md").write_text("# Mine\n")
    assert "left as it is" in error_of(tarn("chat", "-m", model, stdin=lines("/save README.md")))
    assert (folder / "README.md").read_text() == "# Mine\n"

    shutil.copyfile(ROOT / "tests" / "data" / "chat-v1.json", "old.md")
    result, log = chat_and_log(model, ["/load old.md", "More", "/save old.md"])
    assert "stays a saved chat" in log
    assert chat(model, ["/save old.md"], "--session", "old.md")["messages"] == result["messages"]
    chat(model, ["/save new.md", "One"], "--session", "new.md")
    assert contents(json.loads((folder / "new.md").read_text()), "user") == ["One"]


@pytest.mark.large
def test_a_large_snapshot_is_mentioned_once(folder):
    model = write_model(folder / "wide.gguf", shape=synth_gguf.Shape("llama", 32, 32, 32, 8, 8, 128, 400), mix="q4_0")
    entries = ["Small", "1" * 260, "More", "/save copy.json"]
    _, log = chat_and_log(model, entries, "-n", 1, "--kv", "f32", "--session", "chat.json")
    notices = [line.split()[1] for line in log.splitlines() if " MiB; it is a cache" in line]
    assert notices == ["chat.json.tarn-kv", "copy.json.tarn-kv"]
    assert ".tarn-kv" not in chat_and_log(model, ["Small", "/save small.json"], "-n", 1)[1]
