import numpy as np
import onnx.parser

SHIFT = """g (float[N, 2] x, float[2] w) => (float[N, 2] y, float[?, ?] z, float[] u) <float[2] w = {1, -4}> {
    y = Add(x, w)
    z = Relu(y)
    u = Neg(y)
}"""
X = np.array([[1, 2]], np.float32)
Y, Z, U = np.array([[[2, -2]], [[2, 0]], [[-2, 2]]], np.float32)


def proto(graph=SHIFT, ir_version=9):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": 18, "ai.onnx.ml": 3]> {graph}')


def model(graph=SHIFT, ir_version=9):
    return proto(graph, ir_version).SerializeToString()


def identity(declaration):
    return model(f"g ({declaration} x) => ({declaration} y) {{ y = Identity(x) }}")


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]
