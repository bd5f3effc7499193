"""A Llama of transformers as a GGUF file, and llama.cpp's own runs of such a file."""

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


def _names_of_copies(name: str, blocks: int, repeats: int) -> list[str]:
    if not name.startswith("blk."):
        return [name]
    _, block, rest = name.split(".", 2)
    return [f"blk.{int(block) + blocks * repeat}.{rest}" for repeat in range(repeats)]


def write_gguf(model: Any, tokenizer: Any, path: Path, kind: str = "F32", repeats: int = 1) -> None:
    """As llama.cpp's tools would for a model with SmolLM2's tokenizer. `kind` is F32, Q8_0 or Q4_0.

    The model's blocks are written `repeats` times over, which makes a large file quickly.
    """
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    blocks = config.num_hidden_layers
    writer.add_block_count(blocks * repeats)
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
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, blocks)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 2, config.head_dim // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        # Vectors stay in float32, and the embedding table, which is also the output layer, keeps 8 bits.
        stored = gguf.GGMLQuantizationType[
            "F32" if kind == "F32" or values.ndim == 1 else "Q8_0" if "embed_tokens" in name else kind
        ]
        data = gguf.quants.quantize(values, stored)
        for copy_name in _names_of_copies(str(names.get_name(name, [".weight"])), blocks, repeats):
            writer.add_tensor(copy_name, data, raw_dtype=stored)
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


_SILENT = ctypes.CFUNCTYPE(None)(lambda: None)


class Model:
    """A GGUF file in libllama, with room for `context` tokens."""

    def __init__(self, library: Path, path: Path, context: int = 512) -> None:
        self._library = ctypes.CDLL(str(library))
        self._call("log_set", _SILENT, None)
        self._call("backend_init")
        model = self._call("model_load_from_file", bytes(path), self._call("model_default_params", returns=_Options))
        options = self._call("context_default_params", returns=_Options)
        ctypes.c_uint32.from_buffer(options).value = context  # the first of the options in every release
        self._context = model and self._call("init_from_model", model, options)
        if not self._context:
            raise SystemExit(f"llama.cpp could not load {path}")
        self._words = self._call("vocab_n_tokens", self._call("model_get_vocab", model), returns=c_int32)

    def _call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = self._library[f"llama_{name}"]
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def set_threads(self, threads: int) -> None:
        self._call("set_n_threads", self._context, threads, threads)

    def forget_from(self, position: int) -> None:
        self._call("memory_seq_rm", self._call("get_memory", self._context), 0, position, -1)

    def read(self, tokens: NDArray[np.int32], kept: int = 1) -> NDArray[np.float32]:
        """Return the logits after each of the last `kept` tokens, which last until the next call."""
        wanted = np.arange(len(tokens)) >= len(tokens) - kept
        batch = _Batch(len(tokens), tokens.ctypes.data, wants_logits=wanted.ctypes.data)
        if self._call("decode", self._context, batch, returns=c_int32):
            raise SystemExit("llama.cpp could not run the model")
        found = self._call("get_logits", self._context, returns=ctypes.POINTER(ctypes.c_float))
        return np.ctypeslib.as_array(found, (kept, self._words))

    def all_logits(self, tokens: NDArray[np.int32]) -> NDArray[np.float32]:
        parts = np.split(tokens, range(TOKENS_AT_ONCE, len(tokens), TOKENS_AT_ONCE))
        return np.concatenate([self.read(some, len(some)).copy() for some in parts])
