"""Chat as someone at a terminal meets it."""

import json
import re
import signal
import termios
import time

import pytest
from driver import tarn_json
from scripted import write_model
from serving import eventually
from terminal import PROMPT, Terminal

CTRL_C, CTRL_D, UP, LEFT, BACKSPACE = "\x03", "\x04", "\x1b[A", "\x1b[D", "\x7f"


@pytest.fixture
def session(tmp_path):
    return tmp_path / "chat.json"


def start(model, session, *flags, **env):
    terminal = Terminal("chat", "-m", model, "--session", session, "-s", 1, "-n", 8, *flags, **env)
    terminal.expect(PROMPT)
    return terminal


def saved(session, role="user"):
    return [message["content"] for message in json.loads(session.read_text())["messages"] if message["role"] == role]


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def test_a_paste_is_one_message_and_waits_for_enter(model, session):
    with start(model, session) as terminal:
        assert b"\x1b[?2004h" in terminal.shown
        terminal.enter("See: " + pasted("one\r\n\ttwo\r/bye\r\rthree\r") + "ok?")
        terminal.enter(pasted("/* a */\nb\n"))
    assert saved(session) == ["See: one\n\ttwo\n/bye\n\nthree\nok?", "/* a */\nb"]


def test_three_quotes_hold_several_lines(model, session):
    with start(model, session) as terminal:
        terminal.type('"""one\r')
        terminal.expect(b"... ")
        terminal.enter('two"""')
    assert saved(session) == ["one\ntwo"]


def test_editing_text_that_is_not_ascii_in_the_c_locale(model, session):
    with start(model, session, LANG="C", LC_ALL="C") as terminal:
        terminal.enter(f"Grüß日本語{BACKSPACE}{LEFT}{LEFT}e 😀 ")
    assert saved(session) == ["Grüße 😀 日本"]


def test_history_lasts_across_runs(model, session, tmp_path):
    history = tmp_path / "state" / "history"
    with start(model, session, TARN_HISTORY=str(history)) as terminal:
        terminal.enter(pasted("Grüße\nund mehr"))
    with start(model, session, TARN_HISTORY=str(history)) as terminal:
        terminal.enter(UP + "!")
    assert saved(session) == ["Grüße\nund mehr", "Grüße\nund mehr!"]
    assert history.stat().st_mode & 0o077 == 0


def test_a_history_file_that_is_of_no_use_is_left_alone(model, session, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "notes").write_text("mine")
    for name in ("loop", "notes"):
        with start(model, session, TARN_HISTORY=str(tmp_path / name)) as terminal:
            terminal.enter(name)
    assert (saved(session), (tmp_path / "notes").read_text()) == (["loop", "notes"], "mine")


