"""Muon for the hidden matrices, AdamW for everything else."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from learners.policy.network import Network
from rankwalk.arrays import Arrays

MOMENTUM = 0.9


class Optimizer:
    """Muon (Jordan et al. 2024) steps along the orthogonalised momentum of a matrix.

    `torch.optim.Muon` always orthogonalises in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, network: Network, weight_decay: float) -> None:
        outputs = {network.value, *network.policy.out}
        hidden = {
            m.weight for m in network.modules() if isinstance(m, nn.Linear) and m not in outputs
        }
        named = dict(network.named_parameters())
        self._matrices = {name: p for name, p in named.items() if p in hidden}
        self._others = {name: p for name, p in named.items() if p not in hidden}
        self._weight_decay = weight_decay
        self._state = {f"mean/{name}": torch.zeros_like(p) for name, p in named.items()}
        for name, p in self._others.items():
            self._state[f"square/{name}"] = torch.zeros_like(p)
            self._state[f"step/{name}"] = torch.zeros((), device=p.device)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for name, p in self._matrices.items():
            mean = self._state[f"mean/{name}"].lerp_(_gradient(p), 1 - MOMENTUM)
            direction = orthogonalise(_gradient(p).lerp(mean, MOMENTUM))
            # Scaled to the size of an AdamW step, so that one rate serves both.
            size = rate * 0.2 * max(p.shape) ** 0.5
            p.mul_(1 - rate * self._weight_decay).sub_(direction, alpha=size)
        others: list[Tensor] = list(self._others.values())
        means, squares, steps = (
            [self._state[f"{kind}/{name}"] for name in self._others]
            for kind in ("mean", "square", "step")
        )
        adamw(
            *(others, [_gradient(p) for p in others], means, squares, [], steps),
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=0.99,
            lr=rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def snapshot(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self._state.items()}

    def restore(self, state: Arrays) -> None:
        for name, value in self._state.items():
            value.copy_(torch.tensor(state[name]))


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1, by four Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (torch.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    out: Tensor = x.T if tall else x
    return out


def _gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None, "every parameter takes part in the loss"
    return parameter.grad
