"""A prompt that is far too long fails alone, in little memory, and one that fits is never refused."""

import json

import pytest
import synth_gguf
from batches import body, read_lines, write_lines
from driver import TARN, error_of, limited, tarn, tarn_json, tokenize
from serving import serving

SIZE = 10_000_000
TEXTS = {"text": "the cat sat, é. ", "one word": "a"}
ADDRESS_SPACE = 640 << 20
REFUSAL = "far more tokens than the context"


def long_text(name, size=SIZE):
    return TEXTS[name] * (size // len(TEXTS[name].encode()))


def write_model(path, changes):
    shape = synth_gguf.SHAPES["micro-llama"]
    keys = synth_gguf.metadata("micro-llama", shape) | changes
    keys = {key: value for key, value in keys.items() if value is not None}
    synth_gguf.write(path, keys, list(synth_gguf.tensors(shape, "f32")), 1)
    return path


@pytest.fixture(scope="module")
def models(synth, tmp_path_factory):
    """The byte-level vocabulary has no token for a byte below the space."""
    spelled = [chr(byte if 32 < byte < 127 else 0x100 + byte) for byte in range(32, 127)]
    spelled += [chr(byte) for byte in range(0xAE, 0x100)] + ["©", "aa", "aaaa", "at"]
    tokens = ["<|endoftext|>", *spelled] + [f"<{i}>" for i in range(511 - len(spelled))]
    keys = {"model": "gpt2", "pre": "qwen2", "tokens": tokens, "merges": ["a a", "aa aa", "a t"], "eos_token_id": 0}
    keys |= dict.fromkeys(["scores", "token_type", "unknown_token_id", "bos_token_id", "add_bos_token"])
    changes = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    path = write_model(tmp_path_factory.mktemp("bpe") / "bpe.gguf", changes)
    return {"sentencepiece": synth("micro-llama", "f32"), "byte-level": path}


@pytest.mark.large
@pytest.mark.parametrize(
    ("vocabulary", "raw", "message", "message_size"),
    [
        ("sentencepiece", "one word", "text", SIZE),
        ("byte-level", "text", "one word", 2 * SIZE),  # too long for any template
    ],
)
def test_it_fails_alone_in_a_batch(models, vocabulary, raw, message, message_size, tmp_path):
    huge = [{"prompt": long_text(raw)}, {"messages": [{"role": "user", "content": long_text(message, message_size)}]}]
    requests = write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}, *huge, {"prompt": "b"}])
    job = ("batch", "-m", models[vocabulary], "-i", requests, "-o", tmp_path / "out", "--raw", "-n", 2, "-t", 1)
    assert limited(ADDRESS_SPACE, *job).returncode == 3
    first, *refused, last = read_lines(tmp_path / "out")
    assert [line["error"]["code"] for line in refused] == ["context_length_exceeded"] * 2
    assert all(REFUSAL in line["error"]["message"] for line in refused)
    assert [len(body(line)["choices"]) for line in (first, last)] == [1, 1]


@pytest.mark.large
def test_it_is_refused_by_run_and_chat(models, tmp_path):
    flags, text = ("-m", models["sentencepiece"], "-n", 2, "-t", 1), long_text("text").encode()
    assert REFUSAL in error_of(limited(ADDRESS_SPACE, "run", *flags, "--raw", stdin=text))
    (tmp_path / "long").write_bytes(text)
    lines = b"one\n%s\n/file %s\ntwo\n" % (text, bytes(tmp_path / "long"))
    result = limited(ADDRESS_SPACE, "chat", *flags, "--json", stdin=lines)
    assert result.stderr.decode().count(REFUSAL) == 2
    assert [message["content"] for message in json.loads(result.stdout)["messages"][::2]] == ["one", "two"]


def test_it_is_refused_by_a_server(models):
    with serving(TARN, "-m", models["byte-level"], "-t", 1) as server:
        text = long_text("one word", SIZE // 10)
        chat = {"messages": [{"role": "user", "content": text}]}
        for path, request in (("/v1/completions", {"prompt": text}), ("/v1/chat/completions", chat)):
            with server.send(path, request) as response:
                error = json.load(response)["error"]
            assert (response.status, error["code"]) == (400, "context_length_exceeded")
            assert REFUSAL in error["message"]
        assert server.post("/v1/completions", {"prompt": "a", "max_tokens": 1})["choices"]


@pytest.mark.large
def test_a_request_that_there_is_no_memory_to_prepare_fails_alone(models, tmp_path):
    template = tmp_path / "greedy.jinja"
    copies = "".join(f"{{% set copy{i} = 'a' * 16000000 %}}" for i in range(14))
    template.write_text("{% if messages[0].content == 'greedy' %}" + copies + "{% endif %}{{ messages[0].content }}")
    requests = write_lines(tmp_path / "in.jsonl", [{"prompt": text} for text in ("a", "greedy", "b")])
    job = ("batch", "-m", models["byte-level"], "-i", requests, "-o", "-", "--chat-template-file", template, "-n", 1)
    lines = read_lines(limited(256 << 20, *job, "-t", 1).stdout)
    assert [line["error"] and line["error"]["code"] for line in lines] == [None, "memory_limit", None]


def test_a_long_text_that_shrinks_to_fit_is_answered(models, tmp_path):
    def prompt_ids(model, text, *flags):
        return tarn_json("run", "-m", model, "-c", 64, "-n", 1, *flags, stdin=text.encode())["prompt_ids"]

    size = 300_000
    assert prompt_ids(models["byte-level"], "a" + "\x01" * size, "--raw") == tokenize(models["byte-level"], "a")

    without_bytes = write_model(tmp_path / "m.gguf", {"tokenizer.ggml.token_type": [2] + [3] * 261 + [1] * 250})
    assert prompt_ids(without_bytes, "é" * size, "--raw") == tokenize(without_bytes, "é")

    (tmp_path / "cuts.jinja").write_text("{{ messages[0].content[:9] }}")
    cut = prompt_ids(models["sentencepiece"], "7" * size, "--chat-template-file", tmp_path / "cuts.jinja")
    assert cut == tokenize(models["sentencepiece"], "7" * 9)


def test_a_prompt_that_is_a_little_too_long_is_counted(models):
    result = tarn("run", "-m", models["byte-level"], "-c", 64, "--raw", "-p", "7" * 1000)
    assert "the prompt has 1000 tokens" in error_of(result)


@pytest.mark.large
@pytest.mark.parametrize(("vocabulary", "text"), [("sentencepiece", "text"), ("byte-level", "one word")])
def test_tokenizing_takes_little_memory(models, vocabulary, text):
    data = long_text(text, 2_000_000)
    result = limited(128 << 20, "tokenize", "-m", models[vocabulary], "--no-bos", "--json", stdin=data.encode())
    spelled = "".join(json.loads(result.stdout)["pieces"]).replace("\ufffd\ufffd", "é")
    assert spelled.removeprefix(" ") == data
