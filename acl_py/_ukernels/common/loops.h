/* Include after defining the primitives; ACL_LOOPS then initialises an acl_loops. */
#include "primitives.h"

#include "copy.h"
#include "depthwise_loop.h"
#include "gemv.h"
#include "index_loops.h"
#include "merge.h"
#include "quantize.h"
#include "quantize_rows.h"
#include "rotate.h"
#include "sift.h"
#include "small.h"
#include "transformer/loops.h"

#define ACL_LOOPS_WITH(integer_gemv) \
    {LANES, multiply_small, merge, copy, integer_gemv, float_gemv, find_range, quantize, quantize_rows, rotate, \
     dequantize, sum_squares, sift, &transformer_loops, depthwise, &index_loops}
#define ACL_LOOPS ACL_LOOPS_WITH(integer_gemv)
