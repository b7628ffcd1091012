"""Tool calls in every format: the parser and the grammar against what Jinja2 renders through the publishers' templates,
and what random models write against jsonschema."""

import datetime
import json
import random
import re
import subprocess

import llama_cpp_source
import pytest
import synth_gguf
from batches import batch, body
from driver import BUILD
from jsonschema import Draft202012Validator as Validator
from scripted import write_model
from transformers.utils import chat_template_utils

HERMES = ["<tool_call>", "</tool_call>"]
MISTRAL = ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"]
HARMONY = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|constrain|>"]
GEMMA = ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>']
LFM = ["<|tool_call_start|>", "<|tool_call_end|>"]
# Each template's markers, and what its format cannot have in a string.
NATIVE = {
    "Qwen-Qwen2.5-7B-Instruct": (HERMES, []),
    "Qwen-Qwen3-0.6B": (HERMES, []),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": (HERMES, []),
    "ibm-granite-granite-4.0": (HERMES, []),
    "Qwen3.5-4B": (HERMES, ["\n</parameter>"]),
    "Qwen3-Coder": (HERMES, ["\n</parameter>"]),
    "meta-llama-Llama-3.1-8B-Instruct": (["<|python_tag|>"], []),
    "meta-llama-Llama-3.2-3B-Instruct": (["<|python_tag|>"], []),
    "mistralai-Mistral-Nemo-Instruct-2407": (MISTRAL[:1], []),
    "Mistral-Small-3.2-24B-Instruct-2506": (MISTRAL, []),
    "mistralai-Ministral-3-14B-Reasoning-2512": (MISTRAL, []),
    "google-gemma-4-31B-it": (GEMMA, ['<|"|>']),
    "openai-gpt-oss-120b": (HARMONY, []),
    "LFM2.5-8B-A1B": (LFM, ["'", "\\"]),  # the template writes Python's strings without escaping these
}
# These leave calls out, so tarn writes them.
WRITTEN_BY_TARN = {
    "LFM2-8B-A1B": (LFM, []),
    "LFM2.5-Instruct": (LFM, []),
    "ibm-granite-granite-3.3-2B-Instruct": (["<|tool_call|>"], []),
    "HuggingFaceTB-SmolLM3-3B": (HERMES, []),
    "google-gemma-2-2b-it": ([], []),
    "microsoft-Phi-3.5-mini-instruct": ([], []),
    "GLM-4.6": (HERMES, []),
}
TEMPLATES = NATIVE | WRITTEN_BY_TARN
ONE_FOR_EACH_FORMAT = [
    "openai-gpt-oss-120b",
    "Qwen3.5-4B",
    "ibm-granite-granite-4.0",
    "meta-llama-Llama-3.2-3B-Instruct",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "google-gemma-4-31B-it",
    "LFM2-8B-A1B",
    "ibm-granite-granite-3.3-2B-Instruct",
    "microsoft-Phi-3.5-mini-instruct",
]
ONE_CALL_A_TURN = ("meta-llama", "openai")
END_OF_TURN = r"(<\|(im_end|end_of_text|eot_id|call)\|>|</s>|<\|tool_response>)\s*$"
USER = {"role": "user", "content": "Go on."}


def tool(name, properties, required=(), **more):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": "Does it", "parameters": parameters} | more}


def typed(kind, **more):
    return {"type": kind, "description": "A value"} | more


