// What the two halves of a search share. _search/_plan.py says how they take turns.
// Build options: METRIC (one of those below), WIDE (0 or 1).
//
// sift.cl estimates each score in float32, and lists the vectors whose estimates reach their query's bar.
// keep_best.cl scores those candidates exactly, keeps the k best, and raises the bar. The estimates are:
//
//     DOT_PRODUCT  q.v                 COSINE  q.v / |v|
//     SCALED_DOT   q.v * scale         L2      q.v - v.v / 2

#define DOT_PRODUCT 0
#define SCALED_DOT 1
#define COSINE 2
#define L2 3
#define NEEDS_SQUARES (METRIC == COSINE || METRIC == L2)

// The host fills this with 64-bit integers in this order. Starts and steps count elements.
typedef struct {
    long k;
    long capacity;  // of each query's list of candidates
    long scale_start, scale_step, mask_start, mask_step;
} Search;

// Ties go to the lower index. So a vector before the k-th best need only tie with it, but a later one must beat it.
typedef struct {
    float to_tie, to_beat;
    long kth_index;
} Bar;

typedef struct {
#if WIDE
    long dot, index;
#else
    int dot, index;
#endif
} Candidate;

// Bits of the status, which the host reads with the results.
#define LOST_CANDIDATES 1
#define SCALE_NOT_FINITE 2
