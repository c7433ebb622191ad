import contextlib
import copy
import gc
import inspect
import pickle
import weakref
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as real
import pytest

import caffe2_lite.onnxruntime as ours
from text_models import assert_same

from .models import U, X, Y, Z, described, identity, model, proto

ZIP_MAP = "g (float[N, 2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x) }"
VECTORIZER = """g (map(string, float) x) => (float[1, 2] y) {
    y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
}"""


def test_loads_a_path_or_bytes(ort):
    Path("model.onnx").write_bytes(model())
    for source in ("model.onnx", Path("model.onnx"), model()):
        assert_same(ort.InferenceSession(source).run(None, {"x": X}), [Y, Z, U])
    assert ort.InferenceSession(Path("model.onnx"))._model_path == "model.onnx"
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


@pytest.mark.parametrize("kind", ["InferenceSession", "IOBinding", "OrtValue"])
def test_parameters_have_onnx_runtimes_names(kind):
    methods = [name for name in vars(getattr(ours, kind)) if name[0] != "_"] + ["__init__"] * (kind != "OrtValue")
    for name in set(methods) - {"to_dlpack"}:  # That is a method of ONNX Runtime's native class.
        our_names, real_names = (
            list(inspect.signature(getattr(getattr(m, kind), name)).parameters) for m in (ours, real)
        )
        assert our_names == real_names[: len(our_names)], name


def test_outputs_come_in_the_order_asked_for(ort):
    session = ort.InferenceSession(model())
    for names, expected in ([], [Y, Z, U]), (("u", "y"), [U, Y]), (["u", "z", "y"], [U, Z, Y]), (["y"] * 3, [Y] * 3):
        assert_same(session.run(names, {"x": X}), expected)
    assert session.run(["y"], {"x": X})[0].flags.writeable


def test_the_names_of_outputs_may_be_any_iterable(ort):
    session = ort.InferenceSession(model())
    for names in ((name for name in "uy"), map(str, "uy"), dict.fromkeys("uy").keys()):
        assert_same(session.run(names, {"x": X}), [U, Y])
    assert_same(session.run(np.array(["u"]), {"x": X}), [U])
    values = session.run_with_ort_values(map(str, "uy"), {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert_same([value.numpy() for value in values], [U, Y])


def test_a_name_is_never_a_glob_or_an_inner_blob(ort, errors):
    session = ort.InferenceSession(
        model('g (float[N, 2] x) => (float[N, 2] "y*", float[N, 2] y1) { y0 = Neg(x) "y*" = Abs(y0) y1 = Abs(y0) }')
    )
    assert_same(session.run(["y*"], {"x": X}), [X])
    for name in ("*", "y?", "y0"):
        with pytest.raises(errors.InvalidArgument, match="output"):
            session.run([name], {"x": X})
    with pytest.raises(errors.InvalidArgument, match="y0"):
        session.run(None, {"x": X, "y0": X})


def test_describes_its_inputs_and_infers_the_shapes_of_its_outputs(ort):
    session = ort.InferenceSession(model())
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["N", 2])]
    assert described(session.get_outputs()) == [(name, "tensor(float)", ["N", 2]) for name in "yzu"]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    assert [arg.name for arg in session._inputs_meta + session._outputs_meta] == list("xyzu")
    assert str(session.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['N', 2])"


@pytest.mark.parametrize(
    "content",
    [
        *(identity(f"{name}[2, ?]") for name in ("double", "float16", "bfloat16", "uint8", "int64", "bool", "string")),
        *map(identity, ("float", "float[]", "float[-1, K]", "seq(int32[N])", "optional(float[2])")),
        identity("optional(seq(float[2]))"),
        model(ZIP_MAP),
        model(VECTORIZER),
        model("g (float[N, 2] x) => (float[M, K] y) { y = Neg(x) }"),
        model(ir_version=3),
    ],
    ids=lambda _: "",
)
def test_types_and_shapes_are_onnx_runtimes(content):
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        actual, expected = (described(getattr(m.InferenceSession(content), method)()) for m in (ours, real))
        assert actual == expected


def test_metadata(ort):
    source = proto()
    source.producer_name, source.domain, source.model_version = "maker", "org.example", 7
    source.doc_string, source.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(source, {"labels": "é"})
    session = ort.InferenceSession(source.SerializeToString())
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version, meta.graph_name) == ("maker", "org.example", 7, "g")
    assert (meta.description, meta.graph_description) == ("of the model", "of the graph")
    assert meta.custom_metadata_map == session._model_meta.custom_metadata_map == {"labels": "é"}