def test_tab_completes_commands_and_paths(model, session, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    with start(model, session) as terminal:
        assert b"temp is 0.5" in terminal.enter("/se\tte\t0.5")
        assert b"goes with your next message" in terminal.enter(f"/fi\t{tmp_path}/no\t")
        terminal.type("/s\t")
        terminal.expect(b"/save  /set  /show  /stats  /system")


def test_ctrl_c_stops_an_answer_and_keeps_the_conversation(tmp_path, session):
    model = write_model(tmp_path / "m.gguf", ["Again", " and"], llama__context_length=1 << 20)
    with start(model, session, "--ignore-eos", "-n", -1) as terminal:
        terminal.type("First\r")
        terminal.expect(b"Again and")
        terminal.type(CTRL_C)
        terminal.expect(PROMPT)
        assert saved(session, "assistant")[0].startswith("Again and")
        terminal.type("half a line" + CTRL_C)
        terminal.expect(b"Ctrl-D")
        terminal.expect(PROMPT)
        terminal.enter("/set n-predict 1")
        terminal.enter("Second")
    assert saved(session) == ["First", "Second"]


def test_an_answer_is_kept_if_ctrl_c_comes_while_the_terminal_takes_no_output(tmp_path, session):
    model = write_model(tmp_path / "m.gguf", ["Again", " and"], llama__context_length=1 << 20)
    with start(model, session, "--ignore-eos", "-n", -1) as terminal:
        terminal.type("First\r")
        terminal.expect(b"Again and")
        termios.tcflow(terminal.theirs, termios.TCOOFF)  # as Ctrl-S does
        time.sleep(0.2)  # for tarn to reach its next write
        terminal.process.send_signal(signal.SIGINT)
        time.sleep(0.2)
        termios.tcflow(terminal.theirs, termios.TCOON)
        terminal.expect(PROMPT)
    assert saved(session, "assistant")[0].startswith("Again and")


def test_a_long_prefill_has_a_bar_and_ctrl_c_stops_it(model, session, tmp_path):
    (tmp_path / "long.txt").write_text("1" * 30000)
    with start(model, session, "--isa", "scalar") as terminal:
        terminal.enter("First")
        terminal.enter(f"/file {tmp_path}/long.txt")
        terminal.type("Read it\r")
        assert re.search(rb"\r\[#* *\] +\d+% reading \d+ tokens, \d+$", terminal.expect(b" s left"))
        terminal.type(CTRL_C)
        terminal.expect(b"stopped before an answer")
        terminal.expect(PROMPT)
        terminal.enter("/set top-k default")
        terminal.type("/retry\r")
        terminal.expect(b"% reading ")
        terminal.type(CTRL_C)
        terminal.expect(PROMPT)
        terminal.enter("/undo")
        terminal.enter("Second")
    expected = tarn_json("chat", "-m", model, "-s", 1, "-n", 8, stdin=b"First\nSecond\n")
    assert json.loads(session.read_text())["messages"] == expected["messages"]


@pytest.mark.parametrize(("ending", "status"), [(CTRL_D, 0), ("/bye\r", 0), ("\x1c", 130), (signal.SIGTERM, 130)])
def test_leaving_restores_the_terminal(model, session, ending, status):
    with start(model, session) as terminal:
        terminal.enter("Hello")
        assert terminal.mode() != terminal.first_mode
        terminal.type(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        assert terminal.wait() == status
        assert terminal.mode() == terminal.first_mode
        assert terminal.shown.rfind(b"\x1b[?2004l") > terminal.shown.rfind(b"\x1b[?2004h")


def test_overflow_is_told(model, session):
    with start(model, session, "-c", 100) as terminal:
        terminal.enter("1" * 40)
        assert b"no longer sees the oldest 1 turn" in terminal.enter("2" * 40)
        assert b"and the context holds 100" in terminal.enter("3" * 100)
        terminal.type(CTRL_D)
        assert terminal.wait() == 0
    assert saved(session) == ["1" * 40, "2" * 40]


def test_save_then_kill_then_resume(model, session, tmp_path):
    entries = ["1" * 70, "Two", "Three"]
    with start(model, session) as terminal:
        for entry in (*entries[:2], f"/save {tmp_path}/copy.json"):
            terminal.enter(entry)
        terminal.process.kill()
    expected = tarn_json("chat", "-m", model, "-s", 1, "-n", 8, stdin="\n".join(entries).encode())["messages"]
    for file in (session, tmp_path / "copy.json"):
        with start(model, file) as terminal:
            assert b"2 turns" in terminal.shown
            assert b" 0 tokens from its snapshot" not in terminal.shown
            terminal.enter(entries[2])
        assert json.loads(file.read_text())["messages"] == expected


def test_a_session_that_another_program_changed_is_not_overwritten(model, session):
    with start(model, session) as terminal:
        terminal.enter("One")
        session.write_text("[]")
        assert b"another program has changed it" in terminal.enter("Two")
        terminal.type(CTRL_D)
        assert terminal.wait() == 1
    assert session.read_text() == "[]"


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.parametrize("flags", [[], ["--no-render"]])
def test_reasoning_is_dimmed_and_a_model_cannot_drive_the_terminal(tmp_path, no_color, flags):
    script = ["<think>", "Hm\x1b[2J", "</think>", "Yes", 0x1B, "]0;title\a\u009b"]
    model = write_model(tmp_path / "m.gguf", script)
    with Terminal("run", "-m", model, "-p", "a", *flags, NO_COLOR=no_color) as terminal:
        assert terminal.wait() == 0
    shown = re.sub(r"for \d+\.\d s", "for N s", terminal.shown.decode().replace("\r", ""))
    if no_color:
        assert shown.startswith("<think>\nHm\\x1b[2J\n</think>\n[thought for N s]\n\n")
    else:
        assert re.match(r"\x1b\[(0;)?2mHm", shown)
        assert re.sub(r"\x1b\[[\d;]*m", "", shown).startswith("Hm\\x1b[2J\n[thought for N s]\n\nYes")
    assert shown.endswith("Yes\\x1b]0;title\\x07\\u009b\n")


def test_alt_enter_starts_a_new_line(model, session):
    with start(model, session) as terminal:
        terminal.type(f"one\x1b\r\x1b\rtwo{LEFT}\x1b\n\r")
        terminal.expect(b"\n" + PROMPT)
    assert saved(session) == ["one\n\ntw\no"]


@pytest.mark.parametrize("opening", [[], ["<think>"]])
def test_continue_goes_on_after_ctrl_c(tmp_path, session, opening):
    """Without its end token, the model starts its script again."""
    model = write_model(tmp_path / "m.gguf", [*opening, "Again", " and"], llama__context_length=1 << 20)
    with start(model, session, "--ignore-eos", "-n", -1) as terminal:
        terminal.type("First\r")
        terminal.expect(b" and")
        terminal.type(CTRL_C)
        terminal.expect(PROMPT)
        terminal.enter("/set n-predict 9")
        terminal.enter("/continue")
    _, answer = json.loads(session.read_text())["messages"]
    text = answer["reasoning_content" if opening else "content"]
    period = "Again and" + "".join(opening)
    assert len(text) > 2 * len(period)
    assert (period * len(text)).startswith(text)


@pytest.fixture
def editing(model, session, tmp_path):
    """editing(*scripts) is a chat whose editor runs the next of these each time, with the file as $2."""

    def begin(*scripts):
        cases = "".join(f"{i}) {script};;\n" for i, script in enumerate(scripts, 1))
        (tmp_path / "my editor").write_text(f'echo >>"$0.runs"; case $(($(wc -l <"$0.runs"))) in\n{cases}esac')
        (tmp_path / "tmp").mkdir()
        editor = f"sh '{tmp_path}/my editor' --wait"
        return start(model, session, "-c", 300, VISUAL=editor, EDITOR="false", TMPDIR=str(tmp_path / "tmp"))

    return begin


def test_edit_writes_a_message_or_changes_the_last_one(editing, model, session, tmp_path):
    with editing('printf "/bye\\r\\n  two\\n" >>"$2"', 'sed -i s/two/three/ "$2"', ":", ":") as terminal:
        assert b"no message yet" in terminal.enter("/edit last")
        terminal.enter("First")
        terminal.enter("/edit")
        assert saved(session) == ["First", "/bye\n  two"]
        terminal.enter("/edit l\t")
        assert b"unchanged" in terminal.enter("/edit last")
        assert b"empty" in terminal.enter("/edit")
    expected = tarn_json("chat", "-m", model, "-s", 1, "-n", 8, stdin=b'First\n"""/bye\n  three"""\n')
    assert json.loads(session.read_text())["messages"] == expected["messages"]
    assert not list((tmp_path / "tmp").iterdir())


def test_the_last_turn_stays_until_its_edited_message_has_an_answer(model, session, tmp_path):
    edited = tmp_path / "edited.txt"
    edited.write_text("1" * 30000)
    with start(model, session, "--isa", "scalar", VISUAL=f"cp {edited}") as terminal:
        terminal.enter("First")
        for command in ("/edit last", "/retry"):
            terminal.type(f"{command}\r")
            terminal.expect(b"% reading ")
            terminal.type(CTRL_C)
            terminal.expect(PROMPT)
            assert saved(session) == ["First"]
        edited.write_text("Second")
        terminal.enter("/edit last")
    assert saved(session) == ["Second"]


def test_what_an_editor_saved_outlasts_its_failure_and_a_refusal(editing, session):
    with editing('echo Kept >"$2"; exit 3', 'seq 300 >>"$2"', 'sed -i 3,\\$d "$2"') as terminal:
        terminal.enter("First")
        assert b"ended with status 3" in terminal.enter("/edit last")
        assert b"the context holds 300" in terminal.enter("/edit last")
        assert saved(session) == ["First"]
        terminal.enter("/edit last")
    assert saved(session) == ["Kept\n1"]


def test_the_editor_has_a_private_file_the_users_terminal_and_ctrl_c(editing, session):
    waits = 'stat -c "mode %a" "${2%/*}"; echo ready; read -r line'
    survives = f'trap "echo caught" INT; {waits} || until read -r line; do :; done; echo "$line" >"$2"'
    with editing(waits, survives) as terminal:
        editing_mode = terminal.mode()
        terminal.type("/edit\r")
        assert b"mode 700" in terminal.expect(b"ready")
        assert terminal.mode() == terminal.first_mode
        terminal.type(CTRL_C)
        assert b"nothing is sent" in terminal.expect(PROMPT)
        assert terminal.mode() == editing_mode
        terminal.type("/edit\r")
        terminal.expect(b"ready")
        eventually(lambda: terminal.type(CTRL_C) or (terminal.read() and b"caught" in terminal.shown))
        terminal.type("Typed\n")
        terminal.expect(PROMPT)
    assert saved(session) == ["Typed"]


def test_an_editor_that_is_not_installed(model, session):
    with start(model, session, VISUAL="", EDITOR="/nowhere/editor") as terminal:
        assert b"set VISUAL or EDITOR" in terminal.enter("/edit")
