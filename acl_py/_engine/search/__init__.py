"""Nearest-neighbour search without the GIL: products whose Sinks keep the best hits, of bytes or of floats."""
