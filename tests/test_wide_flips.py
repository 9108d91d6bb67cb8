"""Flips on factors of more than 64 entries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwalk.errors import UserError
from search.engines.flips.config import FlipsConfig
from search.engines.flips.pools import Pools
from search.engines.flips.shapes import to_scheme, to_words
from search.engines.flips.walk import FlipWalk, finish
from search.engines.flips.words import fingerprints, is_wide, pack, tensor_of, unpack
from search.run import SearchConfig, search
from search.schemes.compose import Composer
from search.schemes.formats.files import write_scheme
from search.schemes.lift import as_ternary
from search.schemes.verify import verify
from tests.helpers import disguised, seeds, strassen

moduli = st.sampled_from([2, 3])
SIDES = (256, 65, 3)


def random_factors(rng, modulus, sides=SIDES, rank=12):
    """Drawn from a few values, so that products share them. None is zero."""
    values = [np.c_[rng.integers(modulus, size=(4, side - 1)), np.ones(4, int)] for side in sides]
    return [rows[rng.integers(4, size=rank)] for rows in values]


@given(moduli, seeds)
def test_wide_words_unpack_whole_and_their_fingerprints_are_linear(modulus, seed):
    first, second = (random_factors(np.random.default_rng([seed, n]), modulus) for n in range(2))
    np.testing.assert_equal(unpack(pack(first, modulus), SIDES), first)
    total = [x + y for x, y in zip(first, second, strict=True)]
    x, y, z = (fingerprints(pack(factors, modulus)) for factors in (first, second, total))
    sums = map(np.add, unpack(x, (64,) * 3), unpack(y, (64,) * 3), strict=True)
    np.testing.assert_equal(pack(sums, modulus), z)


@given(moduli, st.sampled_from([4, 64]), seeds)
def test_a_wide_walk_keeps_any_tensor(modulus, heaviest, seed):
    rng = np.random.default_rng(seed)
    start = pack(random_factors(rng, modulus), modulus)
    walk = FlipWalk(FlipsConfig(plus_every=50), rng)
    words = finish(walk.descend(start, 3000, heaviest=heaviest))
    assert is_wide(words) and len(words) <= len(start) and walk.flips
    assert (tensor_of(words, SIDES) == tensor_of(start, SIDES)).all()


def test_a_ternary_walk_on_a_wide_product_holds_over_z():
    start = Composer([strassen()]).scheme((3, 9, 9))
    walk = FlipWalk(FlipsConfig(), np.random.default_rng(0), ternary=True)
    words = finish(walk.descend(to_words(start, 3), 3_000_000))
    assert walk.flips > 100_000 and words.tobytes() != to_words(start, 3).tobytes()
    assert as_ternary(to_scheme(words, start.target)).rank <= start.rank


@given(moduli, seeds)
def test_pools_carry_narrow_and_wide_schemes_side_by_side(modulus, seed):
    rng, pools, copy = np.random.default_rng(seed), Pools(4), Pools(4)
    schemes = {s: pack(random_factors(rng, modulus, s), modulus) for s in (SIDES, (2, 3, 64))}
    for shape, words in schemes.items():
        pools.add(shape, words)
    copy.merge(pools.export())
    for shape, words in schemes.items():
        np.testing.assert_equal(unpack(copy.draw(shape, rng), shape), unpack(words, shape))


@pytest.mark.parametrize("ring", ["z", "z2"])
def test_a_wide_search_gains_and_resumes(tmp_path, ring):
    settings = {"engine": "flips", "backend": "local", "ring": ring, "target": "2x2x33"}
    best = search(SearchConfig(**settings, stop_at_rank=120, out=tmp_path), quiet=True).best
    assert best.rank <= 120 and verify(best, ring).valid
    assert search(SearchConfig(resume=tmp_path, stop_at_rank=116), quiet=True).best.rank == 116


def test_what_wide_flips_cannot_take_is_refused(tmp_path):
    write_scheme(Composer([disguised(strassen(), 3)]).scheme((2, 6, 12)), tmp_path / "s.json")
    settings = {"engine": "flips", "backend": "local", "out": tmp_path / "run"}
    with pytest.raises(UserError, match="within -1, 0 and 1"):
        search(SearchConfig(start_from=tmp_path / "s.json", **settings))
    with pytest.raises(UserError, match="limit is 256"):
        search(SearchConfig(target="2x17x16", **settings))
