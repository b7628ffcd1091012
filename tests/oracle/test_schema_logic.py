"""Schemas that combine, negate and refer, against the jsonschema package."""

import itertools
import json
import random
import sys
from typing import Annotated, Literal

import check_schemas
import pytest
from check_schemas import answer, validator_for
from driver import TARN
from pydantic import BaseModel, Field

DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
NULL, DIGIT = {"type": "null"}, {"type": "integer", "minimum": 0, "maximum": 9}
NAMES = ["a", "b", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, 1.5, "", "a", "b", "ab"]
VALUES = [*SCALARS, [], [1], ["a", 1], [1, 1], {}, {"a": 1}, {"b": "a"}, {"a": None, "b": 2}, {"a": 0, "b": 0, "c": 0}]


def outcomes_of(model, schemas, each, tokens=150):
    """Each finished answer is valid."""
    outcomes, _ = answer(schemas, model, TARN, each, tokens)
    for schema, outcome in zip(schemas, outcomes, strict=True):
        validator = validator_for(schema)
        for text in set(outcome.answers):
            assert validator.is_valid(json.loads(text)), f"{json.dumps(schema)} forbids {text}"
    return outcomes


def random_schema(rng, depth, is_old, may_refer=True):
    def part():
        return random_schema(rng, depth - 1, is_old, may_refer)

    def parts():
        return [part() for _ in range(rng.randint(1, 3))]

    def some(items):
        return rng.sample(items, rng.randint(1, 2))

    leaves = {
        "type": lambda: some(["object", "object", "array", "string", "number", "integer", "boolean", "null"]),
        "enum": lambda: rng.sample(VALUES, 5),
        "const": lambda: rng.choice(VALUES),
        "required": lambda: some(NAMES),
        "pattern": lambda: rng.choice(["^a", "b$", "^[ab]*$"]),
        "multipleOf": lambda: rng.choice([2, 3]),
        "uniqueItems": lambda: True,
        "dependencies" if is_old else "dependentRequired": lambda: {rng.choice(NAMES): some(NAMES)},
    }
    for bound in ("Length", "Items", "Properties", "imum"):
        leaves |= dict.fromkeys(("min" + bound, "max" + bound), lambda: rng.randint(0, 2))
    if may_refer:
        leaves["$ref"] = lambda: "#/definitions/shared"
    inner = dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), parts)
    inner |= dict.fromkeys(("not", "if", "additionalProperties", "additionalItems", "contains", "propertyNames"), part)
    inner |= dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), part)
    inner |= {
        "items": lambda: parts() if is_old and rng.random() < 0.5 else part(),
        "properties": lambda: {name: part() for name in some(NAMES)},
        "patternProperties": lambda: {pattern: part() for pattern in some(["^a", "^[ab]$", "c"])},
        "dependentSchemas": lambda: {rng.choice(NAMES): part()},
    }
    if rng.random() < 0.1:
        return rng.choice([{}, {"not": {}}])
    keywords = rng.sample(list(leaves), rng.randint(0 if depth else 1, 2))
    keywords += rng.sample([*inner, *["oneOf", "not", "properties"] * 3], rng.randint(1, 2)) if depth else []
    schema = {keyword: (leaves | inner)[keyword]() for keyword in keywords}
    if "if" in schema:
        schema |= {keyword: part() for keyword in some(["then", "else"])}
    if "contains" in schema and rng.random() < 0.5:
        schema[rng.choice(["minContains", "maxContains"])] = rng.randint(0, 2)
    return schema


def random_document(rng):
    draft = rng.choice([DRAFT4, DRAFT7, {}, {}])
    shared = random_schema(rng, 1, bool(draft), may_refer=False)
    return draft | random_schema(rng, rng.randint(1, 3), bool(draft)) | {"definitions": {"shared": shared}}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, 9))])
