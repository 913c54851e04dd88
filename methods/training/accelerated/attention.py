"""Self-attention with dropout for small heads, which the fused CPU kernel of torch does not support."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from eegboard.methods.training.accelerated.pointwise import LOG2_E, sample_dropout_mask

MAX_UNSHIFTED_EXPONENT = 40  # scores with a smaller magnitude are exponentiated without subtracting their maximum
CHUNK_BYTES = 2**20  # of attention scores, so that a chunk of heads stays in the processor cache


def apply_braindecode_attention(layer: Any, x: Tensor, mask: Tensor | None = None) -> Tensor | None:
    """Compute braindecode's `MultiHeadAttention` of `x` (batch, token, width), or return None if unsupported."""
    if mask is not None or x.ndim != 3 or layer.att_drop >= 1:
        return None
    projections = (layer.queries, layer.keys, layer.values)
    weight = torch.cat([projection.weight for projection in projections])
    bias = torch.cat([projection.bias for projection in projections])
    dropout_probability = layer.att_drop if layer.training else 0.0
    attended = _compute_attention(functional.linear(x, weight, bias), layer.num_heads, dropout_probability)
    return layer.projection(attended)


def apply_torch_attention(
    layer: nn.MultiheadAttention, query: Tensor, *key_and_value: Any, need_weights: bool = True, **masks: Any
) -> tuple[Tensor, None] | None:
    """Compute unmasked self-attention of `query` (batch, token, width), or return None if unsupported."""
    is_standard_layer = layer.batch_first and layer.bias_k is None and not layer.add_zero_attn and layer.dropout < 1
    is_self_attention = len(key_and_value) == 2 and all(tensor is query for tensor in key_and_value)
    has_mask = any(mask is not None and mask is not False for mask in masks.values())
    if not (is_standard_layer and is_self_attention) or need_weights or has_mask or query.ndim != 3 or query.is_nested:
        return None
    projected = functional.linear(query, layer.in_proj_weight, layer.in_proj_bias)
    dropout_probability = layer.dropout if layer.training else 0.0
    return layer.out_proj(_compute_attention(projected, layer.num_heads, dropout_probability)), None


def _compute_attention(projected: Tensor, head_count: int, dropout_probability: float) -> Tensor:
    """Map concatenated queries, keys and values (batch, token, 3 × width) to the output (batch, token, width)."""
    batch_size, token_count, _ = projected.shape
    qkv = projected.unflatten(2, (3, -1)).permute(2, 0, 3, 1).reshape(3, batch_size * head_count, -1, token_count)
    return _Attention.apply(qkv, dropout_probability).view(batch_size, -1, token_count).mT


class _Attention(torch.autograd.Function):
    """Attention over queries, keys and values of shape (3, head, feature, token).

    With tokens on the last axis, every product and sum is vectorized along that axis. The weights (head, key, query)
    stay unnormalized, and their sums divide the much smaller output.
    """

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, dropout_probability: float) -> Tensor:
        queries, keys, values = qkv
        head_count, feature_count, token_count = values.shape
        ctx.scale = feature_count**-0.5
        queries = queries * (ctx.scale * LOG2_E)
        squared_score_bound = (queries.square().sum(1).amax(1) * keys.square().sum(1).amax(1)).max()
        needs_shift = not squared_score_bound < MAX_UNSHIFTED_EXPONENT**2
        output = torch.empty_like(values)
        weight_sums = values.new_empty(head_count, 1, token_count)
        heads_per_chunk = max(1, CHUNK_BYTES // (values.itemsize * token_count**2))
        ctx.chunks = []
        for start_index in range(0, head_count, heads_per_chunk):
            heads = slice(start_index, start_index + heads_per_chunk)
            weights = torch.bmm(keys[heads].mT, queries[heads])
            if needs_shift:
                weights.sub_(weights.amax(1, keepdim=True))
            weights.exp2_()
            torch.sum(weights, 1, keepdim=True, out=weight_sums[heads])
            mask = sample_dropout_mask(weights, dropout_probability) if dropout_probability else weights.new_ones(())
            torch.bmm(values[heads], weights * mask, out=output[heads])
            ctx.chunks.append((heads, weights, mask))
        output.div_(weight_sums)
        ctx.save_for_backward(qkv, output, weight_sums)
        return output

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, None]:
        qkv, output, weight_sums = ctx.saved_tensors
        queries, keys, values = qkv
        output_gradient = output_gradient.contiguous() / weight_sums
        softmax_offset = (output_gradient * output).sum(1, keepdim=True)
        qkv_gradient = torch.empty_like(qkv)
        for heads, weights, mask in ctx.chunks:
            masked_weights = weights * mask
            torch.bmm(output_gradient[heads], masked_weights.mT, out=qkv_gradient[2, heads])
            score_gradient = torch.bmm(values[heads].mT, output_gradient[heads])
            score_gradient.mul_(masked_weights).addcmul_(weights, softmax_offset[heads], value=-1)
            torch.bmm(keys[heads], score_gradient, out=qkv_gradient[0, heads])
            torch.bmm(queries[heads], score_gradient.mT, out=qkv_gradient[1, heads])
        qkv_gradient[:2] *= ctx.scale
        return qkv_gradient, None
