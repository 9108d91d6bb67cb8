"""Fewer additions for the same products."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np

from rankwalk.arrays import Array
from rankwalk.errors import UserError
from search.schemes.additions.circuit import Circuit, can_exchange
from search.schemes.additions.greedy import greedy_program
from search.schemes.additions.vectors import blank, shrink
from search.schemes.program import Program
from search.schemes.scheme import MODULI, Scheme, denominator, tidy, whole

WORK = 230_000
"""At effort 1, a map's rounds times the square of its additions."""
EXCHANGES, SLACK = 1000, 0.003
POOL_EVERY = 5


def simplify(scheme: Scheme, effort: float = 1.0, seed: int = 0) -> Scheme:
    """The same products, with programs that reuse sums. Never worse than those that it has."""
    if not 0 <= effort <= 1e6:
        raise UserError("effort must be between 0 and a million")
    rng, modulus = random.Random(seed), MODULI.get(scheme.ring, 0)
    programs = list(scheme.programs)
    # The outputs' map has the fewer vectors when it is transposed, and its program reverses.
    for mode, (factor, matrix) in enumerate(zip(scheme.factors, scheme.matrices, strict=True)):
        known = programs[mode].transpose() if mode == 2 else programs[mode]
        found = _program(factor, known, modulus == 2, effort, rng)
        found = found.transpose().compact() if mode == 2 else found
        if found.additions < programs[mode].additions and found.computes(matrix, modulus):
            programs[mode] = found
    return replace(scheme, shared=tuple(programs))


def _program(
    matrix: Array, known: Program, mod2: bool, effort: float, rng: random.Random
) -> Program:
    """Each round shrinks a new greedy program. Some then pool its vectors with the best's."""
    scales = [denominator(row) for row in matrix]
    if max(scales, default=1) > 1:
        rows = np.array(list(map(whole, matrix, scales, strict=True)))
        found = _program(rows, greedy_program(rows, rng), mod2, effort, rng)
        pairs = zip(found.outputs, scales, strict=True)
        outputs = [{i: tidy(Fraction(x, scale)) for i, x in form.items()} for form, scale in pairs]
        return replace(found, outputs=outputs)
    firsts = greedy_program(matrix, rng), greedy_program(matrix.T, rng).transpose(), known
    best = min(firsts, key=_additions)
    if not (effort and can_exchange(best)):
        return best
    numbers = np.random.default_rng(rng.getrandbits(64))

    def shrunk(*pool: Program) -> Program:
        circuit = Circuit(np.frombuffer(numbers.bytes(8 * matrix.shape[1]), np.uint64), mod2)
        s, outputs = circuit.vectors(pool, room=4)
        smallest = blank(len(s.members), mod2)
        shrink(s, smallest, numbers, EXCHANGES, SLACK)
        return min(circuit.program(smallest, outputs), *pool, key=_additions)

    best = shrunk(best)
    for n in range(round(effort * min(4 * best.additions, WORK / (1 + best.additions) ** 2))):
        fresh = greedy_program(matrix.T if n % 2 else matrix, rng, slack=0.1 * (n % 3))
        fresh = shrunk(fresh.transpose() if n % 2 else fresh)
        best = min(fresh, best, key=_additions) if n % POOL_EVERY else shrunk(fresh, best)
    return best


def _additions(program: Program) -> int:
    return program.additions
