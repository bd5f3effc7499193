/* For block_tile.h: prefetches weights that come from memory.
 *
 * Memory serves several long streams faster than one, and fastest if they all advance together, a cache line each. But
 * the kernel reads a whole piece of one stream before it turns to the next. So in each turn it prefetches a quarter of
 * a piece of every stream:
 *
 *                 being read      prefetched in the turn of stream
 *   stream 0   |   a piece   |   | 0 | 1 | 2 | 3 |
 *   stream 1   |   a piece   |   | 0 | 1 | 2 | 3 |      and so on
 *
 * Where there are fewer than four streams, each turn prefetches a piece of its own stream, in order. */
#ifndef ACL_STREAMS_H
#define ACL_STREAMS_H

#include "inline.h"

enum { STREAMS = 4, STREAM_AHEAD = 768 /* bytes */, CACHE_LINE = 64 };

/* A turn prefetches a cache line at each of STREAMS places, then moves them all on, and so on. */
typedef struct {
    const char *first;
    ptrdiff_t gap;       /* from one place to the next */
    ptrdiff_t line_step; /* by which they move on */
    ptrdiff_t turn_step; /* from one turn's first place to the next turn's */
} stream_places;

/* For turns that each read `size` bytes. `first` is yet to be set. */
ACL_INLINE stream_places places_for(ptrdiff_t stream_stride, int has_all_streams, ptrdiff_t size)
{
    if (has_all_streams)
        return (stream_places){.gap = stream_stride, .line_step = CACHE_LINE, .turn_step = size / STREAMS};
    return (stream_places){.gap = CACHE_LINE, .line_step = STREAMS * CACHE_LINE, .turn_step = stream_stride};
}

/* The places once `size` bytes of the turn have been read. */
ACL_INLINE stream_places places_after(stream_places places, int size)
{
    places.first += size * places.line_step / (STREAMS * CACHE_LINE);
    return places;
}

/* Share `index` of `shares` of the prefetches that go with reading `size` bytes of weights. Each place gets one line
 * more than those need, for their scales and offsets. */
ACL_INLINE void prefetch_share(stream_places ahead, const int size, const int index, const int shares)
{
    const int count = STREAMS * (size / STREAMS / CACHE_LINE + 1);
    ACL_UNROLL for (int i = 0; i < count; i++)
        if (i * shares / count == index)
            __builtin_prefetch(ahead.first + i % STREAMS * ahead.gap + i / STREAMS * ahead.line_step);
}

#endif
