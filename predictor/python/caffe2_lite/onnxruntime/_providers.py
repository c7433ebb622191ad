"""From a list of execution providers to a device."""

import ctypes
import functools
import itertools
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from caffe2_lite import Predictor
from caffe2_lite.onnxruntime import _errors

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Options = Mapping[Any, Any]
Providers = str | Iterable[str | tuple[str, Options]]
ProviderOptions = Options | Iterable[Options | None]

# How the names begin of the CUDA provider's options that only tune ONNX Runtime's memory or its choice of kernels.
_HARMLESS_CUDA_OPTIONS = (
    *("arena_extend_strategy", "gpu_mem_limit", "cudnn_conv", "do_copy_in_default_stream", "enable_cuda_graph"),
    *("enable_skip_layer_norm_strict_mode", "fuse_conv_bias", "prefer_nhwc", "sdpa_kernel", "tunable_op_"),
    "use_ep_level_unified_stream",
)


@dataclass(frozen=True)
class Placement:
    """Where a session runs."""

    gpu: int | None = None
    tf32: bool = False

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"

    def provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU is always the last provider, since it runs the operators that a GPU has no kernel for."""
        if self.gpu is None:
            return {CPU: {}}
        return {CUDA: {"device_id": str(self.gpu), "use_tf32": str(int(self.tf32))}, CPU: {}}


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if _has_gpu(0) else [CPU]


def get_device() -> str:
    return "GPU" if _has_gpu(0) else "CPU"


@functools.cache
def _has_gpu(number: int) -> bool:
    return number >= 0 and _may_have_cuda() and Predictor.supports_device(f"cuda:{number}")


def _may_have_cuda() -> bool:
    """Most programs ask for the providers. Without a driver, that should not cost the 150 MB of NVIDIA's libraries."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return hasattr(ctypes.CDLL(None), "cudaGetDeviceCount")  # They are loaded already.
    return True


def choose(providers: Providers | None, provider_options: ProviderOptions | None) -> Placement:
    """The first provider that is available. It warns of those that it passes over, and never adds one of its own."""
    missing: list[str] = []
    for name, options in _pairs(providers or [CPU], provider_options if providers else None):
        placement = _on_cuda(options) if name == CUDA else Placement()
        if name == CPU or (placement.gpu is not None and _has_gpu(placement.gpu)):
            if missing:
                message = f"caffe2_lite cannot use {', '.join(missing)} here, so the session runs on {name}"
                warnings.warn(message, stacklevel=4)
            return placement
        missing.append(f"{name} on {placement.device}" if name == CUDA else name)
    raise _errors.EPFail(
        f"caffe2_lite cannot use {', '.join(missing)} here. The available providers are {get_available_providers()}; "
        f"to allow the CPU, name {CPU}"
    )


def _pairs(providers: Providers, provider_options: ProviderOptions | None) -> list[tuple[str, Options]]:
    listed = [providers] if isinstance(providers, str) else list(providers)
    options = [provider_options] if isinstance(provider_options, Mapping) else list(provider_options or ())
    if len(options) > len(listed):
        raise ValueError(f"there are {len(listed)} providers but {len(options)} provider_options")
    pairs = []
    for provider, given in itertools.zip_longest(listed, options):
        match provider:
            case str(name):
                pairs.append((name, given or {}))
            case (str(name), Mapping() as own) if not provider_options:
                pairs.append((name, own))
            case _:
                raise ValueError(
                    f"a provider is a name, or without provider_options a name and a dict, but not {provider!r}"
                )
    return pairs


def _on_cuda(given: Options) -> Placement:
    options = {str(name): str(value) for name, value in given.items()}
    number = options.pop("device_id", "0")
    if not number.removeprefix("-").isdecimal():
        raise ValueError(f"the device_id of {CUDA} must be a GPU's number, not {number}")
    gpu = int(number)
    tf32 = options.pop("use_tf32", "0").lower() in ("1", "true")
    for name, value in options.items():
        # An option of a provider that is passed over has no effect in any case.
        if value != "0" and not name.startswith(_HARMLESS_CUDA_OPTIONS) and _has_gpu(gpu):
            raise _errors.NotImplemented(f"the option {name}={value} of {CUDA} cannot be honoured; leave it out")
    return Placement(gpu, tf32)
