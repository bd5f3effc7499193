"""Lets threadpoolctl limit acl_py directly. It is compiled because threadpoolctl looks only for shared libraries."""

import os

from threadpoolctl import LibController, register

from acl_py.runtime._threads cimport MAX_THREADS, default_threads, this_threads_limit

from acl_py._version import __version__


class _Unlimited(int):
    """A count that lifts the limit when threadpoolctl gives it back at the end of a block."""


class _Controller(LibController):
    user_api, internal_api = "openmp", "acl_py"
    filename_prefixes = (os.path.basename(__file__).lower(),)

    def get_num_threads(self):
        return this_threads_limit()[0] or _Unlimited(default_threads())

    def set_num_threads(self, num_threads):
        this_threads_limit()[0] = 0 if isinstance(num_threads, _Unlimited) else max(1, min(num_threads, MAX_THREADS))

    def get_version(self):
        return __version__


register(_Controller)
