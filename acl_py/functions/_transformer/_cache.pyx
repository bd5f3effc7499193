"""The keys and values that attention keeps from one call to the next."""

cimport cython

cimport acl_py.runtime._atomics as atomics
from acl_py._engine.attention._pages cimport cache_bytes, cache_copy, cache_truncate
from acl_py.runtime._integers cimport checked_integer


# Many threads may fork one cache at once. Each counts as one user, and a thread that changes it as this many.
cdef enum:
    WRITER = 1 << 30

cdef str _IN_USE = "this cache is already in use: give each sequence and each thread a KVCache of its own"


@cython.final
cdef class KVCache:
    """KVCache()

    The keys and values of one attention layer, rounded to 8 bits and packed.

    Give it to `attention` as `cache`. Its first keys set its batch size, heads and head sizes. `len()` counts the
    tokens that it holds, and `copy.copy` forks it. It serves one call at a time.
    """

    def __init__(self):
        pass

    def __dealloc__(self):
        cache_truncate(&self.pages, 0)

    cdef int claim(self) except -1:
        """Pages are changed without the GIL, so nothing else may touch them until `release`."""
        if not atomics.replace(&self.users, 0, WRITER):
            raise RuntimeError(_IN_USE)
        return 0

    cdef void release(self) noexcept:
        atomics.fetch_add(&self.users, -WRITER)

    def __len__(self):
        return self.pages.length

    def __repr__(self):
        return f"<KVCache of {self.pages.length} tokens>"

    @property
    def nbytes(self):
        """The memory that it holds."""
        return cache_bytes(&self.pages)

    def truncate(self, n):
        """Keep only the first `n` tokens, of at least as many."""
        self.claim()
        try:
            cache_truncate(&self.pages, checked_integer("n", n, 0, self.pages.length))
        finally:
            self.release()

    def __copy__(self):
        cdef KVCache fork = KVCache()
        cdef bint is_copied
        try:
            if atomics.fetch_add(&self.users, 1) >= WRITER:
                raise RuntimeError(_IN_USE)
            with nogil:
                is_copied = cache_copy(&fork.pages, &self.pages)
        finally:
            atomics.fetch_add(&self.users, -1)
        if not is_copied:
            raise MemoryError("acl_py could not allocate a copy of the cache")
        return fork

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __reduce__(self):
        raise TypeError("a KVCache cannot be pickled, because it is packed for this CPU")
