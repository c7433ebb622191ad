"""The three models of the rapidocr package read a photographed page: they find the lines, orient them and read them."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import skimage.measure
from PIL import Image

from scripts.models.real.engines import Array, Engine, OnnxRuntime
from scripts.models.real.sources import package_file
from scripts.models.real.trial import Result, Trial

PAGE_SIZE = (768, 384)  # The detector takes multiples of 32.
LINE_HEIGHT = 48
ORIENTATION_WIDTH = 192


def _model(name: str) -> Path:
    return package_file("rapidocr", f"rapidocr/models/{name}.onnx")


def _pixels(*images: Image.Image) -> dict[str, Array]:
    return {"x": np.array(images, np.float32).transpose(0, 3, 1, 2) / 127.5 - 1}


def _lines(page: Image.Image, text_map: Array) -> list[Image.Image]:
    lines = []
    for region in skimage.measure.regionprops(skimage.measure.label(text_map[0, 0] > 0.3)):
        top, left, bottom, right = region.bbox
        if right - left >= 2 * LINE_HEIGHT:
            margin = (bottom - top) // 2  # The detector marks only the core of a line.
            line = page.crop((max(left - margin, 0), max(top - margin, 0), right + margin, bottom + margin))
            lines.append(line.resize((line.width * LINE_HEIGHT // line.height, LINE_HEIGHT)))
    return lines


def _detect(page: Image.Image, engine: Engine) -> Result:
    [text_map] = engine.run(_model("PP-OCRv6_det_small"), _pixels(page))
    return Result([text_map], f"{len(_lines(page, text_map))} lines")


def _orient(lines: list[Image.Image], engine: Engine) -> Result:
    starts = [line.crop((0, 0, ORIENTATION_WIDTH, LINE_HEIGHT)) for line in lines[:3]]
    batch = _pixels(*starts, *(start.rotate(180) for start in starts))
    [scores] = engine.run(_model("ch_ppocr_mobile_v2.0_cls_mobile"), batch)
    return Result([scores], f"turned by {(180 * scores.argmax(1)).tolist()} degrees")


def _read(lines: list[Image.Image], engine: Engine) -> Result:
    model = _model("PP-OCRv6_rec_small")
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    alphabet = ["", *metadata["character"].splitlines(), " "]  # The first is CTC's blank.
    scores = [engine.run(model, _pixels(line))[0] for line in lines]
    texts = ["".join(alphabet[index] for index, _ in itertools.groupby(line[0].argmax(1))) for line in scores]
    return Result(scores, " / ".join(texts))


def rapidocr(_: Path) -> Iterator[Trial]:
    page = Image.fromarray(skimage.data.page()).convert("RGB").resize(PAGE_SIZE)
    detected = _detect(page, OnnxRuntime(optimize=False))
    lines = _lines(page, *detected.tensors)
    yield Trial("rapidocr, detection", partial(_detect, page), detected)
    yield Trial("rapidocr, orientation", partial(_orient, lines))
    yield Trial("rapidocr, recognition", partial(_read, lines), tolerance=1e-3)
