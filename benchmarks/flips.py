"""The flip-graph engine beside its C++ peers: flips a second, time to a rank, scaling on Ray."""

import argparse
import itertools
import math
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.command import run_command
from benchmarks.flip_peers import PEERS
from search.driver.state import RunState, Search
from search.engines.base import Call
from search.engines.builtin import SearchConfig
from search.schemes.compose import Composer
from search.schemes.targets import matmul
from search.schemes.verify import proven

SEEDS = (1, 2, 3, 4, 5)
LIKE_RANKS = {(3, 3, 3): 23, (4, 4, 4): 53, (5, 5, 5): 101}
LIKE_RANKS_MOD3 = {(3, 3, 3): 23, (4, 4, 4): 53}
QUICK = {(3, 3, 3): 23, (3, 3, 4): 29, (2, 4, 5): 33, (3, 4, 4): 38, (4, 4, 4): 49}
WIDE = ((9, 9, 9), (4, 10, 12))
SLOW = {(3, 4, 5): 47, (2, 4, 6): 39}


def searching(shape, rank, seed, ring="z2", start=None, **flips):
    """One walker and the driver's side of it. Yields the seconds, the best scheme and the flips."""
    config = SearchConfig(engine="flips", ring=ring, seed=seed, stop_at_rank=rank, flips=flips)
    with tempfile.TemporaryDirectory() as folder:
        began, flips = time.perf_counter(), 0
        run = RunState(Search(config, matmul(*shape), start), Path(folder), lambda _: None, 0)
        engine, walker = run.engines[0], run.engines[0].worker(0)
        for call in itertools.count():
            engine.absorb(report := walker.work(engine.brief(Call(call == 0)), 0.1))
            flips += report.counts["flips"]
            yield time.perf_counter() - began, run.best, flips


def seconds_to(shape, rank, seed, cap, ring="z2"):
    for seconds, best, _ in searching(shape, rank, seed, ring):
        if best.rank <= rank or seconds > cap:
            return seconds if seconds <= cap else math.inf


def our_rate(shape, ring, start=None, **flips):
    steps = searching(shape, 0, 1, ring, start, **flips)
    return next(count / seconds for seconds, _, count in steps if seconds > 4)


def speed(peers, ring="z2", goals=LIKE_RANKS):
    print("Million applied flips a second on one core (at the rank in brackets)")
    for shape, rank in goals.items():
        easy = {"symmetry": False, "grow": shape == (5, 5, 5)}  # others give 49, which has no flip
        found = searching(shape, rank, 1, "z" if ring == "z3" else ring, **easy)
        start = proven(next(s for _, s, _ in found if s.rank <= rank), ring)
        plain = our_rate(shape, ring, start, grow=False, symmetry=False)
        rates = {name: peer.rate(start) for name, peer in peers.items()}
        line = f"{start.target.name}: ours {plain / 1e6:.1f} ({start.rank})"
        line += f", whole default search {our_rate(shape, ring) / 1e6:.1f}"
        line += "".join(f", {name} {r / 1e6:.1f} ({at})" for name, (r, at) in rates.items())
        if rates:
            line += f"; {plain / max(r for r, _ in rates.values()):.2f}x the fastest"
        print(line, flush=True)


def speed_wide(peers):
    """From a scheme composed of our own small ones. Over Z both stay within -1, 0 and 1."""
    print("Million applied flips a second on one core (at the rank in brackets)")
    small = {(2, 2, 2): 7, (2, 2, 3): 11, (2, 3, 3): 15, (3, 3, 3): 23, (2, 4, 4): 26}
    found = (searching(shape, rank, 1, "zt") for shape, rank in small.items())
    pairs = zip(found, small.values(), strict=True)
    composer = Composer([next(s for _, s, _ in steps if s.rank <= rank) for steps, rank in pairs])
    for shape, ring in itertools.product(WIDE, ("z2", "z")):
        start = proven(composer.scheme(shape), ring)
        seconds_to((2, 2, 33), 131, 0, 600, ring)  # compiles
        ours = our_rate(shape, ring, start, grow=False)
        line = f"{start.target.name}:{start.rank} {ring}: ours {ours / 1e6:.1f}"
        if peer := peers.get("ternary"):
            theirs, _ = peer.rate(start)
            line += f", ternary {theirs / 1e6:.2f}; {ours / theirs:.1f}x"
        print(line, flush=True)


def ranks(peers, goals=QUICK):
    """A peer gets 3 s or twice our median, and is dropped once it can have no median."""
    print("Seconds to a rank on one core, for each seed")
    for shape, rank in goals.items():
        orders = itertools.cycle(itertools.permutations(shape) if shape in SLOW else [shape])
        cap = 120 if shape in SLOW else 11
        ours = [
            seconds_to(sides, rank, seed, cap) for seed, sides in zip(SEEDS, orders, strict=False)
        ]
        print(f"{'x'.join(map(str, shape))}:{rank}\n{_row('ours mod 2', ours)}", flush=True)
        if shape in QUICK:
            print(_row("ours over Z", [seconds_to(shape, rank, seed, 120, "z") for seed in SEEDS]))
        for name, peer in peers.items():
            times, allowed = [], min(cap, max(3, 2 * median(ours)))
            while len(times) < len(SEEDS) and times.count(math.inf) < 3:
                times.append(peer.seconds_to(shape, rank, SEEDS[len(times)], allowed))
            print(_row(f"{name} (cap {allowed:.0f} s)", times), flush=True)


def _row(name, times):
    middle = math.inf if times.count(math.inf) >= 3 else median(times)
    return f"  {name:28} median {middle:<8.3g} {' '.join(f'{t:.3g}' for t in times)}"


def scaling(_):
    rates = {}
    for walkers in (1, 2):
        flags = f"--engine flips --target 5x5x5 --ring z2 --minutes 0.7 --actors.walkers {walkers}"
        rows = [row for row in run_command(flags.split()).metrics if row["flips"]][2:-1]
        rates[walkers] = (rows[-1]["flips"] - rows[0]["flips"]) / (
            rows[-1]["seconds"] - rows[0]["seconds"]
        )
        print(f"{walkers} on Ray: {rates[walkers] / 1e6:.1f} million flips a second", flush=True)
    print(f"two walkers / one: {rates[2] / rates[1]:.2f}x")


def main():
    parts = {"speed": speed, "ranks": ranks, "scaling": scaling}
    parts["speed-mod3"] = lambda peers: speed(peers, "z3", LIKE_RANKS_MOD3)
    parts["speed-wide"] = speed_wide
    parts["slow-ranks"] = lambda peers: ranks(peers, SLOW)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name, peer in PEERS.items():
        parser.add_argument(f"--{name}", dest=name, metavar="BINARY", type=peer, help=peer.__doc__)
    options = vars(parser.parse_args())
    peers, cores = {name: options[name] for name in PEERS if options[name]}, os.sched_getaffinity(0)
    seconds_to((2, 2, 2), 7, 0, 600, "z")  # compiles
    for part in options["parts"]:
        os.sched_setaffinity(0, cores if part == "scaling" else {max(cores)})
        parts[part](peers)


if __name__ == "__main__":
    main()
