# A batch of products, described in plain C so that it can run without the GIL.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT, ACL_STAGE_INTEGER, acl_isa, acl_method, acl_outlier, acl_stage
from acl_py.runtime._status cimport Status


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
        int along            # the axes of the result that it follows
        int mirror           # what it is to the transposed product, or -1
        const char* dtype    # of a parameter, at its widest
        const void* neutral  # the value that changes nothing

    const Traits TRAITS "acl_operand_traits"[]  # by Operand

cdef enum:
    MAX_AXES = 64        # of any array
    MAX_BATCH_AXES = 32  # that are longer than 1

cdef enum Element:
    INT8, UINT8, FLOAT32

# Strides are in bytes. A parameter has stride 0 along an axis on which it does not vary.
cdef struct View:
    char* data
    Py_ssize_t row_stride, col_stride

cdef struct Views:
    View[<int>OPERANDS] of
    View row_factors, col_factors  # of the stage's terms, a row and a column for each; a source of rows makes the first

# One or more K x N matrices, as consecutive panels that each span the whole of K.
cdef struct Packed:
    const acl_isa* isa
    const acl_method* method
    Element element
    Py_ssize_t count, k, n
    Py_ssize_t panels, panel_stride  # `panels` in each matrix
    char* data
    int64_t* sums                    # of each column, padding included; NULL unless the method sums integers
    int64_t* outlier_starts          # NULL unless the method is a guarded one
    acl_outlier* outliers
    View plain                       # NULL, or a copy of a matrix that is too narrow or shallow for any tile

# A source of A, which makes a block of rows over all of K when the nest needs it. Embed it first in your struct.
cdef struct Rows:
    Py_ssize_t row_bytes, spare_bytes  # of a thread's scratch: for each row, and besides
    # Reads the views as they were given, and points A, and any parameter of the rows, at what it made.
    # A's rows must be contiguous. A parameter that it makes must be given with a row stride other than 0.
    Status (*make)(const Rows* rows, Views* views, Py_ssize_t first, Py_ssize_t count, char* scratch) noexcept nogil

# Finished values, as C would hold them. ACL_MERGE_OVERREAD more may be read after any row's last.
cdef struct Tile:
    const char* data
    Py_ssize_t stride, first_row, rows, first_col, cols

# Takes a single product's values in place of C: each once, in any order, on any thread. Embed it first in your
# struct. A status other than OK stops the run.
cdef struct Sink:
    Status (*begin)(Sink* sink, int threads) noexcept nogil
    Status (*take)(Sink* sink, const Tile* tile, int thread_id) noexcept nogil
    # Optional. Where the in-place route may leave the squared norms of the 8-bit lines that it reads next, or NULL.
    int32_t* (*room_for_squares)(Sink* sink, Py_ssize_t first, Py_ssize_t count, int thread_id) noexcept nogil

cdef struct Product:
    Py_ssize_t m, n, k
    Element a_element, b_element  # with `rows`, A's is what they make
    Views views
    const Packed* packed          # if set, B's view points into its panels
    const Rows* rows              # NULL: A exists
    Sink* sink                    # NULL: the values go to OUT
    acl_stage stage
    int bias_size
    bint wide                     # sum in int64, and check the range of each result
    # What `arrange` found or did.
    bint is_swapped, is_symmetric
    Py_ssize_t period             # 0, or the rows come in runs of this many, `period_strides` apart
    Py_ssize_t[<int>OPERANDS] period_strides
    int batch_axes
    Py_ssize_t batches
    Py_ssize_t[MAX_BATCH_AXES] batch_shape
    Py_ssize_t[MAX_BATCH_AXES][<int>OPERANDS] batch_strides


cdef inline View constant_view(const void* value) noexcept nogil:
    return View(<char*>value, 0, 0)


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


cdef inline void product_init(Product* product, Element a, Element b) noexcept nogil:
    """A single plain product with no parameters; the caller fills in the sizes, A, B and OUT."""
    cdef acl_stage* stage = &product.stage
    cdef int operand
    for operand in range(<int>OPERANDS):
        product.views.of[operand] = constant_view(TRAITS[operand].neutral)
    product.a_element, product.b_element, product.packed, product.rows, product.sink = a, b, NULL, NULL, NULL
    stage.kind, stage.out_size = ACL_STAGE_FLOAT if a == FLOAT32 else ACL_STAGE_INTEGER, 4
    stage.alpha, stage.beta, stage.is_checked, stage.zero_point, stage.low, stage.high = 1, 0, False, 0, 0, 0
    stage.float_beta, stage.float_low, stage.float_high = 0, -INFINITY, INFINITY
    stage.terms, stage.curve = 0, NULL
    product.bias_size, product.wide, product.is_swapped, product.is_symmetric = 4, False, False, False
    product.period, product.batch_axes, product.batches = 0, 0, 1


cdef inline void locate_batch(const Product* product, Py_ssize_t batch, Views* views) noexcept nogil:
    cdef int axis, operand
    cdef Py_ssize_t index
    views[0] = product.views
    for axis in range(product.batch_axes - 1, -1, -1):
        index, batch = batch % product.batch_shape[axis], batch // product.batch_shape[axis]
        for operand in range(<int>OPERANDS):
            views.of[operand].data += index * product.batch_strides[axis][operand]


cdef inline char* element_at(const Views* views, int operand, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    cdef const View* view = &views.of[operand]
    return <char*>(<size_t>view.data + row * view.row_stride + col * view.col_stride)


cdef inline char* row_at(const Product* product, const Views* views, int operand, Py_ssize_t row) noexcept nogil:
    """`element_at` for rows that may come in runs."""
    if not product.period:
        return element_at(views, operand, row, 0)
    return element_at(views, operand, row % product.period, 0) + row // product.period * product.period_strides[operand]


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
