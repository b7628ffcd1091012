"""-j in `run` and `chat`. tests/oracle holds the answers to the jsonschema package."""

import json

import pytest
import synth_gguf
from driver import error_of, tarn, tarn_json
from scripted import SHAPE, write_model

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 7, "maximum": 9}}, "required": ["n"]}
ANSWERS = [{"n": 7}, {"n": 8}, {"n": 9}]


def test_run_takes_a_schema_or_its_file(model, tmp_path):
    (tmp_path / "schema.json").write_bytes(json.dumps(SCHEMA, indent=2).encode("utf-16"))
    for flags in (("-j", json.dumps(SCHEMA)), ("-j", tmp_path / "schema.json", "--raw", "--ignore-eos", "--stop", ":")):
        result = tarn_json("run", "-m", model, "-p", "a", *flags)
        assert (json.loads(result["text"]) in ANSWERS, result["finish_reason"]) == (True, "stop")


def test_an_answer_that_is_cut_short_is_warned_of(model):
    for job in (("run",), ("batch", "--text", "-i", "-", "-o", "-")):
        for tokens, warns in ((2, True), (200, False)):
            result = tarn(*job, "-m", model, "-j", json.dumps(SCHEMA), "-n", tokens, stdin=b"a")
            assert (result.returncode, b"may not satisfy the schema" in result.stderr) == (0, warns)


