"""A model's inputs, outputs and metadata, as ONNX Runtime shows them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from caffe2_lite import Predictor, ValueInfo
from caffe2_lite.onnxruntime._options import Additions
from caffe2_lite.onnxruntime._types import value_type

Size = int | str | None
Shape = tuple[Size, ...] | None

# Before it, a model had to list every weight among its inputs.
_IR_VERSION_WITH_DEFAULTS = 4


@dataclass(frozen=True, repr=False)
class NodeArg:
    """An input or an output."""

    name: str
    type: str
    _shape: tuple[Size, ...]

    @classmethod
    def _of(cls, info: ValueInfo, shape: Shape) -> Self:
        return cls(info.name, value_type(info), shape if shape and info.kind == "tensor" else ())

    @property
    def shape(self) -> list[Size]:
        """A free dimension is its name or None. It is empty for a scalar, an unknown rank, and what is no tensor."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(predictor: Predictor) -> ModelMetadata:
    info = predictor.model_info
    return ModelMetadata(
        producer_name=info["producer_name"],
        graph_name=info["graph_name"],
        domain=info["domain"],
        description=info["doc_string"],
        graph_description=info["graph_doc_string"],
        version=info["model_version"],
        custom_metadata_map=predictor.metadata,
    )


class Signature:
    """`inputs` are all that a call may feed, and `shapes` has theirs, with the overrides of free dimensions."""

    def __init__(self, predictor: Predictor, overrides: Additions) -> None:
        self._predictor = predictor
        self.inputs = {info.name: info for info in predictor.inputs}
        has_defaults = any(info.has_default for info in self.inputs.values())
        if has_defaults and 0 < predictor.model_info["ir_version"] < _IR_VERSION_WITH_DEFAULTS:
            self.inputs = {name: info for name, info in self.inputs.items() if not info.has_default}
        self.required = [name for name, info in self.inputs.items() if not (info.has_default or info.is_optional)]
        self.shapes = {name: _with_sizes(info.shape, overrides.sizes_by_name) for name, info in self.inputs.items()}
        self._sizes = dict(overrides.sizes_by_name)
        if overrides.sizes_by_denotation:
            self._override_by_denotation(overrides.sizes_by_denotation)

    def _override_by_denotation(self, sizes: Mapping[str, int]) -> None:
        for name, denotations in self._predictor.model_info["dimension_denotations"].items():
            shape = list(self.shapes.get(name) or ())
            for axis, (size, denotation) in enumerate(zip(shape, denotations, strict=False)):
                if not isinstance(size, int) and denotation.lower() in sizes:
                    shape[axis] = sizes[denotation.lower()]
                    self.shapes[name] = tuple(shape)
                    if size is not None:
                        self._sizes[size] = sizes[denotation.lower()]

    def _input_args(self, *, has_default: bool) -> list[NodeArg]:
        infos = [info for info in self.inputs.values() if info.has_default == has_default]
        return [NodeArg._of(info, self.shapes[info.name]) for info in infos]

    @functools.cached_property
    def input_args(self) -> list[NodeArg]:
        return self._input_args(has_default=False)

    @functools.cached_property
    def initializer_args(self) -> list[NodeArg]:
        return self._input_args(has_default=True)

    @functools.cached_property
    def output_args(self) -> list[NodeArg]:
        return [NodeArg._of(info, _with_sizes(self._shape_of(info), self._sizes)) for info in self._predictor.outputs]

    def _shape_of(self, output: ValueInfo) -> Shape:
        """What the model declares, completed by what follows from its operators."""
        declared = output.shape
        if declared is not None and all(isinstance(size, int) for size in declared):
            return declared
        inferred = self._predictor.blob_info(output.name).shape
        if declared is None or inferred is None or len(declared) != len(inferred):
            return inferred if declared is None else declared
        return tuple(max(pair, key=_certainty) for pair in zip(declared, inferred, strict=True))


def _certainty(size: Size) -> tuple[bool, bool]:
    return isinstance(size, int), size is not None


def _with_sizes(shape: Shape, sizes: Mapping[str, int]) -> Shape:
    return shape and tuple(sizes.get(size, size) if isinstance(size, str) else size for size in shape)