POINT = typed("object", properties={"y": typed("number"), "label": typed("string")}, required=["y"])
PROPERTIES = {
    "text": typed("string"),
    "short": typed("string", minLength=1, maxLength=200),
    "count": typed("integer"),
    "on": typed("boolean"),
    "unit": typed("string", enum=["°C", "7", "two words"]),
    "limit": typed(["integer", "boolean"]),
    "points": typed("array", items=POINT),
}
TOOLS = [tool("write", PROPERTIES, ["text"]), tool("write.all-2", {"at": POINT}), tool("now", {})]
ODD_TEXTS = [
    " ",
    "  ",
    "\n",
    "\t",
    '"',
    "'",
    "\\",
    "\\n",
    "é",
    "猫",
    "😀",
    "a",
    "7",
    "true",
    "{",
    "}",
    "]",
    ")",
    ",",
    "<",
]
ODD_TEXTS += [*HERMES, *MISTRAL, *HARMONY, *GEMMA, *LFM, "</think>", "</parameter>", "\n</function>", "\n</param"]


@pytest.fixture(scope="module")
def source():
    folder = llama_cpp_source.fetch() / "models/templates"
    return lambda name: (folder / f"{name}.jinja").read_text()


def ask(template, chats, controls=(), pieces=()):
    request = {"template": template, "chats": chats, "controls": ["</s>", *controls], "pieces": [*map(list, pieces)]}
    output = subprocess.check_output([BUILD / "tarn_render_template"], input=json.dumps(request).encode())
    return json.loads(output)


def follow(template, chats, controls=(), seed=0):
    """Each chat's "answer" is split into single bytes, at random, and not at all, which must all give the same."""
    rng, pieces = random.Random(seed), {}

    def tokens_of(text, longest):
        tokens = []
        for part in re.split("(" + "|".join(map(re.escape, controls or ["\0"])) + ")", text):
            if part in controls and longest > 1:
                tokens.append(257 + controls.index(part))
                continue
            rest = part.encode()
            while rest:
                piece, rest = rest[: (size := rng.randint(1, longest))], rest[size:]
                tokens.append(piece[0] if size == 1 else 257 + len(controls) + pieces.setdefault(piece, len(pieces)))
        return tokens

    chats = [{"messages": [USER], "tools": TOOLS} | chat for chat in chats]
    split = [chat | {"answers": [tokens_of(chat["answer"], longest) for longest in (1, 3, 9, 900)]} for chat in chats]
    results = ask(template, split, controls, pieces)
    for result in results:
        assert all(answer == result["answers"][0] for answer in result.get("answers") or pytest.fail(result["error"]))
    return [result["answers"][0] | {"prompt": result["prompt"]} for result in results]


def calls_in(result):
    return [(name, json.loads(arguments)) for name, arguments in result["calls"]]


def with_jinja(template, messages, **variables):
    variables |= {"bos_token": "<s>", "eos_token": "</s>", "tools": TOOLS, "enable_thinking": True}
    variables["strftime_now"] = datetime.date(2025, 3, 9).strftime
    return chat_template_utils._compile_jinja_template(template).render(messages=messages, **variables)


def random_text(rng, forbidden):
    while True:
        text = "".join(rng.choices(ODD_TEXTS, k=rng.randrange(7)))
        if not any(part in text for part in forbidden):
            return text


def random_value(rng, schema, forbidden):
    kind = rng.choice(schema["type"]) if isinstance(schema["type"], list) else schema["type"]
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if kind == "object":
        names = [name for name in schema["properties"] if name in schema["required"] or rng.random() < 0.6]
        return {
            name: random_value(rng, schema["properties"][name], forbidden) for name in rng.sample(names, len(names))
        }
    if kind == "array":
        return [random_value(rng, schema["items"], forbidden) for _ in range(rng.randrange(3))]
    if kind == "string":
        return random_text(rng, forbidden) or "x" * schema.get("minLength", 0)
    return rng.choice(
        {"integer": [0, -7, 2**53 + 1], "number": [1.5, -2, 1e-07], "boolean": [True, False]}.get(kind, [None])
    )


def random_calls(rng, name):
    count = 1 if name.startswith(ONE_CALL_A_TURN) else rng.randint(1, 3)
    chosen = [one["function"] for one in rng.choices(TOOLS, [4, 1, 1], k=count)]
    return [(one["name"], random_value(rng, one["parameters"], TEMPLATES[name][1])) for one in chosen]


