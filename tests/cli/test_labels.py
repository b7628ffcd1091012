"""Labels and their shares, the confidence in a schema's properties, and the schema in the prompt."""

import json
import math
import struct

import pytest
import synth_gguf
from batches import batch, body
from driver import commas, error_of, score, tarn, tarn_json, tokenize
from scripted import SHAPE, write_model

END_TOKENS = (2, 4, 5)
LABELS = ["bug", "bug report", "bugs", "a", "billing, or <|im_end|>", "né"]
CHOICES = ("--choices", ",".join(label.replace(",", r"\,") for label in LABELS))
THINK = "{{ messages[0].content }}\n{% if add_generation_prompt %}A:\nOPENS{% else %}A:\nANSWER{% endif %}"


def run(model, *flags, prompt="Which is it?"):
    return tarn_json("run", "-m", model, "-p", prompt, *flags)


def decode(model, ids):
    return tarn_json("tokenize", "-m", model, "--special", "--decode", commas(ids))["text"]


def expected_shares(model, prompt_ids, labels_ids, ends):
    """From `score`, on each label with each end."""
    chances = [
        sum(math.exp(sum(score(model, [*prompt_ids, *ids, end])["logprobs"][len(prompt_ids) - 1 :])) for end in ends)
        for ids in labels_ids
    ]
    return [chance / sum(chances) for chance in chances]


def test_where_one_label_starts_another_each_is_scored_to_the_end_of_the_turn(synth):
    model = synth("micro-llama")
    result = run(model, *CHOICES)
    assert result["prompt_ids"] == run(model, "-n", 1)["prompt_ids"]
    # After a line break a label has no space before it, and "<|im_end|>" in one is text.
    start = len(tokenize(model, "\n"))
    labels_ids = [tokenize(model, "\n" + label)[start:] for label in LABELS]
    expected = expected_shares(model, result["prompt_ids"], labels_ids, END_TOKENS)
    assert list(result["choices"]) == LABELS
    assert list(result["choices"].values()) == pytest.approx(expected, rel=1e-6, abs=0)

    best = expected.index(max(expected))
    assert (result["text"], result["finish_reason"]) == (LABELS[best], "stop")
    assert result["confidence"] == result["choices"][LABELS[best]]
    assert result["ids"][:-1] == labels_ids[best]
    assert result["ids"][-1] in END_TOKENS
    assert run(model, *CHOICES, "--special")["choices"] == result["choices"]
    assert tarn("run", "-m", model, "-p", "Which is it?", *CHOICES).stdout.decode().strip() == LABELS[best]


@pytest.mark.parametrize("shape", ["micro-llama", "micro-qwen35-mtp"])
@pytest.mark.parametrize("labels", [["1", "2"], ["1", "234", "235", "24", "3456"]])
def test_labels_that_are_not_the_start_of_another_are_scored_without_an_end(synth, shape, labels):
    model = synth(shape)
    result = run(model, "--choices", ",".join(labels))
    prompt, start = result["prompt_ids"], len(tokenize(model, "\n"))
    labels_ids = {label: tokenize(model, "\n" + label)[start:] for label in labels}
    chances = [math.exp(sum(score(model, prompt + ids)["logprobs"][len(prompt) - 1 :])) for ids in labels_ids.values()]
    assert list(result["choices"].values()) == pytest.approx([x / sum(chances) for x in chances], rel=1e-6, abs=0)
    assert (result["ids"], result["finish_reason"]) == (labels_ids[result["text"]], "stop")


def test_a_label_follows_a_raw_text_as_a_word_and_ends_its_line(synth):
    model, labels = synth("micro-llama"), ["a", "a b", "no"]
    flags = ("--raw", "--choices", ",".join(labels))
    result = run(model, *flags, prompt="Kind:")
    labels_ids = [tokenize(model, "Kind: " + label)[len(result["prompt_ids"]) :] for label in labels]
    expected = expected_shares(model, tokenize(model, "Kind:"), labels_ids, (*END_TOKENS, 6 + 10, 6 + 13))
    assert list(result["choices"].values()) == pytest.approx(expected, rel=1e-6, abs=0)
    # The text's own last space becomes part of the label's first token.
    for text in ("Kind:", "1234567890" * 20 + " Kind:"):
        assert run(model, *flags, prompt=text + " ")["choices"] == run(model, *flags, prompt=text)["choices"]


