"""How near the optimal f the defaults end, on least squares with very different shards."""

import tempfile

import networkx as nx

from learners.run import WalkConfig, train
from tests import walks

GRAPHS = {
    "star of 10": nx.star_graph(9),
    "ring of 10": nx.cycle_graph(10),
    "irregular directed, 9 nodes": walks.irregular_digraph(),
    "directed cycle of 40 with a hub": walks.hub_graph(),
}


def main() -> None:
    for name, graph in GRAPHS.items():
        excess = []
        for seed in range(1, 6):
            data = walks.uneven_regression(len(graph), seed)
            with tempfile.TemporaryDirectory() as out:
                config = WalkConfig(model="linear", backend="local", seed=seed, out=out)
                result = train(config, quiet=True, graph=graph, data=data)
            found, best = walks.least_squares(data, result.weights)
            excess.append(f"{found / best - 1:.3%}")
        print(f"{name}, {result.summary['steps']:,} steps: {', '.join(excess)}", flush=True)


if __name__ == "__main__":
    main()
