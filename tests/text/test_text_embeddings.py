"""`embed` follows the files of sentence-transformers. The oracle is their definition, on the hidden states."""

import sys
import tracemalloc

import numpy as np
import pytest

from acl_py.text import Encoder, _progress
from text import text_folders, text_models
from text.text_folders import TEXTS, error, sentence_files, write_files
from text.text_models import WIDTH

ORACLES = {
    "cls": lambda states, places: states[0],
    "max": lambda states, places: states.max(0),
    "mean": lambda states, places: states.mean(0),
    "mean_sqrt_len_tokens": lambda states, places: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states, places: np.average(states, 0, places + 1),
    "lasttoken": lambda states, places: states[-1],
}


@pytest.fixture
def folder(tmp_path):
    return text_folders.write(tmp_path, *text_models.encoder())


def true_embeddings(encoder, texts, modes=("mean",), skipped=0):
    def embedding(text):
        states = encoder(encoder.tokenizer.encode(text).ids).astype(np.float64)
        return np.concatenate([ORACLES[mode](states[skipped:], np.arange(skipped, len(states))) for mode in modes])

    return np.array([embedding(text) for text in texts])


def test_a_plain_model_gives_the_mean(folder):
    encoder = Encoder(folder)
    assert error(encoder.embed(TEXTS), true_embeddings(encoder, TEXTS)) < 1e-6
    assert encoder.labels == [] and repr(encoder) == f"Encoder({str(folder)!r})"


@pytest.mark.parametrize(
    ("pooling", "modes"),
    [
        *(({"pooling_mode": mode}, [mode]) for mode in ORACLES),
        ({"pooling_mode": ["mean", "cls"]}, ["mean", "cls"]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": False, "pooling_mode_cls_token": True},
            ["cls", "mean"],
        ),
    ],
    ids=str,
)
def test_pooling(folder, pooling, modes):
    encoder = Encoder(write_files(folder, sentence_files(**pooling)))
    assert error(encoder.embed(TEXTS), true_embeddings(encoder, TEXTS, modes)) < 1e-6


def test_dense_layer_normalization_and_truncation(folder):
    dense = text_models.linear("linear", 40, WIDTH)
    files = {
        "2_Dense/config.json": {"out_features": 40, "activation_function": "torch.nn.modules.activation.Tanh"},
        "2_Dense/model.safetensors": dense,
        "config_sentence_transformers.json": {"truncate_dim": 25},
    }
    encoder = Encoder(write_files(folder, sentence_files("Dense", "Normalize") | files))
    true = np.tanh(true_embeddings(encoder, TEXTS) @ dense["linear.weight"].T + dense["linear.bias"])
    assert error(encoder.embed(TEXTS), (true / np.linalg.norm(true, axis=1, keepdims=True))[:, :25]) < 0.03


def test_an_encoder_in_a_folder_of_its_own(tmp_path):
    inner, files = text_folders.write(tmp_path / "0_BERT", *text_models.encoder()), sentence_files()
    files["modules.json"][0]["path"] = "0_BERT"
    assert np.array_equal(Encoder(write_files(tmp_path, files)).embed(TEXTS), Encoder(inner).embed(TEXTS))


def test_prompts(folder):
    plain = Encoder(folder)
    prompts = {"prompts": {"query": "Q: ", "title": "T {x} "}, "default_prompt_name": "title"}
    encoder = Encoder(write_files(folder, sentence_files() | {"config_sentence_transformers.json": prompts}))
    for prompt, prefix in {None: "T {x} ", "query": "Q: ", "document": "", "": "", "my own: ": "my own: "}.items():
        assert np.array_equal(encoder.embed(TEXTS, prompt=prompt), plain.embed([prefix + text for text in TEXTS]))


def test_a_prompt_that_is_not_pooled(folder):
    encoder = Encoder(write_files(folder, sentence_files(pooling_mode=list(ORACLES), include_prompt=False)))
    true = true_embeddings(encoder, [f"Q:{text}" for text in TEXTS], ORACLES, skipped=len(["<s>", "Q", ":"]))
    assert error(encoder.embed(TEXTS, prompt="Q:"), true) < 1e-6


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, text_models.POSITIONS),
        ({"tokenizer_config.json": {"model_max_length": 10**30}}, text_models.POSITIONS),
        ({"tokenizer_config.json": {"model_max_length": 20}}, 20),
        (sentence_files() | {"sentence_bert_config.json": {"max_seq_length": 9}}, 9),
        (sentence_files() | {"sentence_distilbert_config.json": {"max_seq_length": 11}}, 11),
    ],
)
def test_length_limit(folder, files, limit):
    encoder, whole = Encoder(write_files(folder, files)), text_folders.byte_pairs()
    for text in "z" * 500, "a quiet word. " * 2000, " nothing" * 2000:
        true = encoder([0, *whole.encode(text).ids[: limit - 2], 2]).mean(0, np.float64)
        assert error(encoder.embed(text), true) < 1e-6


def test_changing_the_tokenizer_changes_no_result(folder):
    encoder = Encoder(folder)
    true = encoder.embed(["a", "z" * 500])
    encoder.tokenizer.no_truncation()
    encoder.tokenizer.enable_padding(length=9)
    assert np.array_equal(encoder.embed(["a", "z" * 500]), true)


def test_lower_case(folder):
    plain = Encoder(folder)
    encoder = Encoder(write_files(folder, sentence_files() | {"sentence_bert_config.json": {"do_lower_case": True}}))
    assert np.array_equal(encoder.embed("The ÉCOLE"), plain.embed("the école"))


def test_forms_of_texts(folder):
    encoder = Encoder(folder)
    true = encoder.embed(["one", "two"])
    for texts in ("one", "two"), np.array(["one", "two"]), iter(["one", "two"]), {1: "one", 2: "two"}.values():
        assert np.array_equal(encoder.embed(texts), true)
    assert encoder.embed([]).shape == encoder.embed(iter([])).shape == encoder([]).shape == (0, WIDTH)
    assert np.array_equal(encoder.embed(["a\ud800b", "\ud83d\ude00"]), encoder.embed(["a\ufffdb", "😀"]))
    assert true.flags.c_contiguous and true.flags.writeable


def test_memory_does_not_grow_with_the_texts(folder):
    encoder, peaks = Encoder(folder), []
    for count in 20, 200:
        tracemalloc.start()
        result = encoder.embed(("z" * 150 for _ in range(count)), threads=2)
        peaks.append(tracemalloc.get_traced_memory()[1] - 2 * result.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_progress_shows_only_on_a_terminal(folder, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    Encoder(folder).embed(TEXTS)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    Encoder(folder).embed(TEXTS)
    assert f"0/{len(TEXTS)}" in capsys.readouterr().err
