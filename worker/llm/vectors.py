"""Embeddings as rows of unit length, and as bytes."""

import struct

import numpy
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[numpy.float32]  # A row for each piece of a text.
_WIDTH = struct.Struct("<I")


def unit(rows: ArrayLike) -> Vectors:
    """Raises ValueError unless the rows are numbers, equally long, and each has a direction."""
    matrix = numpy.asarray(rows, numpy.float64)
    lengths = numpy.linalg.norm(matrix, axis=-1, keepdims=True)
    if matrix.ndim != 2 or not (numpy.isfinite(lengths).all() and lengths.all()):
        raise ValueError("these are not embeddings")
    scaled: Vectors = (matrix / lengths).astype(numpy.float32)
    return scaled


def pack(vectors: Vectors) -> bytes:
    return _WIDTH.pack(vectors.shape[1]) + vectors.astype("<f4").tobytes()


def unpack(packed: bytes) -> Vectors:
    return numpy.frombuffer(packed, "<f4", offset=_WIDTH.size).reshape(-1, *_WIDTH.unpack_from(packed))
