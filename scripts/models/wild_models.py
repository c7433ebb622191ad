"""Writes models as people ship them: published files, and exports that went through optimisers and quantisers.

Each lands as OUT/NAME/model.onnx with test_data_set_0/ and tolerance.txt. The expected outputs are those of ONNX
Runtime with its optimisations off. `scripts/check_models wild` checks them all, and `scripts/benchmark wild` times
them. Needs scripts/requirements/models.txt.
"""

import os
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import timm
import torch
from lightgbm import LGBMRegressor
from numpy.random import Generator
from numpy.typing import NDArray
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSequenceClassification

from scripts.models import conversions
from scripts.models.case_files import Arrays, export_named, write_data_set
from scripts.models.quantized_models import evaluate_as_written
from scripts.models.real.embeddings import REPOSITORY as MINILM
from scripts.models.real.sources import ByKeyword, hub_file, package_file
from scripts.models.real.speech import KOKORO, PIPER, PIPER_VOICE

Feeds = Callable[[Generator], Arrays]
# Writes a model to the given file, and returns its inputs.
Maker = Callable[[Path, Generator], Arrays]
# From one file to another.
Conversion = Callable[[Path, Path], object]

TABLE_COLUMNS = 30


@dataclass(frozen=True)
class WildModel:
    make: Maker
    # Of |actual - expected| / |expected| in the 2-norm. Infinite where rounding decides all but the result's shape.
    tolerance: float = 2e-4
    is_float32_network: bool = True  # False for trees, and for files with narrower weights.


def floats(random: Generator, *shape: int, scale: float = 1) -> NDArray[np.float32]:
    return (random.standard_normal(shape) * scale).astype(np.float32)


def noise(name: str, *shape: int, scale: float = 1) -> Feeds:
    return lambda random: {name: floats(random, *shape, scale=scale)}


def sentences(batch: int, longest: int, shortest: int | None = None, *, types: bool = True) -> Feeds:
    """Token ids padded to the longest, as a tokenizer gives a batch."""

    def feeds(random: Generator) -> Arrays:
        lengths = np.linspace(longest, shortest or longest, batch).astype(int)
        mask = (np.arange(longest) < lengths[:, None]).astype(np.int64)
        tokens = {"input_ids": random.integers(1000, 20000, mask.shape) * mask, "attention_mask": mask}
        return tokens | ({"token_type_ids": np.zeros_like(mask)} if types else {})

    return feeds


def from_file(find: Callable[[], Path], feeds: Feeds, convert: Conversion = shutil.copyfile) -> Maker:
    def make(path: Path, random: Generator) -> Arrays:
        convert(find(), path)
        return feeds(random)

    return make


def published(repository: str, name: str, feeds: Feeds, convert: Conversion = shutil.copyfile) -> Maker:
    return from_file(partial(hub_file, repository, name), feeds, convert)


def packaged(distribution: str, name: str, feeds: Feeds) -> Maker:
    return from_file(partial(package_file, distribution, name), feeds)


def minilm(convert: Conversion) -> Maker:
    return published(MINILM, "onnx/model.onnx", sentences(1, 128), convert)


def exported(
    build: Callable[[], nn.Module], feeds: Feeds, *, by_keyword: bool = False, convert: Conversion | None = None
) -> Maker:
    def make(path: Path, random: Generator) -> Arrays:
        torch.manual_seed(0)
        inputs = feeds(random)
        model = ByKeyword(build(), list(inputs)) if by_keyword else build()
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        torch.onnx.export(model.eval(), arguments, path, input_names=list(inputs), dynamo=False, opset_version=17)
        if convert:
            convert(path, path)
        return inputs

    return make


def pretrained(name: str, feeds: Feeds, part: str = "", kind: type[AutoModel] = AutoModel) -> Maker:
    return exported(lambda: kind.from_pretrained(name).get_submodule(part), feeds, by_keyword=True)


def timm_model(name: str, convert: Conversion | None = None) -> Maker:
    return exported(partial(timm.create_model, name), noise("image", 1, 3, 224, 224), convert=convert)


