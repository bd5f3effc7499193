# A batch of products, described in plain C so that it can run without the GIL.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT, ACL_STAGE_INT32, acl_isa, acl_method, acl_outlier, acl_stage


cdef enum Operand:
    A, B, OUT
    A_ZERO, B_ZERO, BIAS            # int32; the bias may be int64
    ROW_SCALE, COL_SCALE, COL_BIAS  # float32
    MULTIPLIER, SHIFT               # int32
    OPERANDS

cdef enum:
    MAX_BATCH_AXES = 32

cdef enum Element:
    INT8, UINT8, FLOAT32

# Strides are in bytes. A parameter has stride 0 along an axis on which it does not vary.
cdef struct View:
    char* data
    Py_ssize_t row_stride, col_stride

cdef struct Views:
    View[<int>OPERANDS] of

# One or more K x N matrices, as consecutive panels that each span the whole of K.
cdef struct Packed:
    const acl_isa* isa
    const acl_method* method
    Element element
    Py_ssize_t count, k, n
    Py_ssize_t panels, panel_stride  # `panels` in each matrix
    char* data
    int64_t* sums                    # of each column, padding included; 8-bit only
    int64_t* outlier_starts          # NULL unless the method is a guarded one
    acl_outlier* outliers

cdef struct Product:
    Py_ssize_t m, n, k
    Element a_element, b_element
    Views views
    const Packed* packed  # if set, B's view points into its panels
    acl_stage stage
    int out_size, bias_size
    bint wide             # sum in int64, and check the range of each result
    int32_t alpha, beta, zero_point, low, high
    float float_beta, float_low, float_high
    int batch_axes
    Py_ssize_t batches
    Py_ssize_t[MAX_BATCH_AXES] batch_shape
    Py_ssize_t[MAX_BATCH_AXES][<int>OPERANDS] batch_strides


cdef extern from *:
    """
    static const int64_t acl_neutral_zero = 0;
    static const float acl_neutral_scale = 1.0f, acl_neutral_bias = -0.0f;
    """
    const int64_t acl_neutral_zero
    const float acl_neutral_scale, acl_neutral_bias


cdef inline View constant_view(const void* value) noexcept nogil:
    return View(<char*>value, 0, 0)


cdef inline int size_of(Element element) noexcept nogil:
    return 4 if element == FLOAT32 else 1


cdef inline int lowest_of(Element element) noexcept nogil:
    return -128 if element == INT8 else 0


cdef inline void product_init(Product* product, Element a, Element b) noexcept nogil:
    """A single plain product with no parameters; the caller fills in the sizes, A, B and OUT."""
    cdef int operand
    for operand in range(<int>OPERANDS):
        product.views.of[operand] = constant_view(&acl_neutral_zero)
    product.views.of[<int>ROW_SCALE] = product.views.of[<int>COL_SCALE] = constant_view(&acl_neutral_scale)
    product.views.of[<int>COL_BIAS] = constant_view(&acl_neutral_bias)
    product.a_element, product.b_element, product.packed = a, b, NULL
    product.stage = ACL_STAGE_FLOAT if a == FLOAT32 else ACL_STAGE_INT32
    product.out_size, product.bias_size, product.wide = 4, 4, False
    product.alpha, product.beta, product.zero_point, product.low, product.high = 1, 0, 0, 0, 0
    product.float_beta, product.float_low, product.float_high = 0, -INFINITY, INFINITY
    product.batch_axes, product.batches = 0, 1


cdef inline void locate_batch(const Product* product, Py_ssize_t batch, Views* views) noexcept nogil:
    cdef int axis, operand
    cdef Py_ssize_t index
    views[0] = product.views
    for axis in range(product.batch_axes - 1, -1, -1):
        index, batch = batch % product.batch_shape[axis], batch // product.batch_shape[axis]
        for operand in range(<int>OPERANDS):
            views.of[operand].data += index * product.batch_strides[axis][operand]


cdef inline char* element_at(const Views* views, int operand, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return views.of[operand].data + row * views.of[operand].row_stride + col * views.of[operand].col_stride


cdef inline int32_t int_at(const Views* views, int operand, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return (<int32_t*>element_at(views, operand, row, col))[0]


cdef inline double largest_difference(Element element, int64_t lowest_zero, int64_t highest_zero) noexcept nogil:
    """The largest |value - zero point|."""
    return max(highest_zero - lowest_of(element), lowest_of(element) + 255 - lowest_zero)


cdef inline bint may_leave_int32(Py_ssize_t k, double largest_a, double largest_b, double largest_bias) noexcept nogil:
    return k * largest_a * largest_b + largest_bias > 2147483647.0
