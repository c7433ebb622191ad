"""Writes and reads the layout of ONNX's backend tests, which `c2l test` takes."""

import argparse
from collections.abc import Callable, Mapping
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


def export_named(description: str | None, suite: list[str], export_one: Callable[[str, Path], None]) -> None:
    """The command line of a script that exports models."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of {', '.join(suite)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(suite):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    for name in arguments.names or suite:
        export_one(name, arguments.out / name)
        print(name, flush=True)
