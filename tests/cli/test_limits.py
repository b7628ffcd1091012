"""Input beyond the limits of docs/reliability.md is refused in little memory."""

import json
import os
import random
import struct

import pytest
import synth_gguf
from batches import write_lines
from driver import error_of, limited, tarn, tarn_json
from scripted import write_model
from stand_in_hub import tiny_folder

GIB = 1 << 30
MUTATIONS = int(os.environ.get("TARN_MUTATIONS", 200))


def refusal(*arguments, status=1):
    return error_of(limited(GIB, *arguments), status)


def gguf_start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


@pytest.mark.large
@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (gguf_start(2**27, 0), "134217728 tensors"),
        (gguf_start(0, 2**27), "134217728 keys"),
        (gguf_start(0, 1) + struct.pack("<QcIIQ", 1, b"a", 9, 0, 2**27), "items in a list"),
        (gguf_start(0, 1) + struct.pack("<Q", 2**27), "128 MiB"),
        (gguf_start(0, 1) + struct.pack("<QcI", 1, b"a", 9) + struct.pack("<IQ", 9, 1) * 20, "nested too deeply"),
    ],
    ids=["tensors", "keys", "items", "header", "depth"],
)
def test_a_large_gguf_with_absurd_counts(tmp_path, start, cause):
    path = tmp_path / "model.gguf"
    path.write_bytes(start)
    os.truncate(path, GIB // 4)
    assert cause in refusal("info", "-m", path)


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("config.json", lambda: b"[" * 65, "nested too deeply"),
        ("config.json", lambda: b"[" + b"{}," * 2**23, "8388608 values"),
        ("config.json", lambda: b"{" + b" " * 2**27, "128 MiB"),
        ("tokenizer.json", lambda: b'{"model": {"vocab": {"a": 1048576}}}', "token id 1048576"),
        ("tokenizer.json", lambda: b'{"model": {"vocab": {"%s": 0}}}' % (b"a" * 4097), "4096 bytes"),
        ("model.safetensors.index.json", lambda: b'{"weight_map": {"a": "../b"}}', "outside the folder"),
        ("model.safetensors.index.json", lambda: b'{"weight_map": {"a": ".."}}', "not a regular file"),
    ],
)
def test_a_folder(tmp_path, name, make, cause):
    for file, data in (tiny_folder() | {name: make()}).items():
        (tmp_path / file).write_bytes(data)
    assert cause in refusal("info", "-m", tmp_path)
    (tmp_path / name).unlink()


@pytest.mark.large
def test_endless_text(model, tmp_path):
    assert "256 MiB" in refusal("run", "-m", model, "-f", "/dev/zero")
    assert "256 MiB" in refusal("batch", "-m", model, "-i", "/dev/zero", "--check")
    (tmp_path / "wide").write_text(json.dumps(dict.fromkeys(range(65537))))
    assert "65536 keys" in refusal("chat", "-m", model, "--session", tmp_path / "wide")


@pytest.mark.large
def test_an_answer_beyond_those_limits_still_resumes(model, tmp_path):
    out = tmp_path / "out"
    job = ("batch", "-m", model, "-i", write_lines(tmp_path / "in", [{"prompt": "a"}]), "-o", out, "-n", 1)
    tarn_json(*job)
    out.write_bytes(out.read_bytes().replace(b'"logprobs":null', b'"logprobs":[%s0]' % (b"0," * 2**23)))
    assert tarn_json(*job)["resumed"] == 1


@pytest.mark.slow
def test_wide_unions_are_within_the_limits(tmp_path):
    fields = {f"field{i}": {"type": "string", "description": "Some words " * 9} for i in range(10)}
    kinds = [
        {"type": "object", "properties": {"kind": {"const": i}} | fields, "required": ["kind"]} for i in range(150)
    ]
    model = write_model(tmp_path / "model.gguf")
    for branches in (kinds, [{"const": i, "title": f"Choice {i}"} for i in range(900)]):
        (tmp_path / "schema").write_text(json.dumps({"oneOf": branches}))
        tarn_json("run", "-m", model, "-p", "a", "-n", 1, "-j", tmp_path / "schema")


@pytest.mark.slow
def test_ten_thousand_required_properties_are_within_the_limits(model, tmp_path):
    properties = {f"p{i}": {"type": "integer", "title": f"Field {i}"} for i in range(10_000)}
    (tmp_path / "schema").write_text(json.dumps({"properties": properties, "required": list(properties)}))
    assert '"p0"' in tarn_json("run", "-m", model, "-p", "a", "-n", 40, "-j", tmp_path / "schema")["text"]


def references(name, count):
    return [{"$ref": f"#/$defs/{name}", "minLength": i} for i in range(count)]


