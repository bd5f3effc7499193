# A batch of products, described in plain C so that it can run without the GIL.
# The glossary in docs/architecture.md gives the one meaning of each word that the engine uses.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from acl_py._ukernels._contract cimport (
    ACL_STAGE_FLOAT,
    ACL_STAGE_INTEGER,
    acl_isa,
    acl_method,
    acl_outlier,
    acl_stage,
    b_bytes,
)
from acl_py.runtime._status cimport Status


# The three matrices, and then the parameters.
cdef enum Operand:
    A, B, OUT
    A_ZERO, B_ZERO, BIAS            # int32; the bias may be int64
    ROW_SCALE, COL_SCALE, COL_BIAS  # float32
    MULTIPLIER, SHIFT               # int32
    OPERANDS

cdef extern from *:
    """
    enum { ACL_ALONG_ROWS = 1, ACL_ALONG_COLS = 2 };
    typedef struct { const char *name; int along, mirror; const char *dtype; const void *neutral; } acl_traits;
    static const int64_t acl_zero = 0;
    static const float acl_one = 1.0f, acl_minus_zero = -0.0f;
    static const acl_traits acl_operand_traits[] __attribute__((unused)) = {
        {"a", ACL_ALONG_ROWS, 1, NULL, &acl_zero},
        {"b", ACL_ALONG_COLS, 0, NULL, &acl_zero},
        {"out", ACL_ALONG_ROWS | ACL_ALONG_COLS, 2, NULL, &acl_zero},
        {"a_zero_point", ACL_ALONG_ROWS, 4, "int32", &acl_zero},
        {"b_zero_point", ACL_ALONG_COLS, 3, "int32", &acl_zero},
        {"bias", ACL_ALONG_COLS, -1, "int64", &acl_zero},
        {"row_scale", ACL_ALONG_ROWS, 7, "float32", &acl_one},
        {"col_scale", ACL_ALONG_COLS, 6, "float32", &acl_one},
        {"col_bias", ACL_ALONG_COLS, -1, "float32", &acl_minus_zero},
        {"multiplier", ACL_ALONG_COLS, -1, "int32", &acl_zero},
        {"shift", ACL_ALONG_COLS, -1, "int32", &acl_zero},
    };
    """
    enum:
        ALONG_ROWS "ACL_ALONG_ROWS"
        ALONG_COLS "ACL_ALONG_COLS"

    ctypedef struct Traits "acl_traits":
        const char* name
        int along            # The axes of the result that it follows.
        int mirror           # The operand that it becomes in the transposed product, or -1 if there is none.
        const char* dtype    # A parameter's widest type.
        const void* neutral  # The value that changes nothing.

    const Traits TRAITS "acl_operand_traits"[]  # one for each Operand

cdef enum:
    MAX_AXES = 64        # of any array
    MAX_BATCH_AXES = 32  # Only those longer than 1 count.

cdef enum Element:
    INT8, UINT8, FLOAT32

# Strides are in bytes. A parameter has stride 0 along an axis on which it does not vary.
cdef struct View:
    char* data
    Py_ssize_t row_stride, col_stride

cdef struct Views:
    View[<int>OPERANDS] of
    # Each of the stage's terms is a row's factor times a column's. A source of rows makes the rows' factors.
    View row_factors, col_factors

# One or more K x N matrices, as consecutive panels that each span the whole of K.
cdef struct Packed:
    const acl_isa* isa
    const acl_method* method
    Element element
    Py_ssize_t count, k, n
    Py_ssize_t panels         # in each matrix
    Py_ssize_t panel_stride
    char* data
    int64_t* sums             # Each column's, padding included. It is NULL unless the method sums integers.
    int64_t* outlier_starts   # It is NULL unless the method is a guarded one.
    acl_outlier* outliers
    View plain                # NULL, or a copy of a matrix that is too narrow or shallow for any tile.

# A source of A, which makes rows over all of K when they are needed. Embed it first in your struct.
#
# The rows that it makes must be contiguous. It may also make parameters of the rows, which the product must then
# give with a row stride other than 0.
cdef struct Rows:
    Py_ssize_t row_bytes    # The memory that a made row takes, with its parameters.
    Py_ssize_t spare_bytes  # The scratch that a thread needs while it makes rows.
    double row_nanoseconds  # The time to make one.
    # Points A, and the parameters that it makes, at `memory`, which has room for these rows.
    void (*place)(const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory) noexcept nogil
    # Fills in some of the rows that were placed. Other threads may be filling in others.
    Status (*make)(
        const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
    ) noexcept nogil

# A rectangle of the result, as sums or as finished values. ACL_MERGE_OVERREAD more may be read after any row's last.
cdef struct Tile:
    const char* data
    Py_ssize_t stride, first_row, rows, first_col, cols

# Takes a single product's values in place of C: each once, in any order, on any thread. Embed it first in your
# struct. A status other than OK stops the product.
cdef struct Sink:
    Status (*begin)(Sink* sink, int threads) noexcept nogil
    Status (*take)(Sink* sink, const Tile* tile, int thread_id) noexcept nogil
    # The time that a thread loses on each row, and on each column, that it has not seen before.
    double new_row_nanoseconds, new_col_nanoseconds

# Someone who wants the squared norms of the 8-bit lines that the in-place route reads. They come almost free there.
cdef struct SquaresWanted:
    # Returns where to leave those of the next lines, or NULL if it does not need them.
    int32_t* (*room)(void* context, Py_ssize_t first, Py_ssize_t count, int thread_id) noexcept nogil
    void* context

