# What a matrix unit goes through before its first use: a check of its results, and a race against the vector method.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcmp, memset

from acl_py._ukernels._contract cimport (
    ACL_SLACK,
    a_bytes,
    a_lines,
    acl_method,
    acl_source,
    acl_strip,
    acl_unit_state,
    enter_method,
    leave_method,
    strip_depth,
)
from acl_py._ukernels._matrix_unit cimport acl_matrix_isa
from acl_py.runtime._system cimport now


cdef enum:
    HEIGHTS = 8  # The race is run with this many numbers of rows.
    TRIAL_ROWS = 64
    TRIAL_COLS = 256  # These two make an ordinary block of B, which stays in L2.
    TRIAL_DEPTH = 512
    CHECKED_COLS = 48  # A pair of panels, and a lone one.
    FEWEST_ROUNDS = 3
    RACE_MICROSECONDS = 3000

cdef struct Operands:
    char[<int>TRIAL_ROWS * <int>TRIAL_DEPTH + ACL_SLACK] packed_a
    char[<int>TRIAL_COLS * <int>TRIAL_DEPTH + ACL_SLACK] packed_b
    char[<int>TRIAL_ROWS * <int>TRIAL_DEPTH] values  # They serve as A and as B.
    int32_t[<int>TRIAL_ROWS * <int>TRIAL_COLS] sums
    int32_t[<int>TRIAL_ROWS * <int>TRIAL_COLS] expected
    int32_t[<int>TRIAL_COLS] col_sums


cdef inline int raced_rows(int height) noexcept nogil:
    """6, 8, 12, 16, 24, 32, 48 and 64: the heights that suit one kernel or the other."""
    return (8 if height % 2 else 6) << height // 2


cdef inline void fill_operands(Operands* operands) noexcept nogil:
    cdef uint32_t state = 1
    cdef size_t i
    for i in range(sizeof(operands.values)):
        state = state * 1664525U + 1013904223U
        operands.values[i] = <char>(state >> 24)


cdef inline void _pack_b(Operands* operands, const acl_method* method, int cols, int depth) noexcept nogil:
    cdef acl_source b = acl_source(&operands.values[0], cols, depth, 67, 1, 0)  # Its columns overlap.
    method.pack_b(&b, operands.packed_b, method.nr * TRIAL_DEPTH, operands.col_sums)


cdef inline acl_strip _strip_of(
    Operands* operands, const acl_method* method, int rows, int cols, int depth
) noexcept nogil:
    """Packs A, which is unsigned, with the sign that the method wants."""
    cdef acl_source a = acl_source(&operands.values[0], rows, depth, TRIAL_DEPTH, 1, 0x80 if method.a_is_signed else 0)
    cdef acl_strip strip
    memset(&strip, 0, sizeof(strip))
    strip.method = method
    strip.a = operands.packed_a
    strip.a_stride = a_lines(method) * a_bytes(method, TRIAL_DEPTH)
    strip.b = operands.packed_b
    strip.b_stride = method.nr * TRIAL_DEPTH
    strip.rows = rows
    strip.panels = cols // method.nr
    strip.depth = strip_depth(method, depth)
    strip.acc = operands.sums
    strip.acc_stride = cols
    method.pack_a(&a, operands.packed_a, strip.a_stride, NULL)
    return strip


cdef inline void _multiply(const acl_strip* strip) noexcept nogil:
    cdef acl_unit_state saved
    enter_method(strip.method, &saved)
    strip.method.multiply(strip)
    leave_method(strip.method, &saved)


cdef inline void _compute(
    Operands* operands, const acl_method* method, int rows, int depth, int32_t* sums
) noexcept nogil:
    """The product of the unsigned A, whichever way the method takes it."""
    cdef acl_strip strip = _strip_of(operands, method, rows, CHECKED_COLS, depth)
    cdef int32_t[<int>CHECKED_COLS] undoing_flip
    cdef int col
    for col in range(<int>CHECKED_COLS):
        undoing_flip[col] = 128 * operands.col_sums[col]
    strip.start = &undoing_flip[0] if method.a_is_signed else NULL
    strip.acc = sums
    _multiply(&strip)


cdef inline bint _agrees_on(Operands* operands, const acl_matrix_isa* unit, int rows, int depth) noexcept nogil:
    cdef size_t size = sizeof(int32_t) * rows * CHECKED_COLS
    _pack_b(operands, unit.isa.integer, CHECKED_COLS, depth)
    _compute(operands, unit.isa.integer, rows, depth, operands.expected)
    _compute(operands, unit.for_uint8, rows, depth, operands.sums)
    if memcmp(operands.sums, operands.expected, size):
        return False
    memset(operands.sums, 0, size)
    _compute(operands, unit.for_int8, rows, depth, operands.sums)
    return memcmp(operands.sums, operands.expected, size) == 0


cdef inline bint unit_agrees(Operands* operands, const acl_matrix_isa* unit) noexcept nogil:
    """With tiles that are full, low and shallow, and a depth that ends in part of a step."""
    return _agrees_on(operands, unit, 39, 150) and _agrees_on(operands, unit, 21, 23)


cdef inline double _seconds_of(Operands* operands, const acl_method* method, int rows) noexcept nogil:
    cdef acl_strip strip = _strip_of(operands, method, rows, TRIAL_COLS, TRIAL_DEPTH)
    cdef double start = now()
    _multiply(&strip)
    return now() - start


cdef inline void race(Operands* operands, const acl_matrix_isa* unit, double* speedups) noexcept nogil:
    """Find the unit's speed over the vector method's at each height.

    They take turns, and the best time of each counts, so that neither a cold start nor an interruption decides."""
    cdef double[<int>HEIGHTS] on_vectors, on_unit
    cdef double end = now() + 1e-6 * RACE_MICROSECONDS
    cdef int rounds = 0
    cdef int height
    _pack_b(operands, unit.isa.integer, TRIAL_COLS, TRIAL_DEPTH)
    for height in range(<int>HEIGHTS):
        on_vectors[height] = on_unit[height] = INFINITY
    while rounds < FEWEST_ROUNDS or now() < end:
        for height in range(<int>HEIGHTS):
            on_vectors[height] = min(on_vectors[height], _seconds_of(operands, unit.isa.integer, raced_rows(height)))
            on_unit[height] = min(on_unit[height], _seconds_of(operands, unit.for_uint8, raced_rows(height)))
        rounds += 1
    for height in range(<int>HEIGHTS):
        # A clock too coarse to see the unit shows no win.
        speedups[height] = on_vectors[height] / on_unit[height] if on_unit[height] > 0 else 0
