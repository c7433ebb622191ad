"""A decoder of transformers with its KV cache as plain tensors, under the names that Optimum gives them."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedModel


class _Step(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        output = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True)
        return output.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export_causal_lm(model: PreTrainedModel, path: Path, *, dynamo: bool, names_outputs: bool = True) -> None:
    """Writes the model, which gives logits for every token, and its config files beside it."""
    # The exporters take a size of 0 or 1 for a constant, so the example has two new tokens and three old ones.
    with torch.no_grad():
        layers = model(torch.tensor([[1, 2, 3]]), use_cache=True).past_key_values.layers
    past = [tensor.contiguous() for layer in layers for tensor in (layer.keys, layer.values)]
    example = (torch.tensor([[1, 2]]), torch.ones(1, 5, dtype=torch.int64), torch.tensor([[3, 4]]), past)
    caches = [f"{layer}.{half}" for layer in range(len(layers)) for half in ("key", "value")]
    axes = {"input_ids": {1: "new"}, "attention_mask": {1: "all"}, "position_ids": {1: "new"}}
    axes |= {f"past_key_values.{cache}": {2: "old"} for cache in caches}
    free = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Step(model).eval(),
            example,
            path,
            input_names=list(axes),
            output_names=["logits", *(f"present.{cache}" for cache in caches)] if names_outputs else None,
            dynamo=dynamo,
            verbose=False,
            **({"dynamic_shapes": (*free[:3], free[3:])} if dynamo else {"dynamic_axes": axes}),
        )
    model.config.save_pretrained(path.parent)
    model.generation_config.save_pretrained(path.parent)
