"""Prints the ISA in use, then a digest of each result that must have the same bits on every machine."""

import hashlib
import itertools
import sys
from pathlib import Path

import numpy as np

import acl_py
from acl_py.functions._transformer import gate, rotary_frequencies, rotary_table, rotate_positions

SHAPES = [(1, 203, 301), (2, 50, 77), (29, 131, 300), (70, 40, 5000)]
ROUNDINGS = ["onnx", "gemmlowp", "ruy", "twice_up"]

rng = np.random.default_rng(5)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def reals(*shape):
    return integers(np.uint16, *shape).astype(np.float32) / np.float32(77777) + np.float32(0.01)


def show(name, *results):
    print(name, hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest())


print(acl_py.current_isa())
for (m, n, k), (a_type, b_type) in itertools.product(SHAPES, itertools.product([np.int8, np.uint8], repeat=2)):
    a, b = integers(a_type, m, k), integers(b_type, k, n)
    zero_points = {"a_zero_point": integers(a_type, m), "b_zero_point": integers(b_type, n)}
    stages = {
        "int32": None,
        "dequantize": acl_py.Dequantize(reals(m), reals(n), bias=reals(n), activation="relu"),
        **{name: acl_py.Requantize(reals(n) / (30 * k), 3, rounding=name) for name in ROUNDINGS},
    }
    operands = [b, np.asfortranarray(b), acl_py.pack(b)]
    for name, stage in stages.items():
        results = [acl_py.matmul(a, operand, stage=stage, **zero_points) for operand in operands]
        show(f"{m}x{n}x{k} {a.dtype} {b.dtype} {name}", *results)
for dtype, axis in itertools.product([np.int8, np.uint8], [None, 0, 1]):
    values, scale, zero_point = acl_py.quantize(reals(37, 101) - np.float32(0.3), dtype, axis=axis)
    show(f"quantize {values.dtype} {axis}", values, scale, acl_py.dequantize(values, scale, zero_point, axis=axis))
weight, x = reals(70, 200) - np.float32(0.4), reals(19, 200) - np.float32(0.4)
for options in [
    {},
    {"rotate": 64, "float_columns": [3, 150], "activation": "gelu"},
    {"bits": 4, "activation": "silu"},
    {"block_size": 16},
    {"block_size": 32},
]:
    layer = acl_py.Linear(weight, reals(70), **options)
    show(f"Linear {options}", layer(x), layer(x[0]), layer.dequantize())
corpus = integers(np.int8, 900, 75)
for metric, count in itertools.product(["dot", "cosine", "l2"], [1, 20]):
    show(f"topk {metric} {count}", *acl_py.topk(integers(np.uint8, count, 75), corpus, 7, metric=metric))
    show(f"Index {metric} {count}", *acl_py.Index(reals(300, 75), metric=metric).search(reals(count, 75), 7))
show("symmetric", acl_py.matmul(corpus[:200], corpus[:200].T))
show("small", acl_py.matmul(integers(np.uint8, 50, 5, 7), integers(np.int8, 50, 7, 9), a_zero_point=9))
for groups, dtype in itertools.product([1, 37], [np.int8, np.uint8]):
    x, w = integers(dtype, 2, 5, 11, 37), integers(dtype, 37, 3, 3, 37 // groups)
    layer = acl_py.Conv(reals(*w.shape) - np.float32(0.4), groups=groups, rotate=16)
    sums = acl_py.conv(x, w, padding=1, groups=groups, x_zero_point=9, w_zero_point=integers(dtype, 37))
    show(f"conv {groups} {x.dtype}", sums, layer(reals(*x.shape) - np.float32(0.3)))
for size, keys in (64, 300), (21, 70):
    q, k, v = (reals(heads, keys, size) * np.float32(4) - np.float32(1.5) for heads in (4, 2, 2))
    bias, cache = reals(keys, keys), acl_py.KVCache()
    results = [acl_py.attention(q[:, :30], k, v, mask=mask) for mask in (None, bias[:30], bias[0] > 0.2)]
    for start, end in itertools.pairwise([0, 1, 2, 13, 14, 37, keys - 1, keys]):
        results.append(acl_py.attention(q[:, start:end], k[:, start:end], v[:, start:end], causal=True, cache=cache))
    show(f"attention {size}", *results)
    show(f"norms {size}", acl_py.layer_norm(k, q[0, 0], q[0, 1], residual=v), acl_py.rms_norm(v, q[0, 0]), gate(k, v))
for size, interleaved in itertools.product([22, 64], [False, True]):
    x, table = reals(9, 3, size), rotary_table(rotary_frequencies(1e6, size), np.arange(9) * 777)
    rotate_positions(x, table, interleaved=interleaved)
    show(f"rotary {size} {interleaved}", table, x)

sys.path.append(str(Path(__file__).parents[1]))
from text import text_fingerprint  # noqa: E402  (it is found only now)

assert (whole_models := text_fingerprint.digests()) == text_fingerprint.STORED, whole_models
