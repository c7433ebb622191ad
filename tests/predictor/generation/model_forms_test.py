"""A Generator finds its way round each form of export, or says what it cannot make out."""

import pickle
import shutil
from pathlib import Path

import pytest

import caffe2_lite
from caffe2_lite import Generator, Predictor
from language_models import CONTEXT, END, HEAD_SIZE, HEADS, VOCABULARY, WIDTH, Form, genai_config, reference_tokens
from text_models import load

PROMPT = [5, 299, 17, 0, 42, 42, 8]
BUILDER = Form(head_size="kv_cache_dim")
RENAMED = Form(ids="a", logits="b", past=("c.0.x", "c.0.y"), present=("d.0.x", "d.0.y"), head_size="size")
FORMS = {
    "builder": BUILDER,
    "float16": Form(floats="float16", head_size="kv_cache_dim"),
    "optimum": Form(has_positions=True),
    "merged": Form(has_positions=True, cache="merged"),
    "int32": Form(integers="int32", has_positions=True),
    "no mask": Form(has_mask=False),
    "stacked": Form(ids="ids", cache="stacked", past=("past", ""), present=("1042", "")),
    "unnamed outputs": Form(logits="linear_7", present=("cat_3", "cat_4"), values_come_first=True),
    "one token at a time": Form(new_tokens="1"),
    "no cache": Form(cache="none"),
}


def check_conversation(generator: Generator) -> None:
    conversation = generator.conversation()
    assert list(conversation.generate(PROMPT, 20)) == reference_tokens(PROMPT, 20)
    for length, more in (27, [3, 1, 4, 1, 5]), (12, [9]), (9, []), (3, [2, 6]), (0, [11]):
        conversation.rewind(length)
        expected = reference_tokens(conversation.tokens + more, 4)
        assert list(conversation.generate(more, 4)) == expected


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_reference_tokens(form: str, optimize: bool) -> None:
    predictor = Predictor(FORMS[form].save(genai_config=genai_config()), optimize=optimize)
    for chunk in 512, 3, 1:
        check_conversation(Generator(predictor, prompt_chunk=chunk))


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["builder", "merged", "stacked", "no cache"])
def test_on_a_gpu(form: str) -> None:
    predictor = Predictor(FORMS[form].save(genai_config=genai_config()), device="cuda")
    check_conversation(Generator(predictor, prompt_chunk=3))


def test_genai_config_gives_the_names() -> None:
    inputs = {"input_ids": "a", "past_key_names": "c.%d.x", "past_value_names": "c.%d.y"}
    outputs = {"logits": "b", "present_key_names": "d.%d.x", "present_value_names": "d.%d.y"}
    check_conversation(Generator(Predictor(RENAMED.save(genai_config=genai_config(inputs=inputs, outputs=outputs)))))


def facts(generator: Generator) -> tuple:
    return generator.context_length, generator.end_tokens, generator.vocabulary_size


def test_the_files_of_transformers() -> None:
    config = {"n_positions": 50, "n_embd": WIDTH, "n_head": HEADS, "eos_token_id": 1}
    generator = Generator(Predictor(BUILDER.save("a", config=config)))
    assert facts(generator) == (50, [1], VOCABULARY)
    check_conversation(generator)

    config = {"max_position_embeddings": 60, "head_dim": HEAD_SIZE, "hidden_size": 6, "num_attention_heads": 2}
    path = BUILDER.save("b", config=config | {"eos_token_id": None}, generation_config={"eos_token_id": [3, 4]})
    Path("b/onnx").mkdir()
    for model in path, shutil.copy(path, "b/onnx/model_q4.onnx"):
        generator = Generator(Predictor(model))
        assert facts(generator) == (60, [3, 4], VOCABULARY)
        check_conversation(generator)


