# A thread's rounding, flushing of subnormals and traps. Every documented result is that of the standard mode.
from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    #if defined(__x86_64__)
    #define ACL_STANDARD_FLOATS 0x1F80
    #define acl_get_float_mode() (__builtin_ia32_stmxcsr() & ~0x3Fu) /* without the exceptions' flags */
    #define acl_set_float_mode(mode) __builtin_ia32_ldmxcsr((mode) | (__builtin_ia32_stmxcsr() & 0x3Fu))
    #elif defined(__aarch64__)
    #define ACL_STANDARD_FLOATS 0
    #define acl_get_float_mode() ({ uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); mode; })
    #define acl_set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(mode)))
    #else
    #include <fenv.h>
    #define ACL_STANDARD_FLOATS FE_TONEAREST
    #define acl_get_float_mode() fegetround()
    #define acl_set_float_mode(mode) fesetround(mode)
    #endif
    """
    const uint64_t STANDARD_FLOATS "ACL_STANDARD_FLOATS"
    uint64_t acl_get_float_mode()
    void acl_set_float_mode(uint64_t)


cdef inline uint64_t swap_float_mode(uint64_t mode) noexcept nogil:
    """Put this thread in `mode`, and return the mode that it was in. Setting one is slower than reading it."""
    cdef uint64_t before = acl_get_float_mode()
    if before != mode:
        acl_set_float_mode(mode)
    return before


cdef inline float narrowed(double value) noexcept nogil:
    """The float32 that an argument stands for, whatever the thread's mode."""
    cdef volatile double wide = value  # Without volatile, the compiler might convert outside the swaps.
    cdef uint64_t before = swap_float_mode(STANDARD_FLOATS)
    cdef volatile float narrow = <float>wide
    swap_float_mode(before)
    return narrow
