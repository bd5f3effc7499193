/* Copying a block from one layout to another. */
#ifndef ACL_COPY_H
#define ACL_COPY_H

#include "interleave.h"

/* A square of 16 bytes a side. */
ACL_INLINE void transpose_square(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t stride, const int size)
{
    bytes16 v[16];
    ACL_UNROLL for (int i = 0; i < 16 / size; i++) memcpy(&v[i], from + i * stride, 16);
    interleave(v, 16 / size, size);
    ACL_UNROLL for (int i = 0; i < 16 / size; i++) memcpy(to + i * to_stride, &v[i], 16);
}

/* to[col][row] = from[row][col], for at least a square. The last squares overlap their neighbours. */
ACL_INLINE void transpose(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t stride, ptrdiff_t rows,
                          ptrdiff_t cols, const int size)
{
    enum { BAND = 64, COLS_AHEAD = 16 }; /* a band of rows stays in L1 while its cache lines are used up */
    const int side = 16 / size;
    for (ptrdiff_t band = 0; band < rows; band += BAND) {
        const ptrdiff_t end = acl_min(band + BAND, rows);
        for (ptrdiff_t next_col = 0; next_col < cols; next_col += side) {
            const ptrdiff_t col = acl_min(next_col, cols - side);
            /* Short runs far apart are a pattern that hardware prefetchers miss. */
            for (ptrdiff_t at = band * size; at < end * size + 63; at += 64)
                ACL_UNROLL for (int i = 0; i < side; i++)
                    __builtin_prefetch(to + (col + COLS_AHEAD + i) * to_stride + acl_min(at, end * size - 1), 1, 2);
            for (ptrdiff_t next_row = band; next_row < end; next_row += side) {
                const ptrdiff_t row = acl_min(next_row, rows - side);
                transpose_square(to + col * to_stride + row * size, to_stride, from + row * stride + col * size, stride,
                                 size);
            }
        }
    }
}

/* The same for 2, 4 or 8 long rows, too few for a square, when the result has no gaps. */
ACL_INLINE void zip_rows(char *to, const char *from, ptrdiff_t stride, const int rows, ptrdiff_t cols, const int size)
{
    const int side = 16 / size;
    for (ptrdiff_t next_col = 0; next_col < cols; next_col += side) {
        const ptrdiff_t col = acl_min(next_col, cols - side);
        bytes16 v[8];
        ACL_UNROLL for (int i = 0; i < rows; i++) memcpy(&v[i], from + i * stride + col * size, 16);
        interleave(v, rows, size);
        ACL_UNROLL for (int i = 0; i < rows; i++) memcpy(to + col * rows * size + 16 * i, &v[i], 16);
    }
}

ACL_INLINE void copy_elements(const acl_source s, char *to, ptrdiff_t line_stride, ptrdiff_t depth_stride, const int size)
{
    for (ptrdiff_t line = 0; line < s.lines; line++)
        _Pragma("GCC unroll 4") for (ptrdiff_t d = 0; d < s.depth; d++)
            memcpy(to + line * line_stride + d * depth_stride, s.data + line * s.line_stride + d * s.depth_stride, size);
}

ACL_INLINE void copy_sized(const acl_source s, char *to, ptrdiff_t line_stride, ptrdiff_t depth_stride, const int size)
{
    enum { SHORT_ROW = 128 };
    const int has_square = acl_min(s.lines, s.depth) >= 16 / size;
    const int zips = s.lines < 16 / size && s.depth >= 16 / size && s.depth_stride == size && line_stride == size &&
                     depth_stride == s.lines * size;
    if (s.depth_stride == size && depth_stride == size && s.depth * size <= SHORT_ROW)
        for (ptrdiff_t line = 0; line < s.lines; line++)
            copy_short(to + line * line_stride, s.data + line * s.line_stride, s.depth * size);
    else if (s.depth_stride == size && depth_stride == size)
        for (ptrdiff_t line = 0; line < s.lines; line++)
            memcpy(to + line * line_stride, s.data + line * s.line_stride, s.depth * size);
    else if (zips && s.lines == 2)
        zip_rows(to, s.data, s.line_stride, 2, s.depth, size);
    else if (zips && s.lines == 4)
        zip_rows(to, s.data, s.line_stride, 4, s.depth, size);
    else if (zips && s.lines == 8)
        zip_rows(to, s.data, s.line_stride, 8, s.depth, size);
    else if (has_square && s.depth_stride == size && line_stride == size)
        transpose(to, depth_stride, s.data, s.line_stride, s.lines, s.depth, size);
    else if (has_square && s.line_stride == size && depth_stride == size)
        transpose(to, line_stride, s.data, s.depth_stride, s.depth, s.lines, size);
    else if (s.depth >= acl_min(s.lines, 16))
        copy_elements(s, to, line_stride, depth_stride, size);
    else /* the longer loop inside */
        for (ptrdiff_t line = 0; line < s.lines; line += 256)
            copy_elements((acl_source){s.data + line * s.line_stride, s.depth, acl_min(256, s.lines - line),
                                       s.depth_stride, s.line_stride, 0},
                          to + line * line_stride, depth_stride, line_stride, size);
}

static __attribute__((unused)) void copy(const acl_source *source, char *to, ptrdiff_t line_stride,
                                         ptrdiff_t depth_stride, int size)
{
    switch (size) {
    case 1: copy_sized(*source, to, line_stride, depth_stride, 1); break;
    case 2: copy_sized(*source, to, line_stride, depth_stride, 2); break;
    case 4: copy_sized(*source, to, line_stride, depth_stride, 4); break;
    default: copy_sized(*source, to, line_stride, depth_stride, 8);
    }
}

#endif
