"""Runs a script in a process of its own, with an unconfigured OpenMP."""

import os
from textwrap import dedent

from support import run_python

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np, oracle

rng = np.random.default_rng(6)
a, b = oracle.full_range(rng, (200, 300), np.uint8), oracle.full_range(rng, (300, 250), np.int8)
expected = a.astype(np.int64) @ b

def check(threads=None):
    import acl_py
    oracle.assert_same(acl_py.matmul(a, b, threads=threads), expected)

def on_each_thread(threads, function):
    from acl_py.runtime import Scheduler, Window
    class Census:
        window, seen = Window(64), []
        def run(self, window, thread_id):
            self.seen.append(function())
    Scheduler(threads).schedule(Census())
    return Census.seen

def team_size(threads=None):
    return len(set(on_each_thread(threads, threading.get_ident)))

def in_thread(function, *arguments):
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()

def in_child(function):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            function()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
"""


def run_host(code, **environment):
    settings = [name for name in os.environ if name.startswith(("OMP_", "GOMP_", "KMP_")) and name not in environment]
    forget = f"import os\nfor name in {settings}: del os.environ[name]\n"
    forget += f"import sys; sys.path.append({os.path.dirname(__file__)!r})\n"
    return run_python(forget + PRELUDE + dedent(code), **environment).stdout.strip()
