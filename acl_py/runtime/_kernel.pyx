"""What all kernels share: configure once, then run on any sub-window."""

from collections.abc import Mapping

cimport cython

from acl_py.runtime._crew cimport crew_dismiss, crew_hire
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._status cimport raise_for
from acl_py.runtime._threads cimport MAX_THREADS
from acl_py.runtime._window cimport is_empty


@cython.auto_pickle(False)
cdef class Job:
    """A kernel that is bound to arrays. It keeps them alive, and does not change while it runs."""

    cdef bint is_current(self) except -1:
        """Whether binding the same arrays again would give the same job."""
        return False

    cdef int check_threads(self, int threads) except -1:
        """Raise unless slots 0 to `threads` - 1 may be used."""
        return 0

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        """Do a window that is not empty. `thread_id` is the place in `crew`; `slot` picks the workspace."""


cdef Window checked_subwindow(window, Window whole):
    if window is None:
        return whole
    if not isinstance(window, Window):
        raise TypeError(f"window must be a Window or None, not {type(window).__name__}")
    if len(window) != len(whole):
        raise ValueError(f"window must have {len(whole)} dimensions, like the kernel's {whole}, not {len(window)}")
    for (start, end, step), (first, last, whole_step) in zip(window, whole):
        if start < first or end > last:
            raise ValueError(f"window {window} lies outside the kernel's {whole}")
        if step != whole_step or (start < end and (start - first) % step):
            raise ValueError(f"window {window} does not follow the steps of the kernel's {whole}")
    return window


cpdef dict rebind(kernel, dict configured, tensors):
    """The configured arrays, by name, with those that a run's `tensors` replaces."""
    bound = dict(configured)
    if isinstance(tensors, (tuple, list)):
        if len(tensors) != len(bound):
            raise ValueError(f"tensors must hold {len(bound)} arrays ({', '.join(bound)}), not {len(tensors)}")
        bound.update(zip(configured, tensors))
    elif isinstance(tensors, Mapping):
        for name in tensors:
            if name not in bound:
                raise ValueError(f"tensors names {name!r}, but {kernel.name} has only {', '.join(bound)}")
        bound.update(tensors)
    elif tensors is not None:
        raise TypeError(f"tensors must be a dict, a tuple or None, not {type(tensors).__name__}")
    return bound


cpdef dict layouts_of(dict tensors):
    return {name: None if array is None else (array.shape, array.dtype) for name, array in tensors.items()}


cpdef check_layouts(dict configured, dict tensors):
    for name, layout in layouts_of(tensors).items():
        if layout != configured[name]:
            raise ValueError(f"{name} was configured as {configured[name]}, but is now {layout}")


@cython.auto_pickle(False)
cdef class Kernel:
    """The base of the kernels. A subclass makes a Job from named tensors and options."""

    def __init__(self):
        pass

    cdef Job _make_job(self, dict tensors, dict options):
        """Validate everything, replacing each of `tensors` by its array."""
        raise NotImplementedError

    cdef int _configure(self, dict tensors, dict options) except -1:
        cdef Job job = self._make_job(tensors, options)
        layouts = layouts_of(tensors)
        with cython.critical_section(self):
            self._configuration = tensors, options, layouts, job
        return 0

    cdef int _change_option(self, str name, value) except -1:
        tensors, options, _, _ = _configuration_of(self)
        return self._configure(dict(tensors), {**options, name: value})

    cdef Job _bind(self, tensors, dict changed_options=None):
        configured, options, layouts, first_job = _configuration_of(self)
        if tensors is None and not changed_options and (<Job>first_job).is_current():
            return first_job
        # The arrays are read afresh, since they may have been resized in place.
        bound = rebind(self, configured, tensors)
        cdef Job job = self._make_job(bound, {**options, **changed_options} if changed_options else options)
        check_layouts(layouts, bound)
        return job

    @property
    def name(self):
        return type(self).__name__

    @property
    def window(self):
        """The whole iteration space."""
        return (<Job>_configuration_of(self)[3]).window

    @property
    def is_parallelisable(self):
        return True

    def run(self, window=None, thread_id=0, tensors=None):
        """Compute the outputs in `window` (by default all), with the GIL released.

        `tensors` replaces configured arrays, for this run, by others of the same shape and dtype: a dict
        by argument name, or a tuple of them all in order.
        """
        cdef Job job = self._bind(tensors)
        cdef Extent extent = checked_subwindow(window, job.window).extent
        cdef int slot = checked_integer("thread_id", thread_id, 0, MAX_THREADS - 1)
        cdef Crew crew
        job.check_threads(slot + 1)
        if is_empty(&extent):
            return
        with nogil:
            crew_hire(&crew, 1, True)
            job.execute(&extent, &crew, 0, slot)
        raise_for(crew_dismiss(&crew))


cdef tuple _configuration_of(Kernel kernel):
    with cython.critical_section(kernel):
        configuration = kernel._configuration
    if configuration is None:
        raise RuntimeError(f"{kernel.name} is not configured: call configure() first")
    return configuration
