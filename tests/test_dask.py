"""acl_py.dask, in this process and on a cluster of two."""

import math
import os
import pickle
import time

import numpy as np
import oracle
import pytest
from index_oracle import Ranking
from oracle import assert_same, full_range
from support import require_module, run_python

import acl_py
from acl_py import Dequantize, Requantize

da = require_module("dask.array")
distributed = require_module("distributed")
matmul = require_module("acl_py.dask").matmul
topk = require_module("acl_py.dask").topk
TASKS = require_module("acl_py.dask._matmul_tasks")


def computed(lazy):
    result = lazy.compute(scheduler="synchronous")
    assert (result.shape, result.dtype) == (lazy.shape, lazy.dtype)
    return result


def chunked(rng, array):
    """Cut at random places, which makes some empty chunks too."""
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(3))) for size in array.shape]
    chunks = [tuple(np.diff([0, *places, size]).tolist()) for places, size in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, chunks=tuple(chunks))


@pytest.mark.parametrize("dtypes", oracle.SIGN_PAIRS)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        *(((9, 20), (20, 11)), ((20,), (20, 11)), ((9, 20), (20,)), ((20,), (20,)), ((1, 1), (1, 1))),
        *(((2, 1, 5, 8), (3, 8, 4)), ((3, 5, 8), (8,)), ((8,), (3, 8, 4))),
        *(((4, 0), (0, 5)), ((0, 6), (6, 5)), ((4, 6), (6, 0)), ((0, 4, 6), (6, 5))),
    ],
)
def test_any_shapes_and_chunks(rng, dtypes, a_shape, b_shape):
    a, b = full_range(rng, a_shape, dtypes[0]), full_range(rng, b_shape, dtypes[1])
    m, n = a_shape[-2] if a.ndim > 1 else 1, b_shape[-1] if b.ndim > 1 else 1
    options = {
        "a_zero_point": full_range(rng, m, a.dtype),
        "b_zero_point": full_range(rng, n, b.dtype),
        "bias": full_range(rng, n, np.int16),
    }
    given = {name: chunked(rng, value) if rng.random() < 0.5 else value for name, value in options.items()}
    assert_same(computed(matmul(chunked(rng, a), chunked(rng, b), **given)), oracle.product(a, b, **options))


@pytest.mark.parametrize("depth", [7, 30], ids=["K in parts", "K whole"])
def test_stages_are_applied_once(rng, depth):
    a, b = full_range(rng, (2, 9, 30), np.uint8), full_range(rng, (2, 30, 11), np.int8)
    options = {"a_zero_point": full_range(rng, (2, 9, 1), np.uint8), "b_zero_point": -3, "bias": np.arange(11) * 99}
    sums = oracle.product(a, b, **options)
    lazy = da.from_array(a, chunks=(1, 4, depth)), da.from_array(b, chunks=(2, depth, 5))
    scale = rng.uniform(-3e-3, 3e-3, 11)
    for rounding in "onnx", "gemmlowp", "ruy", "twice_up":
        stage = Requantize(scale, 100, np.uint8, rounding=rounding, clamp=(3, 200))
        expected = oracle.requantize(sums, scale, 100, np.uint8, rounding, (3, 200))
        assert_same(computed(matmul(*lazy, **options, stage=stage)), expected, np.uint8)
    for a_scale, b_scale in (rng.random(9), scale), (rng.random((2, 1, 1)), rng.random((2, 1, 11))):
        stage = Dequantize(a_scale, b_scale, bias=scale * 999, activation="relu")
        expected = oracle.dequantize(sums, a_scale, b_scale, scale * 999, "relu")
        assert_same(computed(matmul(*lazy, **options, stage=stage)), expected, np.float32)


def test_partial_sums_may_leave_int32():
    a = da.full((2, 300_000), -128, dtype=np.int8, chunks=(2, 150_000))
    cancelling = np.repeat(np.array([[-127], [127]], np.int8), 150_000, axis=0)
    assert_same(computed(matmul(a, cancelling, bias=5)), np.full((2, 1), 5))
    exact = np.full((2, 2), 300_000 * 128 * 128)
    assert_same(computed(matmul(a, a.T, dtype=np.int64)), exact, np.int64)
    assert_same(computed(matmul(a, a.T, stage=Dequantize(0.3))), oracle.dequantize(exact, 0.3), np.float32)
    for options in {}, {"stage": Requantize(1e-9)}, {"bias": 2**63 - 1, "dtype": np.int64}:
        with pytest.raises(OverflowError):
            computed(matmul(a, a.T, **options))


def test_numpy_and_packed_operands(rng):
    a, b = full_range(rng, (9, 20), np.uint8), full_range(rng, (20, 11), np.int8)
    for left, right in (a, b), (da.from_array(a, chunks=4), acl_py.pack(b)):
        assert_same(computed(matmul(left, right)), oracle.product(a, b))


