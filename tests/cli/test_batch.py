"""What `tarn batch` reads, and what it answers."""

import json
import math
import re
import subprocess

import pytest
from batches import batch, body, choices_by_id, mixed_requests, read_lines, write_lines
from driver import TARN, error_of, score, tarn, tarn_json
from scripted import write_model

HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 12, "seed": 4}


def text_of(line, index=0):
    return body(line)["choices"][index]["message"]["content"]


@pytest.mark.slow
def test_answers_depend_on_nothing_but_their_request(model):
    requests = list(mixed_requests(40))
    alone = batch(model, requests, "-np", 1, "--no-prefix-cache")
    assert [line["custom_id"] for line in alone] == [request["custom_id"] for request in requests]
    expected = choices_by_id(alone)
    assert choices_by_id(batch(model, requests, "-np", 16)) == expected
    assert choices_by_id(batch(model, requests[::-1], "-np", 5, "-ub", 33, "-t", 1)) == expected
    shards = [batch(model, requests, "--shard", f"{i}/3") for i in range(3)]
    assert choices_by_id(sum(shards, [])) == expected
    assert [len(shard) for shard in shards] == [14, 13, 13]


@pytest.mark.slow
def test_a_tight_memory_limit_makes_requests_wait_and_changes_no_answer(model, tmp_path):
    requests = [{"prompt": f"{i} " + "7" * 50, "max_tokens": 700, "ignore_eos": True} for i in range(12)]
    source = write_lines(tmp_path / "in.jsonl", requests)
    flags = ("--kv", "f32", "-ub", 32)

    def run(*more):
        result = tarn("batch", "-m", model, "-i", source, "-o", "-", "--stats", *flags, *more)
        return read_lines(result.stdout), result.stderr.decode()

    def cache_mib(log):
        return float(re.search(r"cache ([\d.]+) MiB", log)[1])

    roomy, roomy_log = run()
    tight, tight_log = run("--memory-limit", "6MiB")
    assert choices_by_id(tight) == choices_by_id(roomy)
    assert cache_mib(tight_log) < cache_mib(roomy_log) / 4
    too_tight = batch(model, [requests[0], HELLO, {"prompt": "7" * 900}], *flags, "--memory-limit", "3MiB", status=3)
    assert [line["error"] and line["error"]["code"] for line in too_tight] == ["memory_limit", None, "memory_limit"]


def test_what_runs_alone_within_a_limit_runs_in_a_batch(model):
    limit = ("--memory-limit", "8MiB")
    size = tarn_json("info", "-m", model, *limit)["memory"]["context_that_fits"] - 30
    alone = tarn_json("run", "-m", model, *limit, "-p", "1" * size, "-n", 3, "-s", 4)
    lines = batch(model, [HELLO, {"prompt": "1" * size, "seed": 4}, HELLO], *limit, "-n", 3, "-np", 64)
    assert text_of(lines[1]) == alone["text"]


def test_seeds(model):
    unseeded = {"prompt": "Hello", "max_tokens": 12}
    a, b, own, pair = batch(model, [unseeded, unseeded, HELLO, HELLO | {"n": 2}])
    assert text_of(a) != text_of(b)
    assert text_of(own) == text_of(pair, 0) != text_of(pair, 1)
    assert text_of(own) == tarn_json("run", "-m", model, "-p", "Hello", "-n", 12, "-s", 4)["text"]
    reseeded = batch(model, [unseeded, unseeded, HELLO], "-s", 1)
    assert (text_of(reseeded[0]) == text_of(a), text_of(reseeded[2]) == text_of(own)) == (False, True)


