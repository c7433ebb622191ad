"""Generator against transformers: `model.generate` on tiny random models, and its logits processors."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import transformers
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from caffe2_lite import Generator, Predictor
from language_models import with_logits
from lowering import rewritten_types
from scripts.models.builder_models import build_from
from scripts.models.causal_lm import export_causal_lm

PROMPT = [5, 99, 17, 3, 42, 42, 8]
VOCABULARY = 101
COMMON = {"vocab_size": VOCABULARY, "initializer_range": 0.5, "bos_token_id": 1, "eos_token_id": 2}


def llama() -> LlamaForCausalLM:
    sizes = {"hidden_size": 64, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, max_position_embeddings=64, **sizes, **COMMON))


def gpt2() -> GPT2LMHeadModel:
    return GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=4, n_positions=64, **COMMON))


@pytest.mark.parametrize(
    ("make", "dynamo", "names_outputs"),
    [(llama, False, True), (llama, True, False), (gpt2, False, False)],
    ids=["llama-torchscript", "llama-dynamo", "gpt2-torchscript"],
)
def test_pytorchs_exports(make, dynamo: bool, names_outputs: bool, tmp_path) -> None:
    torch.manual_seed(0)
    model = make().eval()
    export_causal_lm(model, tmp_path / "model.onnx", dynamo=dynamo, names_outputs=names_outputs)
    check_against_generate(model, tmp_path)
    if make is llama:
        types = Counter(rewritten_types(onnx.load(tmp_path / "model.onnx")))
        assert (types["RotateHalves"], types["FusedAttention"], types["GatedFC"]) == (4, 2, 2)


def test_the_builders_export(tmp_path: Path) -> None:
    torch.manual_seed(0)
    model = llama().eval()
    build_from(model, tmp_path / "export", "fp32")
    check_against_generate(model, tmp_path / "export")


def check_against_generate(model: transformers.PreTrainedModel, folder: Path) -> None:
    def expected(prompt: list[int], **options) -> list[int]:
        ids = torch.tensor([prompt])
        tokens = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, pad_token_id=0, **options)
        return tokens[0, len(prompt) :].tolist()

    for optimize, chunk in (True, 512), (True, 3), (False, 512):
        generator = Generator(Predictor(folder, optimize=optimize), prompt_chunk=chunk)
        ends = generator.end_tokens
        assert (generator.context_length, ends, generator.vocabulary_size) == (64, [2], VOCABULARY)
        assert list(generator.generate(PROMPT, 12, ends, repetition_penalty=1.5)) == expected(
            PROMPT, repetition_penalty=1.5
        )
        conversation = generator.conversation()
        tokens = list(conversation.generate(PROMPT, 12, ends))
        assert tokens == expected(PROMPT)
        assert list(generator.generate(PROMPT, 12, [tokens[3]])) == expected(PROMPT, eos_token_id=tokens[3])
        conversation.rewind(9)
        assert list(conversation.generate([7, 8], 12, ends)) == expected([*PROMPT, *tokens[:2], 7, 8])


PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"top_k": 5},
        {"top_p": 0.6},
        {"top_p": 0.0},
        {"repetition_penalty": 0.5, "top_k": 3},
        {"repetition_penalty": 1.3, "temperature": 1.7, "top_k": 30, "top_p": 0.8},
    ],
    ids=str,
)
@pytest.mark.parametrize("shift", [0, -20])  # The penalty divides a positive logit, and multiplies a negative one.
def test_sampling_follows_the_logits_processors(options: dict, shift: int) -> None:
    draws = 4000
    logits = np.random.default_rng(0).normal(shift, 2, 500).astype(np.float32)
    prompt = np.argsort(-logits)[[0, 0, 2, 7]]
    scores = torch.tensor(logits[None])
    for name, processor in PROCESSORS.items():
        if name in options:
            scores = processor(options[name])(torch.tensor(prompt[None]), scores)
    means = draws * scores.softmax(1)[0].numpy()

    generator = Generator(Predictor(with_logits(logits)))
    drawn = Counter(next(generator.generate(prompt, 1, seed=seed, **options)) for seed in range(draws))
    counts = np.array([drawn[token] for token in range(logits.size)])
    assert not counts[means == 0].any()
    assert (np.abs(counts - means) <= 3 + 4.5 * np.sqrt(means)).all()
