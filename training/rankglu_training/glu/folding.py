"""Exact rewrites of a trained network that ONNX Runtime runs faster. Export checks the result."""

import torch
from torch import Tensor, nn

from rankglu_training.glu.network import Block, Mixing


def fold(network: nn.Module) -> nn.Module:
    """In place; afterwards the network can only be exported, not called."""
    for block in [module for module in network.modules() if isinstance(module, Block)]:
        block.attention.set_submodule("mix", FusedMixing(block.attention.mix))
        block.set_submodule("norm2", ByRow(block.norm2))
    return network


class FusedMixing(nn.Module):
    """ONNX Runtime's own attention, which never holds all N x N weights at once."""

    def __init__(self, mix: Mixing) -> None:
        super().__init__()
        self.heads, self.scale = mix.heads, mix.scale

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (q, k, v),
            {"num_heads": self.heads, "scale": self.scale},
            dtype=q.dtype,
            shape=q.shape,
            version=1,
        )


class ByRow(nn.Module):
    """Keeps a layer norm from being fused with the sum before it: that kernel is ten times slower."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        rows: Tensor = self.layer(x.flatten(0, 1))
        return rows.view(x.shape)
