import numpy as np
import pytest
from onnx import TensorProto

import caffe2_lite.onnxruntime as ours
from text_models import assert_same

from .models import U, X, Y, Z, identity, model

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def test_a_value_shares_its_arrays_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 2], "tensor(float)", TensorProto.FLOAT)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", array.ctypes.data, 8)
    assert [value.has_value(), value.is_tensor(), value.is_tensor_sequence()] == [True, True, False]
    value.update_inplace(Y)
    for view in (
        array,
        value.numpy(),
        np.asarray(value),
        np.from_dlpack(value),
        ort.OrtValue.from_dlpack(array).numpy(),
        ort.OrtValue.from_dlpack(array.__dlpack__()).numpy(),
        ort.OrtValue(value._ortvalue).numpy(),
    ):
        assert_same(view, Y)
        assert np.shares_memory(view, array)
    with pytest.raises(RuntimeError):
        value.update_inplace(np.vstack([X, X]))


@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", "INT8", "UINT64", "FLOAT8E4M3FN"])
def test_element_types_by_their_numbers(ort, name):
    value = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], getattr(TensorProto, name))
    assert (value.shape(), value.element_type()) == ([2, 3], getattr(TensorProto, name))
    assert value.data_type() == f"tensor({name.lower()})"


def test_bits_of_another_type(ort):
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.array([0x3FC0], np.uint16), TensorProto.BFLOAT16)
    session = ort.InferenceSession(model("g (bfloat16[1] x) => (float[1] y) { y = Cast<to = 1>(x) }"))
    assert session.run(None, {"x": value})[0].tolist() == [1.5]


def test_values_in_and_out(ort):
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    session = ort.InferenceSession(model())
    assert_same([value.numpy() for value in session.run_with_ort_values(["u", "y"], feed)], [U, Y])
    session = ort.InferenceSession(model("g (float[1, 2] x) => (seq(float[1, 2]) y) { y = SequenceConstruct(x, x) }"))
    [pair] = session.run_with_ort_values(None, feed)
    assert (pair.is_tensor(), pair.is_tensor_sequence(), pair.data_type()) == (False, True, "seq(tensor(float))")
    assert_same(ort.InferenceSession(identity("seq(float[1, 2])")).run(None, {"x": pair}), [[X, X]])


def test_outputs_come_in_the_order_of_binding(ort):
    session = ort.InferenceSession(model())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("u")
    binding.bind_output("y", "cpu")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(binding.copy_outputs_to_cpu(), [U, Y])
    assert_same([value.numpy() for value in binding.get_outputs()], [U, Y])
    binding.clear_binding_outputs()
    assert len(binding.get_outputs()) == 0


def test_an_output_that_the_program_holds_gets_later_results_until_it_is_bound_again(ort):
    session = ort.InferenceSession(model())
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.zeros_like(X))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    [held] = binding.get_outputs()
    view = held.numpy()
    binding.bind_cpu_input("x", X)
    session.run_with_iobinding(binding)
    assert_same([held.numpy(), view], [Y, Y])
    assert binding.get_outputs()[0].data_ptr() == held.data_ptr()
    binding.bind_cpu_input("x", 2 * X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(held.numpy(), Y)


def test_an_output_that_changes_its_shape_is_new():
    session = ours.InferenceSession(model())
    binding = session.io_binding()
    binding.bind_output("y")
    held = []
    for x in (X, np.vstack([X, X])):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        held += binding.get_outputs()
    assert_same([value.numpy() for value in held], [Y, np.vstack([Y, Y])])


def test_the_private_ways_to_an_output_that_packages_take(ort):
    class Disguised(ort.InferenceSession):
        def get_inputs(self):
            return []

    class Exporter:
        def __dlpack__(self, **_):
            return binding.get_outputs()[0]._ortvalue.to_dlpack()

    session = Disguised(model())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert isinstance(binding._iobinding, ort.SessionIOBinding)
    assert_same([binding._iobinding.get_outputs()[0].numpy(), np.from_dlpack(Exporter())], [Y, Y])


def test_each_call_reads_and_writes_the_programs_own_memory(ort):
    x, y, z = np.zeros((3, 1, 2), np.float32)
    session = ort.InferenceSession(model())
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", ort.OrtValue.ortvalue_from_numpy(z))
    session.run_with_iobinding(binding)
    assert y.tolist() == [[1, -4]]
    x[...] = X
    session.run_with_iobinding(binding)
    assert_same([y, z], [Y, Z])


def test_state_may_be_bound_as_both_input_and_output(ort):
    session = ort.InferenceSession(model())
    state = ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [[4, -10]]


def test_bad_bindings(ort):
    session = ort.InferenceSession(model())
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="absent"):
        binding.bind_cpu_input("absent", X)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    for misfit in (np.zeros((3, 2), np.float32), np.zeros(2, np.float32), np.zeros((1, 2), np.float64)):
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(misfit))
        with pytest.raises(RuntimeError):
            session.run_with_iobinding(binding)
        assert not misfit.any()
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError, match="x"):
        session.run_with_iobinding(binding)


def test_memory_that_cannot_be_had_is_refused():
    binding = ours.InferenceSession(model()).io_binding()
    with pytest.raises(RuntimeError, match="no address"):
        binding.bind_input("x", "cpu", 0, np.float32, [1, 2], 0)
    with pytest.raises(RuntimeError, match=r"\[-1, 2\]"):
        binding.bind_input("x", "cpu", 0, np.float32, [-1, 2], X.ctypes.data)
    for element_type in (object, TensorProto.STRING, TensorProto.INT4):
        with pytest.raises(RuntimeError, match="raw memory"):
            binding.bind_input("x", "cpu", 0, element_type, [1, 2], X.ctypes.data)
    with pytest.raises(RuntimeError, match="cuda:99"):
        binding.bind_output("y", "cuda", 99)
    with pytest.raises(RuntimeError, match="cuda:99"):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda", 99)


@pytest.mark.gpu
def test_a_session_moves_between_the_cpu_and_a_gpu():
    assert (ours.get_available_providers(), ours.get_device()) == ([CUDA, CPU], "GPU")
    session = ours.InferenceSession(model())
    assert session.get_providers() == [CPU]
    session.set_providers([CUDA], [{"device_id": 0, "cudnn_conv_algo_search": "HEURISTIC"}])
    assert session.get_provider_options() == {CUDA: {"device_id": "0", "use_tf32": "0"}, CPU: {}}
    assert_same(session.run(None, {"x": X}), [Y, Z, U])
    with pytest.raises(RuntimeError, match="user_compute_stream"):
        session.set_providers([(CUDA, {"user_compute_stream": "1234"})])


@pytest.mark.gpu
@pytest.mark.parametrize("provider", [CUDA, CPU])
def test_memory_on_a_gpu(provider):
    session = ours.InferenceSession(model(), providers=[provider])
    x = ours.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32, "cuda", 0)
    room = ours.OrtValue.ortvalue_from_shape_and_type([4], np.float32, "cuda", 0)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [1, 2], x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [1, 2], room.data_ptr() + 4)
    binding.bind_output("z", "cuda")
    binding.bind_output("u")
    x.update_inplace(X)
    session.run_with_iobinding(binding)
    assert room.numpy().tolist() == [0, 2, -2, 0]
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cuda", "cpu"]
    assert_same(binding.copy_outputs_to_cpu(), [Y, Z, U])
    assert_same(session.run(["u"], {"x": x}), [U])
    z = binding.get_outputs()[1]
    x.update_inplace(2 * X)
    session.run_with_iobinding(binding)
    assert z.numpy().tolist() == [[3, 0]]
