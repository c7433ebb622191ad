"""The phases of a spectrum, as PyTorch's exporters spell them, against NumPy's."""

import numpy as np
import pytest

from single_node import noise
from text_models import load

CONSTANTS = "float zero = {0}, float pi = {3.14159274}, int64 re = {0}, int64 im = {1}, int64 hop = {5}"
ATAN2 = """x = Gather<axis = -1>(z, re) \n y = Gather<axis = -1>(z, im) \n slope = Div(y, x) \n a = Atan(slope)
    up = Greater(y, zero) \n plus = Add(a, pi) \n minus = Sub(a, pi) \n turned = Where(up, plus, minus)
    left = Less(x, zero) \n phase = Where(left, turned, a)"""

pytestmark = pytest.mark.parametrize("optimize", [True, False])


@pytest.mark.parametrize("length", [20, 21, 74, 400])
def test_real_bins_have_the_phase_pi_and_silent_ones_zero(length, optimize):
    graph = f"""g (float[B, L, 1] signal) => (phase) <{CONSTANTS}, int64 length = {{{length}}}> {{
        z = STFT(signal, hop, , length) \n {ATAN2} }}"""
    signal = noise(3, length + 100, 1)
    signal[2] = 0
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0].astype(float), length, axis=1)[:, ::5]
    spectrum = np.fft.rfft(frames) + 0.0  # No part is minus zero.
    phases = load(graph, optimize=optimize).run({"signal": signal})["phase"]
    assert (phases[..., 0] > 3).any()
    np.testing.assert_allclose(phases, np.angle(spectrum), atol=1e-5)


@pytest.mark.parametrize("scaling", ["Div(raw, pi)", "Mul(pi, raw)", "Mul(raw, mask)"])
def test_a_scaled_or_masked_spectrum_keeps_them(scaling, optimize):
    graph = f"""g (float[B, L, 1] signal, float[5, 1] mask) => (phase) <{CONSTANTS}, int64 length = {{8}}> {{
        raw = STFT(signal, hop, , length) \n z = {scaling} \n {ATAN2} }}"""
    signal = np.stack([-1 - noise(8, 1) ** 2, np.zeros((8, 1), "f4")])
    phases = load(graph, optimize=optimize).run({"signal": signal, "mask": 1 + noise(5, 1) ** 2})["phase"]
    np.testing.assert_allclose(phases, np.angle(np.fft.rfft(signal.mT.astype(float)) + 0.0), atol=1e-5)


def test_any_other_angle_is_as_the_graph_spells_it(optimize):
    predictor = load(f"g (float[N, 2] z) => (phase) <{CONSTANTS}> {{ {ATAN2} }}", optimize=optimize)
    phases = predictor.run({"z": np.array([[-1, 0], [0, 0]], "f4")})["phase"]
    np.testing.assert_allclose(phases, [-np.pi, np.nan])
