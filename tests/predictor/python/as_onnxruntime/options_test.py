import gc
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as real
import pytest

import caffe2_lite
import caffe2_lite.onnxruntime as ours
from caffe2_lite.onnxruntime import _environment
from caffe2_lite.onnxruntime.capi import onnxruntime_pybind11_state as our_errors
from programs import plugin_path
from text_models import assert_same, with_noise

from .models import U, X, Y, Z, described, model, proto

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# No machine has so many.
ABSENT_GPU = (CUDA, {"device_id": 99})
LAYER = with_noise(
    "g (float[N, 256] x) => (float[N, 256] y) { p = MatMul(x, w) y = Relu(p) }", {"w": (256, 256)}, opset=18
)


def options_of(ort, entries=(), **attributes):
    options = ort.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    for key, value in dict(entries).items():
        options.add_session_config_entry(key, value)
    return options


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_has_every_attribute_with_its_default(kind):
    theirs, options = getattr(real, kind)(), getattr(ours, kind)()
    for name in [name for name in dir(theirs) if name[0] != "_" and not callable(getattr(theirs, name))]:
        expected = getattr(theirs, name)
        assert getattr(options, name) == getattr(expected, "value", expected), name
    with pytest.raises(AttributeError):
        options.misspelt = 1


@pytest.mark.parametrize(
    "kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtAllocatorType", "OrtMemType"]
)
def test_enums_are_onnx_runtimes(kind):
    actual, expected = ({name: int(v) for name, v in getattr(m, kind).__members__.items()} for m in (ours, real))
    assert actual == expected


def test_the_level_numbered_0_is_true_and_prints_as_its_name(ort):
    level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert (bool(level), f"{level}") == (True, "GraphOptimizationLevel.ORT_DISABLE_ALL")


def test_settings_that_change_no_result(ort):
    entries = {"session.intra_op.allow_spinning": "0", "session.use_env_allocators": "1", "my.own": "x"}
    entries |= {"session.load_model_format": "ONNX", "session.set_denormal_as_zero": "0"}
    options = options_of(ort, entries, intra_op_num_threads=-1, execution_mode=ort.ExecutionMode.ORT_PARALLEL)
    session = ort.InferenceSession(model(), options, disabled_optimizers=["ConstantFolding"])
    options.intra_op_num_threads = 5
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert_same(session.run(None, {"x": X}, run_options), [Y, Z, U])
    assert session.get_session_options().intra_op_num_threads == -1
    assert session.get_session_options().get_session_config_entry("my.own") == "x"
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("session.set_denormal_as_zero", "1"),
        ("optimization.enable_gelu_approximation", "1"),
        ("session.disable_cpu_ep_fallback", "1"),
        ("session.load_model_format", "ORT"),
        ("session.of_a_later_release", "1"),
    ],
)
def test_an_entry_that_cannot_be_honoured_is_refused_by_name(key, value):
    with pytest.raises(our_errors.NotImplemented, match=key):
        ours.InferenceSession(model(), options_of(ours, {key: value}))


def operators_run(options):
    options.enable_profiling = True
    session = ours.InferenceSession(LAYER, options)
    session.run(None, {"x": np.ones((2, 256), np.float32)})
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"]["op_name"] for event in events if event["cat"] == "Node"]


def test_optimisation_can_be_turned_off():
    assert "Relu" not in operators_run(ours.SessionOptions())
    level = ours.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert "Relu" in operators_run(options_of(ours, graph_optimization_level=level))
    assert "Relu" in operators_run(options_of(ours, {"session.disable_quant_qdq": "1"}))


def test_precision_has_an_entry():
    feed = {"x": np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)}
    for precision in ("exact", "fast"):
        session = ours.InferenceSession(LAYER, options_of(ours, {"caffe2_lite.precision": precision}))
        assert_same(session.run(None, feed), [caffe2_lite.Predictor(LAYER, precision=precision).run(feed)["y"]])
    with pytest.raises(our_errors.InvalidArgument, match="sloppy"):
        ours.InferenceSession(LAYER, options_of(ours, {"caffe2_lite.precision": "sloppy"}))


@pytest.mark.parametrize(("method", "key"), [("name", "N"), ("denotation", "data_batch")])
def test_a_free_dimension_can_be_fixed(ort, errors, method, key):
    source = proto()
    source.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{method}")(key, 3)
    session = ort.InferenceSession(source.SerializeToString(), options)
    assert described(session.get_inputs()) == [("x", "tensor(float)", [3, 2])]
    assert [arg.shape for arg in session.get_outputs()] == [[3, 2]] * 3
    assert_same(session.run(["y"], {"x": np.vstack([X] * 3)}), [np.vstack([Y] * 3)])
    with pytest.raises(errors.InvalidArgument, match="x"):
        session.run(None, {"x": X})


def test_an_added_initializer_replaces_a_weight(ort):
    content = model("g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {0, 0}> { y = Add(x, w) }")
    options = ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(X[0])
    options.add_initializer("w", value)
    options.add_initializer("of_another_model", value)
    assert_same(ort.InferenceSession(content, options).run(None, {"x": X}), [2 * X])


def test_an_added_initializer_of_a_subgraph_is_refused():
    content = model("""g (bool yes, float[2] x) => (float[2] y) {
        y = If(yes) <then_branch = t () => (float[2] a) <float[2] w = {0, 0}> { a = Add(x, w) },
                     else_branch = e () => (float[2] b) { b = Neg(x) }>
    }""")
    options = ours.SessionOptions()
    options.add_initializer("w", ours.OrtValue.ortvalue_from_numpy(X[0]))
    with pytest.raises(our_errors.NotImplemented, match=r"add_initializer.*'w'"):
        ours.InferenceSession(content, options)


