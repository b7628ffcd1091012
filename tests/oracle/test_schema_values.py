"""Strings, numbers and sets that a random model writes, against jsonschema, Python's re and exact arithmetic."""

import base64
import itertools
import json
import random
import re
import unicodedata
import urllib.parse
import uuid
from fractions import Fraction

import pytest
from batches import body, read_lines
from driver import tarn
from jsonschema import Draft202012Validator as Validator


def answers(model, schemas, count, *flags, tokens=120):
    """For each schema, the texts of its choices and whether they finished. None if it is refused."""

    def request(schema):
        response_format = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        sampling = {"temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1}
        return {"prompt": "a", "n": count, "max_tokens": tokens, "response_format": response_format, **sampling}

    stdin = "".join(json.dumps(request(schema)) + "\n" for schema in schemas).encode()
    lines = read_lines(tarn("batch", "-m", model, "-i", "-", "-o", "-", *flags, stdin=stdin).stdout)
    assert len(lines) == len(schemas)
    return [
        [(choice["message"]["content"], choice["finish_reason"] == "stop") for choice in body(line)["choices"]]
        if line["response"] and "choices" in body(line)
        else None
        for line in lines
    ]


def valid_values(schema, choices, must_finish=True):
    assert choices is not None, schema
    validator = Validator(schema, format_checker=Validator.FORMAT_CHECKER)
    assert not must_finish or all(finished for _, finished in choices), (schema, choices)
    values = [json.loads(text) for text, finished in choices if finished]
    for value in values:
        validator.validate(value)
    assert values, schema
    return values


def random_regex(rng, depth=0):
    def piece():
        kind = rng.random()
        if kind < 0.12:
            return rng.choice(["^", "$", r"\b", "(?<=a)", "(?<![b1])"])
        if kind < 0.27 and depth < 2:
            return f"(?{rng.choice('=!')}{random_regex(rng, depth + 1)})"
        atoms = ["a", "b", "1", "-", ".", "[ab]", "[^a]", r"\d", r"\W", r"\s", r"\S", r"\n", "é"]
        atom = f"({random_regex(rng, depth + 1)})" if kind < 0.45 and depth < 2 else rng.choice(atoms)
        return atom + rng.choice(["", "", "", "?", "*", "+", "{2}", "{0,2}", "{2,}?"])

    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2])))


def test_random_patterns_hold_and_are_refused_only_if_nothing_matches(model):
    rng = random.Random(1)
    patterns = [rng.choice(["{}", "^({})$"]).format(random_regex(rng)) for _ in range(150)]
    schemas = [{"type": "string", "pattern": p, "minLength": rng.randint(0, 2), "maxLength": 4} for p in patterns]
    texts = ["".join(letters) for size in range(5) for letters in itertools.product("ab1- ", repeat=size)]
    for schema, choices in zip(schemas, answers(model, schemas, 6), strict=True):
        if choices is None:
            assert not any(re.search(schema["pattern"], text) for text in texts if len(text) >= schema["minLength"])
        else:
            valid_values(schema, choices)


