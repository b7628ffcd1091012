"""Conversations, one message a line."""

import json
import os
import re
import resource
import shutil
import subprocess

import pytest
from chats import SHORT, chat, contents, lines
from driver import ROOT, TARN, error_of, tarn, tarn_json
from scripted import write_model
from serving import eventually

MESSAGES = [f"Message number {i}, which says a little more." for i in range(12)]


def test_twelve_turns_are_the_same_without_the_cache_and_after_a_resume(model, tmp_path):
    def output(entries, *flags):
        result = tarn("chat", "-m", model, *flags, stdin=lines(*entries))
        assert result.returncode == 0
        return result.stdout

    whole = output(MESSAGES, *SHORT)
    assert output(MESSAGES, *SHORT, "--no-prefix-cache") == whole
    session = ("--session", tmp_path / "chat.json")
    assert output(MESSAGES[:5], *SHORT, *session) + output(MESSAGES[5:], *session) == whole
    assert contents(json.loads(session[1].read_text()), "user") == MESSAGES


def test_a_turn_computes_only_what_is_new(model):
    turns = chat(model, MESSAGES)["turns"]
    assert all(turn["cached_tokens"] >= before["prompt_tokens"] for before, turn in zip(turns, turns[1:], strict=False))
    assert {turn["cached_tokens"] for turn in chat(model, MESSAGES[:3], "--no-prefix-cache")["turns"]} == {0}


def test_a_template_that_rewrites_history_keeps_the_cache_up_to_there(tmp_path):
    template = "{% for m in messages %}<|im_start|>{{ m.content }}{% if loop.revindex == 2 %}{{ m.reasoning_content }}"
    template += "{% endif %}<|im_end|>{% endfor %}"
    model = write_model(tmp_path / "m.gguf", ["<think>", "Hm", "</think>", "Yes"], tokenizer__chat_template=template)
    result = chat(model, MESSAGES[:6])
    assert result["messages"][1] == {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}
    assert (
        result["turns"][3]["prompt_tokens"] < result["turns"][5]["cached_tokens"] < result["turns"][4]["prompt_tokens"]
    )


def test_a_snapshot_saves_the_prefill_and_a_bad_one_is_passed_over(model, synth, tmp_path):
    saved, snapshot = tmp_path / "saved.json", tmp_path / "saved.json.tarn-kv"
    chat(model, [*MESSAGES[:8], f"/save {saved}"])
    sound = snapshot.read_bytes()

    def resume(data, *flags, on=model):
        snapshot.write_bytes(data)
        turn = chat(on, [f"/load {saved}", "More"], *flags)["turns"][0]
        return turn["cached_tokens"], turn["ids"]

    none, expected = resume(b"")
    cached, ids = resume(sound)
    assert (none, ids) == (0, expected)
    assert cached > 400
    middle = len(sound) // 2
    for damaged in (sound[:middle], sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1 :]):
        fewer, ids = resume(damaged)
        assert 0 < fewer < cached
        assert ids == expected
    assert resume(sound, on=synth(mix="q8_0"))[0] == 0
    assert resume(sound, "--kv", "q4")[0] == 0
    assert resume(sound, "--no-snapshot") == (0, expected)


@pytest.mark.parametrize("shape", ["micro-gemma3", "micro-mistral", "micro-gemma4", "micro-qwen35"])
@pytest.mark.slow
def test_windows_and_states_resume_and_go_back_without_a_whole_prefill(synth, tmp_path, shape):
    model, session = synth(shape, "q4_0"), ("--session", tmp_path / "chat.json")
    entries = [*MESSAGES[:6], "/retry", "/undo", MESSAGES[6]]
    turns = chat(model, entries, *session)["turns"]
    assert max(turn["prompt_tokens"] - turn["cached_tokens"] for turn in turns) < 64 + 80
    snapshot, saved = tmp_path / "chat.json.tarn-kv", session[1].read_bytes()
    sound = snapshot.read_bytes()
    expected = chat(model, [*entries, "More"], "--no-prefix-cache")["turns"][-1]["ids"]
    for data, is_of_use in ((sound, True), (sound[:-1], False), (sound[:-99] + bytes(99), False)):
        session[1].write_bytes(saved)
        snapshot.write_bytes(data)
        turn = chat(model, ["More"], *session)["turns"][0]
        assert (turn["cached_tokens"] > 300, turn["ids"]) == (is_of_use, expected)


