"""The effort and the budget of reasoning, and variables for the template."""

import json

import pytest
from batches import batch, body, write_lines
from driver import error_of, tarn, tarn_json
from scripted import FORMS, write_model, write_thinker

WHOLE = "One café two three"
# What each family's template puts between the reasoning and the answer, but for white space at the end.
CLOSINGS = {
    "think": "\n</think>",
    "mistral": "[/THINK]",
    "gemma4": "\n<channel|>",
    "harmony": "<|end|><|start|>assistant<|channel|>final<|message|>",
}


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("thinker") / "thinker.gguf")


def run(model, *flags):
    return tarn_json("run", "-m", model, "-p", "a", "-n", 60, "-s", 1, *flags)


def parts(result):
    return result["reasoning"], result["text"]


def messages_of(lines):
    messages = [body(line)["choices"][0]["message"] for line in lines]
    return [(message.get("reasoning_content", ""), message["content"]) for message in messages]


@pytest.mark.parametrize("form", FORMS)
def test_a_budget_closes_each_familys_reasoning_after_a_whole_character(tmp_path, form):
    model = write_thinker(tmp_path / "m.gguf", form)
    expected = {-1: WHOLE, 0: "", 2: "One caf", 3: "One café", 4: "One café", 6: WHOLE, 7: WHOLE}
    requests = [{"prompt": "a", "reasoning_budget": budget} for budget in expected]
    for flags in ((), ("-j", '{"const": 42}')):
        assert messages_of(batch(model, requests, *flags)) == [(thoughts, "42") for thoughts in expected.values()]
    assert parts(run(model, "--reasoning-effort", "none")) == ("", "42")

    ids = run(model, "--reasoning-budget", 1)["ids"][len(FORMS[form][0]) : -1]
    text = tarn_json("tokenize", "-m", model, "--special", "--decode", ",".join(map(str, ids)))["text"]
    assert text == f"One{CLOSINGS[form]}42"


def test_a_budget_counts_from_a_tag_in_the_prompt(tmp_path):
    model = write_thinker(tmp_path / "m.gguf", ending="<think>")
    assert parts(run(model, "--reasoning-budget", 2)) == ("One caf", "42")
    assert parts(run(model, "--reasoning-budget", 0, "-j", '{"const": 42}')) == ("", "42")
    assert parts(run(model, "--reasoning-effort", "none")) == ("", "42")


def test_a_closing_tag_that_the_model_has_begun_is_its_own_to_finish(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["<think>", "Hm", "</th", "ink>", "42"])
    assert parts(run(model, "--reasoning-budget", 2)) == ("Hm", "42")


def test_a_budget_leaves_an_answer_without_reasoning_alone(model):
    assert run(model, "--reasoning-budget", 0)["ids"] == run(model)["ids"]


@pytest.mark.parametrize("draft", ["lookup", "model", "mtp"])
@pytest.mark.parametrize("schema", [(), ("-j", '{"items": {"type": "boolean"}, "type": "array"}')])
def test_drafts_change_nothing_under_a_budget(synth, tmp_path, draft, schema):
    model = synth("micro-qwen35-mtp" if draft == "mtp" else "micro-llama")
    (tmp_path / "template").write_text("{{ messages[0].content }}<think>")
    job = ("--chat-template-file", tmp_path / "template", "--reasoning-budget", 17, "-t", 1, "--temp", 0, *schema)
    job += ("--presence-penalty", -2, "--ignore-eos")
    plain = run(model, *job, "--draft", "off")
    source = ("-md", model) if draft == "model" else ("--draft", draft)
    drafted = run(model, *job, *source, "--alloc-trace", tmp_path / "trace.csv")
    assert drafted.pop("stats")["drafted_tokens"] > plain.pop("stats")["drafted_tokens"]
    assert drafted == plain
    assert "" not in parts(plain)


def test_a_request_has_the_budget_by_any_servers_name_and_overrides_the_flags(thinker):
    names = ("reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens", "thinking_token_budget")
    requests = [*({"prompt": "a", name: 1} for name in names), {"prompt": "a"}, {"prompt": "a", names[0]: -1}]
    thoughts = [reasoning for reasoning, _ in messages_of(batch(thinker, requests, "--reasoning-budget", 2))]
    assert thoughts == ["One"] * 4 + ["One caf", WHOLE]

    asking = [{}, {"reasoning_effort": "high"}, {"think": True}, {"chat_template_kwargs": {"enable_thinking": True}}]
    lines = batch(thinker, [{"prompt": "a"} | more for more in asking], "--reasoning-effort", "none")
    assert [reasoning for reasoning, _ in messages_of(lines)] == ["", WHOLE, WHOLE, WHOLE]

    wrong = {"reasoning_budget": -2, "thinking_token_budget": "a", "reasoning_effort": 1, "chat_template_kwargs": []}
    lines = batch(thinker, [{"prompt": "a", name: value} for name, value in wrong.items()], status=3)
    assert all(name in line["error"]["message"] for name, line in zip(wrong, lines, strict=True))


