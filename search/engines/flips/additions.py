"""Fewer additions at a fixed rank: annealing over the products and their programs together.

Each mode's program is a set of vectors that holds the factors. A flip swaps two of the needed
vectors for others, and a change of basis changes which vectors are the inputs. So a move leaves
the programs nearly whole, and a few exchanges mend them. The cost is the true count of additions.
"""

import math
import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rankwalk.arrays import Array
from rankwalk.jit import int64, kernel
from search.schemes.additions.circuit import Circuit, can_exchange, fingerprints
from search.schemes.additions.greedy import greedy_program
from search.schemes.additions.vectors import (
    Vectors,
    blank,
    exchange,
    find,
    include,
    plus,
    restore,
    spare,
    store,
    unsigned,
)
from search.schemes.blocks import from_blocks, to_blocks
from search.schemes.scheme import Scheme, denominator

ROOM = 32
"""Vectors that a set may gain, beyond one for each input and each product."""
MAX_ENTRY = 1 << 10
SHEAR_SHARE = 0.15
FLIP_MENDING, SHEAR_MENDING = 2, 40
"""The fewest exchanges after a move. One that is nearly taken gets up to eight times as many."""
SLACK = 0.02


class _Products(NamedTuple):
    """R products whose factors have up to W entries. Those of matrices are laid out as blocks."""

    factors: Array
    """[3, R, W] int16."""
    prints: Array
    """[3, R] uint64."""
    salts: Array
    """[3, W] uint64: the fingerprints of the inputs."""


class _State(NamedTuple):
    products: _Products
    sets: tuple[Vectors, ...]


def can_anneal(scheme: Scheme) -> bool:
    """Whether its coefficients are small whole numbers, with no common divisor in any factor."""
    small = all(denominator(f) == 1 and np.abs(f).max() <= MAX_ENTRY for f in scheme.factors)
    coprime = small and all((np.gcd.reduce(f, axis=1) == 1).all() for f in scheme.factors)
    return coprime and all(map(can_exchange, scheme.programs))


class Annealer:
    """One scheme as it changes, and the best that it has been. No coefficient outgrows the
    largest that it began with."""

    def __init__(self, scheme: Scheme, rng: Generator) -> None:
        self._scheme, self._rng, self._mod2 = scheme, rng, scheme.ring == "z2"
        self._shape = np.array(scheme.target.matmul or (0, 0, 0))
        sides, factors = scheme.target.sides, self._turned(scheme.factors)
        self._largest = int(max(np.abs(factor).max() for factor in factors))
        salts = rng.integers(2**64, size=(3, max(sides)), dtype=np.uint64)
        padded = np.zeros((3, scheme.rank, max(sides)), np.int16)
        for mode, factor in enumerate(factors):
            padded[mode, :, : sides[mode]] = factor
        prints = fingerprints(padded, salts[:, None], self._mod2)
        self._circuits = [Circuit(salts, self._mod2) for salts in self._inputs(salts)]
        sets = tuple(self._vectors(mode) for mode in range(3))
        self._now = _State(_Products(padded, prints, salts), sets)
        self._before, self._best = self._copy(), self._copy()
        _store(self._now, self._before)
        _store(self._now, self._best)

    @property
    def additions(self) -> int:
        """Of the best scheme so far."""
        a, b, c = self._scheme.target.sides
        vectors = sum(int(s.counts[0]) for s in self._best.sets)
        return vectors - a - b - c + self._scheme.rank - c  # the last two for transposing

    def run(self, heat: float, moves: int) -> int:
        """Try this many moves, and take a rise by d with chance exp(-d / heat). Returns the work,
        as exchanges times vectors."""
        states = self._now, self._before, self._best
        return int(anneal(*states, self._shape, self._largest, self._rng, heat, moves))

    def best(self) -> Scheme:
        """With its programs."""
        products, sides = self._best.products, self._scheme.target.sides
        own = [
            f[:, :side].astype(np.int64) for f, side in zip(products.factors, sides, strict=True)
        ]
        factors, programs = self._turned(own, back=True), []
        for mode, salts in enumerate(self._inputs(products.salts)):
            circuit = self._circuits[mode]
            circuit.salts = salts
            programs.append(circuit.program(self._best.sets[mode], circuit.forms(factors[mode])))
        shared = programs[0], programs[1], programs[2].transpose().compact()
        return replace(self._scheme, u=factors[0], v=factors[1], w=factors[2], shared=shared)

    def _turned(self, factors: tuple[Array, ...] | list[Array], back: bool = False) -> list[Array]:
        """Between a scheme's layout and that of blocks, in which C is transposed."""
        if not (shape := self._scheme.target.matmul):
            return list(factors)
        if back:
            rows = zip(factors, shape, strict=True)
            return from_blocks(tuple(f.reshape(len(f), side, -1) for f, side in rows))
        return [block.reshape(len(block), -1) for block in to_blocks(factors, shape)]

    def _inputs(self, salts: Array) -> list[Array]:
        """In the scheme's layout."""
        rows = zip(salts, self._scheme.target.sides, strict=True)
        return [row[0].copy() for row in self._turned([s[None, :n] for s, n in rows], back=True)]

    def _vectors(self, mode: int) -> Vectors:
        circuit, factor = self._circuits[mode], self._scheme.factors[mode]
        program = (
            self._scheme.programs[mode].transpose() if mode == 2 else self._scheme.programs[mode]
        )
        if not self._scheme.shared:
            program = greedy_program(factor, random.Random(self._rng.bytes(8)))
        s, _ = circuit.vectors([program], ROOM + sum(factor.shape))
        return s

    def _copy(self) -> _State:
        products = _Products(*(array.copy() for array in self._now.products))
        sets = (blank(len(s.members), self._mod2) for s in self._now.sets)
        return _State(products, tuple(sets))


