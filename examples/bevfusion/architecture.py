"""The architecture of Autoware's lidar BEVFusion detector, as ONNX with random weights."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from graph import Graph

GRID = (1440, 1440, 41)  # Voxels along x, y and z.
POINTS_PER_VOXEL = 10
SIDE = 180  # Cells along each side of the bird's-eye maps.
CELLS = SIDE * SIDE
CLASSES = 5
QUERIES = 500
WIDTH = 128  # Of a query.
HEADS = 8

BODY_EPSILON = 1e-3
HEAD_EPSILON = 1e-5


class SparseEncoder:
    """Keeps track of the active cells, while its layers turn their features."""

    def __init__(self, g: Graph, indices: str) -> None:
        self.g = g
        self.indices = indices
        self.grid: Sequence[int] = GRID

    def conv(
        self,
        name: str,
        x: str,
        inputs: int,
        outputs: int,
        kernel: Sequence[int] = (3, 3, 3),
        stride: Sequence[int] = (1, 1, 1),
        padding: Sequence[int] = (1, 1, 1),
    ) -> str:
        """Without a stride it is a submanifold layer, whose active cells are its input's."""
        submanifold = int(max(stride) == 1)
        self.indices, *table, _ = self.g.node(
            "autoware::GetIndicePairsImplicitGemm",
            [self.indices],
            [f"{name}.{part}" for part in ("indices", "pairs", "masks", "order", "count")],
            spatial_shape=self.grid,
            ksize=kernel,
            stride=stride,
            padding=padding,
            dilation=[1, 1, 1],
            out_padding=[0, 0, 0],
            batch_size=1,
            subm=submanifold,
            transpose=0,
            algo=1,
            is_train=1 - submanifold,
        )
        self.grid = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(self.grid, kernel, stride, padding, strict=True)]
        filters = self.g.weight(f"{name}.weight", [outputs, *kernel, inputs], math.sqrt(2 / inputs / math.prod(kernel)))
        scales = {"act_alpha": 0.0, "act_beta": 0.0, "output_scale": 1.0, "output_add_scale": 0.0}
        kind = "autoware::ImplicitGemm"
        return self.g.node(kind, [x, filters, *table], [name], is_subm=submanifold, is_train=0, **scales)[0]

    def block(self, name: str, x: str, channels: int) -> str:
        y = self.g.norm_relu(self.conv(f"{name}.conv1", x, channels, channels), channels, BODY_EPSILON)
        y = self.conv(f"{name}.conv2", y, channels, channels)
        y = self.g.batch_norm(f"{y}.bn", y, channels, BODY_EPSILON)
        return self.g.op("Relu", self.g.op("Add", y, x), name=name)


def encoder(g: Graph) -> str:
    counts = g.reshape(g.op("Cast", "num_points_per_voxel", to=TensorProto.FLOAT), -1, 1)
    x = g.op("Div", g.op("ReduceSum", "voxels", g.constant([1]), keepdims=0), counts)
    batch = g.op("Mul", g.slice("coors", 1, 0, 1), g.constant(0, np.int32))
    sparse = SparseEncoder(g, g.op("Concat", batch, g.slice("coors", 1, -1, -4, step=-1), axis=1))

    x = g.norm_relu(sparse.conv("encoder.stem", x, 4, 16), 16, BODY_EPSILON)
    # The channels of each stage, and the outputs, kernel, stride and padding of the layer that ends it.
    stages = [
        (16, 32, (3, 3, 3), (2, 2, 2), (1, 1, 1)),
        (32, 64, (3, 3, 3), (2, 2, 2), (1, 1, 1)),
        (64, 128, (3, 3, 3), (2, 2, 2), (1, 1, 0)),
        (128, 128, (1, 1, 3), (1, 1, 2), (0, 0, 0)),
    ]
    for stage, (channels, outputs, kernel, stride, padding) in enumerate(stages):
        for block in range(2):
            x = sparse.block(f"encoder.stage{stage}.block{block}", x, channels)
        x = sparse.conv(f"encoder.stage{stage}.down", x, channels, outputs, kernel, stride, padding)
        x = g.norm_relu(x, outputs, BODY_EPSILON)

    cells = g.op("Cast", sparse.indices, to=TensorProto.INT64)
    volume = g.op("ScatterND", g.zeros(1, *sparse.grid, 128), cells, x)
    return g.reshape(g.op("Transpose", volume, perm=[0, 4, 3, 1, 2]), 1, 256, SIDE, SIDE, name="dense_map")


