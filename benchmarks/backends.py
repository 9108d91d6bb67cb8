"""Steady speed of `--backend ray` beside `--backend local`, each using the whole machine."""

import argparse

from benchmarks.command import run_command


def steady_rates(metrics: list[dict[str, float]]) -> list[float]:
    """Per second, from when both halves have started until before the run winds down."""
    first, *_, last, _ = (row for row in metrics if row["simulations"] and row["examples"])
    seconds = last["seconds"] - first["seconds"]
    return [
        (last[key] - first[key]) / seconds for key in ("simulations", "evaluations", "examples")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    _, flags = parser.parse_known_args()
    print("backend  simulations/s  evaluations/s  training examples/s")
    rates = {}
    for backend in ("local", "ray"):
        run = run_command(["--backend", backend, "--stop-at-rank", "0", "--minutes", "1", *flags])
        simulations, evaluations, examples = rates[backend] = steady_rates(run.metrics)
        print(f"{backend:7}  {simulations:13,.0f}  {evaluations:13,.0f}  {examples:19,.0f}")
    print(f"ray / local simulations: {rates['ray'][0] / rates['local'][0]:.2f}x")


if __name__ == "__main__":
    main()