@pytest.mark.parametrize(
    ("declaration", "given", "expected"),
    [
        ("float[]", [[1, 2.5]], np.array([[1, 2.5]], np.float32)),
        ("float[]", [X[0], X[0]], np.vstack([X, X])),
        ("float[]", np.vstack([X, X]).T, np.vstack([X, X]).T),
        ("int32[]", [[1.5], [2]], np.array([[1], [2]], np.int32)),
        ("int64[]", [], np.array([], np.int64)),
        ("int64[]", np.array([3], np.longlong), np.array([3], np.int64)),
        ("bool[]", [0, 2], np.array([False, True])),
        ("string[]", [["a", "bé"]], np.array([["a", "bé"]], object)),
        ("string[]", np.array(["a", "bé"]), np.array(["a", "bé"], object)),
        ("string[]", np.array(["a", None, np.nan], object), np.array(["a", "None", "nan"], object)),
        ("seq(float[])", [X, X.T], [X, X.T]),
        ("seq(float[])", [], []),
        ("optional(float[])", None, None),
        ("optional(float[])", [[1, 2]], X),
    ],
)
def test_kinds_of_input(ort, declaration, given, expected):
    assert_same(ort.InferenceSession(identity(declaration)).run(None, {"x": given}), [expected])


def test_maps(ort):
    assert_same(ort.InferenceSession(model(ZIP_MAP)).run(None, {"x": X}), [[{3: 1.0, 4: 2.0}]])
    for features in ({"b": 2, "a": 1.0}, {np.str_("b"): np.float64(2), "a": np.int32(1)}, {"b": 2, "a": True}):
        assert_same(ort.InferenceSession(model(VECTORIZER)).run(None, {"x": features}), [X])


def test_a_default_may_be_overridden_and_none_is_no_input(ort, errors):
    session = ort.InferenceSession(model())
    assert_same(session.run(["y"], {"x": X, "w": X[0]}), [2 * X])
    assert_same(session.run(["y"], {"x": X, "w": None, "other": None}), [Y])
    with pytest.raises(errors.InvalidArgument, match="w"):
        ort.InferenceSession(model(ir_version=3)).run(None, {"x": X, "w": X[0]})


def test_bad_inputs(ort, errors):
    session = ort.InferenceSession(model())
    for feed in ({}, {"w": X[0]}):
        with pytest.raises(ValueError, match="'x'"):
            session.run(None, feed)
    for x in (X.astype(np.float64), X.astype(np.int32), X[0], X.T):
        with pytest.raises(errors.InvalidArgument) as raised:
            session.run(None, {"x": x})
        assert raised.type is errors.InvalidArgument
    with pytest.raises(RuntimeError, match="list"):
        session.run(None, {"x": [[1, 2], [3]]})
    with pytest.raises(TypeError):
        session.run("y", {"x": X})


@pytest.mark.parametrize(("operator", "error"), [("Reshape", "Fail"), ("Gather", "InvalidArgument")])
def test_an_operator_that_fails(ort, errors, operator, error):
    session = ort.InferenceSession(model(f"g (float[N] x, int64[1] i) => (float[?] y) {{ y = {operator}(x, i) }}"))
    with pytest.raises(getattr(errors, error), match=operator):
        session.run(None, {"x": X[0], "i": [3]})


@pytest.mark.parametrize("shape", [[2], [1, 2]], ids=["in an operator", "at the input"])
def test_a_failed_call_leaves_nothing_for_the_cycle_collector(ort, errors, shape):
    session = ort.InferenceSession(model("g (float[N] x, int64[1] i) => (float[?] y) { y = Reshape(x, i) }"))
    x = np.zeros(shape, np.float32)
    references = [weakref.ref(session), weakref.ref(x)]
    gc.disable()
    try:
        with contextlib.suppress(errors.Fail, errors.InvalidArgument):
            session.run(None, {"x": x, "i": np.array([3])})
            pytest.fail("the call did not fail")
        del session, x
        assert all(reference() is None for reference in references)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("missing.onnx", "NoSuchFile"),
        (b"this is no model", "InvalidProtobuf"),
        (model()[:40], "InvalidProtobuf"),
        (model("g (float[N] x) => (float[N] y) { y = Unheard(x) }"), "InvalidGraph"),
        (model("g (float[N] x) => (float[N] y) { y = Neg(unwritten) }"), "InvalidArgument"),
    ],
    ids=lambda _: "",
)
def test_bad_models(ort, errors, source, error):
    with pytest.raises(getattr(errors, error)):
        ort.InferenceSession(source)


def test_has_every_exception_class():
    theirs = vars(real.capi.onnxruntime_pybind11_state).items()
    for name in [name for name, kind in theirs if isinstance(kind, type) and issubclass(kind, Exception)]:
        error = pickle.loads(pickle.dumps(getattr(ours.capi._pybind_state, name)("why")))
        assert (type(error).__name__, str(error)) == (name, "why")


def test_a_subclass_may_have_any_attribute_and_pickle_itself(ort):
    class Reloading(ort.InferenceSession):
        def __init__(self, content, **options):
            self.model = self._model = self._options = self.predictor = None
            super().__init__(content, **options)
            self.content = self.session = self._predictor = self._outputs = content

        def __getstate__(self):
            return self.content

        def __setstate__(self, content):
            self.__init__(content)

        def run(self, x):
            return super().run(["y"], {"x": x})[0]

    session = Reloading(model(), providers=["CPUExecutionProvider"], provider_options=None, verbose=False)
    assert_same(session.run(X), Y)
    assert_same(copy.deepcopy(session).run(X), Y)
