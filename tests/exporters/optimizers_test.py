"""Tiny models that went through ONNX Runtime's optimisers, against ONNX Runtime with its optimisations off."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import AttentionMaskFormat, FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn

from caffe2_lite import Predictor
from lowering import assert_all_close, run_exported, steps_of
from scripts.models.conversions import save_at_extended_level
from scripts.models.real.sources import ByKeyword
from single_node import Array, noise, run_in_onnxruntime

WIDTH, HEADS, VOCABULARY = 32, 4, 50
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 2, "vocab_size": VOCABULARY}
ENCODER = {**SIZES, "intermediate_size": 48, "max_position_embeddings": 16}
SEQUENCE_TO_SEQUENCE = {
    "d_model": WIDTH,
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    **{
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", HEADS), ("ffn_dim", 48))
    },
}

# The inputs for a batch and a length.
Feeds = Callable[[int, int], dict[str, Array]]


def text(batch: int, length: int) -> dict[str, Array]:
    """The last of several samples is padded."""
    ids = np.random.default_rng(length).integers(1, VOCABULARY, (batch, length))
    mask = np.ones_like(ids)
    mask[1:][-1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask}


def text_pairs(batch: int, length: int) -> dict[str, Array]:
    feeds = text(batch, length)
    return feeds | {"token_type_ids": feeds["input_ids"] % 2}


def translations(batch: int, length: int) -> dict[str, Array]:
    return text(batch, length) | {"decoder_input_ids": text(batch, length - 2)["input_ids"]}


def continuations(batch: int, length: int) -> dict[str, Array]:
    ids = text(batch, 2)["input_ids"]
    past = noise(2, batch, HEADS, length - 2, WIDTH // HEADS)
    mask = np.ones((batch, length), np.int64)
    return {"input_ids": ids, "position_ids": 0 * ids + [length - 2, length - 1], "attention_mask": mask, "past": past}


def images(batch: int, _: int) -> dict[str, Array]:
    return {"pixel_values": noise(batch, 3, 8, 8)}


def hugging_face(config: transformers.PreTrainedConfig) -> nn.Module:
    return transformers.AutoModel.from_config(config, attn_implementation="eager")


class Gpt2WithPast(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = hugging_face(transformers.GPT2Config(**SIZES | {"num_hidden_layers": 1}))

    def forward(self, past: Tensor, **inputs: Tensor) -> tuple[Tensor]:
        cache = transformers.DynamicCache()
        cache.update(past[0], past[1], 0)
        return self.model(past_key_values=cache, **inputs)


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2))
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6(), nn.Conv2d(8, 8, 1), nn.SiLU())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(512, 16), nn.Tanh(), nn.Linear(16, 5))

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:
        x = self.first(pixel_values)
        return (self.head(x + self.block(x) * self.gate(x)),)


# Each has a module, its inputs, and the optimiser's name for its family.
MODELS: dict[str, tuple[Callable[[], nn.Module], Feeds, str]] = {
    "bert": (lambda: hugging_face(transformers.BertConfig(**ENCODER)), text_pairs, "bert"),
    "distilbert": (
        lambda: hugging_face(transformers.DistilBertConfig(**SIZES, hidden_dim=48, max_position_embeddings=16)),
        text,
        "bert",
    ),
    "gpt2": (Gpt2WithPast, continuations, "gpt2"),
    "vit": (lambda: hugging_face(transformers.ViTConfig(image_size=8, patch_size=4, **ENCODER)), images, "vit"),
    "clip": (lambda: hugging_face(transformers.CLIPTextConfig(**ENCODER)), text, "clip"),
    "bart": (lambda: hugging_face(transformers.BartConfig(**SEQUENCE_TO_SEQUENCE)), translations, "bart"),
    "t5": (lambda: transformers.T5EncoderModel(transformers.T5Config(**SIZES, d_kv=8, d_ff=48)), text, "t5"),
    "conv": (ConvNet, images, ""),
}


@pytest.fixture(scope="module")
def export(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Each model is exported once."""
    folder = tmp_path_factory.mktemp("exports")

    def path_of(name: str) -> Path:
        path = folder / f"{name}.onnx"
        if path.exists():
            return path
        torch.manual_seed(0)
        build, make_feeds, _ = MODELS[name]
        feeds, others = make_feeds(2, 6), make_feeds(3, 7)
        model = ByKeyword(build(), list(feeds)).eval()
        for parameter in model.parameters():  # Biases begin as zeros and weights tiny, which would hide mistakes.
            parameter.data += 0.15 * torch.randn_like(parameter)
        names = {(2, 3): "batch", (6, 7): "length", (4, 5): "shorter"}
        axes = {
            key: {
                axis: names[sizes]
                for axis, sizes in enumerate(zip(x.shape, others[key].shape, strict=True))
                if sizes in names
            }
            for key, x in feeds.items()
        }
        with warnings.catch_warnings(action="ignore"):
            arguments = tuple(map(torch.from_numpy, feeds.values()))
            torch.onnx.export(
                model, arguments, path, input_names=list(feeds), dynamic_axes=axes, dynamo=False, opset_version=14
            )
        return path

    return path_of


