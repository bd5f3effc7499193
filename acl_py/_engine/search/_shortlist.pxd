# The best hits so far of one query. All threads share it, so each gains from what the others have found, and the work
# and the memory that it takes do not grow with their number.
#
# Hits are only appended, which is several times quicker than a heap. When the list is full, its best k are selected,
# and the worst of those becomes the cut.
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t
from libc.string cimport memcpy

cimport acl_py.runtime._atomics as atomics
from acl_py._engine.search._hits cimport Hit, is_worse, select_hits
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._system cimport yield_cpu
from acl_py.runtime._threads cimport default_threads


cdef extern from * nogil:
    """
    #define acl_peek(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define acl_publish(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
    """
    # These are weaker than the runtime's atomics, and on x86 they cost no more than a plain load or store.
    int64_t peek "acl_peek"(const int64_t*) noexcept
    void publish "acl_publish"(int64_t*, int64_t) noexcept
    int32_t peek32 "acl_peek"(const int32_t*) noexcept
    void publish32 "acl_publish"(int32_t*, int32_t) noexcept


cdef enum:
    SPINS_BEFORE_YIELDING = 256
    ADDED_PER_HIT = 10  # A list takes in about k * (1 + log2(n / k)) of n random hits.

# A thread must hold the lock to change any of it, or to read anything but the cut.
cdef struct Shortlist:
    int64_t lock
    Hit cut            # What does not beat this is ruled out. It only ever rises.
    Hit* hits
    Py_ssize_t count
    Py_ssize_t limit   # At this count it is full.

# The float32 that a vector loop compares with, in place of a cut. Threads read these without the lock, and one that
# is out of date only lets more through.
cdef struct Bar:
    int32_t bits


cdef inline Py_ssize_t shortlist_room(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil:
    """In hits. The list never fills if it has room for all the vectors and one more."""
    return min(2 * k, vectors + 1)


cdef inline double sharing_nanoseconds(Py_ssize_t k, int threads) noexcept nogil:
    """What a thread loses on each query that it sees, since its additions fetch the list from the others' caches."""
    return ADDED_PER_HIT * machine().rates.keep_hit * k / (threads or default_threads())


cdef inline Shortlist empty_shortlist(Hit* hits, Py_ssize_t limit) noexcept nogil:
    """There is no cut until it is first full, which may be as soon as it has k hits."""
    return Shortlist(lock=0, cut=Hit(INT64_MIN, INT64_MAX), hits=hits, count=0, limit=limit)


cdef inline void lock(Shortlist* shortlist, int threads) noexcept nogil:
    cdef int spins = 0
    while threads > 1 and (peek(&shortlist.lock) or atomics.exchange(&shortlist.lock, True)):
        if spins < SPINS_BEFORE_YIELDING:
            spins += 1
            atomics.relax()
        else:
            yield_cpu()  # The holder may be waiting for this core.


cdef inline void unlock(Shortlist* shortlist) noexcept nogil:
    publish(&shortlist.lock, False)


cdef inline Hit read_cut(const Shortlist* shortlist) noexcept nogil:
    """It needs no lock. The index is published first and read last, so it may belong to a later cut than the key does.
    That cut has the same key or a better one, so the mixture still rules out nothing that it would let through."""
    cdef Hit cut
    cut.key = peek(&shortlist.cut.key)
    cut.index = peek(&shortlist.cut.index)
    return cut


cdef inline void raise_cut(Shortlist* shortlist, Hit cut) noexcept nogil:
    if is_worse(shortlist.cut, cut):
        publish(&shortlist.cut.index, cut.index)
        publish(&shortlist.cut.key, cut.key)


cdef inline void keep_best(Shortlist* shortlist, Py_ssize_t k) noexcept nogil:
    """It must have k hits or more."""
    select_hits(shortlist.hits, shortlist.count, k)
    shortlist.count = k
    raise_cut(shortlist, shortlist.hits[k - 1])


cdef inline bint add_hit(Shortlist* shortlist, Hit hit, Py_ssize_t k, Py_ssize_t room) noexcept nogil:
    """Returns whether the cut may have risen."""
    shortlist.hits[shortlist.count] = hit
    shortlist.count += is_worse(shortlist.cut, hit)
    if shortlist.count < shortlist.limit:
        return False
    keep_best(shortlist, k)
    shortlist.limit = room
    return True


cdef inline void set_bar(Bar* bar, float value) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    publish32(&bar.bits, bits)


cdef inline void copy_bars(const Bar* bars, Py_ssize_t count, float* to) noexcept nogil:
    cdef int32_t bits
    cdef Py_ssize_t i
    for i in range(count):
        bits = peek32(&bars[i].bits)
        memcpy(to + i, &bits, 4)