cdef struct Product:
    Py_ssize_t m, n, k
    Element a_element, b_element  # With a source of rows, A's element is the one that it makes.
    Views views
    const Packed* packed          # If this is set, B's view points into its panels.
    const Rows* rows              # NULL if A exists already.
    Sink* sink                    # NULL if the values go to OUT.
    SquaresWanted squares_wanted  # Its function is NULL if nobody does.
    acl_stage stage
    int bias_size
    bint wide                     # Sum in int64, and check the range of each result.

    int batch_axes
    Py_ssize_t batches
    Py_ssize_t[MAX_BATCH_AXES] batch_shape
    Py_ssize_t[MAX_BATCH_AXES][<int>OPERANDS] batch_strides

    # What `arrange` found or did.
    bint is_swapped, is_symmetric
    # Batches that were folded into the rows need not follow on evenly. Then each `period` rows start a new one, which
    # is `period_strides` from the last. Otherwise the period is 0.
    Py_ssize_t period
    Py_ssize_t[<int>OPERANDS] period_strides


cdef inline View constant_view(const void* value) noexcept nogil:
    return View(<char*>value, 0, 0)


cdef inline View neutral_view(int operand) noexcept nogil:
    return constant_view(TRAITS[operand].neutral)


cdef inline View transposed(View view) noexcept nogil:
    return View(view.data, view.col_stride, view.row_stride)


cdef inline View view_from_row(const void* data, Py_ssize_t row, Py_ssize_t row_stride,
                               Py_ssize_t col_stride) noexcept nogil:
    """The view in which `data` holds the rows from `row` on."""
    return View(<char*>(<size_t>data - row * row_stride), row_stride, col_stride)


cdef inline bint is_per_row(int operand) noexcept nogil:
    return TRAITS[operand].along == ALONG_ROWS


cdef inline View parameter_view(int operand, const void* data, Py_ssize_t stride) noexcept nogil:
    """One value for each row, or each column, as the operand has them."""
    return View(<char*>data, stride, 0) if is_per_row(operand) else View(<char*>data, 0, stride)


cdef inline int size_of(Element element) noexcept nogil:
    return 4 if element == FLOAT32 else 1


cdef inline int lowest_of(Element element) noexcept nogil:
    return -128 if element == INT8 else 0


cdef inline char* panel_at(const Packed* packed, Py_ssize_t panel, Py_ssize_t depth) noexcept nogil:
    """Panels are counted on through all the matrices. The depth must be aligned as the method asks."""
    return packed.data + panel * packed.panel_stride + packed.method.nr * b_bytes(packed.method, depth)


cdef inline void set_plain_stage(acl_stage* stage, bint has_float_sums) noexcept nogil:
    """The stage that stores each sum as it is, in four bytes."""
    stage.kind = ACL_STAGE_FLOAT if has_float_sums else ACL_STAGE_INTEGER
    stage.out_size = 4
    stage.alpha = 1
    stage.beta = 0
    stage.is_checked = False
    stage.zero_point = stage.low = stage.high = 0
    stage.float_beta = 0
    stage.float_low = -INFINITY
    stage.float_high = INFINITY
    stage.terms = 0
    stage.curve = NULL


cdef inline void product_init(Product* product, Element a, Element b) noexcept nogil:
    """A single plain product with no parameters. The caller fills in the sizes, A, B and OUT."""
    cdef int operand
    for operand in range(<int>OPERANDS):
        product.views.of[operand] = neutral_view(operand)
    product.a_element = a
    product.b_element = b
    product.packed = NULL
    product.rows = NULL
    product.sink = NULL
    product.squares_wanted.room = NULL
    set_plain_stage(&product.stage, a == FLOAT32)
    product.bias_size = 4
    product.wide = False
    product.batch_axes = 0
    product.batches = 1
    product.is_swapped = False
    product.is_symmetric = False
    product.period = 0


cdef inline void locate_batch(const Product* product, Py_ssize_t batch, Views* views) noexcept nogil:
    cdef int axis, operand
    cdef Py_ssize_t index
    views[0] = product.views
    for axis in range(product.batch_axes - 1, -1, -1):
        index = batch % product.batch_shape[axis]
        batch //= product.batch_shape[axis]
        for operand in range(<int>OPERANDS):
            views.of[operand].data += index * product.batch_strides[axis][operand]


cdef inline char* view_at(const View* view, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return <char*>(<size_t>view.data + row * view.row_stride + col * view.col_stride)


cdef inline char* element_at(const Views* views, int operand, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return view_at(&views.of[operand], row, col)


cdef inline char* row_at(const Product* product, const Views* views, int operand, Py_ssize_t row) noexcept nogil:
    """Like `element_at`, for a product whose rows may have a period."""
    if not product.period:
        return element_at(views, operand, row, 0)
    return element_at(views, operand, row % product.period, 0) + row // product.period * product.period_strides[operand]


cdef inline bint has_even_result_rows(const Product* product) noexcept nogil:
    """Whether one stride leads from each row of the result to the next."""
    if not product.period:
        return True
    return product.period_strides[<int>OUT] == product.period * product.views.of[<int>OUT].row_stride


cdef inline bint has_contiguous_a(const Product* product) noexcept nogil:
    """Whether each row of A is contiguous."""
    return product.rows != NULL or product.views.of[<int>A].col_stride == size_of(product.a_element)


cdef inline int32_t int_at(const Views* views, int operand, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return (<int32_t*>element_at(views, operand, row, col))[0]


cdef inline bint varies_by_batch(const Product* product, int operand) noexcept nogil:
    cdef int axis
    for axis in range(product.batch_axes):
        if product.batch_strides[axis][operand]:
            return True
    return False


cdef inline bint varies(const Product* product, int operand) noexcept nogil:
    """Whether a parameter is more than one value."""
    cdef const View* view = &product.views.of[operand]
    if view.row_stride or view.col_stride or (product.period and product.period_strides[operand]):
        return True
    return varies_by_batch(product, operand)