def calling(calls, ids="call{:05}", **fields):
    functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
    calls = [{"id": ids.format(i), "type": "function", "function": one} for i, one in enumerate(functions)]
    return {"role": "assistant", "content": "", "tool_calls": calls} | fields


def result_of(number, content, ids="call{:05}"):
    return {"role": "tool", "tool_call_id": ids.format(number), "content": content}


@pytest.mark.parametrize("count", [6, pytest.param(40, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", NATIVE)
def test_rendered_calls_parse_back_at_any_split(name, count, source):
    rng, template = random.Random(name), source(name)
    prompt = with_jinja(template, [USER], add_generation_prompt=True)
    settings = {"think": "on", "date": "2025-03-09", "stop": ['"', "\n\n", "write"]}
    chats, expected = [], []
    for _ in range(count):
        calls = random_calls(rng, name)
        thought = rng.choice(["", "Hm: <tool_call>, [TOOL_CALLS], <|tool_call>call: or to=functions.now it is."])
        text = "" if name.startswith(("openai", "google")) else rng.choice(["", "I will <look> é."])
        reasoning = {"reasoning_content": thought, "thinking": thought} if thought else {}
        whole = with_jinja(template, [USER, calling(calls, content=text, **reasoning)])
        assert whole.startswith(prompt)
        answer = re.sub(END_OF_TURN, "", whole[len(prompt) :])
        text, thought = (part if part in answer else "" for part in (text, thought))  # some templates drop them
        mode = "auto" if text else rng.choice(["auto", "required"])
        chats.append({"answer": answer, "settings": settings, "mode": mode})
        expected.append((True, True, thought, text, calls, prompt))
    # Reasoning is told by the vocabulary, so those tags are always in it.
    for controls in (NATIVE[name][0], [tag for tag in NATIVE[name][0] if "channel" in tag or tag in HARMONY]):
        for chat, wanted, result in zip(chats, expected, follow(template, chats, controls), strict=True):
            parts = [result[key] for key in ("allowed", "satisfied", "reasoning", "text")]
            assert (*parts, calls_in(result), result["prompt"]) == wanted, chat["answer"]


@pytest.mark.parametrize("name", WRITTEN_BY_TARN)
def test_calls_that_tarn_writes_in_the_history_parse_back(name, source):
    rng, controls = random.Random(name), WRITTEN_BY_TARN[name][0]
    wanted = [random_calls(rng, name) for _ in range(10)]
    wanted = [calls for calls in wanted if "</think>" not in str(calls)]  # which templates cut an answer at
    histories = [{"messages": [USER, calling(calls, content="Before."), result_of(0, "After.")]} for calls in wanted]
    prompts = [result["prompt"] for result in ask(source(name), [{"tools": TOOLS} | h for h in histories], controls)]
    turns = [re.search(r"Before\..*(</tool_call>|<\|tool_call_end\|>|}\])(?=<|\n*<)", p, re.S)[0] for p in prompts]
    chats = [{"answer": turn, "settings": {"think": "off"}} for turn in turns]
    for calls, result in zip(wanted, follow(source(name), chats, controls), strict=True):
        assert (result["allowed"], result["satisfied"], result["text"], calls_in(result)) == (
            True,
            True,
            "Before.",
            calls,
        )


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_history_as_agents_send_it_loses_nothing_and_yields_no_control_token(name, source):
    controls, ids = [*TEMPLATES[name][0], "<|im_start|>"], "toolu_01{}"

    def conversation(quoted):
        calls = [("write", json.dumps({"text": "<1>" + quoted})), ("write", '{"text": "<2>')]
        messages = [
            {"role": "system", "content": "<first>"},
            {"role": "developer", "content": "<second>"},
            {"role": "user", "content": "<third>"},
            {"role": "user", "content": [{"type": "text", "text": "<fourth>"}]},
            calling(calls, ids, content=None, reasoning="Hm."),
            result_of(1, "<result 2>" + quoted, ids),
            result_of(0, "<result 1>", ids),
            {"role": "user", "content": "<fifth>"},
            {"role": "assistant", "content": "<sixth>"},
            {"role": "system", "content": "<seventh>"},
            {"role": "user", "content": "<eighth>"},
            calling([("now", "")], ids, content="Looking.", reasoning_content="Hm."),
            result_of(0, "<result 3>", ids),
        ]
        return {"messages": messages, "tools": [*TOOLS, tool("other", {}, description="<described>" + quoted)]}

    plain, hostile = ask(source(name), [conversation(""), conversation(" ".join(controls))], controls)
    prompt = plain.get("prompt") or pytest.fail(plain["error"])
    order = ["<third>", "<fourth>", "<1>", "<result 1>", "<result 2>", "<fifth>", "<sixth>", "<seventh>", "<eighth>"]
    assert [*map(prompt.index, [*order, "<result 3>"])] == sorted(map(prompt.index, [*order, "<result 3>"]))
    # Mistral Nemo's template has the system prompt only while the user's message is the last.
    assert all(part in prompt for part in ["<2>", "<described>", *([] if "Nemo" in name else ["<first>", "<second>"])])
    own, with_quoted = ([token for token in result["tokens"] if token > 256] for result in (plain, hostile))
    assert own == with_quoted
    if name.startswith(("LFM", "ibm-granite-granite-3")):
        assert own.count(257) >= 2


def test_messages_without_tools_are_rewritten_only_where_the_template_needs_it(source):
    messages = [USER, {"role": "assistant", "content": "Yes."}, {"role": "system", "content": "Be brief."}, USER]
    as_user = [*messages[:2], messages[2] | {"role": "user"}, USER]
    joined = [*messages[:2], {"role": "user", "content": "Be brief.\n\nGo on."}]
    for name, expected in {
        "Qwen-Qwen3-0.6B": messages,
        "Qwen3.5-4B": as_user,
        "HuggingFaceTB-SmolLM3-3B": as_user,
        "google-gemma-2-2b-it": joined,
    }.items():
        template = chat_template_utils._compile_jinja_template(source(name))
        text = template.render(messages=expected, add_generation_prompt=True, bos_token="<s>")
        assert ask(source(name), [{"messages": messages}])[0]["prompt"] == text


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_conversation_goes_on_after_an_empty_answer(name, source):
    messages = [USER, {"role": "assistant", "content": ""}, {"role": "user", "content": "<again>"}]
    for result in ask(source(name), [{"messages": messages, "tools": tools} for tools in ([], TOOLS)]):
        assert all(text in result.get("prompt", "") for text in (USER["content"], "<again>")), result


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {json.dumps(arguments)}}}\n</tool_call>'


def test_what_each_choice_allows(source):
    now, write = hermes("now", {}), hermes("write", {"text": "a"})
    as_json = {"settings": {"json_schema": {"type": "array"}}}
    cases = [
        ({}, ["", "Text <tool_cal", f"Text {now}\n{write}\n", "<think><tool_call>?"], [f"{now} Text", "<tool_call>?"]),
        ({}, [], [hermes("other", {}), hermes("write", {}), hermes("write", {"text": 1}), hermes("now", {"a": 1})]),
        ({}, [], ["<think>a</think><tool_call>?", now[:-1]]),
        ({"mode": "required"}, [now, f"<think>a</think>\n\n{write}"], ["", "Text", f"Text {now}"]),
        ({"mode": "required", "names": ["now"]}, [now], [write, now + write]),
        ({"names": ["now"]}, [now, "Text"], [write]),
        ({"parallel": False}, [now], [now + now]),
        (as_json, [now, "[1]"], ["Text", "{}", f"[1]{now}"]),
    ]
    chats = [(case | {"answer": text}, text in good) for case, good, bad in cases for text in good + bad]
    results = follow(source("Qwen-Qwen3-0.6B"), [chat for chat, _ in chats])
    for (chat, is_good), result in zip(chats, results, strict=True):
        assert (result["allowed"] and result["satisfied"]) == is_good, chat


def test_text_that_is_no_call_and_calls_that_are_cut_off(source):
    now, write = hermes("now", {}), hermes("write", {"text": "abc"})
    in_json = json.dumps(["<tool_call>", now])
    cases = [
        ({"answer": "a <tool_ca \n"}, "a <tool_ca \n", [], ""),
        ({"answer": now, "mode": "none"}, now, [], ""),
        ({"answer": in_json, "settings": {"json_schema": {"type": "array"}}}, in_json, [], ""),
        ({"answer": "a\n" + write[:20]}, "a", [], ""),
        ({"answer": write[: write.index('c"')]}, "", [["write", '{"text":"ab']], ""),
        ({"answer": f"a b{now}", "settings": {"stop": ["x", " b"]}}, "a", [], " b"),
        ({"answer": f"a b{now}", "settings": {"stop": ["b<", "now"]}}, "a b", [["now", "{}"]], ""),
        ({"answer": "a b", "tools": [], "settings": {"stop": ["b", " "]}}, "a", [], " "),
    ]
    for case, result in zip(cases, follow(source("Qwen-Qwen3-0.6B"), [case[0] for case in cases]), strict=True):
        assert (case[0], result["text"], result["calls"], result["stop"]) == case


def test_spellings_that_no_template_renders(source):
    listed = json.dumps([{"name": "now", "arguments": {}}] * 2)
    harmony = "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary to=functions.now"
    for name, answer, text, calls in [
        ("openai-gpt-oss-120b", harmony + " <|constrain|>json<|message|>{}", "Wait.", [("now", {})]),
        ("openai-gpt-oss-120b", "<|channel|>final<|message|>to=functions.now", "to=functions.now", []),
        ("meta-llama-Llama-3.1-8B-Instruct", '<|python_tag|>{"name": "now", "parameters": {}}', "", [("now", {})]),
        ("meta-llama-Llama-3.1-8B-Instruct", '{"name": "nowhere"}', '{"name": "nowhere"}', []),
        ("ibm-granite-granite-3.3-2B-Instruct", f"<tool_call>{listed}", "", [("now", {})] * 2),
        ("ibm-granite-granite-3.3-2B-Instruct", listed, "", [("now", {})] * 2),
        ("google-gemma-2-2b-it", hermes("now", {}) * 2, "", [("now", {})] * 2),
        (
            "LFM2-8B-A1B",
            r"<|tool_call_start|>[write(text='\'\x41\\')]<|tool_call_end|>",
            "",
            [("write", {"text": "'A\\"})],
        ),
    ]:
        [result] = follow(source(name), [{"answer": answer}], TEMPLATES[name][0])
        assert (result["allowed"], result["satisfied"], result["text"], calls_in(result)) == (True, True, text, calls)


def test_a_value_without_quotes_has_the_type_that_its_schema_allows(source):
    either = {"anyOf": [{"type": "string"}, {"type": "integer", "maximum": 5}, {"type": "null"}]}
    values = {"3": 3, "7": "7", "None": None, "true": "true", " 3": " 3", '"a"': '"a"', "": ""}
    call = "<tool_call>\n<function=f>\n<parameter=a>\n{}\n</parameter>\n</function>\n</tool_call>"
    chats = [{"tools": [tool("f", {"a": either})], "answer": call.format(text)} for text in values]
    assert [calls_in(result)[0][1]["a"] for result in follow(source("Qwen3-Coder"), chats)] == [*values.values()]


def with_parameters(*pairs):
    values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in pairs)
    return f"<tool_call>\n<function=f>\n{values}</function>\n</tool_call>"


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_value_without_quotes_has_the_type_of_the_alternative_that_the_call_satisfies(keyword, source):
    kinds = {"a": "string", "b": "integer"}
    branches = [tool("f", {"k": {"const": k}, "v": typed(kind)}, "kv") for k, kind in kinds.items()]
    tools = [tool("f", {}, parameters={keyword: [one["function"]["parameters"] for one in branches]}, strict=True)]
    wanted = [{"k": "a", "v": "7"}, {"k": "b", "v": 7}, {"v": "7", "k": "a"}, {"v": 7, "k": "b"}]
    chats = [{"tools": tools, "answer": with_parameters(*arguments.items())} for arguments in wanted]
    results = follow(source("Qwen3-Coder"), chats)
    assert [(result["satisfied"], calls_in(result)) for result in results] == [(True, [("f", one)]) for one in wanted]


