"""A convolution whose groups each have one input channel. The tiles would be nearly empty, so a vector loop goes along
the channels instead. It leaves a tile of sums in scratch, which the products' own output stage finishes.

The loop wants a pixel's channels adjacent, one for each output, and enough of them to fill a step. Where `x` is not
like that, a first pass copies it so. A tap that lies in the padding reads one pixel that holds the zero point.
"""

from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._operands cimport add_sums
from acl_py._engine._output cimport Output, output_init, output_select_columns, output_size, output_write
from acl_py._engine._product cimport (
    A_ZERO,
    B_ZERO,
    INT8,
    OUT,
    ROW_SCALE,
    Tile,
    View,
    Views,
    constant_view,
    element_at,
    int_at,
    neutral_view,
)
from acl_py._engine._run cimport APART
from acl_py._engine._scratch cimport padded
from acl_py._engine.conv._convolution cimport (
    Run,
    TapWeights,
    channels_in,
    input_pixels,
    patch_size,
    pixel_step,
    pixels_in,
    pixels_out,
    run_at,
    tap_step,
    use_contiguous_x,
)
from acl_py._engine.conv._passes cimport hire_for, schedule_pixels, take_memory
from acl_py._engine.conv._tap_weights cimport make_tap_weights, step_channels, tap_weights_size, weights_per_step
from acl_py._ukernels._contract cimport acl_loops, acl_source
from acl_py._ukernels._depthwise cimport (
    ACL_DEPTHWISE_PAIRS,
    ACL_DEPTHWISE_STEP,
    acl_depthwise,
    acl_run_depthwise,
    acl_tap,
)
from acl_py._ukernels._isa cimport machine
from acl_py._ukernels._rates cimport Rates
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_stopped
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._memory cimport pool_return
from acl_py.runtime._scheduler cimport Split, schedule_split
from acl_py.runtime._status cimport NO_MEMORY, OK
from acl_py.runtime._window cimport Extent, Span, iterations


cdef enum:
    BLOCK_CHANNELS = 256  # The last block also takes those that are left over, so that none is too narrow for a step.
    TILE_SUMS = 3072      # A tile's sums and its patches stay in L1.
    PARTS_PER_THREAD = 6
    STEPS_PER_TAP = 4     # Widening, zipping and multiplying a tap take about this many of a small product's steps.

cdef enum:  # the dimensions of the window
    PIXELS, BLOCKS, IMAGES, DIMENSIONS

cdef struct Depthwise:
    Convolution conv
    const acl_loops* loops
    Crew crew
    Py_ssize_t blocks, widest_block, tile_pixels
    TapWeights weights
    char* copy_of_x
    char* scratch            # For each thread: sums, their int64 copies, a pixel of padding, and the output's own.
    Py_ssize_t scratch_size

# One thread's work on a block of channels in one image.
cdef struct Block:
    Py_ssize_t first
    const char* image
    char* padding
    const int16_t* weights
    acl_depthwise loop
    int64_t* wide_sums
    Views views
    Output output


cdef inline Py_ssize_t _tile_elements(const Depthwise* job) noexcept nogil:
    return job.tile_pixels * padded(job.widest_block)


cdef Py_ssize_t _scratch_size(const Depthwise* job) noexcept nogil:
    cdef Py_ssize_t output = output_size(job.conv.terms, job.tile_pixels, job.widest_block)
    return round_up(12 * _tile_elements(job) + padded(job.widest_block) + output, APART)


cdef void _begin_block(
    const Depthwise* job, Block* block, Py_ssize_t image, Py_ssize_t index, int thread_id
) noexcept nogil:
    cdef const Convolution* conv = &job.conv
    cdef const Views* given = &conv.terms.views
    cdef acl_depthwise* loop = &block.loop
    block.first = index * BLOCK_CHANNELS
    block.image = conv.x + image * conv.image_stride + block.first
    loop.channels = BLOCK_CHANNELS if index + 1 < job.blocks else conv.filters.outputs - block.first
    loop.is_signed = conv.terms.a_element == INT8
    loop.weight_stride = weights_per_step(conv.filters)
    loop.sums_stride = round_up(loop.channels, ACL_DEPTHWISE_STEP)
    block.weights = job.weights.values + block.first // step_channels(conv.filters) * loop.weight_stride
    block.wide_sums = <int64_t*>(job.scratch + thread_id * job.scratch_size + 4 * _tile_elements(job))
    block.padding = <char*>(block.wide_sums + _tile_elements(job))
    memset(block.padding, int_at(given, A_ZERO, image, 0), loop.sums_stride)

    block.views = given[0]
    block.views.of[<int>A_ZERO] = constant_view(element_at(given, A_ZERO, image, 0))
    block.views.of[<int>B_ZERO] = neutral_view(B_ZERO)  # It is out of the weights already.
    block.views.of[<int>ROW_SCALE] = constant_view(element_at(given, ROW_SCALE, image, 0))
    block.views.of[<int>OUT].data += image * conv.out_image_stride
    output_init(&block.output, conv.terms, job.loops, &block.views, block.padding + padded(job.widest_block),
                job.tile_pixels, job.widest_block, thread_id)
    output_select_columns(&block.output, block.first, loop.channels, job.weights.sums + block.first)


