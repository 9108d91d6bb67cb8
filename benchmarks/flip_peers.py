"""Drives the C++ flip-graph searchers from outside, each on one thread.

Each has `rate`, in applied flips a second, and `reach`, which returns once it has a rank mod 2.
"""

import json
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from search.engines.flips.symmetry import Group, diagonal_cubes, matrix_mirror, split_into_orbits
from search.engines.flips.words import matrix_sides, pack, tensor_of
from search.schemes.blocks import naive, to_blocks
from search.schemes.formats.files import write_scheme
from search.schemes.scheme import naive_scheme
from search.schemes.targets import matmul


class Peer:
    def __init__(self, binary):
        self._binary = Path(binary).resolve()
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)

    def call(self, *args, timeout):
        """Its output and its seconds. Raises `TimeoutExpired`."""
        began, command = time.perf_counter(), [self._binary, *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, timeout=timeout)
        return done.stdout.decode(), time.perf_counter() - began

    def seconds_to(self, shape, rank, seed, cap):
        with suppress(subprocess.TimeoutExpired):
            return self.reach(shape, rank, seed, cap)
        return float("inf")


class Cpd(Peer):
    """khoruzhii/flip-cpd's search2, or mod 3 its search3. It takes no start and no seed."""

    def _search(self, shape, *args, timeout):
        tensor, tensors = matmul(*shape).tensor, self.folder / "data" / "tensors"
        tensors.mkdir(parents=True, exist_ok=True)
        cells = np.argwhere(tensor)
        np.save(tensors / "t.npy", np.c_[cells, np.ones(len(cells))].astype(np.int8, order="C"))
        sides = dict(zip(("nU", "nV", "nW"), tensor.shape, strict=True))
        (tensors / "t.meta.json").write_text(json.dumps({"name": "t", **sides}))
        return self.call("t", "--plus", "-t", 1, "-s", 1, *args, timeout=timeout)

    def rate(self, start):
        """At the rank where it stalls, so that every walk has its full length."""
        text, _ = self._search(start.target.shape, "-f", 5 * 10**6, "-m", 5, timeout=600)
        walks, seconds = re.findall(r"Completed (\d+) attempts in ([\d.]+)s", text)[-1]
        return int(walks) * 5e6 / float(seconds), int(
            re.search(r"Failed.* rank (\d+)", text)[1]
        ) + 1

    def reach(self, shape, rank, seed, cap):
        text, seconds = self._search(shape, "-r", rank, "-f", 10**7, timeout=cap)
        return float("inf") if "Failed" in text else seconds


class Ternary(Peer):
    """dronperminov/ternary_flip_graph's flip_graph."""

    FLAGS = ("--count", 1, "--threads", 1)

    def rate(self, start):
        rows = [f.ravel() for f in to_blocks(start.factors, start.target.shape)]
        numbers = [*start.target.shape, start.rank, *np.concatenate(rows)]
        (self.folder / "start.txt").write_text(" ".join(map(str, numbers)))
        try:
            ring = "ZT" if start.ring == "z" else start.ring.upper()
            every = 50_000 if max(start.target.sides) > 64 else 1_000_000  # flips between reports
            flags = "--ring", ring, "-i", "start.txt", "--seed", 1, "--flip-iterations", every
            text, _ = self.call(*self.FLAGS, *flags, timeout=4)
            raise SystemExit(f"flip_graph ended early:\n{text}")
        except subprocess.TimeoutExpired as late:
            return late.stdout.count(b"iteration time") * every / 4, start.rank

    def reach(self, shape, rank, seed, cap):
        sides = [x for n, side in enumerate(shape, 1) for x in (f"-n{n}", side)]
        every = "10K" if np.prod(shape) <= 27 else "200K"  # it checks its goal only so often
        flags = ("--ring", "Z2", "--target-rank", rank, "--flip-iterations", every, "--seed", seed)
        return self.call(*self.FLAGS, *sides, *flags, timeout=cap)[1]


class Flips(Peer):
    """jakobmoosbauer/flips, from updated_code. Each call walks to one reduction."""

    def _walk(self, file, shape, steps, split, seed, timeout, restart=0):
        args = (file, *shape, steps, split, restart, 10, 0, seed)
        text, seconds = self.call(*args, timeout=timeout)
        name, rank = text.split()[-1].split(",")
        return name, int(rank), seconds

    def rate(self, start):
        write_scheme(start, self.folder / "start.exp", force=True)
        file, rank = "start.exp", start.rank
        while True:
            file, reached, seconds = self._walk(file, start.target.shape, 3 * 10**7, 0, 1, 600)
            if reached == rank:
                return 3e7 / seconds, rank
            rank = reached

    def reach(self, shape, rank, seed, cap):
        """After a walk with no gain comes a plus transition, up to two above the best."""
        write_scheme(naive_scheme(matmul(*shape), "z2"), self.folder / "naive.exp", force=True)
        file, best, total, rng = "naive.exp", np.prod(shape), 0.0, np.random.default_rng(seed)
        now, stuck = best, False
        while best > rank:
            split, before = int(stuck and now < best + 2), now
            file, now, seconds = self._walk(file, shape, 10**5, split, rng.integers(2**31), cap)
            best, stuck, total = min(best, now), now >= before, total + seconds
            if total > cap:
                return float("inf")
        return total


class Symmetric(Peer):
    """jakobmoosbauer/symmetric-flips's solver, with its authors' settings for each size."""

    CASES = {  # noqa: RUF012
        3: ([[1], [0, 2]], 3, 300_000, 1000),
        4: ([[0, 1, 2, 3]], 6, 3_000_000, 6000),
        5: ([[0, 4], [1, 3], [2]], 3, 100_000_000, 50_000),
    }

    def _solve(self, shape, rank, seed, limit, timeout):
        parts, order, _, plus = self.CASES[shape[0]]
        halves = tuple(side // 2 for side in shape)
        group = Group(matrix_mirror(shape, halves) if order == 6 else None, cyclic=True)
        tensor = tensor_of(pack(naive(shape)), matrix_sides(shape))
        fixed, words = split_into_orbits(tensor, group, diagonal_cubes(shape[0], parts))
        words = np.hstack([w[:, [0, 2, 1]] for w in (words, group.image(words))[: order // 3]])
        n = words.size
        head = (n, 0, 9, max(0, rank - len(fixed)), limit, plus, 0, seed, order, n, 0, n, 0)
        (self.folder / "case").write_text("\n".join(map(str, [*head, *words.ravel()])))
        _, seconds = self.call("case", timeout=timeout)
        result = (self.folder / "case").read_text().split()
        return int(result[1]) // order, int(result[11]) + len(fixed), seconds

    def rate(self, start):
        """Moves of whole orbits, on a third or a sixth as many products as the others have."""
        runs = [self._solve(start.target.shape, 0, seed, 6 * 10**7, 600) for seed in (1, 2, 3)]
        return sum(run[0] for run in runs) / sum(run[2] for run in runs), min(r[1] for r in runs)

    def reach(self, shape, rank, seed, cap):
        total, rng = 0.0, np.random.default_rng(seed)
        while len(set(shape)) == 1 and total < cap:
            limit = self.CASES[shape[0]][2]
            _, reached, seconds = self._solve(shape, rank, rng.integers(10**9), limit, cap)
            total += seconds
            if reached <= rank:
                return total
        return float("inf")


PEERS = {"flip-cpd": Cpd, "ternary": Ternary, "flips": Flips, "symmetric-flips": Symmetric}
