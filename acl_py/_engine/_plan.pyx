"""Makes a product's plan: its route, method, blocks, split and scratch. Its only state is a matrix unit's verdict."""

from acl_py._engine._blocking cimport TRANSPOSED_STRIP, CacheRoom, Share, cache_room, choose_blocks, even_block
from acl_py._engine._matrix_unit cimport method_on_tiles
from acl_py._engine._product cimport (
    A_ZERO,
    ALONG_COLS,
    B,
    B_ZERO,
    OPERANDS,
    TRAITS,
    has_contiguous_a,
    int_at,
    varies,
    varies_by_batch,
)
from acl_py._engine._routes cimport choose_route
from acl_py._engine._rules cimport a_shift_of, b_shift_of, method_for
from acl_py._engine._scratch cimport lay_out_join, lay_out_scratch
from acl_py._engine._slices cimport describe_slices
from acl_py._engine._splits cimport choose_split, time_alone
from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._window cimport Span


# When a product takes the ring. These were measured with two threads on Ice Lake.
cdef enum:
    RING_ROWS = 64             # for each user. With fewer, threads do better each on its own columns.
    RING_ROWS_IF_CACHED = 256  # The same, where those columns would stay in a thread's cache, which takes
    CACHED_B_ELEMENTS = 1 << 22  # a B smaller than this,
    OWN_COLS = 256             # with this many columns for each thread. A ring needs as many, or it packs A too often.

# The shape of a ring.
cdef enum:
    MOST_USERS = 16            # More would spend too long looking at each other's queues.
    NARROWEST_RING_BLOCK = 64
    CLAIM_NANOSECONDS = 6000
    FEWEST_CLAIMS = 4          # for each user, in each block


cdef bint _has_zero_point(const Product* product, int operand, int shift) noexcept nogil:
    if product.stage.kind == ACL_STAGE_FLOAT:
        return False
    return varies(product, operand) or int_at(&product.views, operand, 0, 0) + shift != 0


cdef bint _columns_vary(const Plan* plan, const Product* product) noexcept nogil:
    cdef int operand
    if not product.batch_axes:
        return False
    for operand in range(<int>B_ZERO, <int>OPERANDS):
        if TRAITS[operand].along == ALONG_COLS and varies_by_batch(product, operand):
            return True
    return plan.needs_col_sums and (varies_by_batch(product, B) or varies_by_batch(product, A_ZERO))


cdef void _choose_method(Plan* plan, const Product* product, const acl_isa* isa) noexcept nogil:
    plan.isa = product.packed.isa if product.packed else isa
    if plan.route == GRID:
        plan.method = method_on_tiles(product, isa, product.m, plan.threads)
    else:
        plan.method = method_for(product, isa, product.m)
    if plan.route == SMALL:
        # Its loop takes the zero points off by itself.
        plan.a_shift = plan.b_shift = 0
        plan.needs_col_sums = plan.needs_row_sums = False
    else:
        plan.a_shift = a_shift_of(plan.method, product.a_element)
        plan.b_shift = b_shift_of(product.b_element)
        plan.needs_col_sums = _has_zero_point(product, A_ZERO, plan.a_shift)
        plan.needs_row_sums = _has_zero_point(product, B_ZERO, plan.b_shift)
    plan.columns_vary = _columns_vary(plan, product)


cdef void _start_unsplit(Plan* plan, const Product* product) noexcept nogil:
    cdef int dimension
    plan.window.ndim = DIMENSIONS
    plan.window.spans[<int>COLS] = Span(0, product.n, 1)
    plan.window.spans[<int>ROWS] = Span(0, product.m, 1)
    plan.window.spans[<int>BATCHES] = Span(0, product.batches, 1)
    plan.window.spans[<int>SLICES] = Span(0, 1, 1)
    for dimension in range(<int>DIMENSIONS):
        plan.split.parts[dimension] = 1
    plan.split.is_static = False
    plan.has_rows_first = False
    plan.shares_rows = False
    plan.band_rows = product.m
    plan.slices = 1
    plan.slice_depth = product.k
    plan.ring.count = 1


