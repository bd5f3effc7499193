"""Cache blocking: the sizes of a plan's blocks and strips, where it finds A, and where its sums go.

The limits were tuned with bench/compare.py on Zen 3, Zen 5 and Ice Lake.
"""

from acl_py._engine._plan cimport (
    A_BY_BLOCK,
    A_BY_STRIP,
    A_IN_PLACE,
    A_KEPT,
    A_SHARED,
    CARRIED,
    FINISHED,
    FUSED,
    INTO_C,
    MERGED,
    SMALL,
    VECTORS_TIMES_MATRIX,
    WIDENED,
    is_in_place,
    kernel_finishes,
)
from acl_py._engine._product cimport (
    A_ZERO,
    B,
    B_ZERO,
    COL_SCALE,
    FLOAT32,
    OUT,
    ROW_SCALE,
    View,
    element_at,
    has_contiguous_a,
    has_even_result_rows,
    size_of,
    varies,
)
from acl_py._engine._rules cimport changes_floats, reads_out
from acl_py._ukernels._contract cimport (
    ACL_SMALL_DEPTH,
    ACL_STAGE_DEQUANTIZE,
    ACL_STAGE_FLOAT,
    ACL_STAGE_INTEGER,
    ACL_STAGE_ONNX,
    a_bytes,
    adds_row_terms,
    b_bytes,
    depth_unit,
)
from acl_py._ukernels._isa cimport Cache


cdef enum:  # limits on a block
    MAX_BLOCK_DEPTH = 32768  # Up to here, the raw sums always fit int32.
    A_BYTES = 4 << 20        # for a thread's packed rows
    SUMS_BYTES = 2 << 20     # for the sums that it carries between blocks of K
    B_BYTES = 1 << 20        # for a block of B, however large L2 is
    MOST_ROWS = 2048
    FEWEST_KEPT_ROWS = 96    # With fewer, reading B again costs more than packing A again.
    MOST_COLS = 256          # This keeps a strip of sums in L1.
    FEWEST_COLS = 128        # Rows that are read in place are fetched again for each block of columns.
    WIDE_COLS = 1024         # Where memory sets the pace, blocks are this wide so that it is read in long stretches.
    FEW_ROWS = 32            # Up to here, reading B takes about as long as multiplying it.
    SHALLOW_BYTES = 256      # Up to this much of K, writing C takes about as long as multiplying.

cdef enum:  # limits on a strip
    STRIP_SUMS = 1536        # This many outweigh the calls that a strip takes.
    TALLEST_STRIP = 96
    STREAMING_STRIP = 24     # Where B sweeps L1 clean for each row of tiles anyway, strips may as well be this tall.
    SLOW_TILE_ROWS = 2       # A tile with so few rows would wait for B, so they join the strip before them.

cdef enum:  # limits on the other routes' blocks
    IN_PLACE_LINES = 4096
    IN_PLACE_DEPTH = 8192
    FEWEST_IN_PLACE_LINES = 64
    SMALL_ELEMENTS = 4096    # for each operand, and for the sums
    SMALL_ROWS_STEP = 4


cdef inline Py_ssize_t _room_in(Cache cache, int cpus, int threads) noexcept nogil:
    """The system spreads threads over the cores before it lets two of them share one."""
    cdef Py_ssize_t sharers = min(ceil_div(threads * cache.sharers, cpus), <Py_ssize_t>cache.sharers)
    return cache.size // sharers


cdef CacheRoom cache_room(const Machine* machine, int threads) noexcept nogil:
    if threads == 1:
        return CacheRoom(machine.l1.size, machine.l2.size, machine.l3.size)
    return CacheRoom(_room_in(machine.l1, machine.cpus, threads), _room_in(machine.l2, machine.cpus, threads),
                     _room_in(machine.l3, machine.cpus, threads))


# Where the sums go.

cdef bint _is_one(const Product* product, int scale) noexcept nogil:
    return not varies(product, scale) and (<float*>element_at(&product.views, scale, 0, 0))[0] == 1


cdef bint _stage_only_adds(const Plan* plan, const Product* product) noexcept nogil:
    """Whether all that the stage does is add a term for each column, and one for each row if the kernel can."""
    if reads_out(&product.stage) or product.wide or product.stage.out_size != 4:
        return False
    if product.stage.kind == ACL_STAGE_FLOAT:
        return not changes_floats(&product.stage) and _is_one(product, ROW_SCALE) and _is_one(product, COL_SCALE)
    if plan.needs_row_sums and (varies(product, B_ZERO) or not adds_row_terms(plan.method)):
        return False
    return product.stage.kind == ACL_STAGE_INTEGER and product.stage.alpha == 1 and not varies(product, A_ZERO)


