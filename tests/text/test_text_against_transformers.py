"""Each architecture and setting, on small random models, beside transformers in float32."""

import numpy as np
import pytest
from support import require_module

from acl_py.text import Decoder, Encoder
from acl_py.text._bert import relative_bucket
from text import text_folders, text_models
from text.text_folders import TEXTS, error

torch = require_module("torch")
transformers = require_module("transformers")

# Rounding costs these models up to about half of each: of a decoder's logits, hidden states and a classifier's logits.
MOST_ERROR, MOST_STATE_ERROR, MOST_CLASS_ERROR = 0.1, 0.008, 0.04
IDS = text_models.token_ids("text", 150)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def reference(kind, folder):
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert [name for name in report["missing_keys"] if "pooler" not in name] == []
    return model


def true_states(folder, ids):
    return reference(transformers.AutoModel, folder)(torch.tensor(ids)[None]).last_hidden_state[0].numpy()


def true_logits(folder, ids):
    return reference(transformers.AutoModelForCausalLM, folder)(torch.tensor(ids)[None]).logits[0].numpy()


@pytest.mark.parametrize("kind", text_models.ENCODERS)
def test_encoders(tmp_path, kind):
    folder = text_folders.write(tmp_path, *text_models.encoder(kind, labels="abcdefghijklmnop"))
    encoder, ids = Encoder(folder), np.insert(IDS, [3, 40], 1)  # RoBERTa gives its padding token no position
    assert error(encoder(ids), true_states(folder, ids)) < MOST_STATE_ERROR

    model = reference(transformers.AutoModelForSequenceClassification, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    items = [*TEXTS, ("one text", "and another"), ("q" * 300, "z" * 150)]
    limit = text_models.POSITIONS - (0 if kind in ("bert", "distilbert") else 2)
    options = {"return_token_type_ids": kind == "bert", "truncation": True, "max_length": limit, "return_tensors": "pt"}
    true = torch.cat([model(**tokenizer([item], **options)).logits for item in items])
    assert error(encoder.classify(items), true.numpy()) < MOST_CLASS_ERROR
    assert encoder.labels == list("abcdefghijklmnop")


def test_relative_buckets_are_mpnets():
    offsets = torch.arange(-1100, 1100)
    true = transformers.models.mpnet.modeling_mpnet.MPNetEncoder.relative_position_bucket(offsets)
    assert list(map(relative_bucket, offsets.tolist())) == true.tolist()


@pytest.mark.parametrize("settings", [{"hidden_act": "relu"}, {"hidden_act": "silu"}, {"layer_norm_eps": 1.0}], ids=str)
def test_settings_of_an_encoder(tmp_path, settings):
    folder = text_folders.write(tmp_path / "changed", *text_models.encoder(**settings))
    plain, true = text_folders.write(tmp_path / "plain", *text_models.encoder()), true_states(folder, IDS)
    assert error(Encoder(folder)(IDS), true) < MOST_STATE_ERROR < error(Encoder(plain)(IDS), true) / 3


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"num_key_value_heads": 4, "tie_word_embeddings": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"sliding_window": 5, "use_sliding_window": False}),
        ("qwen3", {}),
    ],
    ids=str,
)
def test_decoders(tmp_path, kind, settings):
    folder = text_folders.write(tmp_path, *text_models.decoder(kind, **settings))
    assert error(Decoder(folder)(IDS), true_logits(folder, IDS)) < MOST_ERROR


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"rope_theta": 50.0}),
        ("llama", {"rope_scaling": text_models.LLAMA_3_ROPE}),
        ("llama", {"rope_parameters": text_models.LLAMA_3_ROPE | {"rope_theta": 300.0}}),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
        ("llama", {"rms_norm_eps": 0.5}),
        ("mistral", {"sliding_window": 6}),
    ],
    ids=str,
)
def test_settings_of_a_decoder(tmp_path, kind, settings):
    folder = text_folders.write(tmp_path / "changed", *text_models.decoder(kind, **settings))
    plain, true = text_folders.write(tmp_path / "plain", *text_models.decoder(kind)), true_logits(folder, IDS)
    assert error(Decoder(folder)(IDS), true) < MOST_ERROR < error(Decoder(plain)(IDS), true) / 3


