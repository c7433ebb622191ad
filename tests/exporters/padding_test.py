"""Classifiers and sentence encoders leave out padding, however they were exported."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn

from caffe2_lite import Predictor
from lowering import assert_all_close, steps_of
from single_node import Array, run_in_onnxruntime

WIDTH, HEADS, VOCABULARY = 32, 4, 50
PADDING = 1  # The token.
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 2, "vocab_size": VOCABULARY}
ENCODER = {**SIZES, "intermediate_size": 48, "max_position_embeddings": 16}
CONFIGS: dict[str, Callable[[], transformers.PreTrainedConfig]] = {
    "bert": lambda: transformers.BertConfig(**ENCODER),
    "distilbert": lambda: transformers.DistilBertConfig(**SIZES, hidden_dim=48, max_position_embeddings=16),
    "xlmr": lambda: transformers.XLMRobertaConfig(**ENCODER),
    "mpnet": lambda: transformers.MPNetConfig(**ENCODER),
    "modernbert": lambda: transformers.ModernBertConfig(
        **ENCODER, local_attention=4, **{f"{name}_token_id": PADDING for name in ("pad", "bos", "eos", "cls", "sep")}
    ),
    "deberta": lambda: transformers.DebertaV2Config(
        **ENCODER, relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=8, pooler_hidden_size=WIDTH
    ),
}
FREE = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
DYNAMO = {"dynamo": True, "external_data": False, "verbose": False, "dynamic_shapes": (FREE, FREE)}
EXPORTS: dict[str, dict[str, Any]] = {
    "script": {
        "dynamo": False,
        "opset_version": 14,
        "dynamic_axes": {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "attention_mask")},
    },
    "dynamo": {**DYNAMO, "opset_version": 20},
    "opset23": {**DYNAMO, "opset_version": 23},
}
HOLES = ["#########", "##..###..", "#.......#"]
MASKS = [HOLES, ["######...", "#........"], ["...######", ".#######.", "####....."], ["####", "####"]]


class Encoder(nn.Module):
    def __init__(self, family: str, attention: str, head: str) -> None:
        super().__init__()
        self.head = head
        kind = transformers.AutoModelForSequenceClassification if head == "classifier" else transformers.AutoModel
        self.model = kind.from_config(CONFIGS[family](), attn_implementation=attention)
        for parameter in self.parameters():  # Biases begin as zeros and weights tiny, which would hide mistakes.
            parameter.data += 0.15 * torch.randn_like(parameter)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        result = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        if self.head != "mean":
            return result
        weights = attention_mask.unsqueeze(-1).expand(result.size()).float()
        return (result * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


def text(rows: list[str]) -> dict[str, Array]:
    mask = np.array([[token == "#" for token in row] for row in rows], np.int64)
    ids = np.random.default_rng(0).integers(2, VOCABULARY, mask.shape)
    return {"input_ids": np.where(mask, ids, PADDING), "attention_mask": mask}


def export(name: str) -> onnx.ModelProto:
    family, attention, head, how = name.split("-")
    torch.manual_seed(0)
    feeds = text(HOLES)
    with warnings.catch_warnings(action="ignore"):
        arguments = tuple(map(torch.from_numpy, feeds.values()))
        model = Encoder(family, attention, head).eval()
        torch.onnx.export(model, arguments, "model.onnx", input_names=list(feeds), output_names=["y"], **EXPORTS[how])
    return onnx.load("model.onnx")


def poisoned(model: onnx.ModelProto) -> Predictor:
    """The padding's embedding is NaN, which spoils a sample's results if the padding is computed."""
    copy = onnx.load_from_string(model.SerializeToString())
    (table,) = (tensor for tensor in copy.graph.initializer if tensor.dims == [VOCABULARY, WIDTH])
    values = onnx.numpy_helper.to_array(table).copy()
    values[PADDING] = np.nan
    table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    return Predictor(copy.SerializeToString())


def check(model: onnx.ModelProto, padded: list[str] | None = HOLES) -> None:
    """It must be right for every mask. With the mask `padded`, the padding must not even be computed."""
    predictor = Predictor(model.SerializeToString())
    for rows in MASKS:
        assert_all_close(list(predictor.run(text(rows)).values()), run_in_onnxruntime(model, text(rows)), 5e-5)
    assert "Softmax" not in steps_of(predictor, text(HOLES))
    if padded:
        np.testing.assert_array_equal(poisoned(model).run(text(padded))["y"], predictor.run(text(padded))["y"])


@pytest.mark.parametrize(
    "name",
    [
        "bert-eager-classifier-script",
        "bert-sdpa-mean-script",
        "distilbert-sdpa-classifier-script",
        "xlmr-sdpa-classifier-script",
        "mpnet-eager-mean-script",
        "modernbert-sdpa-classifier-script",
        "modernbert-eager-mean-script",
        "bert-sdpa-classifier-dynamo",
        "xlmr-eager-mean-dynamo",
        "mpnet-eager-classifier-dynamo",
        "distilbert-sdpa-mean-opset23",
    ],
)
def test_padding_is_left_out(name: str) -> None:
    check(export(name))


@pytest.mark.parametrize("head", ["classifier", "mean"])
def test_after_the_transformer_optimiser(head: str) -> None:
    export(f"bert-eager-{head}-script")
    model = optimize_model("model.onnx", "bert", HEADS, WIDTH, opt_level=0).model
    assert {"Attention", "SkipLayerNormalization"} <= {node.op_type for node in model.graph.node}
    check(model, padded=MASKS[1])


def test_a_head_that_is_appended() -> None:
    model = export("bert-sdpa-none-script")
    pooling = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        pool (float[N, T, {WIDTH}] y, int64[N, T] attention_mask) => (float[N, {WIDTH}] total)
        <int64[1] last = {{-1}}, int64[1] tokens = {{1}}> {{
          floats = Cast<to = 1>(attention_mask)
          weights = Unsqueeze(floats, last)
          weighted = Mul(y, weights)
          total = ReduceSum<keepdims = 0>(weighted, tokens)
        }}"""
    )
    feeds = text(HOLES)
    expected = (run_in_onnxruntime(model, feeds)[0] * feeds["attention_mask"][..., None].astype(np.float32)).sum(1)
    joined = poisoned(model).append(Predictor(pooling.SerializeToString()))
    assert_all_close([joined.run(feeds)["total"]], [expected], 5e-5)


def test_relative_positions_join_the_attention() -> None:
    check(export("deberta-eager-classifier-script"), padded=None)


def test_hidden_states_are_computed_in_full() -> None:
    check(export("bert-sdpa-none-script"), padded=None)
