"""`run` and `tokenize` with a chat template."""

import json
import subprocess

import pytest
from driver import TARN, error_of, tarn, tarn_json, tokenize
from scripted import write_model

THINKER = ["<think>", "\n Let me", " see.\n", "</th", "ink>\n\n", "Caf", 0xC3, 0xA9, " is", " open\n", "now."]


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("thinker") / "thinker.gguf", THINKER)


def prompt_of(model, *flags, **options):
    return tarn_json("run", "-m", model, "-n", 0, *flags, **options)["prompt_ids"]


def chatml(*turns):
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns) + "<|im_start|>assistant\n"


def test_run_applies_the_template_with_one_bos(model, tmp_path):
    expected = tokenize(model, chatml(("system", "Be brief"), ("user", "Hi")), "--special")
    assert prompt_of(model, "-sys", "Be brief", "-p", "Hi") == expected
    (tmp_path / "own").write_text("{{ bos_token }}{{ messages[0].content }}{{ eos_token }}")
    ids = prompt_of(model, "-p", "Hi", "--chat-template-file", tmp_path / "own")
    assert ids == [1, *tokenize(model, "Hi", "--no-bos"), 4]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ messages[0].content }}", "a<|im_end|>b"),
        ("{{ messages[0].content }}|>", "<|im_end"),
        ("{{ messages[0].content | replace('/think', '') | lower }}", "<|IM_/thinkEND|>"),
        ("{{ messages | tojson }}", "<|im_end|>"),
    ],
)
def test_a_users_text_never_becomes_a_control_token(model, tmp_path, template, text):
    (tmp_path / "template").write_text("<|im_start|>" + template)
    flags = ("-p", text, "--chat-template-file", tmp_path / "template")
    assert [token for token in prompt_of(model, *flags) if token < 6] == [1, 3]
    assert [token for token in prompt_of(model, *flags, "--special") if token < 6] == [1, 3, 4]


def test_tokenize_renders_messages(model, tmp_path):
    (tmp_path / "template").write_text("{{ messages[1].role }} {{ enable_thinking }} {{ strftime_now('%A %d %b %Y') }}")
    messages = json.dumps([{"role": "user", "content": "é"}, {"role": "assistant", "content": "b"}]).encode()
    result = tarn_json("tokenize", "-m", model, "--messages", "-", stdin=messages)
    assert result["text"] == chatml(("user", "é"), ("assistant", "b"))
    assert result["ids"] == tokenize(model, result["text"], "--special")
    command = ("tokenize", "-m", model, "--messages", "-", "--chat-template-file", tmp_path / "template")
    command += ("--date", "2024-02-29")
    assert tarn_json(*command, stdin=messages)["text"] == "assistant  Thursday 29 Feb 2024"
    assert tarn_json(*command, "--think", "off", stdin=messages)["text"] == "assistant False Thursday 29 Feb 2024"
    assert "message 1" in error_of(tarn(*command, stdin=b'["hi"]'))
    assert "line 2, column 2" in error_of(tarn(*command, stdin=b"[\n ']"))


@pytest.mark.parametrize(
    ("template", "hint"),
    [("a\n{% include 'x' %}", "include"), ("{{ 1 | sparkle }}", "sparkle"), ("{{ raise_exception('No.') }}", "No.")],
)
def test_a_template_that_cannot_be_used_is_an_error_that_names_why(tmp_path, template, hint):
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template=template)
    message = error_of(tarn("run", "-m", model, "-p", "a"))
    assert hint in message
    assert "--chat-template-file" in message
    assert tarn("run", "-m", model, "-p", "a", "-n", 1, "--raw").returncode == 0


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_base_model_suggests_raw(tmp_path, command):
    base = write_model(tmp_path / "base.gguf", tokenizer__chat_template=None)
    assert "--raw" in error_of(tarn(command, "-m", base, "-p", "a"))