def test_patterns_as_tools_write_them(model):
    patterns = [
        r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d][a-z\d-]*\.)+[a-z]{2,}$",
        r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[^\w\s]).{8,}$",
        r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
        r"^(?!\s*$).+",
        r"(^a{2}$)|(^(b|$))",
        r"^((a?){9}){99}$",
        r"(?i)^[a-c]{2}[^a-z]\Z",
        r"^{[a-z]+}$",
        r"^(?=.{1,255}$)([a-z]{1,63}\.){1,127}(?!\d*$)\w+$",
    ]
    schemas = [{"type": "string", "pattern": pattern, "maxLength": 12} for pattern in patterns]
    schemas += [
        {"type": "string", "format": "email", "pattern": patterns[0], "maxLength": 9},
        {"type": "string", "format": "date", "pattern": "^20.*-02-29"},
        {"type": "string", "format": "uuid", "pattern": "^[^a-z]*$"},
        {"type": "string", "format": "uri", "pattern": "^mailto:", "maxLength": 12},
        {"type": "string", "format": "byte", "pattern": "^![a-z]$"},
        {"type": "string", "format": "colour", "maxLength": 2},
    ]
    for schema, choices in zip(schemas, answers(model, schemas, 12), strict=True):
        assert len(set(valid_values(schema, choices))) > 1, schema
    letters = {"type": "string", "pattern": r"^\p{Lu}\P{L}$"}  # which Python cannot read
    for text, _ in answers(model, [letters], 12)[0]:
        first, second = map(unicodedata.category, json.loads(text))
        assert (first in ("Lu", "Cn"), second[0] != "L") == (True, True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_formats(model):
    checks = {
        "byte": lambda text: base64.b64encode(base64.b64decode(text)).decode() == text,
        "uuid7": lambda text: uuid.UUID(text).version == 7,
        "json-pointer": lambda text: text[:1] in ("", "/") and not re.search("~(?![01])", text),
        "uri-reference": lambda text: urllib.parse.quote(text, safe="/:?#=&+") == text,
    }
    names = [*checks, "regex", "ipv6", "idn-email", "idn-hostname", "date-time", "time"]
    schemas = [{"type": "string", "format": name, "maxLength": 36} for name in names]
    schemas += [{**schema, "pattern": "^"} for schema in schemas[len(checks) :]]  # for the less usual spellings
    for schema, choices in zip(schemas, answers(model, schemas, 12, tokens=250), strict=True):
        assert all(map(checks.get(schema["format"], lambda _: True), valid_values(schema, choices)))


def test_multiples_hold_in_decimal_and_in_floating_point(model):
    rng = random.Random(2)
    schemas = [{"type": "integer", "format": "int32", "minimum": 2**31 - 3}]
    for step in (0.5, 0.25, 0.1, 0.01, 0.05, 0.001, 1e-8, 0.3, 2.5, 0.07, 1.23456, 3.0, 1024, 86400, 1000003):
        low = rng.randint(-300, 300) * step
        schemas.append({"type": "number", "multipleOf": step})
        schemas.append({"type": "number", "multipleOf": step, "exclusiveMinimum": low, "maximum": low + 40 * step})
        schemas.append({"type": "integer", "multipleOf": step, "minimum": 1})
    for schema, choices in zip(schemas, answers(model, schemas, 12), strict=True):
        values = valid_values(schema, choices)
        assert len(set(values)) > 1, schema
        assert "format" not in schema or max(values) < 2**31
        assert all(Fraction(text) % Fraction(str(schema.get("multipleOf", 1))) == 0 for text, _ in choices)


def test_sets_have_no_repeats_and_no_dead_ends(model):
    def set_of(items, least, most=None):
        return {"type": "array", "items": items, "uniqueItems": True, "minItems": least, "maxItems": most or least}

    bit = {"type": "integer", "minimum": 0, "maximum": 1}
    schemas = [
        set_of({"enum": ["a", "ab", "abc", 1, 12, None]}, 3, 9),
        set_of({"type": "boolean"}, 1, 5),
        set_of({"type": "string", "pattern": '^[a"]{0,2}$'}, 7),
        set_of({"type": "string", "maxLength": 1}, 8),
        set_of({"type": "integer", "minimum": 8, "maximum": 12}, 5),
        set_of({"type": "number", "minimum": 0, "maximum": 2, "multipleOf": 0.5}, 5),
        set_of({"type": "object", "properties": {"a": bit, "b": bit}, "required": ["a"]}, 4, 7),
        set_of(set_of(bit, 0, 2), 5),
        {"anyOf": [set_of(bit, 2), {"const": [1, 1, 1]}]},
    ]
    plain = answers(model, schemas, 12, "--draft", "off", tokens=900)
    for schema, choices in zip(schemas, plain, strict=True):
        assert len({json.dumps(value) for value in valid_values(schema, choices)}) > 1, schema
    # A look-up in the context drafts just what must not come: an earlier item.
    drafted = answers(model, schemas, 1, "--draft", "lookup", "-np", 1, tokens=900)
    assert drafted == [choices[:1] for choices in plain]
