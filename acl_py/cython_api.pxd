# The Cython API: `from acl_py cimport cython_api`. docs/embedding.md is its manual.
#
# No function takes the GIL or raises. Those that return `int` return a status, unless they say otherwise.
# Within one ABI version nothing here changes, except that functions and constants may be added,
# and fields may be appended to the structs that start with `size`.
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset


cdef enum:
    ABI_VERSION = 1

cdef enum:  # statuses; negative numbers are left for your own kernels
    OK = 0
    NO_MEMORY = 1
    OUT_OF_RANGE = 2
    ABORTED = 3
    OUT_OF_TURN = 4
    TIMED_OUT = 5
    NULL_ARGUMENT = 6
    BAD_A = 7
    BAD_B = 8
    BAD_OUT = 9
    BAD_SHAPES = 10
    BAD_OVERLAP = 11
    BAD_OPTIONS = 12
    BAD_THREADS = 13
    BAD_ZERO_POINT = 14
    BAD_BIAS = 15
    BAD_STAGE = 16
    BAD_SCALE = 17
    BAD_BOUNDS = 18
    BAD_WINDOW = 19
    BAD_SPLIT = 20
    BAD_COUNT = 21
    BAD_INDEX = 22
    BAD_TIMEOUT = 23
    NOT_FINITE = 24
    BAD_LINEAR = 25
    BAD_METRIC = 26
    BAD_K = 27
    BAD_HEADS = 28
    BAD_MASK = 29
    BAD_CACHE = 30
    BAD_IMAGES = 31
    BAD_FILTERS = 32
    BAD_SLIDING = 33

cdef int abi_version() noexcept nogil  # of the installed acl_py; ABI_VERSION is the one you compiled against
cdef const char* status_message(int status) noexcept nogil
cdef int get_num_threads() noexcept nogil  # what `threads = 0` stands for


# Products

cdef enum:  # element types
    INT8 = 1
    UINT8 = 2
    INT16 = 3
    INT32 = 4
    INT64 = 5
    FLOAT32 = 6

cdef enum:  # stages
    NO_STAGE = 0
    DEQUANTIZE = 1
    REQUANTIZE_ONNX = 2
    REQUANTIZE_GEMMLOWP = 3
    REQUANTIZE_RUY = 4
    REQUANTIZE_TWICE_UP = 5

cdef struct Matrix:
    void* data
    int dtype
    Py_ssize_t rows, cols
    Py_ssize_t row_stride, col_stride  # in bytes

# A parameter: `count` is 0 if it is absent, 1 for a scalar, or else the number of rows or columns.
cdef struct Integers:
    const int32_t* data
    Py_ssize_t count

cdef struct Floats:
    const float* data
    Py_ssize_t count

cdef struct MatmulOptions:  # start from matmul_options()
    size_t size
    int threads
    bint accumulate
    Integers a_zero_point, b_zero_point, bias
    int stage
    int32_t zero_point                    # every REQUANTIZE
    Floats scale                          # REQUANTIZE_ONNX
    Integers multiplier, shift            # every other REQUANTIZE
    Floats a_scale, b_scale, float_bias   # DEQUANTIZE
    double low, high                      # a stage's clamp or activation

cdef struct GemmOptions:  # start from gemm_options()
    size_t size
    int threads
    float alpha, beta
    Floats bias
    double low, high

cdef struct Packed:  # used only through pointers
    char opaque

# `options` may be NULL.
cdef int matmul(const Matrix* a, const Matrix* b, const Matrix* out, const MatmulOptions* options) noexcept nogil
cdef int matmul_packed(const Matrix* a, const Packed* b, const Matrix* out, const MatmulOptions* options) noexcept nogil
cdef int gemm(const Matrix* a, const Matrix* b, const Matrix* out, const GemmOptions* options) noexcept nogil
cdef int gemm_packed(const Matrix* a, const Packed* b, const Matrix* out, const GemmOptions* options) noexcept nogil

cdef int pack(const Matrix* b, int threads, Packed** packed) noexcept nogil
cdef void packed_free(Packed* packed) noexcept nogil
# The handle inside an acl_py.PackedMatrix. It lasts as long as that object, and is not yours to free.
cdef int packed_borrow(PyObject* matrix, const Packed** packed) noexcept nogil
cdef int packed_shape(const Packed* packed, Py_ssize_t* rows, Py_ssize_t* cols, int* dtype) noexcept nogil

# Gets each value of a product once, in any order and on any thread. A status other than OK stops the product.
ctypedef int (*TileCallback)(
    void* context, const Matrix* tile, Py_ssize_t first_row, Py_ssize_t first_col, int thread_id
) noexcept nogil

cdef int matmul_tiles(
    const Matrix* a, const Matrix* b, int dtype, TileCallback callback, void* context, const MatmulOptions* options
) noexcept nogil
cdef int matmul_packed_tiles(
    const Matrix* a, const Packed* b, int dtype, TileCallback callback, void* context, const MatmulOptions* options
) noexcept nogil


# Quantizing, and layers

# Rounds each row of the floats `a` by its own range. Symmetric for an INT8 `out`, when `zero_point` may be NULL.
cdef int quantize_rows(
    const Matrix* a, const Matrix* out, float* scale, int32_t* zero_point, int threads
) noexcept nogil

cdef struct Linear:  # used only through pointers
    char opaque

# The handle inside an acl_py.Linear, which lasts as long as that object. This one function needs the GIL.
cdef int linear_borrow(PyObject* layer, const Linear** linear) noexcept
cdef int linear_shape(const Linear* linear, Py_ssize_t* in_features, Py_ssize_t* out_features) noexcept nogil
cdef int linear_run(const Linear* linear, const Matrix* a, const Matrix* out, int threads) noexcept nogil


