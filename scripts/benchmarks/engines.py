"""The benchmarked engines behind one interface, at their best settings for latency, and in float32 unless they say so.

An engine is imported only as it loads a model, so that a process holds no other engine's threads or memory.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

BUILD = Path(__file__).parents[2] / "build"

Array = NDArray[Any]
Feeds = dict[str, Array]
# The outputs are in the model's order, and may be overwritten by the next call.
Inference = Callable[[Feeds], Iterable[Array]]


def load_caffe2_lite(model: Path, threads: int, precision: Literal["exact", "fast"] = "exact") -> Inference:
    import caffe2_lite

    run = caffe2_lite.Predictor(model, threads=threads, precision=precision).run
    return lambda feeds: run(feeds).values()


def load_onnx_runtime(model: Path, threads: int) -> Inference:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    run = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run
    return lambda feeds: run(None, feeds)


def _openvino_core() -> Any:  # noqa: ANN401
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # Importing its converter sends telemetry.
    import openvino

    return openvino.Core()


def load_openvino(model: Path, threads: int, *, default_precision: bool = False) -> Inference:
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if not default_precision:
        settings |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    infer = _openvino_core().compile_model(model, "CPU", settings).create_infer_request().infer
    return lambda feeds: infer(feeds, share_inputs=True, share_outputs=True).values()


def openvino_default_precision() -> str:
    """What OpenVINO computes in on this processor unless it is told otherwise, such as "bf16" or "f32"."""
    return str(_openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())


def hold_to_avx2() -> None:
    """Hides the wider instruction sets from every engine that this process has yet to load."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if "avx2" in flags and not flags & {"avx512f", "avx_vnni"}:
        return  # There is nothing to hide.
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
OURS_FAST = Engine('caffe2_lite "fast"', "caffe2_lite", partial(load_caffe2_lite, precision="fast"))
OPENVINO_AT_DEFAULTS = Engine("OpenVINO at its defaults", "openvino", partial(load_openvino, default_precision=True))
PEERS = {peer.package: peer for peer in (ONNX_RUNTIME, OPENVINO)}
