"""What a SessionOptions comes to in the engine. A setting that could change results is honoured or refused."""

from typing import Any

from caffe2_lite import Error, Predictor
from caffe2_lite.onnxruntime import _environment, _errors
from caffe2_lite.onnxruntime._options import GraphOptimizationLevel, SessionOptions
from caffe2_lite.onnxruntime._providers import Placement

_PRECISION = "caffe2_lite.precision"
_NO_QDQ_FUSION = "session.disable_quant_qdq"
_HONOURED = {_PRECISION, _NO_QDQ_FUSION}

# Like ONNX Runtime, we leave any other entry to the program.
_NAMESPACES = ("caffe2_lite.", "ep.", "mlas.", "optimization.", "session.")

# How the keys begin of the entries that change no result here.
_HARMLESS = (
    # Threads and memory.
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.enable_cpu_mem_arena",
    "session.enable_mem_pattern",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op.",
    "session.intra_op_thread_affinities",
    "session.prepack.",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_memory_mapped_ort_model",
    "session.use_ort_model_bytes_",
    # Loading and logging.
    "session.allow_released_opsets_only",
    "session.external_data_loader.",
    "session.log_",
    "session.strict_shape_type_inference",
    # They turn off a part of ONNX Runtime, which is not here.
    "mlas.disable_",
    "optimization.disable_specified_optimizers",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    # Our sums of int8 products never saturate, and int8 activations are always allowed.
    "session.qdqisint8allowed",
    "session.x64quantprecision",
)
# The one value of an entry that asks for what is done anyway. For any other entry it is "0".
_ANYWAY = {"session.load_model_format": "ONNX", "session.save_model_format": "ONNX"}


def load(model: str | bytes, options: SessionOptions, placement: Placement) -> Predictor:
    """Raises NotImplemented, with its name, for a setting that cannot be honoured."""
    _check_settings(options, placement)
    try:
        predictor = Predictor(model, placement.device, tf32=placement.tf32, **_engine_options(options))
    except Error as error:
        raise _errors.translated(error) from None
    _check_seed(predictor)
    _replace_weights(predictor, options)
    return predictor


def _check_settings(options: SessionOptions, placement: Placement) -> None:
    for key, value in options._added.entries.items():
        is_known = key in _HONOURED or key.startswith(_HARMLESS) or value in ("", _ANYWAY.get(key, "0"))
        if key.startswith(_NAMESPACES) and not is_known:
            raise _errors.NotImplemented(f"the config entry {key}={value} cannot be honoured; leave it out")
    if options.use_deterministic_compute and placement.device != "cpu":
        raise _errors.NotImplemented("use_deterministic_compute cannot be honoured on a GPU")
    if str(options.optimized_model_filepath).endswith(".ort"):
        raise _errors.NotImplemented("optimized_model_filepath cannot be in the ORT format; name an .onnx file")


def _engine_options(options: SessionOptions) -> dict[str, Any]:
    entries = options._added.entries
    level = GraphOptimizationLevel(options.graph_optimization_level)
    threads = options.intra_op_num_threads if options.use_per_session_threads else _environment.state.threads
    return {
        "threads": max(threads, 0),
        "optimize": level != GraphOptimizationLevel.ORT_DISABLE_ALL and entries.get(_NO_QDQ_FUSION) != "1",
        "precision": entries.get(_PRECISION, "exact"),
    }


def _check_seed(predictor: Predictor) -> None:
    if not _environment.state.has_seed:
        return
    if random := predictor.model_info["random_operators"]:
        raise _errors.NotImplemented(
            f"set_seed cannot be honoured for a model with {', '.join(random)}; "
            "give its random nodes a seed attribute, and leave out the call"
        )


def _replace_weights(predictor: Predictor, options: SessionOptions) -> None:
    added = options._added
    if not (added.weights or added.external_weights):
        return
    known = set(predictor.create_workspace().Blobs())
    # Only a subgraph keeps its constants in the predict net.
    if (others := sorted(added.weights.keys() - known)) and "GivenTensorFill" in predictor.model_info["operator_types"]:
        raise _errors.NotImplemented(f"add_initializer cannot be honoured for {others}, which may be in a subgraph")
    weights = {name: value for name, value in added.weights.items() if name in known} | added.external_weights
    try:
        predictor.replace_weights({name: value.numpy() for name, value in weights.items()})
    except Error as error:
        raise _errors.translated(error) from None
