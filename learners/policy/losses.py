"""The two training losses."""

import torch
from torch import Tensor


def policy_loss(logits: list[Tensor], tokens: Tensor) -> Tensor:
    """Mean negative log-likelihood of the actions `tokens` [B, K, T], in nats per action."""
    losses = []
    for t, scores in enumerate(logits):
        chosen = tokens[..., t].long().view(*scores.shape[:2], -1)
        losses.append(-scores.float().log_softmax(dim=2).gather(2, chosen).mean())
    return torch.stack(losses).sum()


def quantile_loss(quantiles: Tensor, target: Tensor) -> Tensor:
    """The pinball loss, which takes column i of Q to the quantile at level (i + 1/2) / Q."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=quantiles.device) + 0.5) / count
    error = target[:, None] - quantiles
    return torch.maximum(levels * error, (levels - 1) * error).mean()
