# What one call of attention computes. Strides are in bytes, and nothing need be aligned.
from libc.math cimport sqrt
from libc.string cimport memset

from acl_py._engine._floats cimport SINGLE, Floats, FloatType, widen_row
from acl_py._ukernels._contract cimport acl_method
from acl_py._ukernels._float_mode cimport narrowed
from acl_py._ukernels._transformer cimport ACL_HEAD_UNIT, acl_heads, acl_transformer_loops


cdef enum:
    MAX_HEAD_SIZE = 1 << 17  # The product of a rounded query and a rounded key then fits int32.

cdef extern from *:
    # No machine has more. Broadcast arrays can ask for so much that a count of bytes would overflow.
    const double MOST_BYTES "0x1p46"

# An array of (heads, tokens, items). A mask's tokens are the queries, and its items the keys.
cdef struct Operand:
    FloatType type
    Py_ssize_t head_stride, token_stride, item_stride

# Where each part of a page lies. A page starts with the panels of its keys.
cdef struct PageLayout:
    const acl_method* method
    const acl_transformer_loops* loops
    Py_ssize_t key_size, value_size  # padded
    Py_ssize_t key_panel_bytes, value_panel_bytes, value_panels
    Py_ssize_t direction_at, terms_at, values_at, bytes

# Rounded and packed keys and values that outlive a call. Zeroed memory is an empty cache.
cdef struct PageCache:
    PageLayout layout
    Py_ssize_t batch, kv_heads, key_size, value_size
    Py_ssize_t length
    char** pages  # pages[i] holds page i of one head after another, so growing moves nothing.
    Py_ssize_t page_count

# Tokens that attend to each other. The pointers are to its first head and token.
cdef struct Sequence:
    const char* q
    const char* k
    const char* v
    const char* mask  # or NULL
    char* out
    Py_ssize_t queries, new_keys
    PageCache* cache        # or NULL
    Py_ssize_t batch_index  # within the cache

cdef struct Attention:
    const Sequence* sequences
    Py_ssize_t sequence_count
    Py_ssize_t heads, kv_heads, key_size, value_size
    Operand q, k, v, mask, out
    bint mask_is_boolean, is_causal
    float scale


cdef inline float default_scale(Py_ssize_t key_size) noexcept nogil:
    return narrowed(1 / sqrt(<double>key_size))


cdef inline Py_ssize_t past_keys(const Sequence* sequence) noexcept nogil:
    return sequence.cache.length if sequence.cache else 0


cdef inline Py_ssize_t all_keys(const Sequence* sequence) noexcept nogil:
    return past_keys(sequence) + sequence.new_keys


cdef inline int query_zero_point(const acl_method* method) noexcept nogil:
    return 0 if method.a_is_signed else 128


cdef inline bint is_plain(const Operand* operand, Py_ssize_t size) noexcept nogil:
    """Whether the micro-kernels can use heads of that size where they lie."""
    return operand.type == SINGLE and operand.item_stride == 4 and size % ACL_HEAD_UNIT == 0


cdef inline void widen_items(const Operand* operand, const char* items, Py_ssize_t count, float* to) noexcept nogil:
    cdef Floats row = Floats(items, operand.type, 1, 0, operand.item_stride, 0, NULL, NULL)
    widen_row(&row, 0, count, to)


cdef inline void make_plain(acl_heads* heads, const Operand* operand, Py_ssize_t size, float* copies) noexcept nogil:
    """`heads` points at rows of `operand`. Unless those are plain, point it at padded copies of them."""
    cdef Py_ssize_t row
    if is_plain(operand, size):
        return
    for row in range(heads.count):
        memset(copies + heads.size - ACL_HEAD_UNIT, 0, ACL_HEAD_UNIT * sizeof(float))
        widen_items(operand, heads.rows[row], size, copies)
        heads.rows[row] = <char*>copies
        copies += heads.size
