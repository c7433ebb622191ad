"""Speech synthesis, as published. The text is given as phonemes, so that no phonemiser is needed."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import scipy.signal
import torch

from scripts.models.real.engines import Array, Engine, Inputs, OnnxRuntime
from scripts.models.real.sources import hub_file
from scripts.models.real.trial import Result, Trial

# "The quick brown fox jumps over the lazy dog." and "Please bring me a cup of tea."
PHONEMES = ["ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ.", "plˈiːz bɹˈɪŋ mˌiː ɐ kˈʌp ɒv tˈiː."]  # noqa: RUF001

PIPER = "rhasspy/piper-voices"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PIPER_RATE = 22050

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_DURATIONS = "/encoder/Round_output_0"
KOKORO_PITCH = "/encoder/F0_proj/Conv_output_0"
KOKORO_ENERGY = "/encoder/N_proj/Conv_output_0"
KOKORO_SOURCE = "/decoder/decoder/generator/Squeeze_output_0"
KOKORO_SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
KOKORO_EXCITATION = "/decoder/decoder/generator/Concat_3_output_0"


def _piper_inputs(phonemes: str) -> Inputs:
    table = json.loads(hub_file(PIPER, f"{PIPER_VOICE}.json").read_bytes())["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # The noise, the length, and the noise of the durations.
    }


def _speak_with_piper(engine: Engine) -> Result:
    waves = [engine.run(hub_file(PIPER, PIPER_VOICE), _piper_inputs(sentence))[0] for sentence in PHONEMES]
    return Result(waves, f"{' and '.join(str(wave.size) for wave in waves)} samples")


def spoken_sample(rate: int) -> Array:
    """The two sentences, each after a second of silence, as the Piper voice says them in ONNX Runtime."""
    silence = np.zeros(PIPER_RATE, np.float32)
    waves = _speak_with_piper(OnnxRuntime(optimize=False)).tensors
    sample = np.concatenate([part for wave in waves for part in (silence, wave.ravel())])
    return np.asarray(scipy.signal.resample_poly(sample, rate, PIPER_RATE), np.float32)


def piper(_: Path) -> Iterator[Trial]:
    yield Trial(f"{PIPER}, {Path(PIPER_VOICE).stem}", _speak_with_piper, tolerance=1e-3)


def _kokoro_inputs(phonemes: str) -> Inputs:
    table = json.loads(hub_file(KOKORO, "tokenizer.json").read_bytes())["model"]["vocab"]
    return {
        "input_ids": np.array([[table[symbol] for symbol in f"${phonemes}$"]], np.int64),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),  # This stands in for a voice.
        "speed": np.ones(1, np.float32),
    }


def _band_levels(waveform: Array) -> Array:
    """The root mean square in each of eight bands of frequency."""
    _, power = scipy.signal.welch(waveform.ravel(), nperseg=256)
    return np.asarray(np.sqrt(power[1:].reshape(8, -1).sum(axis=1)), np.float32)


def _cut_at_excitation(model: Path, folder: Path) -> Path:
    """A copy of the model that takes the excitation as an input, since ONNX Runtime cannot be fed a model's middle."""
    cut = onnx.load(model)
    cut.graph.node.remove(next(node for node in cut.graph.node if KOKORO_EXCITATION in node.output))
    cut.graph.input.append(onnx.helper.make_tensor_value_info(KOKORO_EXCITATION, onnx.TensorProto.FLOAT, None))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(cut, folder / "vocoder.onnx")
    return folder / "vocoder.onnx"


def _with_pytorchs_phases(model: Path, vocoder: Path, inputs: Inputs) -> Array:
    """ONNX Runtime's waveform, with the spectrum of the excitation computed as the original model computes it."""
    [source] = OnnxRuntime(optimize=False).run(model, inputs, (KOKORO_SOURCE,))
    spectrum = torch.stft(torch.from_numpy(source), 20, 5, window=torch.hann_window(20), return_complex=True)
    excitation = torch.cat([spectrum.abs(), spectrum.angle()], dim=1).numpy()
    waveform: Array = OnnxRuntime(optimize=False).run(vocoder, {**inputs, KOKORO_EXCITATION: excitation})[0]
    return waveform


def kokoro(folder: Path) -> Iterator[Trial]:
    """Compares the model in three stages, around the one step that rounding decides: the phases of the excitation."""
    model = hub_file(KOKORO, "onnx/model.onnx")
    vocoder = _cut_at_excitation(model, folder)
    inputs = _kokoro_inputs(PHONEMES[1])
    excitation, waveform = OnnxRuntime(optimize=False).run(model, inputs, (KOKORO_EXCITATION, "waveform"))

    def prosody(engine: Engine) -> Result:
        durations, *curves = engine.run(model, inputs, (KOKORO_DURATIONS, KOKORO_PITCH, KOKORO_ENERGY))
        return Result([durations, *curves], f"{durations.size} phonemes last {durations.sum():.0f} frames")

    def spectrum(engine: Engine) -> Result:
        return Result(engine.run(model, inputs, (KOKORO_SPECTRUM,)))

    def vocode(engine: Engine) -> Result:
        file = vocoder if isinstance(engine, OnnxRuntime) else model
        return Result(engine.run(file, {**inputs, KOKORO_EXCITATION: excitation}))

    def speak(engine: Engine) -> Result:
        return Result([_band_levels(engine.run(model, inputs)[0])])

    yield Trial(f"{KOKORO}, durations, pitch and energy", prosody)
    # The excitation is made of sines of angles up to 10,000, where float32 has steps of 0.001.
    yield Trial(f"{KOKORO}, spectrum of the excitation", spectrum, tolerance=1e-2)
    yield Trial(f"{KOKORO}, waveform from the reference's excitation", vocode, Result([waveform]))
    levels = Result([_band_levels(_with_pytorchs_phases(model, vocoder, inputs))])
    yield Trial(f"{KOKORO}, levels of the whole model's speech", speak, levels, tolerance=5e-2)
