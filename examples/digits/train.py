"""Trains the example's model, and writes model.onnx and held_out.txt beside this file.

The model is an LSTM that reads an 8 x 8 image one row at a time. The images are the "Optical Recognition of Handwritten
Digits" of E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as scikit-learn ships them.
Needs scripts/requirements/models.txt, and takes a few seconds.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

SIDE = 8
FULL_INK = 16
HIDDEN = 64
HELD_OUT = 300
EPOCHS = 40
BATCH = 50


class DigitReader(nn.Module):
    """Maps images of shape [batch, 8, 8], with ink from 0 to 16, to ten scores each."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(SIDE, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, 10)

    def forward(self, images: Tensor) -> Tensor:
        _, (hidden, _) = self.lstm(images / FULL_INK)
        scores: Tensor = self.head(hidden.squeeze(0))
        return scores


def train(images: Tensor, labels: Tensor) -> DigitReader:
    model = DigitReader()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=EPOCHS * -(-len(images) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            noisy = images[batch] + 1.5 * torch.randn_like(images[batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(noisy), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return model


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order]
    labels = torch.tensor(digits.target)[order]

    model = nn.Sequential(train(images[HELD_OUT:], labels[HELD_OUT:]), nn.Softmax(dim=1)).eval()
    images, labels = images[:HELD_OUT], labels[:HELD_OUT]
    print(f"{int((model(images).argmax(dim=1) == labels).sum())} of {HELD_OUT} held-out digits are read correctly")

    folder = Path(__file__).parent
    torch.onnx.export(
        model,
        (images[:1],),
        folder / "model.onnx",
        dynamo=False,
        opset_version=17,
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_axes={"images": {0: "batch"}, "probabilities": {0: "batch"}},
    )
    rows = torch.cat([labels[:, None], images.flatten(1).long()], dim=1).tolist()
    (folder / "held_out.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


if __name__ == "__main__":
    main()
