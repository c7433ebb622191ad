"""Writes Xenova's all-MiniLM-L6-v2 with a data set for each of many short sentences, which are not padded.

It lands as OUT/NAME/model.onnx with test_data_set_N/. The sentences are from Python's language reference, equally many
of each length, and the expected outputs are those of ONNX Runtime with its optimisations off. Needs
scripts/requirements/models.txt.
"""

import os
import random
import re
import shutil
from pathlib import Path
from pydoc_data.topics import topics

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from scripts.models.case_files import export_named, write_data_set
from scripts.models.real.embeddings import REPOSITORY
from scripts.models.real.sources import hub_file

SUITE = ["minilm_sentences"]
LENGTHS = range(5, 31)
SENTENCES_PER_LENGTH = 8


def token_ids() -> list[list[int]]:
    tokenizer = Tokenizer.from_file(str(hub_file(REPOSITORY, "tokenizer.json")))
    tokenizer.no_padding()
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"[A-Z][a-z]* [\w ,'\"-]+[.:]", text)))
    encoded = [encoding.ids for encoding in tokenizer.encode_batch(sentences)]
    choose = random.Random(0)
    chosen = []
    for length in LENGTHS:
        chosen += choose.sample([ids for ids in encoded if len(ids) == length], SENTENCES_PER_LENGTH)
    choose.shuffle(chosen)
    return chosen


def export(_: str, case: Path) -> None:
    case.mkdir(parents=True, exist_ok=True)
    model = shutil.copyfile(hub_file(REPOSITORY, "onnx/model.onnx"), case / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    # The first data set is written last, since scripts take it as the sign that the case is complete.
    for number, tokens in reversed(list(enumerate(token_ids()))):
        ids = np.array([tokens], np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        write_data_set(case, number, feeds, dict(zip(names, session.run(names, feeds), strict=True)))


if __name__ == "__main__":
    export_named(__doc__, SUITE, export)
