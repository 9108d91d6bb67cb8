"""The walk: flips, reductions and plus transitions, each in constant time.

A factor is one 64-bit word, and sits in a slot: product t has the slots 4t, 4t + 1 and 4t + 2.
Slots whose words hash alike form a ring, and all but one slot of each ring are listed. So a flip
is a listed slot and its neighbour, and a changed word moves from one ring to another.

Under a symmetry the products stand for their orbits. A slot then also holds its word's mirror
image, and if the three modes can be cycled, they share their rings.

Mod 3 a factor is two words: the places of its ones, and of its twos. Exchanging them negates it,
so they stand where the word and its image do, and factors that differ in sign share a ring. Each
function takes `mod3` as a constant, so the compiler makes a walk for each modulus from one text.

With `wide`, another such constant, a slot's word is the fingerprint of a longer factor. The factor
itself is kept beside it, and follows every move.
"""

from typing import Any, NamedTuple

import numpy as np

from rankwalk.arrays import Array
from rankwalk.jit import int64, kernel, uint32, uint64
from search.engines.flips.words import LIMBS

MAX_RANK = 16_000
EMPTY = 0xFFFF
_SLOT = np.dtype(
    [
        ("word", np.uint64, 2),
        ("bucket", np.uint32),
        ("ring", np.uint16, 2),
        ("siblings", np.uint16, 2),
        ("place", np.uint16),
        ("mode", np.uint16),
    ]
)
_MIX = uint64(0x9E3779B97F4A7C15)
_MULTIPLIER = uint64(6364136223846793005)
_INCREMENT = uint64(1442695040888963407)


class Board(NamedTuple):
    """Working memory for walks. It is empty between them."""

    slots: Array
    heads: Array
    """The unlisted slot of each bucket's ring, or EMPTY."""
    listed: Array
    shift: int
    limbs: Array
    """[slots, 2, LIMBS]: the wide factors."""


class Pace(NamedTuple):
    """When one call of the kernel ends, and how often it leaves a plateau."""

    steps: int
    """The walk ends after this many steps,"""
    patience: int
    """or this many since it last lowered its best rank,"""
    goal: int
    """or at this rank."""
    plus_every: int
    """Steps between plus transitions."""
    margin: int
    """How far above its best rank those may take it."""
    retreat: int
    """Intervals at that height after which it returns to its best."""
    heaviest: int = 64
    """A flip may not take a factor's number of nonzeros past this, or further past it."""
    ternary: bool = False
    """Mod 3, whether to make only moves that also hold over Z, with 2 read as -1."""


def make_board(rank: int, cyclic: bool) -> Board:
    """For up to `rank` products, with so many buckets that unequal words seldom share one."""
    slots = np.zeros(4 * rank, _SLOT)
    index = np.arange(len(slots))
    for turn in range(2):
        slots["siblings"][:, turn] = index - index % 4 + (index % 4 + 1 + turn) % 3
    slots["mode"] = 0 if cyclic else index % 4
    bits = min(22, (16 * rank * rank).bit_length())
    heads = np.full((1 << bits) + 4, EMPTY, np.uint16)
    listed, limbs = np.zeros(len(slots), np.uint16), np.zeros((len(slots), 2, LIMBS), np.uint64)
    return Board(slots, heads, listed, uint64(64 - bits), limbs)


@kernel
def walk(board: Board, best: Array, rank: int, pace: Pace, seed: int) -> tuple[int, int, int, int]:
    """Walk from the first `rank` products of `best` [room, 3, 2], and leave the lowest there.

    Returns that rank, the steps, the flips among them, and the steps since it was first reached.
    """
    return _walk(board, best, rank, pace, seed, False, False)


@kernel
def walk_mod3(
    board: Board, best: Array, rank: int, pace: Pace, seed: int
) -> tuple[int, int, int, int]:
    """As `walk`."""
    return _walk(board, best, rank, pace, seed, True, False)


@kernel
def walk_wide(
    board: Board, best: Array, rank: int, pace: Pace, seed: int
) -> tuple[int, int, int, int]:
    """As `walk`, where the last axis of `best` goes on with each factor's two rows of limbs."""
    return _walk(board, best, rank, pace, seed, False, True)