def test_only_a_strict_tool_loses_strings_to_its_pattern(source):
    for name, answer, text in [
        ("Qwen3-Coder", with_parameters(("v", "a\nb")), "a\nb"),
        ("google-gemma-4-31B-it", '<|tool_call>call:f{v:<|"|>a<b<|"|>}<tool_call|>', "a<b"),
    ]:
        cases = [("^a[^c]+$", False), ("^a[^c]+$", True), ("^[ab]+$", False)]
        tools = [tool("f", {"v": typed("string", pattern=pattern)}, strict=strict) for pattern, strict in cases]
        results = follow(source(name), [{"tools": [one], "answer": answer} for one in tools], TEMPLATES[name][0])
        assert [result["allowed"] for result in results] == [True, False, False]
        assert calls_in(results[0]) == [("f", {"v": text})]


def test_a_pattern_that_is_not_enforced_changes_no_later_type(source):
    properties = {"city": typed("string", pattern=r"^[\w\s]+$"), "zip": typed(["string", "null"])}
    properties["near"] = {"anyOf": [typed("array", items=properties["city"]), typed("string")]}
    arguments = {"city": "Zürich", "zip": "8001", "near": '["?"]'}  # within a list, the pattern is enforced
    chat = {"tools": [tool("f", properties)], "answer": with_parameters(*arguments.items())}
    assert calls_in(follow(source("Qwen3-Coder"), [chat])[0]) == [("f", arguments)]


