"""/model. The oracle is a new process that resumes the chat with the other model."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from chats import chat, chat_and_log, contents
from driver import tarn_json
from scripted import SHAPE, write_adapter, write_model
from serving import eventually
from stand_in_hub import NAME, Hub
from terminal import PROMPT, Terminal

LONG_MESSAGE = "1" * 150


@pytest.fixture
def small(synth):
    return synth("micro-llama")


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    shape = replace(SHAPE, layers=8, width=512, ffn=2048)
    return write_model(tmp_path_factory.mktemp("heavy") / "heavy.gguf", shape=shape, mix="q8_0")


@pytest.fixture
def session(tmp_path):
    return ("--session", tmp_path / "chat.json")


def test_a_switch_equals_resuming_with_the_other_model(small, tmp_path, session):
    keys = {"general__sampling__top_k": 3, "llama__context_length": 1000}
    other = write_model(tmp_path / "other.gguf", tokenizer__chat_template="{{ messages | tojson }}", **keys)
    first, rest = [LONG_MESSAGE, "/set temp 1.5"], ["/continue", "Two"]
    apart = ("--session", tmp_path / "apart.json")
    chat(small, first, "--temp", 0.1, *apart)
    expected = chat(other, rest, *apart)
    result, log = chat_and_log(small, [*first, f"/model {other}", "/model", "/show", *rest], "--temp", 0.1, *session)
    assert result["messages"] == expected["messages"]
    assert session[1].read_text() == apart[1].read_text()
    assert f"{other}" in log.splitlines()
    assert re.search(r"^top-k +3$", log, re.M)
    assert chat(other, ["More"], *session)["turns"][0]["cached_tokens"] > 128


def test_adapters_and_a_template_stay_with_the_first_model(small, model, tmp_path, session):
    (tmp_path / "template").write_text("{{ messages[-1].content }}")
    adapter = write_adapter(tmp_path / "adapter.gguf", "micro-llama")
    flags = ("--lora", adapter, "--chat-template-file", tmp_path / "template")
    away, log = chat_and_log(small, [f"/model {model}", "One"], *flags, *session)
    assert away == chat(model, ["One"])
    assert all(f"{flag} applies only to {small}" in log for flag in ("--lora", "--chat-template-file"))
    assert not json.loads(session[1].read_text()).get("adapters")
    assert chat(small, [f"/model {model}", f"/model {small}", "One"], *flags) == chat(small, ["One"], *flags)


def test_a_draft_model_stays_while_its_vocabulary_fits(small, synth, tmp_path):
    kin, stranger = synth("micro-llama", "q8_0"), write_model(tmp_path / "m.gguf", ["Yes", " indeed"])
    result, log = chat_and_log(small, [f"/model {kin}", "One"], "-md", small)
    assert (result["messages"], "lookup alone" in log) == (chat(kin, ["One"])["messages"], False)
    result, log = chat_and_log(small, [f"/model {stranger}", "One", f"/model {small}", "Two"], "-md", small)
    assert (contents(result)[1], log.count("lookup alone")) == ("Yes indeed", 1)


@pytest.mark.parametrize("fault", ["no such file", "no chat template", "--memory-limit"])
def test_a_failed_switch_costs_only_itself(small, heavy, tmp_path, session, fault):
    other = {
        "no such file": tmp_path / "none.gguf",
        "no chat template": write_model(tmp_path / "base.gguf", tokenizer__chat_template=None),
        "--memory-limit": heavy,
    }[fault]
    flags = ("-c", 400, "-ub", 16)
    limit = tarn_json("info", "-m", small, *flags)["fit"]["needed_bytes"] + (1 << 18)
    entries = [LONG_MESSAGE, f"/model {other}", "/continue", "Two"]
    result, log = chat_and_log(small, entries, *flags, "--memory-limit", limit, *session, status=1)
    assert fault in log
    assert result["messages"] == chat(small, [LONG_MESSAGE, "/continue", "Two"], *flags)["messages"]
    assert result["turns"][1]["cached_tokens"] >= 128
    assert json.loads(session[1].read_text())["model"] == str(small)


@pytest.mark.large
def test_switching_holds_one_model_at_a_time(heavy):
    with Terminal("chat", "-m", heavy, "-n", 1) as terminal:

        def peak_after(*entries):
            for entry in entries:
                terminal.enter(entry)
            return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{terminal.process.pid}/status").read_text())[1]) * 1024

        terminal.expect(PROMPT)
        first = peak_after("a")
        assert peak_after(*[f"/model {heavy}", "/retry"] * 3) < first + heavy.stat().st_size // 2


@pytest.mark.parametrize("fault", ["stall", (503, {"Retry-After": "50"})])
def test_ctrl_c_stops_a_download(small, model, tmp_path, fault):
    with Hub() as hub:
        hub.publish({"tiny-Q4_0.gguf": model.read_bytes()})
        hub.faults = {"/storage/": [fault]}
        env = hub.environment(tmp_path) | {"HF_HUB_DOWNLOAD_TIMEOUT": "600", "TARN_RETRY_SECONDS": "600"}
        with Terminal("chat", "-m", small, "-n", 2, **env) as terminal:
            terminal.expect(PROMPT)
            terminal.type(f"/model {NAME}\r")
            eventually(lambda: not hub.faults["/storage/"])
            terminal.type("\x03")
            terminal.expect(b"Ctrl-D")
            terminal.expect(PROMPT)
            assert b"error" not in terminal.enter("Hello")
            assert str(small).encode() in terminal.enter("/model")
            assert f"the model is {NAME}".encode() in terminal.enter(f"/model {NAME}")
            assert f"the model is {NAME}:Q4_0".encode() in terminal.enter("/mo\tacm\t")
