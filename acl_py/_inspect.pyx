"""Entry points that exist only for tests and benchmarks. None is for use from several threads at once."""

from types import SimpleNamespace

from libc.stdint cimport int64_t
from libc.string cimport memset

from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine cimport _observer
from acl_py._engine._observer cimport ENDS_RESHAPING, RingStep
from acl_py._engine._pack cimport packed_outlier_count
from acl_py._engine._parts cimport Part, Rectangle, depths_of, next_rectangle, part_in
from acl_py._engine._plan cimport ANY_ROUTE, BATCHES, RING, TINY, Plan, Wishes, make_plan
from acl_py._engine._product cimport INT8, A, B, Product, Sink, Tile, View, product_init
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._engine.attention cimport _call as attention_call
from acl_py._engine.attention cimport _plan as attention_plan
from acl_py._ukernels._contract cimport (
    ACL_SLACK,
    a_bytes,
    acl_method,
    acl_strip,
    acl_unit_state,
    b_bytes,
    depth_unit,
    enter_method,
    leave_method,
)
from acl_py._ukernels._isa cimport Cache, Machine, machine
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._scheduler cimport count_parts, part_of
from acl_py.runtime._status cimport OK, Status, raise_for
from acl_py.runtime._window cimport Extent

from acl_py._ukernels import _isa

select_isa = _isa.select_isa

# These follow the enums in _plan.pxd.
cdef tuple _ROUTE_NAMES = (None, "tiny", "small", "in place", "in place", "grid", "ring")
cdef tuple _A_SOURCES = ("in place", "by strip", "by block", "kept", "shared")
cdef tuple _DESTINATIONS = ("into C", "finished", "fused", "merged", "carried", "widened")
ROUTES = tuple(dict.fromkeys(_ROUTE_NAMES[1:]))

cdef list _plans = []
cdef list _reshapings = []
cdef bint _computes, _lists_pieces
cdef object _thread_counts = None  # While `plans_for` is at work.


cdef object _describe(const Product* product, const Plan* plan):
    described = SimpleNamespace(
        route=_ROUTE_NAMES[<int>plan.route],
        method=plan.method.name.decode(),
        threads=plan.threads,
        blocks=(plan.rows, plan.cols, plan.depth),
        depth_blocks=plan.depth_blocks,
        a_source=_A_SOURCES[<int>plan.a_source],
        destination=_DESTINATIONS[<int>plan.destination],
        shares_rows=plan.shares_rows,
        rings=plan.ring if plan.route == RING else None,
        scratch=plan.scratch.size,
        shared_scratch=plan.ring.count * plan.scratch.shared_size,
        seconds=1e-9 * plan.nanoseconds,
    )
    if plan.route == TINY:  # It has no Product, and no window.
        vars(described).update(shape=described.blocks, batches=1, parts=(1, 1, 1), slices=1, is_swapped=False,
                               is_symmetric=False, is_wide=False)
        return described
    parts = [plan.split.parts[dimension] for dimension in range(<int>BATCHES + 1)]
    if plan.has_rows_first:
        parts[:2] = parts[1::-1]
    vars(described).update(
        shape=(product.m, product.n, product.k),
        batches=product.batches,
        parts=tuple(parts),
        slices=plan.slices,
        is_swapped=product.is_swapped,
        is_symmetric=product.is_symmetric,
        is_wide=product.wide,
    )
    return described


cdef list _pieces_of(const Product* product, const Plan* plan):
    cdef Extent window
    cdef Part part
    cdef Rectangle rectangle
    pieces = []
    for index in range(count_parts(&plan.window, &plan.split)):
        window = part_of(&plan.window, &plan.split, index)
        part = part_in(plan, &window)
        depths = depths_of(plan, product, part.slice)
        rectangle.bands_seen = rectangle.width_seen = 0
        while next_rectangle(plan, product, &part, &rectangle):
            pieces.append((index, part.batches.start, part.batches.end, rectangle.rows.start, rectangle.rows.end,
                           rectangle.cols.start, rectangle.cols.end, depths.start, depths.end))
    return pieces


cdef bint _note_plan(const Product* product, const Plan* plan) noexcept with gil:
    cdef Wishes wishes = Wishes(ANY_ROUTE, 0, 0)
    cdef Plan other
    if _thread_counts is None:
        _plans.append(_describe(product, plan))
    elif plan.route != TINY:
        for threads in _thread_counts:
            make_plan(&other, product, &wishes, machine(), threads)
            _plans.append(_describe(product, &other))
            if _lists_pieces:
                _plans[-1].pieces = _pieces_of(product, &other)
    return _computes


cdef void _note_ring_step(RingStep step, int64_t block, Py_ssize_t claim, int thread_id) noexcept nogil:
    if step == ENDS_RESHAPING:
        with gil:
            _reshapings.append((block, thread_id))


