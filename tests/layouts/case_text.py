"""`acl_py.text`, whose only arrays are token ids."""

import functools
import tempfile
from pathlib import Path

import numpy as np
from oracle import assert_same

from acl_py.text import Decoder, Encoder
from layouts.joining import joins, takes_no_arrays

takes_no_arrays("acl_py.text.*.tokenizer")
takes_no_arrays(*(f"acl_py.text.Encoder{method}" for method in ("", ".embed", ".classify")))
takes_no_arrays(*(f"acl_py.text.Decoder{method}" for method in ("", ".new_cache", ".generate", ".stream")))


@functools.cache
def models():
    from text import text_folders, text_models

    with tempfile.TemporaryDirectory() as folder:
        encoder = Encoder(text_folders.write(Path(folder, "encoder"), *text_models.encoder()))
        return encoder, Decoder(text_folders.write(Path(folder, "decoder"), *text_models.decoder()))


@joins(
    "acl_py.text.Encoder.__call__",
    "acl_py.text.Decoder.__call__",
    not_arrays="cache",
    trials=10,
    needs=["tokenizers", "safetensors"],
)
def text_token_ids(trial):
    ids = trial.bytes(*trial.sizes(40), dtype=np.uint8).astype(trial.one_of(np.uint8, np.int32, np.int64))
    for model in models():
        assert_same(trial.call(model.__call__, ids), model(ids.tolist()), np.float32)
