"""Builds BEVFusion with random weights, runs it on a synthetic lidar sweep, and draws what it finds."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw

import architecture
import caffe2_lite
from architecture import SIDE
from sweep import CORNER, Array, scan, voxelize

PIXELS_PER_CELL = 5
METRES_PER_CELL = -2 * CORNER[0] / SIDE
COLOURS = ["#4cc9f0", "#80ed99", "#ffd166", "#f4a6ff", "#ffffff"]
BOXES = 60


def draw(points: Array, results: dict[str, Array]) -> Image.Image:
    """From above, with x downwards: the hottest class of each cell in red, the points in grey, and the best boxes."""
    heat = results["heat_map"][0].max(0)
    shade = np.interp(heat, [np.median(heat), heat.max()], [0, 1])
    pixels = (np.kron(shade, np.ones([PIXELS_PER_CELL] * 2))[..., None] * [255, 70, 20]).astype(np.uint8)
    spots = np.floor((points[:, :2] - CORNER[:2]) / METRES_PER_CELL * PIXELS_PER_CELL).astype(int)
    rows, columns = spots[((spots >= 0) & (spots < len(pixels))).all(1)].T
    pixels[rows, columns] = np.maximum(pixels[rows, columns], 110)

    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    for box in np.argsort(-results["score"])[:BOXES]:
        x, y, _, log_length, log_width, _, sine, cosine, _, _ = results["bbox_pred"][:, box]
        # A point of the plane is x + yi.
        length, width = np.exp([log_length, log_width]) / METRES_PER_CELL
        corners = np.array([-1, 1, 1, -1]) * length / 2 + 1j * np.array([-1, -1, 1, 1]) * width / 2
        corners = (x + 1j * y + corners * np.exp(1j * np.arctan2(sine, cosine))) * PIXELS_PER_CELL
        pen.polygon([(corner.imag, corner.real) for corner in corners], outline=COLOURS[results["label_pred"][box]])
    pen.text((12, 10), "The weights are random, so the heat and the boxes mean nothing.", font_size=20)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path, help="libsparse_conv.so")
    parser.add_argument("out", type=Path, help="a folder for model.onnx, sweep.npz and detections.png")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    model = architecture.build()
    onnx.save(model, options.out / "model.onnx")
    print(f"The model has {sum(np.prod(each.dims) for each in model.graph.initializer):,} weights, all random.")
    points = scan()
    inputs = voxelize(points)
    np.savez(options.out / "sweep.npz", allow_pickle=False, **inputs)
    print(f"The sweep has {len(inputs['coors']):,} voxels.")

    predictor = caffe2_lite.Predictor(options.out / "model.onnx", plugins=[options.plugin])
    results = predictor.run(inputs, fetch=[*predictor.output_names, "heat_map"])
    draw(points, results).save(options.out / "detections.png")
    print(f"The picture is {options.out / 'detections.png'}.")


if __name__ == "__main__":
    main()
