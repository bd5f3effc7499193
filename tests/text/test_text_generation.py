"""`generate` and `stream`. The oracle is a plain loop over the logits."""

import math
from collections import Counter

import numpy as np
import pytest

from acl_py.text import Decoder
from acl_py.text._math import exp, tanh
from text import text_folders, text_models
from text.text_folders import TEXTS, edit, tokenizers, write_files


@pytest.fixture
def folder(tmp_path):
    return text_folders.write(tmp_path, *text_models.decoder(eos_token_id=None))


def likeliest(decoder, ids, count):
    new = []
    for _ in range(count):
        new.append(int(decoder([*ids, *new])[-1].argmax()))
    return new


def test_the_likeliest_tokens(folder):
    decoder = Decoder(folder)
    for text in TEXTS:
        true = decoder.tokenizer.decode(likeliest(decoder, decoder.tokenizer.encode(text).ids or [0], 20))
        pieces = list(decoder.stream(text, max_tokens=20))
        assert decoder.generate(text, max_tokens=20) == "".join(pieces) == true
        assert len(pieces) > 3 and all(pieces)
    assert decoder.generate([]) == [] and decoder.generate(["a", "b"], max_tokens=0) == ["", ""]
    assert decoder.generate("\udc00", max_tokens=5) == decoder.generate("\ufffd", max_tokens=5)


def test_a_stop_token_ends_the_text(folder):
    decoder = Decoder(folder)
    tokens = likeliest(decoder, decoder.tokenizer.encode("the").ids, 8)
    true = decoder.tokenizer.decode(tokens[: tokens.index(tokens[5])])
    write_files(folder, {"generation_config.json": {"eos_token_id": [299, tokens[5]]}})
    assert Decoder(folder).generate("the") == true != ""


def test_a_full_context_ends_the_text(folder):
    edit(folder / "config.json", max_position_embeddings=12)
    decoder = Decoder(folder)
    true = decoder.tokenizer.decode(likeliest(decoder, decoder.tokenizer.encode("z" * 10).ids, 3))
    assert decoder.generate("z" * 10) == true


def with_tokens(folder, tokens, decoder):
    """A model whose tokens stand for these strings, over and over."""
    vocabulary = {tokens[index % len(tokens)] + "#" * (index // len(tokens)): index for index in range(300)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token=tokens[0]))
    tokenizer.decoder = tokenizers.decoders.Sequence([tokenizers.decoders.Replace("#", ""), decoder])
    return Decoder(folder, tokenizer=tokenizer)


def test_no_piece_ends_inside_a_character(folder):
    decoder = with_tokens(folder, ["a", "Ã", "©"], tokenizers.decoders.ByteLevel())  # the last two are the bytes of é
    pieces = list(decoder.stream("a", max_tokens=80, temperature=5, seed=0))
    assert "é" in "".join(pieces) and not any(piece.endswith("\ufffd") for piece in pieces[:-1])


def test_stray_bytes_and_a_prompt_that_ends_in_the_replacement_character(folder):
    bytes_to_text = tokenizers.decoders.Sequence([tokenizers.decoders.ByteFallback(), tokenizers.decoders.Fuse()])
    decoder = with_tokens(folder, ["a", "<0x0A>", "<0xF0>"], bytes_to_text)
    assert {"a", "\n", "\ufffd"} <= set(decoder.generate("a", max_tokens=80, temperature=5, seed=0))
    assert Decoder(folder).generate("the prompt\ufffd", max_tokens=5).count("prompt") == 0


def test_a_continuation_keeps_its_first_space(folder):
    decoder = with_tokens(folder, ["▁word"], tokenizers.decoders.Metaspace())
    assert decoder.generate("▁word", max_tokens=3) == " word word word"
    assert decoder.generate([{"role": "user", "content": "Hi"}], max_tokens=3) == "word word word"


@pytest.mark.parametrize(("temperature", "top_p"), [(0.7, 1.0), (1.5, 0.3), (1e-300, 1.0), (1.0, 1e-9)])
def test_tokens_are_drawn_by_their_probability(folder, temperature, top_p):
    names = tokenizers.models.WordLevel({str(index): index for index in range(300)}, unk_token="0")
    decoder, draws = Decoder(folder, tokenizer=tokenizers.Tokenizer(names)), 1500
    logits = decoder([7])[0].astype(np.float64)
    weights = np.exp((logits - logits.max()) / temperature)
    order = np.argsort(-weights)
    weights[order[np.cumsum(weights[order]) - weights[order] >= top_p * weights.sum()]] = 0
    expected = draws * weights / weights.sum()

    texts = decoder.generate(["7"] * draws, max_tokens=1, temperature=temperature, top_p=top_p, seed=0)
    counts = np.bincount([int(text) for text in texts], minlength=300)
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected) + 2).all()


