"""Sound inputs for each fuzz target to start from. A function is given the path of a file to work in."""

import dataclasses
import json
import math
import re

import synth_gguf
from batches import mixed_requests
from driver import ROOT
from scripted import write_adapter, write_model
from synth_gguf import Shape

FAMILIES = ["models/families/*.cpp", "models/families/common/keys.h"]
# The strings in these files are the words that a target's parser knows.
SOURCES = {
    "gguf": ["models/io/gguf/*.cpp", "models/checkpoint/joined_tensors.cpp", *FAMILIES],
    "safetensors": ["models/io/hf/hf_[certu]*.cpp", "models/io/adapter.cpp", *FAMILIES],
    "tokenizer": ["models/io/*/*_vocabulary.cpp", "models/io/*/*_generation_config.cpp"],
    "jinja": ["models/text/jinja/*.cpp"],
    "schema": ["models/grammar/*.cpp", "models/grammar/json/*.cpp", "models/grammar/schema/*.cpp"],
    "calls": ["models/tools/call_format.cpp", "models/tools/argument_reader.cpp", "models/grammar/schema/keywords.cpp"],
    "batch": ["app/api/**/*.cpp", "models/service/settings.cpp", "models/service/messages.cpp"],
    "http": ["app/api/**/*.cpp", "app/http/[ac]*.cpp", "app/commands/serve/router.cpp", "models/service/settings.cpp"],
    "chat": ["app/commands/chat/conversation.cpp", "models/service/settings.cpp", "models/service/messages.cpp"],
    "snapshot": ["models/runtime/cache/prompt_cache_file.cpp"],
    "markdown": ["app/terminal/markdown/*.cpp"],
    "trace": ["alloc/trace/format.h", "alloc/trace/reader.cpp"],
}
NUMBERS = ["0", "-1", "0.5", "1e308", "65536", "2147483647", "4294967296", "9223372036854775807", "null", "true", "[]"]
BETWEEN = b"\n~~~~\n"
TEXT = "<s>Hi  there's 12 é\u0301猫\n<|im_end|> ab".encode() + b"\xff"
DATA = ROOT / "tests/data"


def words(target):
    assert all(any(ROOT.glob(pattern)) for pattern in SOURCES[target]), target
    source = "".join(file.read_text() for pattern in SOURCES[target] for file in sorted(ROOT.glob(pattern)))
    return sorted({*re.findall(r'"([\w$<>|.{}%#/*+=!~-]{2,40})"', source, re.A), *NUMBERS})


def files(*parts):
    return BETWEEN.join(
        part if isinstance(part, bytes) else json.dumps(part, separators=",:").encode() for part in parts
    )


def write_sound_model(path):
    write_model(path, shape=synth_gguf.SHAPES["micro-llama"], mix="q8_0")


class Weightless(synth_gguf.Tensor):
    def chunks(self, seed):
        return []


def header(path, keys, tensors=()):
    synth_gguf.write(path, keys, [Weightless(t.name, t.dims, t.kind) for t in tensors], 1)
    return path.read_bytes()


def gguf(path):
    shapes = [shape for name, shape in synth_gguf.SHAPES.items() if name.startswith("micro")]
    shapes += [Shape(arch, 1, 64, 64, 2, 1, 32, 400, rope_factors=True) for arch in ("phi3", "qwen2", "qwen3")]
    shapes += [Shape(arch, 1, 64, 64, 2, 1, 32, 400, experts=2, experts_used=1) for arch in ("llama", "granite")]
    yarn = {"type": "yarn", "factor": 4.0, "original_context_length": 64, "attn_factor": 1.0}
    for shape in shapes:
        keys = {key: value for key, value in synth_gguf.metadata("", shape).items() if "tokenizer" not in key}
        if shape.arch == "qwen3":
            keys |= {f"qwen3.rope.scaling.{key}": value for key, value in yarn.items()}
        yield header(path, keys, synth_gguf.tensors(dataclasses.replace(shape, vocab=8), "q4_0"))
    adapter = write_adapter(path, "micro-llama", adapter__lora__alpha=8.0).read_bytes()
    yield adapter[: adapter.rindex(b".lora_b") + 39]


