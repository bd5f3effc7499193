# How code that cannot raise reports what happened.

cdef enum Status:
    OK = 0
    INVALID_ARGUMENT = 1
    NO_MEMORY = 2
    OVERFLOW = 3
    ABORTED = 4
    OUT_OF_TURN = 5
    TIMED_OUT = 6
    NOT_FINITE = 7
    INTERRUPTED = 8  # a Python exception is pending on the calling thread
    FORKED = 9


cdef extern from *:
    """
    #define acl_raise_pending() (-1)
    """
    int raise_pending "acl_raise_pending"() except -1


cdef inline int raise_for(Status status) except -1:
    """Raise for the statuses that any product may end with."""
    if status == OK:
        return 0
    if status == INTERRUPTED:
        raise_pending()
    if status == NO_MEMORY:
        raise MemoryError("acl_py could not allocate its working memory")
    if status == OVERFLOW:
        raise OverflowError(
            "a value of the product does not fit the result type; sums beyond int32 need dtype=np.int64"
        )
    if status == FORKED:
        raise RuntimeError("this process was forked in the middle of the call, and has lost the call's other threads")
    raise RuntimeError(f"acl_py stopped with status {<int>status}")
