# The rules of a product that every front end and route shares.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from acl_py._engine._product cimport (
    COL_BIAS,
    COL_SCALE,
    FLOAT32,
    MULTIPLIER,
    ROW_SCALE,
    SHIFT,
    UINT8,
    Element,
    Product,
    lowest_of,
)
from acl_py._ukernels._contract cimport (
    ACL_STAGE_DEQUANTIZE,
    ACL_STAGE_FLOAT,
    ACL_STAGE_INTEGER,
    ACL_STAGE_ONNX,
    acl_isa,
    acl_method,
    acl_stage,
    acl_stage_kind,
    method_for_rows,
)


cdef struct Extremes:
    int64_t lowest, highest

# From `first` up to, not including, `end`; both are 0 if there are none.
cdef struct Addresses:
    size_t first, end


cdef inline Extremes range_of(Element element) noexcept nogil:
    """The range of an 8-bit operand's values, which is also that of its zero points."""
    return Extremes(lowest_of(element), lowest_of(element) + 255)


cdef inline bint is_within(Extremes values, Extremes allowed) noexcept nogil:
    return allowed.lowest <= values.lowest and values.highest <= allowed.highest


cdef inline Extremes extremes_of(const void* values, Py_ssize_t count, int size) noexcept nogil:
    """The values are adjacent and aligned, and int32 or int64. If there are none, both extremes are 0."""
    cdef const int32_t* words = <const int32_t*>values
    cdef const int64_t* longs = <const int64_t*>values
    cdef int32_t low, high
    cdef int64_t long_low, long_high
    cdef Py_ssize_t i
    if count == 0:
        return Extremes(0, 0)
    if size == 4:
        low = high = words[0]
        for i in range(count):
            low = min(low, words[i])
            high = max(high, words[i])
        return Extremes(low, high)
    long_low = long_high = longs[0]
    for i in range(count):
        long_low = min(long_low, longs[i])
        long_high = max(long_high, longs[i])
    return Extremes(long_low, long_high)


cdef inline const acl_method* plain_method(const Product* product, const acl_isa* isa) noexcept nogil:
    """The method that suits any values of B."""
    return isa.floating if product.b_element == FLOAT32 else isa.integer


cdef inline const acl_method* method_for(const Product* product, const acl_isa* isa, Py_ssize_t rows) noexcept nogil:
    return method_for_rows(product.packed.method if product.packed else plain_method(product, isa), rows)


# Kernels multiply B as int8, and A with the sign that their instructions want. Packing flips the top bit of an
# operand of the other sign, which adds a shift of 128 or -128 to its values, and so to its zero point.

cdef inline int a_shift_of(const acl_method* method, Element element) noexcept nogil:
    return 0 if element == FLOAT32 else (-128 if method.a_is_signed else 0) - lowest_of(element)


cdef inline int b_shift_of(Element element) noexcept nogil:
    return -128 if element == UINT8 else 0


cdef inline unsigned char flip_of(int shift) noexcept nogil:
    return shift & 0x80


# With shifted values and zero points, the true result is
#     sum(a * b) - a_zero * col_sum - b_zero * row_term + bias.
# Wrapping 32-bit arithmetic gives it exactly whenever it fits int32, whatever its terms do.

cdef inline int64_t row_term(int64_t row_sum, Py_ssize_t k, int64_t a_zero) noexcept nogil:
    return row_sum - k * a_zero


cdef inline double _largest_difference(Element element, Extremes zero) noexcept nogil:
    return max(zero.highest - range_of(element).lowest, range_of(element).highest - zero.lowest)


cdef inline bint needs_wide(const Product* product, Extremes a_zero, Extremes b_zero, Extremes bias) noexcept nogil:
    """Whether a sum could leave int32 where that matters. The stage must be set."""
    if product.stage.beta and product.stage.out_size == 4 and not product.stage.is_checked:
        return False
    cdef double term = _largest_difference(product.a_element, a_zero) * _largest_difference(product.b_element, b_zero)
    return product.k * term + max(-<double>bias.lowest, <double>bias.highest) > 2147483647.0


cdef inline bint gives_floats(acl_stage_kind kind) noexcept nogil:
    return kind == ACL_STAGE_DEQUANTIZE or kind == ACL_STAGE_FLOAT


cdef inline bint is_fixed_point(acl_stage_kind kind) noexcept nogil:
    return not gives_floats(kind) and kind != ACL_STAGE_INTEGER and kind != ACL_STAGE_ONNX


cdef inline bint stage_reads(acl_stage_kind kind, int operand) noexcept nogil:
    """Whether the stage reads this parameter. It answers only for those that not every stage has."""
    if operand == MULTIPLIER or operand == SHIFT:
        return is_fixed_point(kind)
    if operand == COL_SCALE:
        return gives_floats(kind) or kind == ACL_STAGE_ONNX
    return gives_floats(kind) and (operand == ROW_SCALE or operand == COL_BIAS)


cdef inline bint reads_out(const acl_stage* stage) noexcept nogil:
    return stage.beta != 0 or stage.float_beta != 0


cdef inline bint changes_floats(const acl_stage* stage) noexcept nogil:
    """Whether anything follows the bias."""
    return stage.float_low != -INFINITY or stage.float_high != INFINITY or stage.terms or stage.curve != NULL


cdef inline void set_accumulate(acl_stage* stage, bint is_checked) noexcept nogil:
    stage.beta = 1
    stage.is_checked = is_checked


cdef inline void set_dequantize(acl_stage* stage, float low, float high) noexcept nogil:
    stage.kind = ACL_STAGE_DEQUANTIZE
    stage.float_low, stage.float_high = low, high


cdef inline void set_requantize(
    acl_stage* stage, acl_stage_kind rounding, int32_t zero_point, int32_t low, int32_t high
) noexcept nogil:
    stage.kind = rounding
    stage.zero_point = zero_point
    stage.low, stage.high = low, high


cdef inline Addresses addresses_of(
    const void* data, int size, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides
) noexcept nogil:
    cdef Addresses addresses = Addresses(<size_t>data, <size_t>data + size)
    cdef int axis
    for axis in range(ndim):
        if shape[axis] == 0:
            return Addresses(0, 0)
        if strides[axis] < 0:
            addresses.first += (shape[axis] - 1) * strides[axis]
        else:
            addresses.end += (shape[axis] - 1) * strides[axis]
    return addresses


cdef inline bint meet(Addresses one, Addresses other) noexcept nogil:
    return one.first < other.end and other.first < one.end
