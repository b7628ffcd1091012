"""A real model, downloaded by tarn, against transformers in float32."""

import json
import math
import subprocess
import sys
from pathlib import Path

import llama_cpp_source
import pytest
import torch
import transformers
from driver import ON_STAND_IN, score, tarn_json, tokenize
from reference import logprobs_of
from texts import TEXTS

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def folder(real_model):
    return tarn_json("info", "-m", real_model)["path"]


@pytest.fixture(scope="module")
def tokenizer(folder):
    # By name, so that this also shows huggingface_hub reading the cache that tarn wrote.
    # Not AutoTokenizer: in transformers 5 it drops the step of this model's tokenizer.json that splits off digits.
    return transformers.PreTrainedTokenizerFast.from_pretrained(NAME, local_files_only=True)


@pytest.fixture(scope="module")
def reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, local_files_only=True)


@pytest.fixture(scope="module")
def novel(outside_data):
    return (outside_data / "frankenstein.txt").read_bytes().decode()


def test_token_ids_of_hard_texts(tokenizer):
    for text in TEXTS:
        assert tokenize(NAME, text) == tokenizer.encode(text), text


@pytest.mark.parametrize("length", [1024, pytest.param(4096, marks=pytest.mark.exhaustive)])
def test_perplexity(tokenizer, reference, novel, length):
    ids = tokenize(NAME, novel)
    assert ids == tokenizer.encode(novel)
    expected = math.exp(-sum(logprobs_of(reference, ids[:length])) / (length - 1))
    assert score(NAME, ids[:length])["perplexity"] == pytest.approx(expected, rel=0.003)
    assert score(NAME, ids[:length], "--weights", "q8_0")["perplexity"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("length", [384, pytest.param(2048, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(("keys", "values", "bound"), [("q8", "q8", 0.001), ("q8", "q4", 0.02), ("q4", "q4", 0.08)])
def test_a_quantized_cache_stays_close(folder, novel, keys, values, bound, length):
    ids = tokenize(NAME, novel)[:length]
    assert score(NAME, ids, "-ctk", keys, "-ctv", values, "--against-kv", "f32")["mean_kl"] <= bound


def test_the_greedy_answer(tokenizer, reference):
    result = tarn_json(
        "run", "-m", NAME, "--raw", "-p", "The capital of France is", "-n", 32, "--temp", 0, "--kv", "f32"
    )
    expected = reference.generate(torch.tensor([result["prompt_ids"]]), max_new_tokens=32, do_sample=False)[0].tolist()
    assert result["prompt_ids"] + result["ids"] == expected
    assert "The capital of France is" + result["text"] == tokenizer.decode(expected, skip_special_tokens=True)


@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_a_greedy_chat(tokenizer, reference, penalty):
    questions = ["What is the capital of France?", "  And in 2  sentences: why é 😀?", "Thanks! Count to five."]
    flags = ("-m", NAME, "-n", 24, "--temp", 0, "--kv", "f32", "--repeat-penalty", penalty)
    result = tarn_json("chat", *flags, stdin="\n".join(questions).encode())
    for index, turn in enumerate(result["turns"]):
        messages = result["messages"][: 2 * index + 1]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert (
            tarn_json("tokenize", "-m", NAME, "--messages", "-", stdin=json.dumps(messages).encode())["ids"] == prompt
        )
        options = {"max_new_tokens": 24, "do_sample": False, "repetition_penalty": penalty}
        expected = reference.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()
        assert (turn["ids"], turn["text"]) == (expected, tokenizer.decode(expected, skip_special_tokens=True))
    assert tarn_json("run", *flags, "-p", questions[0])["ids"] == result["turns"][0]["ids"]


def chat_ids(tokenizer, *texts):
    messages = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), texts, strict=False)]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=len(texts) == 1, return_dict=False)


@pytest.mark.parametrize(
    ("labels", "scores_end"),
    [(["bug", "bug report", "Bug", "billing"], True), (["bug report", "billing", "It"], False)],
)
def test_the_shares_of_labels(tokenizer, reference, labels, scores_end):
    question = "The app crashes at once. Is this a bug, a bug report, or billing? Answer with just one of them."
    result = tarn_json("run", "-m", NAME, "-p", question, "--choices", ",".join(labels), "--kv", "f32")
    prompt = chat_ids(tokenizer, question)
    # The template puts a line break after the end of the turn.
    answered = [chat_ids(tokenizer, question, one)[: -1 if scores_end else -2] for one in labels]
    scores = [sum(logprobs_of(reference, ids)[len(prompt) - 1 :]) for ids in answered]
    assert result["prompt_ids"] == prompt
    assert list(result["choices"].values()) == pytest.approx(torch.tensor(scores).softmax(0).tolist(), rel=0.01)


def test_the_confidence_in_a_property(tokenizer, reference):
    question = 'The soup was fine. Answer in JSON: {"sentiment": "positive"} or {"sentiment": "negative"}.'
    values = ["positive", "negative"]
    schema = json.dumps({"properties": {"sentiment": {"enum": values}}, "required": ["sentiment"]})
    result = tarn_json("run", "-m", NAME, "-p", question, "-j", schema, "--temp", 0, "--kv", "f32")
    value = json.loads(result["text"])["sentiment"]
    before = tokenizer.encode(result["text"].partition(value)[0])
    with torch.no_grad():
        chances = reference(torch.tensor([result["prompt_ids"] + before])).logits[0, -1].softmax(0)
    vocabulary = tokenizer.get_vocab()
    masses = {one: sum(chances[token] for text, token in vocabulary.items() if one.startswith(text)) for one in values}
    assert result["confidence"]["sentiment"] == pytest.approx(float(masses[value] / sum(masses.values())), abs=0.005)


def test_an_answer_through_the_cuda_back_end(tokenizer, reference):
    """On the stand-in for a GPU, with its graphs."""
    flags = ("--raw", "-p", "The capital of France is the city of", "-n", 4, "--temp", 0, "--weights", "q8_0")
    result = tarn_json("run", "-m", NAME, *flags, "--allocator", "cuda-pool", program=ON_STAND_IN)
    expected = reference.generate(torch.tensor([result["prompt_ids"]]), max_new_tokens=4, do_sample=False)[0].tolist()
    assert result["prompt_ids"] + result["ids"] == expected
    assert result["text"].startswith(" Paris")
    assert result["stats"]["graphs"]["replays"] == 1


def test_a_folders_sampling_defaults(folder, tmp_path):
    for file in Path(folder).iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    (tmp_path / "generation_config.json").write_text('{"do_sample": true, "temperature": 1.9, "top_k": 9}')
    story = ("run", "-p", "Tell a story", "-n", 12, "-s", 1, "-m")
    expected = tarn_json(*story, folder, "--temp", 1.9, "--top-k", 9)["ids"]
    assert tarn_json(*story, tmp_path)["ids"] == expected != tarn_json(*story, folder)["ids"]


def test_llama_cpps_conversion_gives_the_same_bits(folder, tmp_path):
    converter = llama_cpp_source.fetch() / "convert_hf_to_gguf.py"
    converted = tmp_path / "model.gguf"
    subprocess.run([sys.executable, converter, folder, "--outtype", "bf16", "--outfile", converted], check=True)
    ids = tokenize(converted, TEXTS[-1])
    assert ids == tokenize(folder, TEXTS[-1])
    assert score(converted, ids[:300]) == score(folder, ids[:300])
