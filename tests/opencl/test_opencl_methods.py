"""Each product kernel by name, and what happens where a driver cannot run one."""

import subprocess

import numpy as np
import oracle
import pytest
from opencl_backends import assert_same_bits, forget_calls, on_device, require_opencl
from oracle import SIGN_PAIRS, full_range
from support import require_module, require_program

import acl_py

opencl = require_opencl()
cl = require_module("pyopencl")
cl_array = require_module("pyopencl.array")
calls, devices, methods, programs, views = (
    require_module(f"acl_py.opencl.{name}") for name in ("_call", "_devices", "_methods", "_programs", "_views")
)
Instructions = devices.Instructions
NVIDIA_METHODS = [*methods._HOPPER_GEMMS, methods._LARGE_TENSOR_GEMM, methods._SMALL_TENSOR_GEMM]
each_nvidia_method = pytest.mark.parametrize("method", NVIDIA_METHODS, ids=lambda m: f"{m.kernel}-{m.rows}x{m.columns}")


@pytest.fixture
def fresh_queue():
    """Nothing has been compiled for its context."""
    context = cl.Context([opencl.default_queue().device])
    yield cl.CommandQueue(context)


def check(rng, a_shape, b_shape, a_type=np.uint8, b_type=np.int8, queue=None):
    a, b = full_range(rng, a_shape, a_type), full_range(rng, b_shape, b_type)
    zero_points = {"a_zero_point": full_range(rng, a_shape[-2], a_type), "b_zero_point": 7}
    assert_same_bits(opencl.matmul(a, b, queue=queue, **zero_points), acl_py.matmul(a, b, **zero_points))


@pytest.mark.parametrize(
    ("instructions", "shape", "expected"),
    [
        ("HOPPER", (4, 4096, 4096), ("gemv", 1, 32)),
        ("HOPPER", (32, 4096, 4096), ("hopper_gemm", 32, 128)),
        ("HOPPER", (1000, 1000, 1008), ("hopper_gemm", 64, 128)),
        ("HOPPER", (512, 4096, 4096), ("hopper_gemm", 128, 128)),
        ("HOPPER", (5000, 3000, 7008), ("hopper_gemm", 128, 256)),
        ("HOPPER", (2**31, 256, 16), ("tensor_gemm", 128, 256)),
        ("PTX", (32, 4096, 4096), ("tensor_gemm", 32, 128)),
        ("DOT", (32, 4096, 4096), ("tiled_gemm", 64, 64)),
    ],
)
def test_choice(instructions, shape, expected):
    m, n, k = shape
    a = views.dense_view(0, np.dtype(np.int8), (m, k))
    method = methods.choose_method(Instructions[instructions], 132, a, (m, n))
    assert (method.kernel, method.rows, method.columns) == expected


@each_nvidia_method
@pytest.mark.filterwarnings("error:using .* because:RuntimeWarning")
def test_nvidia_kernel_takes_every_kind_of_product(rng, monkeypatch, method):
    dispatcher = forget_calls(monkeypatch)
    if method.instructions not in (dispatcher.instructions, dispatcher.instructions.fallback):
        pytest.skip("needs such a GPU")
    monkeypatch.setattr(calls, "choose_method", lambda *_: method)
    for signs in SIGN_PAIRS:
        check(rng, (1500, 1300), (1300, 4100), *signs)
    for m, n, k in [(1, 1, 1), (33, 127, 64), (129, 257, 129), (256, 512, 128), (40, 130, 70_001), (5, 9, 9000)]:
        check(rng, (m, k), (k, n))
    check(rng, (3, 1, 70, 200), (50, 200, 300))

    # Rows and matrices that are spaced, repeated or reversed on the device.
    stack, b = full_range(rng, (4, 150, 512), np.uint8), full_range(rng, (2, 272, 260), np.int8)
    placed, packed = cl_array.to_device(dispatcher.queue, stack), opencl.pack(b)
    repeated = cl_array.Array(dispatcher.queue, (2, 150, 272), np.uint8, strides=(0, 0, 1), data=placed.data)
    cuts = [np.s_[1::2, 3::2, 32:304], np.s_[::-2, :, :272], np.s_[:2, ::-1, :272]]
    pairs = [(placed[cut], stack[cut]) for cut in cuts] + [
        (repeated, np.broadcast_to(stack[0, 0, :272], (2, 150, 272)))
    ]
    for device_a, a in pairs:
        assert_same_bits(opencl.matmul(device_a, packed).get(), oracle.product(a, b).astype(np.int32))

    scales = rng.uniform(-1e-4, 1e-4, 260)
    stages = [acl_py.Requantize(scales, 3, rounding=name) for name in ("onnx", "gemmlowp", "twice_up", "ruy")]
    stages += [acl_py.Dequantize(0.5, scales, bias=scales, activation=name) for name in ("relu", "gelu")]
    for options in [*({"stage": stage} for stage in stages), {"dtype": np.int64}]:
        options |= {"b_zero_point": b[0, 0], "bias": np.arange(260)}
        assert_same_bits(opencl.matmul(a, packed, **options), acl_py.matmul(a, b, **options))


