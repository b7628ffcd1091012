"""What a chat looks like in a real terminal emulator."""

import fcntl
import re
import shutil
import struct
import termios
import textwrap
import unicodedata

import pytest
from driver import tarn
from scripted import write_model
from terminal import Terminal
from tmux import Tmux

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")

PROSE = (
    "A tarn is a small mountain lake, left in the hollow that a glacier has carved, and often dammed by the moraine "
    "that the same glacier dropped at its lower edge when it finally melted."
)
CHINESE = "冰斗湖是冰川侵蚀形成的高山湖泊，湖水清澈，四周是陡峭的岩壁。" * 3
CODE = f'# depth * 2, **not bold**\ndef depth(lake):\n    return lake.get("_depth_", 0)  # {PROSE}'
TABLE = """\
| Lake | Depth | Note |
|:-----|------:|------|
| Red | 25 | Below **Helvellyn**, between two ridges |
| 天池 🗻 | 373 | A crater |"""
ANSWER = f"""\
## Tarns

Some are **very deep**, some *shallow*, and `depth` tells [which](http://a.test/b).

{PROSE}

{CHINESE}

- {PROSE}
  1. Nested

> {PROSE}

1. In Python:
   ```python
{textwrap.indent(CODE, "   ")}
   ```

{TABLE}

Done."""

WIDE_TABLE = """\
Lake    │ Depth │ Note
────────┼───────┼────────────────────────────────────
Red     │    25 │ Below Helvellyn, between two ridges
天池 🗻 │   373 │ A crater"""
NARROW_TABLE = """\
Lake    │ Depth │ Note
────────┼───────┼───────────────────────
Red     │    25 │ Below Helvellyn,
        │       │ between two ridges
────────┼───────┼───────────────────────
天池 🗻 │   373 │ A crater"""