@kernel
def walk_wide_mod3(
    board: Board, best: Array, rank: int, pace: Pace, seed: int
) -> tuple[int, int, int, int]:
    """As `walk_wide`."""
    return _walk(board, best, rank, pace, seed, True, True)


@kernel
def _walk(
    board: Board, best: Array, rank: int, pace: Pace, seed: int, mod3: bool, wide: bool
) -> tuple[int, int, int, int]:
    state, lowest = uint64(seed), rank
    count = _load(board, best, rank, mod3, wide)
    steps = flips = improved = waited = 0
    while steps < pace.steps and steps - improved < pace.patience and lowest > pace.goal:
        state, count, taken, missed, zeroed = _flip_on(board, state, count, pace, mod3, wide)
        steps, flips = steps + taken + 1, flips + taken - missed
        if zeroed:
            rank, count = _drop_zeros(board, rank, count, mod3, wide)
            waited = 0
            if rank < lowest:
                lowest, improved = rank, steps
            if rank == lowest:
                _store(board, best, rank, wide)
            continue
        if rank == lowest:
            _store(board, best, rank, wide)
        if 2 <= rank < min(lowest + pace.margin, len(best)):
            state = state * _MULTIPLIER + _INCREMENT
            rank, count = _plus(board, rank, count, state, pace.ternary, mod3, wide)
        elif (waited := waited + 1) >= pace.retreat or count == 0:
            _clear(board, rank)
            rank, count, waited = lowest, _load(board, best, lowest, mod3, wide), 0
            steps += rank
    _clear(board, rank)
    return lowest, steps, flips, steps - improved


@kernel
def _flip_on(
    board: Board, state: int, count: int, pace: Pace, mod3: bool, wide: bool
) -> tuple[int, int, int, int, bool]:
    """Flip until a factor is zero, no flip is left or the steps are used up.

    a⊗b⊗c + a⊗b'⊗c' becomes a⊗(b + b')⊗c + a⊗b'⊗(c' - c). Mod 3, b' and c may both be negated.
    """
    slots, steps, missed = board.slots, pace.plus_every, 0
    for step in range(steps):
        if count == 0:
            return state, count, step, missed, False
        state = state * _MULTIPLIER + _INCREMENT
        one = board.listed[_below(state, count)]
        other = slots[one].ring[_bit(state, 31)]
        swap = (one ^ other) * _bit(state, 30)
        p, q = slots[uint32(one ^ swap)], slots[uint32(other ^ swap)]
        side = uint64(p.word[0] != q.word[0])
        if mod3:
            b_side = _bit(state, 29)
            c_side = b_side ^ side ^ uint64(1)
        else:
            side = b_side = c_side = side | (uint64(p.word[0] == q.word[1]) & _bit(state, 29))
        if not _equal(p, q, side, mod3) or (one ^ other) < 4:
            missed += 1
            continue
        b, c, b2, c2 = p.siblings[0], p.siblings[1], q.siblings[0], q.siblings[1]
        if (
            mod3
            and pace.ternary
            and _wraps(board, b, b2, b_side, wide) | _wraps(board, c2, c, c_side, wide)
        ):
            missed += 1
            continue
        if pace.heaviest < 64 and (
            _too_heavy(board, b, b2, b_side, pace.heaviest, mod3, wide)
            | _too_heavy(board, c2, c, c_side, pace.heaviest, mod3, wide)
        ):
            missed += 1
            continue
        count = _add(board, count, b, b2, b_side, mod3, wide)
        count = _add(board, count, c2, c, c_side, mod3, wide)
        if _is_zero(slots[b], mod3) or _is_zero(slots[c2], mod3):
            return state, count, step + 1, missed, True
    return state, count, steps, missed, False


@kernel
def _equal(slot: Any, other: Any, side: int, mod3: bool) -> bool:
    """Whether one slot's factor is the other's, or with `side` its image or its negative."""
    differ = slot.word[0] ^ other.word[side]
    if mod3:
        differ |= slot.word[1] ^ other.word[side ^ uint64(1)]
    return not differ


@kernel
def _is_zero(slot: Any, mod3: bool) -> bool:
    return not _support(slot.word[0], slot.word[1], mod3)


