import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack, final, overload

import numpy as np
from numpy.typing import DTypeLike

# A blob is an array for a tensor, a list for a sequence, a dict for a map, or None for an empty optional. Which one is
# known only from the model.
_Blob: TypeAlias = Any
_Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
_Paths: TypeAlias = Sequence[str | os.PathLike[str]]

class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...

class _Event(Protocol):
    def is_set(self) -> bool: ...

class _Limits(TypedDict, total=False):
    memory: int
    time: float
    nesting: int
    function_bytes: int
    rank: int
    inflated_bytes: int

class _Options(TypedDict, total=False):
    threads: int
    optimize: bool
    tf32: bool
    plugins: _Paths
    limits: _Limits | None
    map_weights: bool
    newer_opsets: bool
    only_inputs: bool
    precision: Literal["exact", "fast"]
    keep_exact: str | Sequence[str]

class _ModelInfo(TypedDict):
    producer_name: str
    producer_version: str
    domain: str
    model_version: int
    ir_version: int
    doc_string: str
    graph_name: str
    graph_doc_string: str
    dimension_denotations: dict[str, list[str]]
    operator_types: set[str]
    random_operators: list[str]

__version__: str

class Error(RuntimeError):
    """What the engine raises. `code` tells whose fault it is: only "invalid_input" is the caller's."""

    code: Literal["invalid_input", "invalid_model", "unsupported", "resource", "deadline", "cancelled", "internal"]

class Interrupted(Error):  # noqa: N818
    """A timeout or the time limit has passed, or the call was cancelled."""

@final
class ValueInfo:
    """What a model declares about one of its inputs or outputs."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> Literal["tensor", "sequence", "map"]: ...
    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of the tensor, or of the tensors or values inside. None if it is not declared."""
    @property
    def key_dtype(self) -> np.dtype[Any] | None:
        """The key type of a map, or of the maps inside a sequence."""
    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """A free dimension is its name, or None. The whole is None if the rank is not declared."""
    @property
    def is_optional(self) -> bool:
        """Whether None is a valid value."""
    @property
    def has_default(self) -> bool:
        """Whether this is an input for which the model holds a value."""