def test_a_job_does_not_resume_with_other_reasoning(thinker, tmp_path):
    job = ("batch", "-m", thinker, "-i", write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}]), "-o", tmp_path / "out")
    tarn_json(*job)
    for flags in (("--reasoning-budget", 1), ("--reasoning-effort", "none"), ("--chat-template-kwargs", '{"a": 1}')):
        assert f"another {flags[0]}" in error_of(tarn(*job, *flags, "-q"))


def test_a_chat_sets_and_saves_them(thinker, tmp_path):
    job = ("chat", "-m", thinker, "--session", tmp_path / "chat.json")
    said = b'a\n/set reasoning-effort none\na\n/set reasoning-effort default\n/set chat-template-kwargs {"b": 2}\n'
    turns = tarn_json(*job, "--reasoning-budget", 1, stdin=said)["turns"]
    turns += tarn_json(*job, "--chat-template-kwargs", '{"c": 3}', stdin=b"a\n")["turns"]
    assert [parts(turn) for turn in turns] == [("One", "42"), ("", "42"), ("One", "42")]
    assert json.loads((tmp_path / "chat.json").read_text())["settings"]["chat_template_kwargs"] == {"b": 2, "c": 3}


def test_what_reaches_the_template(model, tmp_path):
    def text(*flags, knows=""):
        (tmp_path / "template").write_text("{{ reasoning_effort }},{{ enable_thinking }},{{ more }}" + knows)
        job = ("tokenize", "-m", model, "--messages", "-", "--chat-template-file", tmp_path / "template", "--json")
        result = tarn(*job, *flags, stdin=b'[{"role": "user", "content": "a"}]')
        return json.loads(result.stdout)["text"], result.stderr.decode()

    assert text("--reasoning-effort", "high", "--chat-template-kwargs", '{"more": [1]}') == ("high,,[1]", "")
    assert text("--reasoning-effort", "none") == (",False,", "")
    assert text("--reasoning-effort", "none", knows="{{ '' if reasoning_effort == 'none' }}") == ("none,False,", "")
    assert "'hihg'" in text("--reasoning-effort", "hihg")[1]
    assert "'mroe' has no effect" in text("--chat-template-kwargs", '{"mroe": 1}')[1]


def test_a_level_that_the_template_does_not_read_gets_one_warning(thinker):
    job = ("batch", "-m", thinker, "-i", "-", "-o", "-")
    requests = b'{"prompt": "a", "reasoning_effort": "low"}\n' * 2
    for result in (tarn(*job, stdin=requests), tarn("run", "-m", thinker, "-p", "a", "--reasoning-effort", "low")):
        assert (result.returncode, result.stderr.count(b"reasoning-effort has no effect")) == (0, 1)


def test_running_out_of_tokens_within_the_reasoning_names_the_remedy(thinker):
    job = ("run", "-m", thinker, "-p", "a")
    context = len(run(thinker)["prompt_ids"]) + 3
    assert b"raise -n, or give a --reasoning-budget" in tarn(*job, "-n", 3).stderr
    assert b"raise -c, or give a --reasoning-budget" in tarn(*job, "-c", context).stderr
    assert b"no room for an answer" in tarn(*job, "-n", 50, "--reasoning-budget", 50).stderr
    result = tarn("batch", "-m", thinker, "-i", "-", "-o", "-", "-n", 3, stdin=b'{"prompt": "a"}\n')
    assert b"1 answer ran out of tokens while the model was still reasoning" in result.stderr


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (("--reasoning-budget", -2), "whole number"),
        (("--chat-template-kwargs", "[1]"), "JSON object"),
        (("--chat-template-kwargs", "{a: 1}"), "column 2"),
        (("--reasoning-budget", 1, "--raw"), "--raw"),
    ],
)
def test_wrong_usage(thinker, flags, hint):
    assert hint in error_of(tarn("run", "-m", thinker, "-p", "a", *flags), status=2)


def test_the_upper_layer_wins_however_it_turns_thinking_on_or_off(thinker, tmp_path):
    lines = batch(thinker, [{"prompt": "a", "think": True}, {"prompt": "a"}], "--reasoning-effort", "none")
    assert messages_of(lines) == [(WHOLE, "42"), ("", "42")]
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template="a{{ '123' if enable_thinking }}")
    requests = [{"prompt": "a", "max_tokens": 1, "think": think} for think in (None, False)]
    on, off = batch(model, requests, "--chat-template-kwargs", '{"enable_thinking": true}')
    assert body(on)["usage"]["prompt_tokens"] == body(off)["usage"]["prompt_tokens"] + 3


@pytest.mark.parametrize("variables", [{"think": False}, {"thinking": False}, {"enable_thinking": "false"}])
def test_a_variable_that_is_nearly_right_gets_a_warning(tmp_path, variables):
    model = write_model(tmp_path / "m.gguf", tokenizer__chat_template="a{{ '<think></think>' if enable_thinking }}")
    result = tarn("run", "-m", model, "-p", "a", "-n", 1, "--chat-template-kwargs", json.dumps(variables))
    assert f"the variable '{next(iter(variables))}'".encode() in result.stderr
