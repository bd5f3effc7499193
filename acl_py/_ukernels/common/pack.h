/* Packing for every tile shape, as transposes of 16-byte vectors. */
#ifndef ACL_PACK_H
#define ACL_PACK_H

#include "interleave.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

typedef uint16_t words8 __attribute__((vector_size(16)));

/* group * item is 2, 4, 8 or 16 bytes, and width * group * item is a multiple of 16. */
typedef struct {
    int width, group;
    int item;      /* bytes per source element: 1 or 4 */
    int is_signed; /* how packed 8-bit values count in the sums */
    int widen;     /* store unsigned 8-bit values as 16-bit ones */
} pack_layout;

static __attribute__((noinline, unused)) bytes16 gather(const char *from, ptrdiff_t stride, ptrdiff_t count,
                                                        int item, uint8_t flip)
{
    bytes16 v = {0};
    if (item == 1)
        for (ptrdiff_t i = 0; i < acl_min(count, 16); i++) v[i] = (uint8_t)from[i * stride] ^ flip;
    else
        for (ptrdiff_t i = 0; i < acl_min(count, 4); i++) memcpy((char *)&v + 4 * i, from + i * stride, 4);
    return v;
}

/* What the caller of a load knows: nothing, that all 16 bytes are elements, or that they may at least be read. */
enum { UNKNOWN, WHOLE, READABLE };

/* Up to 16 bytes' worth of the `count` elements at data + offset; zeros where they run out. */
ACL_INLINE bytes16 load_elements(const acl_source *s, ptrdiff_t offset, ptrdiff_t stride, ptrdiff_t count,
                                 const int item, const int whole)
{
    const bytes16 places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    bytes16 v = {0};
    if (!whole && count <= 0)
        return v;
    const int is_full = whole == WHOLE || count >= 16 / item;
    if (!whole && (stride != item || (!is_full && !can_read_on(s->data + offset, last_element(s), 16))))
        return gather(s->data + offset, stride, count, item, s->flip);
    memcpy(&v, s->data + offset, 16);
    v = item == 1 ? v ^ s->flip : v;
    return is_full ? v : v & (bytes16)(places < (uint8_t)(count * item));
}

/* `offset` counts source bytes into the panel. */
ACL_INLINE void store_packed(char *panel, ptrdiff_t offset, bytes16 v, const int widen)
{
    if (widen) {
#ifdef __AVX2__
        _mm256_storeu_si256((__m256i *)(panel + 2 * offset), _mm256_cvtepu8_epi16((__m128i)v));
#else
        const bytes16 zero = {0}, low = ZIP(v, zero, 1, 0), high = ZIP(v, zero, 1, 1);
        memcpy(panel + 2 * offset, &low, 16);
        memcpy(panel + 2 * offset + 16, &high, 16);
#endif
    } else {
        memcpy(panel + offset, &v, 16);
    }
}

/* 16 bytes of depth from each line of one panel. */
ACL_INLINE void pack_step_along_depth(const acl_source *s, char *panel, ptrdiff_t line, ptrdiff_t depth,
                                      const pack_layout l, const int whole)
{
    const int group_bytes = l.group * l.item, count = 16 / group_bytes;
    const ptrdiff_t left = s->depth - depth;
    ACL_UNROLL for (int first = 0; first < l.width; first += count) {
        bytes16 v[16];
        ACL_UNROLL for (int i = 0; i < count; i++)
            v[i] = load_elements(s, (line + first + i) * s->line_stride + depth * s->depth_stride,
                                 s->depth_stride, line + first + i < s->lines ? left : 0, l.item, whole);
        interleave(v, count, group_bytes);
        ACL_UNROLL for (int i = 0; i < count; i++)
            if (whole || i * l.group < left)
                store_packed(panel, (depth + i * l.group) * l.width * l.item + first * group_bytes, v[i], l.widen);
    }
}