def test_what_the_files_said_stays_with_the_model() -> None:
    predictor = Predictor(BUILDER.save(genai_config=genai_config()).parent)
    shutil.make_archive("folder", "zip", "model")
    shutil.rmtree("model")
    predictor.save("saved.zip")
    caffe2_lite.export_onnx(predictor, "exported.onnx")
    copies = map(Predictor, ["folder.zip", Path("folder.zip").read_bytes(), "saved.zip", "exported.onnx"])
    for each in predictor, pickle.loads(pickle.dumps(predictor)), *copies:
        assert each.metadata == {}
        assert facts(Generator(each)) == (CONTEXT, [END], VOCABULARY)
        assert list(Generator(each).generate(PROMPT, 3)) == reference_tokens(PROMPT, 3)


def test_options_stand_in_for_the_files() -> None:
    predictor = Predictor(BUILDER.model().SerializeToString())
    with pytest.raises(caffe2_lite.Error, match=r'"past_key_values.0.key".*give head_size'):
        Generator(predictor)
    assert facts(Generator(predictor, head_size=HEAD_SIZE)) == (None, [], VOCABULARY)
    check_conversation(Generator(predictor, head_size=HEAD_SIZE))
    assert Generator(Predictor(BUILDER.save(genai_config=genai_config())), context_length=9).context_length == 9
    for option in "context_length", "head_size", "prompt_chunk":
        with pytest.raises(caffe2_lite.Error, match=f"{option} is 0"):
            Generator(predictor, **{option: 0})


@pytest.mark.parametrize("content", [b'{"model": ', b'{"model": {"eos_token_id": "x"}}', b"[" * 10**5, b'"\xff'])
def test_a_damaged_file_stops_only_the_generator(content: bytes) -> None:
    path = Form().save()
    path.with_name("genai_config.json").write_bytes(content)
    predictor = Predictor(path)
    with pytest.raises(caffe2_lite.Error, match=r"genai_config\.json") as raised:
        Generator(predictor)
    assert raised.value.code == "invalid_model"
    check_conversation(Generator(predictor, context_length=CONTEXT))


@pytest.mark.parametrize(
    ("form", "culprit"),
    [
        (Form(more_inputs="float[1, frames, 4] encoder_hidden_states"), "encoder_hidden_states"),
        (Form(more_inputs="int64[1, n] token_type_ids"), "token_type_ids"),
        (Form(more_inputs="float[1, 2, n, 8] past_of_nothing"), "past_of_nothing"),
        (Form(has_mask=False, more_inputs="float[1, 1, n, m] attention_mask"), "attention_mask"),
        (Form(has_mask=False, more_inputs="int64[1, 128] attention_mask"), "attention_mask"),
        (Form(cache="none", new_tokens="8"), "input_ids"),
        (Form(logits="last_hidden_state"), "last_hidden_state"),
    ],
)
def test_what_it_cannot_make_out_is_named(form: Form, culprit: str) -> None:
    predictor = Predictor(form.model().SerializeToString())
    with pytest.raises(caffe2_lite.Error, match=f'"{culprit}"') as raised:
        Generator(predictor)
    assert raised.value.code == "unsupported"


def test_a_model_of_another_kind() -> None:
    with pytest.raises(caffe2_lite.Error, match=r'"image".*token ids'):
        Generator(load("g (float[1, 3] image) => (float[1, 3] y) { y = Relu(image) }"))


def test_a_state_of_a_fixed_size_is_computed_again_after_a_rewind() -> None:
    """The next token is the sum of all so far, modulo 10."""
    predictor = load("""g (int64[batch, n] input_ids, int64[batch, 1] past_sum) =>
                          (float[batch, 10] logits, int64[batch, 1] present_sum)
        <int64[1] one = {1}, int64 ten = {10}, int64[10] digits = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}> {
        added = ReduceSum(input_ids, one)
        present_sum = Add(past_sum, added)
        digit = Mod(present_sum, ten)
        is_next = Equal(digit, digits)
        logits = Cast<to = 1>(is_next)
    }""")
    conversation = Generator(predictor).conversation()
    assert list(conversation.generate([1, 2], 4)) == [3, 6, 2, 4]
    conversation.rewind(3)
    assert list(conversation.generate([1], 2)) == [7, 4]
