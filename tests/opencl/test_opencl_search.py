"""acl_py.opencl.topk equals a stable sort of every score, on each set of instructions that the device has.

Cases share signs and masks where they can, since each combination costs a device a compilation.
"""

import numpy as np
import oracle
import pytest
from opencl_backends import Laid, assert_same_bits, forget_calls, make_backend, on_device, require_opencl
from oracle import full_range
from support import require_module

import acl_py

opencl = require_opencl()
cl = require_module("pyopencl")
cl_array = require_module("pyopencl.array")
hits, plans, programs = (
    require_module(f"acl_py.opencl.{name}") for name in ("_search._hits", "_search._plan", "_programs")
)

S8, U8 = np.int8, np.uint8
KINDS = ["dot", "scaled", "cosine", "l2"]
BYTES = np.ones((6, 16), S8)
# A kernel that gives way to another only warns.
pytestmark = pytest.mark.filterwarnings("error:using .* because:RuntimeWarning")


@pytest.fixture(params=["opencl-device", "opencl-fallback", "opencl-portable"])
def backend(request, monkeypatch):
    return make_backend(request.param, monkeypatch)


@pytest.fixture
def safe_searches(monkeypatch):
    """A list that gets an entry for each search that lost candidates, and was planned again in short rounds."""
    forget_calls(monkeypatch)
    found, safe_rounds = [], plans.safe_rounds
    monkeypatch.setattr(plans, "safe_rounds", lambda *sizes: found.append(sizes) or safe_rounds(*sizes))
    return found


def options_of(rng, kind, size):
    """Two of the kinds have a mask."""
    options = {"corpus_scale": rng.standard_normal(size, np.float32)} if kind == "scaled" else {"metric": kind}
    if kind in ("scaled", "l2"):
        options["where"] = (rng.random(size) < 0.5) | (np.arange(size) < 100)
    return options


def assert_same_hits(found, expected):
    assert_same_bits(found[1], expected[1])
    # The oracle's products may be -0.0, which a search returns as 0.0.
    assert_same_bits(found[0], expected[0] + 0)


def check(queries, corpus, k, place=np.asarray, **options):
    found = opencl.topk(queries, place(corpus), k, **options)
    assert_same_hits(found, oracle.nearest(queries, corpus, k, **options))


def packed(corpus):
    return opencl.pack(corpus.T)


@pytest.mark.parametrize("kind", KINDS)
def test_every_metric(backend, rng, kind):
    shapes = [(1, 4500, 70, 10), (15, 1100, 33, 7), (3, 40, 5, 9), (7, 1, 64, 1)]
    for count, size, depth, k in [*shapes, *backend.if_fast((60, 30_000, 130, 1), (300, 70_001, 200, 100))]:
        queries, corpus = full_range(rng, (count, depth), U8), full_range(rng, (size, depth), S8)
        check(queries, corpus, k, packed, **options_of(rng, kind, size))


def test_a_device_array_is_searched_where_it_lies(backend, rng, monkeypatch):
    whole = full_range(rng, (3000, 240), S8)
    placed = on_device(whole)
    for kind in ["cosine", *backend.if_fast("dot", "scaled", "l2")]:
        for count in [1, 9, *backend.if_fast(50, 270)]:
            for cut in np.s_[:, :], np.s_[1::3, 16:96], np.s_[5:6, :16]:
                corpus = whole[cut]
                queries, options = full_range(rng, (count, corpus.shape[1]), U8), options_of(rng, kind, len(corpus))
                k = min(5, len(corpus))
                with monkeypatch.context() as patch:
                    patch.setattr("acl_py.opencl._search._pieces._PIECE_BYTES", None)
                    found = opencl.topk(queries, placed[cut], k, **options)
                assert_same_hits(found, oracle.nearest(queries, corpus, k, **options))


@pytest.mark.parametrize("dtypes", [(S8, S8), (S8, U8), (U8, U8)])
def test_other_signs(backend, rng, dtypes):
    for count in 2, *backend.if_fast(20):
        queries, corpus = full_range(rng, (count, 48), dtypes[0]), full_range(rng, (700, 48), dtypes[1])
        check(queries, corpus, 8, **options_of(rng, "l2", 700))


