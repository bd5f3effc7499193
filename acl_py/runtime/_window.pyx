"""The iteration space of a kernel."""

import math

from acl_py.runtime._integers cimport checked_integer

cdef object _LIMIT = 2**60


cdef Span _checked_span(int dimension, given) except *:
    name = f"dimension {dimension}"
    if isinstance(given, range):
        given = given.start, given.stop, given.step
    elif not isinstance(given, (tuple, list)):
        given = 0, given
    if len(given) not in (2, 3):
        raise ValueError(f"{name} must be (start, end) or (start, end, step), not {given!r}")
    start = checked_integer(f"the start of {name}", given[0], 0, _LIMIT)
    end = checked_integer(f"the end of {name}", given[1], start, _LIMIT)
    step = checked_integer(f"the step of {name}", given[2], 1, _LIMIT) if len(given) == 3 else 1
    return Span(start, end, step)


cdef Window window_of(const Extent* extent):
    cdef Window window = Window.__new__(Window, 0)
    window.extent = extent[0]
    return window


cdef class Window:
    """Window(*dimensions)

    An immutable box of iterations. Each dimension is `(start, end, step)`, `(start, end)`, a `range`
    or just an end. Dimension 0 is the innermost: columns, then rows, then batches.
    """

    def __cinit__(self, *dimensions):
        if len(dimensions) == 1 and isinstance(dimensions[0], (tuple, list)):
            if all([isinstance(entry, (tuple, list, range)) for entry in dimensions[0]]):
                dimensions = tuple(dimensions[0])
        self.extent.ndim = checked_integer("the number of dimensions", len(dimensions), 1, MAX_DIMENSIONS)
        for dimension, given in enumerate(dimensions):
            self.extent.spans[dimension] = _checked_span(dimension, given)

    def __len__(self):
        return self.extent.ndim

    def __getitem__(self, dimension):
        return tuple(self)[dimension]

    def __iter__(self):
        return iter([(span.start, span.end, span.step) for span in self.extent.spans[:self.extent.ndim]])

    def __eq__(self, other):
        return tuple(self) == tuple(other) if isinstance(other, Window) else NotImplemented

    def __hash__(self):
        return hash(tuple(self))

    def __repr__(self):
        return f"Window({', '.join(map(repr, self))})"

    def __reduce__(self):
        return Window, tuple(self)

    @property
    def shape(self):
        """The number of iterations in each dimension."""
        return tuple([iterations(span) for span in self.extent.spans[:self.extent.ndim]])

    def num_iterations(self, dimension=None):
        """Return the iterations in one dimension, or in all together."""
        if dimension is None:
            return math.prod(self.shape)
        return self.shape[checked_integer("dimension", dimension, 0, len(self) - 1)]

    def split(self, dimension, index, total):
        """Return part `index` of `total` along `dimension`. Ten iterations over four give 3, 3, 2 and 2."""
        cdef int axis = checked_integer("dimension", dimension, 0, len(self) - 1)
        cdef Py_ssize_t parts = checked_integer("total", total, 1, _LIMIT)
        cdef Py_ssize_t part = checked_integer("index", index, 0, parts - 1)
        cdef Extent extent = self.extent
        extent.spans[axis] = split_span(extent.spans[axis], part, parts)
        return window_of(&extent)

    def collapse(self, first=0, last=None):
        """Return the window with dimensions `first` up to, not including, `last` merged into one."""
        first = checked_integer("first", first, 0, len(self) - 1)
        last = len(self) if last is None else checked_integer("last", last, first + 1, len(self))
        spans = tuple(self)
        if last == first + 1:
            return self
        if any([start != 0 or step != 1 for start, _, step in spans[first:last]]):
            raise ValueError(f"only dimensions that start at 0 with step 1 can collapse, unlike those of {self}")
        return Window(*spans[:first], (0, math.prod(self.shape[first:last])), *spans[last:])

    def slices(self, ndim=1):
        """Iterate over the windows that keep the first `ndim` dimensions and one iteration of each other."""
        ndim = checked_integer("ndim", ndim, 0, len(self))
        return _slices(tuple(self)[:ndim], tuple(self)[ndim:])


def _slices(kept, outer):
    """Counts through the outer dimensions, because itertools.product would first make a list of each."""
    counts = [len(range(*span)) for span in outer]
    for index in range(math.prod(counts)):
        spans = list(kept)
        for (start, end, step), count in zip(outer, counts):
            index, position = divmod(index, count)
            spans.append((start + position * step, min(start + (position + 1) * step, end), step))
        yield Window(*spans)