def safetensors_header(shapes):
    entries, end = {}, 0
    for name, shape in shapes.items():
        kind, size = ("U8", 1) if name.endswith(("_blocks", "_scales")) else ("BF16", 2)
        entries[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end := end + size * math.prod(shape)]}
    return entries


def folder(kind, settings, *layers, outside=None, norm="model.norm", layer_norms=None):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16, "vocab_size": 8}
    config = sizes | {"model_type": kind, "num_hidden_layers": len(layers), "max_position_embeddings": 64}
    shapes = {"model.embed_tokens.weight": [8, 32], f"{norm}.weight": [32]} | (outside or {})
    for number, layer in enumerate(layers):
        layer |= layer_norms or weights("{}_layernorm", "input post_attention", 32)
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    return config | {"tie_word_embeddings": True} | settings, safetensors_header(shapes)


def weights(pattern, names, *shape):
    return {pattern.format(name) + ".weight": list(shape) for name in names.split()}


def safetensors(_):
    attention = weights("self_attn.{}_proj", "q k v o", 32, 32)
    dense = weights("mlp.{}_proj", "gate up down", 32, 32)
    normed = attention | weights("self_attn.{}_norm", "q k", 16)
    gemma = normed | dense | weights("{}_feedforward_layernorm", "pre post", 32)
    scaled = {"factor": 4.0, "original_max_position_embeddings": 16}
    llama3 = {"rope_scaling": scaled | {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}}
    config, entries = folder("llama", llama3, attention | dense, outside={"lm_head.weight": [8, 32]})
    yield files(config, entries)
    yield files(config, entries, {"weight_map": {"model.norm.weight": "shard"}})
    yield files(config, len(text := files(entries)).to_bytes(8, "little") + text)

    longrope = scaled | {"type": "longrope", "short_factor": [1] * 4, "long_factor": [2] * 4}
    joined = weights("{}_proj", "self_attn.o mlp.down", 32, 32) | weights("self_attn.{}_proj", "qkv", 96, 32)
    phi = {"rope_scaling": longrope, "partial_rotary_factor": 0.5, "sliding_window": 4}
    yield files(*folder("phi3", phi, joined | weights("mlp.{}_proj", "gate_up", 64, 32)))
    yield files(*folder("gemma3_text", {"num_key_value_heads": 2, "sliding_window_pattern": 2}, gemma, gemma))
    shared = {"global_head_dim": 16, "num_kv_shared_layers": 1, "layer_types": ["full_attention"] * 2}
    yield files(*folder("gemma4_text", shared | {"final_logit_softcapping": 30}, gemma, gemma))

    routed = {"num_experts": 2, "num_experts_per_tok": 1, "rope_parameters": scaled | {"rope_type": "yarn"}}
    stacks = {"mlp.gate.weight": [2, 32], "mlp.experts.gate_up_proj": [2, 64, 32], "mlp.experts.down_proj": [2, 32, 32]}
    yield files(*folder("qwen3_moe", routed, normed | stacks))
    packed = {"mlp.router.weight": [2, 32], "self_attn.sinks": [2]}
    for name, rows in (("gate_up", 64), ("down", 32)):
        parts = {"blocks": [2, rows, 1, 16], "scales": [2, rows, 1], "bias": [2, rows]}
        packed |= {f"mlp.experts.{name}_proj_{part}": shape for part, shape in parts.items()}
    yield files(*folder("gpt_oss", routed | {"quantization_config": {"quant_method": "mxfp4"}}, attention | packed))

    net = {"num_key_heads": 1, "num_value_heads": 2, "key_head_dim": 16, "value_head_dim": 32, "conv_kernel_dim": 4}
    delta = {"A_log": [2], "dt_bias": [2], "norm.weight": [32], "conv1d.weight": [96, 1, 4]}
    delta |= weights("in_proj_{}", "qkv", 96, 32) | weights("in_proj_{}", "z", 64, 32)
    delta |= weights("in_proj_{}", "a b", 2, 32) | weights("{}_proj", "out", 32, 64)
    qwen = {f"linear_{key}": value for key, value in net.items()} | {"full_attention_interval": 2}
    recurrent = dense | {f"linear_attn.{name}": shape for name, shape in delta.items()}
    yield files(*folder("qwen3_5_text", qwen, recurrent, normed | dense | weights("self_attn.{}_proj", "q", 64, 32)))
    grouped = {key: shape for key, shape in recurrent.items() if "linear_attn" in key and "in_proj" not in key}
    grouped |= {"linear_attn.in_proj_qkvz.weight": [160, 32], "linear_attn.in_proj_ba.weight": [4, 32]}
    grouped |= stacks | weights("mlp.shared_expert.{}_proj", "gate up down", 32, 32)
    grouped["mlp.shared_expert_gate.weight"] = [1, 32]
    yield files(*folder("qwen3_next", qwen | routed | {"shared_expert_intermediate_size": 32}, grouped))

    yield files(*folder("ministral3", {"num_key_value_heads": 2}, attention | dense))
    yield files(*folder("qwen3_vl_moe_text", routed, normed | stacks | {"mlp.experts.gate_up_proj": [2, 32, 64]}))
    granite = {"layer_types": ["attention"], "num_local_experts": 0, "shared_intermediate_size": 32}
    shared_mlp = {"shared_mlp.input_linear.weight": [64, 32], "shared_mlp.output_linear.weight": [32, 32]}
    yield files(*folder("granitemoehybrid", granite | {"residual_multiplier": 0.2}, attention | shared_mlp))
    conv = {"conv.conv.weight": [32, 1, 3], "conv.in_proj.weight": [96, 32], "conv.out_proj.weight": [32, 32]}
    conv |= weights("feed_forward.{}", "w1 w2 w3", 32, 32)
    lfm2 = {"layer_types": ["conv"], "num_key_value_heads": 2, "block_ff_dim": 48, "block_multiple_of": 32}
    norms = {"norm": "model.embedding_norm", "layer_norms": weights("{}_norm", "operator ffn", 32)}
    yield files(*folder("lfm2", lfm2, conv, **norms))

    module = "base_model.model.model.layers.0.self_attn.q_proj.lora_{}"
    factors = safetensors_header(weights(module, "A", 4, 64) | weights(module, "B", 64, 4))
    yield files({"peft_type": "LORA", "lora_alpha": 8, "alpha_pattern": {"q_proj": 2}, "use_rslora": True}, factors)


