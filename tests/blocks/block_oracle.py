"""Weights in blocks, written from docs/arithmetic.md with NumPy alone."""

import numpy as np
import oracle

F32 = np.float32


def rounded_runs(x):
    """The integers of `x`, padded to whole runs, and the scale of each."""
    runs = np.pad(np.asarray(x, F32), [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
    peak = np.maximum(np.abs(runs).max(axis=2, keepdims=True), F32(2.0**-119))
    values = np.rint(runs * (F32(127) / peak)).astype(np.int64)
    return values.reshape(len(x), -1), np.broadcast_to(peak / F32(127), runs.shape).reshape(len(x), -1)


def product(x, values, scale, zero_point=0, offset=0, block_size=32):
    """Each parameter broadcasts to (out, blocks)."""
    (outputs, inputs), piece = values.shape, min(block_size, 32)
    blocks = outputs, -(-inputs // block_size)
    scale, offset, zero_point = (np.broadcast_to(each, blocks) for each in (F32(scale), F32(offset), zero_point))
    rounded, x_scale = rounded_runs(x)
    y = np.zeros((len(x), outputs), F32)
    for start in range(0, inputs, piece):
        a, block = rounded[:, start : min(start + piece, inputs)], start // block_size
        exact = a @ (values[:, start : start + piece].astype(np.int64) - zero_point[:, block, None]).T
        term = oracle.fused(exact.astype(F32), scale[:, block], F32(0))
        term = oracle.fused(offset[:, block], a.sum(axis=1, keepdims=True).astype(F32), term)
        y = oracle.fused(term, x_scale[:, start, None], y)
    return y


def parameters_of(layer):
    """The arguments of `product` from a layer's stored arrays, read as the manual describes them."""
    arrays = layer.to_arrays()
    values, found = arrays["weight"], {"block_size": int(arrays["block_size"]), "zero_point": arrays["zero_point"]}
    if arrays["bits"] == 4:
        values = np.dstack([values % 16, values // 16]).reshape(len(values), -1)[:, : layer.in_features]
    for name in "scale", "offset":
        found[name] = arrays[name].astype(F32) if arrays[name].size else F32(0)
        if f"{name}_factor" in arrays:
            found[name] = found[name].repeat(256 // found["block_size"], axis=1) * arrays[f"{name}_factor"]
    return {"values": values, **found}


def assert_same_bits(found, expected):
    assert found.dtype == F32
    np.testing.assert_array_equal(found.view(np.uint32), expected.view(np.uint32))
