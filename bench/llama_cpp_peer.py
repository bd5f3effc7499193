"""A Llama of transformers as a GGUF file, and llama.cpp's own predictions from such a file."""

import ctypes
import json
from ctypes import c_int32, c_void_p
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

# With 32 or more, a build that has BLAS multiplies in float32 and leaves its quantized kernels out.
TOKENS_AT_ONCE = 16


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """In float32, as llama.cpp's converter would for a model with SmolLM2's tokenizer."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    words = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(words["vocab"], key=words["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in words["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 2, config.head_dim // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(str(names.get_name(name, [".weight"])), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class _Options(ctypes.Structure):
    """Room for any release's options, which are passed on as they came."""

    _fields_ = (("words", ctypes.c_uint64 * 64),)


class _Batch(ctypes.Structure):
    _fields_ = (
        ("count", c_int32),
        ("tokens", c_void_p),
        ("unused", c_void_p * 4),
        ("wants_logits", c_void_p),
    )


def logits(library: Path, path: Path, tokens: NDArray[np.int32], threads: int) -> NDArray[np.float32]:
    """After each of up to 512 tokens. `library` is libllama."""
    loaded = ctypes.CDLL(str(library))

    def call(name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = loaded[f"llama_{name}"]
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    silent = ctypes.CFUNCTYPE(None)(lambda: None)
    call("log_set", silent, None)
    call("backend_init")
    model = call("model_load_from_file", bytes(path), call("model_default_params", returns=_Options))
    context = model and call("init_from_model", model, call("context_default_params", returns=_Options))
    if not context:
        raise SystemExit(f"llama.cpp could not load {path}")
    call("set_n_threads", context, threads, threads)
    words = call("vocab_n_tokens", call("model_get_vocab", model), returns=c_int32)
    result, wanted = np.empty((len(tokens), words), np.float32), np.ones(TOKENS_AT_ONCE, np.int8)
    for first in range(0, len(tokens), TOKENS_AT_ONCE):
        some = tokens[first : first + TOKENS_AT_ONCE]
        batch = _Batch(len(some), some.ctypes.data, wants_logits=wanted.ctypes.data)
        if call("decode", context, batch, returns=c_int32):
            raise SystemExit(f"llama.cpp could not run {path}")
        found = call("get_logits", context, returns=ctypes.POINTER(ctypes.c_float))
        result[first : first + len(some)] = np.ctypeslib.as_array(found, (len(some), words))
    call("free", context)
    call("model_free", model)
    call("log_set", None, None)
    return result
