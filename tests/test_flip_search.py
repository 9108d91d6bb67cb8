"""Whole runs of the flip-graph engine on the local backend."""

import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from rankwalk.arrays import section
from rankwalk.checkpoints import load_checkpoint
from rankwalk.errors import UserError
from search.engines.base import Call
from search.engines.flips.messages import FlipReport
from search.engines.flips.pools import Pools
from search.engines.flips.shapes import Shapes, key_of, to_words
from search.engines.flips.starts import score_key
from search.run import SearchConfig, main, search
from search.schemes.compose import Composer
from search.schemes.formats.files import read_scheme, write_scheme
from search.schemes.scheme import naive_scheme
from search.schemes.targets import custom_target, load_target
from search.schemes.verify import proven, verify
from tests.helpers import engine_for, rectangular, rescaled, search_until, small_config, strassen
from tests.schemes import blended, write_plinopt


@pytest.fixture(autouse=True)
def frequent_rows(monkeypatch):
    """A test that waits for a row of metrics need not wait long."""
    monkeypatch.setattr("search.driver.supervisor.ROW_SECONDS", 0.2)


def flips(tmp_path, **settings):
    config = SearchConfig(
        **{"engine": "flips", "backend": "local", "out": tmp_path / "run", **settings}
    )
    return search(config, quiet=True)


@pytest.mark.parametrize(
    ("target", "ring", "rank"),
    [
        ("3x2x3", "z", 15),
        ("4x3x3", "z", 29),
        ("4x4x4", "z", 49),
        ("poly:4", "z", 9),
        ("1x1x1", "z", 1),
        *((f"gf2^{n}", "z2", rank) for n, rank in [(3, 6), (4, 9), (5, 13), (6, 15)]),
    ],
)
def test_it_reaches_the_best_known_rank(tmp_path, target, ring, rank):
    result = flips(tmp_path, target=target, ring=ring)
    stored = read_scheme(result.directory / "best.json")
    assert (stored.rank, stored.ring, stored.target.name) == (rank, ring, target)
    assert verify(stored, ring).valid
    assert result.summary["found_by"] == ("flips" if rank > 1 else "naive")
    assert result.summary["distinct_schemes"] >= 1


def test_a_large_shape_over_z_is_composed_from_its_parts(tmp_path):
    best = flips(tmp_path, target="2x16x4", stop_at_rank=112).best
    assert best.rank <= 112 and best.found_by == "compose" and verify(best, "z").valid


def test_one_seed_gives_one_search(tmp_path):
    runs = [
        flips(tmp_path / str(n), target="3x3x4", ring="z2", seed=s) for n, s in enumerate((1, 1, 2))
    ]
    first, again, other = (run.best.u.tolist() for run in runs)
    assert first == again != other


def test_a_users_own_tensor_with_large_entries(tmp_path):
    rng = np.random.default_rng(3)
    u, v, w = rng.integers(-1, 2, (3, 4, 5))
    np.save(tmp_path / "mine.npy", np.einsum("ri,rj,rk->ijk", u, v, w))
    best = flips(tmp_path, target=tmp_path / "mine.npy", minutes=1).best
    assert best.rank <= 4 and verify(best, "z").valid


def test_a_lower_rank_of_a_weaker_ring_is_saved_and_labelled(tmp_path):
    """Mod 2, multiplying by a + bx where x² = 2 + x splits in two. Over Z it does not."""
    tensor = np.array([[[1, 0], [0, 1]], [[0, 1], [4, 1]]])
    np.save(tmp_path / "ring.npy", tensor)
    config = SearchConfig(
        engine="flips", backend="local", target=tmp_path / "ring.npy", out=tmp_path / "run"
    )
    result = search_until(config, lambda row: row["walks"] > 50)
    assert (result.best.rank, result.best.ring) == (3, "z")
    assert result.summary["lower_ranks_in_other_rings"] == {"z2": 2}
    aside = read_scheme(result.directory / "schemes" / "mod2-only-rank-2.json")
    assert verify(aside).ring == aside.ring == "z2"
    again = search(SearchConfig(resume=result.directory, minutes=1e-6), quiet=True)
    assert (again.best.rank, again.summary["lower_ranks_in_other_rings"]) == (3, {"z2": 2})


def test_fewest_additions_at_a_fixed_rank(tmp_path):
    write_scheme(strassen(), tmp_path / "strassen.json")
    config = SearchConfig(
        start_from=tmp_path / "strassen.json",
        objective="additions",
        backend="local",
        out=tmp_path / "run",
    )
    search_until(config, lambda row: row["additions"] == 15)
    best = read_scheme(tmp_path / "run" / "best.json")
    assert (best.rank, best.additions, best.found_by, verify(best).ring) == (7, 15, "flips", "z")


def test_a_square_target_has_a_larger_shape_to_project():
    assert (3, 3, 4) in Shapes(load_target("3x3x3"), grow=True).shares


