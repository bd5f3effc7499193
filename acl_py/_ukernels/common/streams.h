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
    ptrdiff_t gap;       /* The places are this many bytes apart. */
    ptrdiff_t line_step; /* They all move on by this much once each has been prefetched. */
    ptrdiff_t turn_step; /* The next turn's first place is this far from this turn's. */
} stream_places;

/* Returns the distances for turns that each read `size` bytes. The caller sets `first`. */
ACL_INLINE stream_places places_for(ptrdiff_t stream_stride, int has_all_streams, ptrdiff_t size)
{
    if (has_all_streams)
        return (stream_places){.gap = stream_stride, .line_step = CACHE_LINE, .turn_step = size / STREAMS};
    return (stream_places){.gap = CACHE_LINE, .line_step = STREAMS * CACHE_LINE, .turn_step = stream_stride};
}

/* Returns where the places are once `size` bytes of the turn have been read. */
ACL_INLINE stream_places places_after(stream_places places, int size)
{
    places.first += size * places.line_step / (STREAMS * CACHE_LINE);
    return places;
}

/* The prefetches that go with reading `size` bytes of weights are cut into `shares`, and this issues share `index`.
 * Each place gets one cache line more than the weights need, to cover their scales and offsets. */
ACL_INLINE void prefetch_share(stream_places ahead, const int size, const int index, const int shares)
{
    const int count = STREAMS * (size / STREAMS / CACHE_LINE + 1);
    ACL_UNROLL for (int i = 0; i < count; i++)
        if (i * shares / count == index)
            __builtin_prefetch(ahead.first + i % STREAMS * ahead.gap + i / STREAMS * ahead.line_step);
}

#endif
