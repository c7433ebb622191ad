"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from onnx import TensorProto

from single_node import Array, Node, floats, ints, noise


def parts(z: Array) -> Array:
    return np.stack([z.real, z.imag], axis=-1)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 16, 29, 400, 2 * 97, 10007])
def test_dft_of_any_length(length: int) -> None:
    x = noise(3, length, 2, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    Node("DFT", x, opset=17).gives(parts(np.fft.fft(z, axis=1)), tolerance=1e-9)
    Node("DFT", x, None, ints(-3), inverse=1).gives(parts(np.fft.ifft(z, axis=1)), tolerance=1e-9)


@pytest.mark.parametrize("length", [1, 4, 5, 9, 20, 31])
def test_one_sided_dft_cuts_or_pads(length: int) -> None:
    x, spectrum = noise(2, 9, 1, dtype=np.float64), noise(2, 6, 2, dtype=np.float64)
    Node("DFT", x, ints(length), onesided=1).gives(parts(np.fft.rfft(x[..., 0], length)))
    expected = np.fft.irfft(spectrum[..., 0] + 1j * spectrum[..., 1], length)
    Node("DFT", spectrum, ints(length), onesided=1, inverse=1).gives(expected[..., None])


def test_dft_of_nothing() -> None:
    Node("DFT", noise(0, 4, 1)).gives(noise(0, 4, 2))
    Node("DFT", noise(2, 0, 1), ints(3)).gives(np.zeros((2, 3, 2), np.float32))


@pytest.mark.parametrize(("length", "hop"), [(20, 5), (31, 40), (1000, 1)])
def test_stft(length: int, hop: int) -> None:
    x, window = noise(2, 1000, 2, dtype=np.float64), noise(length, dtype=np.float64)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0] + 1j * x[..., 1], length, axis=1)[:, ::hop]
    Node("STFT", x, ints(hop), window, onesided=0).gives(parts(np.fft.fft(frames * window)))
    Node("STFT", x[..., 0], ints(hop), None, ints(length)).gives(parts(np.fft.rfft(frames.real)))


def test_transforms_refuse() -> None:
    x = noise(1, 8, 1)
    Node("DFT", noise(1, 8, 3)).fails("size 1 or 2")
    Node("DFT", x, None, ints(2)).fails("must not be the last")
    Node("DFT", x, ints(0)).fails("dft_length is 0")
    Node("DFT", noise(1, 8, 2), onesided=1).fails("real input")
    Node("STFT", x, ints(0)).fails("frame_step is 0")
    Node("STFT", x, ints(1), noise(9)).fails("a frame has 9 samples")
    Node("STFT", x, ints(1), noise(3), ints(4)).fails("window must have shape")


@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_symmetric_windows(size: int) -> None:
    for op, expected in ("HannWindow", np.hanning(size)), ("BlackmanWindow", np.blackman(size)):
        Node(op, ints(size), periodic=0, output_datatype=TensorProto.DOUBLE).gives(expected, tolerance=1e-12)


@pytest.mark.parametrize(("filters", "length", "rate", "low"), [(80, 400, 16000, 0), (40, 512, 22050, 125)])
def test_mel_filters(filters: int, length: int, rate: int, low: float) -> None:
    sizes = ints(filters), ints(length), ints(rate)
    Node("MelWeightMatrix", *sizes, floats(low), floats(rate / 2)).matches_onnxruntime()
    Node("MelWeightMatrix", *sizes, floats(low), floats(rate)).fails("half the sample rate")
