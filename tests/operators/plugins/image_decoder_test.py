"""ImageDecoder, against ONNX's cases and Pillow.

A plug-in serves the whole process, and the conformance tests need one without it. So these tests go through c2l.
"""

import io

import numpy as np
import onnx
import pytest
from PIL import Image

from programs import c2l, plugin_path
from scripts.models.onnx_cases import current_suite
from text_models import parse

PLUGIN = f"--plugin={plugin_path('image_decoder')}"
FORMATS = ["BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]


def encoded(kind, mode="RGB"):
    file = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, [11, 23, 4], np.uint8)
    Image.fromarray(pixels if mode == "RGBA" else pixels[..., :3]).convert(mode).save(file, kind)
    return file.getvalue()


def decode(file, pixel_format="RGB", status=0):
    graph = (
        f'g (uint8[N] file) => (uint8[H, W, C] image) {{ image = ImageDecoder<pixel_format = "{pixel_format}">(file) }}'
    )
    onnx.save(parse(graph), "model.onnx")
    np.save("file.npy", np.frombuffer(file, np.uint8))
    output = c2l("run", "model.onnx", "file=file.npy", "--out=.", PLUGIN, status=status)
    return output.stderr if status else np.load("output_0.npy")


def test_conformance():
    cases = sorted(current_suite().glob("node/test_image_decoder_*"))
    assert "9 of 9 cases passed" in c2l("test", PLUGIN, *cases).stdout


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, mode) for kind in FORMATS for mode in ("RGB", "L")]
    + [("PNG", "RGBA"), ("PNG", "P"), ("PNG", "1"), ("BMP", "P"), ("WEBP", "RGBA"), ("TIFF", "P")],
)
def test_matches_pillow(kind, mode):
    file = encoded(kind, mode)
    np.testing.assert_array_equal(decode(file), Image.open(io.BytesIO(file)).convert("RGB"))


def test_pixel_formats():
    file = encoded("PNG")
    image = Image.open(io.BytesIO(file))
    np.testing.assert_array_equal(decode(file, "BGR"), np.asarray(image)[..., ::-1])
    np.testing.assert_array_equal(decode(file, "Grayscale"), np.asarray(image.convert("L"))[..., None])
    assert 'pixel_format is "CMYK"' in decode(file, "CMYK", status=1)


@pytest.mark.parametrize("kind", FORMATS)
def test_half_a_file_gives_an_empty_image(kind):
    file = encoded(kind)
    assert decode(file[: len(file) // 2]).shape == (0, 0, 3)


@pytest.mark.parametrize("kind", ["BMP", "PPM"])
def test_a_missing_pixel_is_not_made_up(kind):
    assert decode(encoded(kind)[:-4]).shape == (0, 0, 3)


def test_exports():
    decode(b"")
    c2l("convert", "model.onnx", "again.onnx", "--to=onnx", PLUGIN)
    onnx.checker.check_model("again.onnx", full_check=True)
    assert [node.op_type for node in onnx.load("again.onnx").graph.node] == ["ImageDecoder"]


def test_what_is_no_image_gives_an_empty_one():
    assert decode(b"").shape == decode(b"<html>").shape == (0, 0, 3)
