# This module has only Cython functions.
