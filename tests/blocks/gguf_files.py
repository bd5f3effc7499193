"""GGUF files of random weights, written by the `gguf` package."""

import numpy as np
import pytest
from support import require_module

gguf = require_module("gguf")

# Where a block of each type has its float16 fields.
HALVES = {"Q4_0": [0], "Q5_0": [0], "Q8_0": [0], "IQ4_NL": [0], "Q6_K": [208]}
HALVES |= {name: [0, 2] for name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")}
HALVES |= {"Q2_K": [80, 82], "Q3_K": [108], "IQ4_XS": [0], "MXFP4": []}


def random_blocks(rng, kind, *shape):
    """Every bit is random, except that the floats are finite."""
    if kind == "MXFP4" and not hasattr(gguf.GGMLQuantizationType, kind):
        pytest.skip("the oldest gguf, which CI also tests, lacks this type")
    count, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = rng.integers(0, 256, (*shape[:-1], shape[-1] // count, size), np.uint8)
    for start in HALVES.get(kind, []):
        blocks[..., start + 1] &= 0xBF
    if kind == "MXFP4":
        blocks[..., 0] = 104 + blocks[..., 0] % 40  # exponents within the range of float16
    return kind, blocks.reshape(*shape[:-1], -1)


def quantized(kind, real):
    return kind, gguf.quants.quantize(real, gguf.GGMLQuantizationType[kind])


def dequantized(kind, data):
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[kind])


def write(path, tensors, settings=(), architecture="llama", **options):
    """`tensors` maps names to (type, data), and `settings` the writer's methods, less "add_", to their arguments."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for name, value in dict(settings).items():
        getattr(writer, f"add_{name}")(*value if isinstance(value, tuple) else [value])
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
