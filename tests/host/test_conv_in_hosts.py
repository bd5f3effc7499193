"""Convolutions beside signals, small stacks and other floating-point modes, and in little memory."""

import float_modes
import numpy as np
import pytest
from hosting import run_host
from oracle import assert_same
from test_interrupt_passes import interrupt, repeated, untouched  # noqa: F401

from acl_py import Conv, conv

KINDS = {"pointwise": ((32, 1, 1, 32), 1), "patches": ((32, 3, 3, 32), 1), "depthwise": ((32, 9, 9, 1), 32)}
every_kind = pytest.mark.parametrize(("shape", "groups"), KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("threads", [1, 2])
@every_kind
def test_ctrl_c_stops_conv(interrupt, shape, groups, threads):  # noqa: F811
    x, w = repeated(np.ones(32, np.uint8), 1, 4000, 4000, 32), np.ones(shape, np.int8)
    out = untouched(np.int32, *x.shape)
    interrupt(lambda: conv(x, w, padding="same", groups=groups, out=out, threads=threads))
    assert not out[0, -1, -1].any()


@every_kind
def test_ctrl_c_stops_a_layer(interrupt, shape, groups):  # noqa: F811
    x, layer = repeated(np.float32(1), 1, 4000, 4000, 32), Conv(np.ones(shape), padding="same", groups=groups)
    out = untouched(np.float32, *x.shape)
    interrupt(lambda: layer(x, out=out, threads=1))
    assert not out[0, -1, -1].any()


@pytest.mark.parametrize("mode", float_modes.MODES)
@every_kind
def test_every_mode_gives_the_same_bits(rng, shape, groups, mode):
    x, weight = rng.standard_normal((2, 20, 20, 32)), rng.standard_normal(shape)
    x[1] *= 1e-37

    def results():
        layer = Conv(weight, groups=groups, rotate=16)
        return layer(x, threads=2), layer.dequantize()

    with float_modes.entered(mode):
        found = results()
    for actual, expected in zip(found, results(), strict=True):
        assert_same(actual, expected, np.float32)


def test_32_kib_of_stack_is_enough():
    run_host(f"""
        import acl_py
        x = rng.standard_normal((2, 20, 20, 32), np.float32)
        def digest():
            layers = [acl_py.Conv(np.ones(shape), groups=groups) for shape, groups in {list(KINDS.values())}]
            return [layer(x, threads=2).tobytes() for layer in layers]
        threading.stack_size(32 << 10)
        assert in_thread(digest) == digest()
    """)


def test_the_patches_never_all_exist():
    """They would take 98 MiB."""
    run_host("""
        import re, acl_py
        def peak_kib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        x, w = np.ones((1, 256, 256, 32), np.uint8), np.ones((4, 7, 7, 32), np.int8)
        before = peak_kib()
        acl_py.conv(x, w, padding=3, threads=2)
        assert peak_kib() - before < 12 << 10
    """)
