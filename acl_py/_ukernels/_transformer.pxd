# transformer.h, for Cython. The comments are there.
from libc.stdint cimport int32_t, uint8_t

from acl_py._ukernels._contract cimport acl_curve, acl_isa


cdef extern from "transformer.h" nogil:
    enum:
        ACL_PAGE_KEYS
        ACL_HEAD_UNIT
        ACL_TILE_ROWS
        ACL_PAGE_ROOM
        ACL_HEADS_AHEAD

    ctypedef struct acl_heads:
        char* rows[ACL_TILE_ROWS]
        Py_ssize_t count, size

    ctypedef struct acl_head_rounding:
        const float* direction
        const float* along
        bint is_rotated
        int zero_point
        float factor
        float* work
        char* values
        float* scales

    ctypedef struct acl_page_terms:
        int32_t excess[ACL_PAGE_ROOM]
        float key_scales[ACL_PAGE_ROOM]
        float along[ACL_PAGE_ROOM]
        float value_scales[ACL_PAGE_ROOM]

    ctypedef struct acl_softmax:
        float top[ACL_TILE_ROWS]
        float total[ACL_TILE_ROWS]
        float scale[ACL_TILE_ROWS]

    ctypedef struct acl_weighing:
        Py_ssize_t rows, keys
        Py_ssize_t seen[ACL_TILE_ROWS]
        const char* masks[ACL_TILE_ROWS]
        float query_scales[ACL_TILE_ROWS]
        float along[ACL_TILE_ROWS]
        const acl_page_terms* terms
        int32_t* products
        uint8_t* weights
        const char* ahead[ACL_TILE_ROWS][ACL_HEADS_AHEAD]
        Py_ssize_t ahead_size

    ctypedef struct acl_mixture:
        acl_softmax softmax
        float* sums
        Py_ssize_t rows, size

    ctypedef struct acl_norm:
        const char* x
        char* residual
        char* out
        const char* weight
        const char* bias
        Py_ssize_t size
        float eps
        bint is_centred

    ctypedef struct acl_turn:
        char* heads
        Py_ssize_t count, byte_stride, pairs
        const char* cosines
        const char* sines
        bint is_interleaved

    ctypedef struct acl_transformer_loops:
        float (*find_direction)(const char*, Py_ssize_t, float*) noexcept nogil
        void (*project)(const acl_heads*, const float*, float, float*) noexcept nogil
        bint (*round_heads)(const acl_heads*, const acl_head_rounding*) noexcept nogil
        void (*widen_mask)(const char*, Py_ssize_t, float*) noexcept nogil
        void (*weigh_page)(const acl_weighing*, acl_softmax*) noexcept nogil
        void (*add_page)(acl_mixture*, const acl_softmax*, const int32_t*, Py_ssize_t, const int32_t*) noexcept nogil
        bint (*finish_mixture)(const acl_mixture*, const acl_heads*) noexcept nogil
        bint (*normalize)(const acl_norm*) noexcept nogil
        void (*gate)(const acl_curve*, const char*, const char*, char*, Py_ssize_t) noexcept nogil
        void (*turn_pairs)(const acl_turn*) noexcept nogil

    const acl_transformer_loops* transformer_loops_of "acl_transformer_loops_of"(const acl_isa* isa)
