from Cython.Build import cythonize
from setuptools import setup

setup(ext_modules=cythonize("pairs/_join.pyx", build_dir="build"))
