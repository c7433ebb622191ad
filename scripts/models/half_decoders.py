"""Exports one decoding step of distilgpt2 in float32 and in float16, with PyTorch's default exporter.

The older TorchScript exporter is of no use here: it promotes most of a float16 GPT-2's weights to float32.
"""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from scripts.models.real.generation import _Step
from scripts.models.real.sources import exports

NAME = "distilbert/distilgpt2"


def _export(folder: Path, dtype: torch.dtype) -> Path:
    model = AutoModelForCausalLM.from_pretrained(NAME).to(dtype)
    heads = model.config.n_head
    past = torch.zeros(model.config.n_layer, 2, 1, heads, 3, model.config.n_embd // heads, dtype=dtype)
    example = {"ids": torch.tensor([[1, 2]]), "mask": torch.ones(1, 5, dtype=torch.int64), "past": past}
    free_axes = {"ids": {1: "new"}, "mask": {1: "all"}, "past": {4: "old"}}
    [(_, path)] = exports(folder, _Step(model.transformer, model.lm_head), example, free_axes, ["dynamo"])
    return path


def float32_and_float16(folder: Path) -> tuple[Path, Path]:
    """What `folder` already holds is reused."""
    with torch.no_grad():
        return _export(folder / NAME, torch.float32), _export(folder / f"{NAME}-float16", torch.float16)
