"""Every entry point that exists only for tests and benchmarks. None is for use from several threads at once."""

from types import SimpleNamespace

from libc.stdint cimport int64_t
from libc.string cimport memset

from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine cimport _observer
from acl_py._engine._pack cimport packed_outlier_count
from acl_py._engine._plan cimport TINY, Plan
from acl_py._engine._product cimport INT8, A, B, Product, Sink, Tile, View, product_init
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._ukernels._contract cimport ACL_SLACK, a_bytes, acl_method, acl_strip, b_bytes, depth_unit
from acl_py._ukernels._isa cimport Machine, machine
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport OK, Status, raise_for

from acl_py._ukernels import _isa

select_isa = _isa.select_isa

cdef tuple _ROUTES = (None, "tiny", "in place", "grid", "ring")
cdef tuple _A_SOURCES = ("in place", "by strip", "by block", "kept")
cdef list _plans = [], _reshapings = []
cdef bint _runs


cdef bint _note_plan(const Product* product, const Plan* plan) noexcept with gil:
    cdef bint is_tiny = plan.route == TINY
    _plans.append(SimpleNamespace(
        route=_ROUTES[<int>plan.route],
        method=plan.method.name.decode(),
        threads=plan.threads,
        blocks=(plan.rows, plan.cols, plan.depth),
        depth_blocks=plan.depth_blocks,
        parts=(1, 1, 1) if is_tiny else (plan.split.parts[0], plan.split.parts[1], plan.split.parts[2]),
        a_source=_A_SOURCES[<int>plan.a_source],
        shape=(plan.rows, plan.cols, plan.depth) if is_tiny else (product.m, product.n, product.k),
        batches=1 if is_tiny else product.batches,
        is_swapped=not is_tiny and product.is_swapped,
        is_symmetric=not is_tiny and product.is_symmetric,
        is_wide=not is_tiny and product.wide,
        scratch=plan.scratch.size,
    ))
    return _runs


cdef void _note_reshaping(int64_t block, int thread_id) noexcept with gil:
    _reshapings.append((block, thread_id))


cdef object _observe(bint runs, function, args, keywords):
    global _runs
    cdef _observer.Observer observer = _observer.Observer(_note_plan, _note_reshaping)
    _plans.clear()
    _reshapings.clear()
    _runs, _observer.observer = runs, &observer
    try:
        return function(*args, **keywords)
    finally:
        _observer.observer = NULL


def explain(function, /, *args, **keywords):
    """Return the plan of the one product that the call would compute, without computing it.

    `shape` (M, N, K) and `batches` are what is left after folding and swapping; `blocks` is along M, N and K, and
    `parts` along the window's columns, rows and batches.
    """
    _observe(False, function, args, keywords)
    if len(_plans) != 1:
        raise ValueError(f"the call computes {len(_plans)} products, not one")
    return _plans[0]


def traced(function, /, *args, **keywords):
    """Make the call. Return its result, its products' plans, and the (block, thread) of each reshaping by a ring."""
    return _observe(True, function, args, keywords), list(_plans), list(_reshapings)


def set_cache_sizes(Py_ssize_t l1, Py_ssize_t l2):
    """Plan for these sizes from now on. Returns the previous ones."""
    cdef Machine* changed = <Machine*>machine()
    if min(l1, l2) < 4096:
        raise ValueError("l1 and l2 must be at least 4096")
    previous = changed.l1.size, changed.l2.size
    changed.l1.size, changed.l2.size = l1, l2
    return previous


cdef const acl_method* _method_of(PackedMatrix matrix) except NULL:
    if matrix.outline is None:
        raise ValueError("matrix was not made by acl_py.pack(b)")
    return matrix.packed.method


def packing_of(PackedMatrix matrix not None):
    """Return the name of its method, and the number of its outliers."""
    return _method_of(matrix).name.decode(), packed_outlier_count(&matrix.packed)


def repeat_inner_loop(PackedMatrix matrix not None, Py_ssize_t repeats):
    """Run its method's inner loop alone, on operands in L1. Returns the number of operations done."""
    cdef const acl_method* method = _method_of(matrix)
    cdef Py_ssize_t unit = depth_unit(method), panels = 4, _repeat
    cdef Py_ssize_t unit_bytes = method.mr * a_bytes(method, unit) + method.nr * b_bytes(method, unit)
    cdef Py_ssize_t depth = machine().l1.size // 2 // unit_bytes * unit
    cdef Py_ssize_t operands = depth // unit * unit_bytes + ACL_SLACK
    cdef char* memory = pool_take(NULL, operands + 4 * method.mr * method.nr * panels)
    cdef acl_strip strip
    if not memory:
        raise MemoryError
    memset(memory, 0, operands)
    memset(&strip, 0, sizeof(strip))
    strip.method, strip.b, strip.a = method, memory, memory + method.nr * b_bytes(method, depth)
    strip.a_stride, strip.rows, strip.panels, strip.depth = a_bytes(method, depth), method.mr, panels, depth
    strip.acc, strip.acc_stride = memory + operands, method.nr * panels
    with nogil:
        for _repeat in range(repeats):
            method.multiply(&strip)
    pool_return(NULL, memory)
    return 2 * repeats * method.mr * method.nr * panels * depth


cdef Status _begin_nothing(Sink* sink, int threads) noexcept nogil:
    return OK


cdef Status _discard(Sink* sink, const Tile* tile, int thread_id) noexcept nogil:
    return OK


def discard_product(a, PackedMatrix b not None, int threads):
    """Compute `a @ b` of an int8 matrix and throw its tiles away."""
    cdef Options options = plain_options(threads, True)
    cdef Sink sink = Sink(_begin_nothing, _discard, NULL)
    cdef Product product
    if a.dtype != "int8" or a.shape[1:] != (b.packed.k,) or b.dtype.itemsize != 1 or b.ndim != 2:
        raise ValueError("a must be an int8 matrix, and b an 8-bit one that fits it")
    product_init(&product, INT8, b.packed.element)
    product.m, product.n, product.k, product.packed, product.sink = len(a), b.packed.n, b.packed.k, &b.packed, &sink
    product.views.of[<int>A] = View(<char*><size_t>a.ctypes.data, a.strides[0], a.strides[1])
    product.views.of[<int>B] = View(b.packed.data, 0, 0)
    with nogil:
        status = run_product(&product, &options)
    raise_for(status)


def read_memory(array, Py_ssize_t streams):
    """Fetch each cache line of a contiguous array, from that many places at once, with no work to speak of."""
    cdef const char* data = <const char*><size_t>array.ctypes.data
    cdef Py_ssize_t lines = array.nbytes // 64 // streams if array.flags.forc else 0, line, stream
    cdef char mixed = 0
    with nogil:
        for line in range(lines):
            for stream in range(streams):
                mixed ^= data[64 * (stream * lines + line)]
    return mixed
