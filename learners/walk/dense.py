"""The linear, logistic and MLP models: one stack of dense layers, differentiated by hand.

This is faster than autograd, and spares each actor torch's two seconds and 130 MB.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learners.walk.model import Score, Shard, Table
from learners.walk.randomness import Stream, generator
from learners.walk.scaling import Scaling
from rankwalk.arrays import Array, Arrays


@dataclass(frozen=True)
class Dense:
    widths: tuple[int, ...]
    """Inputs, hidden layers and outputs."""
    seed: int
    scaling: Scaling | None = None
    """What was done to the data, which `weights` and `evaluate` undo."""

    def initial(self) -> tuple[Array, Array]:
        """Zero for a single layer; else torch's default for `Linear`."""
        rng, parts = generator(self.seed, Stream.MODEL), []
        for inputs, outputs in itertools.pairwise(self.widths):
            parts.append(rng.uniform(-1, 1, (inputs + 1) * outputs) / np.sqrt(inputs))
        x = np.concatenate(parts)
        x = np.zeros_like(x) if len(parts) == 1 else x.astype(np.float32)
        return x, x[:0]

    def loss(
        self, x: Array, buffers: Array, batch: Shard, seed: int, gradient: Array | None
    ) -> float:
        assert isinstance(batch, Table)
        layers = self._layers(x)
        *inputs, output = _forward(layers, batch.features)
        loss, slope = _loss(output, batch.labels)
        if gradient is not None:
            for depth, (d_weight, d_bias) in reversed(list(enumerate(self._layers(gradient)))):
                np.matmul(slope.T, inputs[depth], out=d_weight)
                slope.sum(axis=0, out=d_bias)
                if depth:
                    slope = (slope @ layers[depth][0]) * (inputs[depth] > 0)
        return loss

    def evaluate(self, x: Array, buffers: Array, batches: Sequence[Shard]) -> list[Score]:
        layers, scores = self._layers(x), []
        unit = self.scaling.label_scale**2 if self.scaling else 1.0
        for batch in batches:
            assert isinstance(batch, Table)
            output = _forward(layers, batch.features)[-1]
            right = np.mean(output.argmax(axis=1) == batch.labels) if batch.labels.ndim == 1 else 0
            scores.append(Score(unit * _loss(output, batch.labels)[0], float(right)))
        return scores

    def weights(self, x: Array, buffers: Array) -> Arrays:
        """For `Linear`, or for a `Sequential` of those with a `ReLU` between each two."""
        layers = self._layers(x.astype(np.float64))
        if self.scaling:
            layers[0] = self.scaling.for_raw_features(*layers[0])
            layers[-1] = self.scaling.for_raw_labels(*layers[-1])
        prefixes = [f"{2 * depth}." for depth in range(len(layers))] if len(layers) > 1 else [""]
        return {
            prefix + name: array.astype(x.dtype)
            for prefix, layer in zip(prefixes, layers, strict=True)
            for name, array in zip(("weight", "bias"), layer, strict=True)
        }

    def _layers(self, x: Array) -> list[tuple[Array, Array]]:
        layers, start = [], 0
        for inputs, outputs in itertools.pairwise(self.widths):
            middle = start + inputs * outputs
            layers.append((x[start:middle].reshape(outputs, inputs), x[middle : middle + outputs]))
            start = middle + outputs
        return layers


def _forward(layers: list[tuple[Array, Array]], features: Array) -> list[Array]:
    """The input of each layer, then the output of the last."""
    values = [features]
    for depth, (weight, bias) in enumerate(layers, 1):
        value = values[-1] @ weight.T
        value += bias
        values.append(np.maximum(value, 0, out=value) if depth < len(layers) else value)
    return values


def _loss(output: Array, labels: Array) -> tuple[float, Array]:
    """Cross-entropy or half the squared error, as a mean over rows; and its slope by `output`."""
    count = len(labels)
    if labels.ndim == 2:
        error = output - labels
        return float(np.square(error).sum()) / (2 * count), error / count
    shifted, right = output - output.max(axis=1, keepdims=True), (np.arange(count), labels)
    slope = np.exp(shifted)
    totals = slope.sum(axis=1, keepdims=True)
    slope /= totals
    slope[right] -= 1
    return float((np.log(totals[:, 0]) - shifted[right]).sum()) / count, slope / count
