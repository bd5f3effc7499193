# Small integer helpers that every layer uses.
from cpython.number cimport PyIndex_Check, PyNumber_Index


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(count, multiple) * multiple


cdef inline Py_ssize_t share_start(Py_ssize_t count, Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    """Where share `index` of `total` starts. Earlier shares take the remainder: 10 over 4 is 3, 3, 2, 2."""
    return count // total * index + min(index, count % total)


cdef inline object checked_integer(str name, value, low, high):
    """Return `value` as an int from `low` to `high`, or raise an error that names it."""
    if isinstance(value, bool) or not PyIndex_Check(value):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    try:
        value = PyNumber_Index(value)
    except TypeError:
        raise TypeError(f"{name} must be a single integer, not {value!r}") from None
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    return value
