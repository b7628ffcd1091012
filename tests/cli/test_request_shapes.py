"""Requests as other services' clients write them."""

import json

import pytest
from batches import batch, body, read_lines, write_lines
from driver import TARN, tarn, tarn_json, tokenize
from scripted import write_model
from serving import serving

SYSTEM, USER = {"role": "system", "content": "Be brief"}, {"role": "user", "content": "Name a colour"}
BEGUN = {"role": "assistant", "content": "It is"}
SAMPLED = {"max_tokens": 12, "seed": 3, "temperature": 2, "top_k": 0, "min_p": 0}
CHAT = {"messages": [SYSTEM, USER]} | SAMPLED
PARAMS = {"model": "claude", "system": SYSTEM["content"], "messages": [USER]} | SAMPLED
RESPONSES = {"instructions": SYSTEM["content"], "input": USER["content"]} | SAMPLED


def chat_text(answer):
    return answer["choices"][0]["message"]["content"]


def test_every_spelling_of_a_url_reaches_its_api(model):
    prefixes = ["/v1/", "/", "", "/openai/v1/", "/openai/", "https://mine.invalid/openai/deployments/my-model/"]
    urls = [(prefix, suffix) for prefix in prefixes for suffix in ("", "/", "?api-version=2024-10-21")]
    apis = {"chat/completions": CHAT, "completions": {"prompt": "Once"} | SAMPLED, "responses": RESPONSES}
    answers = {}
    for path, request in apis.items():
        lines = batch(model, [{"url": prefix + path + suffix, "body": request} for prefix, suffix in urls])
        found = [body(line).get("choices") or body(line)["output"][0]["content"] for line in lines]
        assert found == [found[0]] * len(urls)
        assert (body(lines[0])["model"] == "my-model", body(lines[-1])["model"]) == (False, "my-model")
        answers[body(lines[0])["object"]] = found[0][0]
    assert answers["response"]["text"] == answers["chat.completion"]["message"]["content"]
    assert "text_completion" in answers

    others = ["/embeddings", "/v1/threads/a/messages", "/openai/deployments/chat/completions", "/v2/completions", "", 7]
    for url, line in zip(others, batch(model, [{"url": url, "body": CHAT} for url in others], status=3), strict=True):
        assert f"the url {json.dumps(url)} is not supported" in line["error"]["message"]


def test_anthropics_lines_are_answered_in_their_shape_and_resume(model, tmp_path):
    requests = [
        {"custom_id": "good", "params": PARAMS},
        {"custom_id": "chat", "body": CHAT},
        {"custom_id": "by-url", "url": "/v1/messages", "body": PARAMS},
        {"custom_id": "good", "params": PARAMS},
        {"custom_id": "misspelt", "params": PARAMS | {"sistem": "a"}},
        {"custom_id": "beside", "system": "a", "params": PARAMS},
        {"custom_id": "cut", "params": PARAMS | {"system": "\ud83d"}},
        {"custom_id": "url", "url": "/v1/responses", "params": PARAMS},
    ]
    out = tmp_path / "out.jsonl"
    job = ("batch", "-m", model, "-i", write_lines(tmp_path / "in.jsonl", requests), "-o", out, "--json")
    assert tarn(*job).returncode == 3
    good, chat, by_url, *failed = lines = read_lines(out)
    assert [line["custom_id"] for line in lines] == [request["custom_id"] for request in requests]
    assert {tuple(line) for line in (good, *failed)} == {("id", "custom_id", "result", "error")}
    assert good["result"]["type"] == "succeeded"
    content = [{"type": "text", "text": chat_text(body(chat))}]
    assert good["result"]["message"]["content"] == body(by_url)["content"] == content
    for line, hint in zip(failed, ["earlier request", "sistem", "beside the params", "surrogate", "url"], strict=True):
        error = line["result"]["error"]["error"]
        assert (line["result"]["type"], error["type"]) == ("errored", "invalid_request_error")
        assert hint in error["message"]
        assert error["message"] in line["error"]["message"]

    kept = [line for line in out.read_bytes().splitlines(keepends=True) if line.endswith(b'"error":null}\n')]
    out.write_bytes(b"".join(kept))
    assert json.loads(tarn(*job).stdout)["resumed"] == 3
    assert read_lines(out) == lines


def test_an_anthropic_request_that_fails_while_it_runs_keeps_its_shape(model):
    endless = PARAMS | {"max_tokens": 30000, "ignore_eos": True}
    (line,) = batch(model, [{"params": endless}], "--kv", "f32", "-ub", 32, "--memory-limit", "3MiB", status=3)
    assert (line["result"]["type"], line["error"]["code"]) == ("errored", "memory_limit")


BROKEN = [
    (rb'{"custom_id": "a", "prompt": "Nice \ud83d"}', "a"),
    (rb'{"prompt": "\udc00 \"custom_id\": \"no\", ", "body": {"custom_id": "no"}, "custom_id": "b"}', "b"),
    (b'{"custom_id": "c", "prompt": "Latin-1: \xe9"}', "c"),
    (b'{"custom_id": 4, "prompt": "a", "temperature": NaN}', "4"),
    (b'{"custom_id": "e", "messages": [{"role": "us', "e"),
    (b'{"custom_id": "f", "prompt": "a",}', "f"),
    (b'{"metadata": %s%s, "custom_id": "g"}' % (b"[" * 99, b"]" * 99), "g"),
    (b'{"custom_id": "h", "prompt": "a", "seed": 1e999}', "h"),
    (rb'{"custom_id": "\ud83d", "prompt": "a"}', "line-9"),
    (b'{"custom_id": "cut sho', "line-10"),
]


