"""GGUF's quantized types, and how the bytes of each become a layout's parts, with no weight changed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs
from acl_py._ukernels._block_layout import Layout, Parts
from acl_py.functions._linear._block_weights import SUPER_BLOCK

Bytes = NDArray[np.uint8]
Records = NDArray[np.void]

# The values that IQ4_NL's codes stand for, plus 128, as a table for bytes.translate.
_CODE_BOOK = bytes(128 + value for value in (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113))
# Twice the values that MXFP4's codes stand for, plus 12. Its scales are halved to match.
_FP4_BOOK = bytes(12 + sign * value for sign in (1, -1) for value in (0, 1, 2, 3, 4, 6, 8, 12))
_FP4_BIAS = 128
_FLOAT16_EXPONENTS = range(-24, 16)


def _bytes_of(field: Records) -> Bytes:
    return np.ascontiguousarray(field).reshape(-1).view(np.uint8)


def _split(field: Records, bits: int) -> Bytes:
    """For each item of `field` in turn: the lowest `bits` of each of its bytes, then their next `bits`, and so on."""
    packed, mask = _bytes_of(field).view(np.uint64), np.uint64(0x0101010101010101 * ((1 << bits) - 1))
    # NumPy moves an item of 16 bytes far faster than a row of 16 bytes.
    planes = [(packed >> np.uint64(shift) & mask).view(field.dtype) for shift in range(0, 8, bits)]
    return _bytes_of(np.stack(planes, axis=-1))


def _joined(blocks: Records, high: Bytes) -> Parts:
    return {"values": _split(blocks["low"], 4) + high * np.uint8(16)}


def _six_bit_factors(blocks: Records) -> Parts:
    """Of Q4_K and Q5_K. Two words hold the first four factors of each kind, and the top bits of the last four."""
    first, second, last = blocks["factors"].T
    low_6, low_4, top_2 = np.uint32(0x3F3F3F3F), np.uint32(0x0F0F0F0F), np.uint32(0x30303030)
    factors = {
        "scale_factor": [first & low_6, last & low_4 | first >> 2 & top_2],
        "offset_factor": [second & low_6, last >> 4 & low_4 | second >> 2 & top_2],
    }
    return {"offset": -blocks["offset"]} | {name: np.stack(factors[name], axis=-1).view(np.int8) for name in factors}


def _q4(blocks: Records) -> Parts:
    return {"values": _split(blocks["low"], 4)}


def _q5(blocks: Records) -> Parts:
    return _joined(blocks, np.unpackbits(_bytes_of(blocks["high"]), bitorder="little"))


def _q8_0(blocks: Records) -> Parts:
    return {"values": _bytes_of(blocks["signed"]) ^ np.uint8(128)}


def _q4_k(blocks: Records) -> Parts:
    return _q4(blocks) | _six_bit_factors(blocks)


def _q5_k(blocks: Records) -> Parts:
    return _joined(blocks, _split(blocks["high"], 1)) | _six_bit_factors(blocks)


def _q6_k(blocks: Records) -> Parts:
    return _joined(blocks, _split(blocks["high"], 2))


def _q2_k(blocks: Records) -> Parts:
    factors = _bytes_of(blocks["factors"])
    return {
        "values": _split(blocks["low"], 2),
        "offset": -blocks["offset"],
        "scale_factor": (factors & np.uint8(15)).view(np.int8),
        "offset_factor": (factors >> np.uint8(4)).view(np.int8),
    }


def _signed_factors(low: Bytes, high: Bytes) -> Parts:
    """Of Q3_K and IQ4_XS, from their low 4 and their high 2 bits."""
    return {"scale_factor": (low + high * np.uint8(16)).view(np.int8) - np.int8(32)}


def _q3_k(blocks: Records) -> Parts:
    values = _split(blocks["low"], 2) + _split(blocks["high"], 1) * np.uint8(4)
    high_factors = blocks["high_factors"][:, None, :] >> np.array([[0], [2], [4], [6]], np.uint8) & np.uint8(3)
    return {"values": values} | _signed_factors(_split(blocks["low_factors"], 4), high_factors.reshape(-1))


def _looked_up(blocks: Records, book: bytes) -> Parts:
    codes = _split(blocks["low"], 4).tobytes()
    return {"values": np.frombuffer(codes.translate(book.ljust(256)), np.uint8)}


def _iq4_nl(blocks: Records) -> Parts:
    return _looked_up(blocks, _CODE_BOOK)


def _in_turn(field: Records, bits: int) -> Bytes:
    """For each byte of `field` in turn: its lowest `bits`, then its next `bits`, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return (_bytes_of(field)[:, None] >> shifts & np.uint8((1 << bits) - 1)).reshape(-1)