def test_a_key_without_quotes_may_have_several_words(source):
    name, answer = "google-gemma-4-31B-it", "<|tool_call>call:f{v:{first name:1}}<tool_call|>"
    [result] = follow(source(name), [{"tools": [tool("f", {"v": typed("object")})], "answer": answer}], GEMMA)
    assert (result["satisfied"], calls_in(result)) == (True, [("f", {"v": {"first name": 1}})])


@pytest.mark.parametrize("layout", [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}])
def test_a_call_without_a_marker_may_have_any_usual_layout(layout, source):
    arguments = {"text": "a", "count": 1}
    for name, call in [
        ("meta-llama-Llama-3.2-3B-Instruct", {"name": "write", "parameters": arguments}),
        ("meta-llama-Llama-3.2-3B-Instruct", {"type": "function", "name": "write", "parameters": arguments}),
        ("ibm-granite-granite-3.3-2B-Instruct", [{"name": "write", "arguments": arguments}]),
    ]:
        [result] = follow(source(name), [{"answer": json.dumps(call, **layout)}], TEMPLATES[name][0])
        assert (result["satisfied"], result["text"], calls_in(result)) == (True, "", [("write", arguments)])


def test_parameters_that_may_be_null_are_an_object(source):
    tools = [tool("f", {}, parameters={"type": ["object", "null"], "properties": {"a": typed("integer")}})]
    chats = [{"tools": tools, "answer": hermes("f", arguments)} for arguments in ({"a": 1}, None)]
    assert [result["allowed"] for result in follow(source("Qwen-Qwen3-0.6B"), chats)] == [True, False]


