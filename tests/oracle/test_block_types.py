import subprocess

import gguf
import numpy as np
import pytest
import synth_gguf
from driver import BUILD

ROWS = 339  # no whole number of panels, and enough to meet every entry of the largest codebook


@pytest.mark.parametrize("kind", synth_gguf.TYPES)
def test_random_bits_decode_as_the_gguf_package_decodes_them(tmp_path, kind):
    layout = synth_gguf.TYPES[kind]
    code = gguf.GGMLQuantizationType(layout.code)
    data = np.random.default_rng(1).integers(0, 256, (ROWS, 768 // layout.weights * layout.size), dtype=np.uint8)
    if kind == "mxfp4":
        data[:, :: layout.size] = data[:, :: layout.size].clip(1, 250)  # scales from 2^-126 to 2^123
    writer = gguf.GGUFWriter(tmp_path / "one.gguf", "llama")
    writer.add_tensor("t", data, raw_dtype=code)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    dump = subprocess.run([BUILD / "tarn_dump_tensor", tmp_path / "one.gguf", "t"], capture_output=True, check=True)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(data, code)
    finite = np.isfinite(expected)
    assert finite.mean() > 0.85
    for decoded in np.frombuffer(dump.stdout, np.float32).reshape(2, ROWS, 768):
        assert np.array_equal(decoded[finite], expected[finite])
        assert not np.isfinite(decoded[~finite]).any()
