"""A convolution as products, one for each group, with a row for each pixel of the result.

A row is the pixel's patch. Where the patches lie in `x` as the rows of a matrix do, that matrix is A. Otherwise a
source of rows copies them when the nest needs them, so that only a block of them exists at any time.
"""

from libc.string cimport memcpy, memset

from acl_py._engine._product cimport (
    A,
    A_ZERO,
    ALONG_COLS,
    B,
    OPERANDS,
    OUT,
    TRAITS,
    Product,
    Rows,
    View,
    Views,
    element_at,
    int_at,
    is_per_row,
    view_from_row,
)
from acl_py._engine._run cimport run_product
from acl_py._engine._scratch cimport spaced
from acl_py._engine.conv._convolution cimport (
    Filters,
    Run,
    join_axes,
    patch_size,
    pixel_step,
    pixels_out,
    reads_padding,
    run_at,
    tap_step,
)
from acl_py._ukernels._contract cimport acl_loops, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._status cimport OK


cdef enum:
    PARAMETER_BYTES = 8   # A row has at most a zero point and a scale.
    PIECE_BYTES = 64      # Starting to copy a piece of a patch takes about as long as copying this much.

cdef struct PatchRows:
    Rows rows
    const Convolution* conv
    const acl_loops* loops
    Py_ssize_t stride     # of the made rows
    bint has_joined_taps  # Whether the taps in a row of the kernel follow on from each other in `x`.


# The source of rows.

cdef inline bint _varies_by_image(const Views* views, int operand) noexcept nogil:
    return operand != A and is_per_row(operand) and views.of[operand].row_stride != 0


cdef void _place(const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory) noexcept nogil:
    """The patches come first, and then each parameter that their images do not share."""
    cdef const PatchRows* source = <const PatchRows*>rows
    cdef int operand
    made.of[<int>A] = view_from_row(memory, first, source.stride, 1)
    memory += count * source.stride
    for operand in range(<int>OPERANDS):
        if _varies_by_image(&source.conv.terms.views, operand):
            made.of[operand] = view_from_row(memory, first, 4, 0)
            memory += 4 * count


cdef void _copy_run(const PatchRows* source, const Run* run, char* to) noexcept nogil:
    """Copy the taps that lie inside the input. Each piece is copied for all the run's pixels at once."""
    cdef const Convolution* conv = source.conv
    cdef Py_ssize_t channels = conv.filters.inputs
    cdef Py_ssize_t taps_in_piece = run.across.count if source.has_joined_taps else 1
    cdef Py_ssize_t pieces = 1 if source.has_joined_taps else run.across.count
    cdef Py_ssize_t row, piece
    cdef acl_source lines = acl_source(NULL, run.pixels, taps_in_piece * channels, pixel_step(&conv.across),
                                       conv.channel_stride, 0)
    to += (run.down.first * conv.across.kernel + run.across.first) * channels
    for row in range(run.down.count):
        for piece in range(pieces):
            lines.data = run.x + row * tap_step(&conv.down) + piece * tap_step(&conv.across)
            source.loops.copy(&lines, to + (row * conv.across.kernel + piece) * channels, source.stride, 1, 1)


cdef void _make_patches(
    const PatchRows* source, const char* image, int zero_point, Py_ssize_t pixel, Py_ssize_t end, char* to
) noexcept nogil:
    cdef const Convolution* conv = source.conv
    cdef Run run
    while pixel < end:
        run = run_at(conv, image, pixel, end - pixel)
        if run.down.count < conv.down.kernel or run.across.count < conv.across.kernel:
            memset(to, zero_point, run.pixels * source.stride)
        _copy_run(source, &run, to)
        pixel += run.pixels
        to += run.pixels * source.stride


