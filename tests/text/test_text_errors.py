"""A model is never silently another one, a bad file names itself, and a bad argument is named with its cause."""

import copy
import pickle
import re
import sys
import threading

import numpy as np
import pytest

from acl_py.text import Decoder, Encoder, _llama
from text import text_folders, text_models
from text.text_folders import edit, sentence_files, write_files

CHAT = [{"role": "user", "content": "Hi"}]


def folder_for(model, tmp_path):
    parts = text_models.encoder(labels="ab") if model is Encoder else text_models.decoder("qwen2")
    return text_folders.write(tmp_path, *parts)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return Encoder(folder_for(Encoder, tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return Decoder(folder_for(Decoder, tmp_path_factory.mktemp("decoder")))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Encoder, {"model_type": "deberta-v2"}),
        (Encoder, {"model_type": "llama"}),
        (Encoder, {"position_embedding_type": "relative_key"}),
        (Encoder, {"hidden_act": "mish"}),
        (Encoder, {"is_decoder": True}),
        (Encoder, {"pruned_heads": {"0": [1]}}),
        (Encoder, {"auto_map": {"AutoModel": "modelling.Mine"}}),
        (Decoder, {"model_type": "gemma2"}),
        (Decoder, {"hidden_act": "gelu"}),
        (Decoder, {"quantization_config": {"quant_method": "gptq"}}),
        (Decoder, {"rope_scaling": {"type": "yarn", "factor": 4.0}}),
        (Decoder, {"rope_parameters": {"rope_type": "longrope"}}),
        (Decoder, {"rope_parameters": {"full_attention": {"rope_theta": 5.0}}}),
        (Decoder, {"partial_rotary_factor": 0.5}),
        (Decoder, {"use_sliding_window": True, "max_window_layers": 1}),
        (Decoder, {"layer_types": ["full_attention", "sliding_attention"]}),
    ],
    ids=str,
)
def test_a_setting_that_is_not_implemented(tmp_path, model, settings):
    edit(folder_for(model, tmp_path) / "config.json", **settings)
    with pytest.raises(ValueError, match=rf"config\.json.*{next(iter(settings))}.*acl_py\.torch"):
        model(tmp_path)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (sentence_files("LSTM"), "modules.json: module 2 is sentence_transformers.models.LSTM"),
        ({"modules.json": [{"type": "custom.Transformer", "path": ""}]}, "module 0 is custom.Transformer"),
        ({"modules.json": sentence_files()["modules.json"][:1]}, "no Pooling"),
        (sentence_files(pooling_mode="attention"), "pooling_mode is 'attention'"),
        (sentence_files(pooling_mode_median=True), "pooling_mode_median is True"),
        (sentence_files("Dense") | {"2_Dense/config.json": {"use_residual": True}}, "use_residual"),
        (sentence_files("Dense") | {"2_Dense/config.json": {"activation_function": "my.Own"}}, "my.Own"),
        (sentence_files() | {"sentence_bert_config.json": {"query_length": 32}}, "query_length"),
        (sentence_files() | {"config_sentence_transformers.json": {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({"tokenizer_config.json": {"truncation_side": "left"}}, "truncation_side"),
        ({"adapter_config.json": {}}, "adapter_config.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_module_that_is_not_implemented(tmp_path, files, cause):
    with pytest.raises(ValueError, match=rf"{re.escape(cause)}.*acl_py\.torch"):
        Encoder(write_files(folder_for(Encoder, tmp_path), files))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Encoder, "encoder.layer.1.attention.self.key.weight"),
        (Encoder, "embeddings.word_embeddings.weight"),
        (Decoder, "model.layers.1.mlp.up_proj.weight"),
        (Decoder, "model.norm.weight"),
    ],
)
def test_a_wrong_tensor_is_named(tmp_path, model, name):
    config, tensors = text_models.encoder() if model is Encoder else text_models.decoder()
    tensor = tensors.pop(name)
    with_nan = tensor.copy()
    with_nan.flat[7] = np.nan
    with_another = {name: tensor, f"{name}_scale": tensor}
    for wrong in {}, {name: tensor[1:]}, {name: with_nan}, {name: tensor.astype(np.int8)}, with_another:
        with pytest.raises(ValueError, match=rf"model\.safetensors.*{name}"):
            model(text_folders.write(tmp_path, config, tensors | wrong))


@pytest.mark.parametrize("model", [Encoder, Decoder])
@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_damaged_or_missing_file_names_itself(tmp_path, model, name):
    path = folder_for(model, tmp_path) / name
    whole = path.read_bytes()
    for damaged in b"", whole[: len(whole) // 2], b"[1]", b"\xff" * 50:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=rf"{re.escape(name)} is damaged"):
            model(tmp_path)
    path.unlink()
    if name != "tokenizer_config.json":
        with pytest.raises(FileNotFoundError, match=f"has no {name}"):
            model(tmp_path)


@pytest.mark.parametrize("words", [b"", b"\xff", b"[UNK]\n[SEP]\n", b"[CLS]\n[SEP]\n"])
def test_a_damaged_vocabulary_names_itself(tmp_path, words):
    (folder_for(Encoder, tmp_path) / "tokenizer.json").unlink()
    (write_files(tmp_path, {"tokenizer_config.json": {}}) / "vocab.txt").write_bytes(words)
    with pytest.raises(ValueError, match=r"vocab\.txt is damaged"):
        Encoder(tmp_path)


@pytest.mark.parametrize("model", [Encoder, Decoder])
@pytest.mark.parametrize("value", [None, 0, "72", 7.5, [72]])
def test_a_damaged_setting_is_named(tmp_path, model, value):
    edit(folder_for(model, tmp_path) / "config.json", hidden_size=value)
    with pytest.raises(ValueError, match=r"config\.json.*hidden_size"):
        model(tmp_path)


@pytest.mark.parametrize(
    ("shard", "error", "cause"),
    [("absent.safetensors", FileNotFoundError, "has no absent"), ("../model.safetensors", ValueError, "within it")],
)
def test_a_shard_that_is_not_in_the_folder(tmp_path, shard, error, cause):
    folder = folder_for(Decoder, tmp_path / "inner")
    (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    with pytest.raises(error, match=cause):
        Decoder(write_files(folder, {"model.safetensors.index.json": {"weight_map": {"model.norm.weight": shard}}}))


def test_old_names_and_marked_json_are_read(tmp_path, encoder):
    config, tensors = text_models.encoder(labels="ab")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensors[name] for name in tensors
    }
    unused = {"bert.embeddings.position_ids": np.arange(9), "cls.predictions.bias": np.ones(3)}
    path = text_folders.write(tmp_path, config, renamed | unused) / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert np.array_equal(Encoder(tmp_path).classify("text"), encoder.classify("text"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("Encoder(5)", TypeError, "source must be"),
        ("Encoder('./no/such/folder')", FileNotFoundError, "no/such/folder.*neither a folder"),
        ("Decoder('')", FileNotFoundError, "neither a folder"),
        ("Encoder(__file__)", ValueError, "must be a model's folder"),
        ("Decoder('.', bits=6)", ValueError, "bits must be 4 or 8"),
        ("Decoder('.', tokenizer=5)", TypeError, "tokenizer must be"),
        ("encoder([1, 300])", ValueError, "token_ids holds the token 300.* 0 to 299"),
        ("decoder([-1])", ValueError, "token_ids holds the token -1"),
        ("encoder([1.0])", TypeError, "token_ids must hold integers"),
        ("decoder('text')", TypeError, "token_ids"),
        ("decoder([[1, 2]])", ValueError, r"token_ids .*shape \(1, 2\)"),
        ("encoder([1] * 201)", ValueError, "token_ids has 201 tokens.* 200"),
        ("decoder([1] * 701)", ValueError, "token_ids has 701 tokens.* 700"),
        ("decoder([1], cache=[])", TypeError, "cache must come from"),
        ("decoder.new_cache().truncate(1)", ValueError, "n must be"),
        ("encoder.embed(None)", TypeError, "texts must be a string or"),
        ("encoder.embed(b'text')", TypeError, "texts must be a string or"),
        ("encoder.embed(['a', float('nan')])", TypeError, r"texts\[1\] must be a string, not float"),
        ("encoder.embed([('a', 'b')])", TypeError, r"texts\[0\] must be a string, not tuple"),
        ("encoder.embed('a', prompt=1)", TypeError, "prompt must be"),
        ("encoder.embed([], threads=0)", ValueError, "threads"),
        ("encoder.classify([('a', 'b', 'c')])", TypeError, r"texts\[0\] must be a string or a pair"),
        ("decoder.generate(['a', 'z' * 701])", ValueError, r"prompts\[1\] has 701 tokens.* 700"),
        ("decoder.stream('z' * 701)", ValueError, "prompt has 701 tokens"),
        ("decoder.stream(['a', 'b'])", TypeError, "prompt must be a string or a list of chat messages"),
        ("decoder.generate([1, 2])", TypeError, r"prompts\[0\] must be"),
        ("decoder.generate(CHAT[0])", TypeError, "prompts must be"),
        ("decoder.generate([*CHAT, 'a'])", TypeError, r"prompts\[1\] must be a dict"),
        ("decoder.generate([{'role': 'user'}])", ValueError, r"prompts\[0\] must have a .content"),
        ("decoder.generate([{'content': 'a'}])", ValueError, r"prompts\[0\] must have a .role"),
        ("decoder.generate([{'role': 'nobody', 'content': ''}])", ValueError, "refuses prompts: unknown role"),
        ("decoder.generate('a', max_tokens=-1)", ValueError, "max_tokens"),
        ("decoder.generate('a', temperature=float('nan'))", ValueError, "temperature"),
        ("decoder.generate('a', temperature='hot')", TypeError, "temperature"),
        ("decoder.stream('a', top_p=0)", ValueError, "top_p"),
        ("decoder.generate('a', seed=1.5)", TypeError, "seed"),
        ("pickle.dumps(encoder)", TypeError, "load it in each process"),
        ("pickle.dumps(decoder.new_cache())", TypeError, "cannot be pickled"),
    ],
)
def test_bad_arguments(encoder, decoder, call, error, message):
    with pytest.raises(error, match=message):
        eval(call, globals() | {"encoder": encoder, "decoder": decoder, "pickle": pickle})


def test_what_a_model_cannot_do(tmp_path):
    with pytest.raises(ValueError, match="no classifier"):
        Encoder(text_folders.write(tmp_path / "encoder", *text_models.encoder())).classify("text")
    folder = write_files(folder_for(Decoder, tmp_path), {"tokenizer_config.json": {}})
    with pytest.raises(ValueError, match="no chat template"):
        Decoder(folder).generate(CHAT)
    with pytest.raises(ValueError, match=r"chat_template\.jinja: its chat template is damaged"):
        Decoder(write_files(folder, {"chat_template.jinja": "{% if %}"})).generate(CHAT)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    folder = folder_for(Encoder, tmp_path)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"needs tokenizers.*acl_py\[text\]"):
        Encoder(folder)


def test_a_cache_is_for_one_model_and_its_context(tmp_path, decoder):
    cache = decoder.new_cache()
    with pytest.raises(ValueError, match="cache belongs to another model"):
        Decoder(folder_for(Decoder, tmp_path))([1], cache)
    decoder([1] * 699, cache)
    with pytest.raises(ValueError, match="with the cache, has 701 tokens"):
        decoder([1, 2], cache)
    assert len(copy.deepcopy(cache)) == 699


def test_an_interrupted_call_leaves_the_cache_as_it_was(decoder, monkeypatch):
    cache, refusals = decoder.new_cache(), []
    decoder([1, 2], cache)

    def use_the_cache():
        with pytest.raises(RuntimeError) as refusal:
            decoder([3], cache)
        refusals.append(refusal)

    def interrupt(*arguments, **options):
        """It stands for a step of the first block, after which only that block has the new tokens."""
        other = threading.Thread(target=use_the_cache)
        other.start()
        other.join()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_llama, "gate", interrupt)
        decoder([8, 9], cache)
    assert refusals[0].match("in use by another thread")
    assert np.array_equal(decoder([3], cache), decoder([1, 2, 3])[2:])
