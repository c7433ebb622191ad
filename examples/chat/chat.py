"""Chats with an instruction-tuned language model in the terminal.

FOLDER has model.onnx, genai_config.json and tokenizer.json, as ONNX Runtime GenAI's model builder writes them. The
model must use the ChatML format, as SmolLM2 and Qwen do. Ctrl-C ends an answer, and Ctrl-D the chat.
"""

import argparse
import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import caffe2_lite

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
# What a terminal obeys: C0 and C1 codes but tab and newline, line separators, and bidirectional controls.
CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def show(text: str, end: str = "\n") -> None:
    print(CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], text), end=end, flush=True)


class Chat:
    """The turns of a chat as one conversation, so that each token is computed once."""

    def __init__(self, generator: caffe2_lite.Generator, tokenizer: Tokenizer, system: str) -> None:
        self._tokenizer = tokenizer
        tokenizer.encode_special_tokens = True  # A marker that the user types is only text.
        self._start, self._end = map(tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        if self._start is None or self._end is None or generator.context_length is None:
            raise ValueError("the model needs ChatML's markers in tokenizer.json, and a genai_config.json")
        self._stop_tokens = {self._end, *generator.end_tokens}
        self._capacity = generator.context_length - 1  # One is kept for the marker after an unfinished answer.
        self._conversation = generator.conversation()
        self._append([self._start, *self._encode(f"system\n{system}"), self._end])
        self._system_length = len(self._conversation)
        self._turns: list[int] = []  # Where each begins.

    def answer(self, message: str, max_tokens: int, **sampling: Any) -> Iterator[str]:  # noqa: ANN401
        """Yields whole characters, though a token may hold only some of a character's bytes."""
        if self._conversation.tokens[-1] != self._end:
            self._append([self._end])
        prompt = [*self._header("user", message), self._end, *self._header("assistant")]
        room = self._capacity - self._system_length - len(prompt)
        if room < 1:
            raise ValueError(f"the message is {1 - room} tokens too long for the model's context")
        max_tokens = min(max_tokens, room)
        if len(self._conversation) + len(prompt) + max_tokens > self._capacity:
            self._forget(keep=(room - max_tokens) // 2)
        self._turns.append(len(self._conversation))
        text = DecodeStream(skip_special_tokens=True)
        for token in self._conversation.generate(prompt, max_tokens, self._stop_tokens, **sampling):
            yield text.step(self._tokenizer, token) or ""

    def _forget(self, keep: int) -> None:
        """Keeps the latest turns that fit so many tokens. They move to new positions, and so are computed again."""
        show("[The context is full, so the oldest turns are forgotten.]")
        tokens = self._conversation.tokens
        kept = [turn for turn in self._turns if len(tokens) - turn <= keep]
        first = min(kept, default=len(tokens))
        self._turns = [turn - first + self._system_length for turn in kept]
        self._conversation.rewind(self._system_length)
        self._append(tokens[first:])

    def _append(self, tokens: list[int]) -> None:
        self._conversation.generate(tokens, max_tokens=0)

    def _header(self, role: str, text: str = "") -> list[int]:
        return [*self._encode("\n"), self._start, *self._encode(f"{role}\n{text}")]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


def take_turn(chat: Chat, message: str, options: argparse.Namespace) -> None:
    sampling = {name: getattr(options, name) for name in ("temperature", "top_p", "repetition_penalty", "seed")}
    try:
        for text in chat.answer(message, options.max_tokens, **sampling):
            show(text, end="")
        show("")
    except KeyboardInterrupt:
        show(" [Stopped.]")
    except (caffe2_lite.Error, ValueError) as error:
        show(f"[Error: {error}]")


def load(options: argparse.Namespace) -> Chat:
    predictor = caffe2_lite.Predictor(options.folder / "model.onnx", options.device, threads=options.threads)
    tokenizer = Tokenizer.from_buffer((options.folder / "tokenizer.json").read_bytes())
    return Chat(caffe2_lite.Generator(predictor), tokenizer, options.system)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--system", default=SYSTEM, help="the system prompt")
    parser.add_argument("--max-tokens", type=int, default=512, help="in one answer (default: %(default)s)")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 is greedy (default: %(default)s)")
    parser.add_argument("--top-p", type=float, default=0.9, help="(default: %(default)s)")
    parser.add_argument("--repetition-penalty", type=float, default=1.1, help="(default: %(default)s)")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0, help="by default one for each CPU")
    options = parser.parse_args()
    for stream in sys.stdin, sys.stdout:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        chat = load(options)
    except (caffe2_lite.Error, OSError, ValueError) as error:
        show(f"[Error: {error}]")
        return 1
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if message := input("> ").strip():
                take_turn(chat, message, options)
    show("")
    return 0


if __name__ == "__main__":
    sys.exit(main())