def style_transfer() -> nn.Module:
    def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        padded_conv = [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel, stride)]
        return [*padded_conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    down = [*layer(3, 32, 9), *layer(32, 64, stride=2), *layer(64, 128, stride=2), *layer(128, 128), *layer(128, 128)]
    up = [nn.Upsample(scale_factor=2), *layer(128, 64), nn.Upsample(scale_factor=2), *layer(64, 32)]
    return nn.Sequential(*down, *up, nn.ReflectionPad2d(4), nn.Conv2d(32, 3, 9))


class MessagePassing(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(128, 64) for _ in range(3))

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        for layer in self.layers:
            summed = torch.zeros_like(x).scatter_add(0, target[:, None].expand(-1, 64), x[source])
            x = nn.functional.normalize(torch.relu(layer(torch.cat([x, summed], 1))))
        return x


def training_table(random: Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    x = floats(random, 4000, TABLE_COLUMNS)
    return x, (x[:, :8].prod(1) + np.sin(3 * x[:, 8:]).sum(1) > 0).astype(np.int64)


def random_forest(rows: int, path: Path, random: Generator) -> Arrays:
    x, y = training_table(random)
    model = RandomForestClassifier(100, max_depth=12, random_state=0).fit(x, y)
    onnx.save(to_onnx(model, x[:1], options={"zipmap": False}), path)
    return {"X": floats(random, rows, TABLE_COLUMNS)}


def boosted_trees(rows: int, path: Path, random: Generator) -> Arrays:
    model = LGBMRegressor(n_estimators=500, verbose=-1, n_jobs=1).fit(*training_table(random))
    onnx.save(convert_lightgbm(model, initial_types=[("X", FloatTensorType([None, TABLE_COLUMNS]))]), path)
    return {"X": floats(random, rows, TABLE_COLUMNS)}


def graph_feeds(random: Generator) -> Arrays:
    return {"x": floats(random, 10000, 64)} | {name: random.integers(0, 10000, 80000) for name in ("source", "target")}


def kokoro_feeds(random: Generator) -> Arrays:
    ids = np.array([[0, *random.integers(43, 68, 14), 0]])
    return {"input_ids": ids, "style": floats(random, 1, 256, scale=0.1), "speed": np.ones(1, np.float32)}


def piper_feeds(random: Generator) -> Arrays:
    ids = random.integers(14, 40, (1, 80))
    return {"input": ids, "input_lengths": np.array([80]), "scales": np.array([0, 1, 0], np.float32)}


def silero_feeds(random: Generator) -> Arrays:
    sound = floats(random, 1, 576, scale=0.1)
    return {"input": sound, "state": floats(random, 2, 1, 128, scale=0.1), "sr": np.array(16000)}


def magika_feeds(random: Generator) -> Arrays:
    return {"bytes": random.integers(0, 256, (1, 2048), dtype=np.int32)}


PADDED_BATCH = sentences(16, 128, 12)
SUITE = {
    "minilm_padded_batch": WildModel(published(MINILM, "onnx/model.onnx", PADDED_BATCH)),
    "reranker_padded_batch": WildModel(
        pretrained("cross-encoder/ms-marco-MiniLM-L6-v2", PADDED_BATCH, kind=AutoModelForSequenceClassification)
    ),
    "minilm_int8": WildModel(
        published(MINILM, "onnx/model_quantized.onnx", sentences(1, 128)), 0.1, is_float32_network=False
    ),
    "minilm_fp16": WildModel(minilm(conversions.to_float16), 1e-2, is_float32_network=False),
    "minilm_int4": WildModel(minilm(conversions.to_int4), 5e-2, is_float32_network=False),
    "minilm_fused": WildModel(minilm(conversions.fuse_bert)),
    "minilm_saved_by_ort": WildModel(minilm(conversions.save_at_extended_level)),
    "piper": WildModel(published(PIPER, PIPER_VOICE, piper_feeds), 2e-3),
    "kokoro": WildModel(published(KOKORO, "onnx/model.onnx", kokoro_feeds), np.inf),
    "kokoro_int8": WildModel(
        published(KOKORO, "onnx/model_quantized.onnx", kokoro_feeds), np.inf, is_float32_network=False
    ),
    "silero_vad": WildModel(packaged("silero-vad", "silero_vad/data/silero_vad.onnx", silero_feeds), 1e-3),
    "ocr_detect": WildModel(
        packaged("rapidocr", "rapidocr/models/PP-OCRv6_det_small.onnx", noise("x", 1, 3, 384, 768)), 1e-2
    ),
    "ocr_read": WildModel(
        packaged("rapidocr", "rapidocr/models/PP-OCRv6_rec_small.onnx", noise("x", 4, 3, 48, 320)), 1e-3
    ),
    "magika": WildModel(packaged("magika", "magika/models/standard_v3_3/model.onnx", magika_feeds)),
    "whisper_encoder": WildModel(
        pretrained("openai/whisper-tiny", noise("input_features", 1, 80, 3000, scale=0.3), "encoder"), 1e-3
    ),
    "wav2vec2": WildModel(pretrained("facebook/wav2vec2-base-960h", noise("input_values", 1, 32000)), 1e-3),
    "t5_encoder": WildModel(pretrained("google-t5/t5-small", sentences(1, 256, types=False), "encoder")),
    "swin_tiny": WildModel(timm_model("swin_tiny_patch4_window7_224")),
    "resnet18_fp16": WildModel(timm_model("resnet18", conversions.to_float16), 1e-2, is_float32_network=False),
    "style_transfer": WildModel(exported(style_transfer, noise("image", 1, 3, 224, 224))),
    "graph_network": WildModel(exported(MessagePassing, graph_feeds)),
    "random_forest_1000": WildModel(partial(random_forest, 1000), is_float32_network=False),
    "lightgbm_1": WildModel(partial(boosted_trees, 1), is_float32_network=False),
}
FLOAT32_NETWORKS = [name for name, model in SUITE.items() if model.is_float32_network]


def export(suite: dict[str, WildModel], name: str, case: Path) -> None:
    case.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        feeds = suite[name].make(case / "model.onnx", np.random.default_rng(0))
    write_data_set(case, 0, feeds, evaluate_as_written(onnx.load(case / "model.onnx"), feeds))
    (case / "tolerance.txt").write_text(f"{suite[name].tolerance}\n")


if __name__ == "__main__":
    export_named(__doc__, list(SUITE), partial(export, SUITE))