@kernel
def _support(word: int, image: int, mod3: bool) -> int:
    return word | image if mod3 else word


@kernel
def _limb(board: Board, index: int, side: int, k: int, wide: bool) -> tuple[int, int]:
    """A slot's two words, or limb k of its wide factor's. With `side` they change places."""
    first, second = uint64(side), uint64(side) ^ uint64(1)
    if wide:
        return board.limbs[index, first, k], board.limbs[index, second, k]
    return board.slots[index].word[first], board.slots[index].word[second]


@kernel
def _sum(one: tuple[int, int], other: tuple[int, int], mod3: bool) -> tuple[int, int]:
    (word, image), (more, its_image) = one, other
    if mod3:
        differ = (word | its_image) ^ (image | more)
        return (image | its_image) ^ differ, (word | more) ^ differ
    return word ^ more, image ^ its_image


@kernel
def _wraps(board: Board, index: int, added: int, side: int, wide: bool) -> bool:
    """Whether `_add` mod 3 would add 1 to 1, or -1 to -1."""
    met = uint64(0)
    for k in range(LIMBS if wide else 1):
        one, other = _limb(board, index, 0, k, wide), _limb(board, added, side, k, wide)
        met |= one[0] & other[0] | one[1] & other[1]
    return bool(met)


@kernel
def _too_heavy(
    board: Board, index: int, added: int, side: int, heaviest: int, mod3: bool, wide: bool
) -> bool:
    before = after = 0
    for k in range(LIMBS if wide else 1):
        one = _limb(board, index, 0, k, wide)
        total = _sum(one, _limb(board, added, side, k, wide), mod3)
        before += ones(_support(one[0], one[1], mod3))
        after += ones(_support(total[0], total[1], mod3))
    return after > max(heaviest, before)


@kernel
def ones(word: int) -> int:
    """LLVM turns this loop into the processor's own instruction."""
    count = 0
    while word:
        word &= word - uint64(1)
        count += 1
    return count


@kernel
def _below(state: int, count: int) -> int:
    return (state >> uint64(32)) * uint64(count) >> uint64(32)


@kernel
def _bit(state: int, place: int) -> int:
    return state >> uint64(place) & uint64(1)


@kernel
def _add(
    board: Board, count: int, into: int, source: int, side: int, mod3: bool, wide: bool
) -> int:
    """Add a factor to the first slot's, or with `side` its image or its negative."""
    for k in range(LIMBS if wide else 0):
        total = _sum(_limb(board, into, 0, k, wide), _limb(board, source, side, k, wide), mod3)
        board.limbs[into, 0, k], board.limbs[into, 1, k] = total
    word, image = _sum(_limb(board, into, 0, 0, False), _limb(board, source, side, 0, False), mod3)
    return _enter(board, _leave(board, count, into), into, word, image, mod3)


@kernel
def _copy(
    board: Board, count: int, into: int, source: int, side: int, mod3: bool, wide: bool
) -> int:
    for k in range(LIMBS if wide else 0):
        board.limbs[into, 0, k], board.limbs[into, 1, k] = _limb(board, source, side, k, wide)
    word, image = _limb(board, source, side, 0, False)
    return _enter(board, count, into, word, image, mod3)


@kernel
def _enter(board: Board, count: int, index: int, word: int, image: int, mod3: bool) -> int:
    slots, slot = board.slots, board.slots[index]
    key = min(word, image) * _MULTIPLIER + (word | image) if mod3 else min(word, image)
    bucket = uint32((key * _MIX >> board.shift) + slot.mode)
    slot.word[0], slot.word[1], slot.bucket = word, image, bucket
    head = board.heads[bucket]
    if head == EMPTY:
        board.heads[bucket] = slot.ring[0] = slot.ring[1] = index
        return count
    after = slots[head].ring[0]
    slot.ring[0], slot.ring[1] = after, head
    slots[head].ring[0] = slots[after].ring[1] = index
    board.listed[uint32(count)], slot.place = index, count
    return count + 1


