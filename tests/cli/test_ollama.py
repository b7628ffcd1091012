"""Ollama's models, in a store that is laid out as its source says. No real one is at hand."""

import hashlib
import json
import os
import shutil

import pytest
from batches import body, read_lines
from driver import TARN, error_of, tarn, tarn_json
from scripted import write_adapter, write_model
from test_reasoning import write_thinker

LIBRARY = "registry.ollama.ai/library"
TINY = "ollama:tiny"


class Store:
    def __init__(self, root):
        self.root = root
        self.env = {"OLLAMA_MODELS": str(root), "HF_HUB_CACHE": str(root.parent / "hub"), "HF_HUB_OFFLINE": "1"}
        (root / "blobs").mkdir(parents=True)

    def layer(self, kind, content):
        if isinstance(content, os.PathLike):
            content = content.read_bytes()
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.root / "blobs" / f"sha256-{digest}").write_bytes(data)
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    def add(self, place=f"{LIBRARY}/tiny/latest", config=None, **layers):
        """Returns the manifest's path."""
        manifest = {
            "schemaVersion": 2,
            "config": self.layer("", config or {}) | {"mediaType": "application/vnd.docker.container.image.v1+json"},
            "layers": [self.layer(kind, content) for kind, content in layers.items()] or None,
        }
        path = self.root / "manifests" / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(manifest) + "\n")
        return path

    def blob(self, file):
        return self.root / "blobs" / f"sha256-{hashlib.sha256(file.read_bytes()).hexdigest()}"

    def run(self, *arguments, **options):
        return tarn(*arguments, env=self.env, **options)

    def json(self, *arguments):
        return tarn_json(*arguments, env=self.env)

    def answer(self, name, *flags):
        return self.json("run", "-m", name, "-p", "Hi", "-s", 1, *flags)

    def error(self, name=TINY):
        return error_of(self.run("info", "-m", name))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "home/.ollama/models")


@pytest.fixture
def small(synth):
    return synth("micro-llama", "f32")


def test_names(store, tmp_path):
    places = {
        f"{LIBRARY}/tiny/latest": ["tiny:latest", "tiny", "TINY", "library/tiny", f"{LIBRARY}/tiny", "//tiny"],
        f"{LIBRARY}/tiny/1b-q4_K_M": ["tiny:1b-q4_K_M", "tiny:1B-Q4_K_M"],
        "registry.ollama.ai/Acme/tiny/latest": ["Acme/tiny:latest", "acme/tiny"],
        "hf.co/a/B-GGUF/Q8_0": ["hf.co/a/B-GGUF:Q8_0", "https://huggingface.co/a/b-gguf:q8_0"],
        "localhost:5000/library/tiny/latest": ["localhost:5000/library/tiny:latest", "localhost:5000/library/tiny"],
    }
    listed = []
    for seed, (place, names) in enumerate(places.items()):
        file = write_model(tmp_path / "m.gguf", seed=seed)
        store.add(place, model=file)
        path = str(store.blob(file))
        listed.append({"name": f"ollama:{names[0]}", "bytes": file.stat().st_size, "state": "ready", "path": path})
        for name in names:
            assert store.json("info", "-m", f"ollama:{name}")["path"] == path, name
    listed.sort(key=lambda model: model["name"])
    assert store.json("models") == listed
    assert [line.split()[0] for line in store.run("models").stdout.decode().splitlines()] == [m["name"] for m in listed]


def test_where_the_store_is(store, small, tmp_path):
    store.add(model=small)
    for env in ({"OLLAMA_MODELS": "", "HOME": str(tmp_path / "home")}, {"OLLAMA_MODELS": f' "{store.root}/"'}):
        assert tarn_json("info", "-m", TINY, env=env)["path"] == str(store.blob(small))
    env = {"OLLAMA_MODELS": str(tmp_path / "none"), "HOME": str(tmp_path / "home")}
    assert f"no models of Ollama's in {tmp_path}/none; run" in error_of(tarn("info", "-m", TINY, env=env))


def test_wrong_names(store, small):
    store.add(f"{LIBRARY}/tiny/1b", model=small)
    assert store.error().endswith("does not have this tag; it has these: ollama:tiny:1b")
    assert "`ollama pull other:latest`" in store.error("ollama:other")
    assert "no such model" in store.error("ollama:../library/tiny:1b")
    assert "ollama:NAME" in store.error("ollama:")
    assert "ollama:NAME" in store.error("tiny:1b")


