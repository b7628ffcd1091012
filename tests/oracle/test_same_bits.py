"""The families that tools/synth_gguf.py does not write: nothing but the model may change their results."""

import pytest
from batches import batch, choices_by_id, mixed_requests
from driver import ON_STAND_IN, commas, mean_difference, score, tarn_json
from reference import logprobs_of
from test_convert_output import add_tokenizer
from test_folders import IDS, save

NAMES = ["ministral3", "mixtral", "qwen3-vl-moe", "qwen3-next", "granite4-moe-nope", "lfm2", "lfm2-moe"]


@pytest.fixture(scope="module", params=NAMES)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    expected = logprobs_of(save(folder, request.param), IDS)
    add_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text(
        '{"chat_template": "{{ messages | map(attribute=\'content\') | join }}"}'
    )
    return folder, expected


def test_threads_chunks_allocators_and_instruction_sets(saved):
    job = (saved[0], IDS, "--weights", "q8_0", "-c", 200)
    expected = score(*job, "-t", 1)["logprobs"]
    for flags in [("-t", 3, "-ub", 1), ("-ub", 7, "--allocator", "malloc")]:
        assert score(*job, *flags)["logprobs"] == expected
    for isa in tarn_json("info")["isas"]:
        assert score(*job, "--isa", isa)["logprobs"] == expected


def test_batching_the_prefix_cache_and_drafts(saved):
    requests = list(mixed_requests(4, longest=20))
    alone = batch(saved[0], requests, "-np", 1, "--no-prefix-cache", "--draft", "off")
    assert choices_by_id(batch(saved[0], requests, "-np", 3, "-ub", 40)) == choices_by_id(alone)
    job = ("run", "-m", saved[0], "--raw", "-p", "abc" * 4, "-n", 24, "--ignore-eos", "--temp", 0)
    assert tarn_json(*job, "--draft", "lookup")["ids"] == tarn_json(*job, "--draft", "off")["ids"]


def test_the_cuda_back_end(saved):
    folder, expected = saved
    job = ("score", "-m", folder, "--ids", commas(IDS[:41]), "--kv", "f32", "-ub", 13, "--device", "cuda")
    assert mean_difference(tarn_json(*job, program=ON_STAND_IN)["logprobs"], expected[:40]) < 0.002
