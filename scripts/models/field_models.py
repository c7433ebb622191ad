"""Writes one model from each of several fields, with random weights: speech, text, images, volumes and ranking.

Each lands as OUT/NAME/model.onnx with test_data_set_0/ and tolerance.txt, as those of wild_models.py do.
"""

from collections.abc import Callable
from functools import partial

import torch
import transformers
from numpy.random import Generator
from torch import Tensor, nn
from torchvision.models.video import r2plus1d_18

from scripts.models.case_files import Arrays, export_named
from scripts.models.wild_models import Feeds, WildModel, export, exported, floats, noise, sentences


def hugging_face(kind: str, feeds: Feeds, **settings: object) -> WildModel:
    def build() -> nn.Module:
        architecture = getattr(transformers, kind)
        model: nn.Module = architecture(architecture.config_class(**settings))
        return model

    return WildModel(exported(build, feeds, by_keyword=True), 1e-3)


def own(build: Callable[[], nn.Module], feeds: Feeds) -> WildModel:
    return WildModel(exported(build, feeds), 1e-3)


class VolumeUNet(nn.Module):
    """In the manner of nnU-Net."""

    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            def layer(channels: int, step: int) -> list[nn.Module]:
                conv = nn.Conv3d(channels, outputs, 3, step, 1)
                return [conv, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]

            return nn.Sequential(*layer(inputs, stride), *layer(outputs, 1))

        self.down = nn.ModuleList([block(1, 16), block(16, 32, 2), block(32, 64, 2)])
        self.up = nn.ModuleList(nn.ConvTranspose3d(2 * width, width, 2, 2) for width in (32, 16))
        self.merge = nn.ModuleList(block(2 * width, width) for width in (32, 16))
        self.head = nn.Conv3d(16, 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(x := down(x))
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], 1))
        return torch.softmax(self.head(x), 1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = super().forward(x)
        return x + y


def latent_decoder() -> nn.Module:
    """The decoder of a diffusion model's autoencoder, made narrow."""

    def layer(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]

    layers: list[nn.Module] = [nn.Conv2d(4, 256, 3, padding=1)]
    for width in (256, 128):
        layers.append(Residual(*layer(width, width), *layer(width, width)))
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width // 2, 3, padding=1)]
    return nn.Sequential(*layers, *layer(64, 3))


class Recommender(nn.Module):
    """In the manner of DLRM: embeddings, their pairwise products, and two small networks."""

    FIELDS = 26
    ROWS = 20000

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(self.ROWS, 16) for _ in range(self.FIELDS))
        self.bottom = nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, 16), nn.ReLU())
        self.rows, self.cols = torch.tril_indices(self.FIELDS + 1, self.FIELDS + 1, -1)
        self.top = nn.Sequential(nn.Linear(16 + len(self.rows), 128), nn.ReLU(), nn.Linear(128, 1), nn.Sigmoid())

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        x = self.bottom(dense)
        vectors = torch.stack([x, *(table(ids[:, i]).mean(1) for i, table in enumerate(self.tables))], 1)
        pairs = (vectors @ vectors.transpose(1, 2))[:, self.rows, self.cols]
        score: Tensor = self.top(torch.cat([x, pairs], 1))
        return score


def recommender_feeds(random: Generator) -> Arrays:
    return {"dense": floats(random, 512, 13), "ids": random.integers(0, Recommender.ROWS, (512, Recommender.FIELDS, 4))}


def picture(side: int) -> Feeds:
    return noise("pixel_values", 1, 3, side, side)


SMALL = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
SUITE = {
    "hifigan": hugging_face("SpeechT5HifiGan", noise("spectrogram", 1, 40, 80), initializer_range=0.03),
    "conformer": hugging_face("Wav2Vec2ConformerModel", noise("input_values", 1, 64000), conv_dim=[128] * 7, **SMALL),
    "deberta": hugging_face(
        "DebertaV2Model",
        sentences(1, 256, types=False),
        vocab_size=20000,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        **SMALL,
    ),
    "segformer": hugging_face("SegformerForSemanticSegmentation", picture(256), num_labels=19),
    "mobilevit": hugging_face("MobileViTModel", picture(256), initializer_range=0.08),
    "volume_unet": own(VolumeUNet, noise("volume", 1, 1, 32, 64, 64)),
    "video": own(r2plus1d_18, noise("clip", 1, 3, 8, 56, 56)),
    "latent_decoder": own(latent_decoder, noise("latent", 1, 4, 32, 32)),
    "recommender": own(Recommender, recommender_feeds),
}


if __name__ == "__main__":
    export_named(__doc__, list(SUITE), partial(export, SUITE))