def model_that_says(folder, text, tokens=50):
    size = -(-len(text) // tokens)
    return write_model(folder / "m.gguf", [text[at : at + size] for at in range(0, len(text), size)])


def wrapped(text, columns, first="", rest=""):
    return "\n".join(textwrap.wrap(text, columns, initial_indent=first, subsequent_indent=rest))


def display_width(text):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


@needs_tmux
@pytest.mark.parametrize("columns", [40, 120])
def test_an_answer_is_rendered(tmp_path, columns):
    with Tmux(columns, "chat", "-m", model_that_says(tmp_path, ANSWER), "--temp", 0, rows=12) as tmux:
        tmux.say("Go")
        rows, copied, styled = ("\n".join(tmux.answer_to("Go", *flags)) for flags in ([], ["-J"], ["-e"]))

    heading, spans, prose, chinese, items, quote, _, table, end = rows.split("\n\n")
    assert (heading, end) == ("Tarns", "Done.")
    assert spans == wrapped("Some are very deep, some shallow, and depth tells which (http://a.test/b).", columns)
    assert prose == wrapped(PROSE, columns)
    assert items == wrapped(PROSE, columns, "• ", "  ") + "\n  1. Nested"
    assert quote == wrapped(PROSE, columns, "│ ", "│ ")
    assert table == (NARROW_TABLE if columns == 40 else WIDE_TABLE)

    assert chinese.replace("\n", "") == CHINESE
    assert all(columns - 4 < display_width(row) <= columns for row in chinese.split("\n")[:-1])
    assert not re.search("^[，。]", chinese, re.M)

    # Only the code is left for the terminal to wrap, so it copies as it was written.
    assert chinese in copied
    assert re.search(r"── python ─+\n(.*)\n─+\n\nLake", copied, re.S)[1] == CODE
    for text, style in {"very deep": 1, "shallow": 3, "depth": 36, "which": 4, "Tarns": "1;4"}.items():
        assert re.search(rf"\x1b\[{style}m(\x1b\[[34]9m)*{text}\s*\x1b", styled), (text, styled)


@needs_tmux
def test_a_table_with_too_many_columns_becomes_a_list(tmp_path):
    names = ["Mountain", "Elevation", "Country", "Prominence", "Ascent"]
    text = "\n".join(f"| {' | '.join(row)} |" for row in [names, ["---"] * 5, "abcde", "fghij"])
    with Tmux(40, "chat", "-m", model_that_says(tmp_path, text, tokens=5), "--temp", 0) as tmux:
        tmux.say("Go")
        first, second = ([f"{n}: {cell}" for n, cell in zip(names, row, strict=True)] for row in ["abcde", "fghij"])
        assert tmux.answer_to("Go") == [*first, "", *second]


@needs_tmux
def test_the_next_answer_follows_a_resize(tmp_path):
    with Tmux(120, "chat", "-m", model_that_says(tmp_path, PROSE, tokens=9), "--temp", 0) as tmux:
        tmux.say("One")
        assert "\n".join(tmux.answer_to("One")) == wrapped(PROSE, 120)
        tmux.run("resize-window", "-x", 40)
        with open(tmux.run("display", "-p", "#{pane_tty}").strip()) as tty:  # tmux tells it a little later
            tmux.wait_until(lambda: struct.unpack("4H", fcntl.ioctl(tty, termios.TIOCGWINSZ, bytes(8)))[1] == 40)
        tmux.say("Two")
        assert "\n".join(tmux.answer_to("Two")) == wrapped(PROSE, 40)


def test_an_answer_follows_a_resize_while_it_streams(tmp_path):
    # This is more than a pseudo-terminal holds, so tarn must wait for it to be read.
    model = write_model(tmp_path / "m.gguf", [f"{number}: {PROSE * 15}\n\n" for number in range(50)])
    with Terminal("run", "-m", model, "-p", "a", "--temp", 0) as terminal:
        terminal.expect(b"\n")
        fcntl.ioctl(terminal.ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
        assert terminal.wait() == 0
    paragraphs = terminal.shown.decode().replace("\r", "").strip().split("\n\n")
    assert paragraphs[0] == wrapped(f"0: {PROSE * 15}", 80)
    assert paragraphs[-1] == wrapped(f"49: {PROSE * 15}", 40)


@needs_tmux
@pytest.mark.parametrize("flags", [[], ["--no-render"]])
def test_a_model_cannot_drive_the_terminal(tmp_path, flags):
    attack = "\x1b]2;taken\a\x1b[2J\u009b2J\b"
    places = ["{}", "# {}", "`{}`", "[a]({})", "```{}", "{}", "```", "| {} |", "|-|", "&#27;[2J"]
    text = "Kept\n" + "\n".join(place.format(attack) for place in places)
    with Tmux(120, "chat", "-m", model_that_says(tmp_path, text, tokens=3), "--temp", 0, *flags) as tmux:
        tmux.say("Go")
        shown = "\n".join(tmux.answer_to("Go"))
        assert "taken" not in tmux.run("display", "-p", "#{pane_title}")
    assert shown.startswith("Kept\n")
    assert shown.endswith("&#27;[2J")
    assert shown.count(r"\x1b]2;taken\x07\x1b[2J\u009b2J\x08") == 7


@needs_tmux
def test_an_answer_that_is_cut_short_is_marked(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["```\n", "# one\n", "# t", "wo *a*\n", "``", "`"])
    with Tmux(60, "chat", "-m", model, "--temp", 0, "-n", 3) as tmux:
        tmux.say("Go")
        assert tmux.answer_to("Go")[1:] == ["# one", "# t", "[cut short at 3 tokens; /continue goes on]"]


@pytest.mark.parametrize(("flags", "env"), [(["--no-render"], {}), ([], {"TERM": "dumb"}), (["--raw"], {})])
def test_rendering_can_be_turned_off(tmp_path, flags, env):
    with Terminal("run", "-m", model_that_says(tmp_path, ANSWER), "-p", "a", "--temp", 0, *flags, **env) as terminal:
        assert terminal.wait() == 0
    assert terminal.shown.decode().replace("\r", "") == ANSWER + "\n"


def test_a_pipe_gets_the_text_unchanged(tmp_path):
    model = model_that_says(tmp_path, ANSWER)
    assert tarn("run", "-m", model, "-p", "a", "--temp", 0).stdout.decode() == ANSWER + "\n"
    assert tarn("chat", "-m", model, "-p", "a", "--temp", 0).stdout.decode() == ANSWER + "\n"