@pytest.mark.parametrize("shape", ["micro-llama", "micro-gemma3", "micro-qwen35-mtp"])
def test_no_setting_changes_the_shares(synth, shape):
    labels = [f"{first}{second}" for first in ("a", "ab ", "x1") for second in range(40)] + ["7" * 70]
    flags = (synth(shape), "--choices", ",".join(labels))
    expected = run(*flags, "--draft", "off", "-t", 1)
    assert sum(expected["choices"].values()) == pytest.approx(1)
    for others in (
        ("-t", 3, "-ub", 7),
        ("--memory-limit", "3MiB"),
        ("-n", 0, "--temp", 2, "--top-k", 1, "--repeat-penalty", 2, "--stop", "a", "--ignore-eos"),
    ):
        result = run(*flags, *others)
        assert (result["text"], result["choices"]) == (expected["text"], expected["choices"])


@pytest.mark.parametrize("shape", ["micro-llama", "micro-gemma3", "micro-qwen35-mtp"])
def test_a_batch_gives_what_each_request_gets_alone(synth, shape):
    texts = ["7" * length for length in (1, 25, 26, 27, 90, 25)]
    flags = ("-sys", "12345" * 14, *CHOICES)
    alone = [run(synth(shape), *flags, prompt=text) for text in texts]
    for others in ((), ("-np", 1), ("--no-prefix-cache", "-ub", 16), ("--memory-limit", "3MiB")):
        lines = batch(synth(shape), [{"prompt": text, "logprobs": True} for text in texts], *flags, *others)
        for line, expected in zip(lines, alone, strict=True):
            choice = body(line)["choices"][0]
            assert (choice["message"]["content"], choice["finish_reason"]) == (expected["text"], "stop")
            assert [token["logprob"] for token in choice["logprobs"]["content"]] == expected["logprobs"][:-1]
            assert body(line)["usage"]["completion_tokens"] == len(expected["ids"])


def test_a_request_that_cannot_be_answered_with_a_label_fails_alone(model):
    extras = {
        "schema": {"response_format": {"type": "json_object"}},
        "tool": {"tools": [{"type": "function", "function": {"name": "f"}}]},
        "log-probabilities": {"logprobs": True, "top_logprobs": 2},
    }
    requests = [{"prompt": "Hi"} | extra for extra in extras.values()]
    *failed, answered = batch(model, [*requests, {"prompt": "Hi"}], *CHOICES, status=3)
    assert all(cause in line["error"]["message"] for cause, line in zip(extras, failed, strict=True))
    assert body(answered)["choices"][0]["message"]["content"] in LABELS


def test_a_tie_goes_to_the_first_label(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["yes"])
    for first, second in ("12", "21"):
        result = run(model, "--choices", f"{first},{second}")
        assert (result["text"], result["confidence"]) == (first, 0.5)


@pytest.mark.parametrize(
    ("opens", "answer", "expected"),
    [
        ("", "", ""),
        ("", " ", " "),
        ("<think>\n", "", "<think>\n\n</think>\n\n"),  # earlier answers lose their reasoning
        ("<think>\n", "<think>\n", "<think>\n\n</think>\n\n"),
        ("", "<think></think>\n", "<think></think>\n"),
        ("{{ '<think>' if enable_thinking is not false else '</think>' }}", "", "</think>"),
    ],
)
def test_a_label_is_scored_where_the_answer_begins(synth, tmp_path, opens, answer, expected):
    model, template = synth("micro-llama"), tmp_path / "t.jinja"
    template.write_text(THINK.replace("OPENS", opens).replace("ANSWER", answer + "{{ messages[1].content }}"))
    result = run(model, "--choices", "a,b", "--chat-template-file", template, "--think", "on", prompt="Q")
    assert decode(model, result["prompt_ids"] + result["ids"]) == f"<s>Q\nA:\n{expected}{result['text']}"
    assert result["reasoning"] == ""


