"""Exports the benchmark models: real architectures with seeded random weights, and PyTorch's outputs for them.

Each lands as OUT/NAME/model.onnx with test_data_set_0/, which `c2l test` and `c2l bench` take; 850 MB in all.
Needs scripts/requirements/models.txt.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision.models as vision
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from scripts.models.case_files import export_named, write_data_set

# A model, and the inputs to run it on.
Example = tuple[nn.Module, tuple[Tensor, ...]]


class Encoder(nn.Module):
    def __init__(self, hidden: int, layers: int) -> None:
        super().__init__()
        config = BertConfig(
            hidden_size=hidden,
            num_hidden_layers=layers,
            num_attention_heads=12,
            intermediate_size=4 * hidden,
            attn_implementation="eager",
        )
        self.bert = BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state


class BidirectionalLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.LSTM(128, 256, 2, bidirectional=True)
        self.head = nn.Linear(512, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rnn(x)[0])


class StreamingGru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Linear(64, 128)
        self.gru = nn.GRU(128, 128, 2)
        self.head = nn.Linear(128, 64)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        y, state = self.gru(torch.relu(self.front(x)), state)
        return torch.sigmoid(self.head(y)), state


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class BevBackbone(nn.Module):
    """SECOND, SECONDFPN and the heatmap head: the convolutional part of BEVFusion's dense subgraph."""

    def __init__(self) -> None:
        super().__init__()
        self.block0 = nn.Sequential(conv_bn_relu(256, 128), *[conv_bn_relu(128, 128) for _ in range(5)])
        self.block1 = nn.Sequential(conv_bn_relu(128, 256, stride=2), *[conv_bn_relu(256, 256) for _ in range(5)])
        self.up0 = conv_bn_relu(128, 256, kernel=1)
        self.up1 = nn.Sequential(nn.ConvTranspose2d(256, 256, 2, 2, bias=False), nn.BatchNorm2d(256), nn.ReLU())
        self.head = nn.Sequential(nn.Conv2d(512, 128, 3, 1, 1), conv_bn_relu(128, 128), nn.Conv2d(128, 5, 3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.block0(x)
        return torch.sigmoid(self.head(torch.cat([self.up0(fine), self.up1(self.block1(fine))], 1)))


def calibrated(model: nn.Module, *shape: int) -> Example:
    """Gives BatchNorm the statistics of random images, so that activations keep a real scale."""
    image = torch.randn(1, *shape)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(2, *shape))
    return model, (image,)


def encoder(hidden: int, layers: int, tokens: int) -> Example:
    return Encoder(hidden, layers), (torch.randint(0, 30000, (1, tokens)), torch.ones(1, tokens, dtype=torch.int64))


def vit_small() -> Example:
    model = vision.VisionTransformer(224, 16, 12, 6, 384, 1536)
    nn.init.normal_(model.heads.head.weight, std=0.02)  # It starts as zeros, which would hide any error.
    return model, (torch.randn(1, 3, 224, 224),)


def mlp() -> Example:
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2), nn.Softmax(1))
    return model, (torch.randn(1, 32),)


LARGER: dict[str, Callable[[], Example]] = {
    "resnet50": lambda: calibrated(vision.resnet50(), 3, 224, 224),
    "mobilenet_v2": lambda: calibrated(vision.mobilenet_v2(), 3, 224, 224),
    "bev_backbone": lambda: calibrated(BevBackbone(), 256, 180, 180),
    "minilm_128": lambda: encoder(hidden=384, layers=6, tokens=128),
    "minilm_16": lambda: encoder(hidden=384, layers=6, tokens=16),
    "bert_base_128": lambda: encoder(hidden=768, layers=12, tokens=128),
    "vit_small": vit_small,
    "bilstm": lambda: (BidirectionalLstm(), (torch.randn(100, 1, 128),)),
}
# A call of either of the other two takes microseconds.
SUITE: dict[str, Callable[[], Example]] = {
    **LARGER,
    "gru_stream": lambda: (StreamingGru(), (torch.randn(1, 1, 64), torch.randn(2, 1, 128))),
    "mlp": mlp,
}


def export_case(model: nn.Module, arguments: tuple[Tensor, ...], case: Path, /, **options: object) -> None:
    """Writes the model, and then its one data set. The inputs are named x0, x1, ... and the outputs y0, y1, ...

    `options` are those of torch.onnx.export.
    """
    with torch.no_grad():
        results = model.eval()(*arguments)
    inputs = {f"x{i}": tensor.numpy() for i, tensor in enumerate(arguments)}
    outputs = {f"y{i}": tensor.numpy() for i, tensor in enumerate(results if isinstance(results, tuple) else [results])}
    case.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            arguments,
            case / "model.onnx",
            input_names=list(inputs),
            output_names=list(outputs),
            **{"dynamo": False, "opset_version": 17, **options},
        )
    write_data_set(case, 0, inputs, outputs)


def build(name: str) -> Example:
    torch.manual_seed(0)
    return SUITE[name]()


def export(name: str, case: Path) -> None:
    export_case(*build(name), case)


if __name__ == "__main__":
    export_named(__doc__, list(SUITE), export)
