import itertools
import pickle

import pytest

from acl_py.runtime import Window


def points(window):
    return list(itertools.product(*(range(*span) for span in window)))


def test_ways_to_give_a_dimension():
    window = Window(5, (2, 6), (1, 10, 4), range(0, 7, 7))
    assert list(window) == [(0, 5, 1), (2, 6, 1), (1, 10, 4), (0, 7, 7)]
    assert (len(window), window[-2], window.shape) == (4, (1, 10, 4), (5, 4, 3, 1))
    assert (window.num_iterations(), window.num_iterations(2)) == (60, 3)
    assert {window} == {Window(list(window)), pickle.loads(pickle.dumps(window)), eval(repr(window))}
    assert window != Window(5)


def test_ten_over_four():
    assert [Window(10).split(0, index, 4).shape for index in range(4)] == [(3,), (3,), (2,), (2,)]


def test_parts_cover_the_window_once_and_evenly():
    for end, step, total in itertools.product(range(3, 20), range(1, 5), range(1, 9)):
        window = Window((3, end, step), 2)
        parts = [window.split(0, index, total) for index in range(total)]
        assert [point for part in parts for point in points(part)] == points(window)
        assert parts[0].shape[0] - parts[-1].shape[0] in (0, 1)


def test_the_largest_window_splits():
    assert Window((1, 2**60, 2**59)).split(0, 1, 2) == Window((2**59 + 1, 2**60, 2**59))


def test_collapse():
    assert Window(2, 3, 4).collapse() == Window(24)
    assert Window((1, 9, 2), 3, 4, 5).collapse(1, 3) == Window((1, 9, 2), 12, 5)


def test_slices():
    slices = Window(4, (0, 3, 2), (5, 7)).slices()
    assert list(slices) == [Window(4, rows, batch) for batch in [(5, 6), (6, 7)] for rows in [(0, 2, 2), (2, 3, 2)]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Window(), ValueError, "dimensions"),
        (lambda: Window(*[1] * 7), ValueError, "dimensions"),
        (lambda: Window((-1, 3)), ValueError, "start of dimension 0"),
        (lambda: Window(1, (4, 3)), ValueError, "end of dimension 1"),
        (lambda: Window((0, 3, 0)), ValueError, "step"),
        (lambda: Window((0, 3, 1, 1)), ValueError, "dimension 0"),
        (lambda: Window(2**64), ValueError, "end"),
        (lambda: Window(2.0), TypeError, "end"),
        (lambda: Window(4).split(1, 0, 2), ValueError, "dimension"),
        (lambda: Window(4).split(0, 2, 2), ValueError, "index"),
        (lambda: Window(4).split(0, 0, 0), ValueError, "total"),
        (lambda: Window((1, 4), 2).collapse(), ValueError, "collapse"),
        (lambda: Window(4).slices(2), ValueError, "ndim"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_slices_are_made_one_at_a_time():
    slices = Window(4, 10**18, (3, 10**18, 7)).slices()
    assert [next(slices), next(slices)] == [Window(4, (0, 1), (3, 10, 7)), Window(4, (1, 2), (3, 10, 7))]
