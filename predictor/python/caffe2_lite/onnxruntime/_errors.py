"""ONNX Runtime's exception classes, and which of them each of the engine's errors becomes."""

# ruff: noqa: N818

from caffe2_lite import Error


class StatusError(Error):
    """The base of them all. It is a RuntimeError, which ONNX Runtime raises in their place from an IOBinding."""


class Fail(StatusError):
    """A failure that has no class of its own."""


class InvalidArgument(StatusError):
    """An input, a name or an option is wrong."""


class NoSuchFile(StatusError):
    """The model's file is missing."""

    code = "invalid_model"


class InvalidProtobuf(StatusError):
    """The file is damaged, or is no ONNX model."""


class InvalidGraph(StatusError):
    """The model contradicts itself."""


class NotImplemented(StatusError):
    """The engine lacks an operator or a type, or cannot honour a setting."""

    code = "unsupported"


class EPFail(StatusError):
    """None of the execution providers that were named is available."""

    code = "unsupported"


class RuntimeException(StatusError):
    """A call has failed for lack of memory, or by a fault of the engine."""


class DeviceReset(StatusError):
    """Never raised."""


class EngineError(StatusError):
    """Never raised."""


class ModelLoadCanceled(StatusError):
    """Never raised."""


class ModelLoaded(StatusError):
    """Never raised."""


class ModelRequiresCompilation(StatusError):
    """Never raised."""


class NoModel(StatusError):
    """Never raised."""


class NotFound(StatusError):
    """Never raised."""


# In these three cases ONNX Runtime's class depends on the operator. So ours is each that a program may be catching.


class OperatorError(InvalidArgument, Fail, RuntimeException):
    """An operator cannot work on what it was given."""


class InvalidModelError(InvalidGraph, InvalidArgument, Fail):
    """The model is well formed, but cannot be right."""


class UnsupportedError(NotImplemented, InvalidGraph, Fail):
    """The engine lacks something that the model needs."""


def translated(error: Error) -> StatusError:
    """The same message and code, in ONNX Runtime's class."""
    kind: type[StatusError]
    match error.code:
        case "invalid_input":
            kind = OperatorError
        case "invalid_model":
            kind = InvalidProtobuf if "not an ONNX model" in str(error) else InvalidModelError
        case "unsupported":
            kind = UnsupportedError
        case "cancelled" | "deadline":
            kind = Fail
        case "resource" | "internal":
            kind = RuntimeException
    status = kind(*error.args)
    status.code = error.code
    return status
