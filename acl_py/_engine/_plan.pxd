from acl_py._engine._costs cimport Side
from acl_py._engine._product cimport Product
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py._ukernels._isa cimport Machine
from acl_py.runtime._scheduler cimport Split
from acl_py.runtime._window cimport Extent


cdef enum Route:
    ANY_ROUTE, TINY, IN_PLACE, GRID, RING

cdef enum:  # the dimensions of a product's window
    COLS, ROWS, BATCHES

cdef enum:
    RING_BUFFERS = 3
    TALLY_BYTES = 64

cdef enum ASource:
    A_IN_PLACE   # the kernel reads it where it lies
    A_BY_STRIP   # each strip is packed just before its one use
    A_BY_BLOCK   # a block's rows are packed together, for one block of K
    A_KEPT       # they are packed over all of K, and serve every block of columns

# What a caller may fix. Zeros leave everything to the plan.
cdef struct Wishes:
    Route route  # GRID: one whose blocks suit any window. RING: for any plain B
    Py_ssize_t depth, cols

# Offsets in one worker's scratch, which starts with packed A.
cdef struct Scratch:
    Py_ssize_t rows  # the most in a block
    Py_ssize_t made_at, b_at, acc_at, wide_at, row_sums_at, col_sums_at, new_sums_at, output_at, size

cdef struct Plan:
    Route route
    Side side                          # of the in-place route
    const acl_isa* isa
    const acl_method* method
    int a_shift, b_shift               # what packing adds to the values
    bint needs_row_sums, needs_col_sums
    bint columns_vary                  # what the output gathers for its columns differs between batches
    bint kernel_finishes               # the kernel adds the one term that the stage would, so no merge follows
    bint prefetches_c                  # its own stores to a C that is in cache do better without

    Py_ssize_t rows, cols, depth, depth_blocks  # of a block
    Py_ssize_t row_step                # blocks and parts start at multiples of this
    Py_ssize_t strip_rows, strip_slack  # multiplied, then written; a block's last strip may have the slack more
    ASource a_source
    Py_ssize_t a_stride, b_stride      # in scratch, as in acl_strip
    Py_ssize_t acc_stride
    Py_ssize_t b_size                  # of a reshaped block; its column sums follow its panels
    Scratch scratch
    Scratch helping_scratch            # on the ring, for one strip of another thread's rows
    Py_ssize_t shared_size             # of the ring's buffers and tallies

    int threads
    Extent window
    Split split

cdef void make_plan(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine, int threads
) noexcept nogil


cdef inline Py_ssize_t strips_in(const Plan* plan, Py_ssize_t rows) noexcept nogil:
    return max(min(rows, 1), (rows - plan.strip_slack + plan.strip_rows - 1) // plan.strip_rows)


cdef inline Py_ssize_t strip_height(const Plan* plan, Py_ssize_t rows_left) noexcept nogil:
    return rows_left if rows_left <= plan.strip_rows + plan.strip_slack else plan.strip_rows
