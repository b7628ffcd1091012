"""`tarn serve`, as the official openai and anthropic packages see it. Their types are the specification."""

import copy
import json
from dataclasses import replace

import anthropic
import openai
import pydantic
import pytest
from batches import batch, body
from driver import TARN, score, tokenize
from scripted import SHAPE, write_adapter, write_model
from serving import serving

# The SDK marks all of /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CONTEXT = 4000
# The prompt ends as the last message does, and that character selects the scripted reply. With `show`, the template's
# variables come back in an error.
TEMPLATE = """{% if show %}{{ raise_exception('<<' ~ {'messages': messages, 'tools': tools or []} | tojson ~ '>>') }}
{%- endif %}
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- if tools %}<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}
{%- for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{{ (messages[-1].content or '')[-1:] }}{% endif %}"""
THOUGHT, GREETING, FORECAST = "Hm, well", "Hello wörld", "It is sunny"
SCRIPT = ["<think>", "Hm,", " well", "</think>", "Hello", " w", 0xC3, 0xB6, "rld"]
REPLIES = {
    "?": ["<think>Two", "</think>Looking", '<tool_call>\n{"name": "weather", "arguments": {"city": "Par', 'is"}}']
    + ['\n</tool_call>\n<tool_call>\n{"name": "weather",', ' "arguments": {"city": "Rome"}}', "\n</tool_call>"],
    "%": ['<tool_call>\n{"name": "maps__weather", "arguments": {"city": "Oslo"}}\n</tool_call>'],
    "!": ["It is", " sunny"],
    "#": ['{"city":', '"Oslo"}'],
}
CITIES = [{"city": "Paris"}, {"city": "Rome"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "In a city", "parameters": SCHEMA}
CHAT_TOOLS = [{"type": "function", "function": WEATHER}]
RESPONSES_TOOLS = [{"type": "function", **WEATHER}]
ANTHROPIC_TOOLS = [{"name": "weather", "description": "In a city", "input_schema": SCHEMA}]
CHAT, COMPLETIONS, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"


class Place(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    path, shape = tmp_path_factory.mktemp("sdks") / "scripted.gguf", replace(SHAPE, context=CONTEXT)
    return write_model(path, SCRIPT, shape, replies=REPLIES, tokenizer__chat_template=TEMPLATE)


@pytest.fixture(scope="module")
def server(scripted):
    with serving(TARN, "-m", scripted, "-t", 1) as started:
        yield started


@pytest.fixture(scope="module")
def random_server(model, tmp_path_factory):
    """With random weights, a key, and two adapters."""
    folder = tmp_path_factory.mktemp("adapters")
    good, bad = write_adapter(folder / "good.gguf"), write_adapter(folder / "diverged.gguf", has_diverged=True)
    with serving(TARN, "-m", model, "-t", 1, "--lora", good, "--lora", bad, env={"TARN_API_KEY": "key"}) as started:
        yield started


def openai_client(server, key="key", strict=True):
    """A strict client validates each response and each event against its type."""
    http = openai.DefaultHttpxClient(trust_env=False)
    options = {"api_key": key, "max_retries": 0, "http_client": http, "_strict_response_validation": strict}
    return openai.OpenAI(base_url=server.url + "/v1", **options)


def anthropic_client(server, key="key"):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    options = {"api_key": key, "max_retries": 0, "http_client": http, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=server.url, **options)


@pytest.fixture(scope="module")
def gpt(server):
    return openai_client(server)


@pytest.fixture(scope="module")
def claude(server):
    return anthropic_client(server)


def said(text, role="user"):
    return {"role": role, "content": text}


def ask(text, **more):
    return {"model": "any", "messages": [said(text)], "max_tokens": 50} | more


def extras(value):
    """The names of the members that the SDK's types lack, such as a misspelt optional one."""
    if isinstance(value, list):
        return set().union(*map(extras, value))
    if not isinstance(value, pydantic.BaseModel):
        return set()
    return set(value.model_extra or ()) | extras([getattr(value, name) for name in type(value).model_fields])


def without_ids(value):
    """As plain data, and without what differs from call to call or only a stream helper adds."""
    if isinstance(value, pydantic.BaseModel):
        return without_ids(value.model_dump(exclude_none=True, warnings=False))
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    dropped = ("id", "call_id", "created", "created_at", "index", "usage", "parsed_arguments")
    return {key: without_ids(item) for key, item in value.items() if key not in dropped}


def post(server, path, request):
    with server.send(path, request) as response:
        return response.status, json.loads(response.read())


def test_models(random_server, model):
    gpt, claude = openai_client(random_server), anthropic_client(random_server)
    own, *others = [listed.id for listed in gpt.models.list()]
    assert model.stem in own
    assert others == ["base", "good", "diverged"]
    assert [listed.id for listed in claude.models.list()] == [own, *others]
    assert (gpt.models.retrieve("good").id, claude.models.retrieve(own).id) == ("good", own)
    for sdk, client in ((openai, gpt), (anthropic, claude)):
        with pytest.raises(sdk.NotFoundError, match="good, diverged"):
            client.models.retrieve("other")
    base, good = (gpt.chat.completions.create(**ask("Hi", model=name, seed=1, max_tokens=20)) for name in others[:2])
    assert base.choices[0].message.content != good.choices[0].message.content


def test_chat(gpt):
    answer = gpt.chat.completions.create(**ask("Hi"))
    message = answer.choices[0].message
    assert (message.content, message.reasoning, message.reasoning_content) == (GREETING, THOUGHT, THOUGHT)
    assert (answer.model, answer.choices[0].finish_reason) == ("any", "stop")
    assert answer.usage.completion_tokens == len(SCRIPT) + 1
    assert extras(answer) == {"reasoning", "reasoning_content"}
    assert gpt.chat.completions.create(**ask("Hi", max_tokens=5)).choices[0].finish_reason == "length"
    assert gpt.chat.completions.parse(**ask("#"), response_format=Place).choices[0].message.parsed.city == "Oslo"
    with gpt.chat.completions.stream(**ask("#"), response_format=Place) as stream:
        assert stream.get_final_completion().choices[0].message.parsed.city == "Oslo"


@pytest.mark.parametrize(
    "request_",
    [
        ask("Hi", n=2, logprobs=True, top_logprobs=2),
        ask("Hi", logprobs=True, stop="rld and"),  # the last of its text comes after the end token
        ask("Hi", stop="Hello"),
        ask("?", tools=[{"type": "function", "function": WEATHER | {"strict": True}}]),
    ],
    ids=["choices", "held-back", "empty", "tools"],
)
def test_a_chats_deltas_add_up_to_the_whole(gpt, request_):
    whole = gpt.chat.completions.create(**request_)
    with gpt.chat.completions.stream(**request_, stream_options={"include_usage": True}) as stream:
        *chunks, last = [event.chunk for event in stream if event.type == "chunk"]
        assert without_ids(stream.get_final_completion()) == without_ids(whole)
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert {(len(chunk.choices), chunk.usage, chunk.id) for chunk in chunks} == {(1, None, last.id)}
    assert extras(chunks) <= {"reasoning", "reasoning_content"}
    assert all(chunk.choices for chunk in gpt.chat.completions.create(**request_, stream=True))


def test_a_chats_tool_loop(gpt):
    request = ask("?", tools=CHAT_TOOLS)
    (choice,) = gpt.chat.completions.create(**request).choices
    calls = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, choice.message.reasoning) == ("tool_calls", "Looking", "Two")
    assert [json.loads(call.function.arguments) for call in calls] == CITIES
    assert calls[0].id != calls[1].id
    results = [said("Sun!", "tool") | {"tool_call_id": call.id} for call in calls]
    again = request | {"messages": [said("?"), choice.message, *results]}
    assert gpt.chat.completions.create(**again).choices[0].message.content == FORECAST

    (cut,) = gpt.chat.completions.create(**request | {"max_tokens": 3}).choices
    assert cut.finish_reason == "length"
    parsed = gpt.chat.completions.parse(**ask("?"), tools=[openai.pydantic_function_tool(Place, name="weather")])
    assert [call.function.parsed_arguments.city for call in parsed.choices[0].message.tool_calls] == ["Paris", "Rome"]


def test_batch_calls_tools_too(scripted):
    request = ask("?", tools=CHAT_TOOLS, tool_choice="auto", parallel_tool_calls=False)
    answer = openai.types.chat.ChatCompletion.model_validate(body(batch(scripted, [request])[0]))
    assert [json.loads(call.function.arguments) for call in answer.choices[0].message.tool_calls] == CITIES[:1]


def test_batch_answers_each_service_in_its_own_types(scripted):
    requests = [
        {"url": "/chat/completions", "body": ask("Hi")},
        {"url": "/openai/deployments/any/completions?api-version=2024-10-21", "body": {"prompt": "!"}},
        {"url": "/responses", "body": {"input": "?", "tools": RESPONSES_TOOLS}},
        {"custom_id": "calls", "params": ask("?", tools=ANTHROPIC_TOOLS)},
        {"custom_id": "long", "params": ask("1" * CONTEXT)},
    ]
    chat, completion, response, *results = batch(scripted, requests, status=3)
    assert openai.types.chat.ChatCompletion.model_validate(body(chat)).choices[0].message.content == GREETING
    assert openai.types.Completion.model_validate(body(completion)).choices[0].text == FORECAST
    output = openai.types.responses.Response.model_validate(body(response)).output
    assert [json.loads(item.arguments) for item in output if item.type == "function_call"] == CITIES
    calls, long = map(anthropic.types.messages.MessageBatchIndividualResponse.model_validate, results)
    assert [block.input for block in calls.result.message.content if block.type == "tool_use"] == CITIES
    assert (long.custom_id, long.result.error.error.type) == ("long", "invalid_request_error")
    assert extras([calls, long]) == {"id", "error"}


def count_calls(path, response):
    if path == CHAT:
        return len(response["choices"][0]["message"].get("tool_calls", []))
    parts = response["output" if path == RESPONSES else "content"]
    return sum(part["type"] in ("function_call", "tool_use") for part in parts)


NAMED = {"type": "function", "name": "weather"}
NESTED = {"type": "function", "function": {"name": "weather"}}


@pytest.mark.parametrize(
    ("path", "fields", "calls"),
    [
        (CHAT, {"tool_choice": "none"}, 0),
        (CHAT, {"parallel_tool_calls": False}, 1),
        (CHAT, {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NESTED]}}}, 2),
        (RESPONSES, {"tool_choice": "none"}, 0),
        (RESPONSES, {"parallel_tool_calls": False}, 1),
        (RESPONSES, {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": []}}, 0),
        (MESSAGES, {"tool_choice": {"type": "none"}}, 0),
        (MESSAGES, {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, 1),
    ],
)
def test_a_choice_that_limits_the_calls(server, path, fields, calls):
    assert count_calls(path, server.post(path, with_tools(path, "?") | fields)) == calls


@pytest.mark.parametrize(
    ("path", "choice"),
    [
        (CHAT, "required"),
        (CHAT, NESTED),
        (RESPONSES, "required"),
        (RESPONSES, NAMED),
        (MESSAGES, {"type": "any"}),
        (MESSAGES, {"type": "tool", "name": "weather"}),
    ],
)
def test_a_choice_that_forces_a_call(server, path, choice):
    """Left alone, the model would answer this with text."""
    request = with_tools(path, "!") | {"tool_choice": choice, "max_tokens": 100, "seed": 1}
    assert count_calls(path, server.post(path, request)) >= 1
    status, response = post(server, path, request | {"tools": []})
    assert (status, response["error"]["message"].split(":")[0]) == (400, "tool_choice")


def with_tools(path, text):
    if path == RESPONSES:
        return {"input": text, "tools": RESPONSES_TOOLS, "max_tokens": 50}
    return ask(text, tools=CHAT_TOOLS if path == CHAT else ANTHROPIC_TOOLS)


def test_completions_of_several_prompts(random_server):
    gpt = openai_client(random_server)
    common = {"model": "base", "max_tokens": 8, "seed": 5, "n": 2, "logprobs": 2}
    prompts = ["Once", "upon a time"]
    together = gpt.completions.create(prompt=prompts, **common)
    apart = [gpt.completions.create(prompt=prompt, **common) for prompt in prompts]
    assert [choice.index for choice in together.choices] == [0, 1, 2, 3]
    assert without_ids(together.choices) == without_ids(apart[0].choices + apart[1].choices)
    assert together.usage.total_tokens == sum(one.usage.total_tokens for one in apart)
    assert extras(together) == set()
    with pytest.raises(openai.BadRequestError, match="more than 128 choices"):
        gpt.completions.create(prompt=["a"] * 65, **common)


@pytest.mark.parametrize("echo", [False, True])
def test_a_completions_chunks_add_up_to_the_whole(random_server, echo):
    """The SDK's type has no room for the nulls that OpenAI sends too: in an unfinished chunk, and for a first token."""
    gpt = openai_client(random_server, strict=False)
    request = {"model": "base", "prompt": ["Once", "upon"], "max_tokens": 8, "seed": 5, "logprobs": 1, "echo": echo}
    chunks = [chunk.choices[0] for chunk in gpt.completions.create(**request, stream=True)]
    for whole in gpt.completions.create(**request).choices:
        own = [chunk for chunk in chunks if chunk.index == whole.index]
        assert "".join(chunk.text for chunk in own) == whole.text
        assert [chunk.finish_reason for chunk in own] == [None] * (len(own) - 1) + [whole.finish_reason]
        for name, column in whole.logprobs:
            assert sum((getattr(chunk.logprobs, name) for chunk in own), []) == column


def test_echo_scores_a_prompt(random_server, model):
    gpt, text = openai_client(random_server, strict=False), "Once upon a time"
    ids = tokenize(model, text)
    for prompt in (text, ids, [ids]):
        (choice,) = gpt.completions.create(model="base", prompt=prompt, echo=True, logprobs=1, max_tokens=0).choices
        assert choice.text == text
        assert choice.logprobs.token_logprobs == [None, *score(model, ids)["logprobs"]]
        for token, offset in list(zip(choice.logprobs.tokens, choice.logprobs.text_offset, strict=True))[2:]:
            assert text[offset:].startswith(token)


def test_echo_has_a_row_for_an_end_token(server, scripted):
    """lm-eval asks for one new token, and drops the last row."""
    ids = [1, SHAPE.vocab - 1]  # the last of a script
    (choice,) = server.post(COMPLETIONS, {"prompt": [ids], "echo": True, "logprobs": 1, "max_tokens": 1})["choices"]
    assert choice["finish_reason"] == "stop"
    assert choice["logprobs"]["token_logprobs"][1:-1] == score(scripted, ids)["logprobs"]


def test_responses(gpt):
    response = gpt.responses.create(model="any", input="Hi", instructions="Be brief", store=False)
    assert (response.status, response.output_text, response.instructions) == ("completed", GREETING, "Be brief")
    assert response.output[0].content[0].text == THOUGHT
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens == len(SCRIPT) + 1
    assert extras(response) == {"store"}
    assert gpt.responses.parse(model="any", input="#", text_format=Place).output_parsed.city == "Oslo"
    with gpt.responses.stream(model="any", input="#", text_format=Place) as stream:
        assert stream.get_final_response().output_parsed.city == "Oslo"
    *_, last = gpt.responses.create(model="any", input="Hi", max_output_tokens=5, stream=True)
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    assert [item.status for item in last.response.output] == ["completed", "incomplete"]
    for tokens, status in [(3, "incomplete"), (4, "completed")]:  # in the first call's arguments, and after them
        cut = gpt.responses.create(model="any", input="?", tools=RESPONSES_TOOLS, max_output_tokens=tokens)
        assert (cut.status, cut.output[-1].type, cut.output[-1].status) == ("incomplete", "function_call", status)


def test_a_responses_events(gpt):
    request = {"model": "any", "input": "?", "tools": RESPONSES_TOOLS}
    whole = gpt.responses.create(**request)
    events = list(gpt.responses.create(**request, stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert extras(events) == {"store"}
    assert without_ids(events[-1].response) == without_ids(whole)
    assert (events[0].type, events[1].type) == ("response.created", "response.in_progress")
    for index, item in enumerate(events[-1].response.output):
        first, *own, last = [event for event in events if getattr(event, "output_index", None) == index]
        assert (first.type, last.type, last.item) == ("response.output_item.added", "response.output_item.done", item)
        assert {event.item_id for event in own} == {first.item.id} == {item.id}
        text = item.arguments if item.type == "function_call" else item.content[0].text
        assert "".join(getattr(event, "delta", "") for event in own) == text
    with gpt.responses.stream(**request) as stream:
        snapshots = [event.snapshot for event in stream if event.type == "response.output_text.delta"]
        assert snapshots[-1] == stream.get_final_response().output_text == "Looking"


def test_a_responses_tool_loop(gpt):
    first = gpt.responses.create(model="any", input="?", tools=RESPONSES_TOOLS)
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call", "function_call"]
    assert [json.loads(call.arguments) for call in first.output[2:]] == CITIES
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "Sun!"} for call in first.output[2:]]
    second = gpt.responses.create(model="any", input=[said("?"), *first.output, *results], tools=RESPONSES_TOOLS)
    assert second.output_text == FORECAST


def test_the_kinds_of_tools_that_codex_cli_offers(gpt, server):
    space = {"type": "namespace", "name": "maps", "description": "Of the world", "tools": RESPONSES_TOOLS}
    request = {"model": "any", "input": "%", "tools": [{"type": "web_search"}, {"type": "custom", "name": "a"}, space]}
    request |= {"include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}, "prompt_cache_key": "a"}
    response = gpt.responses.create(**request)
    assert [(item.namespace, item.name) for item in response.output] == [("maps", "weather")]
    assert [tool.type for tool in response.tools] == ["namespace"]
    assert "tools[type=web_search]" in server.log()
    with pytest.raises(openai.BadRequestError, match="web_search"):
        gpt.responses.create(**request, tool_choice={"type": "web_search"})


def test_messages(claude):
    message = claude.messages.create(**ask("Hi"))
    assert (message.content[0].thinking, message.content[1].text) == (THOUGHT, GREETING)
    assert (message.stop_reason, message.usage.output_tokens, extras(message)) == ("end_turn", len(SCRIPT) + 1, set())
    stopped = claude.messages.create(**ask("Hi"), stop_sequences=["never", "wö"])
    assert (stopped.stop_reason, stopped.stop_sequence, stopped.content[1].text) == ("stop_sequence", "wö", "Hello ")
    assert claude.messages.create(**ask("Hi", max_tokens=5)).stop_reason == "max_tokens"
    assert claude.messages.parse(**ask("#"), output_format=Place).parsed_output.city == "Oslo"
    prefilled = claude.messages.create(**ask("", messages=[said("Hi"), said("Well!", "assistant")]))
    assert prefilled.content[0].text == FORECAST


def test_a_messages_input_tokens_add_up_to_their_count(claude):
    request = {"model": "any", "system": "1" * 300, "messages": [said("Hi")], "tools": ANTHROPIC_TOOLS}
    count = claude.messages.count_tokens(**request).input_tokens
    claude.messages.create(**request, max_tokens=1)
    with claude.messages.stream(**request, max_tokens=1) as stream:
        usage = stream.get_final_message().usage
    assert usage.input_tokens + usage.cache_read_input_tokens == count
    assert usage.cache_read_input_tokens > 200
    assert claude.messages.count_tokens(**request | {"system": "1" * (300 + CONTEXT)}).input_tokens == count + CONTEXT


@pytest.mark.parametrize("request_", [ask("Hi", stop_sequences=["wö"]), ask("?", tools=ANTHROPIC_TOOLS)])
def test_a_messages_events_add_up_to_the_whole(claude, request_):
    whole = claude.messages.create(**request_)
    with claude.messages.stream(**request_) as stream:
        assert "".join(stream.text_stream) == whole.content[1].text
        assert without_ids(stream.get_final_message()) == without_ids(whole)
    events = list(claude.messages.create(**request_, stream=True))
    frame = [event.type for event in events if event.type != "content_block_delta"]
    blocks = ["content_block_start", "content_block_stop"] * len(whole.content)
    assert (frame, extras(events)) == (["message_start", *blocks, "message_delta", "message_stop"], set())


def test_anthropics_tool_runner(claude):
    asked = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        """In a city."""
        asked.append({"city": city})
        return "Sun!"

    first, second = claude.beta.messages.tool_runner(**ask("?"), tools=[weather])
    assert (first.stop_reason, asked, second.content[0].text) == ("tool_use", CITIES, FORECAST)


def test_the_blocks_of_claude_codes_search_for_tools(claude):
    call = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}

    def count(found, *more):
        result = {"type": "tool_result", "tool_use_id": "a", "content": found}
        messages = [said("Hi"), said([call], "assistant"), said([result]), *more]
        return claude.messages.count_tokens(model="any", messages=messages, tools=ANTHROPIC_TOOLS).input_tokens

    addition = said([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "weather"}}], "system")
    assert count([{"type": "tool_reference", "tool_name": "weather"}], addition) == count("weather") > count("")