ODD_SCHEMAS = {
    "negated": {"type": "integer", "not": {"const": 1}},
    "ahead": {"type": "string", "pattern": "^(?=a)"},
    "format": {"type": "string", "format": "uri-reference", "maxLength": 3},
    "overlap": {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    "tuple": {"type": "array", "items": [{"type": "integer"}]},
    "nowhere": {"$ref": "https://example.com/schema"},
    "unknown": {"type": "float"},
}


def test_only_a_strict_tool_needs_a_schema_that_can_be_enforced(source):
    template = source("Qwen-Qwen3-0.6B")
    good = {"negated": 2, "ahead": "a", "format": "a/b", "overlap": 1.5, "tuple": [1], "nowhere": {}, "unknown": 1.5}
    bad = [{"negated": "a"}, {"ahead": 1}, {"format": "long"}, {"overlap": "a"}, {"tuple": 1}]
    chats = [{"tools": [tool("f", ODD_SCHEMAS)], "answer": hermes("f", arguments)} for arguments in [good, *bad]]
    assert [result["allowed"] for result in follow(template, chats)] == [True] + [False] * len(bad)
    strict = [{"messages": [USER], "tools": [tool("f", {"a": odd}, "a", strict=True)]} for odd in ODD_SCHEMAS.values()]
    errors = {name: result.get("error", "") for name, result in zip(ODD_SCHEMAS, ask(template, strict), strict=True)}
    assert [name for name, error in errors.items() if error.startswith("tools[0]: ")] == ["nowhere", "unknown"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_odd_schemas_reach_the_prompt(name, source):
    more = {"any": True, "empty": {}, "list": {"type": "array"}, "maybe": {"type": ["string", "null"], "default": None}}
    more |= {"listed": {"enum": [1, "a"], "default": 1}, "either": {"oneOf": [{"type": "string"}], "default": 2}}
    tools = [tool(f"f{i}", {f"{key}_p": odd}) for i, (key, odd) in enumerate((ODD_SCHEMAS | more).items())]
    tools.append({"type": "function", "function": {"name": "bare"}})
    [result] = ask(source(name), [{"messages": [USER], "tools": tools}], TEMPLATES[name][0])
    assert all(f"{key}_p" in result.get("prompt", "") for key in ODD_SCHEMAS | more), result


def test_bad_tools_are_refused():
    cases = [
        ({"tools": [tool("a b", {})]}, 'tools[0]: "a b" cannot be a tool\'s name'),
        ({"tools": [tool("a", {}), tool("a", {})]}, "tools[1]: an earlier tool is also named a"),
        ({"tools": [{"type": "function"}]}, "tools[0]: it is not a function with a name"),
        ({"tools": [tool("a", {}, parameters={"type": "string"})]}, "tools[0]: the parameters are not"),
        ({"tools": TOOLS, "names": ["b"]}, 'tool_choice: no tool is named "b"'),
        ({"mode": "required"}, "tool_choice: a call is required, but there are no tools"),
        ({"continues": True}, "only a last message of the assistant's"),
    ]
    results = ask(synth_gguf.CHATML, [{"messages": [USER]} | chat for chat, _ in cases])
    assert [result["error"][: len(start)] for result, (_, start) in zip(results, cases, strict=True)] == [
        start for _, start in cases
    ]


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "openai-gpt-oss-120b", "ibm-granite-granite-4.0"])
def test_the_last_message_is_continued(name, source):
    messages = [USER, {"role": "assistant", "content": "It is"}]
    chat = {"messages": messages, "continues": True, "answer": " so.", "settings": {"date": "2025-03-09"}}
    [result] = follow(source(name), [chat], TEMPLATES[name][0])
    whole = with_jinja(source(name), messages)
    assert (result["prompt"], result["text"]) == (whole[: whole.rindex("It is")] + "It is", " so.")