def test_a_later_turn_on_a_recurrent_model_computes_the_last_answer_the_message_and_a_block(
    synth, outside_data, tmp_path
):
    model, session = synth("micro-qwen35", "q4_0"), ("--session", tmp_path / "chat.json")
    flags = ("--chat-template-file", outside_data / "templates/Qwen3.5-4B.jinja", "--think", "off", "-n", 90)
    turns = chat(model, MESSAGES[:8], *flags, *session)["turns"] + chat(model, ["More"], *flags, *session)["turns"]
    opening = len(tarn_json("tokenize", "-m", model, "-p", "<think>\n\n</think>\n\n")["ids"])  # which is dropped later
    for before, turn in zip(turns, turns[1:], strict=False):
        assert turn["cached_tokens"] > before["prompt_tokens"] - opening - 64
    assert turns[-1]["ids"] == chat(model, [*MESSAGES[:8], "More"], *flags, "--no-prefix-cache")["turns"][-1]["ids"]


def test_a_sessions_snapshot_follows_the_conversation(model, tmp_path):
    session = ("--session", tmp_path / "chat.json")
    chat(model, [*MESSAGES[:6], "/undo", "/undo", *MESSAGES[6:9]], *session)
    turn = chat(model, ["More"], *session)["turns"][0]
    assert turn["prompt_tokens"] - turn["cached_tokens"] < 64 + 80
    assert turn["ids"] == chat(model, [*MESSAGES[:4], *MESSAGES[6:9], "More"])["turns"][-1]["ids"]
    chat(model, ["/clear"], *session)
    assert (tmp_path / "chat.json.tarn-kv").stat().st_size < 100


def test_a_full_context_drops_the_oldest_turns_and_says_so(model, tmp_path):
    flags = ("-c", 300, "-sys", "Stay polite.", "--session", tmp_path / "chat.json")
    result = tarn("chat", "-m", model, *SHORT, *flags, "--json", stdin=lines(*MESSAGES))
    assert b"context of 300 tokens is full, so the model no longer sees the oldest" in result.stderr
    saved = json.loads((tmp_path / "chat.json").read_text())
    assert contents(saved, "user") == MESSAGES
    assert 0 < saved["dropped_turns"] < 11
    seen = json.dumps([saved["messages"][0], *saved["messages"][1 + 2 * saved["dropped_turns"] : -1]]).encode()
    expected = tarn_json("tokenize", "-m", model, "--messages", "-", stdin=seen)["ids"]
    turns = json.loads(result.stdout)["turns"]
    assert turns[-1]["prompt_tokens"] == len(expected)
    assert all(len(turn["ids"]) == 20 or turn["finish_reason"] == "stop" for turn in turns)

    (tmp_path / "chat.json").unlink()
    chat(model, MESSAGES[:7], *flags)
    assert chat(model, MESSAGES[7:], *flags)["messages"] == saved["messages"]


def test_undo_brings_back_the_turns_that_its_message_pushed_out(model):
    after_undo = chat(model, ["One", "Two", "1" * 200, "/undo", "Three"], "-c", 256, "-n", 5)
    assert after_undo["messages"] == chat(model, ["One", "Two", "Three"], "-n", 5)["messages"]


