"""A convolution whose groups each have one input channel. The tiles would be nearly empty, so a vector loop goes along
the channels instead. It leaves a tile of sums in scratch, which the products' own output stage finishes.

The loop wants a pixel's channels adjacent, one for each output, and enough of them to fill a step. Where `x` is not
like that, a first pass copies it so.
"""

from libc.stdint cimport int16_t, int32_t, int64_t

from acl_py._engine._operands cimport add_sums
from acl_py._engine._output cimport Output, output_init, output_select_columns, output_size, output_write
from acl_py._engine._product cimport (
    A_ZERO,
    B_ZERO,
    INT8,
    OUT,
    ROW_SCALE,
    Tile,
    Views,
    constant_view,
    element_at,
    int_at,
    neutral_view,
)
from acl_py._engine._scratch cimport padded
from acl_py._engine.conv._convolution cimport (
    Run,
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
from acl_py._engine.conv._passes cimport APART, hire_for, schedule_pixels, take_memory
from acl_py._ukernels._contract cimport acl_loops, acl_source
from acl_py._ukernels._depthwise cimport ACL_DEPTHWISE_STEP, acl_depthwise, acl_run_depthwise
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
    TILE_STEP = 4         # The loop takes this many pixels at once.
    PARTS_PER_THREAD = 6

cdef enum:  # the dimensions of the window
    PIXELS, BLOCKS, IMAGES, DIMENSIONS

cdef struct Depthwise:
    Convolution conv
    const acl_loops* loops
    Crew crew
    Py_ssize_t blocks, widest_block, tile_pixels
    char* copy_of_x
    char* scratch            # Each thread's holds its sums, their int64 copies, the zero points and the output's own.
    Py_ssize_t scratch_size

# One thread's work on a block of channels in one image.
cdef struct Block:
    Py_ssize_t first
    const char* image
    acl_depthwise loop
    int64_t* wide_sums
    Views views
    Output output


cdef inline Py_ssize_t _tile_elements(const Depthwise* job) noexcept nogil:
    return job.tile_pixels * padded(job.widest_block)


cdef Py_ssize_t _scratch_size(const Depthwise* job) noexcept nogil:
    cdef Py_ssize_t output = output_size(job.conv.terms, job.tile_pixels, job.widest_block)
    return round_up(12 * _tile_elements(job) + 2 * padded(job.widest_block) + output, APART)


cdef void _begin_block(
    const Depthwise* job, Block* block, Py_ssize_t image, Py_ssize_t index, int thread_id
) noexcept nogil:
    cdef const Convolution* conv = &job.conv
    cdef const Views* given = &conv.terms.views
    cdef acl_depthwise* loop = &block.loop
    cdef Py_ssize_t channel
    block.first = index * BLOCK_CHANNELS
    block.image = conv.x + image * conv.image_stride + block.first
    loop.channels = BLOCK_CHANNELS if index + 1 < job.blocks else conv.filters.outputs - block.first
    loop.pixel_stride = pixel_step(&conv.across)
    loop.x_row_stride = tap_step(&conv.down)
    loop.x_col_stride = tap_step(&conv.across)
    loop.is_signed = conv.terms.a_element == INT8
    loop.x_zero = <int16_t>int_at(given, A_ZERO, image, 0)
    loop.weight_col_stride = conv.filters.tap_stride
    loop.weight_row_stride = conv.filters.tap_stride * conv.filters.width
    loop.sums_stride = round_up(loop.channels, ACL_DEPTHWISE_STEP)

    block.wide_sums = <int64_t*>(job.scratch + thread_id * job.scratch_size + 4 * _tile_elements(job))
    cdef int16_t* zeros = <int16_t*>(block.wide_sums + _tile_elements(job))
    for channel in range(loop.channels):
        zeros[channel] = <int16_t>int_at(given, B_ZERO, 0, block.first + channel)
    loop.weight_zeros = zeros

    # The loop takes the zero points off by itself.
    block.views = given[0]
    block.views.of[<int>A_ZERO] = neutral_view(A_ZERO)
    block.views.of[<int>B_ZERO] = neutral_view(B_ZERO)
    block.views.of[<int>ROW_SCALE] = constant_view(element_at(given, ROW_SCALE, image, 0))
    block.views.of[<int>OUT].data += image * conv.out_image_stride
    output_init(&block.output, conv.terms, job.loops, &block.views, <char*>(zeros + padded(job.widest_block)),
                job.tile_pixels, job.widest_block, thread_id)
    output_select_columns(&block.output, block.first, loop.channels, NULL)


cdef void _sum_tile(const Depthwise* job, Block* block, Py_ssize_t pixel, Py_ssize_t end, int32_t* sums) noexcept nogil:
    cdef acl_depthwise* loop = &block.loop
    cdef const int16_t* weights = job.conv.filters.taps + block.first
    cdef Run run
    loop.sums = sums
    while pixel < end:
        run = run_at(&job.conv, block.image, pixel, end - pixel)
        loop.pixels = run.pixels
        loop.tap_rows = run.down.count
        loop.tap_cols = run.across.count
        loop.x = run.x
        loop.weights = weights + run.down.first * loop.weight_row_stride + run.across.first * loop.weight_col_stride
        acl_run_depthwise(job.loops, loop)
        loop.sums += run.pixels * loop.sums_stride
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
    window.spans[<int>PIXELS] = Span(0, pixels_out(&job.conv), TILE_STEP)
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


cdef inline bint _reads_x_in_place(const Convolution* conv, const acl_loops* loops) noexcept nogil:
    return conv.channel_stride == 1 and conv.filters.outputs == channels_in(conv) >= 2 * loops.lanes


cdef double _nanoseconds(const Depthwise* job) noexcept nogil:
    cdef const Convolution* conv = &job.conv
    cdef const Rates* rates = &machine().rates
    cdef double each = patch_size(conv.filters) * rates.small_step / job.loops.lanes + rates.merge_output
    return each * conv.images * pixels_out(conv) * max(conv.filters.outputs, 2 * <Py_ssize_t>job.loops.lanes)


cdef Status run_depthwise(const Convolution* conv, const Options* options) noexcept nogil:
    """For a result that is not empty."""
    cdef Py_ssize_t outputs = conv.filters.outputs
    cdef Depthwise job
    job.conv = conv[0]
    job.loops = machine().isa.loops
    job.blocks = max(outputs // BLOCK_CHANNELS, 1)
    job.widest_block = outputs - (job.blocks - 1) * BLOCK_CHANNELS
    job.tile_pixels = round_up(TILE_SUMS // round_up(job.widest_block, ACL_DEPTHWISE_STEP), TILE_STEP)
    job.scratch_size = _scratch_size(&job)
    cdef bint copies_x = not _reads_x_in_place(conv, job.loops)
    cdef double copy_size = <double>conv.images * pixels_in(conv) * outputs + ACL_DEPTHWISE_STEP if copies_x else 0

    hire_for(&job.crew, _nanoseconds(&job) + copy_size * machine().rates.transpose_byte, options)
    job.scratch = take_memory(options, job.crew.size * job.scratch_size + copy_size)
    if not job.scratch:
        crew_fail(&job.crew, NO_MEMORY)
        return crew_dismiss(&job.crew)
    if copies_x:
        job.copy_of_x = job.scratch + job.crew.size * job.scratch_size
        schedule_pixels(&job.crew, conv, outputs, _copy_part, &job)
        use_contiguous_x(&job.conv, job.copy_of_x, outputs)
    _convolve(&job)
    pool_return(options.pool, job.scratch)
    return crew_dismiss(&job.crew)
