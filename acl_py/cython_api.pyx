"""Checks what Cython callers pass, and hands it to the code that Python callers use.

The public types are copies of private ones, so that those are free to change.
"""

from libc.math cimport ceil, fabs, floor, isfinite
from libc.stdint cimport INT32_MAX, INT32_MIN
from libc.stdlib cimport calloc, free

from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine cimport _pack, _product, _rules
from acl_py._engine._product cimport Element, Product, View, lowest_of
from acl_py._engine._rules cimport Addresses, Extremes
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._ukernels cimport _contract
from acl_py.runtime cimport _posix, _ring, _scheduler, _status, _window
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire
from acl_py.runtime._gate cimport FOREVER
from acl_py.runtime._threads cimport MAX_THREADS, default_threads


cdef enum:
    LENGTH_BITS = 40   # of an axis: int64 sums cannot overflow
    ADDRESS_BITS = 60  # of a matrix's extent or a window's bounds: arithmetic on them cannot overflow
    LONGEST_TIMEOUT = 1 << 30

cdef struct Call:
    Product product
    Addresses written
    bint overlaps

cdef struct Dispatch:
    Kernel kernel
    void* context
    Crew crew
    int64_t status

cdef void* _packed_matrix_type = <void*>PackedMatrix


cdef int abi_version() noexcept nogil:
    return ABI_VERSION


cdef int get_num_threads() noexcept nogil:
    return default_threads()


cdef const char* status_message(int status) noexcept nogil:
    if status == OK:
        return "no error"
    elif status == NO_MEMORY:
        return "acl_py could not allocate memory"
    elif status == OUT_OF_RANGE:
        return "a value of the product does not fit the result type; sums beyond int32 need an INT64 out"
    elif status == ABORTED:
        return "the buffer manager was aborted"
    elif status == OUT_OF_TURN:
        return "the buffer manager's users are not set, or the block is not in the state that this call needs"
    elif status == TIMED_OUT:
        return "timed out waiting for a block"
    elif status == NULL_ARGUMENT:
        return "a pointer that is needed is NULL"
    elif status == BAD_A:
        return "a has the wrong dtype, NULL data, or impossible sizes or strides"
    elif status == BAD_B:
        return "b has the wrong dtype, NULL data, or impossible sizes or strides, or is not one packed matrix"
    elif status == BAD_OUT:
        return "out has the wrong dtype for the stage, NULL data, impossible sizes, or elements that share memory"
    elif status == BAD_SHAPES:
        return "a, b and out must be M x K, K x N and M x N"
    elif status == BAD_OVERLAP:
        return "the address range of out meets that of an input"
    elif status == BAD_OPTIONS:
        return "options must start from matmul_options() or gemm_options() of an acl_py no newer than this one"
    elif status == BAD_THREADS:
        return "threads must be from 0 to 4096"
    elif status == BAD_ZERO_POINT:
        return "a zero point lies outside its matrix's dtype, or has the wrong count or NULL data"
    elif status == BAD_BIAS:
        return "a bias is not finite, or has the wrong count or NULL data"
    elif status == BAD_STAGE:
        return "stage is unknown, goes with accumulate, or does not use one of the options that are set"
    elif status == BAD_SCALE:
        return "a scale, multiplier, shift, alpha or beta is missing or out of range, or has the wrong count"
    elif status == BAD_BOUNDS:
        return "low and high are NaN or out of order, or leave no value of out's dtype"
    elif status == BAD_WINDOW:
        return "window needs 1 to 6 dimensions, each with 0 <= start <= end <= 2**60 and a step from 1 to 2**60"
    elif status == BAD_SPLIT:
        return "strategy is unknown, or dimension is neither LONGEST nor one of the window's (not for STATIC_2D)"
    elif status == BAD_COUNT:
        return "num_users and num_buffers must be from 1 to 65536, and all users must give the same num_users"
    elif status == BAD_INDEX:
        return "index must be from 0 to 2**46 - 1"
    elif status == BAD_TIMEOUT:
        return "timeout must not be negative or NaN"
    return "not a status of acl_py"


