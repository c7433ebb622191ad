"""Exports one decoding step of distilgpt2 in float32 and, after `model.half()` as users do, in float16."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from scripts.models.real.generation import _Step
from scripts.models.real.sources import exports

NAME = "distilbert/distilgpt2"


def _export(folder: Path, dtype: torch.dtype, exporters: Sequence[str]) -> Iterator[tuple[str, Path]]:
    model = AutoModelForCausalLM.from_pretrained(NAME).to(dtype)
    heads = model.config.n_head
    past = torch.zeros(model.config.n_layer, 2, 1, heads, 3, model.config.n_embd // heads, dtype=dtype)
    example = {"ids": torch.tensor([[1, 2]]), "mask": torch.ones(1, 5, dtype=torch.int64), "past": past}
    free_axes = {"ids": {1: "new"}, "mask": {1: "all"}, "past": {4: "old"}}
    return exports(folder, _Step(model.transformer, model.lm_head), example, free_axes, exporters)


def float32_and_float16(folder: Path, exporters: Sequence[str]) -> list[tuple[str, Path, Path]]:
    """Each exporter's name and its two models. What `folder` already holds is reused."""
    with torch.no_grad():
        wide = dict(_export(folder / NAME, torch.float32, exporters))
        narrow = dict(_export(folder / f"{NAME}-float16", torch.float16, exporters))
    return [(exporter, wide[exporter], narrow[exporter]) for exporter in exporters]