cdef inline void _make_pass(const Depthwise* job, Block* block, Py_ssize_t taps, bint is_last) noexcept nogil:
    """Over the taps that are listed in the loop."""
    cdef acl_depthwise* loop = &block.loop
    if taps % 2:
        loop.taps[taps] = acl_tap(block.padding, 0)
    loop.tap_count = taps
    loop.is_last = is_last
    acl_run_depthwise(job.loops, loop)
    loop.is_first = False
    loop.weights += taps * step_channels(job.conv.filters)


cdef void _sum_run(const Depthwise* job, Block* block, const Run* run) noexcept nogil:
    cdef const Convolution* conv = &job.conv
    cdef acl_depthwise* loop = &block.loop
    cdef Py_ssize_t row_step = tap_step(&conv.down)
    cdef Py_ssize_t col_step = tap_step(&conv.across)
    cdef Py_ssize_t pixel_stride = pixel_step(&conv.across)
    cdef Py_ssize_t listed = 0
    cdef Py_ssize_t row, col  # These count from the first tap that lies inside the input.
    loop.pixels = run.pixels
    loop.weights = block.weights
    loop.is_first = True
    for row in range(-run.down.first, conv.down.kernel - run.down.first):
        for col in range(-run.across.first, conv.across.kernel - run.across.first):
            if listed == 2 * ACL_DEPTHWISE_PAIRS:
                _make_pass(job, block, listed, False)
                listed = 0
            if 0 <= row < run.down.count and 0 <= col < run.across.count:
                loop.taps[listed] = acl_tap(run.x + row * row_step + col * col_step, pixel_stride)
            else:
                loop.taps[listed] = acl_tap(block.padding, 0)
            listed += 1
    _make_pass(job, block, listed, True)


cdef void _sum_tile(const Depthwise* job, Block* block, Py_ssize_t pixel, Py_ssize_t end, int32_t* sums) noexcept nogil:
    cdef Run run
    block.loop.sums = sums
    while pixel < end:
        run = run_at(&job.conv, block.image, pixel, end - pixel)
        _sum_run(job, block, &run)
        block.loop.sums += run.pixels * block.loop.sums_stride
        pixel += run.pixels


cdef bint _convolve_block(Depthwise* job, Block* block, Span pixels, int thread_id) noexcept nogil:
    """Returns whether the convolution goes on."""
    cdef int32_t* sums = <int32_t*>(job.scratch + thread_id * job.scratch_size)
    cdef Py_ssize_t stride = block.loop.sums_stride
    cdef Tile tile = Tile(<char*>sums, 4 * stride, pixels.start, 0, block.first, block.loop.channels)
    cdef Status status
    if job.conv.terms.wide:
        tile.data = <char*>block.wide_sums
        tile.stride = 8 * stride
    while tile.first_row < pixels.end:
        if crew_stopped(&job.crew, thread_id):
            return False
        tile.rows = min(job.tile_pixels, pixels.end - tile.first_row)
        _sum_tile(job, block, tile.first_row, tile.first_row + tile.rows, sums)
        if job.conv.terms.wide:
            add_sums(block.wide_sums, sums, tile.rows * stride, True)
        status = output_write(&block.output, &tile, NULL)
        if status != OK:
            crew_fail(&job.crew, status)
        tile.first_row += tile.rows
    return True


cdef void _convolve_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Depthwise* job = <Depthwise*>argument
    cdef Py_ssize_t image, index
    cdef Block block
    for image in range(part.spans[<int>IMAGES].start, part.spans[<int>IMAGES].end):
        for index in range(part.spans[<int>BLOCKS].start, part.spans[<int>BLOCKS].end):
            _begin_block(job, &block, image, index, thread_id)
            if not _convolve_block(job, &block, part.spans[<int>PIXELS], thread_id):
                return