def test_tools_alone_are_no_schema_to_warn_of(model):
    request = {"prompt": "a", "tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "required"}
    result = tarn("batch", "-m", model, "-i", "-", "-o", "-", "-n", 2, stdin=json.dumps(request).encode())
    assert json.loads(result.stdout)["response"]["body"]["choices"][0]["finish_reason"] == "length"
    assert b"schema" not in result.stderr


def test_a_chat_keeps_its_schema(model, tmp_path):
    session = ("--session", tmp_path / "chat.json")
    tarn_json("chat", "-m", model, *session, stdin=f"/set json-schema {json.dumps(SCHEMA)}\n".encode())
    turns = tarn_json("chat", "-m", model, *session, "-s", 1, "-n", 50, stdin=b"a\nb\n/set json-schema default\nc\n")[
        "turns"
    ]
    assert [json.loads(turn["text"]) in ANSWERS for turn in turns[:2]] == [True, True]
    assert not turns[2]["text"].startswith("{")


def test_a_thinking_model_may_think_first(tmp_path):
    template = "{{ messages[0].content }}{{ '<think></think>' if enable_thinking is false }}"
    script = ["<think>", "Not", " JSON", "</think>", "\n\n", "Seven"]
    model = write_model(tmp_path / "m.gguf", script, tokenizer__chat_template=template)
    for flags, reasoning in (((), "Not JSON"), (("--think", "off"), "")):
        result = tarn_json("run", "-m", model, "-p", "a", "-j", json.dumps(SCHEMA), *flags)
        assert (result["reasoning"], json.loads(result["text"]) in ANSWERS) == (reasoning, True)


@pytest.mark.parametrize(
    "tagged",
    [
        ["<|channel>", "thought\n", "Hm", "<channel|>"],
        [
            "<|channel|>",
            "analysis",
            "<|message|>",
            "Hm",
            "<|end|>",
            "<|start|>",
            "assistant<|channel|>final<|message|>",
        ],
    ],
    ids=["gemma4", "harmony"],
)
def test_other_families_tags_set_reasoning_apart_with_a_schema_and_without(tmp_path, tagged):
    script = [*tagged, "Seven"]
    kinds = synth_gguf.vocabulary(SHAPE.vocab)["tokenizer.ggml.token_type"]
    kinds[-len(script) :] = [3 if piece.startswith("<") else 1 for piece in script]
    keys = {
        "tokenizer__ggml__token_type": kinds,
        "tokenizer__chat_template": "{# <channel|> #}{{ messages[0].content }}",
    }
    job = ("run", "-m", write_model(tmp_path / "m.gguf", script, **keys), "-p", "a")
    assert [tarn_json(*job)[part] for part in ("reasoning", "text")] == ["Hm", "Seven"]
    result = tarn_json(*job, "-j", json.dumps(SCHEMA))
    assert (result["reasoning"], json.loads(result["text"]) in ANSWERS) == ("Hm", True)


@pytest.mark.parametrize(
    ("schema", "hint"),
    [
        ({"not": {}}, "no value"),
        ({"oneOf": [{"type": "null"}, {"type": "null"}]}, "no value"),
        ({"type": "string", "not": {"format": "uri"}}, 'the format "uri"'),
        ({"$dynamicRef": "#a"}, '"$dynamicRef"'),
        ({"type": "object", "minProperties": 2}, '"minProperties"'),
        ({"properties": {"a": {"$ref": "#/b"}, "c": {"$ref": "#/d"}}, "required": ["c"]}, '"#/d"'),
        ({"multipleOf": 0}, '"multipleOf"'),
        ({"pattern": r"(a)\1"}, r"\1"),
        ({"pattern": "(?<!ab)c"}, "look-behind"),
        ({"pattern": "^a+b+$", "minLength": 100000}, "too complex"),
        ({"type": "string", "pattern": "^(?=a)b"}, "no value"),
        ({"enum": ["a", "bb"], "minLength": 3}, "no value"),
        ({"allOf": [{"required": ["a"]}, {"additionalProperties": False}]}, "no value"),
        ({"$ref": "http://localhost/schema"}, "$defs"),
        ({"type": "text"}, '"type"'),
        ({"required": "a"}, '"required"'),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no value"),
        ({"properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "no value"),
    ],
)
def test_what_would_not_be_enforced_is_refused_by_name(schema, hint):
    assert hint in error_of(tarn("run", "-m", "x", "-j", json.dumps(schema)), status=2)


def warnings_for(model, schemas):
    formats = [{"type": "json_schema", "json_schema": {"name": "x", "schema": schema}} for schema in schemas]
    requests = "\n".join(json.dumps({"prompt": "a", "response_format": wanted}) for wanted in formats)
    result = tarn("batch", "-m", model, "-i", "-", "-o", "-", "-n", 1, stdin=requests.encode())
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.decode().splitlines() if "warning" in line and "ran out" not in line]


def test_a_likely_misspelling_is_warned_of_once(model):
    meant = {"maxlength": "maxLength", "requried": "required", "min_items": "minItems", "tpye": "type", "ref": "$ref"}
    harmless = dict.fromkeys(["xml", "id", "name", "readonly", "min", "x-pattern", "_format", "when", "self"], "a")
    schemas = [harmless | {"properties": {"maxitems": {name: 3}}} for name in meant] * 3
    found = warnings_for(model, schemas)
    assert len(found) == len(meant)
    assert all(f'"{name}"' in line and f'"{meant[name]}"' in line for name, line in zip(meant, found, strict=True))


def test_what_cannot_be_enforced_in_an_optional_part_is_left_out_with_a_warning(model):
    properties = {"a": {"$ref": "other.json"}, "b": {"type": "null", "enum": [1]}, "c": False}
    properties["d"] = {"anyOf": [{"type": "string", "pattern": r"(a)\1"}, {"const": 7}]}
    schema = {"properties": properties, "required": ["d"]}
    causes = ['"a": the $ref "other.json"', '"b": no value', r"(a)\1"]
    assert all(cause in line for cause, line in zip(causes, warnings_for(model, [schema] * 2), strict=True))
    assert json.loads(tarn_json("run", "-m", model, "-p", "a", "-j", json.dumps(schema))["text"]) == {"d": 7}


def test_a_schema_gets_only_a_few_warnings(model):
    found = warnings_for(model, [{"properties": {f"a\n{i}": {"$ref": "b"} for i in range(100)}}])
    assert (len(found), found[-1].endswith("(and 95 more warnings)")) == (5, True)


@pytest.mark.parametrize(
    "needed", [lambda i: 0, lambda i: i - 1, lambda i: i - i % 2], ids=["the first", "the one before", "in pairs"]
)
def test_properties_with_many_dependencies_can_be_written(tmp_path, needed):
    names = [f"p{i}" for i in range(40)]
    dependencies = {names[i]: [names[needed(i)]] for i in range(1, 40) if needed(i) != i}
    schema = {"properties": dict.fromkeys(names, {"type": "null"}), "dependentRequired": dependencies}
    wanted = dict.fromkeys(names)
    model = write_model(tmp_path / "m.gguf", [json.dumps(wanted)])
    assert json.loads(tarn_json("run", "-m", model, "-p", "a", "--temp", 0, "-j", json.dumps(schema))["text"]) == wanted


@pytest.mark.parametrize(("step", "warns"), [(0.01, True), (0.25, False), (3, False)])
def test_a_step_that_loses_multiples_gets_a_warning(model, step, warns):
    result = tarn("run", "-m", model, "-p", "a", "-n", 30, "-j", json.dumps({"type": "number", "multipleOf": step}))
    assert (result.returncode, b"floating point" in result.stderr) == (0, warns)