def tokenizer(path):
    pieces = ["<unk>", "<s>", "<|im_end|>", "a", "b", "ab", "▁", "▁ab", "Ġ", "Ġab", "<0xFF>", "H", "i"]
    merges = ["a b", "▁ ab", "Ġ ab"]
    keys = {"tokens": pieces, "scores": [-1.0] * 13, "token_type": [2, 3, 4, *[1] * 7, 6, 1, 1], "merges": merges}
    for model, pre in (("llama", ""), ("gemma4", ""), ("gpt2", "qwen2"), ("gpt2", "smollm"), ("gpt2", "tekken")):
        own = keys | {"model": model, "pre": pre, "bos_token_id": 1, "eos_token_id": 2, "suppress_tokens": [0]}
        named = {f"tokenizer.ggml.{key}": value for key, value in own.items()}
        yield files(TEXT, header(path, named | {"general.sampling.temp": 0.5, "tokenizer.chat_template": "a"}))

    document = {
        "model": {"vocab": {piece: id for id, piece in enumerate(pieces)}, "merges": merges, "unk_token": "<unk>"},
        "added_tokens": [{"id": 2, "content": "<|im_end|>", "special": True, "lstrip": True, "rstrip": True}],
        "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]},
    }
    settings = {"eos_token": {"content": "b"}, "eos_token_id": [2], "top_k": 4, "suppress_tokens": [1]}
    settings["chat_template"] = [{"name": "default", "template": "a"}]
    steps = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False}]
    for normalizer, splitter in (
        ({"type": "NFC"}, {"type": "Sequence", "pretokenizers": steps}),
        ({"type": "Prepend", "prepend": "▁"}, {"type": "Metaspace", "replacement": "▁", "split": False}),
    ):
        yield files(TEXT, document | {"normalizer": normalizer, "pre_tokenizer": splitter}, settings)


