/* The templates in this folder are inline functions whose `const` parameters are constants at
 * every call, so each ISA gets its own unrolled copy, built with its own flags. */
#ifndef ACL_INLINE_H
#define ACL_INLINE_H

#include <string.h>

#include "../ukernel.h"

#define ACL_INLINE static inline __attribute__((always_inline))

#ifdef __clang__
#define ACL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define ACL_UNROLL _Pragma("GCC unroll 32")
#endif

ACL_INLINE ptrdiff_t acl_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* memcpy for a few bytes, as moves that overlap instead of a call. */
ACL_INLINE void copy_short(char *to, const char *from, ptrdiff_t size)
{
    if (size >= 16) {
        for (ptrdiff_t at = 0; at + 16 < size; at += 16) {
            memcpy(to + at, from + at, 16);
            __asm__(""); /* or the loop becomes a call again */
        }
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8), memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4), memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0], to[size / 2] = from[size / 2], to[(size - 1) & 3] = from[(size - 1) & 3];
    }
}

/* Whether `size` bytes at `from` may be loaded, though only the first are elements: they end no later than the
 * array's `last` element, on the page that they start on. */
ACL_INLINE int can_read_on(const char *from, const char *last, const int size)
{
    return (uintptr_t)from + size - 1 <= (uintptr_t)last && (uintptr_t)from % 4096 <= 4096u - size;
}

ACL_INLINE const char *last_element(const acl_source *s)
{
    return s->data + (s->lines - 1) * s->line_stride + (s->depth - 1) * s->depth_stride;
}

/* How many steps of depth of a source whose lines are adjacent may each be loaded as `size` bytes from `offset` on.
 * Steps of under a page leave no page between them unmapped. */
ACL_INLINE ptrdiff_t depth_read_on(const acl_source *s, ptrdiff_t offset, const int size)
{
    const ptrdiff_t room = last_element(s) + 1 - (s->data + offset) - size;
    return room < 0 || s->depth_stride <= 0 || s->depth_stride > 4096 ? 0 : acl_min(room / s->depth_stride + 1, s->depth);
}

/* What to add to a prefetch pointer at each of `steps` steps, so that it covers the strip's hint. */
ACL_INLINE ptrdiff_t ahead_step(const acl_strip *s, ptrdiff_t steps)
{
    return s->ahead_size ? acl_min(64, (uint32_t)s->ahead_size / (uint32_t)(steps + !steps) + 1) : 0;
}

#endif
