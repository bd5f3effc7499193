# The scheduler.

cdef struct Dispatch:
    Kernel kernel
    void* context
    Crew crew
    int64_t status


cdef void _run_kernel(void* argument, const _window.Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Dispatch* dispatch = <Dispatch*>argument
    cdef Window window
    cdef int i
    window.ndim = part.ndim
    for i in range(part.ndim):
        window.spans[i] = Span(part.spans[i].start, part.spans[i].end, part.spans[i].step)
    crew_enter_foreign_code(&dispatch.crew)
    cdef int status = dispatch.kernel(dispatch.context, &window, thread_id, team_size)
    crew_leave_foreign_code(&dispatch.crew)
    if status != OK:
        # A thread that aborts a buffer manager may return after those that it woke.
        if not _atomics.replace(&dispatch.status, OK, status):
            _atomics.replace(&dispatch.status, ABORTED, status)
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
    if _check_threads(threads) != OK:
        return BAD_THREADS
    cdef _scheduler.Strategy how = (
        _scheduler.STATIC if strategy == STATIC else _scheduler.DYNAMIC if strategy == DYNAMIC else _scheduler.STATIC_2D
    )
    dispatch.kernel, dispatch.context, dispatch.status = kernel, context, OK
    crew_hire(&dispatch.crew, threads or default_threads(), False)
    _scheduler.schedule_window(&dispatch.crew, &extent, dimension, how, _run_kernel, &dispatch)
    cdef int ending = _published(crew_dismiss(&dispatch.crew))
    return dispatch.status or ending