/* One group of depth from each line of one panel. */
ACL_INLINE void pack_step_along_lines(const acl_source *s, char *panel, ptrdiff_t line, ptrdiff_t depth,
                                      const pack_layout l, const int whole)
{
    const int group_bytes = l.group * l.item;
    ACL_UNROLL for (int first = 0; first < l.width; first += 16 / l.item) {
        bytes16 v[16];
        ACL_UNROLL for (int i = 0; i < l.group; i++)
            v[i] = load_elements(s, (line + first) * l.item + (depth + i) * s->depth_stride, l.item,
                                 depth + i < s->depth ? s->lines - line - first : 0, l.item, whole);
        interleave(v, l.group, l.item);
        ACL_UNROLL for (int i = 0; i < l.group; i++)
            if (first * group_bytes + 16 * i < l.width * group_bytes)
                store_packed(panel, depth * l.width * l.item + first * group_bytes + 16 * i, v[i], l.widen);
    }
}

ACL_INLINE void sum_panel(const char *panel, ptrdiff_t depth, int32_t *sums, const pack_layout l)
{
    /* 16-bit lanes take 128 steps of two bytes each without overflow. */
    const int lanes_per_line = l.widen ? l.group : l.group / 2, lane_count = l.width * lanes_per_line;
    const ptrdiff_t steps = (depth + l.group - 1) / l.group;
    for (int line = 0; line < l.width; line++) sums[line] = l.is_signed ? (int32_t)(-128 * steps * l.group) : 0;
    for (ptrdiff_t first = 0; first < steps; first += 128) {
        uint16_t lanes[256];
        for (int i = 0; i < lane_count; i++) lanes[i] = 0;
        for (ptrdiff_t step = first; step < acl_min(first + 128, steps); step++) {
            const uint16_t *words = (const uint16_t *)panel + step * lane_count;
            _Pragma("GCC unroll 16") for (int i = 0; i < lane_count; i++) {
                const uint16_t word = l.is_signed ? words[i] ^ 0x8080 : words[i];
                lanes[i] += l.widen ? word : (word & 0xFF) + (word >> 8);
            }
        }
        for (int line = 0; line < l.width; line++)
            for (int i = 0; i < lanes_per_line; i++) sums[line] += lanes[line * lanes_per_line + i];
    }
}

/* A running sum of unsigned bytes, in two 64-bit halves. */
typedef uint64_t byte_sums __attribute__((vector_size(16)));

ACL_INLINE byte_sums sum_bytes(bytes16 v)
{
#ifdef __AVX2__
    return (byte_sums)_mm_sad_epu8((__m128i)v, _mm_setzero_si128());
#else
    byte_sums sums = (byte_sums)(((words8)v & 0xFF) + ((words8)v >> 8));
    sums += sums >> 32;
    return (sums + (sums >> 16)) & 0xFFFF;
#endif
}

/* With groups of 16 bytes nothing is transposed: each line is copied, and summed on the way. */
ACL_INLINE void copy_lines(const acl_source *s, char *panel, ptrdiff_t first, int32_t *sums, const pack_layout l,
                           const int wants_sums)
{
    const ptrdiff_t size = s->depth * l.item, padded = (size + 15) & -16;
    const uint8_t to_unsigned = l.is_signed ? 0x80 : 0;
    for (int line = 0; line < l.width; line++) {
        const ptrdiff_t start = (first + line) * s->line_stride, own = first + line < s->lines ? size : 0;
        byte_sums total = {0};
        ptrdiff_t at = 0;
        for (; at + 64 <= own; at += 64) {
            __builtin_prefetch(s->data + start + l.width * s->line_stride + at, 0, 2);
            ACL_UNROLL for (int i = 0; i < 64; i += 16) {
                const bytes16 v = load_elements(s, start + at + i, l.item, 0, l.item, WHOLE);
                store_packed(panel, (at + i) * l.width + 16 * line, v, l.widen);
                if (wants_sums)
                    total += sum_bytes(v ^ to_unsigned);
            }
        }
        for (; at < size; at += 16) {
            const bytes16 v = load_elements(s, start + at, l.item, (own - at) / l.item, l.item, UNKNOWN);
            store_packed(panel, at * l.width + 16 * line, v, l.widen);
            if (wants_sums)
                total += sum_bytes(v ^ to_unsigned);
        }
        if (wants_sums)
            sums[first + line] = (int32_t)(total[0] + total[1] - to_unsigned * padded);
    }
}