def test_no_answer_to_a_random_schema_is_invalid(model, seed):
    rng = random.Random(seed)
    schemas = [random_document(rng) for _ in range(250)]
    outcomes = outcomes_of(model, schemas, each=3, tokens=60)
    assert sum(bool(outcome.answers) for outcome in outcomes) > 150  # many have no valid value


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def objects(*values):
    """With any of the names, and any of these values for each."""
    choices = itertools.product([..., *values], repeat=len(NAMES))
    return [{name: value for name, value in zip(NAMES, one, strict=True) if value is not ...} for one in choices]


NULLS = record(a=NULL, b=NULL, c=NULL)
BIT = {"enum": [0, 1]}
FEW = [None, 1, 2, "", "a", [1], [1, 1], {"a": 1}, {"b": 1}]
# Each with values that the model must be able to write, where they are valid.
SMALL = {
    "overlapping ranges": ({"oneOf": [DIGIT | {"maximum": 6}, DIGIT | {"minimum": 3}]}, range(10)),
    "overlapping multiples": (DIGIT | {"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, range(10)),
    "overlapping enums": (
        {"oneOf": [{"enum": [1, 2, "a"]}, {"enum": [2.0, 3]}, {"type": "string", "enum": ["a"]}]},
        SCALARS,
    ),
    "one of two properties": (NULLS | {"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]}, objects(None)),
    "objects without a tag": ({"oneOf": [record("a", a=BIT), record("b", b=BIT)]}, [{"a": 0}, {"b": 1}]),
    "not both": (NULLS | {"not": {"required": ["a", "b"]}}, objects(None)),
    "not these": (DIGIT | {"not": {"enum": [0, 4]}}, range(10)),
    "not this text": ({"pattern": "^[ab]{1,2}$", "not": {"const": "a"}}, ["a", "b", "aa", "ab"]),
    "dependencies": (DRAFT7 | NULLS | {"dependencies": {"a": ["b"], "b": {"required": ["c"]}}}, objects(None)),
    "conditions": (
        record("a", a=BIT, b=BIT)
        | {"if": record(a={"const": 0}), "then": {"required": ["b"]}, "else": record(b={"const": 1})},
        [one for one in objects(0, 1) if "c" not in one],
    ),
    "repeated keywords": (
        {"allOf": [record("a", a=DIGIT | {"maximum": 2}), record(a={"minimum": 1}, b=NULL)]},
        [{"a": 1}, {"a": 2}, {"a": 2, "b": None}],
    ),
    "closed by one part": ({"allOf": [NULLS, record(a={}) | {"additionalProperties": False}]}, objects(None)),
    "unevaluated": (
        {"allOf": [record(c=NULL), {"anyOf": [record(a=NULL), record(b=NULL)], "unevaluatedProperties": False}]},
        [{}, {"a": None}, {"b": None}],
    ),
    "patterns beside properties": (
        record("a", a=DIGIT) | {"patternProperties": {"^[ab]$": BIT, "^[bc]$": {"enum": [1, 2]}}, "maxProperties": 2},
        [{"a": 0}, {"a": 1, "b": 1}, {"a": 0, "c": 2}],
    ),
    "names": (NULLS | {"propertyNames": {"pattern": "[ab]"}}, objects(None)),
    "listed names": (
        {"propertyNames": {"enum": NAMES}, "additionalProperties": NULL, "minProperties": 2},
        objects(None),
    ),
    "enum beside keywords": ({"enum": FEW, "minLength": 1, "maximum": 1, "minItems": 2, "required": ["b"]}, FEW),
    "contains": ({"items": BIT, "contains": {"const": 1}, "maxItems": 2}, [[], [0], [1], [0, 1], [1, 0], [1, 1]]),
    "draft 4 bounds": (DRAFT4 | DIGIT | {"maximum": 3, "exclusiveMinimum": True, "exclusiveMaximum": False}, range(5)),
    "draft 4 tuple": (DRAFT4 | {"items": [BIT, NULL], "additionalItems": False}, [[], [0], [1, None]]),
    "siblings of a $ref": (
        DRAFT7 | {"$ref": "#/definitions/a%20b~1", "maximum": 0, "definitions": {"a b/": BIT}},
        [0, 1],
    ),
    "identifiers": (
        {
            "$id": "urn:example:root",
            "anyOf": [{"$ref": "#bit"}, {"$ref": "https://example.com/a/b.json"}],
            "$defs": {
                "bit": BIT | {"$anchor": "bit"},
                "b": {"$id": "https://example.com/a/b.json", "$ref": "../c.json"},
                "c": {"$id": "https://example.com/c.json", "$ref": "#/$defs/bit", "$defs": {"bit": NULL}},
            },
        },
        [0, 1, None],
    ),
    "whole numbers with a point": (DRAFT4 | {"type": "integer", "enum": [1.0, 2, 2.5]}, [1, 2, 2.5]),
    "OpenAPI": (record("a", a=BIT | {"nullable": True, "xml": {"name": "A"}, "example": 7}), [{"a": 0}, {"a": 1}]),
}


def test_the_valid_values_of_small_schemas_can_be_written(model):
    outcomes = outcomes_of(model, [schema for schema, _ in SMALL.values()], each=100, tokens=100)
    for (name, (schema, values)), outcome in zip(SMALL.items(), outcomes, strict=True):
        wanted = {json.dumps(value, sort_keys=True) for value in values if validator_for(schema).is_valid(value)}
        written = {json.dumps(json.loads(text), sort_keys=True) for text in outcome.answers}
        assert (name, outcome.refusal, wanted - written, bool(wanted)) == (name, None, set(), True)


def test_a_time_has_a_zone_only_from_draft_7(model):
    old, new = outcomes_of(model, [draft | {"type": "string", "format": "time"} for draft in (DRAFT4, DRAFT7)], each=2)
    assert {len(json.loads(text)) for text in old.answers} == {len("23:59:59")}
    assert min(len(json.loads(text)) for text in new.answers) > len("23:59:59")


def test_a_discriminator_names_the_alternative(model):
    pets = {name: record(name, kind={"type": "string"}, **{name: NULL}) for name in ("Cat", "Dog")}
    branches = [{"$ref": f"#/components/schemas/{name}"} for name in pets]
    tag = {"propertyName": "kind", "mapping": {"hound": branches[1]["$ref"]}}
    [outcome] = outcomes_of(model, [{"oneOf": branches, "discriminator": tag, "components": {"schemas": pets}}], each=9)
    written = {tuple(json.loads(text).items()) for text in outcome.answers}
    assert written == {(("kind", "Cat"), ("Cat", None)), (("kind", "hound"), ("Dog", None))}


Word = Annotated[str, Field(pattern="^[a-z]{1,3}$")]


class Circle(BaseModel, extra="forbid"):
    radius: int = Field(ge=1, le=9)


class Square(BaseModel):
    side: int = Field(ge=1, le=9)
    label: Word | None = None


def as_one_of(schema):
    schema["oneOf"] = schema.pop("anyOf")


class Drawing(BaseModel):
    shape: Circle | Square = Field(json_schema_extra=as_one_of)
    unit: Literal["m", "cm", "inch"] = Field(max_length=2, json_schema_extra={"ui:widget": "radio"})
    layers: dict[Word, Circle] = Field(max_length=2)


def test_a_pydantic_model_takes_the_answers_to_its_schema(model):
    [outcome] = outcomes_of(model, [Drawing.model_json_schema()], each=20, tokens=300)
    drawings = [Drawing.model_validate_json(text) for text in outcome.answers]
    assert {(type(one.shape), one.unit) for one in drawings} == set(itertools.product([Circle, Square], ["m", "cm"]))


def test_the_tool_counts_refusals_and_finds_invalid_answers(tmp_path, capsys, monkeypatch):
    for name, schema in {"good": BIT, "bad": {"$ref": "#/nowhere"}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(schema))
    monkeypatch.setattr(sys, "argv", ["check_schemas.py", str(tmp_path), "--binary", str(TARN)])
    with pytest.raises(SystemExit, match="0"):
        check_schemas.main()
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("1 refused, such as bad.json", "(50.0%)", "6 answers finished", "0 invalid")
    )
    assert check_schemas.report(["bit"], [BIT], [check_schemas.Outcome(answers=["1", "2"])]) == 1