def text_part(text, kind="text"):
    return {"type": kind, "text": text}


CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": CITIES[0]}}
HISTORY = [
    said("Be brief\n\nBe kind", "system"),
    said("Hi"),
    said("Looking", "assistant") | {"reasoning_content": "Hm", "tool_calls": [CALL]},
    said("Sun", "tool") | {"tool_call_id": "call00001"},
    said("Thanks"),
]
# The same conversation in each API.
CONVERSATIONS = {
    CHAT: {
        "messages": [
            said("Be brief\n\nBe kind", "developer"),
            said([text_part("Hi")]),
            said("Looking", "assistant")
            | {"reasoning": "Hm"}
            | {"tool_calls": [CALL | {"function": {"name": "weather", "arguments": json.dumps(CITIES[0])}}]},
            *HISTORY[3:],
        ],
        "tools": CHAT_TOOLS,
    },
    RESPONSES: {
        "instructions": "Be brief",
        "input": [
            said("Be kind", "developer"),
            said([text_part("Hi", "input_text")]) | {"type": "message"},
            {"type": "reasoning", "summary": [], "content": [text_part("Hm", "reasoning_text")]},
            said([text_part("Looking", "output_text")], "assistant"),
            {"type": "function_call", "call_id": "call00001", "name": "weather", "arguments": json.dumps(CITIES[0])},
            {"type": "function_call_output", "call_id": "call00001", "output": [text_part("Sun", "input_text")]},
            said("Thanks"),
        ],
        "tools": RESPONSES_TOOLS,
    },
    MESSAGES: {
        "system": [
            text_part("x-anthropic-billing-header: cch=12345;"),
            text_part("Be brief") | {"cache_control": {"type": "ephemeral"}},
            text_part("Be kind"),
        ],
        "messages": [
            said("Hi"),
            said(
                [
                    {"type": "thinking", "thinking": "Hm", "signature": ""},
                    text_part("Looking"),
                    {"type": "tool_use", "id": "call00001", "name": "weather", "input": CITIES[0]},
                ],
                "assistant",
            ),
            said([{"type": "tool_result", "tool_use_id": "call00001", "content": "Sun"}, text_part("Thanks")]),
        ],
        "tools": ANTHROPIC_TOOLS,
    },
}


