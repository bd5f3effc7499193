/* Transposes of 16-byte vectors, which every CPU has. */
#ifndef ACL_INTERLEAVE_H
#define ACL_INTERLEAVE_H

#include "inline.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE16(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE16(a, b, ...) __builtin_shuffle(a, b, (bytes16){__VA_ARGS__})
#endif
#define ZIP_INDEX(i, size, half) ((i) / (size) % 2 * 16 + 8 * (half) + (i) / (2 * (size)) * (size) + (i) % (size))
#define ZIP_INDEX4(i, ...)                                                                    \
    ZIP_INDEX(i, __VA_ARGS__), ZIP_INDEX(i + 1, __VA_ARGS__), ZIP_INDEX(i + 2, __VA_ARGS__), \
        ZIP_INDEX(i + 3, __VA_ARGS__)
#define ZIP(a, b, ...)                                                                                  \
    SHUFFLE16(a, b, ZIP_INDEX4(0, __VA_ARGS__), ZIP_INDEX4(4, __VA_ARGS__), ZIP_INDEX4(8, __VA_ARGS__), \
              ZIP_INDEX4(12, __VA_ARGS__))
#define ZIP_HALF(a, b, size, half)  \
    (size == 1   ? ZIP(a, b, 1, half) \
     : size == 2 ? ZIP(a, b, 2, half) \
     : size == 4 ? ZIP(a, b, 4, half) \
                 : ZIP(a, b, 8, half))

/* Reorders `count` vectors so that their `size`-byte elements take turns. */
ACL_INLINE void interleave(bytes16 *v, const int count, const int size)
{
    const int rounds = __builtin_ctz(count);
    ACL_UNROLL for (int round = 0; round < rounds; round++) {
        bytes16 zipped[16];
        ACL_UNROLL for (int i = 0; i < count / 2; i++) {
            zipped[2 * i] = ZIP_HALF(v[i], v[i + count / 2], size, 0);
            zipped[2 * i + 1] = ZIP_HALF(v[i], v[i + count / 2], size, 1);
        }
        ACL_UNROLL for (int i = 0; i < count; i++) v[i] = zipped[i];
    }
}

#endif