@kernel
def anneal(
    now: _State,
    before: _State,
    best: _State,
    shape: Array,
    largest: int,
    rng: Generator,
    heat: float,
    moves: int,
) -> int:
    """As `Annealer.run`. Between moves, `before` is the same as `now`."""
    work = 0
    for _ in range(moves):
        allowed = _size(now) - heat * math.log(1 - rng.random())
        if shape[0] and rng.random() < SHEAR_SHARE:
            same, mending = _shear(now, shape, largest, rng), SHEAR_MENDING
        else:
            same, mending = _flip(now, largest, rng), FLIP_MENDING
        if same < 0:  # no move was made, so the programs alone change
            same, mending, allowed = _below(rng, 3), FLIP_MENDING, allowed + 1
        for n in range(8 * mending):
            s = now.sets[(same + 1 + n % 2) % 3]
            exchange(s, rng, 0.0 if n else SLACK, False)
            work += s.counts[0]
            if n >= mending and _size(now) > allowed + math.log2(8 * mending / (n + 1)) - 1:
                break  # too far to catch up
            if n >= mending and _size(now) <= allowed:
                break
        if _size(now) <= allowed:
            for into in (before, best):
                _store(now, into)
                if _size(now) > _size(best):
                    break
        else:
            for mode in range(3):
                if mode != same:
                    restore(now.sets[mode], before.sets[mode])
            _copy_products(before.products, now.products)
    return work