def test_a_rank_that_a_composed_start_already_has_is_not_credited_to_flips(tmp_path):
    engine = engine_for(tmp_path, engine="flips", ring="z2", target="4x4x6")
    pools = Pools(4)
    for part in (strassen(), Composer([strassen()]).scheme((2, 2, 3))):
        pools.add(key_of(part.target), to_words(part))
    engine.absorb(FlipReport(pools=pools.export()))
    found = engine.worker(0).work(engine.brief(Call(first=True)), 0.1).candidates
    assert (found[0].rank, found[0].found_by) == (77, "compose")


@pytest.mark.parametrize(("target", "aim", "lower"), [("2x2x2", 8, 7), ("4x4x4", 50, 49)])
def test_a_rank_below_the_aim_of_additions_is_saved(tmp_path, target, aim, lower):
    settings = {"target": target, "objective": "additions", "stop_at_rank": aim, "minutes": 1}
    config = SearchConfig(**settings, backend="local", out=tmp_path)
    path = tmp_path / "schemes" / f"rank-{lower}.json"
    assert search_until(config, lambda _: path.exists()).best.rank >= aim
    assert (read_scheme(path).rank, verify(read_scheme(path)).ring) == (lower, "z")
    resumed = search(SearchConfig(resume=tmp_path, minutes=1e-6), quiet=True)
    assert resumed.summary["rank_below_aim"] == lower < aim <= resumed.best.rank
    assert search(SearchConfig(resume=tmp_path, objective="rank"), quiet=True).best.rank == lower


class TestStartFrom:
    @pytest.mark.parametrize("suffix", [".json", ".exp", ".npz"])
    def test_it_gives_the_target_and_does_not_stop_at_the_record(self, tmp_path, suffix):
        write_scheme(rectangular(), tmp_path / f"s{suffix}")
        config = SearchConfig(
            start_from=tmp_path / f"s{suffix}", backend="local", out=tmp_path / "run"
        )
        result = search_until(config, lambda row: row["best_rank"] == 20)
        assert (result.best.target.name, result.summary["stopped_by"]) == ("2x3x4", "interrupt")
        assert read_scheme(tmp_path / "run" / "schemes" / "rank-22.json").found_by == "start"
        (tmp_path / f"s{suffix}").unlink()
        assert (
            search(SearchConfig(resume=tmp_path / "run", minutes=1e-6), quiet=True).best.rank == 20
        )

    def test_other_orders_of_sides_and_other_rings(self, tmp_path):
        write_scheme(rescaled(rectangular(), Fraction(1, 3)), tmp_path / "s.json")
        best = flips(tmp_path, start_from=tmp_path / "s.json", target="4x2x3", stop_at_rank=22).best
        assert (best.target.name, best.rank, best.ring, best.found_by) == (
            "4x2x3",
            22,
            "z",
            "start",
        )

    def test_a_smaller_shape_goes_into_its_pool(self, tmp_path):
        write_scheme(proven(strassen(), "z2"), tmp_path / "s.json")
        result = flips(tmp_path, start_from=tmp_path / "s.json", target="2x2x4", minutes=1e-6)
        pools = section(load_checkpoint(result.directory), "flips")["schemes"].tolist()
        assert sorted(pools) == [[2, 2, 2, 7], [2, 2, 4, 16]]

    @pytest.mark.parametrize("ring", ["z", "z2"])
    def test_fractions_that_cancel_within_a_product(self, tmp_path, ring):
        write_scheme(rescaled(strassen(), 2), tmp_path / "s.json")
        best = flips(tmp_path, start_from=tmp_path / "s.json", ring=ring, stop_at_rank=7).best
        assert (best.ring, best.found_by) == (ring, "start")
        assert all(map(np.array_equal, best.factors, proven(strassen(), ring).factors, strict=True))

    def test_the_target_names_the_map_of_a_file_that_states_none(self, tmp_path):
        path = write_plinopt(tmp_path, naive_scheme(load_target("poly:2"), "z"))
        assert flips(tmp_path, start_from=path, target="poly:2", stop_at_rank=3).best.rank == 3

    @pytest.mark.parametrize(
        ("larger", "target"), [((2, 2, 3), "2x2x2"), ((2, 4, 2), "2x2x3"), ((4, 4, 5), "4x4x4")]
    )
    def test_a_larger_shape_is_projected(self, tmp_path, larger, target):
        write_scheme(Composer([strassen()]).scheme(larger), tmp_path / "s.json")
        settings = {"start_from": tmp_path / "s.json", "target": target, "ring": "z2"}
        config = SearchConfig(**settings, backend="local", out=tmp_path / "run", minutes=1)
        result = search_until(config, lambda row: row["walks"] > 100)
        scores = section(load_checkpoint(result.directory), "flips")["scores"].tolist()
        projecting = score_key(key_of(result.best.target), f"project {tuple(sorted(larger))}")
        assert result.best.target.name == target
        assert {key: best for key, _, best, _ in scores}[projecting] < result.summary["naive_rank"]

    def test_refusals(self, tmp_path):
        write_scheme(strassen(), tmp_path / "good.json")
        write_scheme(blended(strassen(), Fraction(1, 2)), tmp_path / "half.json")
        write_scheme(naive_scheme(load_target("3x3x3"), "z"), tmp_path / "far.json")
        text = (tmp_path / "good.json").read_text().replace("[1, 0, 0, 1]", "[1, 1, 0, 1]", 1)
        (tmp_path / "wrong.json").write_text(text)
        for name, flags, cause in [
            ("wrong", [], "WRONG"),
            ("half", ["--ring", "z"], "even denominator"),
            ("half", ["--ring", "z2"], "no form mod 2"),
            ("missing", [], "missing.json"),
            ("good", ["--target", "complex"], "those of complex"),
            ("far", ["--target", "2x2x2"], "neither 2x2x2"),
            ("good", ["--target", "2x2x3", "--flips.no-grow"], "no-grow"),
            ("good", ["--engine", "mcts"], "need engine flips"),
        ]:
            line = ["--start-from", f"{tmp_path}/{name}.json", "--out", f"{tmp_path}/run", *flags]
            with pytest.raises(UserError, match=cause):
                main([*line, "--backend", "local", "--minutes", "1e-6"])
        assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"target": "2x16x17"}, "limit is 256"), ({"target": "gf2^4"}, "--ring z2")],
)
def test_targets_that_it_refuses(tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        flips(tmp_path, **settings)


def test_a_resumed_run_keeps_its_pools_and_counts_and_needs_no_torch(tmp_path):
    config = SearchConfig(
        engine="flips", backend="local", target="3x3x3", stop_at_rank=0, out=tmp_path
    )
    before = search_until(config, lambda row: row.get("distinct_schemes", 0) > 3).summary
    state = load_checkpoint(tmp_path)
    code = "import sys; from search.run import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code, "--resume", tmp_path, "--minutes", "1e-6"], check=True
    )
    after = json.loads((tmp_path / "summary.json").read_text())
    assert (after["flips"], after["best_rank"]) == (before["flips"], 23)
    assert after["distinct_schemes"] >= before["distinct_schemes"] > 3
    np.testing.assert_equal(load_checkpoint(tmp_path)["flips/scores"], state["flips/scores"])
    assert len(load_checkpoint(tmp_path)["flips/schemes"]) >= len(state["flips/schemes"])
    with pytest.raises(UserError, match="has used flips"):
        search(SearchConfig(resume=tmp_path, engine="mcts"))