LEVELS = {f"d{i}": {"anyOf": references(f"d{i + 1}", 200)} for i in range(3)} | {"d3": {"type": "null"}}
CHAIN = {f"d{i}": {"type": "array", "minItems": 1, "items": {"$ref": f"#/$defs/d{i - 1}"}} for i in range(1, 1500)}
SCHEMAS = {
    "long": ({"description": "a" * 2**20}, "too large"),
    "choices of choices": ({"oneOf": [LEVELS["d0"], {"type": "string"}], "$defs": LEVELS}, "too large"),
    "copies": ({"enum": ["a" * 10000], "oneOf": [{"maxLength": i} for i in range(10000)]}, "too large"),
    "overlaps": ({"oneOf": [{"required": [f"p{i}"]} for i in range(10000)]}, "too large"),
    "negations of itself": (
        {"type": "object", "not": {"anyOf": [{"$ref": "#"}, {"not": {"$ref": "#"}}]}},
        "the schema",
    ),
    "many matches": ({"contains": {"type": "null"}, "minContains": 2**31}, "too large"),
    "deep": ({"$ref": "#/$defs/d999", "$defs": CHAIN}, "too deeply"),
    "chain": ({"prefixItems": list(CHAIN.values()), "$defs": CHAIN | {"d0": {"type": "null"}}}, "too deeply"),
}


@pytest.mark.large
@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_that_stands_for_a_huge_one(tmp_path, name):
    schema, cause = SCHEMAS[name]
    (tmp_path / "schema").write_text(json.dumps(schema))
    assert cause in refusal("run", "-m", "x", "-j", tmp_path / "schema", status=2)


@pytest.mark.large
def test_a_very_ambiguous_schema_is_followed_in_little_memory(tmp_path):
    schema = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": most} for most in range(1, 300)]}
    model = write_model(tmp_path / "model.gguf", ["[[", "[[[", "]]]]]"])
    result = limited(GIB, "run", "-m", model, "-p", "a", "--temp", 0, "-j", json.dumps(schema))
    assert (result.returncode, result.stdout) == (0, b"[[[[[]]]]]\n")


@pytest.mark.large
@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ '{:,.16000000d}'.format(1) }}", "precision"),
        ("{{ 'a' | map(*(['map'] * 1000000)) }}", "bytes"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% set NAME = 1 %}{% endfor %}{% endfor %}", "steps"),
    ],
)
def test_a_template_that_would_never_end(model, tmp_path, template, cause):
    (tmp_path / "template").write_text(template.replace("NAME", "n" * 400000))
    result = limited(2 * GIB, "run", "-m", model, "-p", "a", "--chat-template-file", tmp_path / "template")
    assert cause in error_of(result)


def test_the_prefix_cache_stops_growing(synth, tmp_path):
    model = synth("micro-llama")
    requests = write_lines(tmp_path / "in", [{"prompt": [300 + i] + [7] * 127, "max_tokens": 1} for i in range(130)])
    flags = ("-i", requests, "-o", tmp_path / "out", "--raw", "-np", 1, "--alloc-trace", tmp_path / "trace")
    assert tarn("batch", "-m", model, *flags).returncode == 0
    blocks = (tmp_path / "trace").read_text().count("cache_block")
    assert 8192 <= 64 * blocks <= 8192 + 128


def mutation(rng, header):
    """A place, and the bytes for it. Most of a header is its vocabulary, so the two ends get more than their share."""
    at = rng.choice(
        [rng.randrange(1000), rng.randrange(header.index(b"token_embd"), len(header)), rng.randrange(len(header))]
    )
    edge = rng.choice([0, 1, 2, 3, 31, 33, 255, 65536, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1])
    flipped = bytes([header[at] ^ 1 << rng.randrange(8)])
    return at, rng.choice(
        [flipped, flipped, rng.randbytes(rng.randrange(1, 9)), struct.pack("<Q", edge)[: rng.choice([1, 4, 8])]]
    )


MICRO = [name for name in synth_gguf.SHAPES if name.startswith("micro")]


@pytest.mark.large
@pytest.mark.parametrize("shape", MICRO)
def test_damage_to_a_header_ends_with_an_answer_or_an_error(synth, tmp_path, shape):
    whole, path, rng = synth(shape).read_bytes(), tmp_path / "model.gguf", random.Random(shape)
    header = whole[: whole.rindex(b"blk.") + 80]
    statuses = []
    for _ in range(MUTATIONS // len(MICRO)):
        damaged = bytearray(whole)
        for at, data in [mutation(rng, header) for _ in range(rng.choice([1, 1, 1, 2, 5]))]:
            damaged[at : at + len(data)] = data
        path.write_bytes(damaged)
        result = limited(2 * GIB, "run", "-q", "-m", path, "-p", "Hello", "-n", 4, "-t", 2, "--json", timeout=10)
        statuses.append(result.returncode)
        if result.returncode != 0:
            assert "out of memory" not in error_of(result)
    assert set(statuses) == {0, 1}
    print(f"{statuses.count(0)} ran, and {statuses.count(1)} were refused")


@pytest.mark.large
def test_weights_are_resident_once_and_as_estimate(synth):
    flags = ("-m", synth("smollm2-135m"), "-c", 256)
    estimate = tarn_json("info", *flags)["memory"]["total_bytes"]
    peak = tarn_json("run", *flags, "--raw", "-p", "1" * 250, "--ignore-eos")["stats"]["peak_rss_bytes"]
    assert peak == pytest.approx(estimate, rel=0.05)
    assert peak < 1.75 * flags[1].stat().st_size
