import io
import itertools
import json
import random

import pytest
import sentencepiece
import synth_gguf
from driver import commas, error_of, tarn, tarn_json, tokenize
from texts import TEXTS, random_texts
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
ENDING = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERNS = {
    "llama-bpe": CONTRACTIONS + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES,
    "lfm2": r"'(?i:[sdmt]|ll|ve|re)|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s",
    "qwen2": CONTRACTIONS + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES,
    "qwen35": CONTRACTIONS.replace(r"\p{L}+", r"[\p{L}\p{M}]+") + r"\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + SPACES,
    "tekken": f"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES,
    "gpt-4o": f"{LEAD}{UPPER}*{LOWER}+{ENDING}|{LEAD}{UPPER}+{LOWER}*{ENDING}|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*"
    + SPACES,
}
CORPUS = random_texts(60)


def long_texts():
    """Each spans several of the windows in which tarn merges, and all but the first are one word."""
    rng, text = random.Random(2), "".join(random_texts(70))
    letters = [c for c in text if c.isalpha()]
    runs = "".join(rng.choice("aeé你") * rng.randrange(1, 9000) for _ in range(16))
    return [text, "".join(letters * 2), runs, " " * 70_001, "e\u0301" * 30_000]


def train_byte_bpe(name):
    """Trained across word boundaries, so that a boundary in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=name in ("llama-bpe", "lfm2", "tekken")))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=2500, initial_alphabet=alphabet, special_tokens=["<|end|>"], max_token_length=9
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name not in PATTERNS)]
    if name in PATTERNS:
        how = ("removed", True) if name == "gpt-4o" else ("isolated", False)
        steps.insert(0, pre_tokenizers.Split(Regex(PATTERNS[name]), *how))
    if name == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    if name.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def gguf_keys(tokenizer, name):
    model = json.loads(tokenizer.to_str())["model"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": name,
        "tokenizer.ggml.tokens": sorted(model["vocab"], key=model["vocab"].get),
        "tokenizer.ggml.merges": [" ".join(pair) for pair in model["merges"]],
    }


@pytest.mark.parametrize("name", ["gpt-2", "smollm", *PATTERNS])
def test_byte_level_bpe_in_both_formats(tmp_path, name):
    tokenizer = train_byte_bpe(name)
    synth_gguf.write(tmp_path / "vocab.gguf", gguf_keys(tokenizer, name), [], 1)
    for path in (save(tokenizer, tmp_path), tmp_path / "vocab.gguf"):
        for text in TEXTS:
            assert tokenize(path, text, "--no-bos") == tokenizer.encode(text).ids, text


@pytest.mark.parametrize(
    "name",
    [name if name in ("qwen35", "gpt-4o") else pytest.param(name, marks=pytest.mark.exhaustive) for name in PATTERNS],
)
def test_long_runs_take_near_linear_time(tmp_path, name):
    """This takes about a second; quadratic work would not end within the timeout."""
    folder = save(train_byte_bpe(name), tmp_path)
    for unit in ("a", "A", " ", "\n", " \n", "/", "你", "\u0301\u0323", "Aʰ"):
        text = unit * (2**20 // len(unit.encode()))
        pieces = tarn_json("tokenize", "-m", folder, stdin=text.encode(), timeout=45)["pieces"]
        assert "".join(pieces) == text if text.isascii() else len(pieces) > 2**20 / 10


@pytest.mark.parametrize("name", ["gpt-2", "llama-bpe", "qwen35"])
def test_long_texts_with_byte_level_bpe(tmp_path, name):
    tokenizer = train_byte_bpe(name)
    for text in long_texts():
        assert tokenize(save(tokenizer, tmp_path), text, "--no-bos") == tokenizer.encode(text).ids


@pytest.mark.parametrize("size", [15_000, 15_001])
def test_a_text_whose_first_token_depends_on_its_last_character(tmp_path, size):
    """Each pair merges before the one on its left, so no window can be joined to the next by guessing."""
    characters = [chr(0x4E00 + i) for i in range(size)]
    merges = list(itertools.pairwise(characters))[::-1]
    vocab = {piece: i for i, piece in enumerate(["<unk>", *characters, *map("".join, merges)])}
    keys = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": list(vocab),
        "tokenizer.ggml.scores": [float(-i) for i in vocab.values()],
        "tokenizer.ggml.token_type": [2] + [1] * (len(vocab) - 1),
        "tokenizer.ggml.add_space_prefix": False,
    }
    synth_gguf.write(tmp_path / "vocab.gguf", keys, [], 1)
    text = "".join(characters)
    assert tokenize(tmp_path / "vocab.gguf", text, "--no-bos") == Tokenizer(models.BPE(vocab, merges)).encode(text).ids


def test_added_tokens_and_bos(tmp_path):
    tokenizer = train_byte_bpe("llama-bpe")
    tokenizer.add_tokens(["<think>", "<think>ing", AddedToken("<gap>", lstrip=True, rstrip=True)])
    tokenizer.post_processor = processors.TemplateProcessing(single="<|end|> $A", special_tokens=[("<|end|>", 0)])
    text = "a<|end|><think>in <think>ing  <gap> \n b<|end"
    assert tokenize(save(tokenizer, tmp_path), text, "--special") == tokenizer.encode(text).ids
    tokenizer.encode_special_tokens = True
    assert tokenize(tmp_path, text) == tokenizer.encode(text).ids


def test_bos_that_only_the_settings_ask_for(tmp_path):
    tokenizer = train_byte_bpe("qwen2")
    (tmp_path / "tokenizer_config.json").write_text('{"add_bos_token": true, "bos_token": {"content": "<|end|>"}}')
    assert tokenize(save(tokenizer, tmp_path), "a") == [0, *tokenizer.encode("a").ids]


@pytest.mark.parametrize(("name", "like"), [("refact", "smollm"), ("lfm2", "llama-bpe"), ("granite-docling", "gpt-2")])
def test_other_names_of_those_pre_tokenizers_and_the_key_for_nfc(tmp_path, name, like):
    tokenizer = train_byte_bpe(like)
    tokenizer.normalizer = normalizers.NFC()
    keys = gguf_keys(tokenizer, name) | {"tokenizer.ggml.normalizer.nfc": True}
    synth_gguf.write(tmp_path / "vocab.gguf", keys, [], 1)
    text = "".join(TEXTS) + "e\u0301"
    assert tokenize(tmp_path / "vocab.gguf", text, "--no-bos") == tokenizer.encode(text).ids


def test_added_tokens_that_only_the_settings_list(tmp_path):
    tokenizer = train_byte_bpe("qwen2")
    save(tokenizer, tmp_path)
    listed = {tokenizer.get_vocab_size(): {"content": "<|more|>", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": listed}))
    expected = PreTrainedTokenizerFast.from_pretrained(tmp_path).encode("a<|more|>b")
    assert tokenize(tmp_path, "a<|more|>b", "--special") == expected
    assert tokenizer.get_vocab_size() in expected


def test_what_a_folder_asks_for_and_does_not_get_is_named(tmp_path):
    def result(layout="$A", dropout=None, **generation):
        tokenizer.model.dropout = dropout
        tokenizer.post_processor = processors.TemplateProcessing(single=layout, special_tokens=[("<|end|>", 0)])
        (tmp_path / "generation_config.json").write_text(json.dumps(generation))
        (tmp_path / "chat_template.jinja").write_text("a")
        return tarn("tokenize", "-m", save(tokenizer, tmp_path), "--messages", "-", stdin=b"[]")

    tokenizer = train_byte_bpe("gpt-2")
    assert result(typical_p=1.0, num_beams=1, bad_words_ids=None, token_healing=False).stderr == b""
    assert b"typical_p is ignored" in result(typical_p=0.5).stderr
    assert b"bad_words_ids is ignored" in result(bad_words_ids=[[1]]).stderr
    assert b"add_eos_token is ignored" in result("$A <|end|>").stderr
    assert "post-processor" in error_of(result("<|end|> <|end|> $A"))
    assert "dropout" in error_of(result(dropout=0.1))


def test_an_unknown_pre_tokenizer_is_refused_by_name(tmp_path):
    tokenizer = train_byte_bpe("gpt-2")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Punctuation(), pre_tokenizers.ByteLevel()])
    assert "Punctuation" in error_of(tarn("tokenize", "-m", save(tokenizer, tmp_path), "-p", "a"))


def train_sentence_piece(**changes):
    model = io.BytesIO()
    options = {
        "model_type": "bpe",
        "vocab_size": 1500,
        "byte_fallback": True,
        "character_coverage": 0.98,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, minloglevel=2, **options | changes
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@pytest.fixture(scope="module")
def sentence_piece():
    return train_sentence_piece()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"split_by_whitespace": False, "user_defined_symbols": ["aaa", "ee"], "add_dummy_prefix": False},
        {"byte_fallback": False},
        {"normalization_rule_name": "nmt_nfkc"},
        {"remove_extra_whitespaces": True},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=lambda changes: next(iter(changes), "as llama"),
)
def test_long_texts_with_a_tokenizer_model(tmp_path, changes):
    processor = train_sentence_piece(**changes)
    (tmp_path / "tokenizer.model").write_bytes(processor.serialized_model_proto())
    for text in long_texts():
        assert tokenize(tmp_path, text) == processor.encode(text, add_bos=True)


def test_tokenizer_model_without_a_space_prefix(tmp_path, sentence_piece):
    (tmp_path / "tokenizer.model").write_bytes(sentence_piece.serialized_model_proto())
    (tmp_path / "tokenizer_config.json").write_text('{"add_prefix_space": false}')
    assert tokenize(tmp_path, " a b") == sentence_piece.encode("a b", add_bos=True)


def test_tokenizer_model(tmp_path, sentence_piece):
    (tmp_path / "tokenizer.model").write_bytes(sentence_piece.serialized_model_proto())
    for text in TEXTS:
        ids = tokenize(tmp_path, text)
        assert ids == sentence_piece.encode(text, add_bos=True)
        assert tarn_json("tokenize", "-m", tmp_path, "--decode", commas(ids))["text"] == text


@pytest.mark.parametrize("style", ["normalizer", "first", "always", "never", "gemma"])
def test_sentence_piece_as_tokenizer_json(tmp_path, sentence_piece, style):
    vocab = {sentence_piece.id_to_piece(i): i for i in range(sentence_piece.vocab_size())}
    merges = [(p[:i], p[i:]) for p in vocab for i in range(1, len(p)) if p[:i] in vocab and p[i:] in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in ("<unk>", "<s>", "</s>")])
    if style == "normalizer":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif style == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.add_tokens([AddedToken("▁t", normalized=False)])  # as its runs of spaces are
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=style, split=False)
    for text in [*TEXTS, "<s>one</s> two</s>three"]:
        assert tokenize(save(tokenizer, tmp_path), text, "--special") == tokenizer.encode(text).ids, text
    if style in ("first", "always", "never"):
        keys = {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": list(vocab),
            "tokenizer.ggml.scores": [sentence_piece.get_score(i) for i in vocab.values()],
            "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * (len(vocab) - 259),
            "tokenizer.ggml.metaspace.prepend_scheme": style,
        }
        synth_gguf.write(tmp_path / "vocab.gguf", keys, [], 1)
        for text in ("one</s>two", " one</s> two"):
            assert tokenize(tmp_path / "vocab.gguf", text, "--no-bos", "--special") == tokenizer.encode(text).ids, text
    if style == "gemma":
        keys = {
            "tokenizer.ggml.model": "gemma4",
            "tokenizer.ggml.tokens": list(vocab),
            "tokenizer.ggml.token_type": [2, 3, 3] + [1] * (len(vocab) - 3),
            "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
        }
        synth_gguf.write(tmp_path / "vocab.gguf", keys, [], 1)
        for text in TEXTS:
            assert tokenize(tmp_path / "vocab.gguf", text, "--no-bos", "--special") == tokenizer.encode(text).ids, text
