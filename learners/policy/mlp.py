"""The small torso and policy, built for a CPU: a few large matrix products and little else."""

import torch
from torch import Tensor, nn

from learners.policy.config import NetworkConfig, Signature
from learners.policy.layers import Choose, embedding, feed_forward


class MlpTorso(nn.Module):
    """A residual MLP on the value, the magnitude and the support of each entry."""

    def __init__(self, signature: Signature, config: NetworkConfig) -> None:
        super().__init__()
        a, b, c = signature.sides
        self.embed = nn.Linear(3 * a * b * c, config.width)
        self.blocks = nn.ModuleList(
            feed_forward(config.width, config.width) for _ in range(config.depth)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tensor: Tensor, history: Tensor, progress: Tensor) -> Tensor:
        """[B, 1, width]. The tensor alone decides the rank, so the rest is not read."""
        size = tensor.abs()
        x = self.embed(torch.cat([tensor, size, 1 - size.clamp(max=1)], dim=1))
        for block in self.blocks:
            x = x + block(x)
        out: Tensor = self.norm(x)[:, None]
        return out


class GatedPolicy(nn.Module):
    """For each token, one hidden layer that the tokens before it scale and shift."""

    def __init__(self, signature: Signature, config: NetworkConfig) -> None:
        super().__init__()
        sizes, width = signature.token_sizes, config.width
        self.context = nn.ModuleList(nn.Linear(width, width) for _ in sizes[1:])
        self.out = nn.ModuleList(nn.Linear(width, size) for size in sizes)
        self.scale = nn.ModuleList(embedding(size, width) for size in sizes[:-1])
        self.shift = nn.ModuleList(embedding(size, width) for size in sizes[:-1])

    def forward(self, memory: Tensor, tokens: Tensor) -> list[Tensor]:
        """The logits of each of the tokens [B, K, T], given those before it."""
        return self.unroll(memory, lambda t, _: tokens[..., t])

    def unroll(self, memory: Tensor, choose: Choose) -> list[Tensor]:
        """Show `choose` each token's logits, [B, 1 or K, size], and go on from its choice."""
        logits = [self.out[0](memory)]
        token = choose(0, logits[0])
        scale, shift = self.scale[0](token), self.shift[0](token)
        for t in range(1, len(self.out)):
            context = self.context[t - 1](memory)
            logits.append(self.out[t](torch.addcmul(shift, scale, context).add_(context).relu_()))
            token = choose(t, logits[t])
            if t < len(self.scale):
                scale, shift = self.scale[t](token).add_(scale), self.shift[t](token).add_(shift)
        return logits
