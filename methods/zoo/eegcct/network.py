"""The compact convolutional transformer."""

import torch
from torch import Tensor, nn

EMBEDDING_SIZE = 64
KERNEL_SIZE = 24  # samples
DROPOUT = 0.1


class TransformerBlock(nn.Module):
    """Attention without a layer norm, then a pre-norm MLP, as in the authors' model.

    Parameters
    ----------
    heads : int
        The number of attention heads.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(EMBEDDING_SIZE, heads, DROPOUT, batch_first=True)
        self.attention.register_parameter("in_proj_bias", None)
        self.dropout = nn.Dropout(DROPOUT)
        self.mlp = nn.Sequential(
            nn.LayerNorm(EMBEDDING_SIZE),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.Dropout(DROPOUT),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(x, x, x, need_weights=False)[0])
        return x + self.mlp(x)


class EEGCCT(nn.Module):
    """Maps trials of shape (batch, n_chans, n_times) to logits of shape (batch, n_outputs).

    Parameters
    ----------
    n_chans, n_outputs, n_times : int
        The numbers of channels, classes and samples.
    blocks, heads : int
        The number of transformer blocks, and of attention heads in each.
    bfloat16 : bool
        Whether the encoder trains in bfloat16 on a CPU. Weights and prediction stay in float32.
    """

    def __init__(
        self, n_chans: int, n_outputs: int, n_times: int, blocks: int = 3, heads: int = 4, bfloat16: bool = False
    ) -> None:
        super().__init__()
        if n_times < KERNEL_SIZE:
            raise ValueError(f"n_times must be >= the kernel size {KERNEL_SIZE}, got {n_times}.")
        self.trains_in_bfloat16 = bfloat16
        self.tokenizer = nn.Sequential(
            nn.Conv2d(1, EMBEDDING_SIZE, (n_chans, 1), bias=False),
            nn.Conv2d(EMBEDDING_SIZE, EMBEDDING_SIZE, (1, KERNEL_SIZE), bias=False),
        )
        self.positions = nn.Parameter(torch.zeros(n_times - KERNEL_SIZE + 1, EMBEDDING_SIZE))
        self.encoder = nn.Sequential(
            nn.Dropout(DROPOUT), *(TransformerBlock(heads) for _ in range(blocks)), nn.LayerNorm(EMBEDDING_SIZE)
        )
        self.pooling = nn.Linear(EMBEDDING_SIZE, 1)
        self.classifier = nn.Linear(EMBEDDING_SIZE, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.tokenizer(x.unsqueeze(1)).squeeze(2).mT.contiguous() + self.positions
        use_bfloat16 = self.trains_in_bfloat16 and self.training and x.is_cpu
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            tokens = self.encoder(tokens.bfloat16() if use_bfloat16 else tokens).float()
        pooling_weights = self.pooling(tokens).mT.softmax(dim=2)
        return self.classifier((pooling_weights @ tokens).squeeze(1))
