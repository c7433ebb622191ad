"""Writes and reads the layout of ONNX's backend tests, which `c2l test` takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Arrays = Mapping[str, NDArray[Any]]


def write_data_set(case: Path, number: int, inputs: Arrays, outputs: Arrays) -> None:
    folder = case / f"test_data_set_{number}"
    folder.mkdir(parents=True, exist_ok=True)
    for role, arrays in (("input", inputs), ("output", outputs)):
        for index, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"{role}_{index}.pb")


def read_array(path: Path) -> NDArray[Any]:
    return numpy_helper.to_array(onnx.load_tensor(path))
