"""The engines that generate tokens, behind one interface. Each takes the folder that GenAI's model builder wrote.

An engine is imported only as it loads a model, so that a process holds no other engine's threads or memory.
"""

import json
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Given a prompt and a count, it makes ready, and then computes a token each time that the iterator is advanced.
Generate = Callable[[list[int], int], Iterator[object]]
Load = Callable[[Path, int], Generate]


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    weight_bytes: int  # Of the matrices, which each token reads whole.

    @staticmethod
    def of(folder: Path) -> "Architecture":
        import onnx

        model = json.loads((folder / "genai_config.json").read_text())["model"]
        graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
        products = [node for node in graph.node if node.op_type in ("MatMul", "MatMulNBits")]
        operands = {name for node in products for name in node.input}
        decoder = model["decoder"]
        return Architecture(
            vocabulary=model["vocab_size"],
            width=decoder["hidden_size"],
            inner=max(each.i for node in products for each in node.attribute if each.name == "K"),
            layers=decoder["num_hidden_layers"],
            heads=decoder["num_attention_heads"],
            kv_heads=decoder["num_key_value_heads"],
            head_size=decoder["head_size"],
            weight_bytes=sum(
                math.prod(weight.dims) * onnx.helper.tensor_dtype_to_np_dtype(weight.data_type).itemsize
                for weight in graph.initializer
                if weight.name in operands
            ),
        )

    def bytes_for_a_token(self, cached: float) -> float:
        """The weights as the file has them, and the float32 KV cache."""
        return self.weight_bytes + cached * self.layers * 2 * self.kv_heads * self.head_size * 4


def load_caffe2_lite(folder: Path, threads: int) -> Generate:
    import caffe2_lite

    return caffe2_lite.Generator(caffe2_lite.Predictor(folder / "model.onnx", threads=threads)).generate


def load_genai(folder: Path, threads: int) -> Generate:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)

    def generate(prompt: list[int], count: int) -> Iterator[object]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=len(prompt) + count + 1, min_length=len(prompt) + count)
        generator = genai.Generator(model, parameters)

        def tokens() -> Iterator[object]:
            generator.append_tokens(np.array(prompt, np.int32))
            for _ in range(count):
                yield generator.generate_next_token()

        return tokens()

    return generate


def _write_gguf(model: Architecture, path: Path) -> None:
    """The same architecture in Q4_0, with random weights, since only its speed is used."""
    import gguf

    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(model.width)
    writer.add_block_count(model.layers)
    writer.add_feed_forward_length(model.inner)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(model.head_size)
    writer.add_vocab_size(model.vocabulary)
    writer.add_tokenizer_model("none")

    width, inner, keys = model.width, model.inner, model.kv_heads * model.head_size
    # The output layer is apart from the embedding, so that llama.cpp may repack it.
    shapes = {"token_embd": [model.vocabulary, width], "output": [model.vocabulary, width], "output_norm": [width]}
    layer = {"attn_q": [width, width], "attn_k": [keys, width], "attn_v": [keys, width], "attn_output": [width, width]}
    layer |= {"ffn_gate": [inner, width], "ffn_up": [inner, width], "ffn_down": [width, inner]}
    layer |= {"attn_norm": [width], "ffn_norm": [width]}
    shapes |= {f"blk.{index}.{name}": shape for index in range(model.layers) for name, shape in layer.items()}
    random, q4_0 = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            values = gguf.quantize(0.02 * random.standard_normal(shape, np.float32), q4_0)
            writer.add_tensor(f"{name}.weight", values, raw_dtype=q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(path)


def load_llama_cpp(folder: Path, threads: int, *, flash_attention: bool) -> Generate:
    """It chooses no token, and so is spared the sampler's work."""
    import llama_cpp
    from llama_cpp._logger import set_verbose

    path = folder / "q4_0.gguf"
    if not path.exists():
        _write_gguf(Architecture.of(folder), path)
    set_verbose(False)
    llama_cpp.llama_backend_init()
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    settings = llama_cpp.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = threads
    settings.n_ctx = settings.n_batch = 4096
    settings.flash_attn_type = int(flash_attention)
    context = llama_cpp.llama_init_from_model(model, settings)

    def generate(prompt: list[int], count: int) -> Iterator[object]:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        tokens = (llama_cpp.llama_token * len(prompt))(*prompt)

        def step(length: int) -> None:
            if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, length)) != 0:
                raise RuntimeError("llama.cpp failed")
            llama_cpp.llama_synchronize(context)

        return map(step, [len(prompt), *[1] * (count - 1)])

    return generate
