# The best `k` hits so far, in a binary heap with the worst at its root.
from libc.stdint cimport int64_t


cdef struct Hit:
    int64_t key  # The larger, the better.
    int64_t index

cdef struct Heap:
    Hit* hits
    Py_ssize_t count


cdef inline bint is_worse(Hit one, Hit other) noexcept nogil:
    """A tie goes to the lower index. It has no branch, since none could be predicted."""
    return one.key < other.key + (one.index > other.index)


cdef inline void _replace_root(Hit* hits, Py_ssize_t count, Hit hit) noexcept nogil:
    cdef Py_ssize_t place = 0
    cdef Py_ssize_t child = 1
    while child < count:
        if child + 1 < count:
            child += is_worse(hits[child + 1], hits[child])
        if not is_worse(hits[child], hit):
            break
        hits[place] = hits[child]
        place = child
        child = 2 * place + 1
    hits[place] = hit


cdef inline bint heap_offer(Heap* heap, Py_ssize_t k, Hit hit) noexcept nogil:
    """Returns whether it entered."""
    cdef Py_ssize_t place = heap.count
    if place == k:
        if not is_worse(heap.hits[0], hit):
            return False
        _replace_root(heap.hits, k, hit)
        return True
    while place and is_worse(hit, heap.hits[(place - 1) // 2]):
        heap.hits[place] = heap.hits[(place - 1) // 2]
        place = (place - 1) // 2
    heap.hits[place] = hit
    heap.count += 1
    return True
