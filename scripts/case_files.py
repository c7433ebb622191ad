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


def read_arrays(case: Path, number: int, role: str) -> dict[str, NDArray[Any]]:
    """The tensors of one data set by name, in order. `role` is "input" or "output"."""
    folder = case / f"test_data_set_{number}"
    tensors = [onnx.load_tensor(folder / f"{role}_{index}.pb") for index, _ in enumerate(folder.glob(f"{role}_*.pb"))]
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
