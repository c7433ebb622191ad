"""Times torchvision's ResNet-50 as a Caffe2 net, against the same weights as an ONNX model.

The net is written as Caffe2's model zoo has it: NCHW, SpatialBN, and Relu and Sum in place.
"""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from caffe2_lite import Predictor, net_pb2
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.benchmarks.turns import Work, median_ratio, racers, take_turns
from scripts.models import bench_models
from scripts.models.case_files import read_arrays


class Writer:
    def __init__(self) -> None:
        self.init = net_pb2.NetDef()
        self.predict = net_pb2.NetDef(external_input=["x0"], external_output=["y0"])

    def weight(self, tensor: Tensor) -> str:
        name = f"w{len(self.init.op)}"
        fill = self.init.op.add(type="GivenTensorFill", output=[name])
        fill.arg.add(name="shape", ints=tensor.shape)
        fill.arg.add(name="values", floats=tensor.flatten().tolist())
        self.predict.external_input.append(name)
        return name

    def op(self, kind: str, inputs: Sequence[str], output: str = "", **arguments: int) -> str:
        output = output or f"t{len(self.predict.op)}"
        op = self.predict.op.add(type=kind, input=inputs, output=[output])
        for name, value in arguments.items():
            op.arg.add(name=name, i=value)
        return output

    def layer(self, x: str, conv: nn.Conv2d, norm: nn.BatchNorm2d, *, relu: bool) -> str:
        window = {"kernel": conv.kernel_size[0], "stride": conv.stride[0], "pad": conv.padding[0]}
        y = self.op("Conv", [x, self.weight(conv.weight)], **window)
        parameters = map(self.weight, (norm.weight, norm.bias, norm.running_mean, norm.running_var))
        y = self.op("SpatialBN", [y, *parameters], is_test=1)
        return self.op("Relu", [y], y) if relu else y


def write_nets(model: nn.Module, folder: Path) -> None:
    w = Writer()
    x = w.op("MaxPool", [w.layer("x0", model.conv1, model.bn1, relu=True)], kernel=3, stride=2, pad=1)
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        y = w.layer(x, block.conv1, block.bn1, relu=True)
        y = w.layer(y, block.conv2, block.bn2, relu=True)
        y = w.layer(y, block.conv3, block.bn3, relu=False)
        shortcut = w.layer(x, *block.downsample, relu=False) if block.downsample else x
        x = w.op("Relu", [w.op("Sum", [y, shortcut], y)], y)
    pooled = w.op("AveragePool", [x], kernel=7)
    w.op("FC", [pooled, w.weight(model.fc.weight), w.weight(model.fc.bias)], "y0")
    (folder / "init_net.pb").write_bytes(w.init.SerializeToString())
    (folder / "predict_net.pb").write_bytes(w.predict.SerializeToString())


def set_up(model: Path, case: Path, threads: int) -> Work:
    predictor, feeds = Predictor(model, threads=threads), read_arrays(case, 0, "input")
    expected = read_arrays(case, 0, "output")["y0"]
    np.testing.assert_allclose(predictor.run(feeds)["y0"], expected, atol=1e-4 * np.abs(expected).max())
    return lambda: predictor.run(feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=31)
    add_page_options(parser, "caffe2_twin")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        nets, twin = Path(scratch), Path(scratch) / "twin"
        example = bench_models.build("resnet50")
        bench_models.export_case(*example, twin)
        write_nets(example[0], nets)
        for threads in (1, 2):
            with racers([partial(set_up, model, twin, threads) for model in (nets, twin)]) as turns:
                rows.append([str(threads), f"{median_ratio(*take_turns(turns, options.rounds)):.2f}"])
    publish(markdown(["threads", "time as Caffe2 nets / as ONNX"], rows), options)


if __name__ == "__main__":
    main()