# Search

cdef enum:  # metrics
    DOT = 0
    COSINE = 1
    L2 = 2

cdef struct TopkOptions:  # start from topk_options()
    size_t size
    int threads, metric
    Floats corpus_scale
    const unsigned char* where  # NULL, or a byte for each vector of the corpus

# The queries are the rows of `a`. The corpus is the rows of a plain `b`, or the columns of a packed one.
cdef int topk(
    const Matrix* a, const Matrix* b, const Matrix* scores, const Matrix* indices, const TopkOptions* options
) noexcept nogil
cdef int topk_packed(
    const Matrix* a, const Packed* b, const Matrix* scores, const Matrix* indices, const TopkOptions* options
) noexcept nogil


# Attention

cdef struct Heads:  # `count` matrices, each with a row for each token
    Matrix first
    Py_ssize_t count
    Py_ssize_t stride  # in bytes

cdef struct KVCache:  # used only through pointers, and by one call at a time
    char opaque

cdef struct AttentionOptions:  # start from attention_options()
    size_t size
    int threads
    bint causal
    double scale       # NAN stands for 1 / sqrt(d)
    const Heads* mask  # NULL, FLOAT32 or booleans as UINT8; any of its three lengths may be 1
    KVCache* cache     # or NULL

cdef int attention(
    const Heads* q, const Heads* k, const Heads* v, const Heads* out, const AttentionOptions* options
) noexcept nogil

# `source` is NULL for an empty cache, or else the one to fork.
cdef int kv_cache_create(const KVCache* source, KVCache** cache) noexcept nogil
cdef void kv_cache_free(KVCache* cache) noexcept nogil
cdef int kv_cache_length(const KVCache* cache, Py_ssize_t* length) noexcept nogil
cdef int kv_cache_truncate(KVCache* cache, Py_ssize_t length) noexcept nogil


# Convolution

cdef struct Images:
    void* data
    int dtype
    Py_ssize_t[4] shape    # images, height, width, channels
    Py_ssize_t[4] strides  # in bytes

cdef struct Sliding:  # along one axis of space
    Py_ssize_t stride, dilation
    Py_ssize_t before, after  # the padding

cdef struct Filters:  # used only through pointers
    char opaque

# The handle inside an acl_py.PackedFilters, which lasts as long as that object.
cdef int filters_borrow(PyObject* packed, const Filters** filters) noexcept nogil
# `sliding` is NULL, or two: for the height and the width. In `options`, rows are images and columns output channels.
cdef int conv(
    const Images* x, const Filters* filters, const Images* out, const Sliding* sliding, const MatmulOptions* options
) noexcept nogil


# The scheduler

cdef enum:
    MAX_DIMENSIONS = 6
    LONGEST = -1  # as the dimension to split

cdef enum:  # strategies
    STATIC = 0
    DYNAMIC = 1
    STATIC_2D = 2

cdef struct Span:
    Py_ssize_t start, end, step

cdef struct Window:
    int ndim
    Span[MAX_DIMENSIONS] spans

# `schedule` returns the first status other than OK that a kernel returns.
ctypedef int (*Kernel)(void* context, const Window* window, int thread_id, int team_size) noexcept nogil

cdef int schedule(
    Kernel kernel, void* context, const Window* window, int dimension, int strategy, int threads
) noexcept nogil


# The buffer manager. A timeout is in seconds, and may be INFINITY.

cdef struct BufferManager:  # used only through pointers
    char opaque

cdef int buffers_create(int num_buffers, BufferManager** manager) noexcept nogil
cdef void buffers_free(BufferManager* manager) noexcept nogil
# Comes before the calls below. Every thread of a kernel may call it with its `team_size`.
cdef int buffers_set_users(BufferManager* manager, int num_users) noexcept nogil
cdef int buffers_lock_to_reshape(BufferManager* manager, int64_t index, double timeout, bint* won) noexcept nogil
cdef int buffers_try_lock_to_reshape(BufferManager* manager, int64_t index, bint* won) noexcept nogil
cdef int buffers_mark_as_reshaped(BufferManager* manager, int64_t index) noexcept nogil
cdef int buffers_wait_for_reshaping(BufferManager* manager, int64_t index, double timeout) noexcept nogil
cdef int buffers_mark_as_unused(BufferManager* manager, int64_t index) noexcept nogil
cdef int buffers_abort(BufferManager* manager) noexcept nogil
cdef int buffers_reset(BufferManager* manager) noexcept nogil  # to as it was created; no thread may be using it


cdef inline Py_ssize_t itemsize(int dtype) noexcept nogil:
    return 8 if dtype == INT64 else 4 if dtype == INT32 or dtype == FLOAT32 else 2 if dtype == INT16 else 1


cdef inline Matrix row_major(const void* data, int dtype, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    return Matrix(<void*>data, dtype, rows, cols, cols * itemsize(dtype), itemsize(dtype))


cdef inline MatmulOptions matmul_options() noexcept nogil:
    cdef MatmulOptions options
    memset(&options, 0, sizeof(options))
    options.size, options.low, options.high = sizeof(options), -INFINITY, INFINITY
    return options


cdef inline GemmOptions gemm_options() noexcept nogil:
    return GemmOptions(sizeof(GemmOptions), 0, 1, 0, Floats(NULL, 0), -INFINITY, INFINITY)


cdef inline TopkOptions topk_options() noexcept nogil:
    return TopkOptions(sizeof(TopkOptions), 0, DOT, Floats(NULL, 0), NULL)


cdef inline AttentionOptions attention_options() noexcept nogil:
    return AttentionOptions(sizeof(AttentionOptions), 0, False, NAN, NULL, NULL)