cdef void _convolve(Depthwise* job) noexcept nogil:
    """Images are split first and pixels last, since each part of a block's pixels gathers its parameters again."""
    cdef Py_ssize_t wanted = 1 if job.crew.size == 1 else PARTS_PER_THREAD * job.crew.size
    cdef Extent window
    cdef Split split
    cdef int dimension
    window.ndim = DIMENSIONS
    window.spans[<int>PIXELS] = Span(0, pixels_out(&job.conv), job.tile_pixels)
    window.spans[<int>BLOCKS] = Span(0, job.blocks, 1)
    window.spans[<int>IMAGES] = Span(0, job.conv.images, 1)
    split.is_static = False
    for dimension in range(<int>DIMENSIONS - 1, -1, -1):
        split.parts[dimension] = min(wanted, iterations(window.spans[dimension]))
        wanted = ceil_div(wanted, split.parts[dimension])
    schedule_split(&job.crew, &window, &split, _convolve_part, job)


cdef void _copy_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    """Each input channel is repeated for each of its outputs."""
    cdef const Depthwise* job = <Depthwise*>argument
    cdef const Convolution* conv = &job.conv
    cdef Py_ssize_t outputs = conv.filters.outputs
    cdef Py_ssize_t multiplier = outputs // channels_in(conv)
    cdef Py_ssize_t image = part.spans[1].start
    cdef Py_ssize_t pixel = part.spans[0].start
    cdef Py_ssize_t repeat
    cdef acl_source lines
    while pixel < part.spans[0].end:
        lines = input_pixels(conv, image, pixel, part.spans[0].end - pixel)
        for repeat in range(multiplier):
            job.loops.copy(&lines, job.copy_of_x + (image * pixels_in(conv) + pixel) * outputs + repeat, outputs,
                           multiplier, 1)
        pixel += lines.lines


cdef inline bint _reads_x_in_place(const Convolution* conv) noexcept nogil:
    return conv.channel_stride == 1 and conv.filters.outputs == channels_in(conv) >= step_channels(conv.filters)


cdef double _nanoseconds(const Depthwise* job) noexcept nogil:
    cdef const Convolution* conv = &job.conv
    cdef const Rates* rates = &machine().rates
    cdef double step = patch_size(conv.filters) * STEPS_PER_TAP * rates.small_step
    cdef double each = step / step_channels(conv.filters) + rates.merge_output
    return each * conv.images * pixels_out(conv) * max(conv.filters.outputs, step_channels(conv.filters))


cdef Status run_depthwise(const Convolution* conv, const Options* options) noexcept nogil:
    """For a result that is not empty."""
    cdef Py_ssize_t outputs = conv.filters.outputs
    cdef Depthwise job
    job.conv = conv[0]
    job.loops = conv.filters.loops
    job.weights = conv.filters.taps
    job.blocks = max(outputs // BLOCK_CHANNELS, 1)
    job.widest_block = outputs - (job.blocks - 1) * BLOCK_CHANNELS
    job.tile_pixels = TILE_SUMS // round_up(job.widest_block, ACL_DEPTHWISE_STEP)
    job.scratch_size = _scratch_size(&job)

    cdef View zero_points = conv.terms.views.of[<int>B_ZERO]
    cdef bint has_zero_points = zero_points.col_stride or int_at(&conv.terms.views, B_ZERO, 0, 0)
    cdef Py_ssize_t weights_size = round_up(tap_weights_size(conv.filters), APART) if has_zero_points else 0
    cdef bint copies_x = not _reads_x_in_place(conv)
    cdef double copy_size = <double>conv.images * pixels_in(conv) * outputs + ACL_DEPTHWISE_STEP if copies_x else 0
    hire_for(&job.crew, _nanoseconds(&job) + copy_size * machine().rates.transpose_byte, options)
    job.scratch = take_memory(options, job.crew.size * job.scratch_size + weights_size + copy_size)
    if not job.scratch:
        crew_fail(&job.crew, NO_MEMORY)
        return crew_dismiss(&job.crew)

    cdef char* shared = job.scratch + job.crew.size * job.scratch_size
    if has_zero_points:
        job.weights = make_tap_weights(conv.filters, zero_points.data, zero_points.col_stride, shared)
    if copies_x:
        job.copy_of_x = shared + weights_size
        schedule_pixels(&job.crew, conv, outputs, _copy_part, &job)
        use_contiguous_x(&job.conv, job.copy_of_x, outputs)
    _convolve(&job)
    pool_return(options.pool, job.scratch)
    return crew_dismiss(&job.crew)
