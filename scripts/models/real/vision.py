"""Classifiers and a detector on photographs that scikit-image ships, against PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.special
import skimage.data
import timm
from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModelForImageClassification, AutoModelForObjectDetection

from scripts.models.real.engines import Array, Engine
from scripts.models.real.sources import exports
from scripts.models.real.trial import Result, Trial

# Puts a model's outputs for one image into words.
Describe = Callable[[Sequence[Array]], str]


class _Fields(nn.Module):
    """Returns the named fields of a transformers model's output."""

    def __init__(self, model: nn.Module, *fields: str) -> None:
        super().__init__()
        self.model = model
        self.fields = fields

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        output = self.model(pixels)
        return tuple(output[field] for field in self.fields)


def _trials(folder: Path, name: str, model: nn.Module, images: list[Tensor], describe: Describe) -> Iterator[Trial]:
    def result(run: Callable[[Tensor], list[Array]]) -> Result:
        outputs = [run(image) for image in images]
        return Result([array for arrays in outputs for array in arrays], "; ".join(map(describe, outputs)))

    def in_pytorch(image: Tensor) -> list[Array]:
        outputs = model.eval()(image)
        return [tensor.numpy() for tensor in (outputs if isinstance(outputs, tuple) else [outputs])]

    def look(path: Path, engine: Engine) -> Result:
        return result(lambda image: engine.run(path, {"pixels": image.numpy()}))

    expected = result(in_pytorch)
    sizes_vary = len({image.shape for image in images}) > 1
    free_axes = {"pixels": {2: "height", 3: "width"}} if sizes_vary else None
    for exporter, path in exports(folder / name, model, {"pixels": images[0]}, free_axes):
        yield Trial(f"{name}, {exporter}", partial(look, path), expected)


def _top_five(label: Callable[[int], str], outputs: Sequence[Array]) -> str:
    return ", ".join(label(int(index)).partition(",")[0] for index in np.argsort(-outputs[0][0])[:5])


def _objects(labels: Mapping[int, str], outputs: Sequence[Array]) -> str:
    scores = scipy.special.softmax(outputs[0][0], axis=1)[:, :-1]  # The last class is "no object".
    return ", ".join(labels[int(row.argmax())] for row in scores if row.max() > 0.9)


def resnet50(folder: Path) -> Iterator[Trial]:
    name = "timm/resnet50.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    cat = transform(Image.fromarray(skimage.data.chelsea())).unsqueeze(0)
    return _trials(folder, name, model, [cat], partial(_top_five, timm.data.ImageNetInfo().index_to_description))


def vit(folder: Path) -> Iterator[Trial]:
    name = "google/vit-base-patch16-224"
    model = AutoModelForImageClassification.from_pretrained(name)
    cat = AutoImageProcessor.from_pretrained(name)(skimage.data.chelsea(), return_tensors="pt").pixel_values
    return _trials(folder, name, _Fields(model, "logits"), [cat], partial(_top_five, model.config.id2label.get))


def detr(folder: Path) -> Iterator[Trial]:
    name = "facebook/detr-resnet-50"
    model = AutoModelForObjectDetection.from_pretrained(name)
    processor = AutoImageProcessor.from_pretrained(name)
    photographs = (skimage.data.coffee(), skimage.data.astronaut())
    images = [processor(photograph, return_tensors="pt").pixel_values for photograph in photographs]
    detector = _Fields(model, "logits", "pred_boxes")
    for trial in _trials(folder, name, detector, images, partial(_objects, model.config.id2label)):
        yield replace(trial, tolerance=1e-3)
