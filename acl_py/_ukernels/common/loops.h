/* Include after vector.h and its primitives; ACL_LOOPS then initialises an acl_loops. */
#include "gemv.h"
#include "merge.h"
#include "quantize.h"

#define ACL_LOOPS {merge, integer_gemv, float_gemv, find_range, quantize, dequantize}
