"""A whole model gives the same bits on every ISA and thread count, in any batch, and however its tokens arrive."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

from acl_py.text import Decoder, Encoder
from text import text_fingerprint, text_folders, text_models
from text.text_folders import TEXTS


@pytest.mark.parametrize("threads", [1, 3])
def test_stored_fingerprint(isa, threads):
    assert text_fingerprint.digests(threads) == text_fingerprint.STORED


def public_digest(encoder_folder, decoder_folder):
    return text_fingerprint.digest(Encoder(encoder_folder).embed(TEXTS), Decoder(decoder_folder)([5, 6, 7]))


@pytest.fixture
def folders(tmp_path):
    models = {"encoder": text_models.encoder(), "decoder": text_models.decoder()}
    return [text_folders.write(tmp_path / name, *model) for name, model in models.items()]


def test_stored_fingerprint_through_the_public_calls(isa, folders):
    """This one also pins the built-in sample, which needs a tokenizer."""
    assert public_digest(*folders) == text_fingerprint.STORED_PUBLIC


@pytest.mark.parametrize("mode", ["flushing", "upward"])
def test_the_floating_point_mode_changes_nothing(folders, mode):
    from host import float_modes  # which skips the test where it cannot set the mode

    with float_modes.entered(mode):
        assert public_digest(*folders) == text_fingerprint.STORED_PUBLIC


def test_forward_passes_need_only_numpy():
    run_python("""
        import sys
        sys.modules.update(dict.fromkeys("tokenizers safetensors huggingface_hub jinja2 ml_dtypes gguf tqdm".split()))
        from text import text_fingerprint
        assert text_fingerprint.digests() == text_fingerprint.STORED
    """)


@pytest.mark.parametrize("kind", ["bert", "mpnet"])
def test_a_text_is_the_same_in_any_batch(tmp_path, kind):
    encoder = Encoder(text_folders.write(tmp_path, *text_models.encoder(kind, labels="abc")))
    for call, items in (encoder.embed, TEXTS), (encoder.classify, [*TEXTS, ("a pair", "of texts")]):
        alone = np.concatenate([call([item], threads=1) for item in items])
        assert np.array_equal(call(items * 12, threads=3), np.tile(alone, (12, 1)))
        assert np.array_equal(call(reversed(items)), alone[::-1])
        assert np.array_equal(call(items[0]), alone[0])


@pytest.mark.parametrize(
    ("kind", "bits", "settings"), [("llama", 8, {}), ("qwen3", 4, {}), ("mistral", 8, {"sliding_window": 90})]
)
def test_a_token_is_the_same_alone_or_in_a_prompt(tmp_path, kind, bits, settings):
    decoder = Decoder(text_folders.write(tmp_path, *text_models.decoder(kind, **settings)), bits=bits)
    ids = text_models.token_ids("long", 600)
    whole, cache = decoder(ids, threads=3), decoder.new_cache()
    parts = np.split(ids, [*range(1, 100), 131, 131, 510, 511, 512, 513])
    assert np.array_equal(np.concatenate([decoder(part, cache, threads=1) for part in parts]), whole)
    assert len(cache) == 600 and cache.nbytes > 600

    fork = copy.copy(cache)
    fork.truncate(77)
    assert not np.array_equal(decoder(ids[:9], fork), whole[77:86])
    cache.truncate(83)
    assert np.array_equal(decoder(ids[83:], cache), whole[83:])


@pytest.mark.parametrize("options", [{}, {"temperature": 1.0, "top_p": 0.9, "seed": 3}])
def test_a_prompt_is_continued_alike_in_any_batch(tmp_path, options):
    decoder = Decoder(text_folders.write(tmp_path, *text_models.decoder(eos_token_id=list(range(0, 300, 11)))))
    prompts = [*TEXTS, "z" * 530, [{"role": "user", "content": "Hi"}], *(f"prompt {n}" for n in range(15))]
    alone = [decoder.generate(prompt, max_tokens=12, threads=1, **options) for prompt in prompts]
    assert decoder.generate(prompts, max_tokens=12, threads=3, **options) == alone
    assert len(set(map(len, alone))) > 3


def test_threads_share_a_model(folders):
    encoder, decoder = Encoder(folders[0]), Decoder(folders[1])

    def results(text):
        return encoder.embed(text).tobytes(), decoder.generate(text, max_tokens=8)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, TEXTS * 4)) == list(map(results, TEXTS)) * 4