ACL_INLINE void pack_along_depth(const acl_source *s, char *panel, ptrdiff_t line, const pack_layout l)
{
    const int step = 16 / l.item;
    ptrdiff_t depth = 0;
    if (s->depth_stride == l.item && line + l.width <= s->lines)
        for (; depth + step <= s->depth; depth += step) {
            /* The next panel's lines, which then arrive while this one is multiplied. */
            if (depth % (4 * step) == 0)
                for (int i = l.width; i < 2 * l.width; i++)
                    __builtin_prefetch(s->data + (line + i) * s->line_stride + depth * l.item, 0, 2);
            pack_step_along_depth(s, panel, line, depth, l, WHOLE);
        }
    for (; depth < s->depth; depth += step) pack_step_along_depth(s, panel, line, depth, l, UNKNOWN);
}

/* Depth is the outer loop, so that the source is read in the order in which it is stored. */
ACL_INLINE void pack_along_lines(const acl_source *s, char *panels, ptrdiff_t panel_stride, const pack_layout l)
{
    const int step = l.group < 4 ? 4 : l.group, per_load = 16 / l.item, rows_ahead = 16;
    const int lines_read = (l.width + per_load - 1) / per_load * per_load;
    const ptrdiff_t first_partial = s->lines < lines_read ? 0 : ((s->lines - lines_read) / l.width + 1) * l.width;
    const ptrdiff_t readable_depth = depth_read_on(s, first_partial * l.item, 16);
    const ptrdiff_t prefetched = s->depth_stride > 64 ? acl_min(s->lines * l.item, 512) : 0;
    for (ptrdiff_t depth = 0; depth < s->depth; depth += step) {
        /* Short runs far apart are a pattern that hardware prefetchers miss. */
        for (ptrdiff_t offset = 0; offset < prefetched; offset += 64)
            for (ptrdiff_t ahead = depth + rows_ahead; ahead < acl_min(depth + rows_ahead + step, s->depth); ahead++)
                __builtin_prefetch(s->data + ahead * s->depth_stride + offset, 0, 2);
        char *panel = panels;
        ptrdiff_t line = 0;
        if (depth + step <= s->depth)
            for (; line + lines_read <= s->lines; line += l.width, panel += panel_stride)
                ACL_UNROLL for (int i = 0; i < step; i += l.group)
                    pack_step_along_lines(s, panel, line, depth + i, l, WHOLE);
        if (l.width <= per_load && line < s->lines && depth + step <= readable_depth) {
            ACL_UNROLL for (int i = 0; i < step; i += l.group)
                pack_step_along_lines(s, panel, line, depth + i, l, READABLE);
            line += l.width, panel += panel_stride;
        }
        for (; line < s->lines; line += l.width, panel += panel_stride)
            for (ptrdiff_t d = depth; d < acl_min(depth + step, s->depth); d += l.group)
                pack_step_along_lines(s, panel, line, d, l, UNKNOWN);
    }
}

ACL_INLINE void pack_panels(const acl_source *source, char *panels, ptrdiff_t panel_stride, int32_t *sums,
                            const pack_layout l)
{
    const acl_source s = *source; /* a copy that the stores cannot alias */
    const int along_lines = s.line_stride == l.item && s.depth_stride != l.item;
    if (along_lines)
        pack_along_lines(&s, panels, panel_stride, l);
    for (ptrdiff_t line = 0; line < s.lines; line += l.width, panels += panel_stride) {
        if (l.group * l.item == 16 && s.depth_stride == l.item) {
            if (l.item == 1 && sums)
                copy_lines(&s, panels, line, sums, l, 1);
            else
                copy_lines(&s, panels, line, sums, l, 0);
            continue;
        }
        if (!along_lines)
            pack_along_depth(&s, panels, line, l);
        if (l.item == 1 && sums)
            sum_panel(panels, s.depth, sums + line, l);
    }
}

/* Defines an acl_pack_fn from the fields of a pack_layout. */
#define ACL_DEFINE_PACK(name, ...)                                                                 \
    static void name(const acl_source *source, char *panels, ptrdiff_t panel_stride, int32_t *sums) \
    {                                                                                              \
        pack_panels(source, panels, panel_stride, sums, (pack_layout){__VA_ARGS__});               \
    }

#endif