@kernel
def _leave(board: Board, count: int, index: int) -> int:
    slots, slot = board.slots, board.slots[index]
    after, before = slot.ring[0], slot.ring[1]
    if after == index:
        board.heads[slot.bucket] = EMPTY
        return count
    slots[before].ring[0], slots[after].ring[1] = after, before
    head = board.heads[slot.bucket]
    moved = (index ^ after) * (head == index)  # the next slot takes over from a head that leaves
    board.heads[slot.bucket] = head ^ moved
    place, last = slots[uint32(index ^ moved)].place, board.listed[uint32(count - 1)]
    board.listed[place], slots[last].place = last, place
    return count - 1


@kernel
def _plus(
    board: Board, rank: int, count: int, state: int, ternary: bool, mod3: bool, wide: bool
) -> tuple[int, int]:
    """a⊗b⊗c + a'⊗b'⊗c' becomes a⊗(b + b')⊗c + a⊗b'⊗(c' - c) + (a' - a)⊗b'⊗c'."""
    slots, more = board.slots, state * _MIX
    first = int64(_below(state, rank))
    second = (first + 1 + int64(_below(more, rank - 1))) % rank
    mode, turn = divmod(int64(_below(more << uint64(16), 6)), 2)
    side, straight, minus = _bit(state, 31), uint64(0), uint64(mod3)
    a, a2, a3 = 4 * first + mode, 4 * second + mode, 4 * rank + mode
    to_b, to_c = (mode + 1 + turn) % 3 - mode, (mode + 2 - turn) % 3 - mode
    b, b2, b3, c, c2, c3 = a + to_b, a2 + to_b, a3 + to_b, a + to_c, a2 + to_c, a3 + to_c
    for mine, theirs in ((a, a2), (b, b2), (c, c2)):
        if _equal(slots[theirs], slots[mine], side, mod3) or (
            mod3 and _equal(slots[theirs], slots[mine], side ^ minus, mod3)
        ):
            return rank, count
    if (
        mod3
        and ternary
        and (
            _wraps(board, a2, a, side ^ minus, wide)
            | _wraps(board, b, b2, side, wide)
            | _wraps(board, c2, c, minus, wide)
        )
    ):
        return rank, count
    count = _copy(board, count, a3, a, side, mod3, wide)
    count = _copy(board, count, b3, b2, straight, mod3, wide)
    count = _copy(board, count, c3, c2, straight, mod3, wide)
    count = _add(board, count, a2, a3, minus, mod3, wide)
    count = _add(board, count, c3, c, minus if mod3 else side, mod3, wide)
    return rank + 1, _add(board, count, b, b2, side, mod3, wide)


@kernel
def _drop_zeros(board: Board, rank: int, count: int, mod3: bool, wide: bool) -> tuple[int, int]:
    slots = board.slots
    for t in range(rank - 1, -1, -1):
        a, b, c = slots[4 * t], slots[4 * t + 1], slots[4 * t + 2]
        if _is_zero(a, mod3) | _is_zero(b, mod3) | _is_zero(c, mod3):
            rank -= 1
            for mode in range(3):
                count = _leave(board, count, 4 * t + mode)
                if t < rank:
                    count = _leave(board, count, 4 * rank + mode)
                    count = _copy(
                        board, count, 4 * t + mode, 4 * rank + mode, uint64(0), mod3, wide
                    )
    return rank, count


@kernel
def _load(board: Board, words: Array, rank: int, mod3: bool, wide: bool) -> int:
    count = 0
    for t in range(rank):
        for mode in range(3):
            count = _enter(board, count, 4 * t + mode, words[t, mode, 0], words[t, mode, 1], mod3)
            for k in range(2 * LIMBS if wide else 0):
                board.limbs[4 * t + mode, k // LIMBS, k % LIMBS] = words[t, mode, 2 + k]
    return count


@kernel
def _store(board: Board, words: Array, rank: int, wide: bool) -> None:
    for t in range(rank):
        for mode in range(3):
            slot = board.slots[4 * t + mode]
            words[t, mode, 0], words[t, mode, 1] = slot.word[0], slot.word[1]
            for k in range(2 * LIMBS if wide else 0):
                words[t, mode, 2 + k] = board.limbs[4 * t + mode, k // LIMBS, k % LIMBS]


@kernel
def _clear(board: Board, rank: int) -> None:
    for t in range(rank):
        for mode in range(3):
            board.heads[board.slots[4 * t + mode].bucket] = EMPTY
