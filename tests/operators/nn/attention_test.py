"""The layers of language models."""

from typing import Any

import numpy as np
import onnx.parser
import pytest
from numpy.typing import DTypeLike

from single_node import Array, Node, ints, noise
from text_models import load


def packed(x: Array) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 1.5, "scale": 0.5}])
@pytest.mark.parametrize(("heads", "kv_heads", "steps", "past"), [(1, 1, 1, 0), (6, 2, 1, 70), (4, 2, 211, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_attention_with_a_cache(
    dtype: DTypeLike, heads: int, kv_heads: int, steps: int, past: int, attributes: dict[str, Any]
) -> None:
    q, mask = noise(2, heads, steps, 17, dtype=dtype), noise(heads, steps, past + steps, dtype=dtype)
    k, v, past_k, past_v = (noise(2, kv_heads, n, size, dtype=dtype, seed=1) for n in (steps, past) for size in (17, 9))
    Node("Attention", q, k, v, mask, past_k, past_v, outputs=3, **attributes).matches_reference()
    attributes = {"q_num_heads": heads, "kv_num_heads": kv_heads, **attributes}
    Node("Attention", packed(q), packed(k), packed(v), None, past_k, past_v, **attributes).matches_reference()


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_attention_shows_each_stage(stage: int) -> None:
    q, k, v, mask = noise(1, 2, 3, 4), noise(1, 2, 5, 4), noise(1, 2, 5, 6), noise(3, 5)
    product = q @ k.swapaxes(2, 3) / 2
    biased = np.tanh(product) + mask + np.triu(np.full_like(mask, -np.inf), 1)
    weights = np.exp(biased) / np.exp(biased).sum(3, keepdims=True)
    node = Node("Attention", q, k, v, mask, outputs=4, softcap=1.0, is_causal=1, qk_matmul_output_mode=stage)
    node.gives(weights @ v, k, v, [product, np.tanh(product), biased, weights][stage])


def test_a_query_that_sees_no_key_gives_zeros() -> None:
    q, k, v = noise(2, 1, 3, 4), noise(2, 1, 5, 4), noise(2, 1, 5, 2)
    [y] = Node("Attention", q, k, v).reference()
    rows = np.array([[True], [False], [True]])
    Node("Attention", q, k, v, rows).gives(y * rows)
    Node("Attention", q, k, v, None, None, None, ints([5, 0])).gives(np.stack([y[0], 0 * y[1]]))
    Node("Attention", q, k[:, :, :0], v[:, :, :0]).gives(0 * y)
    Node("Attention", q[:, :, :0], k, v, outputs=2).gives(y[:, :, :0], k)


def attend(q: Array, k: Array, v: Array, seen: Array) -> Array:
    weights = np.exp(q.astype(float) @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * seen
    return (weights / np.maximum(weights.sum(3, keepdims=True), 1e-300) @ v).astype(q.dtype)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("causal", "left", "right"), [(1, -1, -1), (1, 0, 5), (1, 9, -1), (0, 140, 3), (0, 2**63 - 1, 0)]
)
@pytest.mark.parametrize("steps", [1, 60])
@pytest.mark.parametrize("cache", ["none", "inside", "outside"])
def test_the_keys_that_a_query_sees(cache: str, steps: int, causal: int, left: int, right: int, device: str) -> None:
    q, k, v = noise(3, 2, steps, 8), noise(3, 2, 200, 8), noise(3, 2, 200, 5)
    lengths = ints([200, 150, 20] if cache == "outside" else [200] * 3)
    ends = lengths.reshape(3, 1, 1, 1)
    behind = np.arange(steps)[:, None] + (0 if cache == "none" else ends - steps) - np.arange(200)
    seen = (np.arange(200) < ends) & (behind >= (0 if causal else -right)) & ((behind <= left) | (left < 0))
    for mask in None, noise(steps, 200) > -1:
        operands = {
            "none": (k, v, mask),
            "inside": (k[:, :, -steps:], v[:, :, -steps:], mask, k[:, :, :-steps], v[:, :, :-steps]),
            "outside": (k, v, mask, None, None, lengths),
        }[cache]
        node = Node(
            "Attention", q, *operands, opset=25, is_causal=causal, left_window_size=left, right_window_size=right
        )
        for optimize in False, True:
            expected = attend(q, k, v, seen if mask is None else seen & mask)
            np.testing.assert_allclose(node.run(optimize, device=device)[0], expected, atol=2e-5)


@pytest.mark.parametrize("steps", [1, 40])
@pytest.mark.parametrize("low", [-1e30, -2e38, np.finfo(np.float32).min])
def test_masked_keys_count_when_the_others_score_minus_infinity(low: float, steps: int) -> None:
    q, k, v = np.ones([1, 1, steps, 4], "f"), np.ones([1, 1, 50, 4], "f"), noise(1, 1, 50, 3)
    k[:, :, 10:30] = -np.inf
    mask = np.full([steps, 50], low, "f")
    mask[:, 10:30] = 0
    expected = np.delete(v, np.s_[10:30], 2).mean(2, keepdims=True).repeat(steps, 2)
    Node("Attention", q, k, v, mask).gives(expected)
    spelt_out = f"""g (float[1,1,{steps},4] q, float[1,1,4,50] k, float[1,1,50,3] v, float[{steps},50] m) => (y) {{
        s = MatMul(q, k)  t = Add(s, m)  w = Softmax(t)  y = MatMul(w, v)
    }}"""
    y = load(spelt_out).run({"q": q, "k": k.swapaxes(2, 3), "v": v, "m": mask})["y"]
    np.testing.assert_allclose(y, expected, atol=2e-5)


def test_a_value_that_is_not_finite_spoils_no_query_that_cannot_see_it() -> None:
    q, k, v = (noise(1, 1, 60, 8, seed=seed) for seed in range(3))
    expected = attend(q, k, v, np.tri(60))[:, :, :45]
    v[:, :, 45:] = np.inf
    np.testing.assert_allclose(Node("Attention", q, k, v, is_causal=1).run()[0][:, :, :45], expected, atol=2e-5)


def test_attention_on_values_of_another_type() -> None:
    q, v = noise(1, 1, 3, 4), noise(1, 1, 3, 2, dtype=np.float16)
    Node("Attention", q, q, v, np.ones((3, 2), bool), outputs=3).matches_reference()


def test_attention_refuses() -> None:
    x = noise(1, 2, 3, 4)
    Node("Attention", noise(1, 3, 3, 4), x, x).fails("3 heads do not divide")
    Node("Attention", x, x[..., :2], x).fails("head size")
    Node("Attention", x, x, x[:, :, :2]).fails("V has")
    Node("Attention", x[0], x[0], x[0]).fails("q_num_heads must divide")
    Node("Attention", x, x, x, noise(3, 4)).fails("attn_mask has shape")
    Node("Attention", x, x, x, None, x).fails("together")
    Node("Attention", x, x, x, None, x, x[:, :, :1]).fails("past_value has 1")
    Node("Attention", x, x, x, None, None, None, ints([4])).fails("nonpad_kv_seqlen holds 4")


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "float"), (np.float64, "double")])
def test_flex_attention_with_both_modifiers(dtype: DTypeLike, name: str) -> None:
    q, k, v = noise(2, 4, 3, 5, dtype=dtype), noise(2, 2, 6, 5, dtype=dtype), noise(2, 2, 6, 7, dtype=dtype)
    square = onnx.parser.parse_graph(f"g ({name}[b,h,l,s] x) => ({name}[b,h,l,s] y) {{ y = Mul(x, x) }}")
    op = "ai.onnx.preview::FlexAttention"
    Node(op, q, k, v, score_mod=square, prob_mod=square).matches_reference(1e-2 if dtype == np.float16 else 1e-6)
    Node(op, q[:, :3], k, v, score_mod=square).fails("out of range")


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved: int) -> None:
    x, cos, sin = noise(2, 3, 5, 10), noise(9, 3), noise(9, 3, seed=1)
    attributes: dict[str, Any] = {"interleaved": interleaved, "rotary_embedding_dim": 6}
    positions = ints([[4, 5, 6, 7, 8]])
    Node("RotaryEmbedding", x, cos, sin, positions, **attributes).matches_reference()
    Node("RotaryEmbedding", packed(x), cos, sin, positions, num_heads=3, **attributes).matches_reference()
    Node("RotaryEmbedding", x, cos, sin, positions + 1, **attributes).fails("9")
    Node("RotaryEmbedding", x, cos, sin, positions).fails("cosines have shape")


