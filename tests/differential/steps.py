"""The steps that a random graph is made of: single operators, and the idioms that rewrites look for."""

import numpy as np

STEPS = []


def step(weight):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


@step(8)
def activation(g):
    alpha = {"alpha": g.pick(None, 0.3, 1.7)}
    op, attributes = g.pick(
        *[(op, {}) for op in ("Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "Abs", "Neg", "Sin")],
        *[(op, {}) for op in ("HardSwish", "Mish", "Atan", "Identity")],
        *[(op, alpha) for op in ("LeakyRelu", "Elu", "HardSigmoid", "Selu", "Celu")],
        ("Gelu", {"approximate": g.pick("none", "tanh")}),
    )
    g.node(op, [g.operand(0)], **attributes)


@step(2)
def clip(g):
    g.node("Clip", [g.operand(), g.pick("", g.floats([], -1, 0)), g.pick("", g.floats([], 0, 1))], exact=True)


@step(8)
def binary(g):
    x = g.operand(0)
    op = g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Min", "Max", "Sum", "Mean")
    g.node(op, [x, g.partner(x)][:: g.pick(1, -1)])


@step(1)
def divide_or_slope(g):
    x = g.operand()
    g.node(g.pick("Div", "PRelu"), [x, g.floats(g.shape(x)[g.between(1, len(g.shape(x))) :], 0.5, 2)])


@step(1)
def select(g):
    x = g.operand(exact=True)
    condition = g.node(g.pick("Less", "Greater", "Equal"), [x, g.scalar(0.25)])
    g.node("Where", [condition, x, g.partner(x)], exact=True)


def window(g, rank, dilate=True):
    kernel = g.between(1, 3, rank)
    attributes = {"kernel_shape": kernel, "strides": g.pick(None, g.between(1, 3, rank))}
    # ONNX Runtime does not combine automatic padding with dilations, nor with strides beyond the kernel.
    if g.chance(0.2):
        strides = [g.between(1, size) for size in kernel]
        return attributes | {"strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    dilations = g.between(1, 2, rank) if dilate and g.chance(0.3) else None
    return attributes | {"dilations": dilations, "pads": [g.between(0, size - 1) for size in kernel * 2]}


@step(10)
def convolution(g):
    x = g.operand(3, 5)
    _, channels, *spatial = g.shape(x)
    group = g.pick(1, g.pick(*[n for n in range(1, channels + 1) if channels % n == 0]))
    outputs = g.pick(channels, group * g.between(1, 5), group * g.pick(1, 17))
    attributes = window(g, len(spatial))
    if g.chance(0.3):
        attributes = {"kernel_shape": [3] * len(spatial), "pads": [1] * 2 * len(spatial)}
    kernel = attributes["kernel_shape"]
    depth = channels // group * np.prod(kernel)
    bias = [g.floats([outputs])] * g.chance()
    if g.chance(0.8):
        g.node("Conv", [x, g.weights([outputs, channels // group, *kernel], depth), *bias], group=group, **attributes)
    else:
        extra = [g.between(0, stride - 1) for stride in attributes.get("strides") or [1] * len(spatial)]
        attributes["output_padding"] = None if "auto_pad" in attributes else extra
        w = g.weights([channels, outputs // group, *kernel], depth)
        g.node("ConvTranspose", [x, w, *bias], group=group, **attributes)


@step(3)
def pool(g):
    x = g.operand(3, 5)
    if g.chance(0.3):
        g.node(g.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), [x])
        return
    attributes = window(g, len(g.shape(x)) - 2, dilate=False)
    padded = np.add(
        g.shape(x)[2:],
        np.reshape(attributes.get("pads", 0), (-1, len(g.shape(x)) - 2)).sum(0) if "pads" in attributes else 0,
    )
    if np.any(padded < attributes["kernel_shape"]):
        return
    # With ceil_mode, ONNX Runtime's count_include_pad also counts the overhang. PyTorch's does not.
    ceil_mode = int("pads" in attributes and g.chance())
    if g.chance():
        g.node("MaxPool", [x], exact=True, ceil_mode=ceil_mode, **attributes)
    else:
        g.node("AveragePool", [x], ceil_mode=ceil_mode, count_include_pad=g.between(0, 1 - ceil_mode), **attributes)


@step(5)
def batch_norm(g):
    x = g.operand(2)
    channels = [g.shape(x)[1]]
    parameters = [g.floats(channels), g.floats(channels), g.floats(channels), g.floats(channels, 0.5, 2)]
    g.node("BatchNormalization", [x, *parameters], epsilon=g.pick(None, 0.1))


@step(3)
def other_norm(g):
    x = g.operand(2)
    shape = g.shape(x)
    if g.chance(0.3):
        g.node("InstanceNormalization", [x, g.floats([shape[1]]), g.floats([shape[1]])], epsilon=0.1)
    elif g.chance():
        axis = g.pick(-1, g.axis(len(shape)))
        g.node(
            "LayerNormalization", [x, *[g.floats(shape[axis:]) for _ in range(g.between(1, 2))]], axis=axis, epsilon=0.1
        )
    else:
        g.node(g.pick("Softmax", "LogSoftmax"), [x], axis=g.pick(-1, g.axis(len(shape))))


@step(5)
def matmul(g):
    x = g.operand()
    *batch, depth = g.shape(x)
    w = g.weights(g.pick([depth], [*batch[:-1], depth, 3], *[[depth, g.pick(1, 5, depth, 33, 70)]] * 4), depth)
    if g.chance(0.2):
        w = g.node("Transpose", [x], perm=[*range(len(batch) - 1), len(batch), len(batch) - 1])
    y = g.node("MatMul", [x, w])
    if g.chance():
        g.node("Add", [y, g.floats(g.shape(y)[-1:])])


@step(3)
def gemm(g):
    x = g.operand(2, 2)
    trans_a, trans_b = int(g.chance(0.2)), g.between(0, 1)
    m, k = g.shape(x)[:: -1 if trans_a else 1]
    n = g.pick(1, 4, 19, 65)
    c = [g.floats(g.pick([n], [n], [1, n], [m, 1], [m, n], []))] * g.chance(0.8)
    scales = {"alpha": g.pick(None, None, 0.5), "beta": g.pick(None, None, -2.0)}
    g.node("Gemm", [x, g.weights([n, k] if trans_b else [k, n], k), *c], transA=trans_a, transB=trans_b, **scales)


@step(5)
def transpose(g):
    x = g.operand(2)
    rank = len(g.shape(x))
    perm = g.pick(None, g.rng.permutation(rank).tolist(), [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1])
    g.node("Transpose", [x], exact=True, perm=perm)


@step(3)
def reshape(g):
    x = g.operand()
    shape = g.shape(x)
    g.pick(
        lambda: g.node("Reshape", [x, g.ints([*g.rng.permutation(shape)[1:], -1])], exact=True),
        lambda: g.node("Reshape", [g.node("Flatten", [x], axis=g.axis(len(shape))), g.node("Shape", [x])]),
        lambda: g.node("Flatten", [x], exact=True),
        lambda: g.with_axes("Unsqueeze", x, [g.axis(len(shape) + 1)], 13, exact=True),
        lambda: g.with_axes("Squeeze", x, [g.axis(len(shape))], 13, exact=True),
    )()


@step(6)
def move(g):
    x = g.operand()
    shape = g.shape(x)
    axis = g.axis(len(shape))
    size = shape[axis]
    twins = [name for name in g.pool if g.shape(name) == shape]
    bounds = [g.ints([g.between(-size - 1, size + 1)]) for _ in range(2)]
    indices = g.ints(g.between(-size, size - 1, g.pick(None, 3, (2, 2))))
    pads = g.ints([g.between(0, min(2, n - 1)) for n in shape * 2])
    g.pick(
        lambda: g.node("Concat", [x, g.pick(g.floats(shape), *twins), g.pick(*twins)], exact=True, axis=axis),
        lambda: g.node("Concat", [x, g.pick(*twins)], exact=True, axis=axis),
        lambda: g.node("Slice", [x, *bounds, g.ints([axis]), g.ints([g.pick(1, 2, -1, -3)])], exact=True),
        lambda: g.node("Split", [x, g.ints([size // 2, size - size // 2])], outputs=2, exact=True, axis=axis),
        lambda: g.node("Gather", [x, indices], exact=True, axis=axis),
        lambda: g.node("Pad", [x, pads], exact=True, mode=g.pick("constant", "reflect", "edge")),
        lambda: g.node("Tile", [x, g.ints(g.between(1, 2, len(shape)))], exact=True),
        lambda: g.node("Expand", [x, g.ints([3 if n == 1 else 1 for n in shape])], exact=True),
        lambda: g.node("Trilu", [x, g.ints(g.between(-2, 2))], exact=True, upper=g.between(0, 1)),
        lambda: g.node("CumSum", [x, g.ints(axis)], exclusive=g.between(0, 1), reverse=g.between(0, 1)),
    )()


@step(2)
def resize(g):
    x = g.operand(4, 4)
    if g.chance(0.2):
        g.node(g.pick("DepthToSpace", "SpaceToDepth"), [x], exact=True, blocksize=2)
        return
    mode = g.pick("nearest", "linear", "cubic")
    # A tie between two nearest neighbours depends on rounding, so only the smooth modes get awkward coordinates.
    smooth = mode != "nearest"
    scales = g.given(np.array([1, 1, g.pick(1, 2, 4), g.pick(2, 4, *[0.75, 2.5] * smooth)], np.float32))
    transformation = g.pick("half_pixel", "asymmetric", "pytorch_half_pixel", *["align_corners"] * smooth)
    g.node("Resize", [x, g.floats([0], fed=False), scales], mode=mode, coordinate_transformation_mode=transformation)


@step(3)
def reduce(g):
    x = g.operand()
    rank = len(g.shape(x))
    axes = [int(axis) - rank * g.chance() for axis in g.rng.permutation(rank)[: g.between(1, rank)]]
    op = "Reduce" + g.pick("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    g.with_axes(op, x, axes, 13 if op == "ReduceSum" else 18, keepdims=g.between(0, 1))


@step(1)
def rank_elements(g):
    x = g.new_input(g.between(1, 3))
    axis = g.axis(len(g.shape(x)))
    if g.chance():
        g.node(g.pick("ArgMax", "ArgMin"), [x], axis=axis, keepdims=g.between(0, 1))
    else:
        g.node("TopK", [x, g.ints([g.between(1, g.shape(x)[axis])])], outputs=2, axis=axis, largest=g.between(0, 1))


@step(2)
def gelu_or_swish(g):
    x = g.operand()
    if g.chance():
        g.node("Mul", [x, g.node("Sigmoid", [x])])
        return
    cdf = g.node("Add", [g.node("Erf", [g.node("Div", [x, g.scalar(g.pick(2**0.5, 2**0.5, 1.4))])]), g.scalar(1)])
    factors = g.rng.permutation([x, cdf, g.scalar(0.5)]).tolist()
    g.node("Mul", [g.node("Mul", factors[:2]), factors[2]])


@step(2)
def spelt_out_layer_norm(g):
    x = g.operand()
    axes = [g.pick(-1, -1, g.axis(len(g.shape(x))))]
    centred = g.node("Sub", [x, g.with_axes("ReduceMean", x, axes, 18)])
    variance = g.with_axes("ReduceMean", g.node("Pow", [centred, g.scalar(2)]), axes, 18)
    y = g.node("Div", [centred, g.node("Sqrt", [g.node("Add", [variance, g.scalar(0.1)])])])
    g.node("Add", [g.node("Mul", [y, g.floats(g.shape(x)[-1:])]), g.floats(g.shape(x)[-1:])])


@step(2)
def attention(g):
    x = g.operand(2, 4)
    perm = g.rng.permutation(len(g.shape(x))).tolist()
    q = g.node("Transpose", [x], perm=perm)
    k = g.node("Transpose", [g.node("Tanh", [x])], perm=[*perm[:-2], perm[-1], perm[-2]])
    scores = g.node(g.pick("Mul", "Div"), [g.node("MatMul", [q, k]), g.scalar(g.pick(0.5, 3))])
    if g.chance():
        scores = g.node("Add", [scores, g.partner(scores)])
    weights = g.node("Softmax", [scores], axis=g.pick(-1, len(perm) - 1, -2))
    g.node("Transpose", [g.node("MatMul", [weights, q])], perm=np.argsort(perm).tolist())


def view(g, x):
    """One operator that an attention can read through."""
    shape = g.shape(x)
    axis, other = g.between(0, len(shape) - 1, 2)
    kind = g.pick("Transpose", "Reshape", "Slice", "Split", "Gather", "Expand", "Mul")
    if kind == "Transpose":
        return g.node(kind, [x], perm=g.rng.permutation(len(shape)).tolist())
    if kind == "Reshape":
        factor = int(np.gcd(shape[axis], g.pick(2, 6, shape[axis])))
        shape[axis] //= factor
        shape[other] *= factor
        return g.node(kind, [x, g.ints(shape)])
    if kind == "Slice":
        start, end, stride = g.pick((1, 99, 1), (0, -1, 2), (-1, -99, -1))
        return g.node(kind, [x, *(g.ints([n]) for n in (start, end, axis, stride))])
    if kind == "Split":
        g.node(kind, [x], outputs=2, axis=axis, num_outputs=2 if g.opset >= 18 else None)
        return g.pick(*g.nodes[-1].output)
    if kind == "Gather":
        index = g.axis(shape[axis])
        return g.node(kind, [x, g.ints(index if len(shape) > 2 else [index])], axis=axis)
    if kind == "Expand":
        return g.node(kind, [x, g.ints([3 if size == 1 else 1 for size in shape])])
    return g.node(kind, [x, g.scalar(0.5)])


@step(3)
def attention_through_views(g):
    x = g.operand(2, 5)
    for _ in range(g.between(1, 5)):
        x = view(g, x)
    *batch, rows, cols = range(len(g.shape(x)))
    scores = g.node("MatMul", [g.node("Tanh", [x]), g.node("Transpose", [x], perm=[*batch, cols, rows])])
    if g.chance():
        seen = g.given(g.rng.random(g.shape(scores)[g.between(0, cols) :]) < 0.7, fed=g.chance())
        scores = g.node("Where", [seen, scores, g.scalar(-50)])
    weights = g.node("Softmax", [scores], axis=-1)
    if g.chance():
        weights = g.node("Where", [g.node("IsNaN", [weights]), g.scalar(0), weights])
    view(g, view(g, g.node("MatMul", [weights, x])))


@step(2)
def rows_of_a_residual_block(g):
    x = g.operand(2)
    size = g.shape(x)[-1]
    y = g.node("Relu", [g.node("MatMul", [x, g.weights([size, size], size)])])
    view(g, g.node("Add", [y, g.pick(x, x, g.partner(x))]))


@step(4)
def recurrent(g):
    x = g.operand(3, 3)
    steps, batch, size = g.shape(x)
    op, gates, functions = g.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = g.pick("forward", "reverse", "bidirectional")
    d, hidden = 1 + (direction == "bidirectional"), g.pick(1, 3, 16, 19)
    lengths = g.given(np.array(g.between(1, steps, batch), np.int32), fed=True)
    optional = [g.floats([d, 2 * gates * hidden]), lengths, g.floats([d, batch, hidden])]
    attributes = {"hidden_size": hidden, "direction": direction, "clip": g.pick(None, None, 0.7)}
    if op == "LSTM":
        optional += [g.floats([d, batch, hidden]), g.floats([d, 3 * hidden])]
        attributes["input_forget"] = int(g.chance(0.2))
    if op == "GRU":
        attributes["linear_before_reset"] = g.between(0, 1)
    if g.chance(0.4):
        # ONNX Runtime's RNN indexes its alphas by direction, so here every activation has both parameters or none has.
        names = g.pick(("Sigmoid", "Tanh", "Softsign"), ("HardSigmoid", "ScaledTanh"))
        attributes["activations"] = [g.pick(*names) for _ in range(d * functions)]
        if "HardSigmoid" in names:
            attributes["activation_alpha"], attributes["activation_beta"] = g.rng.uniform(
                0.2, 0.8, (2, d * functions)
            ).tolist()
    weights = [g.weights([d, gates * hidden, size], size), g.weights([d, gates * hidden, hidden], hidden)]
    g.node(
        op,
        [x, *weights, *[g.pick("", name) for name in optional]],
        outputs=g.between(1, 2 + (op == "LSTM")),
        **attributes,
    )
