"""Tiny decoders from ONNX Runtime GenAI's model builder, against ONNX Runtime without its optimisations."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

from caffe2_lite import Generator, Predictor
from scripts.models.builder_models import build_from

VOCABULARY, PROMPT = 160, 11
SLIDING_ROOM = PROMPT + 2  # Of a cache that slides. The third new token makes it drop positions.
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
WINDOWS = {"head_dim": 32, "sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
LONG_ROPE = {"type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 16, "long_factor": [4.0] * 16}
FAMILIES = {
    "llama": (transformers.LlamaConfig, {"tie_word_embeddings": True}),
    "mistral": (transformers.MistralConfig, {"sliding_window": 4}),
    "qwen2": (transformers.Qwen2Config, {}),
    "qwen3": (transformers.Qwen3Config, {"head_dim": 32}),
    "gemma": (transformers.GemmaConfig, {"head_dim": 32}),
    "gemma2": (transformers.Gemma2Config, WINDOWS),
    "phi2": (transformers.PhiConfig, {"num_key_value_heads": 4}),
    # The second new token changes the tables of angles.
    "phi3": (transformers.Phi3Config, {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": PROMPT + 1}),
}


def export(family: str, precision: str, folder: Path) -> None:
    make, options = FAMILIES[family]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(make(**COMMON | options)).eval()
    for weight in model.parameters():
        if weight.ndim == 1:  # Biases and the scales of normalisations, which begin as zeros or ones.
            torch.nn.init.normal_(weight, float(weight[0].item()), 0.1)
    build_from(model, folder, precision)


class Oracle:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]

    def step(self, tokens: np.ndarray, mask: np.ndarray, last: dict | None) -> tuple[dict, dict]:
        """The feeds and the results of the call that follows the results `last`."""
        known = {"input_ids": tokens, "attention_mask": mask, "position_ids": mask.cumsum(1)[:, -tokens.shape[1] :] - 1}
        for layer, kind in itertools.product(range(self.decoder["num_hidden_layers"]), ("key", "value")):
            room = SLIDING_ROOM if layer in self.decoder.get("sliding_window", {}).get("layers", ()) else 0
            shape = len(tokens), self.decoder["num_key_value_heads"], room, self.decoder["head_size"]
            past = last[f"present.{layer}.{kind}"] if last else np.zeros(shape, np.float32)
            known[f"past_key_values.{layer}.{kind}"] = past
        feeds = {info.name: known[info.name] for info in self.session.get_inputs()}
        names = [info.name for info in self.session.get_outputs()]
        return feeds, dict(zip(names, self.session.run(names, feeds), strict=True))


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize("precision", ["fp32", "int4"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_prompt_and_the_next_tokens(family: str, precision: str, tmp_path: Path) -> None:
    export(family, precision, folder := tmp_path / "export")
    oracle = Oracle(folder)
    predictors = [Predictor(folder / "model.onnx", optimize=optimize) for optimize in (True, False)]
    # With int4, an activation near a tie may round to the other of two int8 values.
    tolerance = 1e-5 if precision == "fp32" else 1e-2
    rng = np.random.default_rng(0)

    mask = np.ones((2, PROMPT), np.int64)
    if "sliding_window" not in oracle.decoder:  # ONNX Runtime refuses to pad a cache that slides.
        mask[1, 6:] = 0
    results = None
    for count in PROMPT, 1, 1:
        feeds, results = oracle.step(rng.integers(3, VOCABULARY, (2, count)), mask, results)
        is_token = mask[:, -count:] == 1
        for predictor in predictors:
            for name, actual in predictor.run(feeds).items():
                expected = results[name]
                if name != "logits":
                    actual, expected = actual.swapaxes(1, 2), expected.swapaxes(1, 2)
                counts = is_token if name == "logits" else np.arange(actual.shape[1]) < mask.sum(1, keepdims=True)
                assert relative_error(actual[counts], expected[counts]) < tolerance, name
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)

    conversation = Generator(predictors[0], prompt_chunk=4).conversation()
    for fresh in rng.integers(3, VOCABULARY, PROMPT).tolist(), []:
        for token in conversation.generate(fresh, 6):
            before = np.array([conversation.tokens[:-1]])
            logits = oracle.step(before, np.ones_like(before), None)[1]["logits"][0, -1]
            assert logits[token] >= logits.max() - 5 * tolerance * logits.std()
        assert len(conversation) == PROMPT + 6
        conversation.rewind(PROMPT)
