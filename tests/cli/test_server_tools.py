"""compare_servers.py and soak_server.py: their rules on given figures, and their clients on a tiny model."""

import pytest
import servers
import soak_server
from compare_servers import Answer, Gaps, complete, prompt_of, under_load
from driver import TARN
from soak_server import Sample, verdicts


@pytest.fixture(scope="module")
def server(synth):
    model = synth("micro-gemma4", "q4_0")
    with servers.serving(TARN, "serve", "-m", model, "-t", 1, "-c", soak_server.CONTEXT) as running:
        yield running


def test_gaps_count_from_the_other_request_to_its_first_token():
    stream = Answer(0, [1, 2, 3, 4, 11, 14, 17, 117])
    assert Gaps.of(stream, Answer(4.5, [16])) == Gaps(usual=1, p99=7, first_token=11.5)


def test_the_clients_of_the_benchmark_share_no_prefix(server):
    assert under_load(server, clients=2, requests=2, prompt=20, tokens=3).tokens_per_second > 0
    assert complete(server, prompt_of(3, 20), 1).cached_tokens == 19
    assert complete(server, prompt_of(4, 20), 1).cached_tokens == 0


@pytest.mark.parametrize(
    ("rss", "kv_bytes", "holds"),
    [
        ([50, 100, 101, 99], [5, 10, 10, 10], True),
        ([50, 100, 103, 100], [5, 10, 10, 10], False),
        ([50, 120, 121, 121], [5, 10, 10, 10], False),  # beyond the limit
        ([100, 100, 100, 100], [5, 6, 7, 10], False),
        ([100, 100, 100, 100], [9, 9, 9, 9], False),  # it never fills
        ([97, 100, 101, 100], [9.95, 10, 10, 10], True),  # at first it is still growing
    ],
)
def test_a_soak_holds_if_rss_is_level_from_when_the_cache_is_full(rss, kv_bytes, holds):
    samples = [Sample(i + 1, rss[i], max(rss[: i + 1]), kv_bytes[i], 10, 1) for i in range(4)]
    assert all(verdict for _, verdict in verdicts(samples, limit=120)) == holds


@pytest.mark.slow
def test_each_kind_of_request_in_a_soak_gets_its_status(server):
    client = soak_server.Client(server, seed=1)
    client.send(40)
    assert len(client.counts) == len(soak_server.WEIGHTS)
