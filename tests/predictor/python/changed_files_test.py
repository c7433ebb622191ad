"""A loaded model needs none of its files, and a load never mixes two versions of them."""

import os
import pickle
import resource
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

import caffe2_lite
from programs import c2l

node = helper.make_node
ROWS = np.array([1500, 0, 1999])


def make_model(nodes, inputs, weights, outputs=("y",)):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(*declaration) for declaration in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def floats(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, "f")


def embedding(seed, size="n"):
    """The model, its weights, and its answer to ROWS. The second product is in a subgraph."""
    weights = {"E": floats(seed, 2000, 128), "W": floats(seed + 10, 128, 130), "V": floats(seed + 20, 130, 70)}
    result = [helper.make_tensor_value_info("r", TensorProto.FLOAT, None)]
    own = [numpy_helper.from_array(weights["V"], "V")]
    branch = helper.make_graph([node("MatMul", ["h", "V"], ["r"])], "branch", [], result, own)
    nodes = [
        node("Gather", ["E", "i"], ["e"]),
        node("MatMul", ["e", "W"], ["h"]),
        node("ReduceMax", ["i"], ["largest"], keepdims=0),
        node("Cast", ["largest"], ["c"], to=TensorProto.BOOL),
        node("If", ["c"], ["y"], then_branch=branch, else_branch=branch),
    ]
    model = make_model(nodes, [("i", TensorProto.INT64, [size])], {name: weights[name] for name in "EW"})
    return model, weights, weights["E"][ROWS] @ weights["W"] @ weights["V"]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def save(model, form):
    """Into the folder "m". Returns the path to load."""
    Path("m").mkdir()
    if form in ("onnx", "external"):
        onnx.save(model, "m/model.onnx", save_as_external_data=form == "external", location="weights")
        return "m/model.onnx"
    onnx.save(model, "source.onnx")
    if form == "workspace":
        c2l("shell", "source.onnx", "--commands=save m/saved.zip")
        return "m/saved.zip"
    path = "m/model.zip" if form == "zip" else "m"
    c2l("convert", "source.onnx", path, f"--to={form}")
    return path


CHANGES = {
    "overwrite": lambda path: path.write_bytes(b"\x42" * path.stat().st_size),
    "truncate": lambda path: os.truncate(path, 0),
    "touch": lambda path: os.utime(path, (1e9, 1e9)),
    "remove": Path.unlink,
}


