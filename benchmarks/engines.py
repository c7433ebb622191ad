"""The engines of the race behind one interface, each in float32 and at its best settings for latency.

An engine is imported only as it loads a model, so that a process holds no other engine's threads or memory.
"""

import ctypes
import ctypes.util
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]
# The outputs are in the model's order, and may be overwritten by the next call.
Inference = Callable[[Feeds], Iterable[Array]]


def load_caffe2_lite(model: Path, threads: int) -> Inference:
    import caffe2_lite

    run = caffe2_lite.Predictor(model, threads=threads).run
    return lambda feeds: run(feeds).values()


def load_onnx_runtime(model: Path, threads: int) -> Inference:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    run = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run
    return lambda feeds: run(None, feeds)


def load_openvino(model: Path, threads: int) -> Inference:
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # Importing its converter sends telemetry.
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
    }
    infer = openvino.Core().compile_model(model, "CPU", settings).create_infer_request().infer
    return lambda feeds: infer(feeds, share_inputs=True, share_outputs=True).values()


def hold_highway_to_avx2() -> None:
    """Calls hwy::DisableTargets with the bits below HWY_AVX2, which stand for the wider instruction sets."""
    ctypes.CDLL(ctypes.util.find_library("hwy"))["_ZN3hwy14DisableTargetsEl"](ctypes.c_int64((1 << 9) - 1))


def hold_onednn_to_avx2() -> None:
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"


@dataclass(frozen=True)
class Engine:
    name: str
    package: str
    load: Callable[[Path, int], Inference]
    # To be called before `load`. None if the engine has no such setting.
    hold_to_avx2: Callable[[], None] | None

    def version(self) -> str:
        return metadata.version(self.package)


OURS = Engine("caffe2_lite", "caffe2_lite", load_caffe2_lite, hold_highway_to_avx2)
ONNX_RUNTIME = Engine("ONNX Runtime", "onnxruntime", load_onnx_runtime, None)
OPENVINO = Engine("OpenVINO", "openvino", load_openvino, hold_onednn_to_avx2)
PEERS = {peer.package: peer for peer in (ONNX_RUNTIME, OPENVINO)}