def test_the_system_prompt_and_parameters_are_defaults(store, small):
    params = {"temperature": 1.5, "top_k": 9, "top_p": 0.8, "min_p": 0.01, "repeat_penalty": 1.4, "num_predict": 24}
    params |= {"presence_penalty": 0.3, "frequency_penalty": 0.2}
    store.add(model=small, system=b"Be brief.", params=params)
    flags = {f"--{name.replace('_', '-').replace('num-', 'n-')}": value for name, value in params.items()}
    flags = {name.replace("temperature", "temp"): value for name, value in flags.items()} | {"-sys": "Be brief."}

    def outcome(name, flags):
        answer = store.answer(name, *(word for pair in flags.items() for word in pair))
        return answer["prompt_ids"], answer["ids"]

    assert outcome(TINY, {}) == outcome(small, flags) != outcome(small, {"-sys": "Be brief.", "--n-predict": 24})
    others = {"-sys": "Be long.", "--temp": 0, "--n-predict": 5}
    assert outcome(TINY, others) == outcome(small, flags | others)
    shown = store.run("chat", "-m", TINY, stdin=b"/show\n").stdout.decode()
    lines = [line.split() for line in shown.splitlines()]
    assert all([flag[2:], str(value)] in lines for flag, value in flags.items() if flag != "-sys")


def test_stop_strings_and_control_tokens_end_an_answer(store, tmp_path):
    store.add(model=write_model(tmp_path / "m.gguf", ["one", " two", " three"]), params={"stop": ["wo t"]})
    assert store.answer(TINY, "--temp", 0)["text"] == "one t"
    assert store.answer(TINY, "--temp", 0, "--stop", "ee")["text"] == "one two thr"

    file = write_model(tmp_path / "m.gguf", ["one", 3 - 6, " two"])  # bytes start at token 6, and 3 is <|im_start|>
    store.add(model=file, params={"stop": ["<|im_start|>"]})
    assert [store.answer(name, "--temp", 0)["text"] for name in (file, TINY)] == ["one two", "one"]
    assert store.answer(file, "--temp", 0, "--stop", "<|im_start|>")["text"] == "one"


def test_stop_strings_that_spell_the_tags_of_reasoning_leave_an_answer(store, tmp_path):
    tags = ["<|start|>", "<|message|>", "<|end|>"]
    store.add(model=write_thinker(tmp_path / "m.gguf", "harmony"), params={"stop": tags})
    assert store.answer(TINY, "--temp", 0)["text"] == "42"


def test_num_ctx(store, small):
    def context(*flags):
        return store.json("info", "-m", TINY, *flags)["context"]

    store.add(model=small, params={"num_ctx": 96})
    assert (context(), context("-c", 128)) == (96, 128)
    store.add(model=small, params={"num_ctx": 10**9})
    assert context() == store.json("info", "-m", small)["trained_context"]


def test_parameters_that_are_not_applied_are_named(store, small):
    store.add(model=small, params={"mirostat": 1, "num_gpu": 0, "top_k": 3})
    assert b"are not applied: mirostat, num_gpu\n" in store.run("run", "-m", TINY, "-p", "Hi", "-n", 1).stderr


def test_an_adapter_is_applied_and_harmless_layers_are_not(store, small, tmp_path):
    def logprobs(*flags):
        return store.json("score", "--ids", "1,9,8,7", "-m", *flags)["logprobs"]

    first, second = (write_adapter(tmp_path / f"{seed}.gguf", "micro-llama", seed) for seed in (1, 2))
    store.add(model=small, adapter=first, license=b"MIT", projector=b"x", draft=b"y", embed=b"z", messages=[])
    assert logprobs(TINY) == logprobs(small, "--lora", first) != logprobs(small)
    assert logprobs(TINY, "--lora", second) == logprobs(small, "--lora", first, "--lora", second)
    assert "adapter" in error_of(store.run("convert", "-m", TINY, "--weights", "q8_0", "-o", tmp_path / "out.gguf"))


def test_a_request_cannot_leave_out_the_models_own_adapter(store, small, tmp_path):
    def answer(name, *flags):
        request = json.dumps({"prompt": "a", "model": name, "max_tokens": 2, "logprobs": True}).encode()
        return body(*read_lines(store.run("batch", "-i", "-", "-o", "-", "-m", *flags, stdin=request).stdout))[
            "choices"
        ]

    own, other = (write_adapter(tmp_path / f"{name}.gguf", "micro-llama", len(name)) for name in ("own", "other"))
    store.add(model=small, adapter=own)
    assert answer("base", TINY, "--lora", other) == answer(None, small, "--lora", own) != answer(None, small)
    assert answer(TINY, TINY, "--lora", other) == answer(None, small, "--lora", own, "--lora", other)


