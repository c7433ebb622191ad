"""Where models come from: the Hugging Face hub, installed packages, and PyTorch's two exporters."""

import importlib.metadata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

EXPORTERS = ("torchscript", "dynamo")


class ByKeyword(nn.Module):
    """Gives a Hugging Face model its arguments under these names, and returns its first output."""

    def __init__(self, model: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def hub_file(repository: str, name: str) -> Path:
    return Path(hf_hub_download(repository, name))


def package_file(distribution: str, name: str) -> Path:
    """Finds a file that a package ships. The package is not imported, since some then download models."""
    return Path(str(importlib.metadata.distribution(distribution).locate_file(name)))


def exports(
    folder: Path,
    model: nn.Module,
    inputs: Mapping[str, Tensor],
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    exporters: Sequence[str] = EXPORTERS,
) -> Iterator[tuple[str, Path]]:
    """Yields each exporter's name and its model, at its default opset. What `folder` already holds is reused.

    `inputs` are examples of the model's arguments, in order. `free_axes` names, by input, the axes that may vary.
    """
    for exporter in exporters:
        done = folder / exporter
        if not done.exists():
            # An export may be several files, which must appear together or not at all.
            partial = done.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            _export(partial / "model.onnx", model.eval(), inputs, free_axes or {}, dynamo=exporter == "dynamo")
            partial.rename(done)
        yield exporter, done / "model.onnx"


def _export(
    path: Path,
    model: nn.Module,
    inputs: Mapping[str, Tensor],
    free_axes: Mapping[str, Mapping[int, str]],
    *,
    dynamo: bool,
) -> None:
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for name, axes in free_axes.items():
            shapes[inputs[name]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        options = {"dynamic_shapes": shapes.dynamic_shapes(model, tuple(inputs.values())) if free_axes else None}
    else:
        options = {"dynamic_axes": free_axes}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, tuple(inputs.values()), path, input_names=list(inputs), dynamo=dynamo, verbose=False, **options
        )
