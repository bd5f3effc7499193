"""Arrays of other packages: floats that NumPy lacks, and outputs that may not lend their memory."""

import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range
from support import OnlyDLPack, require_module

import acl_py
from acl_py import Dequantize, Linear, Requantize, dequantize, kernels, quantize
from acl_py.functions import GemmInterleaved

NARROW_FLOATS = [
    *(("ml_dtypes", name) for name in ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]),
    *(("torch", name) for name in ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"]),
]
# Every one of those types holds these exactly.
X = np.float32([[0.5, -1, 3, 6], [-4, 0, 1.5, 2], [1, 1, -0.5, -3]])
SCALES = np.float32([0.5, -1.5, 4])


@pytest.fixture(params=NARROW_FLOATS, ids="-".join)
def narrow(request):
    package, name = request.param
    module = require_module(package)
    if package == "torch":
        return lambda values: module.tensor(values).to(getattr(module, name))
    return lambda values: np.array(values).astype(getattr(module, name))[()]


def test_narrow_floats_are_quantized(narrow):
    values = oracle.quantize(X, SCALES[:, None], 0, np.int8)
    assert_same(quantize(narrow(X), scale=narrow(SCALES), axis=0)[0], values, np.int8)
    assert_same(quantize(narrow(X).T)[0], oracle.quantize(X.T, np.float32(6) / np.float32(127), 0, np.int8), np.int8)
    assert_same(dequantize(values, narrow(SCALES), axis=0), values * SCALES[:, None], np.float32)
    assert_same(Linear(narrow(X), narrow(SCALES))(narrow(X)), oracle.linear(X, X, SCALES), np.float32)


def test_narrow_floats_make_stages(narrow, rng):
    a, b = full_range(rng, (3, 2), np.int8) // 16, full_range(rng, (2, 3), np.int8)
    sums, scales = oracle.product(a, b), narrow(SCALES)
    stage = Dequantize(scales, scales, bias=scales, activation=(narrow(-4.0), narrow(6.0)))
    assert_same(acl_py.matmul(a, b, stage=stage), oracle.dequantize(sums, SCALES, SCALES, SCALES, (-4, 6)), np.float32)
    for rounding in "onnx", "ruy":
        result = acl_py.matmul(a, b, stage=Requantize(scales, 0, np.int16, rounding=rounding))
        assert_same(result, oracle.requantize(sums, SCALES, 0, np.int16, rounding), np.int16)


def test_every_bfloat16_is_widened_exactly():
    ml_dtypes, torch = require_module("ml_dtypes"), require_module("torch")
    bits = np.arange(2**16, dtype=np.uint32)
    bits = bits[bits & 0x7F80 != 0x7F80]
    halves = bits.astype(np.uint16).view(np.int16)
    for scales in halves.view(ml_dtypes.bfloat16), torch.from_numpy(halves).view(torch.bfloat16):
        assert_same(Dequantize(1, scales).b_scale.view(np.uint32), bits << 16, np.uint32)


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_parameters_that_record_gradients_are_read(name):
    torch = require_module("torch")
    weight = torch.nn.Parameter(torch.tensor(X, dtype=getattr(torch, name)))
    assert_same(Linear(weight)(X), oracle.linear(X, X), np.float32)


@pytest.mark.parametrize("dtype", ["int4", "V2", "complex64"])
def test_other_foreign_types_are_not_taken_for_floats(dtype):
    require_module("ml_dtypes")
    with pytest.raises(TypeError, match=r"^x must hold floating-point"):
        quantize(np.zeros(3, dtype))


class CopyingTensor(OnlyDLPack):
    """Like PaddlePaddle's: `__array__` gives a copy, and DLPack the tensor's own memory."""

    def __array__(self, dtype=None, copy=None):
        return self.values.copy()


class OnlyCopies(CopyingTensor):
    def __dlpack__(self, **options):
        return self.values.copy().__dlpack__(**options)


class OnADevice(CopyingTensor):
    """Keeps one copy on the host."""

    def __array__(self, dtype=None, copy=None):
        return self.__dict__.setdefault("on_host", self.values.copy())

    def __dlpack__(self, **options):
        raise BufferError("not in CPU memory")


def configured_and_run(kernel, *arguments):
    kernel.configure(*arguments)
    kernel.run()


A, B = np.full((3, 4), 2, np.uint8), np.full((4, 5), 3, np.int8)
# The call, and the shape, type and value of its result.
WRITERS = {
    "matmul": (lambda out: acl_py.matmul(A, B, out=out), (3, 5), np.int32, 24),
    "packed": (lambda out: acl_py.matmul(A, acl_py.pack(B), out=out), (3, 5), np.int32, 24),
    "gemm": (lambda out: acl_py.gemm(np.float32(A), np.float32(B), out=out), (3, 5), np.float32, 24),
    "interleaved": (lambda out: configured_and_run(GemmInterleaved(), A, B, out), (3, 5), np.int32, 24),
    "lowp": (lambda out: configured_and_run(kernels.GemmLowpKernel(), A, B, out), (3, 5), np.int32, 24),
    "sums": (lambda out: configured_and_run(kernels.MatrixAReductionKernel(), A, out), (3,), np.int32, 8),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_whose_array_is_a_copy_is_written_through_dlpack(writer):
    call, shape, dtype, value = WRITERS[writer]
    out = CopyingTensor(np.zeros(shape, dtype))
    if np.from_dlpack(out).flags.writeable:
        call(out)
        assert (out.values == value).all()
    else:  # older NumPy
        with pytest.raises(ValueError, match="is read-only"):
            call(out)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("kind", [OnlyCopies, OnADevice])
def test_an_output_that_only_gives_copies_is_refused(writer, kind):
    call, shape, dtype, _ = WRITERS[writer]
    with pytest.raises(TypeError, match="must be an array to write into"):
        call(kind(np.zeros(shape, dtype)))


def test_a_numpy_scalar_is_no_output():
    with pytest.raises(ValueError, match=r"^out is read-only"):
        acl_py.matmul(A[0], A[0], out=np.int32(0))