cdef int _published(_status.Status status) noexcept nogil:
    if status == _status.OK:
        return OK
    elif status == _status.NO_MEMORY:
        return NO_MEMORY
    elif status == _status.OVERFLOW:
        return OUT_OF_RANGE
    elif status == _status.OUT_OF_TURN:
        return OUT_OF_TURN
    return TIMED_OUT if status == _status.TIMED_OUT else ABORTED


# Matrices and parameters

cdef inline bint _is_byte(int dtype) noexcept nogil:
    return dtype == INT8 or dtype == UINT8


cdef inline Element _element(int dtype) noexcept nogil:
    return _product.INT8 if dtype == INT8 else _product.UINT8 if dtype == UINT8 else _product.FLOAT32


cdef inline View _view(const Matrix* matrix) noexcept nogil:
    return View(<char*>matrix.data, matrix.row_stride, matrix.col_stride)


cdef bint _is_sound(const Matrix* matrix) noexcept nogil:
    if min(matrix.rows, matrix.cols) < 0 or max(matrix.rows, matrix.cols) > <int64_t>1 << LENGTH_BITS:
        return False
    cdef double rows = matrix.rows, cols = matrix.cols
    cdef double extent = max(rows * fabs(matrix.row_stride) + cols * fabs(matrix.col_stride), rows * cols)
    return rows * cols == 0 or (matrix.data != NULL and extent <= <int64_t>1 << ADDRESS_BITS)


cdef bint _has_distinct_elements(const Matrix* matrix) noexcept nogil:
    """Whether each row clears the one before, or each column does."""
    cdef double size = itemsize(matrix.dtype), down = fabs(matrix.row_stride), across = fabs(matrix.col_stride)
    if matrix.rows == 0 or matrix.cols == 0:
        return True
    if (matrix.rows > 1 and down < size) or (matrix.cols > 1 and across < size):
        return False
    return down >= (matrix.cols - 1) * across + size or across >= (matrix.rows - 1) * down + size or (
        matrix.rows == 1 or matrix.cols == 1
    )


cdef Addresses _addresses(const Matrix* matrix) noexcept nogil:
    cdef Py_ssize_t[2] shape = [matrix.rows, matrix.cols]
    cdef Py_ssize_t[2] strides = [matrix.row_stride, matrix.col_stride]
    return _rules.addresses_of(matrix.data, itemsize(matrix.dtype), 2, shape, strides)


cdef void _note_read(Call* call, Addresses read) noexcept nogil:
    call.overlaps |= _rules.meet(read, call.written)


cdef int _bind_matrices(
    Call* call, bint floating, const Matrix* a, const Matrix* b, const _product.Packed* packed, const Matrix* out
) noexcept nogil:
    """One of `b` and `packed` is NULL."""
    cdef Product* product = &call.product
    if not a or not out or (not b and not packed):
        return NULL_ARGUMENT
    if not (a.dtype == FLOAT32 if floating else _is_byte(a.dtype)) or not _is_sound(a):
        return BAD_A
    if b and (not (b.dtype == FLOAT32 if floating else _is_byte(b.dtype)) or not _is_sound(b)):
        return BAD_B
    if packed and (packed.element == _product.FLOAT32) != floating:
        return BAD_B
    if not _is_sound(out) or not _has_distinct_elements(out):
        return BAD_OUT
    if (b.rows if b else packed.k) != a.cols or (b.cols if b else packed.n) != out.cols or a.rows != out.rows:
        return BAD_SHAPES
    _product.product_init(product, _element(a.dtype), _element(b.dtype) if b else packed.element)
    product.m, product.n, product.k, product.stage.out_size = out.rows, out.cols, a.cols, itemsize(out.dtype)
    product.views.of[<int>_product.A], product.views.of[<int>_product.OUT] = _view(a), _view(out)
    product.views.of[<int>_product.B], product.packed = _view(b) if b else View(packed.data, 0, 0), packed
    call.written, call.overlaps = _addresses(out), False
    _note_read(call, _addresses(a))
    if b:
        _note_read(call, _addresses(b))
    return OK


