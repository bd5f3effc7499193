/* Compares an ISA's loops for the transformer operators with the portable ones. Every bit of theirs is defined. */
#include <string.h>

#include "self_check.h"
#include "transformer.h"

extern const acl_isa acl_isa_portable;

/* The rows fill more than the widest vector, and the keys and the width leave a part of one. */
enum { ROWS = 17, SIZE = ACL_HEAD_UNIT, KEYS = 21, WIDTH = 38, FLOATS = ROWS * SIZE };

typedef struct {
    char rounded[FLOATS];
    float scales[ROWS], mixed[FLOATS], normalized[WIDTH], gated[WIDTH], turned[WIDTH];
} results;

/* Everything here is static, because the importing thread may have a small stack. */
static float reals[FLOATS];
static int32_t integers[FLOATS];

static acl_heads heads_in(float *floats)
{
    acl_heads heads = {.count = ROWS, .size = SIZE};
    for (int row = 0; row < ROWS; row++) heads.rows[row] = (char *)(floats + row * SIZE);
    return heads;
}

static void run_rounding(const acl_transformer_loops *loops, results *found)
{
    static float direction[SIZE], along[ACL_TILE_ROWS], work[FLOATS + ACL_SLACK / sizeof(float)];
    static char rounded[FLOATS + ACL_SLACK];
    const acl_heads keys = heads_in(reals);
    loops->project(&keys, direction, loops->find_direction(keys.rows[0], SIZE, direction), along);
    loops->round_heads(&keys, &(acl_head_rounding){direction, along, 1, 128, 1, work, rounded, found->scales});
    memcpy(found->rounded, rounded, FLOATS);
}

/* The rounded weights stand in for their products with the values. */
static void run_softmax(const acl_transformer_loops *loops, results *found)
{
    static int32_t products[ROWS * ACL_PAGE_ROOM];
    static uint8_t weights[ROWS * ACL_PAGE_KEYS];
    static acl_page_terms terms;
    static acl_weighing weighing;
    static acl_softmax page;
    static acl_mixture mixture;
    for (int key = 0; key < KEYS; key++) {
        terms.excess[key] = key;
        terms.key_scales[key] = terms.value_scales[key] = 1 / (float)(key + 3);
        terms.along[key] = reals[key];
    }
    weighing = (acl_weighing){.rows = ROWS, .keys = KEYS, .terms = &terms, .products = products, .weights = weights};
    for (int row = 0; row < ROWS; row++) {
        memcpy(products + row * ACL_PAGE_ROOM, integers + row, KEYS * sizeof(int32_t));
        weighing.seen[row] = KEYS - row;
        weighing.masks[row] = row % 2 ? (const char *)reals : NULL;
        weighing.query_scales[row] = weighing.along[row] = reals[row];
    }
    loops->weigh_page(&weighing, &page);
    for (int i = 0; i < FLOATS; i++) products[i] = weights[i / SIZE * ACL_PAGE_KEYS + i % SIZE];
    mixture = (acl_mixture){.sums = found->mixed, .rows = ROWS, .size = SIZE};
    loops->add_page(&mixture, &page, products, SIZE, integers);
    const acl_heads out = heads_in(found->mixed);
    loops->finish_mixture(&mixture, &out);
}

static void run_rows(const acl_transformer_loops *loops, results *found)
{
    static acl_curve curve = {.limit = 2, .slope = 7};
    const char *const x = (const char *)reals, *const other = (const char *)(reals + WIDTH);
    memcpy(curve.coefficients, reals, sizeof curve.coefficients);
    memcpy(found->turned, reals, sizeof found->turned);
    loops->normalize(&(acl_norm){x, NULL, (char *)found->normalized, other, x, WIDTH, 0.1f, 1});
    loops->gate(&curve, x, other, (char *)found->gated, WIDTH);
    for (int is_interleaved = 0; is_interleaved < 2; is_interleaved++)
        loops->turn_pairs(&(acl_turn){(char *)found->turned, 1, 0, WIDTH / 2, x, other, is_interleaved});
}

const char *acl_self_check_transformer(const acl_isa *isa)
{
    static results found[2];
    uint32_t state = 1;
    for (int i = 0; i < FLOATS; i++) {
        state = state * 1664525 + 1013904223;
        integers[i] = (int8_t)(state >> 24);
        reals[i] = (float)integers[i] / 77;
    }
    memset(found, 0, sizeof found);
    for (int i = 0; i < 2; i++) {
        const acl_transformer_loops *const loops = acl_transformer_loops_of(i ? isa : &acl_isa_portable);
        run_rounding(loops, found + i);
        run_softmax(loops, found + i);
        run_rows(loops, found + i);
    }
    return memcmp(found, found + 1, sizeof *found) ? "loop for transformers" : NULL;
}
