"""Wall seconds to a test accuracy on Fashion-MNIST, beside Flower and decentralizepy.

Run it in a network namespace that holds only loopback, as Flower starts a plain Ray.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import tyro

from learners.walk.config import WalkConfig
from learners.walk.data.sources import load_dataset

TARGET = 0.85
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
PEERS = {
    ("flower", 10): "--eta 0.05 --momentum 0.9 --local-steps 400 --clients 2",
    ("flower", 100): "--eta 0.05 --momentum 0.9 --local-steps 50 --clients 10",
    ("dpsgd", 10): "--eta 0.05 --momentum 0.9 --local-steps 100 --degree 9",
    ("dpsgd", 100): "--eta 0.05 --momentum 0.9 --local-steps 20 --degree 6",
}
WALK = "--no-scale --eta 0.05 --average tail --allow-unvisited"
STEPS = {10: "--steps 700 --local-steps 5", 100: "--steps 1100"}
OURS = {
    "local": "--backend local",
    "ray-2": "--actors 2 --no-dashboard",  # as Flower runs
    "ray": "",
}


def write_shards(folder: Path, agents: int) -> None:
    """The same files for every system."""
    data = load_dataset(WalkConfig(data="fashion-mnist"))
    x, y, count = data.features, data.labels.astype(np.int64), len(data.labels) - data.test_rows
    (folder / "sites").mkdir(parents=True)
    for agent, rows in enumerate(np.split(np.random.default_rng(0).permutation(count), agents)):
        np.savez(folder / f"sites/{agent}.npz", x=x[rows], y=y[rows])
    np.savez(folder / "test.npz", x=x[count:], y=y[count:])


def run(command: list[str], limit: float) -> tuple[float, list[tuple[float, str]]]:
    """When it began, and each line that it printed, with its time."""
    began, env = time.time(), os.environ | QUIET
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=env, process_group=0, **pipes) as process:
        timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        lines = [(time.time(), line.strip()) for line in process.stdout]
        timer.cancel()
    if process.returncode > 0:
        raise SystemExit("\n".join(line for _, line in lines))
    return began, lines


def ours(name: str, folder: str, agents: int, seed: int, limit: float) -> str:
    """Until the model is saved and scored on the whole test set, after a fixed number of steps."""
    with tempfile.TemporaryDirectory() as out:
        flags = (
            f"--data {folder}/sites/{{agent}}.npz --test-data {folder}/test.npz --seed {seed}"
            f" --graph small-world:{agents} --out {out} {WALK} {STEPS[agents]} {OURS[name]}"
        )
        began, _ = run([sys.executable, "-m", "learners.run", *flags.split()], limit)
        path, whole = Path(out, "summary.json"), time.time() - began
        seconds, accuracy = (
            path.stat().st_mtime - began,
            json.loads(path.read_text())["test_accuracy"],
        )
    missed = ", which misses the target" * (accuracy < TARGET)
    return f"{seconds:.1f} s ({whole:.1f} s to exit), accuracy {accuracy:.4f}{missed}"


def peer(name: str, python: Path, folder: str, agents: int, seed: int, limit: float) -> str:
    """Until its first round that reaches the target."""
    flags = f"{folder} --agents {agents} --seed {seed} --target {TARGET} {PEERS[name, agents]}"
    began, lines = run([str(python), "-m", f"benchmarks.federated.{name}", *flags.split()], limit)
    for moment, line in lines:
        if line.startswith("accuracy"):
            return f"{moment - began:.1f} s ({time.time() - began:.1f} s to exit), {line}"
    return f"not there after {time.time() - began:.0f} s"


def main(
    peers_python: Path,
    agents: tuple[int, ...] = (10, 100),
    seeds: tuple[int, ...] = (1, 2, 3),
    systems: tuple[str, ...] = (*OURS, "flower", "dpsgd"),
    limit: float = 90,
) -> None:
    """`peers_python` can import flwr and decentralizepy. A run is ended after `limit` seconds."""
    for count in agents:
        with tempfile.TemporaryDirectory() as folder:
            write_shards(Path(folder), count)
            for seed in seeds:
                for name in systems:
                    if name in OURS:
                        result = ours(name, folder, count, seed, limit)
                    else:
                        result = peer(name, peers_python, folder, count, seed, limit)
                    print(f"{count} agents, seed {seed}, {name}: {result}", flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
