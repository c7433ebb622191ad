"""Exports two-layer transformers in the many spellings that PyTorch gives them, as bench_models.py exports its own.

A name is FAMILY-EXPORT-BATCHxTOKENS, such as llama_sdpa-dynamo_dynamic-1x128. Needs scripts/requirements/models.txt.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, BertConfig, GPT2Config, LlamaConfig, PreTrainedConfig, T5Config, T5EncoderModel

from scripts.models.bench_models import export_case

WIDTH = 384
LAYERS = 2
VOCABULARY = 1000
MAX_TOKENS = 2048


class HuggingFace(nn.Module):
    def __init__(self, config: PreTrainedConfig, attention: str) -> None:
        super().__init__()
        config.use_cache = False
        is_t5 = isinstance(config, T5Config)
        self.model = T5EncoderModel(config) if is_t5 else AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


class TorchEncoder(nn.Module):
    """nn.MultiheadAttention, which has one product for Q, K and V and puts the tokens before the batch."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 6, 4 * WIDTH, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.encoder(self.embed(ids), src_key_padding_mask=mask == 0)


class SpeltOutBlock(nn.Module):
    """Written from the papers' formulas, with masked_fill for the mask and nothing of torch.nn but Linear."""

    HEADS = 6

    def __init__(self) -> None:
        super().__init__()
        self.gains = nn.ParameterList(torch.rand(WIDTH) + 0.5 for _ in range(2))
        self.shifts = nn.ParameterList(torch.randn(WIDTH) for _ in range(2))
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def normalize(self, x: Tensor, index: int) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return (
            self.gains[index] * (centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()) + self.shifts[index]
        )

    def forward(self, x: Tensor, hidden: Tensor) -> Tensor:
        batch, tokens, _ = x.shape
        q, k, v = self.qkv(self.normalize(x, 0)).reshape(batch, tokens, 3, self.HEADS, -1).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(-2, -1) / math.sqrt(WIDTH / self.HEADS)).masked_fill(hidden, -math.inf)
        x = x + self.mix((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, tokens, WIDTH))
        y = self.up(self.normalize(x, 1))
        return x + self.down(0.5 * y * (1 + torch.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y.pow(3)))))


class SpeltOutDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(SpeltOutBlock() for _ in range(LAYERS))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        positions = torch.arange(ids.shape[1])
        hidden = (positions[None, :] > positions[:, None]) | (mask[:, None, None, :] == 0)
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x, hidden)
        return x


def hugging_face(config: type[PreTrainedConfig], attention: str, heads: int, **settings: int) -> nn.Module:
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": heads, "vocab_size": VOCABULARY}
    tokens = {"max_position_embeddings": MAX_TOKENS, "bos_token_id": None, "eos_token_id": None}
    return HuggingFace(config(**sizes, **tokens, **settings), attention)


bert = partial(hugging_face, BertConfig, heads=12, intermediate_size=4 * WIDTH)
gpt2 = partial(hugging_face, GPT2Config, heads=6)
llama = partial(hugging_face, LlamaConfig, heads=6, num_key_value_heads=2, intermediate_size=1024)

FAMILIES: dict[str, Callable[[], nn.Module]] = {
    "bert_eager": partial(bert, "eager"),
    "bert_sdpa": partial(bert, "sdpa"),
    "gpt2_eager": partial(gpt2, "eager"),
    "gpt2_sdpa": partial(gpt2, "sdpa"),
    "llama_eager": partial(llama, "eager"),
    "llama_sdpa": partial(llama, "sdpa"),
    "t5": partial(hugging_face, T5Config, "eager", heads=6, d_ff=4 * WIDTH),
    "multihead": TorchEncoder,
    "spelt_out": SpeltOutDecoder,
}

_FREE = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.DYNAMIC}
_DYNAMO = {"dynamo": True, "opset_version": 20, "external_data": False, "verbose": False}
EXPORTS: dict[str, dict[str, Any]] = {
    "script": {},
    "script_dynamic": {"dynamic_axes": {name: {0: "batch", 1: "tokens"} for name in ("x0", "x1")}},
    "dynamo": _DYNAMO,
    "dynamo_dynamic": {**_DYNAMO, "dynamic_shapes": (_FREE, _FREE)},
    "opset23": {**_DYNAMO, "opset_version": 23},  # Has the Attention, RMSNormalization and RotaryEmbedding operators.
}

SUITE = [
    "bert_eager-dynamo_dynamic-1x128",
    "bert_sdpa-script_dynamic-1x128",
    "bert_sdpa-opset23-1x128",
    "gpt2_eager-script-1x128",
    "gpt2_sdpa-dynamo-1x128",
    "llama_eager-script_dynamic-1x128",
    "llama_sdpa-dynamo_dynamic-1x128",
    "llama_sdpa-opset23-1x128",
    "t5-script-1x128",
    "multihead-script_dynamic-8x128",
    "multihead-dynamo-1x128",
    "spelt_out-script-1x128",
    "spelt_out-dynamo_dynamic-1x512",
    "bert_sdpa-script-1x512",
    "bert_sdpa-script-1x2048",
    "llama_sdpa-script-1x2048",
    "bert_sdpa-dynamo-8x128",
    "bert_eager-script-32x64",
]


def export(name: str, case: Path) -> None:
    family, how, size = name.split("-")
    batch, tokens = map(int, size.split("x"))
    torch.manual_seed(0)
    lengths = torch.linspace(tokens, tokens // 2, batch)  # Every sample but the first is padded.
    mask = (torch.arange(tokens) < lengths[:, None]).long()
    export_case(FAMILIES[family](), (torch.randint(0, VOCABULARY, (batch, tokens)), mask), case, **EXPORTS[how])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"{', '.join(FAMILIES)}; {', '.join(EXPORTS)}")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default those in docs/performance.md")
    arguments = parser.parse_args()
    for name in arguments.names or SUITE:
        export(name, arguments.out / name)
        print(name, flush=True)


if __name__ == "__main__":
    main()
