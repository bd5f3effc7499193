/* The part of the contract that is for the transformer operators. docs/arithmetic.md defines every result.
 *
 * Attention's two products belong to an ordinary Method. The loops here are the float steps around them. They work on
 * a "tile" of a few queries, and on a "page" of keys with their values. Strides here count elements. */
#ifndef ACL_TRANSFORMER_H
#define ACL_TRANSFORMER_H

#include "ukernel.h"

/* These two are part of the arithmetic, and so can never change. */
#define ACL_PAGE_KEYS 128
#define ACL_HEAD_UNIT 16 /* heads are padded with zeros to a multiple of this */

/* The most rows that one call takes. Arrays with a float for each row have room for this many. */
#define ACL_TILE_ROWS 32
/* The room in an array with an item for each key of a page, which a last panel may overhang. */
#define ACL_PAGE_ROOM (ACL_PAGE_KEYS + ACL_MAX_NR)
#define ACL_HEADS_AHEAD 4

/* Queries, keys or values. Each row is `size` adjacent floats, a multiple of ACL_HEAD_UNIT, and may be unaligned. */
typedef struct {
    char *rows[ACL_TILE_ROWS];
    ptrdiff_t count, size;
} acl_heads;

/* How heads become 8-bit values. */
typedef struct {
    const float *direction; /* NULL, or what is first taken out of each row... */
    const float *along;     /* ...this many times */
    int is_rotated;         /* always, if there is a direction */
    int zero_point;
    float factor; /* of the scales */
    float *work;  /* room for the rows, and ACL_SLACK bytes more */
    char *values; /* rows without gaps, then ACL_SLACK bytes that may get anything */
    float *scales;
} acl_head_rounding;

/* The numbers that go with the packed keys and values of a page. */
typedef struct {
    int32_t excess[ACL_PAGE_ROOM]; /* what the queries' zero point adds to a product with the key */
    float key_scales[ACL_PAGE_ROOM];
    float along[ACL_PAGE_ROOM];        /* how many times the key holds the page's direction */
    float value_scales[ACL_PAGE_ROOM]; /* finite up to a multiple of ACL_HEAD_UNIT keys */
} acl_page_terms;

/* A softmax over some of the keys, for each row of a tile. */
typedef struct {
    float top[ACL_TILE_ROWS];   /* the highest score */
    float total[ACL_TILE_ROWS]; /* the sum of exp(score - top) */
    float scale[ACL_TILE_ROWS]; /* of the rounded weights, for a single page */
} acl_softmax;

/* From a tile's products with the keys of a page to its weights for the values. */
typedef struct {
    ptrdiff_t rows;
    ptrdiff_t keys; /* the most that any row sees */
    ptrdiff_t seen[ACL_TILE_ROWS];
    const char *masks[ACL_TILE_ROWS]; /* NULL, or a float to add for each key that the row sees */
    float query_scales[ACL_TILE_ROWS];
    float along[ACL_TILE_ROWS]; /* the queries' scaled products with the page's direction */
    const acl_page_terms *terms;
    int32_t *products; /* rows of ACL_PAGE_ROOM, which are used up */
    uint8_t *weights;  /* rows of ACL_PAGE_KEYS */

    /* A hint, which may point anywhere: for each row, where the heads start that are used later. */
    const char *ahead[ACL_TILE_ROWS][ACL_HEADS_AHEAD];
    ptrdiff_t ahead_size; /* in bytes of each, or 0 */
} acl_weighing;

/* A tile's result over the pages so far. */
typedef struct {
    acl_softmax softmax;
    float *sums; /* rows of `size` without gaps */
    ptrdiff_t rows, size;
} acl_mixture;

/* One row of a norm. Each array is `size` adjacent floats. `out` may be `x` or `residual`. */
typedef struct {
    const char *x;
    char *residual, *out;      /* the first may be NULL */
    const char *weight, *bias; /* or NULL */
    ptrdiff_t size;
    float eps;
    int is_centred;
} acl_norm;

/* The rotary embedding of one token's heads, in place. */
typedef struct {
    char *heads;
    ptrdiff_t count, byte_stride, pairs;
    const char *cosines, *sines;
    int is_interleaved;
} acl_turn;

/* Those that return int give 0 if they met NaN or infinity. */
typedef struct acl_transformer_loops {
    /* Scales a key to a peak of 1. Returns the factor with which `project` then gives each key's `along`. */
    float (*find_direction)(const char *key, ptrdiff_t size, float *direction);
    void (*project)(const acl_heads *heads, const float *direction, float factor, float *products);
    int (*round_heads)(const acl_heads *heads, const acl_head_rounding *rounding);
    /* To 0 for true and minus infinity for false. */
    void (*widen_mask)(const char *booleans, ptrdiff_t count, float *mask);
    void (*weigh_page)(const acl_weighing *weighing, acl_softmax *page);
    /* `products` are those of the weights and the values. `excess` is NULL, or a row that is taken from each. */
    void (*add_page)(acl_mixture *mixture, const acl_softmax *page, const int32_t *products, ptrdiff_t stride,
                     const int32_t *excess);
    int (*finish_mixture)(const acl_mixture *mixture, const acl_heads *out);

    int (*normalize)(const acl_norm *norm);
    void (*gate)(const acl_curve *curve, const char *x, const char *up, char *out, ptrdiff_t size);
    void (*turn_pairs)(const acl_turn *turn);
} acl_transformer_loops;

static inline const acl_transformer_loops *acl_transformer_loops_of(const acl_isa *isa)
{
    return isa->loops->transformer;
}

#endif