def _iq4_xs(blocks: Records) -> Parts:
    return _iq4_nl(blocks) | _signed_factors(_in_turn(blocks["low_factors"], 4), _in_turn(blocks["high_factors"], 2))


def _mxfp4(blocks: Records) -> Parts:
    exponents = blocks["exponent"].astype(np.int32) - _FP4_BIAS
    return _looked_up(blocks, _FP4_BOOK) | {"scale": np.ldexp(np.float32(1), exponents)}


class BlockType(NamedTuple):
    """`decode` gives the parts that are not simply fields of the record."""

    record: list[Any]
    layout: Layout
    decode: Callable[[Records], Parts]

    def layout_for(self, rows: Bytes) -> Layout:
        """MXFP4's scales are powers of two, which take float32 only if one is beyond the range of float16."""
        if "exponent" not in dict(field[:2] for field in self.record):
            return self.layout
        extremes = _slabs.extremes(rows.reshape(-1).view(self.record)["exponent"])
        fits = all(exponent - _FP4_BIAS in _FLOAT16_EXPONENTS for exponent in extremes)
        return self.layout if fits else self.layout._replace(float_size=4)

    def parts_of(self, rows: Bytes) -> Parts:
        blocks = rows.reshape(-1).view(self.record)
        parts = {name: blocks[name] for name, *_ in self.record if name in ("scale", "offset", "scale_factor")}
        return {name: part.reshape(len(rows), -1) for name, part in (parts | self.decode(blocks)).items()}


_SCALE, _OFFSET, _FACTORS = ("scale", "f2"), ("offset", "f2"), ("factors", "u4", 3)
_LOW, _HIGH, _SUPER_LOW = ("low", "V16"), ("high", "V4"), ("low", "V32", 4)
_SUPER_HIGH = ("high", "V32")


def _plain(bits: int, zero_point: int) -> Layout:
    """The types that have no zero point have an offset."""
    return Layout(bits, 32, 32, 2, zero_point, has_offsets=not zero_point)


def _two_level(bits: int, zero_point: int, piece: int = 32) -> Layout:
    return _plain(bits, zero_point)._replace(piece=piece, group=SUPER_BLOCK, has_factors=True)


BLOCK_TYPES = {
    "Q4_0": BlockType([_SCALE, _LOW], _plain(4, 8), _q4),
    "Q4_1": BlockType([_SCALE, _OFFSET, _LOW], _plain(4, 0), _q4),
    "Q5_0": BlockType([_SCALE, _HIGH, _LOW], _plain(5, 16), _q5),
    "Q5_1": BlockType([_SCALE, _OFFSET, _HIGH, _LOW], _plain(5, 0), _q5),
    "Q8_0": BlockType([_SCALE, ("signed", "V32")], _plain(8, 128), _q8_0),
    "Q4_K": BlockType([_SCALE, _OFFSET, _FACTORS, _SUPER_LOW], _two_level(4, 0), _q4_k),
    "Q5_K": BlockType([_SCALE, _OFFSET, _FACTORS, _SUPER_HIGH, _SUPER_LOW], _two_level(5, 0), _q5_k),
    "Q6_K": BlockType(
        [("low", "V64", 2), (*_SUPER_HIGH, 2), ("scale_factor", "i1", 16), _SCALE], _two_level(6, 32, piece=16), _q6_k
    ),
    "IQ4_NL": BlockType([_SCALE, _LOW], _plain(8, 128), _iq4_nl),
    "Q2_K": BlockType([("factors", "V16"), ("low", "V32", 2), _SCALE, _OFFSET], _two_level(4, 0, piece=16), _q2_k),
    "Q3_K": BlockType(
        [_SUPER_HIGH, ("low", "V32", 2), ("low_factors", "V8"), ("high_factors", "u1", 4), _SCALE],
        _two_level(4, 4, piece=16),
        _q3_k,
    ),
    "IQ4_XS": BlockType(
        [_SCALE, ("high_factors", "V2"), ("low_factors", "V4"), (*_LOW, 8)], _two_level(8, 128), _iq4_xs
    ),
    "MXFP4": BlockType([("exponent", "u1"), _LOW], _plain(5, 12), _mxfp4),
}
