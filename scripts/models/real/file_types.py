"""The model of the magika package tells the types of files from their first and last bytes."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.models.real.engines import Engine
from scripts.models.real.sources import package_file
from scripts.models.real.trial import Result, Trial


def _features(file: Path, size: int, padding: int) -> list[int]:
    content = file.read_bytes().strip()
    pad = [padding] * (size - len(content))
    return [*content[:size], *pad, *pad, *content[-size:]]


def magika(_: Path) -> Iterator[Trial]:
    folder = package_file("magika", "magika/models/standard_v3_3")
    config = json.loads((folder / "config.min.json").read_bytes())
    files = [
        package_file("magika", "magika/magika.py"),
        package_file("magika", "magika/config/content_types_kb.min.json"),
        package_file("rapidocr", "rapidocr/config.yaml"),
        package_file("scikit-image", "skimage/data/chelsea.png"),
        package_file("scikit-image", "skimage/data/rocket.jpg"),
        package_file("scikit-learn", "sklearn/datasets/data/iris.csv"),
        Path(sys.executable),
    ]
    batch = np.array([_features(file, config["beg_size"], config["padding_token"]) for file in files], np.int32)

    def identify(engine: Engine) -> Result:
        [scores] = engine.run(folder / "model.onnx", {"bytes": batch})
        return Result([scores], ", ".join(config["target_labels_space"][index] for index in scores.argmax(1)))

    yield Trial(f"magika, {folder.name}", identify)
