import os
import random
import signal
import subprocess

import pytest
from driver import ROOT, TARN, error_of, mean_difference, score, tarn, tarn_json

IDS = random.Random(1).choices(range(500), k=70)


def convert(source, output, mix="q4_k_m", *flags):
    return tarn("convert", "-m", source, "--weights", mix, "-o", output, *flags)


@pytest.mark.parametrize("mix", ["f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"])
@pytest.mark.slow
def test_a_converted_file_is_what_weights_gives_at_load(synth, tmp_path, mix):
    source, output = synth("tiny-qwen3", "f32"), tmp_path / "out.gguf"
    report = tarn_json("convert", "-m", source, "--weights", mix, "-o", output, "-t", 3)
    assert (report["weights"], report["bytes"]) == (mix, output.stat().st_size)
    assert score(output, IDS) == score(source, IDS, "--weights", mix, "-t", 1, "--isa", "scalar")


def test_the_tokenizer_and_the_template_come_along(synth, tmp_path):
    source = synth("tiny-llama3", "f16")
    assert convert(source, tmp_path / "out.gguf", "f16").returncode == 0
    job = ("-p", "é 12 <|im_end|>", "-n", 12, "-s", 1)
    before, after = (tarn_json("run", "-m", path, *job) for path in (source, tmp_path / "out.gguf"))
    assert before | {"stats": None} == after | {"stats": None}


def test_a_file_from_the_first_release_opens(synth):
    stored = score(ROOT / "tests/data/converted-v1.gguf", IDS)["logprobs"]
    assert mean_difference(stored, score(synth("micro-llama", "f32"), IDS)["logprobs"]) < 0.15


def test_nothing_is_lost(synth, tmp_path):
    source, output = synth("micro-llama", "f32"), tmp_path / "out.gguf"
    output.write_text("mine")
    assert "--overwrite" in error_of(convert(source, output))
    assert "the model itself" in error_of(convert(source, source, "q8_0", "--overwrite"))
    assert "quantized already" in error_of(convert(synth(), output, "q8_0", "--overwrite"))
    assert "cannot write" in error_of(convert(source, tmp_path / "no folder" / "out.gguf"))
    assert "q4_k_m" in error_of(convert(source, output, "q2_k"), 2)
    small_disk = f"ulimit -f 8; exec '{TARN}' convert -m '{source}' --weights f16 -o '{output}' --overwrite"
    assert "cannot write" in error_of(subprocess.run(["sh", "-c", small_disk], capture_output=True))
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "mine")
    assert convert(source, output, "f16", "--overwrite").returncode == 0
    assert output.read_bytes().startswith(b"GGUF")


def test_a_signal_ends_it_as_interrupted(synth, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [TARN, "convert", "-m", synth("tiny-llama", "f32"), "--weights", "f16", "-o", tmp_path / "pipe"]
    with subprocess.Popen(command) as process, open(tmp_path / "pipe", "rb") as pipe:
        assert pipe.read(4) == b"GGUF"
        process.send_signal(signal.SIGTERM)
        pipe.read()
    assert process.returncode == 130
