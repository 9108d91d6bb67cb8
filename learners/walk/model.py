"""What the walk needs of a model, and of an agent's data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.random import Generator

from rankwalk.arrays import Array, Arrays


class Table(NamedTuple):
    features: Array
    labels: Array
    """[rows] int64 classes, or [rows, outputs] real values."""

    def rows(self, index: Array | slice) -> "Table":
        return Table(self.features[index], self.labels[index])


Shard = Table | Callable[[Any], Any]
"""An agent's rows, or its own f_i."""


def draw_batch(shard: Shard, rng: Generator, size: int) -> Shard:
    if isinstance(shard, Table) and len(shard.labels) > size:
        return shard.rows(rng.integers(0, len(shard.labels), size))
    return shard


class Model(Protocol):
    """`x` is the flat vector that is trained. `buffers` travel with it, and are not trained."""

    def initial(self) -> tuple[Array, Array]:
        """x and the buffers."""

    def loss(
        self, x: Array, buffers: Array, batch: Shard, seed: int, gradient: Array | None
    ) -> float:
        """The loss in training. It updates `buffers`, and writes `gradient` if that is given."""

    def evaluate(self, x: Array, buffers: Array, batches: Sequence[Shard]) -> list["Score"]: ...

    def weights(self, x: Array, buffers: Array) -> Arrays:
        """The model as a torch state dict."""


@dataclass(frozen=True)
class Score:
    loss: float
    accuracy: float = 0.0