@pytest.mark.parametrize("size", [3, "n"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", ["onnx", "external", "zip", "nets", "workspace"])
def test_every_request_gives_the_old_model(form, change, size):
    model, weights, expected = embedding(0, size)
    predictor = caffe2_lite.Predictor(save(model, form))
    for path in Path("m").iterdir():
        CHANGES[change](path)
    feed = {"i": ROWS}
    assert_close(predictor.run(feed)["y"], expected)
    predictor.trim_memory()
    assert_close(predictor.run(feed, fetch=["h"])["h"], weights["E"][ROWS] @ weights["W"])
    assert_close(pickle.loads(pickle.dumps(predictor)).run(feed)["y"], expected)
    caffe2_lite.export_onnx(predictor, "exported.onnx")
    assert_close(caffe2_lite.Predictor("exported.onnx").run(feed)["y"], expected)
    head = make_model([node("Neg", ["y"], ["z"])], [("y", TensorProto.FLOAT, None)], {}, outputs=["z"])
    assert_close(predictor.append(caffe2_lite.Predictor(head.SerializeToString())).run(feed)["z"], -expected)
    np.testing.assert_array_equal(predictor.run(feed, fetch=["W"])["W"], weights["W"])
    predictor.replace_weights({"E": 2 * weights["E"]})
    assert_close(predictor.run(feed)["y"], 2 * expected)


@pytest.mark.parametrize(
    ("operator", "attributes", "x", "w"),
    [
        ("MatMul", {}, (2, 300), (300, 135)),
        ("Gemm", {"transB": 1}, (2, 300), (135, 300)),
        ("Conv", {}, (1, 130, 4, 4), (131, 130, 2, 3)),
        ("Conv", {}, (1, 67, 9, 9), (133, 67, 3, 3)),
        ("Conv", {}, (1, 67, 20, 20), (133, 67, 3, 3)),
        ("Conv", {"group": 2}, (1, 1040, 3), (140, 520, 2)),
        ("ConvTranspose", {}, (1, 300, 2, 2), (300, 70, 2, 3)),
    ],
)
def test_a_packed_weight_reads_back_bit_for_bit(operator, attributes, x, w):
    weight = floats(0, *w)
    weight.flat[[1, -1]] = -0.0, np.nan
    nodes = [node(operator, ["x", "w"], ["y"], **attributes)]
    path = save(make_model(nodes, [("x", TensorProto.FLOAT, x)], {"w": weight}), "onnx")
    predictor = caffe2_lite.Predictor(path)
    os.truncate(path, 0)
    assert predictor.run({"x": floats(1, *x)}, fetch=["w"])["w"].tobytes() == weight.tobytes()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("operator", "attributes", "x", "w"),
    [
        ("QLinearMatMul", {}, (2, 301), (301, 275)),
        ("QLinearConv", {}, (1, 131, 4, 4), (133, 131, 2, 3)),
        ("QLinearConv", {"dilations": [1, 2]}, (1, 131, 5, 5), (133, 131, 2, 3)),
        ("QLinearConv", {"group": 2}, (1, 1042, 3), (140, 521, 2)),
    ],
)
@pytest.mark.parametrize("wild_share", [1, 0.003])
def test_a_packed_8_bit_weight_reads_back(operator, attributes, x, w, dtype, wild_share):
    # Without VNNI, weights that are mostly near their zero point are packed as bytes and corrections.
    random = np.random.default_rng(0)
    wild, tame = (random.integers(0, high, w, np.uint8) for high in (256, 30))
    weight = np.where(random.random(w) < wild_share, wild, tame).view(dtype)
    weights = {"w": weight, "s": np.array(0.1, "f"), "z": np.array(3, np.uint8), "wz": np.array(5, dtype)}
    layer = node(operator, ["x", "s", "z", "w", "s", "wz", "s", "z"], ["q"], **attributes)
    nodes = [layer, node("DequantizeLinear", ["q", "s", "z"], ["y"])]
    path = save(make_model(nodes, [("x", TensorProto.UINT8, x)], weights), "onnx")
    predictor = caffe2_lite.Predictor(path)
    os.truncate(path, 0)
    np.testing.assert_array_equal(predictor.run({"x": np.zeros(x, np.uint8)}, fetch=["w"])["w"], weight)


@pytest.mark.parametrize("sides", [(4, 9, 30), (9, 30, 4), (30, 4, 9)])
@pytest.mark.parametrize("is_scaled", [False, True])
def test_new_shapes_pack_a_weight_in_other_ways(sides, is_scaled):
    weights = {"w": floats(0, 133, 67, 3, 3), "s": floats(1, 133, 1, 1)}
    nodes = [
        node("Conv", ["x", "w"], ["t"]),
        node("Mul", ["t", "s"], ["y"]) if is_scaled else node("Abs", ["t"], ["y"]),
    ]
    path = save(make_model(nodes, [("x", TensorProto.FLOAT, [1, 67, "h", "w"])], weights), "onnx")
    predictor = caffe2_lite.Predictor(path)
    CHANGES["overwrite"](Path(path))
    for side in sides:
        x = floats(side, 1, 67, side, side)
        t = np.einsum("nchwij,ocij->nohw", sliding_window_view(x, (3, 3), (2, 3)), weights["w"], optimize=True)
        assert_close(predictor.run({"x": x})["y"], t * weights["s"] if is_scaled else np.abs(t))


@pytest.mark.parametrize("form", ["onnx", "zip"])
def test_a_load_during_overwrites_gives_one_model_or_names_the_file(form):
    path = Path("model")
    versions, answers = [], []
    for seed in (0, 1):
        model, _, answer = embedding(seed, 3)
        onnx.save(model, path)
        if form == "zip":
            c2l("convert", path, path, "--to=zip")
        versions.append(path.read_bytes())
        answers.append(answer)
    stop = threading.Event()

    def overwrite():
        while not stop.wait(0.004):
            versions.reverse()
            path.write_bytes(versions[0])

    writer = threading.Thread(target=overwrite)
    writer.start()
    errors = []
    try:
        for _ in range(40):
            try:
                y = caffe2_lite.Predictor(path).run({"i": ROWS})["y"]
                assert any(np.allclose(y, answer, atol=0.05) for answer in answers)
            except caffe2_lite.Error as error:
                errors.append(str(error))
    finally:
        stop.set()
        writer.join()
    assert all('"model"' in error for error in errors)


def files_in_use():
    links = [os.path.realpath(entry) for entry in Path("/proc/self/fd").iterdir()]
    return "\n".join([*links, Path("/proc/self/maps").read_text()])


@pytest.mark.parametrize("form", ["onnx", "external", "zip"])
def test_only_map_weights_keeps_a_file(form):
    model, _, expected = embedding(0)
    path = save(model, form)
    for map_weights in (False, True):
        predictor = caffe2_lite.Predictor(path, map_weights=map_weights)
        assert_close(predictor.run({"i": ROWS})["y"], expected)
        assert (str(Path("m").resolve()) in files_in_use()) == map_weights


def test_more_data_files_than_descriptors():
    weights = {f"w{i}": np.full(20_000, i, "f") for i in range(300)}
    model = make_model([node("Sum", ["x", *weights], ["y"])], [("x", TensorProto.FLOAT, [1])], weights)
    onnx.save(model, "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/proc/self/fd").iterdir())) + 100, limits[1]))
    try:
        predictor = caffe2_lite.Predictor("model.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (predictor.run({"x": np.zeros(1, "f")})["y"] == sum(range(300))).all()


def test_a_load_holds_and_counts_each_weight_once():
    weights = {f"w{i}": floats(i, 512, 512) for i in range(8)} | {"E": floats(8, 4096, 512)}
    nodes = [node("Gather", ["E", "i"], ["h0"])] + [node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(8)]
    path = save(make_model(nodes, [("i", TensorProto.INT64, [1])], weights, outputs=["h8"]), "onnx")
    caffe2_lite.Predictor(path, threads=1, limits={"memory": 18 << 20})
    with pytest.raises(caffe2_lite.Error, match="memory limit"):
        caffe2_lite.Predictor(path, threads=1, limits={"memory": 14 << 20})
    caffe2_lite.Predictor(path, threads=1, limits={"memory": 10 << 20}, map_weights=True)


@pytest.mark.parametrize("size", [1, "n"])
def test_a_folded_weight_is_freed_once_it_is_packed(size):
    weights = {f"w{i}": floats(i, 512, 512) / 20 for i in range(8)}
    nodes = [node("Neg", [f"w{i}"], [f"v{i}"]) for i in range(8)]
    nodes += [node("MatMul", [f"h{i}", f"v{i}"], [f"h{i + 1}"]) for i in range(8)]
    path = save(make_model(nodes, [("h0", TensorProto.FLOAT, [size, 512])], weights, outputs=["h8"]), "onnx")
    predictor = caffe2_lite.Predictor(path, threads=1, limits={"memory": 19 << 20})
    x = floats(8, 1, 512)
    assert_close(predictor.run({"h0": x})["h8"], np.linalg.multi_dot([x, *weights.values()]))
    np.testing.assert_array_equal(predictor.run({"h0": x}, fetch=["v3"])["v3"], -weights["w3"])