cdef inline bint _writes_transposed(const Product* product) noexcept nogil:
    if product.sink:
        return product.is_swapped
    return product.is_symmetric or (product.views.of[<int>OUT].col_stride != product.stage.out_size and product.n > 1)


cdef bint _can_fuse(const Plan* plan, const Product* product) noexcept nogil:
    """Whether the kernel has code for the stage, and can write the rows of C as they lie."""
    if not plan.method.multiply_fused or plan.needs_row_sums or product.m < plan.method.mr:
        return False
    if product.sink or not has_even_result_rows(product) or _writes_transposed(product):
        return False
    if product.stage.kind == ACL_STAGE_ONNX:
        return product.stage.out_size == 1 and not varies(product, A_ZERO)
    return product.stage.kind == ACL_STAGE_DEQUANTIZE


cdef Py_ssize_t _stride_of_c(const Product* product) noexcept nogil:
    cdef View out = product.views.of[<int>OUT]
    if product.sink or product.stage.out_size != 4 or not has_even_result_rows(product):
        return 0
    if out.col_stride != 4 or out.row_stride % 4 != 0:
        return 0
    return out.row_stride if product.m > 1 else 4


cdef void _choose_destination(Plan* plan, const Product* product, const CacheRoom* caches) noexcept nogil:
    plan.c_stride = _stride_of_c(product)
    if product.wide:
        plan.destination = WIDENED
    elif plan.depth_blocks > 1:
        plan.destination = CARRIED
    elif plan.method.is_direct and product.k > 0 and _stage_only_adds(plan, product):
        plan.destination = INTO_C if plan.c_stride else FINISHED
    elif product.k > 0 and _can_fuse(plan, product):
        plan.destination = FUSED
    else:
        plan.destination = MERGED
    # A kernel that only adds a term and stores C prefetches it only if it is too large for the cache. Otherwise the
    # prefetch just costs time.
    plan.prefetches_c = not kernel_finishes(plan) or 4.0 * product.m * product.n / plan.threads > caches.l3 // 4


# The blocks of the tiles.

cdef inline Py_ssize_t _depth_in(Py_ssize_t size, int group, int group_bytes) noexcept nogil:
    """The depth of a line that takes `size` bytes."""
    return size * group // group_bytes


