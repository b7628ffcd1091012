"""ab's percentiles and intervals, against numpy and scipy on the samples that it reports."""

import numpy as np
import pytest
from driver import tarn_json
from scipy.stats import mstats, trim_mean

PERCENTS = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


def estimate(values, confidence):
    logs = np.log(values)
    interval = mstats.trimmed_mean_ci(logs, limits=(0.2, 0.2), alpha=1 - confidence)
    return np.exp(trim_mean(logs, 0.2)), list(np.exp(interval))


def percentiles(arm, key, percent):
    return np.array([np.percentile(sample[key], percent) for sample in arm["samples"]])


def metrics(arm):
    return {
        "time": np.array(arm["seconds"]),
        "token_p99": percentiles(arm, "token_s", 99),
        "first_token_p99": percentiles(arm, "first_token_s", 99),
        "idle_rss": np.array([sample["idle_rss_bytes"] for sample in arm["samples"]]),
    }


@pytest.mark.parametrize("rounds", [7, 10])
def test_percentiles_and_intervals(model, rounds):
    result = tarn_json("ab", "-m", model, "--workload", "batch", "-r", rounds, "--allocator", "malloc,arena,bfc")
    assert result["confidence"] == pytest.approx(1 - 0.05 / (2 * 4))
    baseline, *others = result["arms"]
    for arm in result["arms"]:
        for key in ("token_s", "first_token_s"):
            for name, percent in PERCENTS.items():
                value, interval = estimate(percentiles(arm, key, percent), 0.95)
                assert arm[key][name] == pytest.approx(value, rel=1e-9)
                assert arm[f"{key}_intervals"][name] == pytest.approx(interval, rel=1e-7)
    for arm in others:
        for name, values in metrics(arm).items():
            reported = arm if name == "time" else arm["comparisons"][name]
            value, interval = estimate(values / metrics(baseline)[name], result["confidence"])
            assert reported["ratio"] == pytest.approx(value, rel=1e-9)
            assert reported["ratio_interval"] == pytest.approx(interval, rel=1e-7)
