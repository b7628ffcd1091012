"""Every command that takes messages gives them the same tokens."""

import json

import pytest
from batches import batch, body
from driver import error_of, tarn, tarn_json, tokenize

PARTS = [{"type": "text", "text": "Name a"}, {"type": "text", "text": "colour"}]
HISTORY = [
    {"role": "developer", "content": [{"type": "text", "text": "Be brief"}]},
    {"role": "user", "content": PARTS},
    {"role": "assistant", "content": "Red", "tool_calls": []},
]
QUESTION = {"role": "user", "content": "Another"}
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{{ m.tool_calls }}<|im_end|>{% endfor %}"


@pytest.mark.parametrize(("comment", "first_role"), [("", "system"), ("{# knows 'developer' #}", "developer")])
def test_tokenize_chat_and_batch_give_a_conversation_the_same_tokens(model, tmp_path, comment, first_role):
    turns = [(first_role, "Be brief"), ("user", "Name a\ncolour"), ("assistant", "Red"), ("user", "Another")]
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>" for role, content in turns)
    expected = tokenize(model, text, "--special")
    (tmp_path / "template").write_text(comment + TEMPLATE)
    template = ("--chat-template-file", tmp_path / "template")

    (tmp_path / "all.json").write_text(json.dumps([*HISTORY, QUESTION]))
    assert tarn_json("tokenize", "-m", model, "--messages", tmp_path / "all.json", *template)["ids"] == expected

    # batch and chat do not show their prompts, but only equal ones give equal log-probabilities and samples.
    sampling = ("-n", 24, "--temp", 2, "--top-k", 0, "--min-p", 0, "--ignore-eos")
    requests = [{"messages": [*HISTORY, QUESTION]}, {"url": "/v1/completions", "prompt": expected}]
    lines = batch(model, [request | {"seed": 1, "logprobs": 0} for request in requests], *template, *sampling)
    as_chat, as_ids = (body(line)["choices"][0]["logprobs"] for line in lines)
    assert [token["logprob"] for token in as_chat["content"]] == as_ids["token_logprobs"]

    (tmp_path / "chat.json").write_text(json.dumps(HISTORY))
    session = ("--session", tmp_path / "chat.json", "-s", 1)
    (turn,) = tarn_json("chat", "-m", model, *session, *template, *sampling, stdin=b"Another\n")["turns"]
    raw = tarn_json("run", "-m", model, "--raw", "--special", "-p", text, "-s", 1, *sampling)
    assert (turn["prompt_tokens"], turn["ids"]) == (len(expected), raw["ids"])


def test_tokenize_refuses_a_part_that_is_not_text_as_batch_does(model, tmp_path):
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}]
    (tmp_path / "all.json").write_text(json.dumps(messages))
    cause = 'a content part of type "image_url" is not supported'
    assert f"all.json: {cause}" in error_of(tarn("tokenize", "-m", model, "--messages", tmp_path / "all.json"))
    assert cause in batch(model, [{"messages": messages}], status=3)[0]["error"]["message"]