cdef object _observe(bint computes, function, args, keywords):
    global _computes
    cdef _observer.Observer observer
    observer.planned = _note_plan
    observer.ring_step = _note_ring_step
    _plans.clear()
    _reshapings.clear()
    _computes = computes
    _observer.observer = &observer
    try:
        return function(*args, **keywords)
    finally:
        _observer.observer = NULL


def explain(function, /, *args, **keywords):
    """Return the plan of the one product that the call would compute, without computing it.

    `shape` (M, N, K) and `batches` are what is left after folding and swapping. `blocks` is along M, N and K, and
    `parts` along the window's columns, rows and batches. `seconds` is the time model's estimate.
    """
    _observe(False, function, args, keywords)
    if len(_plans) != 1:
        raise ValueError(f"the call computes {len(_plans)} products, not one")
    return _plans[0]


def plans_for(thread_counts, function, /, *args, bint with_pieces=False, **keywords):
    """Return the plan of the call's one product for each of those numbers of threads, and hire none of them.

    `with_pieces` gives each plan a list `pieces`. For each rectangle of each part, it has the part's index, and then
    the start and the end of its batches, its rows, its columns and its K.
    """
    global _thread_counts, _lists_pieces
    _lists_pieces = with_pieces
    _thread_counts = counts = list(thread_counts)
    try:
        _observe(False, function, args, {**keywords, "threads": 1})
    finally:
        _thread_counts = None
    if len(_plans) != len(counts):
        raise ValueError("the call does not compute exactly one product that has a plan")
    return list(_plans)


def traced(function, /, *args, **keywords):
    """Make the call. Return its result, its products' plans, and the (block, thread) of each reshaping by a ring."""
    return _observe(True, function, args, keywords), list(_plans), list(_reshapings)


def set_cache_sizes(Py_ssize_t l1, Py_ssize_t l2, int sharers=1):
    """Plan for these sizes from now on, with each cache shared by that many CPUs. Returns the previous arguments."""
    cdef Machine* changed = <Machine*>machine()
    if min(l1, l2) < 4096 or sharers < 1:
        raise ValueError("l1 and l2 must be at least 4096, and sharers at least 1")
    previous = changed.l1.size, changed.l2.size, changed.l2.sharers
    changed.l1 = Cache(l1, sharers)
    changed.l2 = Cache(l2, sharers)
    return previous


def set_rates(dict rates):
    """Plan with these rates from now on. Returns the previous ones."""
    cdef Machine* changed = <Machine*>machine()
    cdef dict previous = changed.rates
    changed.rates = rates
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
    cdef acl_unit_state saved
    if not memory:
        raise MemoryError
    memset(memory, 0, operands)
    memset(&strip, 0, sizeof(strip))
    strip.method = method
    strip.b = memory
    strip.a = memory + method.nr * b_bytes(method, depth)
    strip.a_stride = a_bytes(method, depth)
    strip.rows, strip.panels, strip.depth = method.mr, panels, depth
    strip.acc = memory + operands
    strip.acc_stride = method.nr * panels
    with nogil:
        enter_method(method, &saved)
        for _repeat in range(repeats):
            method.multiply(&strip)
        leave_method(method, &saved)
    pool_return(NULL, memory)
    return 2 * repeats * method.mr * method.nr * panels * depth


cdef Status _begin_nothing(Sink* sink, int threads) noexcept nogil:
    return OK


cdef Status _discard(Sink* sink, const Tile* tile, int thread_id) noexcept nogil:
    return OK


def discard_product(a, PackedMatrix b not None, int threads):
    """Compute `a @ b` of an int8 matrix and throw its tiles away."""
    cdef Options options = plain_options(threads, True)
    cdef Sink sink = Sink(_begin_nothing, _discard, 0, 0)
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


cdef attention_plan.Plan _plan_attention(q, v, int threads) except *:
    cdef attention_call.Sequence sequence
    cdef attention_call.Attention call
    cdef attention_plan.Plan plan
    memset(&sequence, 0, sizeof(sequence))
    memset(&call, 0, sizeof(call))
    call.sequences, call.sequence_count = &sequence, 1
    call.heads, sequence.queries, call.key_size = q.shape
    call.kv_heads, sequence.new_keys, call.value_size = v.shape
    attention_plan.plan_attention(&plan, &call, threads)
    return plan


def attention_route(q, v, int threads):
    """What threads take, if they share attention with these queries and values: "heads", "tiles" or "pages"."""
    return ("heads", "tiles", "pages")[<int>_plan_attention(q, v, threads).route]


def attention_method(q, v, int threads):
    return _plan_attention(q, v, threads).layout.method.name.decode()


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