cdef bint _suits_ring(const Plan* plan, const Product* product) noexcept nogil:
    """Whether many rows need each block of a plain B that is too large for every thread to reshape for itself."""
    if plan.threads == 1 or product.batches >= 2 * plan.threads or product.is_symmetric or product.sink:
        return False
    cdef Py_ssize_t rings = ceil_div(plan.threads, MOST_USERS)
    cdef bint is_small = <double>product.n * product.k < <double>CACHED_B_ELEMENTS
    cdef bint is_cached = is_small and product.n >= OWN_COLS * plan.threads
    if product.m < (RING_ROWS_IF_CACHED if is_cached else RING_ROWS) * (plan.threads // rings):
        return False
    if product.k == 0 or (rings > 1 and product.n < OWN_COLS * rings):
        return False
    return plan.depth_blocks > 1 or product.n > plan.cols


cdef void _choose_claims(Plan* plan, const Product* product) noexcept nogil:
    """A claim is a few strips. It is long enough to repay claiming, and short enough to even out the users."""
    cdef Py_ssize_t mr = plan.method.mr
    cdef Py_ssize_t most_rows = max(plan.rows // FEWEST_CLAIMS // mr, 1) * mr
    cdef Py_ssize_t rows = CLAIM_NANOSECONDS * plan.method.multiply_adds_per_ns // (plan.cols * plan.depth)
    if not has_contiguous_a(product):
        rows = max(rows, <Py_ssize_t>TRANSPOSED_STRIP)
    plan.strip_rows = min(plan.strip_rows, most_rows)
    plan.ring.claim_rows = max(min(rows, most_rows) // plan.strip_rows, 1) * plan.strip_rows


cdef void _plan_rings(Plan* plan, const Product* product, Wishes wishes, const CacheRoom* caches) noexcept nogil:
    """Each ring has its own columns of every batch, and all the threads run at once."""
    cdef Py_ssize_t nr = plan.method.nr
    cdef Py_ssize_t panels = ceil_div(product.n, nr)
    cdef Py_ssize_t rings = min(ceil_div(plan.threads, MOST_USERS), panels)
    cdef Py_ssize_t users = min(plan.threads // rings, ceil_div(product.m, plan.row_step))
    cdef Share share = Share(ceil_div(product.m, users), ceil_div(panels, rings) * nr, product.k, revisits_rows=False)
    # A ring needs a block for each user, or some would wait while the others reshape.
    cdef Py_ssize_t ample_cols = max(share.cols // ceil_div(users, plan.depth_blocks), <Py_ssize_t>NARROWEST_RING_BLOCK)
    if not wishes.cols and ample_cols < min(plan.cols, share.cols):
        wishes.cols = round_up(ample_cols, NARROWEST_RING_BLOCK)
    plan.route = RING
    plan.threads = <int>(rings * users)
    plan.nanoseconds /= plan.threads
    plan.ring.count = <int>rings
    plan.ring.users = <int>users
    plan.ring.buffers = <int>min(users, <Py_ssize_t>MOST_USERS) + 1 + (users == 1)
    choose_blocks(plan, product, &wishes, caches, &share)
    _choose_claims(plan, product)
    # The ring's users go through a block of rows together, so it has the rows of them all.
    plan.rows = even_block(product.m, users * plan.rows, plan.row_step)
    plan.window.spans[<int>COLS].step = nr
    plan.window.spans[<int>ROWS].step = plan.row_step
    plan.split.parts[<int>COLS] = rings
    plan.split.parts[<int>ROWS] = users
    plan.split.is_static = True


cdef void _plan_slices(
    Plan* plan, const Product* product, const Wishes* wishes, const CacheRoom* caches, const Share* share
) noexcept nogil:
    """The threads compute another product than the caller's, whose results the join adds up."""
    cdef Product slices
    describe_slices(&slices, product, plan, NULL)
    choose_blocks(plan, &slices, wishes, caches, share)
    lay_out_scratch(plan, &slices)
    lay_out_join(plan, product)


cdef void make_plan(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine, int threads
) noexcept nogil:
    """For up to `threads` threads."""
    cdef CacheRoom caches = cache_room(machine, threads)
    cdef Share share = Share(product.m, product.n, product.k, revisits_rows=False)
    plan.threads = threads
    plan.route = choose_route(product, machine) if wishes.route == ANY_ROUTE else GRID
    _choose_method(plan, product, machine.isa)
    _start_unsplit(plan, product)
    choose_blocks(plan, product, wishes, &caches, &share)
    plan.nanoseconds = time_alone(plan, product, machine)

    cdef bint may_take_ring = plan.route == GRID and not product.packed
    if may_take_ring and (wishes.route == RING or (wishes.route == ANY_ROUTE and _suits_ring(plan, product))):
        _plan_rings(plan, product, wishes[0], &caches)
    elif threads > 1:
        share = choose_split(plan, product, machine, &caches)
        if plan.slices > 1:
            _plan_slices(plan, product, wishes, &caches, &share)
            return
        choose_blocks(plan, product, wishes, &caches, &share)
    lay_out_scratch(plan, product)
