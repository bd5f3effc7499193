"""A decoder from a GGUF file is the one from a folder with the same weights."""

import json

import numpy as np
import pytest
from support import require_module

from acl_py.text import Decoder
from text import text_folders, text_models
from text.text_folders import TEXTS, error

gguf = require_module("gguf")

# Each of the two rounds its inputs. A wrong rotary embedding, for one, would be off by about 1.
MOST_ERROR = 0.12
IDS = text_models.token_ids("text", 60)
SIZES = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 24}
ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen2": gguf.MODEL_ARCH.QWEN2, "qwen3": gguf.MODEL_ARCH.QWEN3}


def settings_of(config):
    """By the name of the writer's method, less "add_"."""
    words = json.loads(text_folders.byte_pairs().to_str())["model"]
    tokens = sorted(words["vocab"], key=words["vocab"].get)
    return {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "head_count": config["num_attention_heads"],
        "head_count_kv": config["num_key_value_heads"],
        "key_length": config["head_dim"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "gpt-2",
        "token_list": tokens,
        "token_types": [3 if token in text_folders.SPECIAL_TOKENS else 1 for token in tokens],
        "token_merges": [" ".join(pair) for pair in words["merges"]],
        "bos_token_id": 0,
        "eos_token_id": 2,
        "chat_template": text_folders.CHAT_TEMPLATE,
    }


def write(path, config, tensors, type_of=lambda name: "Q8_0", extra=(), **settings):
    """As llama.cpp's converter would. Returns the tensors as the file has rounded them."""
    kind, rounded = config["model_type"], {}
    writer, names = gguf.GGUFWriter(path, kind), gguf.get_tensor_name_map(ARCHITECTURES[kind], text_models.BLOCKS)
    for name, value in (settings_of(config) | settings).items():
        getattr(writer, f"add_{name}")(value)
    for name, real in tensors.items():
        stored = gguf.GGMLQuantizationType[type_of(name) if real.ndim == 2 else "F32"]
        data = gguf.quants.quantize(real, stored)
        rounded[name] = gguf.quants.dequantize(data, stored)
        if kind == "llama" and ("q_proj" in name or "k_proj" in name):
            data = data[np.arange(len(data)).reshape(-1, 2, config["head_dim"] // 2).swapaxes(1, 2).ravel()]
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), data, raw_dtype=stored)
    for name, real in dict(extra).items():
        writer.add_tensor(name, real)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return rounded


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def mixed(name):
    return {"k": "Q4_0", "v": "F16", "up": "Q5_1", "down": "BF16"}.get(
        name.split(".")[-2].removesuffix("_proj"), "Q8_0"
    )


@pytest.mark.parametrize(
    ("kind", "changes", "type_of"),
    [
        ("llama", {"tie_word_embeddings": True}, lambda name: "Q4_0"),
        ("llama", {"attention_bias": True, "mlp_bias": True}, mixed),
        ("llama", {"tie_word_embeddings": True}, lambda name: "F16"),
        ("qwen2", {}, lambda name: "Q8_0"),
        ("qwen3", {"tie_word_embeddings": True}, mixed),
    ],
)
def test_architectures_and_types(tmp_path, path, kind, changes, type_of):
    config, tensors = text_models.decoder(kind, **SIZES, **changes)
    folder = text_folders.write(tmp_path / "folder", config, write(path, config, tensors, type_of))
    decoder = Decoder(path)
    assert error(decoder(IDS), Decoder(folder)(IDS)) < MOST_ERROR
    assert 0 < decoder.nbytes < sum(tensor.nbytes for tensor in tensors.values()) / 2


def test_quantized_weights_are_not_rounded_again(path):
    write(path, *text_models.decoder(**SIZES))
    assert np.array_equal(Decoder(path, bits=4)(IDS), Decoder(str(path))(IDS))


def test_rope_scaling(tmp_path, path):
    config, tensors = text_models.decoder(**SIZES, rope_theta=500.0, rope_scaling=text_models.LLAMA_3_ROPE)
    turns = 40 * 500.0 ** -np.linspace(0, 1, 12, endpoint=False) / (2 * np.pi)
    factors = (1 / np.interp(turns, [1, 4], [1 / 8, 1])).astype(np.float32)
    rounded = write(path, config, tensors, extra={"rope_freqs.weight": factors}, rope_freq_base=500.0)
    assert error(Decoder(path)(IDS), Decoder(text_folders.write(tmp_path / "3", config, rounded))(IDS)) < MOST_ERROR

    config["rope_scaling"] = {"rope_type": "linear", "factor": 3.0}
    write(path, config, tensors, rope_freq_base=500.0, rope_scaling_factor=3.0)
    assert (
        error(Decoder(path)(IDS), Decoder(text_folders.write(tmp_path / "linear", config, rounded))(IDS)) < MOST_ERROR
    )


def test_its_tokenizer_and_template(path):
    write(path, *text_models.decoder(**SIZES), add_bos_token=True)
    decoder, true = Decoder(path), text_folders.byte_pairs()
    for text in TEXTS:
        ids = decoder.tokenizer.encode(text).ids
        assert ids == [0, *true.encode(text).ids] and decoder.tokenizer.decode(ids) == true.decode(ids)
    answer = decoder.generate([{"role": "user", "content": "Hi"}], max_tokens=9)
    assert answer == decoder.generate("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", max_tokens=9) != ""


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpt-2", "I|'|LL| buyMore| 12345|!|\n|\n|x"),
        ("smollm", "I|'|LL| buyMore| |1|2|3|4|5|!|\n|\n|x"),
        ("llama-bpe", "I|'LL| buyMore| |123|45|!\n\n|x"),
        ("qwen2", "I|'LL| buyMore| |1|2|3|4|5|!\n\n|x"),
        ("tekken", "I|'LL| buy|More| |1|2|3|4|5|!\n\n|x"),
    ],
)
def test_each_way_to_cut_words(path, name, words):
    write(path, *text_models.decoder(**SIZES), tokenizer_pre=name)
    text, splitter = words.replace("|", ""), Decoder(path).tokenizer.pre_tokenizer
    assert "|".join(text[start:end] for _, (start, end) in splitter.pre_tokenize_str(text)) == words