cdef void _choose_depth_and_cols(
    Plan* plan, const Product* product, const Wishes* wishes, const CacheRoom* caches, const Share* share
) noexcept nogil:
    """A panel of A is about the size of L1, and a block of B stays in L2."""
    cdef const acl_method* method = plan.method
    cdef int size = size_of(product.b_element)
    cdef Py_ssize_t b_room = min(caches.l2 // (4 if product.packed else 2), <Py_ssize_t>B_BYTES)
    cdef bint is_one_strip = product.m <= method.mr + plan.strip_slack
    cdef Py_ssize_t most_cols = MOST_COLS
    cdef Py_ssize_t most_depth, a_room
    if method.reads_rows:
        most_depth = _depth_in(b_room // FEWEST_COLS, method.b_group, method.b_group_bytes)
        if b_bytes(method, share.depth) <= SHALLOW_BYTES:
            most_cols = WIDE_COLS
    else:
        # An 8-bit kernel is slow enough per byte to stream its panel from L2, and gains more from fewer blocks of K.
        a_room = caches.l1 * 3 // (4 if product.a_element == FLOAT32 else 2)
        most_depth = _depth_in(a_room // method.mr, method.a_group, method.a_group_bytes)

    # With few rows, shape the block so that B is read in long stretches.
    if product.m <= FEW_ROWS and not product.packed and product.views.of[<int>B].col_stride == size:
        most_cols = WIDE_COLS
        most_depth = b_room // 2 // (min(share.cols, most_cols) * size + 1)
    elif product.m <= FEW_ROWS and is_one_strip:
        most_cols = WIDE_COLS
        most_depth = MAX_BLOCK_DEPTH if product.packed else b_room // (method.nr * size)

    if wishes.depth:
        plan.depth = round_up(min(wishes.depth, max(share.depth, 1), <Py_ssize_t>MAX_BLOCK_DEPTH), depth_unit(method))
    else:
        plan.depth = even_block(share.depth, min(most_depth, <Py_ssize_t>MAX_BLOCK_DEPTH), depth_unit(method))
    plan.depth_blocks = 1 if share.depth <= plan.depth else ceil_div(share.depth, plan.depth)

    if wishes.cols:
        plan.cols = round_up(max(min(wishes.cols, product.n), 1), method.nr)
        return
    # A packed block that only one strip reads need not stay anywhere.
    if not (product.packed and is_one_strip):
        most_cols = min(most_cols, b_room // b_bytes(method, plan.depth))
    plan.cols = even_block(share.cols, most_cols, col_unit(method, product.m, min(share.cols, most_cols)))


cdef inline bint _reads_a_in_place(const Plan* plan, const Product* product) noexcept nogil:
    return plan.method.reads_rows and has_contiguous_a(product) and not plan.a_shift and not plan.needs_row_sums


cdef void _choose_strip(Plan* plan, const Product* product, const CacheRoom* caches) noexcept nogil:
    """A strip's rows of A, and its sums, stay in L1."""
    cdef const acl_method* method = plan.method
    cdef Py_ssize_t row_size = a_bytes(method, plan.depth)
    cdef Py_ssize_t rows_in_l1 = caches.l1 // 2 // row_size
    if product.is_symmetric:
        # Each strip must meet the diagonal in a square of whole panels.
        plan.strip_rows = round_up(TRANSPOSED_STRIP, method.mr)
        while plan.strip_rows % method.nr:
            plan.strip_rows += method.mr
        plan.strip_slack = 0
        plan.row_step = plan.strip_rows
        return
    if plan.cols <= 2 * method.nr:
        rows_in_l1 = max(rows_in_l1, 2 * <Py_ssize_t>method.mr)  # A kernel may make up for few columns with more rows.
    cdef Py_ssize_t rows = min(<Py_ssize_t>TALLEST_STRIP, rows_in_l1)
    cdef bint is_fused = plan.destination == FUSED
    if not is_fused and plan.destination != INTO_C:
        rows = min(rows, STRIP_SUMS // plan.cols)
    if (kernel_finishes(plan) or is_fused) and _reads_a_in_place(plan, product) and not product.rows:
        rows = TALLEST_STRIP  # Nothing waits in L1.
    elif method.reads_rows and method.is_direct and plan.cols * row_size > caches.l1:
        rows = max(rows, <Py_ssize_t>STREAMING_STRIP)
    rows = max(rows - rows % (2 * method.mr), <Py_ssize_t>method.mr)
    if _writes_transposed(product):
        rows = max(rows, round_up(TRANSPOSED_STRIP, method.mr))
    plan.strip_rows = min(rows, round_up(max(product.m, 1), method.mr))
    plan.row_step = method.mr


cdef inline Py_ssize_t _kept_row_size(const Plan* plan) noexcept nogil:
    return plan.depth_blocks * a_bytes(plan.method, plan.depth)


cdef bint can_keep_a(const Plan* plan, const Product* product) noexcept nogil:
    """Whether enough packed rows fit a thread's scratch over all of K."""
    cdef Py_ssize_t fewest = max(min(product.m, <Py_ssize_t>FEWEST_KEPT_ROWS), <Py_ssize_t>plan.method.mr)
    return A_BYTES // _kept_row_size(plan) >= fewest


cdef void _choose_a_source(Plan* plan, const Product* product, bint reuses_a) noexcept nogil:
    # A few rows are kept even for one block of columns, since the next batch may have the same.
    cdef bint is_one_small_block = plan.depth_blocks == 1 and product.m <= FEWEST_KEPT_ROWS
    if _reads_a_in_place(plan, product):
        plan.a_source = A_IN_PLACE
    elif plan.shares_rows and first_pass_packs(plan, product, plan.slices):
        plan.a_source = A_SHARED
    elif (reuses_a or is_one_small_block) and can_keep_a(plan, product):
        plan.a_source = A_KEPT
    else:
        plan.a_source = A_BY_STRIP if has_contiguous_a(product) else A_BY_BLOCK


cdef Py_ssize_t _rows_that_a_allows(
    const Plan* plan, const Product* product, const CacheRoom* caches, bint reuses_a
) noexcept nogil:
    cdef Py_ssize_t most_rows
    cdef bint is_used_once = not reuses_a and plan.depth_blocks == 1
    if not product.rows and not (reuses_a and can_keep_a(plan, product)):
        most_rows = A_BYTES // a_bytes(plan.method, plan.depth)
        # Rows that are packed together for a single use should still be in L2 by then.
        return most_rows // 8 if is_used_once and not has_contiguous_a(product) else most_rows

    most_rows = A_BYTES // _kept_row_size(plan)
    if product.rows:
        if is_used_once:
            return max(plan.strip_rows, caches.l1 // 2 // product.rows.row_bytes)  # They are used at once, from L1.
        most_rows = min(most_rows, A_BYTES // product.rows.row_bytes)
    if not product.packed:
        return most_rows
    # Reading a packed B once more is cheap, so keep A nearer the core.
    cdef Py_ssize_t near_rows = caches.l2 // _kept_row_size(plan) // 2 if plan.method.is_direct else most_rows // 4
    return min(most_rows, max(near_rows, 2 * <Py_ssize_t>FEWEST_KEPT_ROWS))


cdef Py_ssize_t most_block_rows(
    const Plan* plan, const Product* product, const CacheRoom* caches, bint reuses_a
) noexcept nogil:
    """For a plan whose other block sizes are chosen. `reuses_a` is whether the rows meet several blocks of columns."""
    cdef Py_ssize_t rows = min(_rows_that_a_allows(plan, product, caches, reuses_a), <Py_ssize_t>MOST_ROWS)
    if plan.destination == CARRIED or plan.destination == WIDENED:
        rows = min(rows, SUMS_BYTES // (8 * plan.cols))
    return max(rows - rows % plan.row_step, plan.row_step)


cdef void _choose_tile_blocks(
    Plan* plan, const Product* product, const Wishes* wishes, const CacheRoom* caches, const Share* share
) noexcept nogil:
    plan.strip_slack = SLOW_TILE_ROWS if plan.method.reads_rows and plan.method.is_direct else 0
    _choose_depth_and_cols(plan, product, wishes, caches, share)
    _choose_destination(plan, product, caches)
    _choose_strip(plan, product, caches)
    cdef bint reuses_a = share.revisits_rows or share.cols > plan.cols
    _choose_a_source(plan, product, reuses_a)
    plan.rows = even_block(share.rows, most_block_rows(plan, product, caches, reuses_a), plan.row_step)


# The blocks of the other routes.

cdef void _choose_in_place_blocks(
    Plan* plan, const Product* product, const CacheRoom* caches, const Share* share
) noexcept nogil:
    """A block is some lines of the matrix against one vector. They count as `cols`, whichever operand that is."""
    cdef Py_ssize_t lines = share.cols if plan.route == VECTORS_TIMES_MATRIX else share.rows
    cdef Py_ssize_t most_lines = IN_PLACE_LINES
    cdef Py_ssize_t lines_in_l2
    if min(product.m, product.n) > 1:
        # The next vector reads the same lines again.
        lines_in_l2 = caches.l2 // 4 // (share.depth * size_of(product.a_element))
        most_lines = min(most_lines, max(lines_in_l2, <Py_ssize_t>FEWEST_IN_PLACE_LINES))
    plan.rows = plan.strip_rows = 1
    plan.cols = even_block(lines, most_lines, LINES_STEP)
    plan.depth = min(share.depth, <Py_ssize_t>IN_PLACE_DEPTH)
    plan.depth_blocks = ceil_div(share.depth, plan.depth)
    plan.destination = WIDENED if product.wide else CARRIED if plan.depth_blocks > 1 else MERGED


cdef void _choose_small_blocks(Plan* plan, const Product* product, const Share* share) noexcept nogil:
    cdef Py_ssize_t depth = min(product.k, <Py_ssize_t>ACL_SMALL_DEPTH)
    cdef Py_ssize_t most_rows = SMALL_ELEMENTS // depth
    cdef Py_ssize_t most_cols = min(2 * SMALL_ELEMENTS // depth, <Py_ssize_t>WIDE_COLS)
    cdef bint has_contiguous_c = product.n == 1 or product.views.of[<int>OUT].col_stride == 4
    plan.destination = INTO_C if has_contiguous_c and _stage_only_adds(plan, product) else MERGED
    if plan.destination == MERGED:
        most_cols = min(most_cols, SMALL_ELEMENTS // min(product.m, <Py_ssize_t>TRANSPOSED_STRIP))
    plan.cols = even_block(share.cols, most_cols, LINES_STEP)
    if plan.destination == MERGED:
        most_rows = min(most_rows, SMALL_ELEMENTS // plan.cols)
    plan.rows = even_block(share.rows, most_rows, SMALL_ROWS_STEP)
    plan.strip_rows = plan.rows if plan.destination == MERGED else 0
    plan.depth = product.k
    plan.depth_blocks = 1


cdef void choose_blocks(
    Plan* plan, const Product* product, const Wishes* wishes, const CacheRoom* caches, const Share* share
) noexcept nogil:
    """For a plan that has its route and method."""
    if plan.route == SMALL or is_in_place(plan.route):
        plan.a_source = A_IN_PLACE
        plan.row_step = LINES_STEP
        plan.strip_slack = 0
    if plan.route == SMALL:
        _choose_small_blocks(plan, product, share)
    elif is_in_place(plan.route):
        _choose_in_place_blocks(plan, product, caches, share)
    else:
        _choose_tile_blocks(plan, product, wishes, caches, share)
