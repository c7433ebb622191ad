"""examples/chat, with a tokenizer of single bytes and a model that recites one answer."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from programs import BUILD, HANG_SECONDS, ROOT
from text_models import parse

COMMAND = [sys.executable, str(ROOT / "examples/chat/chat.py"), ".", "--system=", "--repetition-penalty=1"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILD / "python"), "PYTHONIOENCODING": "utf-8"}


def save_parrot(answer: str, context_length: int = 1000, ends: bool = True) -> None:
    """The model maps each token to the next, so no byte of the answer may come twice. It has no cache."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: token for token, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save("tokenizer.json")

    chain = tokenizer.encode("\n" + answer + ("<|im_end|>" if ends else "\n")).ids
    table = np.zeros((tokenizer.get_vocab_size(),) * 2, np.float32)
    table[chain[:-1], chain[1:]] = 100
    model = parse("g (int64[1, n] input_ids) => (float[1, n, v] logits) { logits = Gather(table, input_ids) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, "model.onnx")
    Path("genai_config.json").write_text(json.dumps({"model": {"context_length": context_length}}))


def chat(typed: bytes, *options: str) -> list[str]:
    result = subprocess.run(
        [*COMMAND, *options], input=typed, env=ENVIRONMENT, capture_output=True, timeout=HANG_SECONDS, check=True
    )
    assert result.stderr == b""
    return result.stdout.decode().split("\n")[:-2]


def test_characters_are_whole_and_control_codes_are_spelt_out() -> None:
    save_parrot("é猫🙂\x1b[2J\r\x85\u202e")
    assert chat(b"hello \x1b[H \xff\n\nagain") == [r"> é猫🙂\x1b[2J\r\x85\u202e", r"> > é猫🙂\x1b[2J\r\x85\u202e"]


def test_a_full_context() -> None:
    save_parrot("ok", context_length=100)
    lines = chat(b"a\n" * 4 + b"<|im_end|>" * 8 + b"\nb\n", "--max-tokens=5")
    assert lines[:5] == ["> ok"] * 3 + ["> [The context is full, so the oldest turns are forgotten.]", "ok"]
    assert "too long" in lines[5]  # As markers, they would be only 8 tokens.
    assert lines[6:] == ["> ok"]


def test_an_endless_answer_stops_at_the_end_of_the_context() -> None:
    save_parrot("ab", context_length=40, ends=False)
    assert "".join(chat(b"x\ny\n")).count("ab") == 6  # The markers and the message leave 9 tokens for each answer.


def test_ctrl_c_ends_an_answer_and_then_the_chat() -> None:
    save_parrot("ab", context_length=10**9, ends=False)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*COMMAND, f"--max-tokens={10**8}"],
        env=ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        try:
            for _ in range(2):
                process.stdin.write(b"go\n")
                process.stdin.flush()
                assert process.stdout.readline() == b"> ab\n"
                process.send_signal(signal.SIGINT)
                assert any(line.endswith(b"[Stopped.]\n") for line in process.stdout)
            assert process.stdout.read(2) == b"> "
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=HANG_SECONDS)[1], process.returncode) == (b"", 0)
        finally:
            process.kill()


def test_a_missing_model() -> None:
    with pytest.raises(subprocess.CalledProcessError) as raised:
        chat(b"")
    assert (b"model.onnx" in raised.value.stdout, raised.value.stderr) == (True, b"")