@pytest.mark.parametrize("path", CONVERSATIONS)
def test_each_api_shows_the_template_the_same_conversation(server, path):
    _, response = post(server, path, CONVERSATIONS[path] | {"chat_template_kwargs": {"show": True}})
    shown = json.loads(response["error"]["message"].partition("<<")[2].rpartition(">>")[0])
    assert shown["tools"] == CHAT_TOOLS
    for message, expected in zip(shown["messages"], HISTORY, strict=True):
        assert message | expected == message


@pytest.mark.parametrize(
    ("path", "fields"),
    [(RESPONSES, {"reasoning": {"effort": "none"}}), (MESSAGES, {"thinking": {"type": "disabled"}})]
    + [(MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 1}})],
)
def test_reasoning_can_be_limited(server, path, fields):
    request = {"input": "Hi", "max_tokens": 50} if path == RESPONSES else ask("Hi")
    assert json.dumps(THOUGHT) in json.dumps(server.post(path, request))
    assert json.dumps(THOUGHT) not in json.dumps(server.post(path, request | fields))


def test_a_seed_gives_the_bits_of_batch_and_none_is_drawn(random_server, model):
    common = {"model": "base", "max_tokens": 12, "seed": 7}
    requests = {
        CHAT: common | {"messages": [said("Hi")], "n": 3, "logprobs": True},
        COMPLETIONS: common | {"prompt": ["a", [1, 300]], "n": 2, "logprobs": 1, "echo": True},
        RESPONSES: common | {"input": "Hi"},
    }
    lines = batch(model, [{"url": path, "body": request} for path, request in requests.items()])
    for (path, request), line in zip(requests.items(), lines, strict=True):
        assert without_ids(random_server.post(path, request, Authorization="Bearer key")) == without_ids(body(line))
    gpt = openai_client(random_server)
    for seed in (None, -1):
        a, b = (gpt.chat.completions.create(**ask("Hi", model="base", seed=seed, temperature=5)) for _ in range(2))
        assert a.choices != b.choices


