"""ONNX Runtime's tools that turn one model file into another."""

from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model


def to_float16(source: Path, target: Path) -> None:
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    model.save_model_to_file(str(target))


def to_int4(source: Path, target: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def fuse_bert(source: Path, target: Path) -> None:
    optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))


def save_at_extended_level(source: Path, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)
