"""A tiny language model with the inputs and outputs of each exporter, and the same model in NumPy.

It has one layer of attention with two heads, learnt positions, and a residual.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from text_models import parse

VOCABULARY = 300
CONTEXT = 96
HEADS = 2
HEAD_SIZE = 8
WIDTH = HEADS * HEAD_SIZE
END = 7

_random = np.random.default_rng(0)
# They are exact in float16.
WEIGHTS = {
    name: _random.normal(0, spread, shape).astype(np.float16).astype(np.float32)
    for name, spread, shape in [
        ("words", 1, (VOCABULARY, WIDTH)),
        ("places", 1, (CONTEXT, WIDTH)),
        ("wq", 0.3, (WIDTH, WIDTH)),
        ("wk", 0.3, (WIDTH, WIDTH)),
        ("wv", 1, (WIDTH, WIDTH)),
        ("head", 0.2, (WIDTH, VOCABULARY)),
    ]
}


def reference_logits(tokens: list[int], weights: dict[str, np.ndarray] = WEIGHTS) -> np.ndarray:
    """Those of the token after the last, without a cache."""
    x = (weights["words"][tokens] + weights["places"][: len(tokens)]).astype(np.float64)
    q, k, v = ((x @ weights[name]).reshape(-1, HEADS, HEAD_SIZE) for name in ("wq", "wk", "wv"))
    scores = np.exp(np.einsum("hd,thd->ht", q[-1], k) / np.sqrt(HEAD_SIZE))
    mixed = np.einsum("ht,thd->hd", scores / scores.sum(1, keepdims=True), v)
    return (x[-1] + mixed.reshape(-1)) @ weights["head"]


def reference_tokens(prompt: list[int], count: int, weights: dict[str, np.ndarray] = WEIGHTS) -> list[int]:
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(reference_logits(tokens, weights).argmax()))
    return tokens[len(prompt) :]


@dataclass(frozen=True)
class Form:
    ids: str = "input_ids"
    logits: str = "logits"
    past: tuple[str, str] = ("past_key_values.0.key", "past_key_values.0.value")
    present: tuple[str, str] = ("present.0.key", "present.0.value")
    cache: str = "separate"  # Or "stacked", "merged" or "none".
    integers: str = "int64"
    floats: str = "float"
    new_tokens: str = "sequence_length"
    head_size: str = str(HEAD_SIZE)
    has_mask: bool = True
    has_positions: bool = False
    values_come_first: bool = False  # Among the outputs.
    more_inputs: str = ""

    def _layer(self, suffix: str, has_past: bool) -> str:
        """It names its results lg, keys and values. Each name that it makes ends in the suffix."""
        past_k, past_v = ("pk$", "pv$") if self.cache == "stacked" else (f'"{name}"' for name in self.past)
        unstack = f'pk$ = Gather("{self.past[0]}", i0) pv$ = Gather("{self.past[0]}", i1)'
        return f"""
            {unstack if self.cache == "stacked" else ""}
            ids_shape$ = Shape("{self.ids}")
            count$ = Gather(ids_shape$, i1)
            {f"past_shape$ = Shape({past_k}) old$ = Gather(past_shape$, i2)" if has_past else "old$ = Identity(i0)"}
            all$ = Add(old$, count$)
            own$ = Range(old$, all$, i1)
            word$ = Gather(words, "{self.ids}")
            place$ = Gather(places, {"position_ids" if self.has_positions else "own$"})
            x$ = Add(word$, place$)
            q3$ = MatMul(x$, wq) q4$ = Reshape(q3$, split) q$ = Transpose<perm = [0, 2, 1, 3]>(q4$)
            k3$ = MatMul(x$, wk) k4$ = Reshape(k3$, split) k$ = Transpose<perm = [0, 2, 1, 3]>(k4$)
            v3$ = MatMul(x$, wv) v4$ = Reshape(v3$, split) v$ = Transpose<perm = [0, 2, 1, 3]>(v4$)
            keys$ = {f"Concat<axis = 2>({past_k}, k$)" if has_past else "Identity(k$)"}
            values$ = {f"Concat<axis = 2>({past_v}, v$)" if has_past else "Identity(v$)"}
            rows$ = Unsqueeze(own$, a1)
            columns$ = Range(i0, all$, i1)
            earlier$ = LessOrEqual(columns$, rows$)
            {"real$ = Cast<to = 9>(attention_mask) seen$ = And(earlier$, real$)" if self.has_mask else ""}
            mixed$ = Attention(q$, keys$, values$, {"seen$" if self.has_mask else "earlier$"})
            joined$ = Transpose<perm = [0, 2, 1, 3]>(mixed$)
            flat$ = Reshape(joined$, join)
            sum$ = Add(x$, flat$)
            lg$ = MatMul(sum$, head)""".replace("$", suffix)

    def model(self) -> onnx.ModelProto:
        cache = f"{self.floats}[{'2, ' * (self.cache == 'stacked')}batch_size, {HEADS}, $, {self.head_size}]"
        caches = {"none": 0, "stacked": 1}.get(self.cache, 2)
        inputs = [
            f'{self.integers}[batch_size, {self.new_tokens}] "{self.ids}"',
            *[f"{self.integers}[batch_size, total_sequence_length] attention_mask"] * self.has_mask,
            *[f"{self.integers}[batch_size, {self.new_tokens}] position_ids"] * self.has_positions,
            *(f'{cache.replace("$", "past_sequence_length")} "{name}"' for name in self.past[:caches]),
            *["bool[1] use_cache_branch"] * (self.cache == "merged"),
            *filter(None, [self.more_inputs]),
        ]
        presents = [f'{cache.replace("$", "total_sequence_length")} "{name}"' for name in self.present[:caches]]
        outputs = [
            f'{self.floats}[batch_size, {self.new_tokens}, {VOCABULARY}] "{self.logits}"',
            *presents[:: -1 if self.values_come_first else 1],
        ]
        key, value = self.present
        if self.cache == "merged":
            results = f"() => ({self.floats}[] lg$, {self.floats}[] keys$, {self.floats}[] values$)"
            nodes = f""""{self.logits}", "{key}", "{value}" = If(use_cache_branch) <
                then_branch = later {results.replace("$", "_t")} {{ {self._layer("_t", True)} }},
                else_branch = first {results.replace("$", "_e")} {{ {self._layer("_e", False)} }}>"""
        else:
            nodes = self._layer("", self.cache != "none") + f' "{self.logits}" = Identity(lg) '
            nodes += {
                "separate": f'"{key}" = Identity(keys) "{value}" = Identity(values)',
                "stacked": f'k5 = Unsqueeze(keys, a0) v5 = Unsqueeze(values, a0) "{key}" = Concat<axis = 0>(k5, v5)',
            }.get(self.cache, "")
        model = parse(
            f"""g ({", ".join(inputs)}) => ({", ".join(outputs)}) <int64 i0 = {{0}}, int64 i1 = {{1}}, int64 i2 = {{2}},
                int64[1] a0 = {{0}}, int64[1] a1 = {{1}}, int64[4] split = {{0, 0, {HEADS}, {HEAD_SIZE}}},
                int64[3] join = {{0, 0, {WIDTH}}}> {{ {nodes} }}""",
            opset=23,
        )
        dtype = np.float16 if self.floats == "float16" else np.float32
        model.graph.initializer.extend(onnx.numpy_helper.from_array(w.astype(dtype), n) for n, w in WEIGHTS.items())
        return model

    def save(self, folder: str | Path = "model", **files: dict[str, Any]) -> Path:
        """Writes the model, and beside it a JSON file for each keyword."""
        path = Path(folder, "model.onnx")
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), path)
        for name, content in files.items():
            path.with_name(f"{name}.json").write_text(json.dumps(content))
        return path


def genai_config(**decoder: Any) -> dict[str, Any]:
    sizes = {"head_size": HEAD_SIZE, "num_key_value_heads": HEADS, "num_hidden_layers": 1}
    return {
        "model": {"context_length": CONTEXT, "eos_token_id": END, "vocab_size": VOCABULARY, "decoder": sizes | decoder}
    }


def with_logits(logits: np.ndarray) -> bytes:
    """A model without a cache, whose logits are always these."""
    model = parse("""g (int64[1, n] input_ids) => (float[1, n, v] logits) <int64 zero = {0}> {
        rows = Mul(input_ids, zero)
        logits = Gather(table, rows)
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(logits.astype(np.float32)[None], "table"))
    return model.SerializeToString()
