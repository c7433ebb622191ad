"""Generations and conversations: laziness, independence, and what an error leaves behind."""

import copy
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import caffe2_lite
from caffe2_lite import Generator, Predictor
from language_models import CONTEXT, VOCABULARY, WEIGHTS, Form, genai_config, reference_tokens, with_logits
from text_models import load

PROMPT = [5, 299, 17, 0, 42]
EXPECTED = reference_tokens(PROMPT, 30)


@pytest.fixture
def predictor() -> Predictor:
    return Predictor(Form().save(genai_config=genai_config()))


@pytest.fixture
def generator(predictor: Predictor) -> Generator:
    return Generator(predictor)


def test_generations_are_independent(generator: Generator) -> None:
    first, second = (generator.generate(PROMPT, max_tokens=30) for _ in range(2))
    assert list(zip(first, second, strict=True)) == list(zip(EXPECTED, EXPECTED, strict=True))
    assert list(first) == []
    prompts = [PROMPT[:length] for length in range(1, 6)] * 4
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda prompt: list(generator.generate(prompt, 40)), prompts))
    assert actual == [reference_tokens(prompt, 40) for prompt in prompts]


def test_a_generation_outlives_its_generator() -> None:
    tokens = Generator(Predictor(Form().model().SerializeToString())).generate(np.array(PROMPT, np.int32), 30)
    gc.collect()
    assert list(tokens) == EXPECTED


def test_only_a_stop_token_ends_it_early(generator: Generator) -> None:
    stop = EXPECTED[4]
    assert list(generator.generate(PROMPT, 30, stop_tokens={stop})) == EXPECTED[: EXPECTED.index(stop) + 1]
    assert list(generator.generate(PROMPT, 0)) == []
    ending = Generator(Predictor(Form().save("other", config={"eos_token_id": stop})))
    assert (ending.end_tokens, list(ending.generate(PROMPT, 30))) == ([stop], EXPECTED)


def test_an_abandoned_generation_leaves_what_it_gave(generator: Generator) -> None:
    conversation = generator.conversation()
    tokens = conversation.generate(PROMPT, 30)
    assert conversation.tokens == PROMPT
    assert [next(tokens), next(tokens)] == EXPECTED[:2]
    assert (conversation.tokens, len(conversation)) == (PROMPT + EXPECTED[:2], len(PROMPT) + 2)
    later = conversation.generate([], 28)
    with pytest.raises(caffe2_lite.Error, match="continued or rewound"):
        next(tokens)
    assert list(later) == EXPECTED[2:]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("length", [24, 23, 18, 10, 2])
