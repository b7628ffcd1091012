"""Every operation that is divided among threads. `.ci/full threads` runs these under ThreadSanitizer too."""

import pytest
import synth_gguf
from batches import batch, mixed_requests
from driver import resident_bytes, score, tarn_json
from scripted import write_adapter


@pytest.mark.parametrize("shape", [name for name in synth_gguf.SHAPES if name.startswith("micro")])
def test_a_batch_of_each_family(synth, shape):
    requests = list(mixed_requests(3, longest=6))
    assert batch(synth(shape), requests, "-t", 4, "-ub", 40) == batch(synth(shape), requests, "-t", 1, "-ub", 40)


def test_a_context_of_several_chunks_with_an_adapter_and_weights_in_the_file(synth, tmp_path):
    in_file = ("--resident-weights", 0)
    assert resident_bytes(synth("micro-llama"), *in_file) < 4096  # its vectors; the matrices are 77 KiB
    flags = ("--lora", write_adapter(tmp_path / "lora.gguf", "micro-llama"), *in_file, "-ub", 3)
    one, four = (score(synth("micro-llama"), [i % 500 for i in range(600)], *flags, "-t", t) for t in (1, 4))
    assert one == four


def test_converting(synth, tmp_path):
    for threads in (1, 4):
        job = ("-m", synth("micro-llama", "f32"), "--weights", "q4_0", "-o", tmp_path / str(threads))
        tarn_json("convert", *job, "-t", threads)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()
