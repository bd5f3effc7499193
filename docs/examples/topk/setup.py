from Cython.Build import cythonize
from setuptools import setup

setup(ext_modules=cythonize("topk/_search.pyx", build_dir="build"))
