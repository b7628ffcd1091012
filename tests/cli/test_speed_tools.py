"""The rules of tools/compare_speed.py, on contestants whose speeds are given."""

import contestants
import pytest
from contest import play
from roofline import limits_of
from speed_tables import Comparison


class Scripted(contestants.Contestant):
    def __init__(self, name, speeds_by_setting, turns):
        self.name, self.script, self.turns = name, speeds_by_setting, turns

    def settings(self, test):
        return [(setting,) for setting in self.script]

    def speeds(self, model, test, setting):
        self.turns.append(setting[0])
        return dict(zip(("prefill", "decode"), self.script[setting[0]], strict=True))


def test_rounds_alternate_and_a_peer_keeps_its_fastest_setting_for_each_row(tmp_path):
    (model := tmp_path / "model.gguf").touch()
    turns = []
    peer = Scripted("peer", {"a": (100, 5), "b": (50, 10), "close": (95, 9), "slow": (70, 7)}, turns)
    results = play(model, contestants.Test("both"), [Scripted("tarn", {"t": (300, 20)}, turns), peer], rounds=3)
    assert turns == ["t", "a", "b", "close", "slow", "close", "b", "a", "t", "t", "a", "b"]
    assert results == {
        "prefill": {"tarn": [300] * 3, "peer": [100] * 3},
        "decode": {"tarn": [20] * 3, "peer": [10] * 3},
    }


@pytest.mark.parametrize(
    ("target", "is_cost", "verdict"),
    [(2, False, "yes"), (2.1, False, "no"), (2, True, "yes"), (1.9, True, "no"), (None, False, "")],
)
def test_a_target_is_judged_by_the_median(target, is_cost, verdict):
    cells = Comparison("model", "test", "peer", [9, 2, 1], target, is_cost=is_cost).text().split(" | ")
    assert (cells[3], cells[5]) == ("2.00 (1.00 to 9.00)", verdict)


def test_a_step_is_limited_by_the_larger_of_reading_and_multiplying():
    info = dict.fromkeys(("heads", "kv_heads", "head_size", "width", "ffn_width", "layers"), 1)
    info |= {"parameters": 1e9, "memory": {"weights_bytes": 0.5e9, "kv_bytes": 0}}
    test = contestants.Test("decode", generation=1, sequences=(1, 4, 8))
    limits = limits_of({"read_gb_per_s": 10, "int8_gmac_per_s": 100}, info, test)
    assert [n / limits[test.decode_row(n)] for n in test.sequences] == pytest.approx([0.05, 0.05, 0.08])
