"""Language models as ONNX Runtime GenAI's model builder exports them. As a program, it prints SmolLM2's folder."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedModel

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_NEEDED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def build(source: Path, folder: Path, precision: str) -> None:
    """Exports a model that transformers has saved. The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial, cache = Path(scratch, "export"), Path(scratch, "cache")
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", str(source), "-o", str(partial)]
        options = ["-p", precision, "-e", "cpu", "-c", str(cache), "--extra_options", "hf_token=false"]
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        result = subprocess.run([*command, *options], env=environment, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"the builder cannot export {source}:\n{result.stderr}")
        partial.rename(folder)


def build_from(model: "PreTrainedModel", folder: Path, precision: str) -> None:
    """The same for a model in memory. The builder insists on a tokenizer, so it gets one of a single word."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as source:
        model.save_pretrained(source)
        PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"?": 0}, "?"))).save_pretrained(source)
        build(Path(source), folder, precision)


def pretrained(models: Path, name: str = SMOLLM2, precision: str = "int4") -> Path:
    """The folder of a model from the Hugging Face hub. What `models` already holds is reused."""
    folder = models / name / precision
    if not folder.exists():
        from huggingface_hub import snapshot_download

        print(f"Exporting {name} to {folder}", file=sys.stderr)
        build(Path(snapshot_download(name, allow_patterns=_NEEDED_FILES)), folder, precision)
    return folder


def random_llama(models: Path) -> Path:
    """The folder of a model with 1.1 billion random 4-bit weights, in the shape of TinyLlama but for its context."""
    folder = models / "random_llama_1b" / "int4"
    if folder.exists():
        return folder
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=22,
        num_attention_heads=32,
        num_key_value_heads=4,
        vocab_size=32000,
        max_position_embeddings=4096,
    )
    print(f"Exporting {folder}", file=sys.stderr)
    torch.manual_seed(0)
    build_from(AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16), folder, "int4")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="DIR", help="where exports are kept")
    print(pretrained(parser.parse_args().models))
