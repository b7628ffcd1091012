"""/continue. The oracle is the same answer, never cut."""

import json

import pytest
from chats import chat, chat_and_log, contents
from scripted import FORMS, write_model, write_thinker

ENDLESS = "--ignore-eos"


def ids_of(turns):
    return [token for turn in turns for token in turn["ids"]]


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        ("tiny-llama", ("--temp", 0)),
        ("tiny-llama", ("--temp", 1.5, "--no-prefix-cache")),
        ("micro-gemma3", ("--temp", 0, "--presence-penalty", 1, "--frequency-penalty", 0.5, "--repeat-penalty", 1.2)),
        ("micro-llama", ("--temp", 0, "--frequency-penalty", -2)),
        ("micro-qwen35", ("-j", '{"type": "array", "items": {"type": "integer"}, "minItems": 30}')),
    ],
)
def test_the_pieces_of_an_answer_add_up_to_the_uncut_one(synth, shape, flags):
    whole = chat(synth(shape), ["One", "/set n-predict 3", "Two"], ENDLESS, *flags, "-n", 21)
    cut = chat(synth(shape), ["One", "/continue", "/continue", "/set n-predict 3", "Two"], ENDLESS, *flags, "-n", 7)
    assert (cut["messages"], ids_of(cut["turns"])) == (whole["messages"], ids_of(whole["turns"]))
    assert [turn["continues"] for turn in cut["turns"]] == [False, True, True, False]


def test_a_retry_goes_on_with_its_own_seed_and_from_the_cache(model):
    whole = chat(model, ["One", "/set n-predict 12", "/retry"], ENDLESS, "-n", 6)
    cut = chat(model, ["One", "/retry", "/continue"], ENDLESS, "-n", 6)
    assert cut["messages"] == whole["messages"]
    assert cut["turns"][-1]["cached_tokens"] == cut["turns"][-1]["prompt_tokens"] - 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("flags", [(), ("--reasoning-budget", 3), ("-j", '{"const": 42}')])
def test_a_cut_may_be_anywhere_in_the_reasoning_its_tags_or_a_character(tmp_path, form, flags):
    model = write_thinker(tmp_path / "m.gguf", form)
    cut, log = chat_and_log(model, ["a", *["/continue"] * 60], *flags, "-n", 1)
    assert cut["messages"] == chat(model, ["a"], *flags, "-n", 60)["messages"]
    assert contents(cut, "assistant") == ["42"]
    assert "the last answer is complete" in log


def test_a_stop_string_that_the_cut_divides_still_stops(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["One", " and", " two", " three"])
    assert contents(chat(model, ["a", "/continue"], "-n", 2, "--stop", " and two"), "assistant") == ["One"]
    result, log = chat_and_log(model, ["a", "/set stop One", "/continue"], "-n", 2, status=1)
    assert (contents(result, "assistant"), "stop string" in log) == (["One and"], True)


@pytest.mark.parametrize("ending", [".", "<think>"])
def test_a_resumed_chat_goes_on_from_its_text(tmp_path, ending):
    """The model writes bytes that the vocabulary has no other tokens for, so that they are tokenized as they were."""
    model = write_thinker(tmp_path / "m.gguf", ending=ending, thoughts=b"\1\2", answer=b"\3\4\5")
    whole = chat(model, ["a"])
    assert whole["messages"][1] == {"role": "assistant", "content": "\3\4\5", "reasoning_content": "\1\2"}
    for size in (1, 2, 4, 5) if ending == "<think>" else (2, 3, 5, 6):
        session = ("--session", tmp_path / f"{size}.json")
        chat(model, ["a"], *session, "-n", size)
        assert chat(model, ["/continue"], *session)["messages"] == whole["messages"]
        assert json.loads(session[1].read_text())["messages"] == whole["messages"]
    assert "nothing to add" in chat_and_log(model, ["/continue"], *session)[1]


def test_undo_takes_back_the_whole_answer(model):
    plain = chat(model, ["One", "Three"], ENDLESS)
    assert chat(model, ["One", "Two", "/continue", "/undo", "Three"], ENDLESS)["messages"] == plain["messages"]
    first, *_, last = contents(chat(model, ["One", "Two", "/undo", "/continue"], ENDLESS))
    before = contents(plain)[1]
    assert (first, last.startswith(before), len(last) > len(before)) == ("One", True, True)


def test_a_full_context_makes_room_if_it_can(model):
    entries = ["1" * 40, "/set n-predict -1", "Two", "/continue", "/continue"]
    result, log = chat_and_log(model, entries, ENDLESS, "-c", 200, status=1)
    assert [turn["prompt_tokens"] + len(turn["ids"]) for turn in result["turns"][1:]] == [200, 200]
    assert len(result["messages"]) == 4
    assert "no longer sees the oldest 1 turn" in log
    assert "the last message and its answer fill the context of 200 tokens" in log


def test_a_saved_chat_that_ends_with_the_user_is_answered(model, tmp_path):
    (tmp_path / "chat.json").write_text('[{"role": "user", "content": "One"}]')
    assert chat(model, [f"/load {tmp_path}/chat.json", "/continue"])["messages"] == chat(model, ["One"])["messages"]
