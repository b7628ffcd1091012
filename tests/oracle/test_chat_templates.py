"""Whole prompts from the binary, against transformers' own rendering."""

import datetime
import itertools
import json

import pytest
from driver import tarn, tarn_json
from jinja2 import TemplateError
from transformers.utils import chat_template_utils

SYSTEM = {"role": "system", "content": "Be brief."}
TURNS = [
    {"role": "user", "content": " Grüße, <b> & 'co'\n"},
    {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHello."},
    {"role": "user", "content": "Two"},
    {"role": "assistant", "content": "Yes.", "reasoning_content": "Surely."},
    {"role": "user", "content": "Three"},
]


class FixedDate(datetime.datetime):
    @classmethod
    def now(cls):
        return cls(2025, 3, 9)


def expected_text(source, messages, **variables):
    variables |= {"bos_token": "<s>", "eos_token": "<|im_end|>", "unk_token": "<unk>"}
    render = chat_template_utils.render_jinja_template
    try:
        return render([messages], chat_template=source, add_generation_prompt=True, **variables)[0][0]
    except TypeError:  # it loops over tools, which transformers sets to None
        template = chat_template_utils._compile_jinja_template(source)
        return template.render(messages=messages, add_generation_prompt=True, **variables)


def test_every_publishers_template(model, outside_data, monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", FixedDate)
    paths = sorted((outside_data / "templates").rglob("*.jinja"))
    rendered = set()
    for path, system, count, think in itertools.product(paths, ([], [SYSTEM]), (1, 3, 5), (None, "on", "off")):
        messages = system + TURNS[:count]
        command = ["tokenize", "-m", model, "--messages", "-", "--chat-template-file", path, "--date", "2025-03-09"]
        command += ["--think", think] if think else []
        stdin = json.dumps(messages).encode()
        try:
            expected = expected_text(
                path.read_text(), messages, **({"enable_thinking": think == "on"} if think else {})
            )
        except TemplateError as refusal:
            assert str(refusal) in tarn(*command, stdin=stdin).stderr.decode()  # noqa: PT017
        else:
            assert tarn_json(*command, stdin=stdin)["text"] == expected, path.name
            rendered.add(path)
    assert rendered == set(paths) != set()


@pytest.mark.parametrize("place", ["file", "string", "list", "object"])
def test_a_folder_gives_its_template_and_special_tokens(tmp_path, place):
    source = "{{ bos_token }}{{ messages[0].content }}{{ pad_token }}"
    vocabulary = {"model": {"vocab": {"a": 0, "<b>": 1}, "merges": []}}
    vocabulary["pre_tokenizer"] = {"type": "ByteLevel", "add_prefix_space": False}
    settings = {"bos_token": {"content": "<b>"}, "chat_template": source}
    if place == "file":
        (tmp_path / "chat_template.jinja").write_text(source)
        settings["chat_template"] = "older"
    if place == "list":
        settings["chat_template"] = [{"name": "tool_use", "template": "x"}, {"name": "default", "template": source}]
    if place == "object":
        settings["chat_template"] = {"a": "x", "default": source}
    files = {"tokenizer": vocabulary, "tokenizer_config": settings, "special_tokens_map": {"pad_token": "a"}}
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    stdin = b'[{"role": "user", "content": "aa"}]'
    assert tarn_json("tokenize", "-m", tmp_path, "--messages", "-", stdin=stdin)["text"] == "<b>aaa"
