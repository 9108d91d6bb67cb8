"""Where each token goes. Routes depend on the seed alone, so they are drawn before training."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankwalk.arrays import Array
from rankwalk.jit import kernel

REPORTS = 50
MAX_REPORT_GAP = 2000


@dataclass(frozen=True)
class WalkTimetable:
    route: Array
    """[tokens, steps of each] int32: the agent that takes each step."""
    hosts: Array
    """[agents]: the host of each."""
    mixing: list[dict[int, float]]
    """For each token, the weights of those that are merged into it."""
    merge_every: int

    @property
    def length(self) -> int:
        return int(self.route.shape[1])

    def host(self, token: int, step: int) -> int:
        return int(self.hosts[self.route[token, min(step, self.length - 1)]])

    def next_report(self, step: int) -> int:
        return min(self.length, (step // self._report_gap + 1) * self._report_gap)

    def mixes(self, step: int) -> bool:
        return len(self.route) > 1 and step % self.merge_every == 0

    def listeners(self, token: int) -> Collection[int]:
        return self._listeners[token]

    def sources(self, token: int) -> Mapping[int, float]:
        return self.mixing[token]

    def messages(self, step: int) -> int:
        """Tokens sent from one agent to another before this step."""
        per_merge = sum(len(sources) - 1 for sources in self.mixing)
        return int(self._moves[min(step, self.length - 1)]) + step // self.merge_every * per_merge

    @cached_property
    def _report_gap(self) -> int:
        return min(MAX_REPORT_GAP, math.ceil(self.length / REPORTS))

    @cached_property
    def _moves(self) -> Array:
        return np.concatenate([[0], (np.diff(self.route) != 0).sum(axis=0).cumsum()])

    @cached_property
    def _listeners(self) -> list[list[int]]:
        listeners: list[list[int]] = [[] for _ in self.mixing]
        for token, sources in enumerate(self.mixing):
            for source in sources:
                listeners[source].append(token)
        return listeners


@kernel
def follow_chain(
    starts: Array, targets: Array, chances: Array, uniform: Array, route: Array
) -> None:
    """Fill `route` from its first entry on, for a transition matrix in CSR form."""
    for step in range(1, len(route)):
        edge, last = starts[route[step - 1]], starts[route[step - 1] + 1] - 1
        left = uniform[step] - chances[edge]
        while left >= 0 and edge < last:
            edge += 1
            left -= chances[edge]
        route[step] = targets[edge]