SHORT = {"type": "string", "maxLength": 6}
BOUNDED = {
    "text": SHORT | {"minLength": 2},
    "code": {"type": "string", "pattern": "^[a-c<'\"\\\\]{2}$"},
    "either": {"anyOf": [{"enum": ["1", "null"]}, {"type": "integer", "minimum": 10, "maximum": 99}]},
    "flags": {"type": "array", "items": {"type": ["boolean", "null"]}, "maxItems": 2},
    "a:b": {"const": {"k": ["v", None]}},
    "map": {"type": "object", "propertyNames": SHORT, "additionalProperties": SHORT, "maxProperties": 1},
}


def model_with_template(path, name, source, script=None):
    vocabulary = synth_gguf.vocabulary(500)
    tokens, kinds = vocabulary["tokenizer.ggml.tokens"], vocabulary["tokenizer.ggml.token_type"]
    for place, marker in enumerate(TEMPLATES[name][0], start=480 if script else 490):
        tokens[place], kinds[place] = marker, 3
    keys = {
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.chat_template": source(name),
    }
    return write_model(path, script, **keys, llama__context_length=8192)


def test_a_call_may_follow_reasoning_that_a_budget_has_cut(source, tmp_path):
    # After any token that is not in its script, this model would begin to reason again.
    script = ["<|channel|>analysis<|message|>", "I ", "should ", "call ", "it."]
    model = model_with_template(tmp_path / "model.gguf", "openai-gpt-oss-120b", source, script)
    request = {"messages": [USER], "tools": [tool("now", {})], "tool_choice": "required", "max_tokens": 150, "seed": 1}
    lines = batch(model, [request | {"reasoning_budget": budget} for budget in (2, 0)])
    for line, reasoning in zip(lines, ["I should", None], strict=True):
        [choice] = body(line)["choices"]
        assert (choice["finish_reason"], choice["message"].get("reasoning")) == ("tool_calls", reasoning)