def test_walkers_learn_of_each_others_schemes(tmp_path):
    engine, theirs = engine_for(tmp_path, engine="flips", ring="z2", target="3x3x3"), Pools(4)
    engine.absorb(engine.worker(0).work(engine.brief(Call(first=True)), 60))
    theirs.merge(engine.brief(Call(first=False)).pools)
    assert theirs.best((3, 3, 3)) == engine.run.best.rank == 23


def test_a_walker_polishes_a_game_into_a_lesson(tmp_path):
    engine = engine_for(tmp_path, engine="both")
    engine.on_shared(replace(engine.run.best, found_by="mcts"))
    (lesson,) = engine.worker(0).work(engine.brief(Call(first=True)), 1e-9).lessons
    assert (lesson.rank, lesson.found_by, verify(lesson, "z").valid) == (7, "flips", True)


@pytest.mark.parametrize("whole", [False, True])
def test_with_both_engines_the_flips_schemes_become_training_data(tmp_path, whole):
    config = small_config(engine="both", game={"whole": whole}, stop_at_rank=0, out=tmp_path)
    result = search_until(config, lambda row: row["best_rank"] == 7 and row["steps"])
    best = section(load_checkpoint(tmp_path), "replay/best")
    assert (result.summary["found_by"], best["excess"][0]) == ("flips", -1)
    u, v, w = np.split(best["moves"][0].astype(int), 3, axis=1)
    tensor = result.best.target.tensor if whole else best["start"][0].reshape(4, 4, 4)
    assert (np.einsum("ri,rj,rk->ijk", u, v, w) == tensor).all()


def test_a_learned_run_points_to_flips_and_can_go_on_with_them(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("search.engines.mcts.hints.LEARNED_REACH", {"parts": 729})
    search(small_config(target="3x3x4", minutes=1e-6, out=tmp_path))
    said = capsys.readouterr().out
    assert "--engine flips" in said and "above the best known, 29" in said
    assert search(SearchConfig(resume=tmp_path, engine="flips", minutes=5)).best.rank == 29
    assert "above the best known" not in capsys.readouterr().out


def test_an_even_tensor_is_refused(tmp_path):
    np.save(tmp_path / "even.npy", 2 * custom_target("t", np.ones((2, 2, 2))).tensor)
    with pytest.raises(UserError, match="zero mod 2"):
        flips(tmp_path, target=tmp_path / "even.npy")
