"""Granite's real weights, from its folder and as llama.cpp converts it, against transformers in float32."""

import subprocess
import sys

import llama_cpp_source
import pytest
import torch
import transformers
from driver import mean_difference, score, tarn_json, tokenize
from reference import logprobs_of
from texts import TEXTS
from tokenizers import pre_tokenizers

pytestmark = pytest.mark.exhaustive

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.mark.usefixtures("real_model")
@pytest.mark.parametrize("name", ["ibm-granite/granite-4.0-350m", "ibm-granite/granite-3.1-1b-a400m-instruct"])
def test_tokens_logprobs_and_an_answer(name, outside_data, tmp_path):
    folder = tarn_json("info", "-m", name)["path"]
    converter, converted = llama_cpp_source.fetch() / "convert_hf_to_gguf.py", tmp_path / "model.gguf"
    subprocess.run([sys.executable, converter, folder, "--outtype", "bf16", "--outfile", converted], check=True)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    ids = tokenizer.encode((outside_data / "frankenstein.txt").read_text())[:256]
    logprobs = logprobs_of(reference, ids)
    prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=False)
    answer = reference.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0].tolist()
    for model in (folder, converted):
        if model == converted and "3.1" in name:
            # The converter names the pre-tokenizer "refact", which splits off digits first. The folder's does not.
            steps = [pre_tokenizers.Digits(individual_digits=True), tokenizer.backend_tokenizer.pre_tokenizer]
            tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        assert [tokenize(model, text) for text in TEXTS] == [tokenizer.encode(text) for text in TEXTS]
        assert mean_difference(score(model, ids, "--kv", "f32")["logprobs"], logprobs) < 0.002
        result = tarn_json("run", "-m", model, "-p", MESSAGES[0]["content"], "-n", 12, "--temp", 0, "--kv", "f32")
        assert result["prompt_ids"] + result["ids"] == answer
        assert "Paris" in result["text"]