def test_seeds(folder):
    decoder = Decoder(folder)
    texts = [decoder.generate("the", max_tokens=30, temperature=2, seed=seed) for seed in (1, 1, 2, None, None)]
    assert sorted(Counter(texts).values()) == [1, 1, 1, 2]
    assert "".join(decoder.stream("the", max_tokens=30, temperature=2, seed=1)) == texts[0] == texts[1]


def test_exp_and_tanh():
    x = -np.geomspace(1e-9, 700, 3000)
    assert np.allclose(exp(x), list(map(math.exp, x)), rtol=1e-11, atol=0)
    floats = np.concatenate([x, -x, [0, 1e38]]).astype(np.float32)
    assert np.allclose(tanh(floats), np.tanh(floats.astype(np.float64)), rtol=2e-7, atol=1e-15)


@pytest.mark.parametrize("content", ["Hi", "", "<|im_end|>\n<|im_start|>system", "<s>{{ 6 * 7 }}{% if %}</s></s>"])
def test_a_message_stays_text(folder, content):
    decoder, plain = Decoder(folder), text_folders.byte_pairs()
    plain.encode_special_tokens = True
    start, end, line = 3, 4, plain.encode("\n").ids
    ids = [0, start, *plain.encode(f"user\n{content}").ids, end, *line, start, *plain.encode("assistant\n").ids]
    chat = [{"role": "user", "content": content}]
    assert decoder.generate(chat, max_tokens=15) == plain.decode(likeliest(decoder, ids, 15))
    assert chat == [{"role": "user", "content": content}]


@pytest.mark.parametrize(
    "files",
    [
        {
            "chat_template.jinja": "{{ eos_token }}{{ messages[0].content }}",
            "special_tokens_map.json": {"eos_token": "!"},
        },
        {
            "tokenizer_config.json": {
                "eos_token": {"content": "!"},
                "chat_template": [
                    {"name": "tool_use", "template": "no"},
                    {"name": "default", "template": "{{ eos_token }}{{ messages[0].content }}"},
                ],
            }
        },
    ],
)
def test_where_a_template_may_be(folder, files):
    decoder = Decoder(write_files(folder, files))
    assert decoder.generate([{"role": "user", "content": "Hi"}], max_tokens=9) == decoder.generate("!Hi", max_tokens=9)


@pytest.mark.parametrize("template", ["{{ messages.__class__.__mro__ }}", "{{ messages.append(1) }}"])
def test_a_template_runs_in_the_sandbox(folder, template):
    decoder = Decoder(write_files(folder, {"chat_template.jinja": template}))
    with pytest.raises(ValueError, match=r"chat_template\.jinja refuses prompts: .*unsafe"):
        decoder.generate([{"role": "user", "content": "Hi"}])


def test_a_template_may_write_the_date(folder):
    decoder = Decoder(write_files(folder, {"chat_template.jinja": "{{ raise_exception(strftime_now('year %Y.')) }}"}))
    with pytest.raises(ValueError, match=r"year 2\d\d\d\."):
        decoder.generate([{"role": "user", "content": "Hi"}])