def optimized(source: Path, *, halves: bool = False, **settings: Any) -> onnx.ModelProto:
    family = MODELS[source.stem][2]
    options = FusionOptions(family)
    for name, value in settings.items():
        assert hasattr(options, name)
        setattr(options, name, value)
    result = optimize_model(str(source), family, HEADS, WIDTH, options, opt_level=0)
    if halves:
        result.convert_float_to_float16(keep_io_types=True)
    result.save_model_to_file("optimized.onnx")
    return onnx.load("optimized.onnx")


def check(name: str, model: onnx.ModelProto, operators: str, tolerance: float = 5e-5) -> None:
    """The model must have these operators, and give the right results at two sizes, also once it is exported again."""
    assert set(operators.split()) <= {node.op_type for node in model.graph.node}
    tuned, plain = (Predictor(model.SerializeToString(), optimize=optimize) for optimize in (True, False))
    for sizes in (1, 5), (3, 9):
        feeds = {key: x for key, x in MODELS[name][1](*sizes).items() if key in tuned.input_names}
        expected = run_in_onnxruntime(model, feeds)
        for predictor in tuned, plain:
            assert_all_close(list(predictor.run(feeds).values()), expected, tolerance)
    assert_all_close(run_exported(tuned, feeds), expected, tolerance)
    assert "Softmax" not in steps_of(tuned, feeds)


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("bert", "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu"),
        ("distilbert", "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu"),
        ("gpt2", "LayerNormalization SkipLayerNormalization FastGelu"),
        ("vit", "LayerNormalization SkipLayerNormalization BiasGelu"),
        ("clip", "SkipLayerNormalization QuickGelu"),
        ("bart", "SkipLayerNormalization BiasGelu"),
        ("t5", "SimplifiedLayerNormalization SkipSimplifiedLayerNormalization"),
    ],
)
def test_the_transformer_optimiser(export: Callable[[str], Path], name: str, operators: str) -> None:
    check(name, optimized(export(name)), operators)


@pytest.mark.parametrize(
    ("settings", "operators"),
    [
        (
            {"attention_mask_format": AttentionMaskFormat.MaskIndexEnd, "enable_embed_layer_norm": False},
            "Attention ReduceSum",
        ),
        ({"attention_mask_format": AttentionMaskFormat.AttentionMask, "enable_embed_layer_norm": False}, "Attention"),
        ({"attention_mask_format": AttentionMaskFormat.NoMask}, "Attention"),
        ({"use_multi_head_attention": True}, "MultiHeadAttention"),
        ({"use_multi_head_attention": True, "disable_multi_head_attention_bias": True}, "MultiHeadAttention"),
        ({"enable_gelu_approximation": True}, "FastGelu"),
        ({"enable_bias_gelu": False, "enable_skip_layer_norm": False}, "Gelu LayerNormalization"),
    ],
)
def test_its_options(export: Callable[[str], Path], settings: dict[str, Any], operators: str) -> None:
    check("bert", optimized(export("bert"), **settings), operators)


@pytest.mark.parametrize(
    ("name", "multi_head", "operators"),
    [
        ("bert", False, "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu"),
        ("bert", True, "MultiHeadAttention"),
        ("t5", False, "SimplifiedLayerNormalization SkipSimplifiedLayerNormalization"),
    ],
)
def test_float16(export: Callable[[str], Path], name: str, multi_head: bool, operators: str) -> None:
    model = optimized(export(name), halves=True, use_multi_head_attention=multi_head)
    assert onnx.TensorProto.FLOAT16 in {weight.data_type for weight in model.graph.initializer}
    check(name, model, operators, tolerance=2e-2)


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("bert", "FusedMatMul BiasGelu LayerNormalization"),
        ("gpt2", "FusedMatMul FastGelu"),
        ("clip", "FusedMatMul QuickGelu"),
        ("t5", "SimplifiedLayerNormalization"),
        ("conv", "FusedConv FusedGemm QuickGelu"),
    ],
)
def test_saved_at_the_extended_level(export: Callable[[str], Path], name: str, operators: str) -> None:
    save_at_extended_level(export(name), Path("saved.onnx"))
    model = onnx.load("saved.onnx")
    assert "com.microsoft.nchwc" in {opset.domain for opset in model.opset_import}
    check(name, model, operators)


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_dynamic_quantiser_after_the_optimiser(export: Callable[[str], Path], per_channel: bool) -> None:
    # The full range of int8 would saturate ONNX Runtime's sums on a processor without VNNI.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(
        optimized(export("bert")), "int8.onnx", per_channel=per_channel, reduce_range=True, extra_options=options
    )
    model = onnx.load("int8.onnx")
    # An activation that differs in its last bit may round to the next of its 256 steps.
    check("bert", model, "QAttention QEmbedLayerNormalization", tolerance=5e-2)
    steps = steps_of(Predictor("int8.onnx"), text_pairs(1, 5))
    assert steps.count("IntegerFC") == 4 * SIZES["num_hidden_layers"]
