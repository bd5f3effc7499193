"""Small models of every architecture, as a config and tensors. Only NumPy is needed, and the values never change."""

import hashlib
import math

import numpy as np

VOCABULARY = 300
# No size is a multiple of a tile, or of the rotation.
WIDTH, INNER, HEADS, BLOCKS = 72, 100, 3, 2


def noise(name, *shape):
    """Uniform from -1 to 1. NumPy's generators do not promise to keep their values, so these come from a hash."""
    count = math.prod(shape)
    integers = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * count), "<i2")
    return (integers.astype(np.float32) / np.float32(32768)).reshape(shape)


def token_ids(name, count):
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * count), "<u2").astype(np.intp) % VOCABULARY


def linear(name, outputs, inputs, bias=True, gain=1.5):
    tensors = {f"{name}.weight": noise(name, outputs, inputs) * np.float32(gain / math.sqrt(inputs))}
    return tensors | ({f"{name}.bias": noise(f"{name}.bias", outputs) / 2} if bias else {})


def norm(name, width, bias=True):
    """One feature is far larger than the rest, as in trained models."""
    tensors = {f"{name}.weight": 1 + noise(name, width) / 4}
    if bias:
        tensors[f"{name}.bias"] = noise(f"{name}.bias", width) / 4
    tensors[f"{name}.bias" if bias else f"{name}.weight"][5] = 6
    return tensors


_BERT_BLOCK = {
    "square": ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"],
    "feed_forward": ["intermediate.dense", "output.dense"],
    "norms": ["attention.output.LayerNorm", "output.LayerNorm"],
}
_ENCODER_BLOCKS = {
    "mpnet": _BERT_BLOCK
    | {"square": [f"attention.attn.{name}" for name in "qkvo"], "norms": ["attention.LayerNorm", "output.LayerNorm"]},
    "distilbert": {
        "square": ["attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"],
        "feed_forward": ["ffn.lin1", "ffn.lin2"],
        "norms": ["sa_layer_norm", "output_layer_norm"],
    },
}
ENCODERS = {
    "bert": "Bert",
    "distilbert": "DistilBert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "mpnet": "MPNet",
}
_CLASSIFIERS = {"bert": ("bert.pooler.dense", "classifier"), "distilbert": ("pre_classifier", "classifier")}
POSITIONS = 200


def encoder(kind="bert", labels=(), **settings):
    sizes = {
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_hidden_layers": BLOCKS,
    }
    if kind == "distilbert":
        sizes = {"dim": WIDTH, "hidden_dim": INNER, "n_heads": HEADS, "n_layers": BLOCKS}
    config = {
        "model_type": kind,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": POSITIONS,
        "pad_token_id": 1,
        **sizes,
    }
    tensors = norm("embeddings.LayerNorm", WIDTH)
    tensors["embeddings.word_embeddings.weight"] = noise("words", VOCABULARY, WIDTH)
    tensors["embeddings.position_embeddings.weight"] = noise("positions", POSITIONS, WIDTH)
    if kind == "mpnet":
        tensors["encoder.relative_attention_bias.weight"] = 4 * noise("relative", 32, HEADS)
    elif kind != "distilbert":
        tensors["embeddings.token_type_embeddings.weight"] = noise("types", 2, WIDTH)
    names = _ENCODER_BLOCKS.get(kind, _BERT_BLOCK)
    for index in range(BLOCKS):
        block = f"{'transformer' if kind == 'distilbert' else 'encoder'}.layer.{index}."
        for name in names["square"]:
            tensors |= linear(block + name, WIDTH, WIDTH)
        for name in names["norms"]:
            tensors |= norm(block + name, WIDTH)
        up, down = names["feed_forward"]
        tensors |= linear(block + up, INNER, WIDTH) | linear(block + down, WIDTH, INNER)
    if labels:
        config["architectures"] = [f"{ENCODERS[kind]}ForSequenceClassification"]
        config["id2label"] = {str(index): label for index, label in enumerate(labels)}
        tensors = {f"{kind.removeprefix('xlm-')}.{name}": tensor for name, tensor in tensors.items()}
        first, second = _CLASSIFIERS.get(kind, ("classifier.dense", "classifier.out_proj"))
        tensors |= linear(first, WIDTH, WIDTH) | linear(second, len(labels), WIDTH)
    return config | settings, tensors


def decoder(kind="llama", **settings):
    config = {
        "model_type": kind,
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": BLOCKS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 22,
        "max_position_embeddings": 700,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 0,
        "eos_token_id": 2,
    } | settings
    width, inner, head_size = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    q_width, kv_width = (config[f"num_{part}_heads"] * head_size for part in ("attention", "key_value"))
    attention_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    tensors = {"model.embed_tokens.weight": noise("words", VOCABULARY, width)} | norm("model.norm", width, bias=False)
    if not config.get("tie_word_embeddings"):
        tensors |= linear("lm_head", VOCABULARY, width, bias=False, gain=3)
    for index in range(BLOCKS):
        block = f"model.layers.{index}."
        for name, outputs in ("q", q_width), ("k", kv_width), ("v", kv_width):
            tensors |= linear(f"{block}self_attn.{name}_proj", outputs, width, attention_bias or kind == "qwen2")
        tensors |= linear(f"{block}self_attn.o_proj", width, q_width, attention_bias)
        for name, outputs, inputs in ("gate", inner, width), ("up", inner, width), ("down", width, inner):
            tensors |= linear(f"{block}mlp.{name}_proj", outputs, inputs, mlp_bias)
        for name in "input_layernorm", "post_attention_layernorm":
            tensors |= norm(block + name, width, bias=False)
        for name in ("q_norm", "k_norm") if kind == "qwen3" else ():
            tensors[f"{block}self_attn.{name}.weight"] = 1 + noise(block + name, head_size) / 2
    return config, tensors


LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 40,
}
