"""Rescales data for training, and folds that into the weights afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from learners.walk.model import Table
from rankwalk.arrays import Array

MAX_WHITENED = 2000


@dataclass(frozen=True)
class Scaling:
    mean: Array
    factor: Array
    """[features], or [features, features] where they are also decorrelated."""
    label_mean: Array | float = 0.0
    label_scale: float = 1.0

    def apply(self, table: Table) -> Table:
        centred, labels = table.features - self.mean, table.labels
        features = centred @ self.factor if self.factor.ndim == 2 else centred * self.factor
        return Table(
            features, (labels - self.label_mean) / self.label_scale if labels.ndim == 2 else labels
        )

    def for_raw_features(self, weight: Array, bias: Array) -> tuple[Array, Array]:
        raw = weight @ self.factor.T if self.factor.ndim == 2 else weight * self.factor
        return raw, bias - raw @ self.mean

    def for_raw_labels(self, weight: Array, bias: Array) -> tuple[Array, Array]:
        return weight * self.label_scale, bias * self.label_scale + self.label_mean


def fit_scaling(shards: Sequence[Table], whiten: bool) -> Scaling:
    """From each agent's moments, with every agent counting the same, as in f."""

    def over_agents(values: Iterable[Array]) -> Array:
        return np.asarray(sum(values) / len(shards))

    def moments(columns: list[Array]) -> tuple[Array, Array]:
        mean = over_agents(x.mean(axis=0, dtype=np.float64) for x in columns)
        spread = np.sqrt(over_agents(np.square(x - mean).mean(axis=0) for x in columns))
        return mean, np.where(spread > 1e-13 * np.abs(mean), spread, 0)  # else it is constant

    mean, spread = moments([shard.features for shard in shards])
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    if whiten and len(mean) <= MAX_WHITENED:
        standard = ((shard.features - mean) * factor for shard in shards)
        values, vectors = np.linalg.eigh(over_agents(x.T @ x / len(x) for x in standard))
        kept = values > 1e-13 * values[-1]
        factor = factor[:, None] * (vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T)
    if shards[0].labels.ndim == 1:
        return Scaling(mean, factor)
    label_mean, label_spread = moments([shard.labels for shard in shards])
    return Scaling(mean, factor, label_mean, float(np.linalg.norm(label_spread)) or 1.0)
