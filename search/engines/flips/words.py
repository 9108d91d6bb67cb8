"""Schemes as words, which have one bit for each entry of a factor.

Mod 2 a scheme is an array [rank, 3]. Mod 3 it is [rank, 3, 2]: a factor's ones, then its twos.
A word is a uint64. In a wide scheme, which has a factor of over 64 entries, it is four of them.
"""

import math
from collections.abc import Iterable

import numpy as np

from rankwalk.arrays import Array
from search.schemes.blocks import Blocks, Shape

WORD_BITS, WIDE_BITS = 64, 256
LIMBS = WIDE_BITS // WORD_BITS
WIDE = np.dtype((np.void, WIDE_BITS // 8))
_BITS = np.uint64(1) << np.arange(WORD_BITS, dtype=np.uint64)


def pack(factors: Iterable[Array], modulus: int = 2) -> Array:
    """Each factor has one row, or one matrix, of integers for each product. Zero products go."""
    rows = [
        factor.reshape(len(factor), math.prod(factor.shape[1:])) % modulus for factor in factors
    ]
    wide = max(row.shape[1] for row in rows) > WORD_BITS
    bits = np.zeros((len(rows[0]), 3, modulus - 1, WIDE_BITS if wide else WORD_BITS), np.bool_)
    for mode, row in enumerate(rows):
        for x in range(1, modulus):
            bits[:, mode, x - 1, : row.shape[1]] = row == x
    packed = np.packbits(bits, axis=3, bitorder="little")
    words = packed[packed.any(axis=(2, 3)).all(axis=1)].view(WIDE if wide else "<u8")[..., 0]
    return np.ascontiguousarray(words if modulus == 3 else words[..., 0])


def modulus_of(words: Array) -> int:
    """2 or 3."""
    return words.ndim


def is_wide(words: Array) -> bool:
    """Whether each word has several limbs."""
    return bool(words.dtype == WIDE)


def limbs_of(words: Array) -> Array:
    """Each word as uint64s, along a new last axis."""
    return np.ascontiguousarray(words)[..., None].view("<u8")


def from_limbs(limbs: Array) -> Array:
    """The reverse of `limbs_of`, for a wide scheme."""
    return limbs.copy().view(WIDE)[..., 0]


def unpack(words: Array, sides: Shape) -> list[Array]:
    """The three factors, with a row of residues for each product."""
    bits = np.unpackbits(limbs_of(words).view(np.uint8), axis=-1, bitorder="little")
    if modulus_of(words) == 3:
        bits = bits[:, :, 0] + 2 * bits[:, :, 1]
    return [bits[:, mode, :side] for mode, side in enumerate(sides)]


def fingerprints(words: Array) -> Array:
    """A wide scheme's factors under a random linear map to 64 entries, or else the words as they
    are. Sums keep their fingerprints, and unequal factors almost surely have unequal ones."""
    if not is_wide(words):
        return words
    modulus = modulus_of(words)
    salts = np.random.default_rng(0).integers(modulus, size=(WIDE_BITS, WORD_BITS))
    factors = np.array(unpack(words, (WIDE_BITS,) * 3), np.float32) @ salts.astype(np.float32)
    return pack(np.asarray(factors, np.int16), modulus)


def matrix_sides(shape: Shape) -> Shape:
    """The number of entries of A, B and C."""
    n, m, p = shape
    return n * m, m * p, p * n


def unpack_blocks(words: Array, shape: Shape) -> Blocks:
    """The three factors as matrices."""
    factors = unpack(words, matrix_sides(shape))
    return tuple(f.reshape(len(words), side, -1) for f, side in zip(factors, shape, strict=True))


def cells(tensor: Array) -> Array:
    """One product for each entry that is odd."""
    return _BITS[np.argwhere(tensor % 2)]


def tensor_of(words: Array, sides: Shape) -> Array:
    """The sum of the products, as residues."""
    u, v, w = unpack(words, sides)
    pairs = (u[:, :, None] * v[:, None]).reshape(len(words), sides[0] * sides[1])
    return (pairs.T.astype(np.float32) @ w).astype(np.int64).reshape(sides) % modulus_of(words)