@pytest.mark.parametrize("count", [3, pytest.param(8, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", ONE_FOR_EACH_FORMAT)
def test_a_random_model_calls_with_valid_arguments(name, count, source, tmp_path):
    model = model_with_template(tmp_path / "model.gguf", name, source)
    tools = [tool("a", BOUNDED, BOUNDED, strict=True), tool("ab", BOUNDED | {"code": SHORT}, ["text"])]
    request = {"messages": [USER], "tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    request |= {"n": count, "seed": 1, "temperature": 2, "max_tokens": 500, "reasoning_budget": 2}
    whole, cut = batch(model, [request, request | {"n": 1, "max_tokens": 9}])
    assert body(cut)["choices"][0]["finish_reason"] == "length"
    finished = [choice["message"] for choice in body(whole)["choices"] if choice["finish_reason"] == "tool_calls"]
    assert len(finished) >= count * 3 // 4
    for message in finished:
        [call] = message["tool_calls"]
        schema = {one["function"]["name"]: one["function"]["parameters"] for one in tools}[call["function"]["name"]]
        Validator(schema).validate(json.loads(call["function"]["arguments"]))


@pytest.mark.exhaustive
@pytest.mark.usefixtures("real_model")
@pytest.mark.parametrize(
    "name",
    [
        "ibm-granite/granite-4.0-350m",
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    ],
)
def test_a_real_model_calls_a_tool_and_answers_with_its_result(name):
    weather = tool("get_weather", {"city": {"type": "string"}}, ["city"], description="Get the weather in a city")
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    request = {"messages": messages, "tools": [weather], "temperature": 0, "max_tokens": 60}
    messages.append(body(batch(name, [request])[0])["choices"][0]["message"])
    [call] = messages[-1]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": '{"celsius": 17, "sky": "rain"}'})
    assert "17" in body(batch(name, [request])[0])["choices"][0]["message"]["content"]