@final
class OperatorTime:
    """The time that one operator has taken, as it stands after rewrites. That includes its subnets'."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def seconds(self) -> float: ...

@final
class DeviceTensor:
    """A tensor in a GPU's memory. Other libraries take it without a copy, by their `from_dlpack`."""

    def __init__(self, value: _Blob, device: str = "cuda") -> None:
        """Copies an array to a GPU."""
    @staticmethod
    def from_address(address: int, shape: Sequence[int], dtype: DTypeLike, device: str = "cuda") -> DeviceTensor:
        """A view of a GPU's memory, which must outlive it. What is not aligned to 16 bytes is copied instead."""
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host."""
    def copy_to_address(self, address: int) -> None:
        """Writes the elements to other memory of the same GPU, which must have room for them."""
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Predictor:
    """A loaded model, which any number of threads may run at once."""

    def __init__(self, model: _Model, device: str = "cpu", **options: Unpack[_Options]) -> None:
        """Loads an ONNX file, a zip archive or a model folder from its path, or a file from its bytes.

        `threads` is the most that work on one call, where 0 means one for each CPU. `optimize=False` turns off the
        rewrites and the tuned kernels. `tf32=True` lets a GPU multiply float32 in TF32.
        `plugins` are shared libraries that supply custom operators. `limits` bound the load and each call.
        `map_weights=True` promises that nobody writes to the model's files, so its weights may stay mapped.
        `newer_opsets=True` reads an opset that is too new as the newest known. With `only_inputs=True` a call may feed
        no weight or intermediate blob.
        `precision="fast"` lets large products round their operands to about float16's accuracy, but for the layers that
        `keep_exact` names. Each of its names or globs must match an operator or an operator's output.
        """
    @staticmethod
    def from_nets(
        init_net: _Message | bytes,
        predict_net: _Message | bytes,
        device: str = "cpu",
        *,
        parent: Workspace | None = None,
        **options: Unpack[_Options],
    ) -> Predictor:
        """Loads a pair of NetDefs, ours or Caffe2's, and runs the init net. They may read the tensors in `parent`."""
    @overload
    def run(
        self,
        inputs: list[_Blob] | tuple[_Blob, ...],
        fetch: Iterable[str] | None = None,
        *,
        until: int | str | None = None,
        keep_on_device: bool = False,
        timeout: float | None = None,
        cancel: _Event | None = None,
        profile: list[OperatorTime] | None = None,
    ) -> list[_Blob]:
        """As in Caffe2, a list binds to the first external inputs of the predict net, and gives a list."""
    @overload
    def run(
        self,
        inputs: Mapping[str, _Blob],
        fetch: Iterable[str] | None = None,
        *,
        until: int | str | None = None,
        keep_on_device: bool = False,
        timeout: float | None = None,
        cancel: _Event | None = None,
        profile: list[OperatorTime] | None = None,
    ) -> dict[str, _Blob]:
        """Returns the model's outputs, or the blobs named in `fetch`, as a dict in that order.

        Any blob may be fed or fetched, and `fetch` may hold globs. `until` ends the net after the operator of that name
        or number, whose results are then the default.

        The arrays in `inputs` are read in place, and must not change during the call. They may be on a GPU. With
        `keep_on_device` the results of a Predictor on a GPU are DeviceTensors.

        It raises Interrupted after `timeout` seconds, or once the event `cancel` is set. The time of each operator is
        appended to the list `profile`.
        """
    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the whole model, with its weights as they are now, and the options."""
    def __setstate__(self, state: dict[str, Any]) -> None: ...
    def trim_memory(self) -> None:
        """Gives back what is kept to make later calls faster, but for the packed weights of an ordinary call."""
    def profile(self, inputs: Mapping[str, _Blob], fetch: Iterable[str] | None = None) -> list[OperatorTime]:
        """Makes the call, and returns the time of each operator in order."""
    def warm_up(self, sizes: Mapping[str, int] | None = None, fetch: Iterable[str] | None = None) -> None:
        """Makes a call on made-up inputs. A free dimension that `sizes` does not name is 1."""
    def blob_info(self, name: str) -> ValueInfo:
        """The type and the shape of any blob, as far as they follow for any inputs."""
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a zip archive that Predictor loads, with the weights as they are now."""
    def replace_weights(self, weights: Mapping[str, _Blob]) -> None:
        """Gives weights new values of the same shapes, which are copied. Calls that have begun keep the old ones."""
    def append(self, head: Predictor, inputs: Mapping[str, str] | None = None) -> Predictor:
        """A new model that runs `head` after this one, and has the outputs of `head`.

        An input of `head` reads the blob that `inputs` gives for it, or else the blob of its own name, or else is an
        input of the whole. Where both have a name, that of `head` gets the prefix "head/".
        """
    @property
    def metadata(self) -> dict[str, str]:
        """The `metadata_props` of the ONNX model."""
    @property
    def model_info(self) -> _ModelInfo:
        """What else the ONNX model says of itself, under ONNX's names. A field that it leaves out is empty or 0.

        `dimension_denotations` has the inputs and outputs that have any. `operator_types` are the native operators of
        the predict net and its subnets, before rewrites. `random_operators` are those that draw random numbers.
        """
    @property
    def blob_names(self) -> list[str]:
        """All that can be fed and fetched: the weights, the inputs, and then the rest in the order of the net."""
    @property
    def inputs(self) -> list[ValueInfo]:
        """In the model's order, including those that have a default."""
    @property
    def outputs(self) -> list[ValueInfo]: ...
    @property
    def input_names(self) -> list[str]: ...
    @property
    def output_names(self) -> list[str]: ...
    def create_workspace(self) -> Workspace:
        """A new workspace that sees the weights. What is written to it does not change the Predictor."""
    @staticmethod
    def supports_device(device: str) -> bool: ...