def test_fields_mean_what_the_flags_of_run_do(model):
    fields = {"temperature": 1.4, "top_k": 90, "top_p": 0.9, "min_p": 0.01, "stop": "zq"}
    fields |= {"presence_penalty": 1, "frequency_penalty": 0.5, "repetition_penalty": 1.2, "max_completion_tokens": 70}
    flags = ("--temp", 1.4, "--top-k", 90, "--top-p", 0.9, "--min-p", 0.01, "--stop", "zq", "--presence-penalty", 1)
    flags += ("--frequency-penalty", 0.5, "--repeat-penalty", 1.2, "-n", 70, "-s", 4)
    expected = tarn_json("run", "-m", model, "-sys", "Be brief", "-p", "One\nTwo", *flags)
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    request = (
        HELLO | fields | {"messages": [{"role": "user", "content": parts}], "model": "x", "user": "y", "tools": []}
    )
    (line,) = batch(model, [request], "-sys", "Be brief", "--temp", 0)
    assert (text_of(line), body(line)["model"]) == (expected["text"], "x")
    given, made = len(expected["prompt_ids"]), len(expected["ids"])
    usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
    assert body(line)["usage"] == usage | {"prompt_tokens_details": {"cached_tokens": 0}}


def test_completions_with_logprobs_and_a_bias(model):
    request = {"url": "/v1/completions", "body": {"prompt": [1, 300], "max_tokens": 3, "logit_bias": {"264": 100}}}
    request["body"]["logprobs"] = 20
    (choice,) = body(batch(model, [request])[0])["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("bbb", [0, 1, 2])
    assert choice["logprobs"]["token_logprobs"] == score(model, [1, 300, 264, 264, 264])["logprobs"][1:]
    assert all("b" in top for top in choice["logprobs"]["top_logprobs"])

    (choice,) = body(batch(model, [HELLO | {"temperature": 0, "logprobs": True, "top_logprobs": 5}])[0])["choices"]
    for token in choice["logprobs"]["content"]:
        top = [rival["logprob"] for rival in token["top_logprobs"]]
        assert (len(top), top[0], sorted(top, reverse=True)) == (5, token["logprob"], top)
        assert sum(map(math.exp, top)) < 1
    spelled = bytes(sum((token["bytes"] for token in choice["logprobs"]["content"]), []))
    assert spelled.decode(errors="replace").removeprefix(" ") == choice["message"]["content"]
    raw = batch(model, [{"prompt": "Hi", "seed": 1}], "--raw", "-n", 9)
    assert (
        body(raw[0])["choices"][0]["text"]
        == tarn_json("run", "-m", model, "--raw", "-p", "Hi", "-n", 9, "-s", 1)["text"]
    )


def test_openais_messages_reach_a_template_as_transformers_would_have_them(tmp_path):
    facts = "messages[0].role, 'tool_calls' in messages[1], messages[2].tool_calls[0].function.arguments.a"
    template = "{{ raise_exception([" + facts + ", reasoning_effort] | join(' ')) }}"
    model = write_model(tmp_path / "model.gguf", tokenizer__chat_template=template)
    call = {"role": "assistant", "tool_calls": [{"function": {"arguments": '{"a": 7}'}}]}
    messages = [{"role": "developer", "content": "a"}, {"role": "assistant", "content": "b", "tool_calls": None}, call]
    messages.append({"role": "assistant", "content": "c", "tool_calls": {}})
    requests = [{"messages": messages, "reasoning_effort": "low"}, {"url": "/v1/embeddings", "body": {"input": "a"}}]
    shown, other = (line["error"]["message"] for line in batch(model, requests, status=3))
    assert "system False 7 low" in shown
    assert '"/v1/embeddings" is not supported' in other


def test_template_variables_reasoning_and_the_default_length(tmp_path):
    template = "{{ messages[0].content }}{{ more }}{{ '<think>' if enable_thinking }}"
    model = write_model(tmp_path / "m.gguf", ["Hm", "</think>", "Yes"], tokenizer__chat_template=template)
    thinks = {"prompt": "1", "chat_template_kwargs": {"enable_thinking": True, "more": "234"}}
    first, endless, empty = batch(
        model, [thinks, {"prompt": "1", "ignore_eos": True}, {"prompt": "1", "max_tokens": 0}]
    )
    assert (text_of(first), body(first)["choices"][0]["message"]["reasoning_content"]) == ("Yes", "Hm")
    assert (body(endless)["usage"]["completion_tokens"], text_of(empty)) == (2048, "")


BAD_LINES = [
    ('{"prompt": "a"', "invalid_json", "truncated"),
    ("Just text", "invalid_json", "--text"),
    ('{"prompt": "\\ud800"}', "invalid_json", "column"),
    ("[" * 999, "invalid_json", "nested"),
    ("7", "invalid_request", "not a request"),
    ("{}", "invalid_request", '"messages" or "prompt"'),
    ('{"custom_id": "line-1", "prompt": "a"}', "duplicate_custom_id", "line-1"),
    ('{"custom_id": [], "prompt": "a"}', "invalid_request", "custom_id"),
    ('{"prompt": " "}', "invalid_request", "empty"),
    ('{"messages": []}', "invalid_request", "empty"),
    ('{"messages": [{"role": "user"}]}', "invalid_request", "message 1"),
    ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "invalid_request", "image_url"),
    ('{"url": "/v1/embeddings", "body": {"prompt": "a"}}', "invalid_request", "/v1/embeddings"),
    ('{"method": "GET", "body": {"prompt": "a"}}', "invalid_request", "GET"),
    ('{"seed": 1, "body": {"prompt": "a"}}', "invalid_request", "beside the body"),
    ('{"tools": [], "body": {"prompt": "a"}}', "invalid_request", "beside the body"),
    ('{"prompt": "a", "tools": [{}]}', "invalid_request", "tools[0].type"),
    ('{"prompt": "a", "functions": [{}]}', "unsupported_parameter", "functions"),
    ('{"prompt": "a", "tools": [{"type": "custom"}]}', "unsupported_parameter", "tools[type=custom]"),
    ('{"prompt": "a", "temperatur": 1}', "unsupported_parameter", "temperatur"),
    ('{"prompt": "a", "temperature": "hot"}', "invalid_request", "temperature"),
    ('{"prompt": "a", "max_tokens": -1}', "invalid_request", "max_tokens"),
    ('{"prompt": "a", "n": 0}', "invalid_request", "n: 0"),
    ('{"prompt": "a", "top_logprobs": 2}', "invalid_request", "logprobs"),
    ('{"prompt": "a", "logit_bias": {"99999": 1}}', "invalid_request", "99999"),
    ('{"prompt": "a", "logit_bias": [1]}', "invalid_request", "logit_bias"),
    (  # a failure after the biases have been copied
        '{"prompt": "a", "logit_bias": {"5": 1}, '
        '"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/nowhere"}}}}',
        "invalid_request",
        "nowhere",
    ),
    ('{"prompt": "a", "response_format": {"type": "xml"}}', "invalid_request", "response_format"),
    (
        '{"prompt": "a", "response_format": {"type": "json_object", "schema": {"not": {}}}}',
        "invalid_request",
        "no value",
    ),
    (
        json.dumps({"url": "/v1/completions", "prompt": [5] * 200, "max_tokens": 1}),
        "context_length_exceeded",
        "--redo failed",
    ),
    (json.dumps({"prompt": "1" * 300}), "context_length_exceeded", "context of 200"),
]