def test_products_that_differ_do_not_share_keys(rng):
    a, b = da.from_array(full_range(rng, (4, 6), np.int8), chunks=3), full_range(rng, (6, 5), np.int8)
    stages = [Requantize(0.01), Requantize(0.02), Requantize(0.01, 1), Requantize(0.01, clamp=(0, 9))]
    together = da.compute(*(matmul(a, b, stage=stage) for stage in stages), scheduler="synchronous")
    for result, stage in zip(together, stages, strict=True):
        assert_same(result, acl_py.matmul(a.compute(), b, stage=stage), np.int8)


def test_nothing_is_computed_until_asked():
    def explode(block):
        raise ZeroDivisionError

    a = da.zeros((6, 6), dtype=np.int8, chunks=3).map_blocks(explode, meta=np.empty((0, 0), np.int8))
    lazy = matmul(a, a, a_zero_point=a[0], b_zero_point=a[0, 0], bias=a[1], stage=Requantize(0.5))
    assert (lazy.chunks, lazy.dtype) == (a.chunks, np.int8)
    with pytest.raises(ZeroDivisionError):
        computed(lazy)


def test_bad_arguments_are_refused_at_once():
    a = da.zeros((6, 6), dtype=np.int8, chunks=3)
    unknown = a.map_blocks(np.copy, chunks=((np.nan, np.nan), (3, 3)), meta=np.empty((0, 0), np.int8))
    for error, text, b, options in [
        (TypeError, "b must be int8 or uint8", a.astype(float), {}),
        (ValueError, "has K = 5", a[:5], {}),
        (ValueError, "b has chunks of unknown size", unknown, {}),
        (ValueError, "a_zero_point must be from", a, {"a_zero_point": 128}),
        (ValueError, "bias must be a scalar", a, {"bias": a[0, :4]}),
        (TypeError, "stage must be", a, {"stage": "relu"}),
        (ValueError, "threads must be", a, {"threads": 0}),
    ]:
        with pytest.raises(error, match=text):
            matmul(a, b, **options)


def test_each_block_is_packed_once(rng, monkeypatch):
    packed = []
    monkeypatch.setattr(TASKS, "pack", lambda b, threads: packed.append(b.shape) or acl_py.pack(b))
    a, b = full_range(rng, (9, 20), np.uint8), full_range(rng, (20, 11), np.int8)
    assert_same(computed(matmul(da.from_array(a, chunks=(3, 20)), b)), oracle.product(a, b))
    assert packed == [b.shape]


def test_all_of_this_on_the_expression_back_end():
    chosen = "not (back_end or worker or dtypes1 or dtypes2 or uint8)"
    options = [__file__, "-q", "-p", "no:cacheprovider", "-k", chosen]
    code = f"import dask.array, pytest; assert dask.array.array_expr_enabled(); assert pytest.main({options}) == 0"
    run_python(code, DASK_ARRAY__QUERY_PLANNING="True")


def test_without_dask_the_error_names_the_extra():
    result = run_python("import sys; sys.modules['dask'] = None; import acl_py.dask", check=False)
    assert "pip install 'dask[array]'" in result.stderr


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def problem(rng):
    a, b = full_range(rng, (160, 90), np.uint8), full_range(rng, (90, 50), np.int8)
    options = {"a_zero_point": full_range(rng, 160, np.uint8), "b_zero_point": 3, "stage": Requantize(1e-3)}
    expected = oracle.requantize(oracle.product(a, b, options["a_zero_point"], 3), 1e-3)
    assert_same(acl_py.matmul(a, b, **options), expected, np.int8)
    return da.from_array(a, chunks=(20, 30)), da.from_array(b, chunks=(30, 25)), options, expected


def test_a_worker_packs_each_block_once(client, problem):
    def log_packing():
        from acl_py._bind import _packed_matrix
        from acl_py.dask import _matmul_tasks

        def logged(b, **options):
            _matmul_tasks.packed_blocks.append(b.tobytes())
            return acl_py.pack(b, **options)

        _matmul_tasks.packed_blocks = []
        _matmul_tasks.pack = _packed_matrix.pack = logged  # the second is what unpickling calls

    def read_log():
        from acl_py.dask import _matmul_tasks

        return _matmul_tasks.packed_blocks

    a, b, options, expected = problem
    client.amm.stop()  # it drops copies on a timer
    client.run(log_packing)
    assert_same(client.compute(matmul(a, b, **options)).result(), expected, np.int8)
    logs = client.run(read_log).values()
    assert all(len(log) == len(set(log)) for log in logs)
    assert len(set().union(*logs)) == math.prod(b.numblocks)


