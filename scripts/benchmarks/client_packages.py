"""Packages that were written for ONNX Runtime, each used as its own README shows, at its defaults.

A package is imported only inside its function, since that must come after the choice of engine.
"""

import importlib.metadata
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RATE = 16000
TEXT = "The quick brown fox jumps over the lazy dog. Please bring me a cup of tea."


@dataclass(frozen=True)
class Answer:
    """`verdict` must be equal on both engines, and `numbers` within `tolerance`."""

    verdict: list[Any]
    numbers: ArrayLike
    tolerance: float


@dataclass(frozen=True)
class Job:
    """Calling it does the work that is timed."""

    work: Callable[[], object]
    answer: Callable[[], Answer]

    def __call__(self) -> object:
        return self.work()


def _installed(distribution: str, name: str) -> Path:
    return Path(str(importlib.metadata.distribution(distribution).locate_file(name)))


def magika() -> Job:
    from magika import Magika

    files = [
        _installed("magika", "magika/magika.py"),
        _installed("magika", "magika/config/content_types_kb.min.json"),
        _installed("rapidocr", "rapidocr/config.yaml"),
        _installed("scikit-image", "skimage/data/chelsea.png"),
        _installed("scikit-image", "skimage/data/rocket.jpg"),
        _installed("scikit-learn", "sklearn/datasets/data/iris.csv"),
        Path(sys.executable).resolve(),
    ]
    identifier = Magika()

    def answer() -> Answer:
        results = identifier.identify_paths(files)
        return Answer([str(result.output.label) for result in results], [result.score for result in results], 1e-4)

    return Job(lambda: identifier.identify_paths(files), answer)


def rapidocr() -> Job:
    from rapidocr import RapidOCR

    page = _installed("scikit-image", "skimage/data/page.png")
    reader = RapidOCR(params={"Global.log_level": "error"})

    def answer() -> Answer:
        result = reader(page)
        return Answer(list(zip(result.txts, result.boxes.tolist(), strict=True)), result.scores, 1e-3)

    return Job(lambda: reader(page), answer)


def silero_vad(speech: NDArray[np.float32]) -> Job:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(speech)
    model = load_silero_vad(onnx=True)
    return Job(
        lambda: get_speech_timestamps(sound, model),
        lambda: Answer(get_speech_timestamps(sound, model), model.audio_forward(sound, RATE).numpy(), 1e-3),
    )


def faster_whisper(speech: NDArray[np.float32]) -> Job:
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    whole_frames = speech[: len(speech) // 512 * 512]
    return Job(
        lambda: get_speech_timestamps(speech),
        lambda: Answer(get_speech_timestamps(speech), get_vad_model()(whole_frames.copy()), 1e-3),
    )


def piper(voice_file: Path) -> Job:
    """The voice draws noise. So the waveforms are compared with that turned off, and two ordinary ones must differ."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(voice_file)

    def speak(config: SynthesisConfig | None = None) -> list[NDArray[np.float32]]:
        return [chunk.audio_float_array for chunk in voice.synthesize(TEXT, config)]

    def answer() -> Answer:
        sentences = speak(SynthesisConfig(noise_scale=0, noise_w_scale=0))
        verdict = [{"samples": [len(wave) for wave in sentences], "varies": not np.array_equal(speak()[0], speak()[0])}]
        return Answer(verdict, np.concatenate(sentences), 1e-3)

    return Job(speak, answer)
