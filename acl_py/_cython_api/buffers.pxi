# The buffer manager. A handle is a Ring followed by its slots; it has 0 users until they are set.

cdef enum:
    LONGEST_TIMEOUT = 1 << 30


cdef int buffers_create(int num_buffers, BufferManager** manager) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    manager[0] = NULL
    if not 1 <= num_buffers <= _ring.RING_MAX_COUNT:
        return BAD_COUNT
    cdef _ring.Ring* ring = <_ring.Ring*>calloc(1, sizeof(_ring.Ring) + num_buffers * sizeof(_atomics.Counter))
    if not ring:
        return NO_MEMORY
    _ring.ring_init(ring, <_atomics.Counter*>(ring + 1), 0, num_buffers)
    manager[0] = <BufferManager*>ring
    return OK


cdef void buffers_free(BufferManager* manager) noexcept nogil:
    free(manager)


cdef int buffers_set_users(BufferManager* manager, int num_users) noexcept nogil:
    cdef _ring.Ring* ring = <_ring.Ring*>manager
    if not manager:
        return NULL_ARGUMENT
    if not 1 <= num_users <= _ring.RING_MAX_COUNT:
        return BAD_COUNT
    if not _atomics.load(&ring.users):
        _atomics.replace(&ring.users, 0, num_users)
    return OK if _atomics.load(&ring.users) == num_users else BAD_COUNT


cdef int _check_block(BufferManager* manager, int64_t index, double timeout) noexcept nogil:
    if not manager:
        return NULL_ARGUMENT
    if not 0 <= index < <int64_t>1 << _ring.RING_INDEX_BITS:
        return BAD_INDEX
    if not timeout >= 0:
        return BAD_TIMEOUT
    return OK if _atomics.load(&(<_ring.Ring*>manager).users) else OUT_OF_TURN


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
    _atomics.store(&(<_ring.Ring*>manager).users, 0)
    return OK