def jinja(_):
    yield synth_gguf.CHATML.encode()
    yield from rb"""
{%- macro f(a, b=2) -%} {{ a ~ b }}{{ caller() if caller }} {%- endmacro %}{% call f(1) %}x{% endcall %}{# c #}
{% set ns = namespace(n=0) %}{% for m in messages if m.role != 'x' %}{% set ns.n = ns.n + loop.index %}{% endfor %}
{% for k, v in messages[2].items() recursive %}{{ loop(v) if v is mapping }}{% break %}{% endfor %}
{{ messages | selectattr('role', 'in', ['user']) | map(attribute='content') | list | tojson(indent=2) }}
{{ messages[1].content.split('<s>')[-1].strip().title().replace('a', 'b', 1)[::-2].center(9) | indent(2) }}
{{ '%-5.2f %s %03d' % (1.5, none, 7) }}{{ '{:>+8,.2f}{a!r}'.format(1e4, a='\u00e9') }}{{ strftime_now('%d %b') }}
{{ 7 // 2 ** 3 % 5 - -1.5 * 2 / 4 }}{{ range(1, 9, 2) | sort(reverse=true) | batch(2) | join(', ') | int }}
{% set a, b = 1, {'k': [2, (3,)]} %}{% with c = b | dictsort %}{{ c | first | string | truncate(5) }}{% endwith %}
{% filter upper %}{% raw %}{{{% endraw %}{% endfilter %}{% set t %}{{ bos_token }}{% endset %}{{ t | round(1) }}
{{ x | default('d') if not x is defined and 1 <= 2 or y else raise_exception('no') }}{{ [1, 1] | unique | sum }}
""".strip().splitlines()


SCHEMAS = [
    {},
    {"properties": {"a": {"$ref": "#"}, "b": {"enum": [1, "x", {"k": []}]}}, "required": ["b"], "maxProperties": 2},
    {"type": "array", "prefixItems": [{"const": 1}], "items": {"type": ["string", "null"]}, "minItems": 1},
    {"items": {"enum": [1, 2, 3]}, "uniqueItems": True, "maxItems": 2},
    {"anyOf": [{"type": "integer", "minimum": -17, "maximum": 950, "multipleOf": 7}, {"exclusiveMaximum": 0.25}]},
    {"oneOf": [{"$ref": "#/$defs/a"}, {"type": "string", "format": "date-time"}], "$defs": {"a": {"type": "null"}}},
    {"allOf": [{"pattern": r"^(?:[^a-fé\d]|\x41{2,5}|\w+)?.$"}, {"type": "string"}]},
    {"items": {"pattern": r"^(?!\s*$)(?=.*\d)\b.+(?<!a)", "format": "email", "maxLength": 9}, "uniqueItems": True},
    {"items": {"type": "number", "multipleOf": 0.05, "maximum": 300}, "uniqueItems": True},
    {"patternProperties": {"^a+$": {"minLength": 2, "maxLength": 4}}, "minProperties": 1},
]


def schema(_):
    return map(files, SCHEMAS)


def calls(_):
    """An answer for each of call_formats(), in their order."""
    properties = {"a": {"type": "string", "maxLength": 40}, "b": {"type": ["array", "null"]}, "c": {"not": {}}}
    arguments = r'{"a": "é\n\ud83d\ude00", "b": [1.5, {"k": true}], "c": null}'
    call = f'{{"name": "f", "arguments": {arguments}}}'
    parameters = "<parameter=a>\né <\n</parameter>\n<parameter=b>\n[1]\n</parameter>\n<parameter=c>\nTrue\n</parameter>"
    answers = [
        f"to=functions.f<|channel|>commentary json<|message|>{arguments}",
        f"<tool_call>\n<function=f>\n{parameters}\n</function>\n</tool_call>\n" * 2,
        f"Text <tool_call>\n{call}\n</tool_call>\n<tool_call>{call}</tool_call>",
        call.replace("arguments", "parameters"),
        f"[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{arguments}[TOOL_CALLS]f[ARGS]{{}}",
        f'[TOOL_CALLS][{call[:-1]}, "id": "abcdefghi"}}, {call}]',
        '<|tool_call>call:f{a:<|"|>é"\\<|"|>,b:[1,{k:None}]}<tool_call|>' * 2,
        r"""<|tool_call_start|>[f(a='\'\x41"', b=[True, {'k': "\t"}]), f()]<|tool_call_end|>""",
        f"<|tool_call|>[{call}, {call}]",
        f"<tool_call>[{call}, {call}]</tool_call>",
    ]
    for number, answer in enumerate(answers):
        yield files(b"#" * number, {"properties": properties}, answer.encode())
        yield files(b"#" * number, {"additionalProperties": SCHEMAS[number % len(SCHEMAS)]}, answer.encode())


