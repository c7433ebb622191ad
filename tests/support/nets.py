"""NetDefs written by hand."""

import numpy as np

from caffe2_lite import net_pb2

FIELDS = {int: ("i", "ints"), float: ("f", "floats"), str: ("s", "strings")}


def op(kind: str, inputs: str, outputs: str, domain: str = "", **arguments) -> net_pb2.OperatorDef:
    """Names are parted by blanks, and "-" is one that is left out. Without a domain the operator is Caffe2's."""
    reads, writes = (["" if name == "-" else name for name in names.split()] for names in (inputs, outputs))
    result = net_pb2.OperatorDef(type=kind, input=reads, output=writes, domain=domain)
    for name, value in arguments.items():
        if isinstance(value, net_pb2.NetDef):
            result.arg.add(name=name, n=value)
            continue
        items = value if isinstance(value, list) else [value]
        stored = [item.encode() if isinstance(item, str) else item for item in items]
        one, many = FIELDS[type(items[0])]
        result.arg.add(name=name, **({many: stored} if isinstance(value, list) else {one: stored[0]}))
    return result


def native(kind: str, inputs: str, outputs: str, **arguments) -> net_pb2.OperatorDef:
    return op(kind, inputs, outputs, "caffe2_lite", **arguments)


def net(inputs: str, outputs: str, *ops: net_pb2.OperatorDef) -> net_pb2.NetDef:
    return net_pb2.NetDef(name="net", op=ops, external_input=inputs.split(), external_output=outputs.split())


def fills(**arrays: np.ndarray) -> net_pb2.NetDef:
    ops = (
        op("GivenTensorFill", "", name, shape=list(array.shape), values=array.astype(float).ravel().tolist())
        for name, array in arrays.items()
    )
    return net("", "", *ops)
