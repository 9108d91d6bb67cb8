"""Answers batches of positions with sampled actions and values."""

import numpy as np
import torch

from learners.policy.device import Device
from learners.policy.network import Network, load_weights
from rankwalk.arrays import Arrays, concatenate


class NetworkEvaluator:
    def __init__(
        self, network: Network, samples: int, device: Device, rng: np.random.Generator
    ) -> None:
        self._network = network.to(device.name).eval()
        self._samples, self._device, self._rng = samples, device, rng

    def evaluate(self, request: Arrays) -> Arrays:
        """`tokens` [positions, samples, tokens per action] and `value` [positions]."""
        pieces = self._device.pieces(request, self._network.bytes_per_row)
        return concatenate([self._act(piece) for piece in pieces])

    def _act(self, request: Arrays) -> Arrays:
        shape = (len(self._network.policy.out), len(request["tensor"]), self._samples)
        inputs = self._device.tensors({**request, "uniform": self._rng.random(shape, np.float32)})
        with torch.inference_mode(), self._device.autocast():
            tokens, value = self._network.act(inputs, inputs["uniform"])
            return {"tokens": tokens.short().cpu().numpy(), "value": value.cpu().numpy()}

    def load(self, weights: Arrays) -> None:
        load_weights(self._network, weights)
