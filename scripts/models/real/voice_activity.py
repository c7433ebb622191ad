"""The three models of the silero-vad package, streamed over speech with the state carried from call to call."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from scripts.models.real.engines import Array, Engine
from scripts.models.real.sources import package_file
from scripts.models.real.speech import spoken_sample
from scripts.models.real.trial import Result, Trial

FRAME_MS = 32
CONTEXT_MS = 4
STATE_SIZE = 128


def _model(name: str) -> Path:
    return package_file("silero-vad", f"silero_vad/data/{name}")


def _frames(rate: int) -> Array:
    """A row for each frame of the speech, which starts with the end of the frame before."""
    step, context = rate * FRAME_MS // 1000, rate * CONTEXT_MS // 1000
    audio = np.pad(spoken_sample(rate), (context, 0))
    return np.lib.stride_tricks.sliding_window_view(audio, context + step)[::step].copy()


def _result(probabilities: list[Array], *states: Array) -> Result:
    curve = np.concatenate(probabilities).ravel()
    edges = np.flatnonzero(np.diff(curve > 0.5, prepend=False, append=False)) * FRAME_MS
    spans = ", ".join(f"{start} to {end} ms" for start, end in edges.reshape(-1, 2))
    return Result([curve, *states], f"speech from {spans}")


def _frame_by_frame(model: Path, frames: Array, rate: int, engine: Engine) -> Result:
    state = np.zeros((2, 1, STATE_SIZE), np.float32)
    probabilities = []
    for frame in frames:
        probability, state = engine.run(model, {"input": frame[None], "state": state, "sr": np.array(rate, np.int64)})
        probabilities.append(probability)
    return _result(probabilities, state)


def _block_by_block(model: Path, frames: Array, engine: Engine) -> Result:
    hidden = cell = np.zeros((1, 1, STATE_SIZE), np.float32)
    probabilities = []
    for block in np.split(frames, [1, 50]):
        probability, hidden, cell = engine.run(model, {"input": block, "h": hidden, "c": cell})
        probabilities.append(probability)
    return _result(probabilities, hidden, cell)


def silero(_: Path) -> Iterator[Trial]:
    frames = {rate: _frames(rate) for rate in (16000, 8000)}
    # The first model has a branch of an If for each rate.
    for name, rate in (("silero_vad.onnx", 16000), ("silero_vad.onnx", 8000), ("silero_vad_16k_op15.onnx", 16000)):
        yield Trial(f"silero-vad, {name} at {rate} Hz", partial(_frame_by_frame, _model(name), frames[rate], rate))
    name = "silero_vad_16k_sequence.onnx"
    yield Trial(f"silero-vad, {name}", partial(_block_by_block, _model(name), frames[16000]))