def test_a_prompt_that_asks_for_no_answer_may_fill_the_context(model):
    requests = [{"url": "/v1/completions", "prompt": [5] * size, "max_tokens": 0} for size in (200, 201)]
    fitting, too_long = batch(model, requests, "-c", 200, status=3)
    assert body(fitting)["usage"]["prompt_tokens"] == 200
    assert too_long["error"]["code"] == "context_length_exceeded"
    assert "context of 200" in too_long["error"]["message"]


def test_a_bad_line_costs_only_itself(model):
    good = json.dumps(HELLO)
    data = "\n".join([good, "", *(line for line, *_ in BAD_LINES), good]).encode()
    first, *failed, last = batch(model, data, "-c", 200, status=3)
    assert text_of(first) == text_of(last)
    for number, (line, (_, code, hint)) in enumerate(zip(failed, BAD_LINES, strict=True), start=3):
        assert (line["response"], line["error"]["code"]) == (None, code)
        assert line["error"]["message"].startswith(f"line {number}: ")
        assert hint in line["error"]["message"]

    checked = tarn("batch", "-m", model, "-i", "-", "--check", "-c", 200, "--json", stdin=data)
    size = body(first)["usage"]["prompt_tokens"]
    counts = {"requests": len(BAD_LINES) + 2, "failed": len(BAD_LINES), "prompt_tokens": 2 * size}
    assert json.loads(checked.stdout) == counts | {"longest_prompt_tokens": size, "max_completion_tokens": 24}
    assert checked.returncode == 3
    assert checked.stderr.decode().splitlines() == [
        f"tarn: error: standard input: {f['error']['message']}" for f in failed
    ]