def test_a_label_is_scored_in_the_final_channel(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["<|channel|>", "analysis"])
    text = decode(model, run(model, "--choices", "1,2")["prompt_ids"])
    assert text.endswith("assistant\n<|channel|>final<|message|>")


def test_the_context_must_hold_the_longest_label(model):
    flags = ("run", "-m", model, "-p", "Hi", "--choices", "1,2222222222")
    needed = len(tarn_json(*flags)["prompt_ids"]) + 10
    assert tarn_json(*flags, "-c", needed)["choices"] == tarn_json(*flags)["choices"]
    assert "no room for the longest label" in error_of(tarn(*flags, "-c", needed - 1))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--choices", "a"), "two labels"),
        (("--choices", "a,,b"), "empty"),
        (("--choices", "a, b,a "), "'a' comes twice"),
        (("--choices", b"a,\xff"), "UTF-8"),
        (("--choices", "a,b", "-j", "{}"), "--json-schema"),
        (("--schema-in-prompt",), "needs a schema"),
        (("--schema-in-prompt", "-j", "{}", "--raw"), "--raw"),
    ],
)
def test_wrong_usage(model, flags, cause):
    assert cause in error_of(tarn("run", "-m", model, "-p", "Hi", *flags), status=2)


def write_bigram_model(path, chances):
    """`chances` has the probabilities of what follows each text, which is a token, and under None any other."""
    metadata = synth_gguf.metadata("bigram", SHAPE)
    tokens = metadata["tokenizer.ggml.tokens"]
    texts = {text.replace(" ", "▁") for row in chances.values() for text in row}
    added = sorted(texts - set(tokens[:-32]))
    tokens[-32:] = added + [f"unused{i}" for i in range(32 - len(added))]
    columns = {text and tokens.index(text.replace(" ", "▁")): column for column, text in enumerate(chances)}

    def table(tensor):
        values = [0.0] * (tensor.size() // 4)
        if tensor.name == "token_embd.weight":
            for token in range(SHAPE.vocab):
                values[token * SHAPE.width + columns.get(token, columns[None])] = 100
        elif tensor.name == "output.weight":
            for column, row in enumerate(chances.values()):
                for text, chance in row.items():
                    logit = 40 + math.log(chance)
                    values[tokens.index(text.replace(" ", "▁")) * SHAPE.width + column] = logit / SHAPE.width**0.5
        elif "norm" in tensor.name:
            values = [1.0] * len(values)
        return synth_gguf.Exact(tensor.name, tensor.dims, data=struct.pack(f"<{len(values)}f", *values))

    synth_gguf.write(path, metadata, [table(tensor) for tensor in synth_gguf.tensors(SHAPE, "f32")], 1)
    return path


WORDS = {"bug": 0.3, "bu": 0.1, "other": 0.4, "never": 0.2}  # the schema forbids the last
NUMBERS = {"anyOf": [{"enum": [1, 10]}, {"type": "null"}]}


@pytest.mark.parametrize(
    ("values", "chances", "expected"),
    [
        (
            {"enum": ["bug", "bug report", "other"]},
            {'{"k":': {' "': 0.6, '"': 0.4}, ' "': WORDS, '"': WORDS, "bu": {"g": 1}}
            | dict.fromkeys(("bug", "g"), {'"}': 0.75, " report": 0.25})
            | dict.fromkeys((" report", "other"), {'"}': 1}),
            {"bug": 0.375, "bug report": 0.125, "other": 0.5},
        ),
        (
            NUMBERS,
            {'{"k":': {"1": 0.6, " null": 0.3, "null": 0.1}, "1": {"0": 0.25, "}": 0.5, " }": 0.25}}
            | dict.fromkeys(("0", "null", " null"), {"}": 1}),
            {1: 0.45, 10: 0.15, None: 0.4},
        ),
        (
            NUMBERS,
            {'{"k":': {"1": 0.5, "10": 0.3, "null": 0.2}} | dict.fromkeys(("1", "10", "null"), {"}": 1}),
            {1: 0.5, 10: 0.3, None: 0.2},
        ),
    ],
)
@pytest.mark.slow
def test_a_propertys_confidence_is_its_values_share_however_that_is_spelled(tmp_path, values, chances, expected):
    model = write_bigram_model(tmp_path / "m.gguf", {None: {'{"k":': 1}} | chances)
    schema = json.dumps({"properties": {"k": values}, "required": ["k"]})
    results = [run(model, "-j", schema, "-s", seed, "--temp", 4, "--top-p", 1, "--min-p", 0.1) for seed in range(12)]
    sampled = [json.loads(result["text"])["k"] for result in results]
    assert set(sampled) == set(expected)
    assert [result["confidence"]["k"] for result in results] == pytest.approx([expected[v] for v in sampled], abs=1e-4)


PROPERTIES = {
    "note": {"type": "string", "maxLength": 5},
    "inner": {"properties": {"kind": {"type": "boolean"}}, "required": ["kind"]},
    "kind": {"$ref": "#/$defs/Kind", "description": "What it is"},
    'is "odd"': {"type": "boolean"},
    "maybe": {"anyOf": [{"$ref": "#/$defs/Kind"}, {"type": "null"}]},
    "text": {"anyOf": [{"const": "a"}, {"type": "string", "maxLength": 2}]},
    "pair": {"enum": [[1, "]"], {"a": 1}]},
    "fixed": {"const": "x"},
}
SCHEMA = json.dumps({"properties": PROPERTIES, "required": list(PROPERTIES), "$defs": {"Kind": {"enum": ["é", "è"]}}})


def test_which_properties_have_a_confidence(synth):
    flags = ("run", "-m", synth("micro-llama"), "-p", "Hi", "-j", SCHEMA, "-s", 1)
    result = tarn_json(*flags)
    assert set(result["confidence"]) == {"kind", 'is "odd"', "maybe", "pair", "fixed"}
    assert result["confidence"].pop("fixed") == 1
    assert all(0 < share < 1 for share in result["confidence"].values())
    assert tarn_json(*flags, "--draft", "off")["confidence"] == tarn_json(*flags)["confidence"]
    assert tarn(*flags).stdout.decode().strip() == result["text"].strip()
    assert tarn_json(*flags, "-n", len(result["ids"]) - 1)["confidence"] == {}


def test_properties_are_found_through_references_and_branches(synth):
    def branch(tag, name):
        return {"properties": {"tag": {"const": tag}, name: {"type": "boolean"}}, "required": ["tag", name]}

    parts = {"a b": branch("a", "x"), "other": branch("b", "y") | {"$anchor": "B"}}
    schema = json.dumps({"allOf": [{"oneOf": [{"$ref": "#/$defs/a%20b"}, {"$ref": "#B"}]}], "$defs": parts})
    result = run(synth("micro-llama"), "-j", schema, "-s", 1)
    assert list(result["confidence"]) == list(json.loads(result["text"]))
    assert len(result["confidence"]) == 2


def test_json_in_the_reasoning_is_not_the_answer(tmp_path):
    model = write_model(tmp_path / "m.gguf", ["<think>", '{"k":false}', "</think>", '{"k":', "true", "}"])
    result = run(model, "-j", '{"properties": {"k": {"type": "boolean"}}}', "--think", "on", "--temp", 0)
    assert (result["reasoning"], result["text"]) == ('{"k":false}', '{"k":true}')
    assert result["confidence"] == {"k": pytest.approx(1)}


def test_the_schema_joins_the_system_prompt_or_else_comes_before_the_text(model):
    def prompt(*flags):
        return decode(model, run(model, "-j", SCHEMA, "--schema-in-prompt", "-n", 1, *flags)["prompt_ids"])

    compact = json.dumps(json.loads(SCHEMA), separators=(",", ":"), ensure_ascii=False)
    shown = f"Answer in JSON that follows this JSON Schema:\n{compact}"
    assert f"system\nBe brief.\n\n{shown}<|im_end|>" in prompt("-sys", "Be brief.")
    assert f"<s><|im_start|>user\n{shown}\n\nWhich is it?<|im_end|>" in prompt()