@each_nvidia_method
@pytest.mark.filterwarnings("error:using .* because:RuntimeWarning")
def test_nvidia_kernel_takes_every_kind_of_search(rng, monkeypatch, method):
    dispatcher = forget_calls(monkeypatch)
    if method.instructions not in (dispatcher.instructions, dispatcher.instructions.fallback):
        pytest.skip("needs such a GPU")
    monkeypatch.setattr("acl_py.opencl._search._hits.choose_search_method", lambda *_: method)
    for count, size, depth in (1, 129, 16), (150, 50_001, 208), (5, 300, 70_000):
        queries, corpus = full_range(rng, (count, depth), np.uint8), full_range(rng, (size, depth), np.int8)
        for options in {"metric": "dot"}, {"metric": "l2", "where": rng.random(size) < 0.5}:
            for placed in on_device(corpus), opencl.pack(corpus.T):
                assert_same_bits(
                    opencl.topk(queries, placed, 30, **options), oracle.nearest(queries, corpus, 30, **options)
                )


@pytest.mark.parametrize("method", [NVIDIA_METHODS[0], NVIDIA_METHODS[-1]], ids=["hopper_gemm", "tensor_gemm"])
@pytest.mark.parametrize(
    ("sink", "options"),
    [
        (("output",), {"OUT": "uint", "STAGE": 0, "ACCUMULATE": 0}),
        (("search", "sift"), {"SEARCH": 1, "B_IN_ROWS": 1, "METRIC": 2, "MASKED": 1}),
    ],
    ids=["product", "search"],
)
def test_nvidia_kernel_compiles_without_a_gpu(method, sink, options):
    options = {"A_SIGNED": 0, "B_SIGNED": 1, "SPLIT": 0, "WIDE": 0} | options
    text, flags = programs.text_and_flags(method.source(sink, tuple(options.items())), method.items)
    command = [require_program("clang-15"), "-target", "nvptx64", "-x", "cl", "-S", "-O0", *flags, "-", "-o", "-"]
    ptx = programs.retarget_for_hopper(subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE).stdout)
    assert b".target sm_90a" in ptx
    assert (b"\twgmma.mma_async" if method.instructions is Instructions.HOPPER else b"\tmma.sync") in ptx


def check_search(rng, queries_shape, corpus_shape, queue):
    queries, corpus = full_range(rng, queries_shape, np.uint8), full_range(rng, corpus_shape[::-1], np.int8)
    assert_same_bits(opencl.topk(queries, corpus, 5, queue=queue), oracle.nearest(queries, corpus, 5))


@pytest.mark.parametrize("faulty", ["DOT", "PTX", "HOPPER"])
@pytest.mark.parametrize("operation", [check, check_search])
@pytest.mark.parametrize(("fault", "cause"), [(("tile", 0), "does not build"), (("A_SIGNED", 1), "gave a wrong")])
def test_faulty_kernel_gives_way(rng, monkeypatch, fresh_queue, faulty, operation, fault, cause):
    dispatcher, faulty, build = calls.Dispatcher(fresh_queue), Instructions[faulty], programs._build
    is_real = faulty in (dispatcher.instructions, dispatcher.instructions.fallback)
    # The GEMV is the one kernel in which portable code can stand in for other instructions.
    can_use_gemv = faulty is Instructions.DOT or (faulty is Instructions.PTX and operation is check)
    if not is_real and not can_use_gemv:
        pytest.skip("needs such a GPU")
    dispatcher.instructions = faulty

    def build_wrongly(context, device, source, items):
        if source.instructions is faulty:
            source = source._replace(options=tuple(dict([*source.options, fault]).items()))
            if not is_real and cause != "does not build":
                files = tuple("portable" if file == "ptx" else file for file in source.files)
                source = source._replace(instructions=Instructions.PORTABLE, files=files)
        return build(context, device, source, items)

    monkeypatch.setattr("acl_py.opencl._dispatcher._dispatcher_of", lambda queue: dispatcher)
    monkeypatch.setattr(programs, "_build", build_wrongly)
    with pytest.warns(RuntimeWarning, match=f"using {faulty.fallback.value} .* {cause}") as warned:
        operation(rng, (20 if is_real else 2, 48), (48, 36), queue=fresh_queue)
    assert dispatcher.instructions is faulty.fallback
    assert [warning.filename for warning in warned] == [__file__]


def test_work_groups_shrink_to_the_kernels_limit(rng, monkeypatch, fresh_queue):
    sizes, enqueue = set(), programs.CompiledKernel.enqueue

    def note_size(kernel, *arguments):
        sizes.add(kernel.items)
        return enqueue(kernel, *arguments)

    if devices.best_instructions(fresh_queue.device) is not Instructions.DOT:
        monkeypatch.setenv("ACL_PY_OPENCL_PORTABLE", "1")
    monkeypatch.setattr(programs, "_most_items", lambda kernel, device: 48)
    monkeypatch.setattr(programs.CompiledKernel, "enqueue", note_size)
    check(rng, (70, 300), (300, 133), queue=fresh_queue)
    check(rng, (2, 9000), (9000, 5), queue=fresh_queue)
    assert sizes == {32}
