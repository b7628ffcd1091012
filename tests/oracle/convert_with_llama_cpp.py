"""convert_with_llama_cpp.py SOURCE_TREE FOLDER... runs llama.cpp's converter on folders that have no tokenizer.

It writes FOLDER/llama_cpp.gguf, and for a folder whose name ends in "-fused", fuses what the converter can. This is a
program of its own because the converter brings another version of the gguf package, and takes seconds to import.
"""

import sys
from pathlib import Path

sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]

import gguf  # noqa: E402
from conversion import ModelBase, ModelType, TextModel, get_model_architecture, get_model_class  # noqa: E402

for folder in map(Path, sys.argv[2:]):
    writer = get_model_class(get_model_architecture(ModelBase.load_hparams(folder, False), ModelType.TEXT))
    for kind in (writer, *(inner for inner in vars(writer).values() if isinstance(inner, type))):
        kind.set_vocab = TextModel._set_vocab_none
    writer.no_mtp = True  # transformers saves no such layer
    fused = folder.name.endswith("-fused")
    writer(
        folder, gguf.LlamaFileType.ALL_F32, folder / "llama_cpp.gguf", fuse_qkv=fused, fuse_gate_up_exps=fused
    ).write()