def test_copies_and_rewinds_do_not_touch_each_other(generator: Generator, duplicate, length: int) -> None:
    original = generator.conversation()
    list(original.generate(PROMPT, 19))
    twins = [duplicate(original), duplicate(original)]
    for twin in twins:
        twin.rewind(length)
    for turn in range(3):
        for index, each in enumerate([*twins, original]):
            more = [index + 10 * turn]
            expected = reference_tokens(each.tokens + more, 3)
            assert list(each.generate(more, 3)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"token_ids": [1, VOCABULARY]}, rf"token_ids\[1\] is {VOCABULARY}.*vocabulary of {VOCABULARY}"),
        ({"token_ids": [-1]}, r"token_ids\[0\] is -1"),
        ({"token_ids": [2**70]}, "out of range for token_ids"),
        ({"token_ids": [1] * CONTEXT}, f"context length of {CONTEXT}"),
        ({"stop_tokens": [VOCABULARY]}, "stop_tokens"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_k": -1}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_request_changes_nothing(generator: Generator, arguments: dict, message: str) -> None:
    conversation = generator.conversation()
    tokens = conversation.generate(PROMPT, 30)
    first = next(tokens)
    with pytest.raises(caffe2_lite.Error, match=message) as raised:
        conversation.generate(**{"token_ids": [1], "max_tokens": 5} | arguments)
    assert raised.value.code == "invalid_input"
    assert [first, *tokens] == EXPECTED


def test_other_misuse(generator: Generator) -> None:
    with pytest.raises(caffe2_lite.Error, match="prompt is empty"):
        generator.generate([], 1)
    for bad in "text", 5, [1.0], [[1, 2]], np.ones((1, 2), int):
        with pytest.raises(TypeError):
            generator.generate(bad, 1)
    for length in -1, 1:
        with pytest.raises(caffe2_lite.Error, match=f"cannot rewind to {length}"):
            generator.conversation().rewind(length)


def test_the_context_fills_up(predictor: Predictor) -> None:
    conversation = Generator(predictor, context_length=9).conversation()
    tokens = conversation.generate(PROMPT, 30)
    assert [next(tokens) for _ in range(4)] == EXPECTED[:4]
    for attempt in tokens.__next__, lambda: conversation.generate([], 1):
        with pytest.raises(caffe2_lite.Error, match="context length of 9"):
            attempt()
    conversation.rewind(6)
    assert list(conversation.generate([], 3)) == EXPECTED[1:4]


def test_a_context_that_no_file_tells() -> None:
    conversation = Generator(Predictor(Form().model().SerializeToString())).conversation()
    with pytest.raises(caffe2_lite.Error, match=f"length of {CONTEXT + 1} tokens, which may pass its context length"):
        list(conversation.generate(PROMPT, 200))
    conversation.rewind(6)
    assert list(conversation.generate([], 29)) == EXPECTED[1:]


@pytest.mark.parametrize("options", [{}, {"seed": 0}])
@pytest.mark.parametrize(("logits", "message"), [([0, np.nan], "NaN"), ([np.inf, 0], "infinite"), ([-np.inf], "every")])
def test_logits_that_allow_no_choice(logits: list[float], message: str, options: dict) -> None:
    with pytest.raises(caffe2_lite.Error, match=message):
        next(Generator(Predictor(with_logits(np.array(logits)))).generate([0], 1, **options))


def test_it_goes_on_after_an_error_and_sees_new_weights(predictor: Predictor, generator: Generator) -> None:
    tokens = generator.generate(PROMPT, 30)
    first = next(tokens)
    predictor.replace_weights({"head": WEIGHTS["head"] * np.nan})
    with pytest.raises(caffe2_lite.Error, match="NaN"):
        next(tokens)
    predictor.replace_weights({"head": WEIGHTS["head"]})
    assert [first, *tokens] == EXPECTED


def test_a_timeout_and_an_event(generator: Generator) -> None:
    conversation, event = generator.conversation(), threading.Event()
    with pytest.raises(caffe2_lite.Interrupted, match="deadline"):
        next(conversation.generate(PROMPT, 30, timeout=0))
    tokens = conversation.generate([], 30, cancel=event)
    first = next(tokens)
    event.set()
    with pytest.raises(caffe2_lite.Interrupted, match="cancelled"):
        next(tokens)
    event.clear()
    assert [first, *tokens] == EXPECTED


def test_ctrl_c_stops_a_long_step() -> None:
    """A step takes as many rounds of a loop as the last token has trillions. The timer's thread needs the GIL."""
    predictor = load("""g (int64[1, n] input_ids) => (float[1, 2] logits)
        <int64 last = {-1}, int64 trillion = {1000000000000}, float[1, 2] first = {1, 0}> {
        token = Gather<axis = 1>(input_ids, last)
        rounds = Mul(token, trillion)
        logits = Loop(rounds, , first) <body = b (int64 i, bool go, float[1, 2] x) => (bool on, float[1, 2] y) {
            on = Identity(go)
            y = Abs(x)
        }>
    }""")
    conversation = Generator(predictor).conversation()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        tokens = conversation.generate([0, 1], 1)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            next(tokens)
    finally:
        signal.signal(signal.SIGINT, before)
    assert conversation.tokens == [0, 1]
    assert list(conversation.generate([0], 2)) == [0, 0]


def test_which_options_sample(generator: Generator) -> None:
    def tokens(**options) -> list[int]:
        return list(generator.generate(PROMPT, 30, **options))

    assert tokens(seed=1) == tokens(seed=1, temperature=1.0, top_k=0, top_p=1.0) != tokens(seed=2)
    for options in {"temperature": 2.0}, {"top_k": 200}, {"top_p": 0.99}:
        assert tokens(**options) != tokens(**options)
    for options in {"temperature": 0, "seed": 1}, {"top_k": 1}, {"top_p": 0}:
        assert tokens(**options) == EXPECTED
    assert tokens(repetition_penalty=2) == tokens(repetition_penalty=2, temperature=0) != EXPECTED
