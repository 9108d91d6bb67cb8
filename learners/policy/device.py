"""Where a network runs, and at what precision."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rankwalk.arrays import Arrays, chunks

ACTIVATION_BYTES = {"cpu": 1 << 29, "cuda": 1 << 32}


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    mixed_precision: bool = False

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.name, torch.bfloat16, enabled=self.mixed_precision)

    def tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.tensor(array, device=self.name) for name, array in arrays.items()}

    def pieces(self, table: Arrays, bytes_per_row: int) -> list[Arrays]:
        """Split a batch so that the activations of each piece fit in memory."""
        return chunks(table, max(1, ACTIVATION_BYTES[self.name] // bytes_per_row))


def has_gpu() -> bool:
    return torch.cuda.is_available()


def claim_device(gpu: bool, threads: int | None) -> Device:
    """Set torch's threads for this process. A GPU uses bfloat16 if it has that in hardware."""
    torch.set_num_threads(threads or min(8, torch.get_num_threads()))
    if gpu:
        return Device("cuda", torch.cuda.is_bf16_supported(including_emulation=False))
    return Device()