@pytest.mark.parametrize("steps", [0, 7])
def test_linear_attention_keeps_its_state_in_its_own_type(steps: int) -> None:
    q, k, v, decay, beta = (0.3 * noise(2, steps, n, dtype=np.float16, seed=n) for n in (20, 10, 38, 10, 2))
    attributes: dict[str, Any] = {"q_num_heads": 4, "kv_num_heads": 2, "opset": 27, "outputs": 2}
    Node("LinearAttention", q, k, v, noise(2, 2, 5, 19), decay, beta, **attributes).matches_reference(1e-3)
    Node("LinearAttention", q, k, v, None, decay, **attributes).fails("needs beta")
    Node("LinearAttention", q, k, v, noise(2, 2, 5, 5), decay, beta, **attributes).fails("past_state must have")


def test_causal_conv_in_pieces_equals_the_whole() -> None:
    x, w, bias = noise(2, 3, 21), noise(3, 1, 4), noise(3)
    attributes: dict[str, Any] = {"activation": "silu", "opset": 27, "outputs": 2}
    y, state = Node("CausalConvWithState", x, w, bias, **attributes).reference()
    Node("CausalConvWithState", x[..., 5:], w, bias, x[..., 2:5], **attributes).gives(y[..., 5:], state)
    Node("CausalConvWithState", x[..., :0], w, bias, state, **attributes).gives(y[..., :0], state)
    Node("CausalConvWithState", x, w[:2], **attributes).fails("W has shape")
