"""Splits windows across a team of threads."""

cimport cython
from libc.math cimport INFINITY

from acl_py.runtime._crew cimport (
    crew_dismiss,
    crew_enter_foreign_code,
    crew_fail,
    crew_hire,
    crew_leave_foreign_code,
    crew_run,
    crew_share,
)
from acl_py.runtime._integers cimport ceil_div, checked_integer
from acl_py.runtime._kernel cimport Job, Kernel, checked_subwindow
from acl_py.runtime._status cimport ABORTED, Status, raise_for
from acl_py.runtime._threads cimport checked_threads, default_threads
from acl_py.runtime._window cimport Window, is_empty, iterations, window_of


cdef enum:
    DYNAMIC_PARTS_PER_THREAD = 8

cdef struct Parts:
    const Extent* window
    const Split* split
    int team_size
    WindowTask task
    void* context

cdef struct Dispatch:
    void* job
    Crew* crew

cdef dict _STRATEGIES = {"static": STATIC, "dynamic": DYNAMIC, "2d": STATIC_2D}


cdef void _run_part(void* argument, Py_ssize_t part, int thread_id) noexcept nogil:
    cdef const Parts* parts = <Parts*>argument
    cdef Extent window = part_of(parts.window, parts.split, part)
    parts.task(parts.context, &window, thread_id, parts.team_size)


cdef void _run_own_part(void* argument, int thread_id) noexcept nogil:
    _run_part(argument, thread_id, thread_id)


cdef void schedule_split(
    Crew* crew, const Extent* window, const Split* split, WindowTask task, void* context
) noexcept nogil:
    """Run `task` on each part. All work that acl_py shares between threads comes through here."""
    if is_empty(window):
        return
    cdef Py_ssize_t count = count_parts(window, split)
    cdef Parts parts = Parts(window, split, <int>min(<Py_ssize_t>crew.size, count), task, context)
    if split.is_static:
        crew_run(crew, parts.team_size, _run_own_part, &parts)
    else:
        crew_share(crew, count, _run_part, &parts)


cdef void schedule_each(Crew* crew, const Extent* window, WindowTask task, void* context) noexcept nogil:
    """Make each iteration of the window a part of its own."""
    cdef Split split
    cdef int dimension
    split.is_static = False
    for dimension in range(window.ndim):
        split.parts[dimension] = iterations(window.spans[dimension])
    schedule_split(crew, window, &split, task, context)


