"""A progress bar that shows only on a terminal."""

import sys

_WIDTH = 30


class ProgressBar:
    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._done = 0

    def advance(self, label: str) -> None:
        filled = _WIDTH * self._done // self._steps
        self._draw(f"[{'#' * filled:.<{_WIDTH}}] {self._done / self._steps:4.0%} {label}")
        self._done += 1

    def clear(self) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