def backbone_block(g: Graph, name: str, x: str, inputs: int, channels: int, stride: int) -> str:
    for layer in range(6):
        x = g.conv(f"{name}.{layer}", x, inputs, channels, [3, 3], stride=stride, bias=False)
        x, inputs, stride = g.norm_relu(x, channels, BODY_EPSILON), channels, 1
    return x


def backbone_and_neck(g: Graph, x: str) -> str:
    fine = backbone_block(g, "backbone.a", x, 256, 128, stride=1)
    coarse = backbone_block(g, "backbone.b", fine, 128, 256, stride=2)
    upsampling = g.weight("neck.b.weight", [256, 256, 2, 2], math.sqrt(2 / 256))
    maps = [
        g.conv("neck.a", fine, 128, 256, [1, 1], bias=False),
        g.op("ConvTranspose", coarse, upsampling, name="neck.b", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    return g.op("Concat", *(g.norm_relu(each, 256, BODY_EPSILON) for each in maps), name="neck", axis=1)


def peaks_of(g: Graph, heat: str) -> str:
    """The heat where it is a local maximum, and 0 elsewhere. The last class is too small to be thinned out."""
    pooled = g.op("MaxPool", g.slice(heat, 1, 0, CLASSES - 1), kernel_shape=[3, 3])
    interior = np.moveaxis(np.indices([1, CLASSES - 1, SIDE - 2, SIDE - 2]), 0, -1) + np.array([0, 0, 1, 1])
    maxima = g.op("ScatterND", g.zeros(1, CLASSES - 1, SIDE, SIDE), g.constant(interior), pooled)
    maxima = g.op("Concat", maxima, g.slice(heat, 1, CLASSES - 1, CLASSES), axis=1)
    return g.op("Mul", heat, g.op("Cast", g.op("Equal", heat, maxima), to=TensorProto.FLOAT), name="peaks")


def position_encoder(g: Graph, name: str, positions: str) -> str:
    """From [1, 2, length] to [1, WIDTH, length]. The first weights are small, since positions go up to SIDE."""
    weights = g.weight(f"{name}.0.weight", [WIDTH, 2, 1], 1 / SIDE), g.weight(f"{name}.0.bias", [WIDTH], 0.1)
    x = g.norm_relu(g.op("Conv", positions, *weights, name=f"{name}.0"), WIDTH, HEAD_EPSILON)
    return g.conv(f"{name}.1", x, WIDTH, WIDTH, [1], bias=True)


def attention(g: Graph, name: str, queries: str, memory: str) -> str:
    """Both are [length, 1, WIDTH]."""
    weight = g.weight(f"{name}.in_proj_weight", [3 * WIDTH, WIDTH], math.sqrt(1 / WIDTH))
    bias = g.weight(f"{name}.in_proj_bias", [3 * WIDTH], 0.1)
    q, k, v = (
        g.affine(x, *(g.slice(whole, 0, part * WIDTH, (part + 1) * WIDTH) for whole in (weight, bias)))
        for part, x in enumerate([queries, memory, memory])
    )
    q = g.op("Div", q, g.constant(math.sqrt(WIDTH // HEADS), np.float32))
    q, k, v = (g.op("Transpose", g.reshape(x, -1, HEADS, WIDTH // HEADS), perm=[1, 0, 2]) for x in (q, k, v))
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1]), name=f"{name}.scores")
    mixed = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores, axis=-1), v), perm=[1, 0, 2])
    return g.linear(f"{name}.out_proj", g.reshape(mixed, -1, 1, WIDTH), WIDTH, WIDTH)


def decoder(g: Graph, queries: str, query_positions: str, features: str, positions: str) -> str:
    query_code = position_encoder(g, "decoder.query_position", query_positions)
    key_code = position_encoder(g, "decoder.key_position", positions)
    q, query_code, features, key_code = (
        g.op("Transpose", x, perm=[2, 0, 1]) for x in (queries, query_code, features, key_code)
    )

    placed = g.op("Add", q, query_code)
    q = g.layer_norm("decoder.norm1", g.op("Add", q, attention(g, "decoder.self", placed, placed)), WIDTH)
    seen = attention(g, "decoder.cross", g.op("Add", q, query_code), g.op("Add", features, key_code))
    q = g.layer_norm("decoder.norm2", g.op("Add", q, seen), WIDTH)
    hidden = g.op("Relu", g.linear("decoder.linear1", q, WIDTH, 2 * WIDTH))
    q = g.layer_norm("decoder.norm3", g.op("Add", q, g.linear("decoder.linear2", hidden, 2 * WIDTH, WIDTH)), WIDTH)
    return g.op("Transpose", q, name="decoder", perm=[1, 2, 0])


def head(g: Graph, x: str) -> None:
    features = g.conv("features", x, 512, WIDTH, [3, 3], bias=True)
    heat = g.norm_relu(g.conv("heat.0", features, WIDTH, WIDTH, [3, 3], bias=False), WIDTH, HEAD_EPSILON)
    heat = g.op("Sigmoid", g.conv("heat.1", heat, WIDTH, CLASSES, [3, 3], bias=True), name="heat_map")
    peaks = peaks_of(g, heat)
    _, best = g.node("TopK", [g.reshape(peaks, -1), g.constant([QUERIES])], ["best_heat", "best"])
    labels = g.op("Div", best, g.constant(CELLS), name="label_pred")
    cells = g.op("Mod", best, g.constant(CELLS))

    def at_queries(whole: str) -> str:
        return g.op("Gather", whole, cells, axis=2)

    features = g.reshape(features, 1, WIDTH, CELLS)
    positions = g.constant(np.indices([SIDE, SIDE]).reshape(1, 2, CELLS) + 0.5, np.float32)
    query_positions = at_queries(positions)
    one_hot = g.op("OneHot", g.reshape(labels, 1, -1), g.constant(CLASSES), g.constant([0, 1], np.float32), axis=1)
    queries = g.op("Add", at_queries(features), g.conv("class_code", one_hot, CLASSES, WIDTH, [1], bias=True))
    queries = decoder(g, queries, query_positions, features, positions)

    def branch(name: str, outputs: int) -> str:
        hidden = g.norm_relu(g.conv(f"{name}.0", queries, WIDTH, 64, [1], bias=False), 64, HEAD_EPSILON)
        return g.conv(name, hidden, 64, outputs, [1], bias=True)

    parts = [g.op("Add", branch("center", 2), query_positions)]
    parts += [branch(name, outputs) for name, outputs in {"height": 1, "dim": 3, "rot": 2, "vel": 2}.items()]
    g.reshape(g.op("Concat", *parts, axis=1), -1, QUERIES, name="bbox_pred")
    scores = g.op("Mul", g.op("Sigmoid", branch("logits", CLASSES)), at_queries(g.reshape(peaks, 1, CLASSES, CELLS)))
    g.op("ReduceMax", g.op("Mul", scores, one_hot), name="score", axes=[0, 1], keepdims=0)


def build(seed: int = 0) -> onnx.ModelProto:
    g = Graph(seed)
    head(g, backbone_and_neck(g, encoder(g)))
    declare = helper.make_tensor_value_info
    inputs = [
        declare("voxels", TensorProto.FLOAT, ["N", POINTS_PER_VOXEL, 4]),
        declare("coors", TensorProto.INT32, ["N", 3]),
        declare("num_points_per_voxel", TensorProto.INT32, ["N"]),
    ]
    outputs = [
        declare("bbox_pred", TensorProto.FLOAT, [10, QUERIES]),
        declare("score", TensorProto.FLOAT, [QUERIES]),
        declare("label_pred", TensorProto.INT64, [QUERIES]),
    ]
    graph = helper.make_graph(g.nodes, "bevfusion", inputs, outputs, g.weights, doc_string="The weights are random.")
    graph.value_info.append(declare("dense_map", TensorProto.FLOAT, [1, 256, SIDE, SIDE]))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("autoware", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