@pytest.mark.parametrize("kind", KINDS)
def test_ties_go_to_the_lower_index(backend, rng, kind):
    """With twenty distinct vectors, and scales of -1, 0 and 1, most scores tie."""
    corpus = rng.integers(-1, 2, (20, 16), S8)[rng.integers(20, size=9000)]
    options = options_of(rng, kind, 9000)
    if kind == "scaled":
        options["corpus_scale"] = np.sign(options["corpus_scale"]) * (rng.random(9000) < 0.9)
    for count in 2, 9:
        check(rng.integers(0, 2, (count, 16), U8), corpus, 100, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_that_float32_cannot_tell_apart(backend, rng, kind):
    """The sift estimates in float32, and must let through whatever the exact score would admit."""
    corpus = np.tile(rng.integers(-128, -100, 1024, S8), (1500, 1))
    corpus[:, :4] = rng.integers(0, 6, (1500, 4))
    queries = rng.integers(200, 256, (6, 1024), U8)
    queries[:, :4] = 1
    for asked in queries[0], *backend.if_fast(queries):
        check(asked, corpus, 20, **options_of(rng, kind, 1500))


def test_sums_beyond_int32(backend, rng):
    queries, corpus = np.full((6, 33_100), 255, U8), np.full((14, 33_100), 255, U8)
    queries[:, :3], corpus[:, :3] = rng.integers(0, 3, (6, 3)), rng.integers(0, 9, (14, 3))
    for kind in "l2", *backend.if_fast("dot", "scaled", "cosine"):
        for asked in queries[:2], *backend.if_fast(queries):
            check(asked, corpus, 5, **options_of(rng, kind, 14))


@pytest.mark.parametrize("kind", ["dot", "cosine"])
def test_a_sorted_corpus_and_a_zero_query_lose_no_candidates(rng, safe_searches, kind):
    query, corpus = full_range(rng, 24, U8), full_range(rng, (40_000, 24), S8)
    corpus = corpus[oracle.nearest(query, corpus, len(corpus), metric=kind)[1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "_LONGEST_SPARE_LIST", 0)
        for ordered in corpus, corpus[::-1]:
            check(np.stack([query, 0 * query]), ordered, 50, metric=kind)
    assert not safe_searches


def test_a_search_that_loses_candidates_is_done_again(rng, safe_searches, monkeypatch):
    """Each vector beats the last, in the order in which the stripes are taken."""
    monkeypatch.setattr(plans, "_LONGEST_SPARE_LIST", 0)
    stripes, query = 157, full_range(rng, 24, U8)
    corpus = full_range(rng, (stripes * 256, 24), S8)
    worst_first = corpus[np.argsort(oracle.product(corpus, query))].reshape(stripes, 256, 24)
    step = plans.growing_rounds(len(corpus), 1, 10)[0].stripe_step
    corpus.reshape(worst_first.shape)[np.arange(stripes) * step % stripes] = worst_first
    check(query, corpus, 10)
    assert len(safe_searches) == 1


def test_any_k(backend, rng):
    """The last of these are sorted in global memory."""
    queries, corpus = full_range(rng, (2, 8), U8), full_range(rng, (2500, 8), S8)
    for k in 1, 384, 385, 2500:
        check(queries, corpus, k)


@pytest.mark.parametrize("kind", KINDS)
def test_empty_axes_and_zero_vectors(rng, kind):
    options = options_of(rng, kind, 50)
    check(np.zeros((0, 8), U8), full_range(rng, (50, 8), S8), 3, **options)
    for place in np.asarray, on_device, packed:
        check(np.zeros((2, 0), U8), np.zeros((50, 0), S8), 3, place, **options)
        check(np.zeros(0, U8), np.zeros((50, 0), S8), 3, place, **options)
    corpus = full_range(rng, (50, 8), S8) * (rng.random((50, 1)) < 0.5)
    check(corpus[:10].view(U8), corpus, 50, **options)


def test_scales_of_any_type_and_size(rng):
    queries, corpus, where = rng.integers(0, 3, (4, 3), U8), rng.integers(-2, 3, (600, 3), S8), np.ones(600, bool)
    for dtype in "f2", ">f4", "f8", "u1":
        check(queries, corpus, 5, corpus_scale=rng.uniform(1, 99, 600).astype(dtype), where=where)
    has_subnormals = opencl.default_queue().device.single_fp_config & cl.device_fp_config.DENORM
    least = 1e-45 if has_subnormals else 2e-38
    scales = rng.choice(np.array([0, -0.0, least, -least, 3e38, -3e38], np.float32), 600)
    for k in 5, 300, 380:
        check(queries, corpus, k, corpus_scale=scales, where=where)


def test_one_scale_for_every_vector(rng, monkeypatch):
    monkeypatch.setattr(forget_calls(monkeypatch), "largest_allocation", 6000)
    queries, corpus, where = full_range(rng, (2, 9), U8), full_range(rng, (300, 9), S8), np.ones(300, bool)
    expected = oracle.nearest(queries, corpus, 5, corpus_scale=np.full(300, -0.3))
    scales = on_device(np.array([np.nan, -0.3, np.nan], np.float32))
    for scale in -0.3, [-0.3], scales[1], scales[1:2]:
        assert_same_hits(opencl.topk(queries, corpus, 5, corpus_scale=scale, where=where), expected)


def test_booleans_count_as_zero_and_one(rng):
    bits, where = rng.choice(np.array([0, 1, 255], U8), (300, 16)), rng.choice(np.array([0, 2, 128], U8), 300)
    expected = oracle.nearest(bits[:2].clip(0, 1), bits.clip(0, 1), 9, metric="l2", where=where)
    for place in np.asarray, on_device:
        queries, corpus, mask = (place(array.view(bool)) for array in (bits[:2], bits, where))
        assert_same_hits(opencl.topk(queries, corpus, 9, metric="l2", where=mask), expected)


@pytest.mark.parametrize("kind", ["scaled", "cosine"])
def test_random_layouts_in_pieces_and_groups(backend, rng, monkeypatch, kind):
    """The device seems so small that most corpora take several pieces, and the queries several groups."""
    dispatcher = forget_calls(monkeypatch)
    monkeypatch.setattr(dispatcher, "largest_allocation", 6000)
    monkeypatch.setattr(hits, "most_queries", lambda *_: 7)
    for _ in range(100 if backend.is_fast else 15):
        count, size, depth = rng.integers(1, 17), rng.integers(1, 700), rng.choice([16, 80, rng.integers(1, 90)])
        search = {"queries": full_range(rng, (count, depth), U8), "corpus": full_range(rng, (size, depth), S8)}
        search |= options_of(rng, kind, size) | {"k": rng.integers(1, min(size, 100), endpoint=True)}
        if rng.random() < 0.2:
            search["queries"] = search["queries"][0]
        if rng.random() < 0.1:
            search["corpus"] = np.broadcast_to(search["corpus"][0], (size, depth))
        arrays = {name: Laid(rng, value).array for name, value in search.items() if isinstance(value, np.ndarray)}
        assert_same_hits(opencl.topk(**search | arrays), oracle.nearest(**search))


@pytest.mark.parametrize("limit", ["largest_allocation", "memory"])
def test_a_corpus_larger_than_the_device(rng, monkeypatch, tmp_path, limit):
    queries, corpus = full_range(rng, (3, 100), U8), full_range(rng, (3000, 100), S8)
    np.save(tmp_path / "corpus.npy", corpus)
    check(queries, corpus, 10)
    dispatcher, sizes = forget_calls(monkeypatch), []
    upload = dispatcher.upload
    monkeypatch.setattr(dispatcher, limit, 100_000)
    monkeypatch.setattr(dispatcher, "upload", lambda array: sizes.append(array.nbytes) or upload(array))
    check(queries, corpus, 10, lambda _: np.load(tmp_path / "corpus.npy", mmap_mode="r"))
    check(queries, corpus, 10, lambda corpus: acl_py.pack(corpus.T))
    assert max(sizes) <= 100_000 and sum(sizes) > 2 * corpus.nbytes


def test_a_packed_corpus_keeps_its_squares_for_any_queue(rng):
    queries, corpus = full_range(rng, (2, 40), U8), full_range(rng, (300, 40), S8)
    matrix, expected = packed(corpus), oracle.nearest(queries, corpus, 4, metric="cosine")
    nbytes = matrix.nbytes
    for queue in None, cl.CommandQueue(matrix.context):
        assert_same_hits(opencl.topk(queries, matrix, 4, metric="cosine", queue=queue), expected)
        assert matrix.nbytes == nbytes + 8 * 300


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_float64_in_integers_rounds_as_the_cpu_does(rng):
    """A cosine that is wrong in float64's last bit shows in float32 too seldom for a search to find."""
    probe = """
    __kernel void probe(__global const long *inputs, __global long *digits, __global float *cosines)
    {
        const long3 given = vload3(get_global_id(0), inputs);
        const Real product = double_product((Real){given.y, 0}, (Real){given.z, 0});
        const Real quotient = double_quotient((Real){abs(given.x), 0}, double_root(product));
        vstore2((long2)(quotient.digits, quotient.exponent), get_global_id(0), digits);
        cosines[get_global_id(0)] = cosine(given.x, given.y, given.z);
    }"""
    count = 20_000
    inputs = np.maximum(1, rng.integers(0, 2**53, (count, 3)) >> rng.integers(0, 53, (count, 3)))
    # Exact roots, products that lie halfway between two float64, and quotients halfway between two float32.
    inputs[:2000, 1] = inputs[:2000, 2]
    inputs[2000:4000, 1:] = rng.integers(2**25, 2**26, (2000, 2)) * 2 + 1
    inputs[4000:5000] = np.column_stack([rng.integers(2**23, 2**24, 1000) * 2 + 1, np.full((1000, 2), 2**30)])
    inputs[::2, 0] *= -1
    expected = inputs[:, 0] / np.sqrt(inputs[:, 1].astype(np.float64) * inputs[:, 2])

    queue = opencl.default_queue()
    text, flags = programs.text_and_flags(programs.KernelSource("probe", ("cosine",), ()), items=1)
    kernel = cl.Kernel(cl.Program(queue.context, text + probe).build(flags, devices=[queue.device]), "probe")
    digits, cosines = cl_array.empty(queue, (count, 2), np.int64), cl_array.empty(queue, count, np.float32)
    kernel(queue, (count,), None, on_device(inputs).data, digits.data, cosines.data)
    mantissas, exponents = digits.get().T
    assert_same_bits(np.ldexp(mantissas.astype(np.float64), exponents.astype(np.int32)), abs(expected))
    assert_same_bits(cosines.get(), expected.astype(np.float32))


@pytest.mark.parametrize(
    "changes",
    [
        {"queries": BYTES.astype(np.float32)},
        {"corpus": BYTES.astype(np.int16)},
        {"queries": BYTES[None]},
        {"corpus": BYTES.T.copy()},
        {"k": 7},
        {"k": 2.0},
        {"metric": "euclidean"},
        {"metric": "l2", "corpus_scale": np.ones(6, np.float32)},
        {"corpus_scale": np.ones(5, np.float32)},
        {"corpus_scale": np.array([1, 1, 1, np.nan, 1, 1], np.float32)},
        {"corpus_scale": np.array([1, 1, 1, 1, 1, -np.inf], np.float32), "where": np.arange(6) < 5},
        {"corpus_scale": [1, 1, 1, 1, 1, 1e39]},
        {"where": np.arange(6)},
        {"corpus_scale": np.ones(6, np.float32), "where": np.arange(6) == 2},
        {"threads": 0},
    ],
)
def test_bad_arguments_get_the_cpus_errors(changes):
    arguments = {"queries": BYTES[:2].view(U8), "corpus": BYTES, "k": 2, "where": np.ones(6, bool)} | changes
    with pytest.raises((TypeError, ValueError)) as expected:
        acl_py.topk(**arguments)
    placed = {name: on_device(value) for name, value in arguments.items() if isinstance(value, np.ndarray)}
    for given in arguments, arguments | placed:
        with pytest.raises(expected.type) as found:
            opencl.topk(**given)
        assert str(found.value) == str(expected.value)


def test_errors_that_only_a_device_has():
    with pytest.raises(ValueError, match=r"corpus must have shape \(16, N\), as pack\(corpus.T\)"):
        opencl.topk(BYTES, opencl.pack(BYTES), 2)
    with pytest.raises(TypeError, match="corpus_scale on a device must be float32, not float64"):
        opencl.topk(BYTES, BYTES, 2, corpus_scale=on_device(np.ones(6)))
    other_context = cl.Context([opencl.default_queue().device])
    with pytest.raises(ValueError, match="where belongs to another OpenCL context"):
        opencl.topk(BYTES, BYTES, 2, where=on_device(np.ones(6, bool)), queue=cl.CommandQueue(other_context))
