"""Keys with a few large, steady channels, as Qwen's have."""

import dataclasses
import random
import struct

import pytest
import synth_gguf
from driver import ON_STAND_IN, TARN, commas, tarn_json

IDS = random.Random(2).choices(range(1000), k=100)


@dataclasses.dataclass
class Changed:
    """A vector whose values go through change(channel, value)."""

    vector: synth_gguf.Tensor
    change: object

    def __getattr__(self, name):
        return getattr(self.vector, name)

    def chunks(self, seed):
        values = [value for (value,) in struct.iter_unpack("<f", b"".join(self.vector.chunks(seed)))]
        yield struct.pack(f"<{len(values)}f", *(self.change(i, value) for i, value in enumerate(values)))


# Neither changes what the model predicts, or hardly: the channels that get a bias turn very slowly.
OUTLIERS = {
    "tiny-qwen2": {"attn_k.bias": lambda i, value: value + (100 if i % 32 == 31 else 0)},
    "tiny-qwen3": {
        "attn_k_norm.weight": lambda i, value: value * (32 if i % 64 in (5, 50) else 1),
        "attn_q_norm.weight": lambda i, value: value / (32 if i % 64 in (5, 50) else 1),
    },
}


def write_with_outliers(path, name):
    shape, changes = synth_gguf.SHAPES[name], OUTLIERS[name]
    parts = list(synth_gguf.tensors(shape, "q8_0"))
    parts = [
        Changed(part, changes[kind]) if (kind := part.name.split(".", 2)[-1]) in changes else part for part in parts
    ]
    synth_gguf.write(path, synth_gguf.metadata(name, shape), parts, 1)
    return path


@pytest.mark.parametrize(
    ("program", "device"),
    [pytest.param(TARN, "cpu", id="cpu"), pytest.param(ON_STAND_IN, "cuda", id="cuda", marks=pytest.mark.cuda)],
)
@pytest.mark.parametrize("name", OUTLIERS)
def test_four_bit_keys_lose_no_more_with_outliers(synth, tmp_path, name, program, device):
    def loss(model):
        flags = ("-ctk", "q4", "-ctv", "f32", "--against-kv", "f32", "--device", device, "--graphs", "off")
        return tarn_json("score", "-m", model, "--ids", commas(IDS), *flags, program=program)["mean_kl"]

    assert loss(write_with_outliers(tmp_path / "model.gguf", name)) < 2 * loss(synth(name, "q8_0")) < 0.2