def test_dynamic_rope_scaling_within_the_context(tmp_path):
    model = text_models.decoder("llama", rope_scaling={"rope_type": "dynamic", "factor": 4.0})
    folder = text_folders.write(tmp_path, *model)
    assert error(Decoder(folder)(IDS), true_logits(folder, IDS)) < MOST_ERROR


def test_four_bits_are_smaller_and_coarser(tmp_path):
    folder = text_folders.write(tmp_path, *text_models.decoder(hidden_size=128, intermediate_size=256))
    eight, four, true = Decoder(folder), Decoder(folder, bits=4), true_logits(folder, IDS)
    assert error(eight(IDS), true) < error(four(IDS), true) < 4 * MOST_ERROR
    assert four.nbytes < 0.85 * eight.nbytes


def test_a_head_that_differs_from_its_tied_table_is_used(tmp_path):
    config, tensors = text_models.decoder()
    folder = text_folders.write(tmp_path, config | {"tie_word_embeddings": True}, tensors)
    assert error(Decoder(folder)(IDS), true_logits(folder, IDS)) < MOST_ERROR


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_shards_as_transformers_saves_them(tmp_path, dtype):
    folder, saved = text_folders.write(tmp_path / "first", *text_models.decoder("qwen2")), tmp_path / "saved"
    model = reference(transformers.AutoModelForCausalLM, folder).to(getattr(torch, dtype))
    model.save_pretrained(saved, max_shard_size="60KB")
    transformers.PreTrainedTokenizerFast.from_pretrained(folder).save_pretrained(saved)
    assert len(list(saved.glob("*.safetensors"))) > 2
    decoder, chat = Decoder(saved), [{"role": "user", "content": "Hi"}]
    assert error(decoder(IDS), true_logits(saved, IDS)) < MOST_ERROR
    assert decoder.generate(chat, max_tokens=9) == decoder.generate(
        "<s><|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", max_tokens=9
    )


def test_a_tokenizer_of_transformers_brings_its_template(tmp_path):
    folder = text_folders.write(tmp_path, *text_models.decoder())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "system", "content": "Be <brief> & é."}, {"role": "user", "content": "{{ 6 * 7 }}"}]
    for template in text_folders.CHAT_TEMPLATE, "{{ messages | tojson }}{{ bos_token }}":
        tokenizer.chat_template = template
        rendered = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        decoder = Decoder(folder, tokenizer=tokenizer)
        assert decoder.generate(chat, max_tokens=12) == decoder.generate(rendered, max_tokens=12)


WORD_PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *["The", "the", "other", "thing", "##ory", "né", "ne", "Z", "z", "##u", "##ü", ",", ".", "今", "\u2028", "a"],
]


@pytest.mark.parametrize(
    "settings", [{}, {"do_lower_case": False}, {"do_lower_case": True, "strip_accents": False}], ids=str
)
def test_a_vocabulary_of_word_pieces_alone(tmp_path, settings):
    folder = text_folders.write(tmp_path, *text_models.encoder())
    (folder / "tokenizer.json").unlink()
    files = {"vocab.txt": "\n".join(WORD_PIECES) + "\n", "added_tokens.json": {"zürich": len(WORD_PIECES)}}
    text_folders.write_files(folder, files | {"tokenizer_config.json": settings})
    assert_tokenizes_alike(folder)


def test_a_vocabulary_of_byte_pairs_alone(tmp_path):
    folder, tokenizer = text_folders.write(tmp_path, *text_models.encoder("roberta")), text_folders.byte_pairs()
    (folder / "tokenizer.json").unlink()
    tokenizer.model.save(str(folder))
    settings = {"add_prefix_space": True, "unk_token": "<|im_end|>", "mask_token": "<|im_start|>"}
    assert_tokenizes_alike(text_folders.write_files(folder, {"tokenizer_config.json": settings}))


def assert_tokenizes_alike(folder):
    ours, theirs = Encoder(folder).tokenizer, transformers.AutoTokenizer.from_pretrained(folder)
    for texts in [*([text] for text in TEXTS), ["the [SEP] thing", "other"]]:
        assert ours.encode(*texts).ids == theirs(*texts).input_ids
