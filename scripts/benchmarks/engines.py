"""The benchmarked engines behind one interface, each in float32 and at its best settings for latency.

An engine is imported only as it loads a model, so that a process holds no other engine's threads or memory.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

BUILD = Path(__file__).parents[2] / "build"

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


def hold_to_avx2() -> None:
    """Hides the wider instruction sets from every engine that this process has yet to load."""
    hide = ctypes.CDLL(str(BUILD / "lib/libhide_avx512.so")).HideAvx512
    hide.restype = ctypes.c_bool
    if not hide():
        raise OSError("this machine cannot trap CPUID: /proc/cpuinfo has no cpuid_fault")


@dataclass(frozen=True)
class Engine:
    name: str
    package: str
    load: Callable[[Path, int], Inference]

    def version(self) -> str:
        return metadata.version(self.package)


OURS = Engine("caffe2_lite", "caffe2_lite", load_caffe2_lite)
ONNX_RUNTIME = Engine("ONNX Runtime", "onnxruntime", load_onnx_runtime)
OPENVINO = Engine("OpenVINO", "openvino", load_openvino)
PEERS = {peer.package: peer for peer in (ONNX_RUNTIME, OPENVINO)}
