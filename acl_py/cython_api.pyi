"""Only Cython can use this module: see cython_api.pxd."""
