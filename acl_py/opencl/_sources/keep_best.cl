// Scores each query's candidates exactly, merges them with its k best so far, and sets its bar. A work group takes
// one query.
// Build options: POOL_HITS (the size of a pool in local memory, or 0 if it is too large for that).

// A key is larger for a better score. It is the CPU's: the score, minus the distance, or a float's bits put in order.
typedef struct {
    long key, index;
} Hit;

// The key of a rank that no vector has filled.
#define NO_KEY LONG_MIN

#if POOL_HITS
#define POOL_SPACE __local
#define POOL_FENCE CLK_LOCAL_MEM_FENCE
#else
#define POOL_SPACE __global
#define POOL_FENCE (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// From a float's bits to an integer in the same order, and back.
INLINE int in_order(int bits) { return bits < 0 ? bits ^ INT_MAX : bits; }

// -0.0 ties with 0.0.
INLINE long key_of_float(float score) { return score == 0 ? 0 : in_order(as_int(score)); }

INLINE float float_of_key(long key) { return as_float(in_order(key)); }

INLINE long key_of(Candidate candidate, const Search *search, long query_square, __global const long *squares,
                   __global const float *scales)
{
#if METRIC == SCALED_DOT
    const float scale = scales[search->scale_start + candidate.index * search->scale_step];
    return key_of_float(convert_float(candidate.dot) * scale);
#elif METRIC == COSINE
    return key_of_float(cosine(candidate.dot, query_square, squares[candidate.index]));
#elif METRIC == L2
    return 2L * candidate.dot - query_square - squares[candidate.index];
#else
    return candidate.dot;
#endif
}

// What the estimate of every score as good as `key` reaches. Dot products round as their estimates do. The others get
// a margin of several times their worst error, which for L2 follows from v.v <= 2 * (q.q + distance).
INLINE float bar_of(long key, long query_square)
{
#if METRIC == SCALED_DOT
    return float_of_key(key);
#elif METRIC == COSINE
    const float bar = float_of_key(key) * sqrt(convert_float(max(query_square, 1L)));
    return bar - 0x1p-18f * fabs(bar);
#elif METRIC == L2
    return 0.5f * convert_float(key + query_square) - 0x1p-19f * convert_float(query_square - key);
#else
    return convert_float(key);
#endif
}

INLINE bool is_better(Hit one, Hit other)
{
    return one.key > other.key || (one.key == other.key && one.index < other.index);
}

// A bitonic sort, best first. Every comparison puts the better hit in the lower place, so the places from `count` up
// to a power of two can be left out.
INLINE void sort_pool(POOL_SPACE Hit *pool, uint count)
{
    for (uint run = 1; run < count; run *= 2) {
        for (uint distance = run; distance > 0; distance /= 2) {
            // The first step of a merge compares each place with its mirror image.
            const uint flipped_bits = distance == run ? 2 * run - 1 : distance;
            for (uint pair = get_local_id(0); pair + (pair & -distance) < count; pair += ITEMS) {
                const uint low = pair + (pair & -distance), high = low ^ flipped_bits;
                if (high >= count) continue;
                const Hit low_hit = pool[low], high_hit = pool[high];
                if (is_better(high_hit, low_hit)) {
                    pool[low] = high_hit;
                    pool[high] = low_hit;
                }
            }
            barrier(POOL_FENCE);
        }
    }
}

// `results` holds the status, then the keys of all the queries, then their indices. With `begins`, a search starts:
// there are no candidates and no best so far.
KERNEL keep_best(__global Bar *restrict bars, __global uint *restrict counts, __global const Candidate *restrict lists,
                 __global const long *restrict squares, __global const float *restrict scales,
                 __global const long *restrict query_squares, __global Hit *restrict pools,
                 __global long *restrict results, const Search search, long pool_size, long begins)
{
    __local uint pooled;
    const long query = get_group_id(0), query_square = NEEDS_SQUARES ? query_squares[query] : 0;
#if POOL_HITS
    __local Hit pool[POOL_HITS];
#else
    __global Hit *pool = pools + query * pool_size;
#endif
    const uint item = get_local_id(0), k = search.k, listed = begins ? 0 : counts[query];
    const uint count = listed <= search.capacity ? listed : 0;
    __global long *keys = results + 1 + query * k, *indices = keys + get_num_groups(0) * k;

    for (uint rank = item; rank < k; rank += ITEMS)
        pool[rank] = begins ? (Hit){NO_KEY, 0} : (Hit){keys[rank], indices[rank]};
    if (item == 0) pooled = k;
    barrier(POOL_FENCE);

    // The pool starts with the k best, in order. Hits that beat the last of them gather behind, until the next sort.
    for (uint first = 0; first < count; first += ITEMS) {
        if (first + item < count) {
            const Candidate candidate = lists[query * search.capacity + first + item];
            const Hit hit = {key_of(candidate, &search, query_square, squares, scales), candidate.index};
            if (is_better(hit, pool[k - 1])) pool[atomic_inc(&pooled)] = hit;
        }
        barrier(POOL_FENCE);
        const uint size = pooled;
        const bool sorts = size > k && (size + ITEMS > pool_size || first + ITEMS >= count);
        barrier(POOL_FENCE);
        if (sorts && item == 0) pooled = k;
        sort_pool(pool, sorts ? size : 0);
    }

    for (uint rank = item; rank < k; rank += ITEMS) {
        keys[rank] = pool[rank].key;
        indices[rank] = pool[rank].index;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (item == 0) {
        const Hit kth = pool[k - 1];
        bars[query] = kth.key == NO_KEY
                          ? (Bar){-INFINITY, -INFINITY, 0}
                          : (Bar){bar_of(kth.key, query_square), bar_of(kth.key + 1, query_square), kth.index};
        counts[query] = 0;
        if (begins && query == 0) results[0] = 0;
        if (listed > count) atomic_or((__global int *)results, LOST_CANDIDATES);
    }
}