@pytest.mark.parametrize("settings", [{"tokenizer_model": "llama"}, {"tokenizer_pre": "unheard-of"}], ids=str)
def test_another_tokenizer_must_be_given(tmp_path, path, settings):
    model, chat = text_models.decoder(**SIZES), [{"role": "user", "content": "Hi"}]
    write(path, *model)
    true = Decoder(path).generate(chat, max_tokens=9)
    write(path, *model, **settings)
    with pytest.raises(ValueError, match=rf"model\.gguf: .*{next(iter(settings.values()))}; pass tokenizer="):
        Decoder(path)
    folder = text_folders.write(tmp_path / "folder", *model)
    for tokenizer in folder, str(folder / "tokenizer.json"), text_folders.byte_pairs():
        assert Decoder(path, tokenizer=tokenizer).generate(chat, max_tokens=9) == true


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"expert_count": 8}, "expert_count is 8"),
        ({"rope_scaling_type": gguf.RopeScalingType.YARN}, "rope.scaling.type is 'yarn'"),
        ({"rope_dimension_count": 12}, "rope.dimension_count is 12"),
        ({"causal_attention": False}, "attention.causal is False"),
        ({"extra": {"blk.0.post_ffw_norm.weight": np.ones(64, np.float32)}}, "blk.0.post_ffw_norm.weight"),
    ],
)
def test_what_is_not_implemented_is_refused(path, options, cause):
    write(path, *text_models.decoder(**SIZES), **options)
    with pytest.raises(ValueError, match=rf"model\.gguf.*{cause}.*acl_py\.torch"):
        Decoder(path)


def test_a_damaged_or_missing_file_names_itself(path):
    with pytest.raises(FileNotFoundError, match=r"model\.gguf"):
        Decoder(path)
    write(path, *text_models.decoder(**SIZES))
    whole = path.read_bytes()
    for damaged in b"", b"text", whole[:500], whole[:-500], whole.replace(b"llama", b"mamba"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.gguf"):
            Decoder(path)
