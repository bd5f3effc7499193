"""`conv`, `pack_filters` and `Conv`."""

import numpy as np
import oracle
from convolution import conv_oracle
from oracle import assert_same

import acl_py
from layouts.joining import joins, takes_no_arrays

takes_no_arrays(
    "acl_py.PackedFilters", "acl_py.PackedFilters.unpack", "acl_py.Conv.dequantize", "acl_py.Conv.to_arrays"
)
SETTINGS = "stride padding dilation groups"


def geometry(trial):
    return conv_oracle.random_geometry(trial.rng, *trial.sizes(14, 50))


@joins("acl_py.conv", "acl_py.pack_filters", not_arrays=f"{SETTINGS} stage dtype", routes=["depthwise"], trials=150)
def conv(trial):
    x_shape, w_shape, settings = geometry(trial)
    x, w = trial.bytes(*x_shape), trial.bytes(*w_shape)
    terms = {
        "x_zero_point": trial.bytes(trial.one_of(1, len(x)), dtype=x.dtype.type),
        "w_zero_point": trial.bytes(trial.one_of(1, len(w)), dtype=w.dtype.type),
        "bias": trial.rng.integers(-9999, 9999, len(w)),
    }
    sums, scale = conv_oracle.conv(x, w, **settings, **terms), trial.floats(len(w)) / 1000
    stage, expected = trial.one_of(
        (None, sums),
        (None, sums.astype(np.int32)),
        (acl_py.Requantize(scale), oracle.requantize(sums, scale)),
        (acl_py.Dequantize(b_scale=scale), oracle.dequantize(sums, b_scale=scale)),
    )
    if trial.chance():
        w = trial.call(acl_py.pack_filters, w, groups=settings["groups"])
    out = trial.output(np.zeros_like(expected))
    trial.call(acl_py.conv, x, w, **settings, **terms, stage=stage, out=out, threads=trial.threads())
    assert_same(out, expected, expected.dtype)
    if x.size and out.size and not trial.plans:
        trial.routes.add("depthwise")  # Every other way is a product.


@joins(
    "acl_py.Conv",
    "acl_py.Conv.__call__",
    "acl_py.Conv.from_arrays",
    not_arrays=f"{SETTINGS} activation rotate",
    trials=100,
)
def conv_layer(trial):
    x_shape, w_shape, settings = geometry(trial)
    x, weight, bias = trial.floats(*x_shape), trial.floats(*w_shape), trial.floats(w_shape[0])
    settings["rotate"] = trial.one_of(None, 16)
    layer, expected = trial.call(acl_py.Conv, weight, bias, **settings), conv_oracle.layer(x, weight, bias, **settings)
    if trial.chance():
        layer = trial.call(acl_py.Conv.from_arrays, layer.to_arrays())
    out = trial.output(np.zeros_like(expected))
    trial.call(layer.__call__, x, out=out, threads=trial.threads())
    assert_same(out, expected, np.float32)
