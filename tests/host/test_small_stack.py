"""Everything runs on the smallest stack that Python gives a thread, as NumPy does."""

import pytest
from hosting import run_host

import acl_py

CALLS = """
    import acl_py, routes
    from acl_py import kernels
    from acl_py.functions import GemmInterleaved
    from acl_py.runtime import Scheduler

    def products():
        stages = [None, acl_py.Requantize(1e-4, rounding="ruy"), acl_py.Dequantize(0.5, activation="gelu")]
        for route in [*routes.ROUTES.values(), routes.Route("tiny", 8, 8, 8, packed=True)]:
            x = oracle.full_range(rng, (route.m, route.k), np.uint8)
            for y in (oracle.full_range(rng, (route.k, route.n), np.int8) // divisor for divisor in (1, 4)):
                yield from (acl_py.matmul(*route.lay_out(x, y), stage=stage, threads=route.threads) for stage in stages)
            yield acl_py.gemm(*route.lay_out(x.astype("f4") % 4, y.astype("f4")), threads=route.threads)
        yield acl_py.matmul(a, a.T)
        yield acl_py.matmul(a.reshape(20, 10, 300)[:, :4], b, a_zero_point=np.arange(20).reshape(20, 1, 1))
        yield acl_py.pack(b).unpack()

    def jobs():
        for options in {}, {"rotate": 256, "float_columns": [1]}, {"bits": 4}, {"block_size": 16}:
            layer = acl_py.Linear(b.T / 9, **options)
            yield from (layer(a / 7), layer(a[0].astype("f2")), layer.dequantize())
        for metric in "dot", "cosine", "l2":
            for corpus in b.T, acl_py.pack(b):
                yield from (acl_py.topk(queries, corpus, 5, metric=metric)[1] for queries in (a, a[0]))
        for axis in None, 0, 1:
            yield acl_py.dequantize(*acl_py.quantize(a.reshape(-1, 4) / 3, axis=axis), axis=axis)

    def parts():
        c, rows, cols = np.zeros((200, 250), np.int32), np.zeros(200, np.int32), np.zeros(250, np.int32)
        for kernel, arguments in [
            (kernels.GemmLowpKernel(), (a, b, c)),
            (kernels.MatrixAReductionKernel(), (a, rows)),
            (kernels.MatrixBReductionKernel(), (b, cols)),
            (kernels.OffsetContributionKernel(), (c, cols, rows, 300, 1, 2)),
        ]:
            kernel.configure(*arguments)
            Scheduler(2).schedule(kernel)
        function, gemv = GemmInterleaved(), kernels.GemvPretransposedKernel()
        function.configure(a, b, c, beta=1)
        function.run(threads=2)
        gemv.configure(a[0], b, cols)
        gemv.pretranspose_b(bytearray(gemv.pretransposed_size), b)
        gemv.run()
        yield from (c, cols)

    def digest():
        global rng
        rng = np.random.default_rng(0)
        return [result.tobytes() for group in (products, jobs, parts) for result in group()]

    expected = digest()
    threading.stack_size(32 << 10)
    assert in_thread(digest) == expected
"""


@pytest.mark.parametrize("name", acl_py.available_isas())
def test_32_kib_is_enough(name):
    run_host(CALLS, ACL_PY_ISA=name)
