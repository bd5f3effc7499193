import numpy as np
import oracle
import pytest
from convolution import conv_oracle
from downstream import ACL, described, described_images
from oracle import assert_same, full_range

import acl_py

SLIDING = [(2, 1, 1, 0), (1, 2, 2, 3)]  # stride, dilation, before and after, for each axis
SETTINGS = {"stride": (2, 1), "dilation": (1, 2), "padding": [(1, 0), (2, 3)]}


def conv(later, x, filters, out, sliding=None, **options):
    options = {name: described(value) for name, value in options.items()}
    return later.conv(described_images(x), filters, described_images(out), sliding, **options)


@pytest.mark.parametrize("groups", [1, 2, 40])
def test_conv_is_as_documented(isa, later, rng, groups):
    x, w = (
        full_range(rng, (2, 40, 7, 9), np.uint8).transpose(0, 2, 3, 1),
        full_range(rng, (40, 3, 2, 40 // groups), np.int8),
    )
    filters, x_zero, w_zero = acl_py.pack_filters(w, groups=groups), np.int32([3, 200]), np.arange(40, dtype=np.int32)
    sums = conv_oracle.conv(x, w, **SETTINGS, groups=groups, x_zero_point=x_zero, w_zero_point=w_zero, bias=w_zero)
    terms = {"a_zero_point": x_zero, "b_zero_point": w_zero, "bias": w_zero}

    out = np.ones(sums.shape, np.int64)
    assert conv(later, x, filters, out, SLIDING, **terms, accumulate=True, threads=2) == ACL.OK
    assert_same(out, sums + 1, np.int64)
    out, scale = np.empty(sums.shape, np.int8), np.linspace(1e-4, 1e-3, 40, dtype=np.float32)
    assert conv(later, x, filters, out, SLIDING, **terms, stage=ACL.REQUANTIZE_ONNX, scale=scale) == ACL.OK
    assert_same(out, oracle.requantize(sums, scale), np.int8)
    out = np.empty((2, 5, 8, 40), np.int32)
    assert conv(later, x, filters, out) == ACL.OK
    assert_same(out, conv_oracle.conv(x, w, groups=groups))
    assert conv(later, x[:0], filters, out[:0]) == ACL.OK


def test_bad_calls_are_refused(later):
    x, filters = np.ones((2, 5, 5, 4), np.uint8), acl_py.pack_filters(np.ones((6, 3, 3, 4), np.int8))
    out, wider = np.empty((2, 3, 3, 6), np.int32), np.empty((2, 3, 4, 6), np.int32)
    for arguments, options, status in [
        ((x, acl_py.pack(x), out), {}, ACL.BAD_FILTERS),
        ((x, acl_py.PackedFilters.__new__(acl_py.PackedFilters), out), {}, ACL.BAD_FILTERS),
        ((x.astype(np.int32), filters, out), {}, ACL.BAD_IMAGES),
        ((x[..., :3], filters, out), {}, ACL.BAD_IMAGES),
        ((x, filters, wider), {}, ACL.BAD_IMAGES),
        ((x, filters, out[:1]), {}, ACL.BAD_IMAGES),
        ((x[:, :2], filters, out), {}, ACL.BAD_SLIDING),
        ((x, filters, out, [(0, 1, 0, 0)] * 2), {}, ACL.BAD_SLIDING),
        ((x, filters, out, [(1, 1, -1, 1)] * 2), {}, ACL.BAD_SLIDING),
        ((x, filters, out, [(1, 2**31, 0, 0)] * 2), {}, ACL.BAD_SLIDING),
        ((x, filters, out.astype(np.int8)), {}, ACL.BAD_OUT),
        ((x, filters, wider[:, :, :3]), {}, ACL.BAD_OUT),
        ((x, filters, np.broadcast_to(out[0], out.shape)), {}, ACL.BAD_OUT),
        ((out.reshape(-1).view(np.uint8)[: x.size].reshape(x.shape), filters, out), {}, ACL.BAD_OVERLAP),
        ((x, filters, out), {"a_zero_point": np.int32([1, 2, 3])}, ACL.BAD_ZERO_POINT),
        ((x, filters, out), {"bias": np.int32([2**31 - 1])}, ACL.OUT_OF_RANGE),
        ((x, filters, out), {"threads": -1}, ACL.BAD_THREADS),
    ]:
        assert conv(later, *arguments, **options) == status