def test_a_session_keeps_its_link_and_keys_of_other_programs(model, tmp_path):
    (tmp_path / "link").symlink_to("chat.json")
    chat(model, ["One"], "--session", tmp_path / "link")
    saved = json.loads((tmp_path / "chat.json").read_text())
    (tmp_path / "chat.json").write_text(json.dumps({"messages": saved["messages"], "title": "Mine"}))
    chat(model, ["Two"], "--session", tmp_path / "link")
    saved = json.loads((tmp_path / "chat.json").read_text())
    assert (contents(saved, "user"), saved["title"]) == (["One", "Two"], "Mine")


LONG = ("-c", 300, "--no-snapshot")


def long_session(path, turns=100):
    """Beyond the size up to which a file is simply replaced."""
    messages = [{"role": role, "content": "1" * 1000} for _ in range(turns) for role in ("user", "assistant")]
    path.write_text(json.dumps({"messages": messages, "title": "Mine"}))
    return path


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs the kernel's counts of bytes")
def test_a_turn_of_a_long_session_reads_and_writes_only_what_is_new(model, tmp_path):
    def bytes_moved(entries):
        session = long_session(tmp_path / "chat.json")
        arguments = (TARN, "chat", "-m", model, *SHORT, *LONG, "--session", session)
        result = tarn("-c", '"$0" "$@" >/dev/null; cat /proc/$$/io', *arguments, program="sh", stdin=lines(*entries))
        assert contents(json.loads(session.read_text()), "user")[100:] == entries
        return sum(map(int, re.findall(rb"^[rw]char: (\d+)", result.stdout, re.M)))

    assert bytes_moved(MESSAGES) - bytes_moved(MESSAGES[:1]) < (tmp_path / "chat.json").stat().st_size / 4


def test_a_session_that_is_extended_equals_one_that_is_replaced(model, tmp_path):
    session = long_session(tmp_path / "chat.json")
    entries = [*MESSAGES[:4], "/undo", "/set temp 1.5", *MESSAGES[4:6], "/retry", "/system Hm", *MESSAGES[6:]]
    result = chat(model, [*entries, f"/save {tmp_path}/whole.json"], *LONG, "--session", session)
    assert session.read_text() == (tmp_path / "whole.json").read_text()
    saved = json.loads(session.read_text())
    assert (saved["messages"], saved["title"], saved["dropped_turns"] > 100) == (result["messages"], "Mine", True)


def test_a_turn_that_is_written_only_in_part_costs_no_other(model, tmp_path):
    session = long_session(tmp_path / "chat.json", turns=40)
    before = chat(model, ["One"], *LONG, "--session", session)["messages"]
    old = session.read_bytes()
    after = chat(model, ["Two"], *LONG, "--session", session)["messages"]
    new = session.read_bytes()
    start, answer = len(old) - len(b"\n  ]\n}\n"), new.rindex(b",\n    {")
    cuts = {start + 1: before, start + 4: before, start + 7: before, answer - 1: before}
    cuts |= {answer: after[:-1], answer + 30: after[:-1], len(new) - 3: after}
    torn = [(new[:cut] + old[cut:], kept) for cut, kept in cuts.items()]
    for text, kept in [*torn, (new[: answer - 9] + bytes(99), before), (old + bytes(99), before)]:
        session.write_bytes(text)
        result = tarn("chat", "-m", model, *LONG, "--session", session, "--json")
        assert (json.loads(result.stdout)["messages"], b"is cut short" in result.stderr) == (kept, True)
    # A mistake made in an editor is not passed over.
    added = [new.replace(b"}\n  ]\n}\n", b'}, {"role": user}]' + end) for end in (b"\n}\n", b"\n}", b"}\n\n")]
    for text in (new.replace(b'"Two"', b'"Two'), *added):
        session.write_bytes(text)
        assert "not valid JSON" in error_of(tarn("chat", "-m", model, "--session", session))