@final
class Stream:
    """Calls of one Predictor that follow each other, and the state that passes from each to the next."""

    def __init__(self, predictor: Predictor, carry: Mapping[str, str] | None = None) -> None:
        """`carry` has outputs, each with the input that it is fed to in the next call, as in {"present.*": "past.*"}.

        Without it, the stream carries the inner state of the model's RNN, LSTM and GRU operators.
        """
    def run(
        self,
        inputs: Mapping[str, _Blob],
        fetch: Iterable[str] | None = None,
        *,
        keep_on_device: bool = False,
        timeout: float | None = None,
        cancel: _Event | None = None,
    ) -> dict[str, _Blob]:
        """As Predictor.run. By default it returns the outputs that are not carried, or all if there are no others."""
    @property
    def state(self) -> dict[str, _Blob]:
        """A copy, by the names of the inputs that it will be fed to. Empty before the first call."""
    @state.setter
    def state(self, state: Mapping[str, _Blob]) -> None: ...
    def reset(self) -> None: ...
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the state to a file, which appears whole or not at all."""
    def restore(self, path: str | os.PathLike[str]) -> None: ...
    def __copy__(self) -> Stream:
        """A stream that goes on from the same state by itself."""

class _GenerateOptions(TypedDict, total=False):
    repetition_penalty: float
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    timeout: float | None
    cancel: _Event | None

@final
class Generation:
    """An iterator of new token ids, each computed as it is asked for. After an error it can go on."""

    def __iter__(self) -> Generation: ...
    def __next__(self) -> int: ...

@final
class Conversation:
    """A sequence of tokens and its KV cache."""

    def generate(
        self,
        token_ids: Iterable[int],
        max_tokens: int,
        stop_tokens: Iterable[int] = (),
        **options: Unpack[_GenerateOptions],
    ) -> Generation:
        """As Generator.generate, after the tokens so far. It appends `token_ids`, and then each token that it gives."""
    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
    @property
    def tokens(self) -> list[int]: ...
    def __len__(self) -> int: ...
    def __copy__(self) -> Conversation:
        """An independent conversation with the same tokens, which need not be computed again."""
    def __deepcopy__(self, memo: object) -> Conversation: ...

@final
class Generator:
    """A decoder-only language model, seen as token ids in and token ids out. It keeps no state."""

    def __init__(
        self,
        predictor: Predictor,
        *,
        context_length: int | None = None,
        head_size: int | None = None,
        prompt_chunk: int = 512,
    ) -> None:
        """`context_length` and `head_size` overrule the files that lay beside the model as it was loaded."""
    def generate(
        self,
        token_ids: Iterable[int],
        max_tokens: int,
        stop_tokens: Iterable[int] = (),
        **options: Unpack[_GenerateOptions],
    ) -> Generation:
        """Continues the prompt, until it has given `max_tokens` or one of `stop_tokens`.

        It is greedy unless `temperature`, `top_k`, `top_p` or `seed` is given. The options mean what they do in Hugging
        Face transformers.
        """
    def conversation(self) -> Conversation:
        """A new, empty one."""
    @property
    def end_tokens(self) -> list[int]:
        """Those with which the model ends a text, for `stop_tokens`."""
    @property
    def context_length(self) -> int | None: ...
    @property
    def vocabulary_size(self) -> int | None: ...

@final
class Workspace:
    """Named blobs, and the nets that read and write them. The methods have Caffe2's names."""

    def __init__(self, device: str = "cpu", **options: Unpack[_Options]) -> None: ...
    def CreateChild(self) -> Workspace:
        """A workspace that sees this one's blobs, and keeps what it writes to itself."""
    def CreateBlob(self, name: str) -> None:
        """Adds an empty blob, unless the name is already visible."""
    def FeedBlob(self, name: str, value: _Blob) -> None:
        """Stores a copy of the value."""
    def FetchBlob(self, name: str) -> _Blob:
        """Returns a copy of the blob."""
    def HasBlob(self, name: str) -> bool: ...
    def RemoveBlob(self, name: str) -> bool:
        """Returns False if this workspace itself has no such blob."""
    def Blobs(self) -> list[str]:
        """Sorted names, with those of the parents."""
    def LocalBlobs(self) -> list[str]: ...
    def CreateNet(self, net: _Message | bytes, overwrite: bool = False) -> None:
        """Checks a NetDef and keeps it under its name. Every blob that it reads must exist."""
    def RunNet(self, name: str) -> None:
        """Runs a created net, and keeps every blob that it writes."""
    def DeleteNet(self, name: str) -> bool: ...
    def Nets(self) -> list[str]: ...
    def RunNetOnce(self, net: _Message | bytes) -> None: ...
    def RunOperatorOnce(self, op: _Message | bytes) -> None: ...

def export_onnx(
    model: Predictor | str | os.PathLike[str] | tuple[_Message | bytes, _Message | bytes],
    path: str | os.PathLike[str],
    *,
    inputs: Iterable[str] | Mapping[str, _Blob] | None = None,
    outputs: Iterable[str] | Mapping[str, _Blob] | None = None,
) -> None:
    """Writes a model, or the part of it between any `inputs` and `outputs`, as an ONNX file.

    Each of those is a name, or a declaration such as "data:float32[N,3,224,224]". In a dict, an example gives the type
    and the rank.
    """

def why_rows_mix(
    predictor: Predictor, inputs: Mapping[str, _Blob], fetch: Iterable[str] | None, counts: Sequence[int]
) -> str | None:
    """None if it is proved that a row like those of `inputs` gets, among any of these numbers, what it would alone."""

def load_nets(model: _Model, **options: Unpack[_Options]) -> tuple[bytes, bytes]: ...
def run_node(
    node: _Message | bytes, inputs: list[_Blob], opset: int | None, device: str = "cpu", **options: Unpack[_Options]
) -> list[_Blob]: ...