def test_as_a_draft_model(store, small):
    store.add(model=small, system=b"Not the target's.", params={"num_predict": 1})
    assert store.answer(small, "-n", 8, "-md", TINY)["ids"] == store.answer(small, "-n", 8)["ids"]


@pytest.mark.parametrize(
    ("parts", "kind"),
    [({"template": b"{{ .Prompt }}"}, "a Go template"), ({"config": {"renderer": "qwen3.5"}}, "renderer 'qwen3.5'")],
)
def test_a_blob_without_a_jinja_template(store, small, tmp_path, parts, kind):
    store.add(model=write_model(tmp_path / "m.gguf", ["yes"], tokenizer__chat_template=None), **parts)
    result = store.run("run", "-m", TINY, "-p", "Hi")
    assert result.returncode == 1
    assert all(part in result.stderr.decode() for part in (kind, "chat_template.jinja", "--chat-template-file"))
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}")
    assert store.answer(TINY, "--temp", 0, "--chat-template-file", tmp_path / "t.jinja")["text"] == "yes"

    store.add(model=small, **parts)
    assert kind in store.run("run", "-m", TINY, "-p", "Hi", "-n", 1).stderr.decode()


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"config": {"remote_host": "https://ollama.com:443"}, "model": None}, "a cloud model"),
        ({"config": {"model_format": "safetensors"}, "model": None, "tensor": b"x", "json": {}}, "tensor layers"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "messages layer"),
        ({"novel": b"x"}, "'novel' is not supported"),
        ({"model": None, "license": b"MIT"}, "no model layer"),
        ({"params": {"top_k": "many"}}, '"top_k" is missing or is not a number; pull'),
        ({"params": [1]}, "not a JSON object"),
        ({"params": b"{"}, "truncated"),
        ({"system": b"\xff\x00"}, "sha256-"),
    ],
)
def test_what_is_refused(store, small, parts, cause):
    store.add(**{kind: content for kind, content in ({"model": small} | parts).items() if content is not None})
    assert cause in store.error()
    assert store.json("models") == []
    assert cause in store.run("models", "-v").stderr.decode()


def test_a_damaged_store(store, small):
    manifest = store.add(model=small)
    whole = manifest.read_text()
    digest = json.loads(whole)["layers"][0]["digest"]
    shutil.copy(small, store.root / "outside")
    (store.root / "blobs/sha256-").mkdir()
    escapes = ["../outside", str(small), "sha256:/../..".ljust(64, "/") + "outside"]  # the last has the right length
    for text in ["", "[]", "{}", whole[:50], '{"layers": [7]}', *(whole.replace(digest, path) for path in escapes)]:
        manifest.write_text(text)
        error = store.error()
        assert f"{TINY}: {manifest}: " in error
        assert error.endswith("again with Ollama")
    manifest.write_text(whole)
    store.blob(small).unlink()
    assert f"its model layer, {store.blob(small)}, is missing" in store.error()
    assert store.json("models") == []


def test_a_folder_that_cannot_be_read(store, small):
    def run(*arguments):
        if os.geteuid() != 0:
            return store.run(*arguments)
        return store.run("--bounding-set=-all", "--inh-caps=-all", TARN, *arguments, program="setpriv")

    if run("--version").returncode != 0:
        pytest.skip("root reads every folder, and may not drop that right here")
    store.add(model=small)
    closed = store.add("hf.co/a/b/latest", model=small).parent
    closed.chmod(0)
    try:
        assert f"cannot read {closed}: Permission denied; join" in error_of(run("info", "-m", "ollama:hf.co/a/b"))
        assert run("info", "-m", TINY).returncode == 0
        listing = run("models")
        assert (listing.stdout.split()[0], b"warning: cannot read" in listing.stderr) == (b"ollama:tiny:latest", True)
    finally:
        closed.chmod(0o700)


def test_nothing_is_written_there(store, small, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in [store.root, *store.root.rglob("*")]}

    store.add(model=small, system=b"Be brief.")
    before = state()
    assert store.run("chat", "-m", TINY, "-n", 4, "--session", tmp_path / "chat.json", stdin=b"Hi\n").returncode == 0
    convert = ["convert", "-m", TINY, "--weights", "q8_0", "-o"]
    assert b"will not have the system prompt" in store.run(*convert, tmp_path / "out.gguf").stderr
    assert "never writes" in error_of(store.run(*convert, store.root / "blobs/out.gguf"))
    for action in ("fetch", "remove"):
        assert "never changes its files" in error_of(store.run("models", action, TINY))
    assert state() == before
