"""How a public function joins the layout test, or says why it need not. Names are dotted, as users write them."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    run: Callable
    names: tuple[str, ...]
    not_arrays: set[str]
    routes: set[str]
    trials: int
    needs: tuple[str, ...]


CASES = {}
EXCUSED = set()


def joins(*names, not_arrays="", routes=(), trials=60, needs=()):
    """Make the decorated function, which takes a `Trial`, the case of these functions, classes and methods.

    `not_arrays` names their other arguments, `routes` the routes and passes that the trials must reach between them,
    and `needs` the optional modules. Choose `trials` so that they take well under a second.
    """

    def register(run):
        assert run.__name__ not in CASES, f"two cases are named {run.__name__}"
        CASES[run.__name__] = Case(run, names, {"self", "threads", *not_arrays.split()}, set(routes), trials, needs)
        return run

    return register


def takes_no_arrays(*names):
    """The name of a class stands for its constructor alone, and one that ends in ".*" for all that lies below it."""
    EXCUSED.update(names)


def tested_elsewhere(*names, where):
    """For functions whose arrays cannot be laid out here. `where` is the test that lays them out."""
    assert where.exists(), where
    EXCUSED.update(names)
