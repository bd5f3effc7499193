# Items that threads share out without a lock. Each thread has a queue of consecutive items, and takes from its front.
# When that is empty, the thread takes from the backs of the others' queues.
#
# So a thread gets the same items from call to call, and their data is still in its cache, unless some thread is slow.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

cimport acl_py.runtime._atomics as atomics
from acl_py.runtime._atomics cimport Counter
from acl_py.runtime._integers cimport ceil_div, share_start


cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t) noexcept nogil


cdef enum:
    MOST_QUEUED = 1 << 30  # items in all the queues together
    NO_ITEM = -1

cdef struct Queues:
    # One for each queue. Its low half counts the takings from the front, and its high half those from the back.
    Counter* takings
    # A bit for each queue, set once it is empty. A thread that looks for work reads these, and not every queue.
    int64_t* emptied
    Py_ssize_t items
    int threads

# One thread's way through the queues. Nothing is ever added to them, so it goes round only once.
cdef struct Taker:
    int thread
    int distance  # from its own queue to the one that it is taking from


cdef inline Py_ssize_t _emptied_size(int threads) noexcept nogil:
    return ceil_div(threads, 8 * sizeof(Counter)) * sizeof(Counter)


cdef inline Py_ssize_t queues_size(int threads) noexcept nogil:
    return _emptied_size(threads) + threads * sizeof(Counter)


cdef inline Queues queues_at(char* memory, Py_ssize_t items, int threads) noexcept nogil:
    return Queues(<Counter*>(memory + _emptied_size(threads)), <int64_t*>memory, items, threads)


cdef inline void queues_fill(const Queues* queues) noexcept nogil:
    """No other thread may be using them."""
    cdef int thread
    memset(queues.emptied, 0, ceil_div(queues.threads, 64) * sizeof(int64_t))
    for thread in range(queues.threads):
        queues.takings[thread].value = 0


cdef inline Py_ssize_t _take_from(const Queues* queues, int owner, bint is_own) noexcept nogil:
    cdef Py_ssize_t first = share_start(queues.items, owner, queues.threads)
    cdef Py_ssize_t end = share_start(queues.items, owner + 1, queues.threads)
    cdef int64_t one_from_back = <int64_t>1 << 32
    cdef int64_t takings = atomics.fetch_add(&queues.takings[owner].value, 1 if is_own else one_from_back)
    cdef Py_ssize_t front = first + takings % one_from_back
    cdef Py_ssize_t back = end - 1 - takings // one_from_back
    if front > back:
        return NO_ITEM
    if front == back:
        atomics.fetch_add(queues.emptied + owner // 64, <int64_t>(<uint64_t>1 << owner % 64))
    return front if is_own else back


cdef inline int _emptied_from(const Queues* queues, int owner) noexcept nogil:
    """How many queues in a row, from this one on, one look shows to be empty."""
    cdef uint64_t others = ~(<uint64_t>atomics.load(queues.emptied + owner // 64) >> owner % 64)
    return lowest_bit(others) if others else 64


cdef inline Py_ssize_t queues_take(const Queues* queues, Taker* taker) noexcept nogil:
    """Return an item that no other thread gets, or NO_ITEM once all are taken."""
    cdef Py_ssize_t item
    cdef int owner, emptied
    while taker.distance < queues.threads:
        owner = (taker.thread + taker.distance) % queues.threads
        emptied = _emptied_from(queues, owner) if taker.distance else 0
        if not emptied:
            item = _take_from(queues, owner, taker.distance == 0)
            if item != NO_ITEM:
                return item
        taker.distance += max(emptied, 1)
    return NO_ITEM