cdef void _choose_grid(Split* split, Py_ssize_t width, Py_ssize_t height, int threads) noexcept nogil:
    """The grid whose largest part is smallest, and among those the squarest, which reads the least."""
    cdef Py_ssize_t across, down
    cdef double part_width, part_height, cost
    cdef double best = INFINITY
    if not height:
        return
    for across in range(1, min(width, <Py_ssize_t>threads) + 1):
        down = min(height, threads // across)
        part_width = ceil_div(width, across)
        part_height = ceil_div(height, down)
        cost = part_width * part_height + part_width + part_height
        if cost < best:
            best = cost
            split.parts[0] = across
            split.parts[1] = down


cdef int _longest_dimension(const Extent* window) noexcept nogil:
    cdef int longest = 0
    cdef int dimension
    for dimension in range(window.ndim):
        if iterations(window.spans[dimension]) >= iterations(window.spans[longest]):
            longest = dimension
    return longest


cdef void schedule_window(
    Crew* crew, const Extent* window, int dimension, Strategy strategy, WindowTask task, void* context
) noexcept nogil:
    """Run `task` on parts that cover `window` once, none of them empty. A negative `dimension` means the
    longest; STATIC_2D splits dimensions 0 and 1."""
    cdef Split split
    cdef Py_ssize_t most = crew.size * (DYNAMIC_PARTS_PER_THREAD if strategy == DYNAMIC else 1)
    cdef int i
    split.is_static = strategy != DYNAMIC
    for i in range(window.ndim):
        split.parts[i] = 1
    if strategy == STATIC_2D and window.ndim > 1:
        _choose_grid(&split, iterations(window.spans[0]), iterations(window.spans[1]), crew.size)
    else:
        dimension = _longest_dimension(window) if dimension < 0 else dimension
        split.parts[dimension] = min(most, iterations(window.spans[dimension]))
    schedule_split(crew, window, &split, task, context)


cdef void _execute(void* argument, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Dispatch* dispatch = <Dispatch*>argument
    (<Job>dispatch.job).execute(window, dispatch.crew, thread_id, thread_id)


@cython.auto_pickle(False)
@cython.internal
cdef class _PythonJob(Job):
    """Calls `function(window, thread_id)` with the GIL, and keeps its exceptions for the calling thread."""

    cdef object function
    cdef list errors

    def __cinit__(self, function, Window window):
        self.function = function
        self.errors = []
        self.window = window
        self.split_dimension = -1

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        crew_enter_foreign_code(crew)
        with gil:
            try:
                self.function(window_of(window), thread_id)
            except BaseException as error:
                self.errors.append(error)
                crew_fail(crew, ABORTED)
        crew_leave_foreign_code(crew)


cdef int _finish(Job job, Status status) except -1:
    if status == ABORTED and isinstance(job, _PythonJob):
        raise (<_PythonJob>job).errors[0]
    return raise_for(status)


cdef Job _job_of(kernel, tensors):
    if isinstance(kernel, Kernel) and type(kernel).run is Kernel.run:
        return (<Kernel>kernel)._bind(tensors)
    if not callable(getattr(kernel, "run", None)) or not isinstance(getattr(kernel, "window", None), Window):
        raise TypeError(f"kernel must have a Window `window` and a method `run`, unlike {type(kernel).__name__}")
    extra = {} if tensors is None else {"tensors": tensors}
    return _PythonJob(lambda window, thread_id: kernel.run(window, thread_id, **extra), kernel.window)


cdef class Scheduler:
    """Scheduler(num_threads=None)

    Runs kernels and workloads on an OpenMP team of up to `num_threads` threads, by default
    `get_num_threads()`. It gets fewer if the system grants fewer or other calls are using the CPUs.
    """

    cdef int _threads

    def __init__(self, num_threads=None):
        self._threads = checked_threads("num_threads", num_threads)

    def __repr__(self):
        return f"Scheduler(num_threads={self._threads or None})"

    def __reduce__(self):
        return Scheduler, (self._threads or None,)

    @property
    def num_threads(self):
        return self._threads or default_threads()

    def schedule(self, kernel, split_dimension=None, *, strategy="static", window=None, tensors=None):
        """Run `kernel` over its window, or over `window`, and return when all of it is done.

        `strategy` is "static" (one part a thread), "dynamic" (small parts, taken as threads come free) or
        "2d" (a grid over dimensions 0 and 1). The first two split `split_dimension`, by default the
        kernel's choice. Any object with `window` and `run(window, thread_id)` is a kernel.
        """
        if not isinstance(strategy, str) or strategy not in _STRATEGIES:
            raise ValueError(f"strategy must be 'static', 'dynamic' or '2d', not {strategy!r}")
        cdef Strategy how = _STRATEGIES[strategy]
        cdef Job job = _job_of(kernel, tensors)
        cdef Extent extent = checked_subwindow(window, job.window).extent
        cdef int threads = self.num_threads if getattr(kernel, "is_parallelisable", True) else 1
        cdef int dimension = job.split_dimension
        if split_dimension is not None:
            if how == STATIC_2D:
                raise ValueError("split_dimension does not go with strategy='2d', which splits dimensions 0 and 1")
            dimension = checked_integer("split_dimension", split_dimension, 0, extent.ndim - 1)
        elif dimension >= 0 and iterations(extent.spans[dimension]) < threads:
            dimension = -1
        job.check_threads(threads)

        cdef Crew crew
        cdef Dispatch dispatch = Dispatch(<void*>job, &crew)
        with nogil:
            crew_hire(&crew, threads, True)
            schedule_window(&crew, &extent, dimension, how if threads > 1 else STATIC, _execute, &dispatch)
        _finish(job, crew_dismiss(&crew))

    def run_workloads(self, workloads):
        """Call each of `workloads` once, as `workload(thread_id)`. There may be more than threads."""
        try:
            functions = tuple(workloads)
        except TypeError:
            raise TypeError(f"workloads must be a list of callables, not {type(workloads).__name__}") from None
        for index, function in enumerate(functions):
            if not callable(function):
                raise TypeError(f"workloads[{index}] must be callable, not {type(function).__name__}")
        cdef Py_ssize_t count = len(functions)
        cdef Job job = _PythonJob(lambda window, thread_id: functions[window[0][0]](thread_id), Window(count))
        cdef Extent extent = job.window.extent
        cdef int threads = min(self.num_threads, count)
        cdef Crew crew
        cdef Dispatch dispatch = Dispatch(<void*>job, &crew)
        with nogil:
            crew_hire(&crew, threads, True)
            schedule_each(&crew, &extent, _execute, &dispatch)
        _finish(job, crew_dismiss(&crew))
