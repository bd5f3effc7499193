# How long a call must be expected to take before it does more than its work.

cdef enum:
    RELEASES_GIL_MICROSECONDS = 2  # For less it is not worth it, since taking the GIL back can cost milliseconds.
    POLLS_MICROSECONDS = 200       # A shorter call ends before anyone could wait for Ctrl-C.
