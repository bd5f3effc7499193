"""`Linear`, with a scale for each output or for each block."""

import linear_oracle
import numpy as np
from blocks import block_oracle
from oracle import assert_same, full_range

from acl_py import Linear
from layouts.joining import joins, takes_no_arrays

takes_no_arrays("acl_py.Linear.to_arrays")


def check_call(trial, layer, x, expected):
    """Leading axes of `x` are rows too, so some calls have two of them."""
    leading = (2, len(x) // 2) if len(x) % 2 == 0 and trial.chance() else (len(x),)
    out = trial.output(np.zeros((*leading, layer.out_features), np.float32))
    trial.call(layer.__call__, x.reshape(*leading, -1), out=out, threads=trial.threads())
    assert_same(out, expected.reshape(out.shape), np.float32)


@joins("acl_py.Linear", "acl_py.Linear.__call__", not_arrays="activation rotate bits block_size")
def linear(trial):
    rows, outputs, inputs = trial.sizes(70, 150, 300)
    x, weight, bias = trial.floats(rows, inputs), trial.floats(outputs, inputs), trial.floats(outputs)
    options = {"activation": trial.one_of(None, "relu", "gelu"), "rotate": trial.one_of(None, None, 8, 64)}
    if inputs > 2 and trial.chance(0.3):
        options["float_columns"] = trial.rng.choice(inputs, 2, replace=False)
    layer = trial.call(Linear, weight, bias, **options)
    check_call(trial, layer, x, linear_oracle.linear(x, weight, bias, **options))


@joins(
    *("acl_py.Linear.from_quantized", "acl_py.Linear.from_arrays", "acl_py.Linear.dequantize"),
    not_arrays="activation bits block_size",
)
def linear_from_integers(trial):
    rows, outputs, inputs = trial.sizes(40, 100, 200)
    bits, block_size = trial.one_of((8, None), (8, None), (8, 32), (4, 32), (4, 16))
    shape = (outputs,) if block_size is None else (outputs, -(-inputs // block_size))
    dtype = trial.one_of(np.int8, np.uint8)
    values, zero_point = (full_range(trial.rng, each, dtype) >> (8 - bits) for each in ((outputs, inputs), shape))
    x, scale, offset, bias = (trial.floats(*each) for each in ((rows, inputs), shape, shape, (outputs,)))
    options = {"offset": offset, "bias": bias, "bits": bits, "block_size": block_size}
    layer = trial.call(Linear.from_quantized, values, scale, zero_point, **options)
    if trial.chance():
        layer = trial.call(Linear.from_arrays, layer.to_arrays())

    if block_size is None:
        expected = linear_oracle.from_quantized(x, values, scale, zero_point, offset, bias)
    else:
        expected = block_oracle.product(x, values, scale, zero_point, offset, block_size) + bias
    check_call(trial, layer, x, expected)

    def for_each_weight(parameter):
        return parameter.reshape(outputs, -1).repeat(block_size or inputs, axis=1)[:, :inputs]

    centred = (values.astype(np.int64) - for_each_weight(zero_point)).astype(np.float32)
    weight = centred * for_each_weight(scale) + for_each_weight(offset)
    wanted = trial.rng.integers(-outputs, outputs, (2, 3))
    assert_same(trial.call(layer.dequantize, wanted), weight[wanted], np.float32)


@joins("acl_py.Linear", not_arrays="bias activation rotate float_columns bits block_size", trials=20)
def linear_rounded_in_blocks(trial):
    """The fitted scales have no oracle, so the layer is compared with that of a plain copy."""
    weight, bits = trial.floats(*trial.sizes(40, 200)), trial.one_of(4, 8)
    layer = trial.call(Linear, weight, bits=bits, block_size=32)
    assert_same(layer.dequantize(), Linear(weight, bits=bits, block_size=32).dequantize(), np.float32)
