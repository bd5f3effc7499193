# How a product will be computed. `make_plan` fills it in, and after that it is const.
from acl_py._engine._product cimport Product
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py._ukernels._isa cimport Machine
from acl_py.runtime._scheduler cimport Split
from acl_py.runtime._window cimport Extent


# docs/architecture.md says what each route is for.
cdef enum Route:
    ANY_ROUTE
    TINY
    SMALL
    MATRIX_TIMES_VECTORS  # This and the next are the in-place route, which reads A or B where it lies.
    VECTORS_TIMES_MATRIX
    GRID
    RING

# Where the kernel finds its rows of A.
cdef enum ASource:
    A_IN_PLACE  # It reads them where they lie.
    A_BY_STRIP  # Each strip is packed just before its one use.
    A_BY_BLOCK  # A block's rows are packed together, for one block of K.
    A_KEPT      # They are packed over all of K, and serve every block of columns.
    A_SHARED    # All of A was packed in an earlier pass, and serves every thread.

# Where the kernel leaves a strip's sums, and what becomes of them.
cdef enum Destination:
    INTO_C    # It adds the stage's one term itself, and stores finished values in C.
    FINISHED  # It does the same in scratch, from where they are copied to C or handed to the sink.
    FUSED     # It applies the stage and stores C: full tiles from its registers, and other rows by a merge.
    MERGED    # It leaves raw sums in scratch, and a merge applies the stage.
    CARRIED   # The same, but the sums wait there from one block of K to the next.
    WIDENED   # Each block of K's sums are added to int64 totals, which are merged after the last.

# The dimensions of a product's window. The first two change places if `Plan.has_rows_first` says so.
cdef enum:
    COLS, ROWS, BATCHES, SLICES, DIMENSIONS

# What a caller may fix. Zeros leave everything to the plan.
cdef struct Wishes:
    Route route  # GRID asks for blocks that suit any window. RING asks for the ring, whatever the plain B.
    Py_ssize_t depth, cols

# An offset in a thread's own scratch, or in the scratch that threads share.
cdef struct Place:
    Py_ssize_t offset
    bint is_shared

cdef struct Scratch:
    Py_ssize_t size         # of each thread's own
    Py_ssize_t shared_size  # On the ring route, each ring has this much.
    Place made_rows, spare  # These two are for the source of rows.
    Place packed_a, packed_b
    Place strip_sums, carried_sums
    Place row_sums, new_row_sums, col_sums
    Place output
    Place ring_state
    Place slices_product, slice_sums, used_sums

cdef struct RingShape:
    int count               # Each ring has columns of its own.
    int users, buffers      # of each ring
    Py_ssize_t claim_rows   # A thread claims this many rows of a block at a time.

cdef struct Plan:
    Route route
    double nanoseconds      # The time model's estimate, with these threads.

    const acl_isa* isa
    const acl_method* method
    int a_shift, b_shift    # What packing adds to the values.
    bint needs_row_sums, needs_col_sums
    bint columns_vary       # What the output gathers for its columns differs between batches.

    # Cache blocking.
    Py_ssize_t rows, cols, depth  # of a block
    Py_ssize_t depth_blocks       # in a slice of K
    Py_ssize_t row_step           # Blocks and parts start at multiples of this.
    Py_ssize_t strip_rows
    Py_ssize_t strip_slack        # A last strip may have this many rows more.
    ASource a_source
    Destination destination
    Py_ssize_t c_stride           # Between the rows of C, or 0 if the kernel can neither write nor prefetch them.
    bint prefetches_c

    # The split between threads.
    int threads
    Extent window
    Split split
    bint has_rows_first           # A thread's consecutive parts share their columns, and not their rows.
    bint shares_rows              # A first pass makes or packs all rows, once.
    Py_ssize_t band_rows          # Of a symmetric product; see _parts.pxd.
    Py_ssize_t slices             # of K. If there are several, a last pass joins their sums.
    Py_ssize_t slice_depth
    RingShape ring

    # Scratch.
    Scratch scratch
    Py_ssize_t a_stride, b_stride  # as in acl_strip
    Py_ssize_t a_block_size        # From packed A's rows in one block of K to the same rows in the next.
    Py_ssize_t b_size              # A reshaped block takes this much. Its column sums follow its panels.
    Py_ssize_t sums_stride         # in elements

cdef void make_plan(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine, int threads
) noexcept nogil


cdef inline bint is_in_place(Route route) noexcept nogil:
    return route == MATRIX_TIMES_VECTORS or route == VECTORS_TIMES_MATRIX


cdef inline bint uses_tiles(Route route) noexcept nogil:
    return route == GRID or route == RING


cdef inline bint kernel_finishes(const Plan* plan) noexcept nogil:
    """Whether the kernel adds the one term that the stage would, so that no merge follows."""
    return plan.destination == INTO_C or plan.destination == FINISHED


cdef inline bint has_sums_by_thread(const Plan* plan) noexcept nogil:
    """With more slices than threads, each thread adds its slices to one set of sums, which leaves less to join."""
    return plan.slices > plan.threads


cdef inline Py_ssize_t count_sum_sets(const Plan* plan) noexcept nogil:
    return min(plan.slices, <Py_ssize_t>plan.threads)


cdef inline Py_ssize_t tallest_strip(const Plan* plan) noexcept nogil:
    return plan.strip_rows + plan.strip_slack


cdef inline Py_ssize_t strips_in(const Plan* plan, Py_ssize_t rows) noexcept nogil:
    return max(min(rows, 1), (rows - plan.strip_slack + plan.strip_rows - 1) // plan.strip_rows)


cdef inline Py_ssize_t strip_height(const Plan* plan, Py_ssize_t rows_left) noexcept nogil:
    return rows_left if rows_left <= tallest_strip(plan) else plan.strip_rows
