/* All that knows how a panel of B is laid out, which is [depth / group][column][group]: the way in, and the ways out. */
#ifndef ACL_B_PANELS_H
#define ACL_B_PANELS_H

#include "pack.h"

/* Copies `count` adjacent elements of a panel to places that are `stride` apart. */
ACL_INLINE void unpack_elements(const char *from, ptrdiff_t count, char *to, ptrdiff_t stride, uint8_t flip,
                                const int item)
{
    for (ptrdiff_t i = 0; i < count; i++)
        if (item == 1)
            to[i * stride] = (char)(from[i] ^ flip);
        else
            memcpy(to + i * stride, from + i * item, item);
}

ACL_INLINE void unpack_panel(const char *restrict panel, ptrdiff_t first_line, const acl_target to, const pack_layout l)
{
    const ptrdiff_t group_size = l.group * l.item;
    for (ptrdiff_t line = 0; line < to.lines; line++) {
        const char *from = panel + (first_line + line) * group_size;
        char *restrict place = to.data + line * to.line_stride;
        ptrdiff_t left = to.depth;
        /* With a constant count and stride, a whole group is one load and one store. */
        if (to.depth_stride == l.item)
            for (; left >= l.group; left -= l.group, from += l.width * group_size, place += group_size)
                unpack_elements(from, l.group, place, l.item, to.flip, l.item);
        for (; left > 0; left -= l.group, from += l.width * group_size, place += l.group * to.depth_stride)
            unpack_elements(from, acl_min(left, l.group), place, to.depth_stride, to.flip, l.item);
    }
}

/* Two neighbouring bytes belong to one column, and their squares add up to at most 2^15. So the loop works on 16-bit
 * lanes, which every ISA can multiply. */
ACL_INLINE void square_panel(const char *panel, ptrdiff_t depth, int32_t *squares, const pack_layout l)
{
    enum { MOST_PAIRS = 8 * ACL_MAX_NR };
    const int pairs_per_column = l.group / 2, pairs = l.width * pairs_per_column;
    uint32_t totals[MOST_PAIRS];
    for (int i = 0; i < pairs; i++) totals[i] = 0;
    for (; depth > 0; depth -= l.group, panel += 2 * pairs)
        for (int i = 0; i < pairs; i++) {
            int16_t both;
            memcpy(&both, panel + 2 * i, 2);
            const int16_t first = (int16_t)((uint16_t)both << 8) >> 8, second = both >> 8;
            totals[i] += (uint16_t)(first * first + second * second);
        }
    for (int column = 0; column < l.width; column++) {
        squares[column] = 0;
        for (int i = 0; i < pairs_per_column; i++) squares[column] += (int32_t)totals[column * pairs_per_column + i];
    }
}

/* Defines pack_<name>, unpack_<name> and square_<name> for one layout of B. */
#define ACL_DEFINE_B_PANELS(name, columns, group_depth, item_size)                                    \
    ACL_DEFINE_PACK(pack_##name, .width = columns, .group = group_depth, .item = item_size, .is_signed = 1) \
    static void unpack_##name(const char *panel, ptrdiff_t first_line, const acl_target *to)          \
    {                                                                                                 \
        unpack_panel(panel, first_line, *to, (pack_layout){columns, group_depth, item_size});         \
    }                                                                                                 \
    static void square_##name(const char *panel, ptrdiff_t depth, int32_t *squares)                   \
    {                                                                                                 \
        if (item_size == 1)                                                                           \
            square_panel(panel, depth, squares, (pack_layout){columns, group_depth, item_size});      \
    }

/* The fields of a method that come with that layout. */
#define ACL_B_PANELS(name, columns, group_depth, item_size)                                                    \
    .nr = columns, .b_group = group_depth, .b_group_bytes = group_depth * item_size, .pack_b = pack_##name, \
    .unpack_b = unpack_##name, .square_b = square_##name

#endif
