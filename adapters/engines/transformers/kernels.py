"""Faster forms of the two operations that a decoding step spends its time in."""

import platform
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.pytorch_utils import Conv1D

_ATTENTION_NAME = "diglot_sdpa"


def speed_up(network: PreTrainedModel) -> None:
    if network.config._attn_implementation == "sdpa" and network.is_backend_compatible():
        AttentionInterface.register(_ATTENTION_NAME, _grouped_attention)
        AttentionMaskInterface.register(_ATTENTION_NAME, sdpa_mask)
        network.set_attn_implementation(_ATTENTION_NAME)
    if platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available():
        _pack_linear_layers(network)


def _grouped_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Given a mask, transformers copies the whole cache once for each head that shares it.

    With one token a row, those heads can pass for several queries of one head.
    """
    mask = options.pop("attention_mask", mask)
    rows, heads, count, size = query.shape
    plain = options.get("position_bias") is None and (mask is None or mask.shape[1] == 1)
    if count > 1 or not plain:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    grouped = query.reshape(rows, key.shape[1], -1, size)
    scale = options.get("scaling")
    output = nn.functional.scaled_dot_product_attention(grouped, key, value, mask, scale=scale)
    return output.reshape(rows, 1, heads, -1), None


class PackedLinear(nn.Module):
    """A float32 linear layer in oneDNN's layout, as `torch.compile` makes for a frozen model."""

    def __init__(self, layer: nn.Linear | Conv1D) -> None:
        super().__init__()
        self._transposed = isinstance(layer, Conv1D)
        weight = (layer.weight.T if self._transposed else layer.weight).detach().contiguous()
        self.out_features, self.in_features = weight.shape
        self.bias = layer.bias
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)

    @cached_property
    def weight(self) -> Tensor:
        """Unpacked only for the few models that read it."""
        weight: Tensor = self._packed.to_dense()
        return weight.T if self._transposed else weight

    def forward(self, states: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise.default
        output: Tensor = linear(states, self._packed, self.bias, "none", [], "")
        return output


def _pack_linear_layers(module: nn.Module) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = module.get_submodule(name)
        if type(child) is not nn.Linear and type(child) is not Conv1D:
            _pack_linear_layers(child)
        elif child.weight.dtype == torch.float32 and child.weight.is_cpu:
            module.register_module(name, PackedLinear(child))