def test_tokenize_and_detokenize(server, scripted):
    text = "Grüße<|im_end|>"
    ids = server.post("/tokenize", {"content": text})["tokens"]
    assert [1, *ids] == tokenize(scripted, text, "--special")
    assert server.post("/detokenize", {"tokens": ids}) == {"content": text}
    plain = {"content": text, "add_special": True, "parse_special": False}
    assert server.post("/tokenize", plain)["tokens"] == tokenize(scripted, text)
    pieces = server.post("/tokenize", {"content": "Gü", "with_pieces": True})["tokens"]
    assert [token["piece"] for token in pieces] == [" ", "G", [0xC3], [0xBC]]
    assert server.post("/detokenize", {"tokens": [pieces[2]["id"]]}) == {"content": "\ufffd"}
    assert post(server, "/detokenize", {"tokens": [SHAPE.vocab]})[0] == 400


def test_errors_are_raised_as_each_sdks_own(gpt, claude, random_server):
    long = "1" * CONTEXT
    size = claude.messages.count_tokens(model="any", messages=[said(long)]).input_tokens
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match=f"{size} tokens.* {CONTEXT}") as raised:
            gpt.chat.completions.create(**ask(long), stream=stream)
        assert (raised.value.code, raised.value.type) == ("context_length_exceeded", "invalid_request_error")
        with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long.*{size} tokens.* {CONTEXT}") as raised:
            claude.messages.create(**ask(long), stream=stream)
        assert anthropic.types.ErrorResponse.model_validate(raised.value.body).error.type == "invalid_request_error"

    for key, model, name, code, kind in [
        ("wrong", "base", "AuthenticationError", "invalid_api_key", "authentication_error"),
        ("key", "other", "NotFoundError", "model_not_found", "not_found_error"),
    ]:
        with pytest.raises(getattr(openai, name)) as raised:
            openai_client(random_server, key).responses.create(model=model, input="Hi")
        assert raised.value.code == code
        with pytest.raises(getattr(anthropic, name)) as raised:
            anthropic_client(random_server, key).messages.create(**ask("Hi", model=model))
        assert raised.value.body["error"]["type"] == kind
    with pytest.raises(openai.NotFoundError):
        gpt.embeddings.create(model="any", input="Hi")