def test_reasoning_is_kept_apart(thinker):
    result = tarn_json("run", "-m", thinker, "-p", "a")
    assert (result["reasoning"], result["text"], result["finish_reason"]) == (
        "Let me see.",
        "Café is open\nnow.",
        "stop",
    )
    streamed = tarn("run", "-m", thinker, "-p", "a")
    assert (streamed.stdout.decode(), streamed.stderr) == ("Café is open\nnow.\n", b"")
    assert b"still reasoning" in tarn("run", "-m", thinker, "-p", "a", "-n", 3).stderr
    assert tarn_json("run", "-m", thinker, "-p", "a", "--raw")["text"].startswith("<think>")


def test_a_template_may_open_the_reasoning_but_a_user_may_not(tmp_path):
    template = "{{ messages[0].content }}{% if enable_thinking %}<think>\n{% endif %}"
    model = write_model(tmp_path / "m.gguf", ["Hm.", "</think>", "Yes."], tokenizer__chat_template=template)
    assert tarn_json("run", "-m", model, "-p", "a", "--think", "on")["text"] == "Yes."
    assert tarn_json("run", "-m", model, "-p", "<think>", "--think", "off")["text"] == "Hm.</think>Yes."


def test_stop_strings_span_tokens_and_lose_nothing(thinker):
    def answer(*flags):
        result = tarn_json("run", "-m", thinker, "-p", "a", *flags)
        return result["text"], result["finish_reason"], len(result["ids"])

    assert answer("--stop", "zzz", "--stop", "é is o", "--stop", "see") == ("Caf", "stop", 10)
    assert answer("--stop", "now. And") == ("Café is open\nnow.", "stop", 12)
    assert answer("-n", 7) == ("Caf\ufffd", "length", 7)


def test_a_pipeline_gets_only_the_answer_and_ends_quietly(thinker, model):
    pipeline = 'set -o pipefail; printf "some notes" | "$0" run -m "$1" -p Summarize: --ignore-eos | head -1'
    result = subprocess.run(["bash", "-c", pipeline, TARN, thinker], capture_output=True, timeout=120)
    assert (result.returncode, result.stdout.decode(), result.stderr) == (0, "Café is open\n", b"")
    assert prompt_of(model, "-p", "Summarize:", stdin=b"notes") == prompt_of(model, "-p", "Summarize:\n\nnotes")


@pytest.mark.parametrize("flags", [(), ("--raw",)])
def test_prompt_files_as_people_save_them(model, tmp_path, flags):
    text = "Grüße 😀\nsecond line\n"
    expected = prompt_of(model, *flags, "-p", text)
    windows = "\ufeff" + text.replace("\n", "\r\n")
    for data in (windows.encode(), windows[1:].encode(), windows.encode("utf-16-le"), windows.encode("utf-16-be")):
        (tmp_path / "prompt").write_bytes(data)
        assert prompt_of(model, *flags, "-f", tmp_path / "prompt") == expected
        assert prompt_of(model, *flags, stdin=data) == expected


def test_a_prompt_that_is_no_text_is_refused(model):
    assert "line 2 is not text" in error_of(tarn("run", "-m", model, stdin="a\ncafé".encode("cp1252")))
    assert "empty" in error_of(tarn("run", "-m", model, stdin=b"\n"))


def test_sampling_defaults_come_from_the_model(tmp_path):
    def ids(model, *flags):
        return tarn_json("run", "-m", model, "-p", "a", "-n", 40, "-s", 1, "--ignore-eos", *flags)["ids"]

    plain = write_model(tmp_path / "plain.gguf")
    keys = {"general__sampling__temp": 1.3, "general__sampling__top_k": 7, "general__sampling__penalty_repeat": 1.5}
    tuned = write_model(tmp_path / "tuned.gguf", **keys)
    assert ids(tuned) == ids(plain, "--temp", 1.3, "--top-k", 7, "--repeat-penalty", 1.5) != ids(plain)
    assert ids(tuned, "--temp", 0.8, "--top-k", 40, "--repeat-penalty", 1) == ids(plain)


@pytest.mark.parametrize("penalty", ["--presence-penalty", "--frequency-penalty"])
def test_a_heavy_penalty_forbids_repeats(model, penalty):
    flags = ("run", "-m", model, "-p", "a", "-n", 150, "--temp", 0, "--ignore-eos")
    assert len(set(tarn_json(*flags)["ids"])) < 150
    assert len(set(tarn_json(*flags, penalty, 100)["ids"])) == 150
