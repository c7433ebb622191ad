"""Greedy decoding with a key-value cache, against PyTorch decoding without one."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    EncoderDecoderCache,
    LlamaConfig,
    PreTrainedTokenizerBase,
    WhisperForConditionalGeneration,
    WhisperProcessor,
)

import caffe2_lite
from scripts.models.builder_models import SMOLLM2, pretrained
from scripts.models.real.engines import Array, Engine, Inputs
from scripts.models.real.sources import exports
from scripts.models.real.speech import spoken_sample
from scripts.models.real.trial import Result, Trial

NEW_TOKENS = 32
GENERATED_TOKENS = 40

# Given all the tokens so far, the logits of the next.
NextLogits = Callable[[list[int]], Array]


class _Step(nn.Module):
    """Maps new tokens and the cache to the last logits and the longer cache.

    The cache is one tensor, of the shape [layers, 2, batch, heads, tokens, head size].
    """

    def __init__(self, decoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder
        self.head = head

    def forward(self, ids: Tensor, mask: Tensor, past: Tensor, encoded: Tensor | None = None) -> tuple[Tensor, Tensor]:
        own = DynamicCache([(layer[0], layer[1]) for layer in past.unbind()])
        cache = own if encoded is None else EncoderDecoderCache(own, DynamicCache())
        output = self.decoder(ids, attention_mask=mask, encoder_hidden_states=encoded, cache=cache, use_cache=True)
        present = torch.stack([torch.stack([layer.keys, layer.values]) for layer in own.layers])
        return self.head(output.last_hidden_state[:, -1]), present


class _Encoder(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, features: Tensor) -> Tensor:
        return self.encoder(features).last_hidden_state


class _CachedDecoder:
    """A NextLogits that gives an exported _Step only the tokens that are not in its cache."""

    def __init__(self, engine: Engine, model: Path, empty_cache: Array, context: Inputs) -> None:
        self._run = partial(engine.run, model)
        self._cache = empty_cache
        self._context = context

    def __call__(self, tokens: list[int]) -> Array:
        ids = np.array([tokens[self._cache.shape[-2] :]], np.int64)
        mask = np.ones((1, len(tokens)), np.int64)
        logits, self._cache = self._run({"ids": ids, "mask": mask, "past": self._cache, **self._context})
        return np.asarray(logits[0])


class _BuilderDecoder:
    """The same for an export by GenAI's model builder, which has an input and an output for each part of the cache."""

    def __init__(self, engine: Engine, model: Path, config: LlamaConfig) -> None:
        self._run = partial(engine.run, model)
        self._parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
        self._cache = [np.zeros((1, config.num_key_value_heads, 0, config.head_dim), np.float32)] * len(self._parts)

    def __call__(self, tokens: list[int]) -> Array:
        inputs = {f"past_key_values.{part}": array for part, array in zip(self._parts, self._cache, strict=True)}
        inputs["input_ids"] = np.array([tokens[self._cache[0].shape[-2] :]], np.int64)
        inputs["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        logits, *self._cache = self._run(inputs, ("logits", *(f"present.{part}" for part in self._parts)))
        return np.asarray(logits[0, -1])


def _empty_cache(layers: int, heads: int, width: int) -> Array:
    return np.zeros((layers, 2, 1, heads, 0, width // heads), np.float32)


def _export_step(folder: Path, step: _Step, empty_cache: Array, **context: Tensor) -> Iterator[tuple[str, Path]]:
    # The exporters take a size of 0 or 1 for a constant, so the example has two new tokens and three old ones.
    past = torch.zeros(*empty_cache.shape[:-2], 3, empty_cache.shape[-1])
    example = {"ids": torch.tensor([[1, 2]]), "mask": torch.ones(1, 5, dtype=torch.int64), "past": past, **context}
    return exports(folder, step, example, {"ids": {1: "new"}, "mask": {1: "all"}, "past": {4: "old"}})


def _decode(tokenizer: PreTrainedTokenizerBase, prompt: list[int], next_logits: NextLogits) -> Result:
    tokens: list[int] = []
    logits = []
    while len(tokens) < NEW_TOKENS and tokenizer.eos_token_id not in tokens:
        logits.append(next_logits(prompt + tokens))
        tokens.append(int(logits[-1].argmax()))
    return Result(logits, f"{len(tokens)} tokens, {tokenizer.decode(tokens)!r}")


def distilgpt2(folder: Path) -> Iterator[Trial]:
    name = "distilbert/distilgpt2"
    model = AutoModelForCausalLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    decode = partial(_decode, tokenizer, tokenizer.encode("Scientists at the university have discovered that"))
    expected = decode(lambda tokens: model(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].numpy())
    cache = _empty_cache(model.config.n_layer, model.config.n_head, model.config.n_embd)

    def continue_text(step: Path, engine: Engine) -> Result:
        return decode(_CachedDecoder(engine, step, cache, {}))

    for exporter, step in _export_step(folder / name, _Step(model.transformer, model.lm_head), cache):
        yield Trial(f"{name}, {exporter}", partial(continue_text, step), expected)


def smollm2(folder: Path) -> Iterator[Trial]:
    """The builder's float32 export, by single calls and then through a Generator."""
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    question = [{"role": "user", "content": "Explain in a few sentences why the sky is blue."}]
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt")
    ids = prompt["input_ids"][0].tolist()
    export = pretrained(folder, SMOLLM2, "fp32")

    def result(tokens: list[int]) -> Result:
        return Result([np.array(tokens)], f"{len(tokens)} tokens, {tokenizer.decode(tokens)!r}")

    def answer(engine: Engine) -> Result:
        generator = caffe2_lite.Generator(caffe2_lite.Predictor(export, threads=1, optimize=engine.optimize))
        return result(list(generator.generate(ids, GENERATED_TOKENS, generator.end_tokens)))

    def by_single_calls(engine: Engine) -> Result:
        return _decode(tokenizer, ids, _BuilderDecoder(engine, export / "model.onnx", model.config))

    greedy = model.generate(
        **prompt, max_new_tokens=GENERATED_TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    by_pytorch = _decode(tokenizer, ids, lambda tokens: greedy.logits[len(tokens) - len(ids)][0].numpy())
    yield Trial(f"{SMOLLM2}, single calls", by_single_calls, by_pytorch)
    expected = greedy.sequences[0, len(ids) :].tolist()
    yield Trial(f"{SMOLLM2}, builder", answer, result(expected), is_timed=False)


def whisper(folder: Path) -> Iterator[Trial]:
    name = "openai/whisper-tiny"
    model = WhisperForConditionalGeneration.from_pretrained(name)
    processor = WhisperProcessor.from_pretrained(name)
    rate = processor.feature_extractor.sampling_rate
    features = processor(spoken_sample(rate), sampling_rate=rate, return_tensors="pt").input_features
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    decode = partial(_decode, processor.tokenizer, processor.tokenizer.convert_tokens_to_ids(prompt))
    encoder = _Encoder(model.model.encoder)
    encoded = encoder(features)
    expected = decode(
        lambda tokens: model(encoder_outputs=(encoded,), decoder_input_ids=torch.tensor([tokens])).logits[0, -1].numpy()
    )
    cache = _empty_cache(model.config.decoder_layers, model.config.decoder_attention_heads, model.config.d_model)

    def transcribe(encoder: Path, step: Path, engine: Engine) -> Result:
        [encoded] = engine.run(encoder, {"features": features.numpy()})
        return decode(_CachedDecoder(engine, step, cache, {"encoded": encoded}))

    encoders = exports(folder / name / "encoder", encoder, {"features": features})
    decoder = _Step(model.model.decoder, model.proj_out)
    steps = _export_step(folder / name / "decoder", decoder, cache, encoded=encoded)
    for (exporter, encoder_file), (_, step) in zip(encoders, steps, strict=True):
        yield Trial(f"{name}, {exporter}", partial(transcribe, encoder_file, step), expected)