def test_a_failure_is_raised_from_a_stream_too(random_server):
    gpt, claude = openai_client(random_server), anthropic_client(random_server)
    for sdk, create, request in [
        (openai, gpt.chat.completions.create, ask("Hi")),
        (openai, gpt.completions.create, {"prompt": "Hi"}),
        (openai, gpt.responses.create, {"input": "Hi"}),
        (anthropic, claude.messages.create, ask("Hi")),
    ]:
        with pytest.raises(sdk.InternalServerError, match="not a number"):
            create(**request | {"model": "diverged"})
        stream = create(**request | {"model": "diverged"}, stream=True)
        assert stream.response.status_code == 200
        with pytest.raises(sdk.APIError, match="not a number"):
            list(stream)


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


@pytest.mark.parametrize(
    ("path", "request_", "field"),
    [
        (CHAT, ask([text_part("Hi"), IMAGE]), "messages[0].content[1]"),
        (CHAT, ask("Hi", modalities=["text", "audio"]), "modalities"),
        (CHAT, ask("Hi", temperature="hot\nter"), "temperature"),
        (CHAT, ask("Hi", stop=["a"] * 1025), "stop"),
        (CHAT, ask("Hi", stop="a" * 70000), "stop"),
        (RESPONSES, {"input": "Hi", "tools": [{"type": "namespace", "name": "a" * 300}]}, "tools[0].name"),
        ("/detokenize", {"tokens": [7] * (2**20 + 1)}, "tokens"),
        (COMPLETIONS, {"prompt": "Hi", "suffix": "there"}, "suffix"),
        (RESPONSES, {"input": "Hi", "previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [said([{"type": "input_file", "file_id": "a"}])]}, "input[0].content[0]"),
        (RESPONSES, {"input": [{"id": "msg_1"}]}, "input[0]"),
        (MESSAGES, ask([{"type": "document", "source": {}}]), "messages[0].content[0]"),
    ],
)
def test_what_cannot_be_honoured_is_named(server, path, request_, field):
    status, response = post(server, path, request_)
    assert (status, response["error"]["message"].startswith(field + ": ")) == (400, True)
    assert "\n" not in response["error"]["message"]
    assert path == MESSAGES or response["error"]["param"] == field


def test_an_unknown_field_is_ignored_and_logged(gpt, server):
    assert gpt.chat.completions.create(**ask("!"), extra_body={"frobnicate": 1}).choices[0].message.content == FORECAST
    assert "frobnicate" in server.log()


def variants(value):
    """Copies in which one value, at any depth, has another type."""
    yield from (other for other in (None, 7, "a", [[]], {"a": {}}) if type(other) is not type(value))
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for variant in variants(value[key]):
            changed = copy.copy(value)
            changed[key] = variant
            yield changed


FORMAT = {"type": "json_schema", "schema": {"type": "object"}}
MORE_FIELDS = {
    CHAT: {"tool_choice": NESTED, "stream_options": {"include_usage": True}, "logit_bias": {"7": 1}, "n": 1}
    | {"response_format": {"type": "json_schema", "json_schema": FORMAT}, "logprobs": True, "stop": ["a"]},
    COMPLETIONS: {"prompt": ["a", [1]], "echo": True, "logprobs": 1, "best_of": 1},
    RESPONSES: {"tool_choice": NAMED, "text": {"format": FORMAT}, "reasoning": {"effort": "low"}, "include": ["a"]},
    MESSAGES: {"tool_choice": {"type": "tool", "name": "weather"}, "output_config": {"format": FORMAT}}
    | {"thinking": {"type": "enabled", "budget_tokens": 9}, "stop_sequences": ["a"]},
    "/tokenize": {"content": "a", "with_pieces": True},
    "/detokenize": {"tokens": [7]},
}


@pytest.mark.parametrize("path", MORE_FIELDS)
def test_no_wrong_type_is_the_servers_fault(server, path):
    request = CONVERSATIONS.get(path, {}) | MORE_FIELDS[path]
    server.post(path, request | {"max_tokens": 0})
    statuses = set()
    for variant in variants(request):
        sent = variant | {"max_tokens": 0} if isinstance(variant, dict) else json.dumps(variant).encode()
        status, response = post(server, path, sent)
        statuses.add(status)
        assert status in (200, 400), (variant, response)
        assert "json.exception" not in json.dumps(response)
    assert 400 in statuses


def test_a_finished_call_never_has_an_empty_input_in_place_of_its_own(tmp_path):
    script = ['<tool_call>\n{"name": "f", "arguments": {"v": ', "[" * 70, "]" * 70, "}}\n</tool_call>"]
    model = write_model(
        tmp_path / "deep.gguf", script, tokenizer__chat_template=TEMPLATE, llama__context_length=CONTEXT
    )
    tools = [{"name": "f", "input_schema": {"type": "object", "properties": {"v": {}}}}]
    request = {"messages": [{"role": "user", "content": "Go"}], "tools": tools, "temperature": 0}
    with serving(TARN, model) as server:
        cut, whole = (json.load(server.send(MESSAGES, request | {"max_tokens": limit})) for limit in (2, 9))
    assert (cut["stop_reason"], cut["content"][0]["input"]) == ("max_tokens", {})
    assert whole["error"]["message"].startswith("the arguments of the model's call: ")