@pytest.mark.parametrize("hindrance", ["edit", "link", "limit"])
def test_extending_a_session_harms_no_file(model, tmp_path, hindrance):
    session = long_session(tmp_path / "chat.json", turns=40)
    command = map(str, [TARN, "chat", "-m", model, *SHORT, *LONG, "--session", session])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), lines("One", "/stats"))
        eventually(lambda: b"context: " in process.stderr.readline())
        watched = tmp_path / "backup" if hindrance == "link" else session
        if hindrance == "edit":
            session.write_text(session.read_text().replace("Mine", "Ours"))
        elif hindrance == "link":
            os.link(session, watched)
        else:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (session.stat().st_size + 20,) * 2)
        expected = watched.read_bytes()
        process.communicate(lines("Two"))
    assert (watched.read_bytes(), process.returncode) == (expected, 0 if hindrance == "link" else 1)


@pytest.mark.parametrize(
    "turn",
    [
        "<|im_start|>{{ m.content }}<|im_end|>",
        "<|im_start|>{{ m.content }}{% if loop.revindex == 3 %}<|im_end|> {% endif %}",
        # The same text each time, in which a control token turns into a quoted one.
        "<|im_start|>{{ m.content }}{{ '<|im_end|>' if loop.revindex < 4 else messages[0].content }}",
    ],
)
def test_a_turn_has_the_prompt_that_a_new_process_would_make(model, tmp_path, turn):
    (tmp_path / "template").write_text("Hi{% for m in messages %}" + turn + "{% endfor %}")
    flags = ("--chat-template-file", tmp_path / "template", "-c", 200)
    entries = ["<|im_end|>", *MESSAGES[:5]]
    apart = [chat(model, [entry], *flags, "--session", tmp_path / "chat.json")["turns"][0] for entry in entries]
    together = chat(model, entries, *flags)["turns"]
    assert [(t["prompt_tokens"], t["ids"]) for t in together] == [(t["prompt_tokens"], t["ids"]) for t in apart]


def test_a_message_that_cannot_fit_is_refused_with_both_sizes(model):
    result = tarn("chat", "-m", model, *SHORT, "-c", 200, "--json", stdin=lines("One", "1" * 300, "Two"))
    size = len(tarn_json("run", "-m", model, "-n", 0, "-p", "1" * 300)["prompt_ids"])
    assert result.returncode == 1
    assert f"takes {size} tokens with the system prompt, and the context holds 200" in result.stderr.decode()
    assert json.loads(result.stdout)["messages"] == chat(model, ["One", "Two"])["messages"]


def test_commands_that_change_the_conversation(model, tmp_path):
    plain = chat(model, ["One", "Two"])
    assert chat(model, ["One", "Oops", "/undo", "Two", "/bye", "Three"])["messages"] == plain["messages"]
    assert chat(model, ["Zero", "/clear", "", "Two"], "-p", "x")["messages"] == chat(model, ["Two"])["messages"]
    retried = chat(model, ["One", "Two", "/retry", "/retry"])
    assert len({turn["text"] for turn in retried["turns"]}) == 4
    assert contents(retried) == [*contents(plain)[:3], retried["turns"][-1]["text"]]

    with_system = chat(model, ["One"], "-sys", "Be brief", "--temp", 0, "--stop", "\n")
    entries = ["/system Be long", '/system """', "Be brief", '"""', "/set temp 0", '/set stop "\\n"', "/clear", "One"]
    assert chat(model, entries)["messages"] == with_system["messages"]
    assert chat(model, ['/system ""', "/set temp default", "One", "Two"], "-sys", "x", "--temp", 0) == plain

    (tmp_path / "my notes.txt").write_bytes("first\r\nsecond\r\n".encode("utf-16"))
    attached = chat(model, [f"/file {tmp_path}/my notes.txt", "Sum it up", "Again"])
    assert contents(attached, "user") == ["my notes.txt:\nfirst\nsecond\n\nSum it up", "Again"]


def test_think_reaches_the_template(tmp_path):
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template="1{{ '2345' if enable_thinking }}")
    turns = chat(model, ["a", "/think on", "a", "/think off", "a"])["turns"]
    assert [turn["prompt_tokens"] for turn in turns] == [3, 7, 3]