def test_files_as_people_save_them(model, tmp_path):
    prompts = ['Grüße, "[x]" \\', "😀}", "three"]
    requests = [{"prompt": prompt} for prompt in prompts]
    lines = "\n".join(json.dumps(request, ensure_ascii=False) for request in requests)
    forms = {
        "windows.jsonl": ("\ufeff" + lines.replace("\n", "\r\n") + "\r\n\r\n").encode(),
        "mac.jsonl": lines.replace("\n", "\r").encode(),
        "wide.jsonl": lines.encode("utf-16"),
        "array.json": json.dumps(requests).encode(),
        "pretty.json": ("\n" + json.dumps(requests, indent=2) + "\n").encode("utf-16"),
        "plain.TXT": "\r\n".join(prompts).encode("utf-8-sig"),
    }
    expected = batch(model, requests, "-n", 5, "-np", 1)
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
        result = tarn("batch", "-m", model, "-i", tmp_path / name, "-o", "-", "-n", 5, "-np", 1)
        assert (result.returncode, read_lines(result.stdout)) == (0, expected), name
    assert batch(model, b"", "-n", 5) == batch(model, b"[ ]", "-n", 5) == []
    assert [line["custom_id"] for line in batch(model, b"a\n\n{b", "--text", "-n", 1)] == ["line-1", "line-3"]
    cut = batch(model, b'[{"prompt": "a"}, {"prompt" 1}, {"prompt": "b"},', "-n", 1, status=3)
    assert [line["error"] is None for line in cut] == [True, False, True, False]
    assert cut[1]["error"]["message"].startswith("element 2: ")
    no_array = batch(model, b'[{"role": "user"}, {"role": "user"}]\n{"prompt": "a", "n": 1.0}', "-n", 1, status=3)
    assert [(line["custom_id"], line["error"] is None) for line in no_array] == [("line-1", False), ("line-2", True)]


def test_a_shared_system_prompt_is_computed_once(model):
    lines = batch(model, [{"prompt": f"{i} short"} for i in range(200)], "-sys", "1" * 500, "-n", 2)
    usages = [body(line)["usage"] for line in lines]
    computed = [usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] for usage in usages]
    assert computed[0] > 500
    assert max(computed[1:]) < 20


def test_an_answer_does_not_wait_for_the_next_request(model):
    command = [TARN, "batch", "-m", model, "-i", "-", "-o", "-", "-q"]
    with subprocess.Popen(
        ["timeout", "120", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for number in (1, 2):
            process.stdin.write(json.dumps(HELLO).encode() + b"\n")
            assert json.loads(process.stdout.readline())["custom_id"] == f"line-{number}"
        process.stdin.close()
        assert process.wait() == 0


@pytest.mark.slow
def test_more_answers_than_may_wait_behind_a_slow_one(model):
    requests = [{"prompt": "a", "max_tokens": 300, "ignore_eos": True}, *[{"prompt": "a", "max_tokens": 0}] * 2500]
    assert [line["custom_id"] for line in batch(model, requests)] == [f"line-{i}" for i in range(1, 2502)]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("-o out", "--input"),
        ("-i in", "-o"),
        ("-i in -o - --json", "standard output"),
        ("-i in -o out --shard 3/3", "I/N"),
        ("-i in -o out --shard slurm", "sbatch --array"),
        ("-i in -o out -s -1", "resume"),
        ('-i in -o out -j {"type":"text"}', '"type"'),
    ],
)
def test_wrong_usage(arguments, hint):
    assert hint in error_of(tarn("batch", "-m", "x", *arguments.split()), status=2)
