"""Sentence embeddings, as published, on batches of changing size and length."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from scripts.models.real.engines import Engine, Inputs
from scripts.models.real.sources import hub_file
from scripts.models.real.trial import Result, Trial, with_the_same_roundings

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sat on the mat.",
    "An inference engine runs a trained network on inputs that it has never seen, as quickly as the hardware allows.",
    "Hello!",
    "Rain is expected in Zürich on Tuesday, with highs of 14 degrees.",
    "She poured the tea, and the two of them watched the ferries cross the harbour until it grew dark.",
]
QUESTIONS = ["What will the weather be?", "Where is the kitten?", "How is a neural model deployed?"]
# The last batch returns to an earlier one's shape.
BATCHES = [SENTENCES, QUESTIONS, SENTENCES[:1], [" ".join(SENTENCES * 2)], SENTENCES[2:3], SENTENCES[:1]]


def _encode(tokenizer: Tokenizer, batch: list[str]) -> Inputs:
    encodings = tokenizer.encode_batch(batch)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def _search(model: Path, batches: list[Inputs], engine: Engine) -> Result:
    states = [engine.run(model, batch)[0] for batch in batches]
    sums = [(state * batch["attention_mask"][..., None]).sum(1) for state, batch in zip(states, batches, strict=True)]
    sentences, questions = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in sums[:2])
    return Result(states, f"the questions are nearest to sentences {(questions @ sentences.T).argmax(1).tolist()}")


def minilm(_: Path) -> Iterator[Trial]:
    tokenizer = Tokenizer.from_file(str(hub_file(REPOSITORY, "tokenizer.json")))
    tokenizer.enable_padding()
    batches = [_encode(tokenizer, batch) for batch in BATCHES]
    yield Trial(f"{REPOSITORY}, float", partial(_search, hub_file(REPOSITORY, "onnx/model.onnx"), batches))
    quantised = hub_file(REPOSITORY, "onnx/model_quantized.onnx")
    # An activation that differs in its last bit may round to the next of 256 steps, and later layers spread that.
    yield Trial(f"{REPOSITORY}, quantised", partial(_search, quantised, batches), tolerance=0.1)
    yield Trial(
        f"{REPOSITORY}, quantised, same roundings", partial(with_the_same_roundings, quantised, batches[0], None)
    )