@kernel
def _flip(state: _State, largest: int, rng: Generator) -> int:
    """a⊗b⊗c + a⊗b'⊗c' = a⊗(b + b')⊗c + a⊗b'⊗(c' - c). Returns the mode of a, or -1."""
    (factors, prints, _), mod2 = state.products, state.sets[0].mod2
    rank, i, j, same = prints.shape[1], 0, -1, 0
    for _ in range(8):
        i, same, start = _below(rng, rank), _below(rng, 3), _below(rng, rank)
        for k in range(start, start + rank):
            other = k - rank * (k >= rank)
            if (
                unsigned(mod2, prints[same, other]) == unsigned(mod2, prints[same, i])
                and other != i
            ):
                j = other
        if j >= 0:
            break
    if j < 0:
        return -1
    first, sign = (same + 1 + _below(rng, 2)) % 3, 2 * _below(rng, 2) - 1
    opposite = -sign if prints[same, i] == prints[same, j] else sign
    changes = ((first, i, j, sign), (3 - same - first, j, i, opposite))
    for mode, row, other, times in changes:
        most = 0
        for k in range(factors.shape[2]):
            most = max(most, abs(_sum(mod2, factors[mode, row, k], factors[mode, other, k], times)))
        if not 0 < most <= largest or _is_full(state.sets[mode], 1):
            return -1
    for mode, row, other, times in changes:
        s = state.sets[mode]
        for k in range(factors.shape[2]):
            factors[mode, row, k] = _sum(
                mod2, factors[mode, row, k], factors[mode, other, k], times
            )
        old = prints[mode, row]
        prints[mode, row] = plus(mod2, old, prints[mode, other], times)
        s.members[include(s, prints[mode, row])]["needs"] += 1
        s.members[find(s, unsigned(mod2, old))]["needs"] -= 1
        _try_without(s, old)
    return same


@kernel
def _shear(state: _State, shape: Array, largest: int, rng: Generator) -> int:
    """Add one index of a side to another. Returns the mode without that side, or -1."""
    (factors, _, salts), mod2, side = state.products, state.sets[0].mod2, _below(rng, 3)
    length, width, last = shape[side], shape[(side + 1) % 3], (side + 2) % 3
    if length < 2 or _is_full(state.sets[side], width) or _is_full(state.sets[last], shape[last]):
        return -1
    into, sign = _below(rng, length), 2 * _below(rng, 2) - 1
    source = (into + 1 + _below(rng, length - 1)) % length
    changes = (
        (side, into * width, source * width, 1, width, sign),  # rows
        (last, source, into, length, shape[last], -sign),  # columns
    )
    for mode, to, other, stride, count, times in changes:
        for r in range(factors.shape[1]):
            for k in range(0, count * stride, stride):
                entry = _sum(mod2, factors[mode, r, to + k], factors[mode, r, other + k], times)
                if abs(entry) > largest:
                    return -1
    for mode, to, other, stride, count, times in changes:
        s = state.sets[mode]
        for k in range(0, count * stride, stride):
            for r in range(factors.shape[1]):
                entry = _sum(mod2, factors[mode, r, to + k], factors[mode, r, other + k], times)
                factors[mode, r, to + k] = entry
            old = salts[mode, other + k]
            salts[mode, other + k] = plus(mod2, old, salts[mode, to + k], -times)
            s.members[include(s, salts[mode, other + k])]["input"] = 1
            s.members[find(s, unsigned(mod2, old))]["input"] = 0
        for k in range(0, count * stride, stride):
            _try_without(s, plus(mod2, salts[mode, other + k], salts[mode, to + k], times))
    return (side + 1) % 3


@kernel
def _try_without(s: Vectors, x: int) -> None:
    place = find(s, unsigned(s.mod2, x))
    if place >= 0 and s.members[place]["needs"] + s.members[place]["input"] == 0:
        spare(s, place)


@kernel
def _is_full(s: Vectors, more: int) -> bool:
    return bool(s.counts[0] + more > len(s.members))


@kernel
def _sum(mod2: bool, x: int, y: int, sign: int) -> int:
    return x ^ y if mod2 else x + sign * y


@kernel
def _below(rng: Generator, count: int) -> int:
    return int(rng.random() * count)


@kernel
def _size(state: _State) -> int:
    return int64(state.sets[0].counts[0] + state.sets[1].counts[0] + state.sets[2].counts[0])


@kernel
def _store(state: _State, into: _State) -> None:
    _copy_products(state.products, into.products)
    for mode in range(3):
        store(state.sets[mode], into.sets[mode])


@kernel
def _copy_products(products: _Products, into: _Products) -> None:
    source, copy = products.factors.reshape(-1), into.factors.reshape(-1)
    for k in range(len(source)):
        copy[k] = source[k]
    for mode in range(3):
        for r in range(products.prints.shape[1]):
            into.prints[mode, r] = products.prints[mode, r]
        for k in range(products.salts.shape[1]):
            into.salts[mode, k] = products.salts[mode, k]
