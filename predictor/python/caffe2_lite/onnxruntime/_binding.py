"""IOBinding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from caffe2_lite import DeviceTensor
from caffe2_lite.onnxruntime import _errors
from caffe2_lite.onnxruntime._memory import Array, at_address, device_named, on_host
from caffe2_lite.onnxruntime._model import Model
from caffe2_lite.onnxruntime._options import RunOptions
from caffe2_lite.onnxruntime._types import buffer_dtype
from caffe2_lite.onnxruntime._values import OrtValue, describe

if TYPE_CHECKING:
    from caffe2_lite.onnxruntime._session import InferenceSession


class IOBinding:
    """Where each call of `run_with_iobinding` finds its inputs and leaves its results.

    Memory that is bound by its address must outlive the calls. An input and an output may share memory.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = [arg.name for arg in (*session._inputs_meta, *session._overridable_initializers)]
        self._inputs: dict[str, OrtValue] = {}
        # For each output, the memory to fill, or else the device on which to make it.
        self._destinations: dict[str, OrtValue | str] = {}
        self._outputs: dict[str, OrtValue] = {}
        # Until the program may hold an output, a call replaces it, which saves a copy.
        self._has_lent_outputs = False

    @property
    def _iobinding(self) -> Self:
        """It is private in ONNX Runtime too, but well-known packages reach the outputs through it."""
        return self

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        memory = at_address(buffer_ptr, shape, buffer_dtype(element_type), device_named(device_type, device_id))
        self.bind_ortvalue_input(name, OrtValue(memory))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise _errors.InvalidArgument(f"the model has no input {name!r}; it takes {self._input_names}")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a call makes the result on that device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._destinations[name], self._outputs[name] = device, OrtValue(None)
        elif element_type is None or shape is None:
            raise ValueError(f"the buffer_ptr of the output {name!r} needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(at_address(buffer_ptr, shape, buffer_dtype(element_type), device)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = ortvalue if ortvalue.is_tensor() else "cpu"
        self._outputs[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._outputs.clear()

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound. A later call overwrites each, if its shape is the same."""
        self._has_lent_outputs = True
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [_copy_on_host(value._blob()) for value in self._outputs.values()]

    def synchronize_inputs(self) -> None:
        """A call itself waits for the default CUDA stream."""

    def synchronize_outputs(self) -> None:
        """A call returns only when its results are complete."""

    def _run(self, model: Model, options: RunOptions | None) -> None:
        """After an error no output has changed."""
        destinations = self._destinations
        if not destinations:
            raise _errors.InvalidArgument("no output is bound")
        if missing := [name for name in model.signature.required if name not in self._inputs]:
            raise _errors.InvalidArgument(f"the inputs {missing} are not bound")
        names = list(destinations)
        keep_on_device = any((to if isinstance(to, str) else to._device()) != "cpu" for to in destinations.values())
        results = dict(zip(names, model.run(names, self._inputs, options, keep_on_device), strict=True))
        for name, to in destinations.items():
            if isinstance(to, OrtValue):
                _check_room(name, results[name], to)
        for name, to in destinations.items():
            if isinstance(to, OrtValue):
                to._write(results[name])
            elif self._has_lent_outputs and _fits(results[name], self._outputs[name]):
                self._outputs[name]._write(results[name])
            else:
                self._outputs[name] = model.as_value(name, _moved(results[name], to))


def _fits(result: Any, destination: OrtValue) -> bool:
    if not (isinstance(result, np.ndarray | DeviceTensor) and destination.is_tensor()):
        return False
    memory = destination._tensor()
    return (result.shape, result.dtype) == (memory.shape, memory.dtype)


def _check_room(name: str, result: Any, destination: OrtValue) -> None:
    memory = destination._tensor()
    if not _fits(result, destination):
        found = describe(result) if isinstance(result, np.ndarray | DeviceTensor) else "no tensor"
        raise _errors.InvalidArgument(f"the output {name!r} is {found} but is bound to {describe(memory)}")
    if isinstance(memory, np.ndarray) and not memory.flags.writeable:
        raise _errors.InvalidArgument(f"the output {name!r} is bound to an array that is read-only")


def _moved(result: Any, device: str) -> Any:
    """Only a tensor of numbers can be on a GPU."""
    if isinstance(result, DeviceTensor) and result.device == device:
        return result
    result = on_host(result)
    can_move = isinstance(result, np.ndarray) and not result.dtype.hasobject
    return DeviceTensor(result, device) if can_move and device != "cpu" else result


def _copy_on_host(blob: Any) -> Any:
    if isinstance(blob, list):
        return [_copy_on_host(element) for element in blob]
    return blob.copy() if isinstance(blob, np.ndarray | dict) else on_host(blob)