def test_a_line_that_is_not_json_keeps_its_id_but_does_not_claim_it(model):
    data = b"\n".join([*(line for line, _ in BROKEN), b'{"custom_id": "a", "prompt": "a"}'])
    *failed, corrected = batch(model, data, "-n", 1, status=3)
    assert [(line["custom_id"], line["error"]["code"]) for line in failed] == [(id, "invalid_json") for _, id in BROKEN]
    assert (corrected["custom_id"], corrected["error"]) == ("a", None)


def test_a_last_message_is_continued_on_request(model, tmp_path):
    closed = "<|im_start|>user\nName a colour<|im_end|>\n"
    open_turn = closed + "<|im_start|>assistant\nIt is"
    (tmp_path / "messages.json").write_text(json.dumps([USER, BEGUN | {"prefix": True}]))
    assert tarn_json("tokenize", "-m", model, "--messages", tmp_path / "messages.json")["text"] == open_turn

    answered = open_turn + "<|im_end|>\n<|im_start|>assistant\n"
    cases = [
        ({"messages": [USER, BEGUN | {"prefix": True}]}, open_turn),
        ({"messages": [USER, BEGUN], "continue_final_message": True}, open_turn),
        ({"messages": [USER, BEGUN], "continue_final_message": True, "add_generation_prompt": False}, open_turn),
        ({"messages": [USER, BEGUN | {"prefix": False}], "add_generation_prompt": True}, answered),
        ({"messages": [USER], "add_generation_prompt": False}, closed),
    ]
    requests = [request | SAMPLED | {"logprobs": 0} for request, _ in cases]
    raw = [{"url": "/v1/completions", "prompt": tokenize(model, text, "--special"), "logprobs": 0} for _, text in cases]
    anthropic = {"params": {"messages": [USER, BEGUN]} | SAMPLED}
    *lines, message = batch(model, [*requests, *(request | SAMPLED for request in raw), anthropic])
    with serving(TARN, "-m", model, "-t", 1) as server:
        for request, line, expected in zip(requests, lines, lines[len(cases) :], strict=False):
            (choice,) = body(line)["choices"]
            logprobs = [token["logprob"] for token in choice["logprobs"]["content"]]
            assert logprobs == body(expected)["choices"][0]["logprobs"]["token_logprobs"]
            assert server.post("/v1/chat/completions", request)["choices"] == [choice]
    assert message["result"]["message"]["content"][0]["text"] == chat_text(body(lines[0]))


def test_what_cannot_be_continued_is_refused(model):
    cases = {
        "only a last message of the assistant's": {"messages": [USER], "continue_final_message": True},
        "do not ask to continue": {"messages": [USER | {"prefix": True}]},
        "true or false": {"messages": [USER, BEGUN | {"prefix": "yes"}]},
        "add_generation_prompt": {"messages": [USER, BEGUN | {"prefix": True}], "add_generation_prompt": True},
    }
    for hint, line in zip(cases, batch(model, cases.values(), status=3), strict=True):
        assert (line["error"]["code"], hint in line["error"]["message"]) == ("invalid_request", True)


def test_a_role_may_have_any_letter_case(model, tmp_path):
    def spelt(change):
        turns = [SYSTEM, USER, BEGUN, USER]
        messages = [message | {"role": change(message["role"])} for message in turns]
        requests = [{"messages": messages} | SAMPLED, {"url": "/v1/responses", "body": {"input": messages} | SAMPLED}]
        chat, response, message = batch(model, [*requests, {"params": requests[0]}])
        (tmp_path / "chat.json").write_text(json.dumps(messages))
        ids = tarn_json("tokenize", "-m", model, "--messages", tmp_path / "chat.json")["ids"]
        saved = tarn_json("chat", "-m", model, stdin=f"/load {tmp_path}/chat.json\n/undo\n".encode())["messages"]
        texts = chat_text(body(chat)), body(response)["output"][0]["content"], message["result"]["message"]["content"]
        return texts, ids, saved

    assert spelt(str.title) == spelt(str.upper) == spelt(str.lower)


@pytest.mark.parametrize(("role", "warnings"), [("human", 1), ("ipython", 0), ("IPython", 0), ("Function", 0)])
def test_a_role_that_nobody_knows_gets_one_warning(tmp_path, role, warnings):
    template = "{% for m in messages if m.role in ('user', 'function', 'ipython') %}{{ m.content }}{% endfor %}"
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template=template)
    request = {"messages": [{"role": role, "content": "123"}, USER | {"content": "4"}], "max_tokens": 1}
    result = tarn("batch", "-m", model, "-i", write_lines(tmp_path / "in.jsonl", [request] * 3), "-o", "-")
    assert (result.returncode, result.stderr.decode().count(f"does not know the role '{role}'")) == (0, warnings)
    seen = tokenize(model, "4" if warnings else "1234")
    assert body(read_lines(result.stdout)[0])["usage"]["prompt_tokens"] == len(seen)


def test_a_template_may_look_up_every_key_of_a_wide_object(tmp_path):
    """To search the keys one by one would take more steps than a template is allowed."""
    template = "{{ raise_exception(wide | select('in', wide) | list | length ~ ' ' ~ wide.k7 ~ wide.get('k', '-')) }}"
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template=template)
    request = {"prompt": "a", "chat_template_kwargs": {"wide": {f"k{i}": i for i in range(20_000)}}}
    assert "20000 7-" in batch(model, [request], status=3)[0]["error"]["message"]
