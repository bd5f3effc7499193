# Packed matrices.

cdef void* _packed_matrix_type = <void*>PackedMatrix


cdef int pack(const Matrix* b, int threads, Packed** packed) noexcept nogil:
    cdef Product source
    if packed:
        packed[0] = NULL
    if not b or not packed:
        return NULL_ARGUMENT
    if not (_is_byte(b.dtype) or b.dtype == FLOAT32) or not _is_sound(b):
        return BAD_B
    if _check_threads(threads) != OK:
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


cdef int packed_shape(const Packed* packed, Py_ssize_t* rows, Py_ssize_t* cols, int* dtype) noexcept nogil:
    cdef const _product.Packed* matrix = <const _product.Packed*>packed
    if not packed:
        return NULL_ARGUMENT
    if rows:
        rows[0] = matrix.k
    if cols:
        cols[0] = matrix.n
    if dtype:
        dtype[0] = INT8 if matrix.element == _product.INT8 else UINT8 if matrix.element == _product.UINT8 else FLOAT32
    return OK
