"""Tiny models that say what a test needs them to."""

import math
import struct
from dataclasses import replace

import synth_gguf
from synth_gguf import Exact

SHAPE = synth_gguf.Shape("llama", 1, 64, 64, 2, 1, 32, 500, tied=False)
END = 4
THOUGHTS = ["One", " caf", 0xC3, 0xA9, " two", " three"]
# The tokens that open and close each family's reasoning.
FORMS = {
    "think": (["<think>"], ["</think>"]),
    "mistral": (["[THINK]"], ["[/THINK]"]),
    "gemma4": (["<|channel>", "thought\n"], ["<channel|>"]),
    "harmony": (
        ["<|channel|>", "analysis<|message|>"],
        ["<|end|>", "<|start|>", "assistant<|channel|>final", "<|message|>"],
    ),
}


def write_model(path, script=None, shape=SHAPE, mix="f32", seed=1, replies=None, **keys):
    """Keys are given with __ for a dot, and None removes one. With a script, a list of distinct texts or byte values,
    the model answers anything with those tokens and then ends its turn. `replies` has other scripts, by the character
    that a prompt ends with."""
    metadata = synth_gguf.metadata("scripted", shape) | {key.replace("__", "."): value for key, value in keys.items()}
    tensors = list(synth_gguf.tensors(shape, mix))
    if script is not None:
        successors = successors_in({None: script} | (replies or {}), metadata["tokenizer.ggml.tokens"], shape)
        tensors = [next_token_table(tensor, successors, shape) for tensor in tensors]
    synth_gguf.write(path, {key: value for key, value in metadata.items() if value is not None}, tensors, seed)
    return path


def write_thinker(path, form="think", ending=".", thoughts=THOUGHTS, answer=("42",)):
    """Its tags are control tokens. Whatever comes before, the last of them leads to the answer."""
    opening, closing = FORMS[form]
    script = [*opening, *thoughts, *closing, *answer]
    kinds = synth_gguf.vocabulary(SHAPE.vocab)["tokenizer.ggml.token_type"]
    kinds[-len(script) :] = [3 if str(piece)[0] in "<[" else 1 for piece in script]
    template = "{# " + closing[0] + " #}{{ messages[0].content }}" + ending
    return write_model(path, script, tokenizer__ggml__token_type=kinds, tokenizer__chat_template=template)


def write_adapter(path, shape="tiny-llama", seed=1, has_diverged=False, **keys):
    """A LoRA of rank 4 for each plain matrix in the layers of a synthetic model. One that has diverged holds NaNs."""
    sizes = synth_gguf.SHAPES[shape]
    factors = list(synth_gguf.lora_factors(sizes))
    if has_diverged:
        factors[1::2] = [
            Exact(b.name, b.dims, data=struct.pack("<f", math.nan) * math.prod(b.dims)) for b in factors[1::2]
        ]
    metadata = synth_gguf.lora_metadata(sizes)
    synth_gguf.write(path, metadata | {key.replace("__", "."): value for key, value in keys.items()}, factors, seed)
    return path


def successors_in(scripts, tokens, shape):
    """The token that follows each token, and under None any other. The scripts' texts replace the last of `tokens`."""
    places = iter(range(shape.vocab - sum(map(len, scripts.values())), shape.vocab))
    successors = {}
    for cue, script in scripts.items():
        ids = []
        for piece, place in zip(script, places, strict=False):
            if isinstance(piece, str):
                tokens[place] = piece.replace(" ", "▁")
            ids.append(place if isinstance(piece, str) else 6 + piece)
        successors.update(zip([cue and tokens.index(cue), *ids], [*ids, END], strict=True))
    return successors


def next_token_table(tensor, successors, shape):
    """The layers add nothing, so a token's embedding picks its successor's row of the output matrix."""
    values = [0.0] * (tensor.size() // 4)
    columns = {token: column for column, token in enumerate(successors)}
    if tensor.name == "token_embd.weight":
        for token in range(shape.vocab):
            values[token * shape.width + columns.get(token, columns[None])] = 1
    elif tensor.name == "output.weight":
        for token, successor in successors.items():
            values[successor * shape.width + columns[token]] = 20
    elif "norm" in tensor.name:
        return replace(tensor, between=(1.0, 1.0))
    return Exact(tensor.name, tensor.dims, data=struct.pack(f"<{len(values)}f", *values))
