"""Sparse convolution, against a dense Conv in ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper, save

import caffe2_lite
from programs import c2l, load_plugin, plugin_path
from single_node import Node, noise

PAIRS = "autoware::GetIndicePairsImplicitGemm"
GEMM = "autoware::ImplicitGemm"
GRID = (13, 10, 7)
BATCH = 2
# The four of BEVFusion, and then others.
GEOMETRIES = [
    {"subm": 1, "ksize": (3, 3, 3), "stride": (1, 1, 1), "padding": (1, 1, 1)},
    {"subm": 0, "ksize": (3, 3, 3), "stride": (2, 2, 2), "padding": (1, 1, 1)},
    {"subm": 0, "ksize": (3, 3, 3), "stride": (2, 2, 2), "padding": (1, 1, 0)},
    {"subm": 0, "ksize": (1, 1, 3), "stride": (1, 1, 2), "padding": (0, 0, 0)},
    {"subm": 1, "ksize": (5, 1, 3), "stride": (2, 2, 2), "padding": (0, 0, 0), "dilation": (2, 1, 3)},
    {"subm": 0, "ksize": (2, 3, 2), "stride": (3, 1, 2), "padding": (2, 0, 1), "dilation": (1, 2, 3)},
]
SUBMANIFOLD = GEOMETRIES[0]


@pytest.fixture(autouse=True)
def _plugin():
    load_plugin("sparse_conv")


def cells(count, grid=GRID):
    chosen = np.random.default_rng(count).choice(BATCH * np.prod(grid), count, replace=False)
    return np.stack(np.unravel_index(chosen, (BATCH, *grid)), 1).astype(np.int32)


def pairs_node(indices, geometry=SUBMANIFOLD, **attributes):
    return Node(PAIRS, indices, outputs=5, **{"spatial_shape": GRID, "batch_size": BATCH} | geometry | attributes)


def dense_conv(indices, features, filters, geometry, grid=GRID):
    """As [batch, x, y, z, channel]."""
    volume = np.zeros([BATCH, *grid, features.shape[1]], np.float32)
    volume[tuple(indices.T)] = features
    dilations, strides, pads = geometry.get("dilation", (1, 1, 1)), geometry["stride"], geometry["padding"]
    if geometry["subm"]:
        strides, pads = (1, 1, 1), tuple(k // 2 * d for k, d in zip(geometry["ksize"], dilations, strict=True))
    operands = (np.moveaxis(each, 4, 1).astype(np.float32) for each in (volume, filters))
    [result] = Node("Conv", *operands, strides=strides, pads=pads * 2, dilations=dilations).onnxruntime()
    return np.moveaxis(result, 1, 4)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("count", [0, 1, 40, 900])
def test_equals_a_dense_convolution(geometry, count):
    indices = cells(count)
    outputs, pairs, masks, order, rows = pairs_node(indices, geometry, algo=1, is_train=1).results()
    reach = dense_conv(indices, np.ones([count, 1]), np.ones([1, *geometry["ksize"], 1]), geometry)[..., 0]
    np.testing.assert_array_equal(outputs, indices if geometry["subm"] else np.argwhere(reach))
    assert rows == len(outputs)

    bits = ((pairs >= 0) << np.arange(len(pairs))[:, None]).sum(0)
    np.testing.assert_array_equal(order, np.argsort(bits, kind="stable"))
    np.testing.assert_array_equal(masks, np.sort(bits)[:, None])

    for inputs, channels in (4, 16), (5, 3), (33, 70):
        features, filters = noise(count, inputs), noise(channels, *geometry["ksize"], inputs) / inputs
        expected = dense_conv(indices, features, filters, geometry)[tuple(outputs.T)]
        Node(GEMM, features, filters, pairs, masks, order).gives(expected)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_many_tiles_and_slabs_give_the_same_bits_on_any_threads(geometry):
    grid = (37, 30, 9)
    indices, features, filters = cells(9000, grid), noise(9000, 8), noise(40, *geometry["ksize"], 8)
    outputs, *table, _ = pairs_node(indices, geometry, spatial_shape=grid).results()
    dense = dense_conv(indices, features, filters, geometry, grid)
    np.testing.assert_array_equal(outputs, indices if geometry["subm"] else np.argwhere(dense.any(-1)))
    node = Node(GEMM, features, filters, *table)
    node.gives(dense[tuple(outputs.T)])
    np.testing.assert_array_equal(node.run(threads=1), node.run(threads=4))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 2e-3)])
def test_bias_and_activation(dtype, tolerance):
    indices = cells(200)
    table = pairs_node(indices).results()[1:4]
    features, filters, bias = noise(200, 6, dtype=dtype), noise(9, 3, 3, 3, 6, dtype=dtype), noise(9, dtype=dtype)
    y = dense_conv(indices, features, filters, SUBMANIFOLD)[tuple(indices.T)] + bias
    for act_type, expected in enumerate([y, np.maximum(y, 0), 1 / (1 + np.exp(-y)), np.where(y < 0, y / 4, y)]):
        node = Node(GEMM, features, filters, *table, bias, act_type=act_type, act_alpha=0.25)
        node.gives(expected.astype(dtype), tolerance=tolerance)


def test_masks_may_be_left_unsorted():
    assert pairs_node(cells(50), do_sort=0).results()[3].tolist() == list(range(50))


@pytest.mark.parametrize("geometry", GEOMETRIES[:4])
@pytest.mark.parametrize("cell", [(2, 0, 0, 0), (-1, 0, 0, 0), (0, 13, 0, 0), (0, 0, -1, 0), (0, 0, 0, 7)])
def test_a_cell_outside_the_grid_is_an_error(geometry, cell):
    indices = np.array([(0, 1, 1, 1), cell], np.int32)
    pairs_node(indices, geometry).fails(rf"row 1 of the indices is \{str(cell)[:-1]}\), which is outside")


def test_other_faults_are_named():
    pairs_node(cells(3)[[0, 1, 0]]).fails("rows 0 and 2 of the indices are the same cell")
    pairs_node(cells(3)[:, :3]).fails(r"\[N, 4\]")
    pairs_node(cells(3).astype(np.int64)).fails("int64 but must be int32")
    pairs_node(cells(3), transpose=1).fails("transpose=1")
    pairs_node(cells(3), ksize=(2, 3, 3)).fails("must be odd")
    pairs_node(cells(3), ksize=(5, 5, 5)).fails("125 taps")
    pairs_node(cells(3), stride=(0, 1, 1)).fails("stride must be")
    pairs, *hints = pairs_node(cells(3)).results()[1:4]
    features, filters = noise(3, 2), noise(4, 3, 3, 3, 2)
    Node(GEMM, features[:2], filters, pairs, *hints).fails("pair_fwd holds 2 but there are 2 rows")
    Node(GEMM, features, filters, pairs - 1, *hints).fails("pair_fwd holds -2")
    Node(GEMM, features, filters, pairs[:26], *hints).fails(r"int32\[27, M\]")
    Node(GEMM, features, filters[..., :1], pairs, *hints).fails("Cin")
    Node(GEMM, features, filters, pairs, *hints, output_scale=2.0).fails("output_scale")


def two_layers(second_ksize=(3, 3, 3), **gemm_attributes):
    nodes, weights, x, indices = [], {}, "x", "indices"
    for layer, ksize in enumerate([(3, 3, 3), second_ksize]):
        found = [f"{part}{layer}" for part in ("indices", "pairs", "masks", "order")]
        shapes = {f"w{layer}": (4, *ksize, 4)} | {f"{part}{layer}": (4,) for part in ("scale", "shift", "mean", "var")}
        weights |= {
            name: np.abs(noise(*shape, seed=len(weights) + i)) for i, (name, shape) in enumerate(shapes.items())
        }
        filters, *norm = shapes
        geometry = {"spatial_shape": GRID, "batch_size": BATCH, "subm": 1, "ksize": ksize}
        nodes += [
            helper.make_node(PAIRS[10:], [indices], found, domain="autoware", **geometry),
            helper.make_node(GEMM[10:], [x, filters, *found[1:]], [f"c{layer}"], domain="autoware", **gemm_attributes),
            helper.make_node("BatchNormalization", [f"c{layer}", *norm], [f"y{layer}"]),
        ]
        x, indices = f"y{layer}", found[0]
    inputs = [helper.make_tensor_value_info("x", 1, ["N", 4]), helper.make_tensor_value_info("indices", 6, ["N", 4])]
    initializers = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info(x)], initializers)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("autoware", 1)]
    save(helper.make_model(graph, opset_imports=opsets), "model.onnx")


@pytest.mark.parametrize(
    ("options", "tables", "norms"), [({}, 1, 0), ({"second_ksize": (1, 3, 3)}, 2, 0), ({"act_type": 1}, 1, 2)]
)
def test_tables_are_merged_and_norms_folded(options, tables, norms):
    two_layers(**options)
    text = c2l("inspect", "model.onnx", "--rewritten", f"--plugin={plugin_path('sparse_conv')}").stdout
    assert (text.count(f"= {PAIRS}("), text.count("= SpatialBN(")) == (tables, norms)

    feeds = {"x": noise(300, 4), "indices": cells(300)}
    tuned, plain = (caffe2_lite.Predictor("model.onnx", optimize=optimize) for optimize in (True, False))
    for fetch in ["y1"], ["c0", "indices1", "pairs1", "y1"]:
        for actual, expected in zip(tuned.run(feeds, fetch).values(), plain.run(feeds, fetch).values(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5 * np.abs(expected).max())