cdef void _repeat_parameters(
    const Views* given, const Views* made, Py_ssize_t image, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Give these rows their image's parameters."""
    cdef Py_ssize_t row
    cdef int operand
    for operand in range(<int>OPERANDS):
        if _varies_by_image(given, operand):
            for row in range(first, first + count):
                memcpy(element_at(made, operand, row, 0), element_at(given, operand, image, 0), 4)


cdef Status _make(
    const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
) noexcept nogil:
    """The given A is at the group's first channel, and the given parameters have a row for each image."""
    cdef const PatchRows* source = <const PatchRows*>rows
    cdef Py_ssize_t pixels = pixels_out(source.conv)
    cdef Py_ssize_t end = first + count
    cdef Py_ssize_t image, pixel
    while first < end:
        image = first // pixels
        pixel = first - image * pixels
        count = min(end - first, pixels - pixel)
        _make_patches(source, given.of[<int>A].data + image * source.conv.image_stride, int_at(given, A_ZERO, image, 0),
                      pixel, pixel + count, element_at(made, A, first, 0))
        _repeat_parameters(given, made, image, first, count)
        first += count
    return OK


# The product.

cdef inline bint _has_joined_taps(const Convolution* conv) noexcept nogil:
    return conv.across.kernel == 1 or tap_step(&conv.across) == conv.filters.inputs * conv.channel_stride


cdef bint _find_in_place(const Convolution* conv, View* a) noexcept nogil:
    """Whether an image's patches are a matrix as they lie."""
    a[0] = View(<char*>conv.x, pixel_step(&conv.across), conv.channel_stride)
    if not conv.filters.inputs:
        return True  # Nothing is read.
    if reads_padding(&conv.down) or reads_padding(&conv.across) or conv.down.kernel > 1 or not _has_joined_taps(conv):
        return False
    return join_axes(conv.down.outputs, pixel_step(&conv.down), conv.across.outputs, &a.row_stride)


cdef Py_ssize_t* _add_batch_axis(Product* product, Py_ssize_t length) noexcept nogil:
    """Returns its strides, which are all 0 so far."""
    cdef Py_ssize_t* strides = product.batch_strides[product.batch_axes]
    memset(strides, 0, sizeof(product.period_strides))
    product.batch_shape[product.batch_axes] = length
    product.batch_axes += 1
    product.batches *= length
    return strides


cdef void _make_images_batches(Product* product, const Convolution* conv) noexcept nogil:
    """The engine folds them into the rows where it can."""
    cdef Py_ssize_t* strides = _add_batch_axis(product, conv.images)
    cdef int operand
    strides[<int>A] = conv.image_stride
    strides[<int>OUT] = conv.out_image_stride
    for operand in range(<int>OPERANDS):
        if _varies_by_image(&product.views, operand):
            strides[operand] = product.views.of[operand].row_stride
            product.views.of[operand].row_stride = 0


cdef void _make_groups_batches(Product* product, const Convolution* conv) noexcept nogil:
    cdef const Filters* filters = conv.filters
    cdef Py_ssize_t* strides = _add_batch_axis(product, filters.groups)
    cdef int operand
    for operand in range(<int>OPERANDS):
        if TRAITS[operand].along & ALONG_COLS:
            strides[operand] = product.n * product.views.of[operand].col_stride
    strides[<int>A] = filters.inputs * conv.channel_stride
    strides[<int>B] = filters.packed.panels * filters.packed.panel_stride


cdef void _use_source(Product* product, PatchRows* source, const Convolution* conv) noexcept nogil:
    """The pixels of all the images are one product's rows."""
    source.conv = conv
    source.loops = product.packed.isa.loops
    source.stride = spaced(product.k)
    source.has_joined_taps = _has_joined_taps(conv)
    cdef Py_ssize_t pieces = conv.down.kernel * (1 if source.has_joined_taps else conv.across.kernel)
    source.rows = Rows(
        row_bytes=source.stride + PARAMETER_BYTES, spare_bytes=0,
        row_nanoseconds=(product.k + PIECE_BYTES * pieces) * machine().rates.pack_a_byte, place=_place, make=_make,
    )
    product.rows = &source.rows
    product.views.of[<int>A] = View(<char*>conv.x, source.stride, 1)
    if not join_axes(conv.images, conv.out_image_stride, product.m, &product.views.of[<int>OUT].row_stride):
        product.period = product.m
        memset(product.period_strides, 0, sizeof(product.period_strides))
        product.period_strides[<int>OUT] = conv.out_image_stride
    product.m *= conv.images


cdef Status multiply_patches(const Convolution* conv, const Options* options) noexcept nogil:
    """For a result that is not empty, and filters that are packed as matrices."""
    cdef Product* product = conv.terms
    cdef PatchRows source
    product.packed = conv.filters.packed
    product.m = pixels_out(conv)
    product.n = product.packed.n
    product.k = patch_size(conv.filters)
    product.views.of[<int>B] = View(product.packed.data, 0, 0)
    if not _find_in_place(conv, &product.views.of[<int>A]):
        _use_source(product, &source, conv)
    elif conv.images > 1:
        _make_images_batches(product, conv)
    if conv.filters.groups > 1:
        _make_groups_batches(product, conv)
    return run_product(product, options)