def batch(_):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}]}
    parts = {"role": "developer", "content": [{"type": "text", "text": "a"}]}
    requests = [
        *mixed_requests(5),
        {"url": "/v1/completions", "body": {"prompt": [1, 2], "logprobs": 1, "logit_bias": {"4": -5}}},
        {"messages": [parts, call], "chat_template_kwargs": {"a": 1}, "date": "2025-01-31", "think": "on"},
    ]
    yield from map(files, requests)
    yield files([{"prompt": "a"}, {"custom_id": 7, "prompt": "b"}], (DATA / "batch-v1.jsonl").read_bytes())
    line = {"id": "batch_req_tarn2_2025-01-01_1_2_3_16_99_4_00ff", "table": {"reads": ["a"]}, "error": None}
    yield files(b'Title\nA;"b,c"\r\n1;"x\n""y"""\n\n2;5" z', json.dumps(line).encode() + b"\nc")
    yield '{"prompt": "é"}\r\n\r\n{"prompt": "b"}'.encode("utf-16")
    yield b"one prompt\nanother prompt"


def http(_):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    user, tool = {"role": "user", "content": "a"}, {"name": "f", "parameters": schema}
    call = {"id": "1", "name": "f", "arguments": "{}"}
    chat_turns = [{"role": "assistant", "tool_calls": [{"id": "1", "function": call}]}]
    chat_turns.append({"role": "tool", "tool_call_id": "1", "content": "b"})
    items = [call | {"type": "function_call", "call_id": "1"}]
    items.append({"type": "function_call_output", "call_id": "1", "output": "b"})
    blocks = [{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]}]
    blocks.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "b"}]})
    anthropic = {"system": "s", "messages": [user, *blocks], "tools": [{"name": "f", "input_schema": schema}]}
    bodies = {
        "/v1/chat/completions": {"messages": [user, *chat_turns], "tools": [{"type": "function", "function": tool}]},
        "/v1/completions": {"prompt": ["a", "b"], "echo": True, "logprobs": 1, "n": 2, "stop": ["c"]},
        "/v1/responses": {"input": [user, *items], "tools": [tool | {"type": "function"}], "tool_choice": "required"},
        "/v1/messages": anthropic | {"max_tokens": 3, "tool_choice": {"type": "any"}},
        "/v1/messages/count_tokens": anthropic,
        "/tokenize": {"content": "a b", "with_pieces": True},
        "/detokenize": {"tokens": [1, 2]},
    }
    for path, body in bodies.items():
        for extra in ({}, {"stream": True}):
            yield files(f"POST {path} HTTP/1.1".encode(), body | extra)
    yield b"GET /v1/models/a%2Fb?c HTTP/1.1\r\nHost: [::1]:80\r\n\r\nHEAD /metrics HTTP/1.0\r\n\r\n"
    yield b"OPTIONS /health HTTP/1.1\r\nOrigin: http://localhost\r\nAccess-Control-Request-Headers: a\r\n\r\n"
    yield b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"


def chat(_):
    yield (DATA / "chat-v1.json").read_bytes()
    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "é"}]}]
    yield json.dumps(messages).encode("utf-16")
    settings = {"stop": ["a"], "json_schema": SCHEMAS[1], "date": "2025-01-31", "top_k": 1}
    yield files({"messages": messages, "settings": settings, "dropped_turns": 1, "adapters": []})


def snapshot(_):
    return [bytes([model, *edit]) for model in range(3) for edit in ((), (0, 0, 99, 0, 1), (1, 0, 99, 0, 255, 0, 0))]


def markdown(_):
    yield "# A\n\n**b** *c* `d` ~~e~~ [f](g) 漢字、👩‍🔬\n\n1. h\n   - i\n> j\n\n---\n    k".encode()
    yield b"- ```sh\n  a\tb\n  ```\n| a | b |\n|:-:|--:|\n| c<br>d | `e` \\| |\n\x1b[2J"


def trace(_):
    yield (DATA / "trace-v1.csv").read_bytes()