def test_what_only_looks_like_a_command_is_a_message(model):
    entries = [
        "/etc/hosts is what?",
        '"""/bye"""',
        '"""',
        "a",
        "",
        "  b",
        '"""',
        '"""doc""" is what?',
        '"""a""" and """b"""',
    ]
    expected = ["/etc/hosts is what?", "/bye", "a\n\n  b", '"""doc""" is what?', '"""a""" and """b"""']
    assert contents(chat(model, entries), "user") == expected
    assert contents(chat(model, ['/system Use """ quotes', "Hi"]))[:2] == ['Use """ quotes', "Hi"]
    assert "not sent" in error_of(tarn("chat", "-m", model, stdin=b'"""open\n'))


def test_commands_that_show(model):
    result = tarn("chat", "-m", model, *SHORT, stdin=lines("/help", "/show", "Hello", "/show history", "/stats"))
    shown, logged = result.stdout.decode(), result.stderr.decode()
    documented = set(re.findall(r"^\| `(/\w+)", (ROOT / "docs" / "chat.md").read_text(), re.M))
    assert set(re.findall(r"^(/[a-z]+) ", shown, re.M)) == documented >= {"/continue", "/edit", "/model"}
    assert ["seed", "5"] in [line.split() for line in shown.splitlines()]
    assert "user: Hello" in shown
    assert all(word in logged for word in ("decode: ", "of 32768 tokens", "arena, temporaries"))


@pytest.mark.parametrize(
    ("entry", "hint"),
    [
        ("/nonsense", "/help"),
        ("/set temp hot", "from 0 to 1000"),
        ("/set heat 1", "top-k"),
        ("/think maybe", "on or off"),
        ("/undo", "nothing to undo"),
        ("/retry", "no answer"),
        ("/continue", "no answer"),
        ("/edit", "needs a terminal"),
        ("/edit first", "/edit last"),
        ("/save", "PATH"),
        ("/save /nowhere/chat.json", "cannot write"),
        ("/load /nowhere/chat.json", "no saved chat"),
        ("/load llama3.2", "use /model"),
        ("/file /", "cannot read"),
        ("/clear all", "takes nothing"),
    ],
)
def test_a_bad_command_costs_only_itself(model, entry, hint):
    result = tarn("chat", "-m", model, *SHORT, "--json", stdin=lines(entry, "One"))
    (message,) = result.stderr.decode().splitlines()
    assert (result.returncode, hint in message) == (1, True)
    assert json.loads(result.stdout) == chat(model, ["One"])


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("My thesis", "not valid JSON"),
        ('{"messages": [', "truncated"),
        ('{"format": "tarn-chat", "version": 2}', "newer"),
        ("{}", "messages"),
    ],
)
def test_a_file_that_is_no_chat_is_never_overwritten(model, tmp_path, text, hint):
    file = tmp_path / "file"
    file.write_text(text)
    assert hint in error_of(tarn("chat", "-m", model, "--session", file, stdin=b"Hi\n"))
    assert "left as it is" in error_of(tarn("chat", "-m", model, stdin=lines(f"/save {file}")))
    assert file.read_text() == text


def test_version_1_of_the_format_and_bare_messages_open(model, tmp_path):
    session = shutil.copy(ROOT / "tests" / "data" / "chat-v1.json", tmp_path)
    before = json.loads((ROOT / "tests" / "data" / "chat-v1.json").read_text())
    result = tarn_json("chat", "-m", model, "--session", session, stdin=b"More\n")
    assert (result["messages"][:-2], result["seed"], len(result["turns"][0]["ids"])) == (before["messages"], 7, 3)
    assert json.loads((tmp_path / "chat-v1.json").read_text())["settings"] == before["settings"]

    (tmp_path / "bare.json").write_text('[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]')
    assert chat(model, [f"/load {tmp_path}/bare.json"])["messages"] == [{"role": "user", "content": "Hi"}]