cdef bint _bind_parameter(Call* call, int operand, const void* data, Py_ssize_t count) noexcept nogil:
    if count == 0:
        return True
    if not data or (count != 1 and count != (call.product.m if _product.is_per_row(operand) else call.product.n)):
        return False
    call.product.views.of[operand] = _product.parameter_view(operand, data, 4 if count > 1 else 0)
    _note_read(call, Addresses(<size_t>data, <size_t>data + 4 * count))
    return True


cdef bint _bind_integers(Call* call, int operand, Integers values, Extremes allowed, Extremes* seen) noexcept nogil:
    if not _bind_parameter(call, operand, values.data, values.count):
        return False
    seen[0] = _rules.extremes_of(values.data, values.count, 4)
    return _rules.is_within(seen[0], allowed)


cdef bint _bind_floats(Call* call, int operand, Floats values, float low) noexcept nogil:
    cdef bint sound = _bind_parameter(call, operand, values.data, values.count)
    cdef Py_ssize_t i
    for i in range(values.count if sound else 0):
        sound &= (values.data[i] >= low) & (fabs(values.data[i]) < INFINITY)
    return sound


# Products

cdef int _bind_dequantize(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    if dtype != FLOAT32:
        return BAD_OUT
    _rules.set_dequantize(&call.product.stage, options.low, options.high)
    if not (_bind_floats(call, _product.ROW_SCALE, options.a_scale, -INFINITY)
            and _bind_floats(call, _product.COL_SCALE, options.b_scale, -INFINITY)):
        return BAD_SCALE
    return OK if _bind_floats(call, _product.COL_BIAS, options.float_bias, -INFINITY) else BAD_BIAS


cdef _contract.acl_stage_kind _rounding(int stage) noexcept nogil:
    if stage == REQUANTIZE_ONNX:
        return _contract.ACL_STAGE_ONNX
    if stage == REQUANTIZE_TWICE_UP:
        return _contract.ACL_STAGE_TWICE_UP
    return _contract.ACL_STAGE_RUY if stage == REQUANTIZE_RUY else _contract.ACL_STAGE_GEMMLOWP


cdef int _bind_requantize(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    cdef Product* product = &call.product
    cdef Extremes seen
    if not _is_byte(dtype) and dtype != INT16:
        return BAD_OUT
    cdef double lowest = -32768 if dtype == INT16 else lowest_of(_element(dtype))
    cdef double highest = 32767 if dtype == INT16 else lowest + 255
    if not lowest <= options.zero_point <= highest:
        return BAD_ZERO_POINT
    lowest, highest = max(lowest, ceil(options.low)), min(highest, floor(options.high))
    if lowest > highest:
        return BAD_BOUNDS
    _rules.set_requantize(&product.stage, _rounding(options.stage), options.zero_point, <int32_t>lowest, <int32_t>highest)
    if options.stage == REQUANTIZE_ONNX:
        if product.n and not options.scale.count:
            return BAD_SCALE
        return OK if _bind_floats(call, _product.COL_SCALE, options.scale, 0) else BAD_SCALE
    if product.n and not options.multiplier.count:
        return BAD_SCALE
    if not _bind_integers(call, _product.MULTIPLIER, options.multiplier, Extremes(0, INT32_MAX), &seen):
        return BAD_SCALE
    if not _bind_integers(call, _product.SHIFT, options.shift, Extremes(-INT32_MAX, INT32_MAX), &seen):
        return BAD_SCALE
    return OK


cdef bint _sets_unused_options(const MatmulOptions* options) noexcept nogil:
    cdef int stage = options.stage
    if stage == NO_STAGE and (options.low != -INFINITY or options.high != INFINITY):
        return True
    if stage != DEQUANTIZE and (options.a_scale.count or options.b_scale.count or options.float_bias.count):
        return True
    if stage < REQUANTIZE_GEMMLOWP and (options.multiplier.count or options.shift.count):
        return True
    if stage != REQUANTIZE_ONNX and options.scale.count:
        return True
    return (stage == NO_STAGE or stage == DEQUANTIZE) and options.zero_point != 0


cdef int _bind_stage(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    if not NO_STAGE <= options.stage <= REQUANTIZE_TWICE_UP or _sets_unused_options(options):
        return BAD_STAGE
    if options.stage == NO_STAGE:
        if options.accumulate:
            _rules.set_accumulate(&call.product.stage, False)
        return OK if dtype == INT32 or dtype == INT64 else BAD_OUT
    if options.accumulate:
        return BAD_STAGE
    if not options.low <= options.high:
        return BAD_BOUNDS
    if options.stage == DEQUANTIZE:
        return _bind_dequantize(call, options, dtype)
    return _bind_requantize(call, options, dtype)


cdef int _run(Call* call, int threads) noexcept nogil:
    cdef Options options = plain_options(threads, False)
    if not 0 <= threads <= MAX_THREADS:
        return BAD_THREADS
    return BAD_OVERLAP if call.overlaps else _published(run_product(&call.product, &options))


cdef int _matmul(
    const Matrix* a, const Matrix* b, const _product.Packed* packed, const Matrix* out, const MatmulOptions* given
) noexcept nogil:
    if given and given.size != sizeof(MatmulOptions):
        return BAD_OPTIONS
    cdef MatmulOptions options = given[0] if given else matmul_options()
    cdef Call call
    cdef Product* product = &call.product
    cdef Extremes a_zero, b_zero, bias
    cdef int status = _bind_matrices(&call, False, a, b, packed, out) or _bind_stage(&call, &options, out.dtype)
    if status != OK:
        return status
    cdef Extremes a_range = _rules.range_of(product.a_element), b_range = _rules.range_of(product.b_element)
    if not (_bind_integers(&call, _product.A_ZERO, options.a_zero_point, a_range, &a_zero)
            and _bind_integers(&call, _product.B_ZERO, options.b_zero_point, b_range, &b_zero)):
        return BAD_ZERO_POINT
    if not _bind_integers(&call, _product.BIAS, options.bias, Extremes(INT32_MIN, INT32_MAX), &bias):
        return BAD_BIAS
    product.wide = _rules.needs_wide(product, a_zero, b_zero, bias)
    return _run(&call, options.threads)


cdef int _gemm(
    const Matrix* a, const Matrix* b, const _product.Packed* packed, const Matrix* out, const GemmOptions* given
) noexcept nogil:
    if given and given.size != sizeof(GemmOptions):
        return BAD_OPTIONS
    cdef GemmOptions options = given[0] if given else gemm_options()
    cdef Call call
    cdef int status = _bind_matrices(&call, True, a, b, packed, out)
    if status != OK:
        return status
    if out.dtype != FLOAT32:
        return BAD_OUT
    if not isfinite(options.beta) or not _bind_floats(&call, _product.ROW_SCALE, Floats(&options.alpha, 1), -INFINITY):
        return BAD_SCALE
    if not _bind_floats(&call, _product.COL_BIAS, options.bias, -INFINITY):
        return BAD_BIAS
    if not options.low <= options.high:
        return BAD_BOUNDS
    call.product.stage.float_beta = options.beta
    call.product.stage.float_low, call.product.stage.float_high = options.low, options.high
    return _run(&call, options.threads)


cdef int matmul(const Matrix* a, const Matrix* b, const Matrix* out, const MatmulOptions* options) noexcept nogil:
    return _matmul(a, b, NULL, out, options)


cdef int matmul_packed(
    const Matrix* a, const Packed* b, const Matrix* out, const MatmulOptions* options
) noexcept nogil:
    return _matmul(a, NULL, <const _product.Packed*>b, out, options)


cdef int gemm(const Matrix* a, const Matrix* b, const Matrix* out, const GemmOptions* options) noexcept nogil:
    return _gemm(a, b, NULL, out, options)


cdef int gemm_packed(const Matrix* a, const Packed* b, const Matrix* out, const GemmOptions* options) noexcept nogil:
    return _gemm(a, NULL, <const _product.Packed*>b, out, options)


# Packing

cdef int pack(const Matrix* b, int threads, Packed** packed) noexcept nogil:
    cdef Product source
    if packed:
        packed[0] = NULL
    if not b or not packed:
        return NULL_ARGUMENT
    if not (_is_byte(b.dtype) or b.dtype == FLOAT32) or not _is_sound(b):
        return BAD_B
    if not 0 <= threads <= MAX_THREADS:
        return BAD_THREADS
    _product.product_init(&source, _element(b.dtype), _element(b.dtype))
    source.k, source.n, source.views.of[<int>_product.B] = b.rows, b.cols, _view(b)
    cdef _product.Packed* made = <_product.Packed*>calloc(1, sizeof(_product.Packed))
    cdef int status = _published(_pack.packed_create(made, &source, threads, False)) if made else NO_MEMORY
    if status == OK:
        packed[0] = <Packed*>made
    else:
        free(made)
    return status


cdef void packed_free(Packed* packed) noexcept nogil:
    if packed:
        _pack.packed_free(<_product.Packed*>packed)
        free(packed)


cdef int packed_borrow(PyObject* matrix, const Packed** packed) noexcept nogil:
    if packed:
        packed[0] = NULL
    if not matrix or not packed:
        return NULL_ARGUMENT
    if <void*>matrix.ob_type != _packed_matrix_type or (<PackedMatrix>matrix).packed.count != 1:
        return BAD_B
    packed[0] = <const Packed*>&(<PackedMatrix>matrix).packed
    return OK


# The scheduler

cdef void _run_kernel(void* argument, const _window.Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Dispatch* dispatch = <Dispatch*>argument
    cdef Window window
    cdef int i
    window.ndim = part.ndim
    for i in range(part.ndim):
        window.spans[i] = Span(part.spans[i].start, part.spans[i].end, part.spans[i].step)
    cdef int status = dispatch.kernel(dispatch.context, &window, thread_id, team_size)
    if status != OK:
        # A thread that aborts a buffer manager may return after those that it woke.
        if not _posix.replace(&dispatch.status, OK, status):
            _posix.replace(&dispatch.status, ABORTED, status)
        crew_fail(&dispatch.crew, _status.ABORTED)


cdef int schedule(
    Kernel kernel, void* context, const Window* window, int dimension, int strategy, int threads
) noexcept nogil:
    cdef _window.Extent extent
    cdef Dispatch dispatch
    cdef Span span
    cdef int i
    if not kernel or not window:
        return NULL_ARGUMENT
    if not 1 <= window.ndim <= MAX_DIMENSIONS:
        return BAD_WINDOW
    extent.ndim = window.ndim
    for i in range(window.ndim):
        span = window.spans[i]
        if not 0 <= span.start <= span.end or span.step < 1 or max(span.end, span.step) > <int64_t>1 << ADDRESS_BITS:
            return BAD_WINDOW
        extent.spans[i] = _window.Span(span.start, span.end, span.step)
    if not STATIC <= strategy <= STATIC_2D or not LONGEST <= dimension < (0 if strategy == STATIC_2D else window.ndim):
        return BAD_SPLIT
    if not 0 <= threads <= MAX_THREADS:
        return BAD_THREADS
    cdef _scheduler.Strategy how = (
        _scheduler.STATIC if strategy == STATIC else _scheduler.DYNAMIC if strategy == DYNAMIC else _scheduler.STATIC_2D
    )
    dispatch.kernel, dispatch.context, dispatch.status = kernel, context, OK
    crew_hire(&dispatch.crew, threads or default_threads(), False)
    _scheduler.schedule_window(&dispatch.crew, &extent, dimension, how, _run_kernel, &dispatch)
    crew_dismiss(&dispatch.crew)
    return dispatch.status


# The buffer manager. A handle is a Ring followed by its slots; it has 0 users until they are set.

cdef int buffers_create(int num_buffers, BufferManager** manager) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    manager[0] = NULL
    if not 1 <= num_buffers <= _ring.RING_MAX_COUNT:
        return BAD_COUNT
    cdef _ring.Ring* ring = <_ring.Ring*>calloc(1, sizeof(_ring.Ring) + num_buffers * sizeof(int64_t))
    if not ring:
        return NO_MEMORY
    _ring.ring_init(ring, <int64_t*>(ring + 1), 0, num_buffers)
    manager[0] = <BufferManager*>ring
    return OK


cdef void buffers_free(BufferManager* manager) noexcept nogil:
    if manager:
        _ring.ring_destroy(<_ring.Ring*>manager)
        free(manager)


cdef int buffers_set_users(BufferManager* manager, int num_users) noexcept nogil:
    cdef _ring.Ring* ring = <_ring.Ring*>manager
    if not manager:
        return NULL_ARGUMENT
    if not 1 <= num_users <= _ring.RING_MAX_COUNT:
        return BAD_COUNT
    if not _posix.load(&ring.users):
        _posix.replace(&ring.users, 0, num_users)
    return OK if _posix.load(&ring.users) == num_users else BAD_COUNT


cdef int _check_block(BufferManager* manager, int64_t index, double timeout) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    if not 0 <= index < <int64_t>1 << _ring.RING_INDEX_BITS:
        return BAD_INDEX
    if not timeout >= 0:
        return BAD_TIMEOUT
    return OK if _posix.load(&(<_ring.Ring*>manager).users) else OUT_OF_TURN


cdef inline double _seconds(double timeout) noexcept nogil:
    return timeout if timeout <= LONGEST_TIMEOUT else <double>FOREVER


cdef int buffers_lock_to_reshape(BufferManager* manager, int64_t index, double timeout, bint* won) noexcept nogil:
    if not won:
        return NULL_ARGUMENT
    won[0] = False
    return _check_block(manager, index, timeout) or _published(
        _ring.ring_lock(<_ring.Ring*>manager, index, _seconds(timeout), won)
    )


cdef int buffers_try_lock_to_reshape(BufferManager* manager, int64_t index, bint* won) noexcept nogil:
    if not won:
        return NULL_ARGUMENT
    cdef int status = _check_block(manager, index, 0)
    won[0] = status == OK and _ring.ring_try_lock(<_ring.Ring*>manager, index)
    return status


cdef int buffers_mark_as_reshaped(BufferManager* manager, int64_t index) noexcept nogil:
    return _check_block(manager, index, 0) or _published(_ring.ring_mark_reshaped(<_ring.Ring*>manager, index))


cdef int buffers_wait_for_reshaping(BufferManager* manager, int64_t index, double timeout) noexcept nogil:
    return _check_block(manager, index, timeout) or _published(
        _ring.ring_wait(<_ring.Ring*>manager, index, _seconds(timeout))
    )


cdef int buffers_mark_as_unused(BufferManager* manager, int64_t index) noexcept nogil:
    return _check_block(manager, index, 0) or _published(_ring.ring_mark_unused(<_ring.Ring*>manager, index))


cdef int buffers_abort(BufferManager* manager) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    _ring.ring_abort(<_ring.Ring*>manager)
    return OK


cdef int buffers_reset(BufferManager* manager) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    _ring.ring_reset(<_ring.Ring*>manager)
    _posix.store(&(<_ring.Ring*>manager).users, 0)
    return OK
