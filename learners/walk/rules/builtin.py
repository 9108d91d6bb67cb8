"""The update rules that come with rankwalk, each one pass over memory."""

import inspect
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rankwalk.arrays import Array, Arrays
from rankwalk.jit import kernel

ADAM_DECAY = 0.999
TINY = 1e-30
"""Momentum below this is dropped: it would go on to subnormal numbers, which are slow."""
NUMPY_NUMBERS, CALL_NUMBERS = 10**8, 5000
"""Loading a kernel takes about a second, so a process first updates this many numbers with numpy.
The bits are the same. A call counts as the second figure."""
_updates = itertools.count(1)


@dataclass(frozen=True)
class Sgd:
    """x = x - η g."""

    eta: float

    def init(self, x: Array) -> Arrays:
        return {}

    def update(self, x: Array, state: Arrays, gradient: Array, step: int) -> None:
        gradient *= self.eta
        x -= gradient


@dataclass(frozen=True)
class Adaptive:
    """Algorithm 1 of Sun, Li and Wang (ICML 2022).

    m = θ m + (1 - θ) g,   v = v + g²,   x = x - η m / sqrt(v + δ)
    """

    eta: float
    theta: float
    delta: float

    @property
    def roles(self) -> dict[str, str]:
        """For --compress. With θ = 0, the next step does not read m."""
        return {"m": "momentum" if self.theta else "unused", "v": "squares"}

    def init(self, x: Array) -> Arrays:
        return {"m": np.zeros_like(x), "v": np.zeros_like(x)}

    def update(self, x: Array, state: Arrays, gradient: Array, step: int) -> None:
        m, v, rates = state["m"], state["v"], np.array(self._rates(step)[:], x.dtype)
        if next(_updates) * (len(x) + CALL_NUMBERS) > NUMPY_NUMBERS:
            _in_one_pass(x, m, v, gradient, rates)
        else:
            x[:], m[:], v[:] = inspect.unwrap(_moved)(x, m, v, gradient, rates)

    def metric(self, state: Arrays, step: int) -> Array:
        """What the step is divided by."""
        rates = self._rates(step)
        divisor: Array = np.sqrt(state["v"] + rates.inside) + rates.outside
        return divisor

    def _rates(self, step: int) -> _Rates:
        return _Rates(self.eta, self.theta, 1 - self.theta, 1, 1, self.delta, 0)


class Adam(Adaptive):
    """Kingma and Ba's rule, with θ as β₁, δ as ε, and β₂ = 0.999."""

    def _rates(self, step: int) -> _Rates:
        theta = self.theta
        first, second = 1 - theta ** (step + 1), math.sqrt(1 - ADAM_DECAY ** (step + 1))
        eta, epsilon = self.eta * second / first, self.delta * second
        return _Rates(eta, theta, 1 - theta, ADAM_DECAY, 1 - ADAM_DECAY, 0, epsilon)


class _Rates(NamedTuple):
    eta: float
    m_keep: float
    m_take: float
    v_keep: float
    v_take: float
    inside: float
    """What is added to v inside the square root, and then outside it."""
    outside: float


@kernel
def _in_one_pass(x: Array, m: Array, v: Array, g: Array, packed: Array) -> None:
    """The `_Rates` come as an array, whose type numba tells several times faster than a tuple's."""
    rates = packed[0], packed[1], packed[2], packed[3], packed[4], packed[5], packed[6]
    for i in range(len(x)):
        x[i], m[i], v[i] = _moved(x[i], m[i], v[i], g[i], rates)


@kernel
def _moved(x: Any, m: Any, v: Any, g: Any, rates: Any) -> tuple[Any, Any, Any]:
    """The new x, m and v, for numbers or for arrays."""
    eta, m_keep, m_take, v_keep, v_take, inside, outside = rates
    mean, square = m_keep * m + m_take * g, v_keep * v + v_take * g * g
    moved = x - eta * mean / (np.sqrt(square + inside) + outside)
    return moved, mean * (np.abs(mean) > np.float32(TINY)), square
