/* Checks the micro-kernels against plain scalar arithmetic that shares no code with them. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "matrix_unit.h"

#define REQUIRE(condition, ...)                              \
    do {                                                     \
        if (!(condition)) {                                  \
            fprintf(stderr, "%s:%d: ", __FILE__, __LINE__);  \
            fprintf(stderr, __VA_ARGS__);                    \
            fprintf(stderr, ": %s is false\n", #condition);  \
            exit(1);                                         \
        }                                                    \
    } while (0)

/* inputs.c */
uint32_t random_bits(void);
int32_t random_between(int32_t low, int32_t high);
/* Random bytes that begin or end, by chance, at an unmapped page. */
void *caller_array(size_t size);
/* Random bytes that end ACL_SLACK before an unmapped page, give or take alignment. */
void *scratch_array(size_t size);
void release_arrays(void);

typedef enum { DEPTH_ADJACENT, LINES_ADJACENT, SCATTERED } matrix_layout;

/* Bytes over their full range, or floats that are whole numbers, so that their sums are exact. */
acl_source random_matrix(ptrdiff_t lines, ptrdiff_t depth, int item, matrix_layout layout);
void fill_matrix(const acl_source *matrix, uint8_t value_after_flip);
int32_t element(const acl_source *matrix, ptrdiff_t line, ptrdiff_t depth, int item, int is_signed);
/* All of them, line by line, in memory to free. */
int32_t *elements(const acl_source *matrix, int item, int is_signed);

void check_method(const acl_method *method, const acl_method *owner_of_b);
void check_random(const acl_method *method, const acl_method *owner_of_b, ptrdiff_t rows, ptrdiff_t cols,
                  ptrdiff_t depth);
void check_merged_tiles(const acl_method *method, const acl_loops *loops);
/* `sums` are those that the strip must give, with `cols` in each row. */
void check_merged_strip(const acl_loops *loops, const acl_strip *strip, const int32_t *sums, ptrdiff_t cols);
void check_unit(const acl_matrix_isa *unit);
void check_blocks(const acl_isa *isa);
void check_copy(const acl_loops *loops);
void check_gemv(const acl_loops *loops);
void check_merge(const acl_loops *loops);
void check_quantize(const acl_loops *loops);
void check_sift(const acl_loops *loops);
/* x86 only. */
void check_detection(void);

#endif
