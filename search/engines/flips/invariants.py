"""Tells schemes apart by what no change of basis or of order can alter.

Schemes with different digests are not equivalent. Those with the same may or may not be.
"""

import hashlib
import itertools

import numpy as np

from rankwalk.arrays import Array
from rankwalk.jit import kernel, uint64
from search.engines.flips.words import fingerprints, is_wide, modulus_of
from search.schemes.blocks import Shape


def digest(words: Array, shape: Shape, matrices: bool) -> int:
    """Of the ranks of each product's three matrices.

    Other tensors' factors are plain vectors, so there it is of how many products share each one.
    The same goes for any scheme that is mod 3 or wide.
    """
    if matrices and modulus_of(words) == 2 and not is_wide(words):
        table = np.empty(words.shape, np.int64)
        _matrix_ranks(np.ascontiguousarray(words), np.roll(shape, -1), table)
    else:
        unsigned = np.sort(fingerprints(words).reshape(len(words), 3, -1), axis=2)
        table = np.stack([_holders(unsigned[:, mode]) for mode in range(3)], axis=1)
    orders = map(list, itertools.permutations(range(3)))
    pattern = min(np.sort(table[:, order] @ [1 << 32, 1 << 16, 1]).tobytes() for order in orders)
    return int.from_bytes(hashlib.blake2b(pattern, digest_size=7).digest(), "little")


def _holders(rows: Array) -> Array:
    """How many rows are equal to each."""
    _, kind, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return np.asarray(counts[kind])


@kernel
def _matrix_ranks(words: Array, widths: Array, ranks: Array) -> None:
    basis = np.empty(64, np.uint64)
    for t in range(len(words)):
        for mode in range(3):
            word, spare, rank = words[t, mode], uint64(64 - widths[mode]), 0
            while word:
                row = word << spare >> spare
                word = word >> uint64(widths[mode] - 1) >> uint64(1)
                for i in range(rank):
                    row = min(row, row ^ basis[i])
                if row:
                    basis[rank] = row
                    rank += 1
            ranks[t, mode] = rank