def test_a_worker_is_killed_midway(client, problem, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (4, 1) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        time.sleep(0.01)  # so that both workers hold results by then
        return block

    a, b, options, expected = problem
    workers = client.run(os.getpid).values()
    lazy = matmul(a.map_blocks(die_once, meta=np.empty((0, 0), a.dtype)), b, **options)
    assert_same(client.compute(lazy).result(), expected, np.int8)
    assert int((tmp_path / "killed").read_text()) in workers


def test_a_search_on_the_cluster(client, rng):
    queries, corpus = rng.integers(-2, 3, (7, 6), np.int8), rng.integers(0, 3, (900, 6), np.uint8)
    where = rng.random(900) < 0.7
    lazy = topk(queries, da.from_array(corpus, chunks=(50, 6)), 60, metric="l2", where=da.from_array(where, chunks=200))
    scores, indices = client.gather(client.compute(list(lazy)))
    expected = oracle.nearest(queries, corpus, 60, "l2", where=where)
    assert_same(scores, expected[0], np.int64)
    assert_same(indices, expected[1], np.int64)


@pytest.mark.parametrize(("metric", "dtype"), [("dot", "f4"), ("cosine", "f2"), ("l2", "f8")])
def test_a_search_of_floats_on_the_cluster(client, rng, metric, dtype):
    queries, corpus = (np.round(rng.standard_normal((count, 14))).astype(dtype) for count in (7, 900))
    where = rng.random(900) < 0.7
    lazy = topk(chunked(rng, queries), da.from_array(corpus, chunks=(200, 9)), 8, metric=metric, where=where)
    Ranking(queries, corpus, metric, where).check_search(client.gather(client.compute(list(lazy))), 8)


def test_a_nan_in_a_chunk_names_its_row():
    corpus = np.ones((9, 4))
    corpus[7, 1] = np.nan
    with pytest.raises(ValueError, match=r"chunk of corpus that starts at row 6, .* row 1 holds NaN"):
        computed(topk(np.ones(4), da.from_array(corpus, chunks=3), 2)[1])


@pytest.mark.parametrize("kind", ["dot", "scaled", "cosine", "l2"])
@pytest.mark.parametrize(("shape", "k"), [((5, 4), 9), ((4,), 30), ((0, 4), 2), ((3, 0), 2)])
def test_a_search_of_any_chunks_breaks_ties_alike(rng, kind, shape, k):
    queries, corpus = rng.integers(-1, 2, shape, np.int8), rng.integers(-1, 2, (80, shape[-1]), np.int8)
    arrays = {"where": rng.random(80) < 0.6} | (
        {"corpus_scale": rng.integers(-2, 3, 80) / 2} if kind == "scaled" else {}
    )
    metric = "dot" if kind == "scaled" else kind
    expected = oracle.nearest(queries, corpus, k, metric, **arrays)
    lazy_arrays = {name: chunked(rng, value) for name, value in arrays.items()}
    for found in [
        topk(chunked(rng, queries), chunked(rng, corpus), k, metric=metric, threads=None, **lazy_arrays),
        topk(
            queries,
            da.from_array(corpus, chunks=(4, -1)) if k == 9 else acl_py.pack(corpus.T),
            k,
            metric=metric,
            **arrays,
        ),
    ]:
        for lazy, wanted in zip(found, expected, strict=True):
            assert_same(computed(lazy), wanted, wanted.dtype)


def test_a_bad_search():
    corpus, where = da.ones((9, 4), dtype=np.int8, chunks=(3, 4)), np.arange(9) % 4 == 0
    for changes, error, message in [
        ({"k": 10}, ValueError, "k must not exceed the 9 vectors of corpus"),
        ({"where": where}, ValueError, "k must not exceed the 3 vectors that where selects"),
        ({"corpus": corpus.astype(float)}, TypeError, "queries must hold floating-point numbers"),
        ({"corpus": corpus.astype(np.int16)}, TypeError, "corpus must be int8 or uint8"),
        ({"queries": np.ones(4), "corpus": corpus / 2, "corpus_scale": 2}, ValueError, "only with an 8-bit corpus"),
        ({"queries": np.ones(4), "corpus": corpus / 2, "k": 10}, ValueError, "k must not exceed the 9 vectors"),
        ({"corpus_scale": da.ones(8)}, ValueError, r"corpus_scale must have shape \(9,\)"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": [2]}, TypeError, "threads"),
    ]:
        with pytest.raises(error, match=message):
            topk(**{"queries": corpus[0], "corpus": corpus, "k": 4} | changes)
    with pytest.raises(ValueError, match="k must not exceed the 3 vectors that where selects"):
        computed(topk(corpus[0], corpus, 4, where=da.from_array(where, chunks=5))[1])


@pytest.mark.parametrize("shape", [(), (1,), (7,), (5, 1, 2), (6, 9), (2, 0, 3)])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantizing_any_chunks_gives_the_bits_of_the_whole(rng, shape, dtype):
    x = np.asarray(rng.normal(1, 9, shape))
    for axis in [None, -1, (0,), tuple(range(len(shape)))] if shape else [None]:
        symmetric = [None, True, False][rng.integers(3)]
        expected = acl_py.quantize(x, dtype, axis=axis, symmetric=symmetric)
        values, scale, zero = found = acl_py.dask.quantize(chunked(rng, x), dtype, axis=axis, symmetric=symmetric)
        again = acl_py.dask.quantize(x, dtype, axis=axis, scale=scale, zero_point=expected[2])
        for array, wanted in zip(found + again, expected * 2, strict=True):
            assert_same(np.asarray(computed(array)), wanted, wanted.dtype)
        restored = computed(acl_py.dask.dequantize(values, expected[1], zero, axis=axis))
        assert_same(np.asarray(restored), acl_py.dequantize(*expected, axis=axis), np.float32)


def test_quantizing_is_lazy_and_a_row_needs_only_its_own_block():
    def explode_late(block, block_info=None):
        if block_info[0]["chunk-location"][0]:
            raise ZeroDivisionError
        return block

    x = da.ones((6, 4), chunks=(3, 4)).map_blocks(explode_late, meta=np.empty((0, 0)))
    values, scale, _ = acl_py.dask.quantize(x, axis=0)
    assert values.chunks == x.chunks
    assert_same(computed(values[:3]), np.full((3, 4), 127), np.int8)
    with pytest.raises(ZeroDivisionError):
        computed(acl_py.dask.dequantize(values, scale, axis=0))


def test_bad_quantization_is_refused():
    x = da.ones((6, 4), chunks=3)
    for error, text, options in [
        (TypeError, "x must hold floating-point", {"x": x.astype(int)}),
        (TypeError, "dtype must be", {"dtype": np.int16}),
        (ValueError, "axis", {"axis": 2}),
        (ValueError, "zero_point needs scale", {"zero_point": 1}),
        (ValueError, "scale must not be 0", {"scale": 0}),
        (ValueError, "scale must have length 6", {"scale": x[0], "axis": 0}),
        (TypeError, "zero_point must hold integers", {"scale": 1, "zero_point": x[0, 0]}),
    ]:
        with pytest.raises(error, match=text):
            acl_py.dask.quantize(**{"x": x} | options)
    with pytest.raises(TypeError, match="the dtype of values"):
        acl_py.dask.dequantize(x, 1)
    with pytest.raises(ValueError, match="NaN or infinity"):
        computed(acl_py.dask.quantize(x * np.nan)[1])


def test_a_call_that_computes_a_dask_array_whole_says_so():
    floats, small = da.ones((4, 4), dtype=np.float32), da.ones((4, 4), dtype=np.int8)
    layer, plain = acl_py.Linear(np.ones((4, 4))), np.ones((4, 4), np.int8)
    for name, call in [
        ("x", lambda: acl_py.quantize(floats)),
        ("values", lambda: acl_py.dequantize(small, 1)),
        ("a", lambda: acl_py.matmul(small, plain)),
        ("b", lambda: acl_py.pack(small)),
        ("b", lambda: acl_py.gemm(np.float32(plain), floats)),
        ("corpus", lambda: acl_py.topk(plain, small, 1)),
        ("x", lambda: layer(floats)),
        ("weight", lambda: acl_py.Linear(floats)),
        ("a_scale", lambda: Dequantize(floats[0])),
    ]:
        with pytest.warns(RuntimeWarning, match=f"^{name} is a Dask array.*acl_py.dask") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]


def test_one_scale_serves_a_whole_corpus(rng):
    queries, corpus = full_range(rng, (3, 8), np.int8), full_range(rng, (20, 8), np.int8)
    expected = oracle.nearest(queries, corpus, 4, corpus_scale=-0.3)
    for scale in -0.3, da.from_array(np.array([-0.3])), da.from_array(np.array([-0.3]))[0]:
        found = topk(queries, da.from_array(corpus, chunks=(7, 8)), 4, corpus_scale=scale)
        for lazy, wanted in zip(found, expected, strict=True):
            assert_same(computed(lazy), wanted, wanted.dtype)


@pytest.mark.parametrize(
    ("module", "names"),
    [("_dask_tasks", "call_by_name finish multiply pack_block"), ("_dask_search", "_field _merge _search_chunk")],
)
def test_graphs_pickled_by_the_first_release_find_their_tasks(module, names):
    for name in names.split():
        task = pickle.loads(f"cacl_py.{module}\n{name}\n.".encode())
        assert (task.__name__, task.__module__.rpartition(".")[0]) == (name, "acl_py.dask")