def test_an_external_initializer_must_be_in_the_model(ort, errors):
    options = ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(X[0])
    options.add_external_initializers(["absent"], [value])
    with pytest.raises(errors.Fail, match="absent"):
        ort.InferenceSession(model(), options)


def test_the_saved_model_runs_on_onnx_runtime(ort):
    ort.InferenceSession(model(), options_of(ort, optimized_model_filepath="saved.onnx"))
    plain = options_of(real, graph_optimization_level=real.GraphOptimizationLevel.ORT_DISABLE_ALL)
    assert_same(real.InferenceSession("saved.onnx", plain).run(None, {"x": X}), [Y, Z, U])


def test_profiling(ort):
    assert ort.InferenceSession(model()).end_profiling() == ""
    session = ort.InferenceSession(model(), options_of(ort, enable_profiling=True, profile_file_prefix="mine"))
    for _ in range(2):
        assert_same(session.run(None, {"x": X}), [Y, Z, U])
    name = session.end_profiling()
    assert name.startswith("mine_")
    assert session.get_profiling_start_time_ns() > 0
    assert session.end_profiling() == ""
    events = json.loads(Path(name).read_text())
    assert [event["ph"] for event in events if event["name"] == "model_run"] == ["X"] * 2
    assert any(event["name"].endswith("_kernel_time") and event["args"]["op_name"] for event in events)


def test_a_profile_that_is_not_ended_is_written_with_the_sessions_end(ort):
    ort.InferenceSession(model(), options_of(ort, enable_profiling=True))
    gc.collect()
    assert len(list(Path().glob("onnxruntime_profile_*.json"))) == 1


def test_a_custom_op_library_is_a_plug_in():
    source = proto("g (float[1, 2] a, float[2, 1] b) => (float[1, 1] y) { y = ai.tensorflow.BatchMatMulV2(a, b) }")
    source.opset_import.append(onnx.helper.make_opsetid("ai.tensorflow", 1))
    options = ours.SessionOptions()
    options.register_custom_ops_library(str(plugin_path("batch_matmul_v2")))
    assert_same(ours.InferenceSession(source.SerializeToString(), options).run(None, {"a": X, "b": X.T}), [X @ X.T])
    with pytest.raises(our_errors.Fail, match="register_custom_ops_library"):
        options.register_custom_ops_library(caffe2_lite._native.__file__)


def test_set_seed_is_refused_only_where_it_would_matter(monkeypatch):
    monkeypatch.setattr(_environment, "state", type(_environment.state)())
    noisy = model("g (float[N] x) => (float[N] y) { y = RandomNormalLike(x) }")
    ours.InferenceSession(noisy)
    ours.set_seed(1)
    ours.InferenceSession(model())
    with pytest.raises(our_errors.NotImplemented, match=r"set_seed.*RandomNormalLike"):
        ours.InferenceSession(noisy)


@pytest.mark.parametrize(
    ("providers", "options"),
    [
        (None, None),
        ([], None),
        ([CPU], None),
        ((CPU,), [{}]),
        ([(CPU, {"arena_extend_strategy": "kSameAsRequested"})], None),
    ],
)
def test_spellings_of_the_cpu(ort, providers, options):
    with warnings.catch_warnings(action="error"):
        session = ort.InferenceSession(model(), None, providers, options)
        session.set_providers(providers, options)
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
    assert (session._providers, session._provider_options) == ([CPU], {CPU: {}})
    assert_same(session.run(["y"], {"x": X}), [Y])


def test_provider_options_may_end_before_the_providers():
    with pytest.warns(UserWarning, match="cuda:99"):
        assert ours.InferenceSession(model(), None, [CUDA, CPU], [{"device_id": 99}]).get_providers() == [CPU]


@pytest.mark.parametrize(
    ("first", "name"),
    [(ABSENT_GPU, CUDA), ((CUDA, {"device_id": -1}), CUDA), ("OpenVINOExecutionProvider", "OpenVINO")],
)
def test_a_missing_provider_warns_if_another_is_named_and_is_otherwise_an_error(first, name):
    with pytest.warns(UserWarning, match=f"{name}.*runs on {CPU}") as caught:
        session = ours.InferenceSession(model(), providers=[first, CPU])
    assert caught[0].filename == __file__
    assert session.get_providers() == [CPU]
    with pytest.raises(our_errors.EPFail, match=name):
        ours.InferenceSession(model(), providers=[first])
    with pytest.raises(our_errors.EPFail, match=name):
        session.set_providers([first])
    assert_same(session.run(["y"], {"x": X}), [Y])


def test_providers_in_the_session_options_count():
    options = ours.SessionOptions()
    options.add_provider(*ABSENT_GPU)
    with pytest.raises(our_errors.EPFail, match=CUDA):
        ours.InferenceSession(model(), options)


@pytest.mark.parametrize(
    ("providers", "options"),
    [([CPU], [{}, {}]), ([(CPU, {})], [{}]), ([3], None), ([(CUDA, {"device_id": None})], None)],
)
def test_malformed_providers(providers, options):
    with pytest.raises(ValueError, match=r"(?i)provider"):
        ours.InferenceSession(model(), None, providers, options)


def test_the_modules_functions(ort):
    ort.set_default_logger_severity(2)
    ort.disable_telemetry_events()
    assert ort.get_available_providers()[-1] == ort.get_all_providers()[-1] == CPU
    assert (ort.get_device() == "GPU") == (CUDA in ort.get_available_providers())
    assert ort.__version__ == ort.get_version_string() == real.__version__
