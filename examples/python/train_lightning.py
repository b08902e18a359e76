"""Lightning's DDP strategy, with tutti as its back end.

Try it with: python train_lightning.py --ranks 2
"""

from collections.abc import Iterator

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn

import fashion
import tutti.torch  # noqa: F401  (not needed once pip has installed tutti)


class Classifier(lightning.LightningModule):
    def __init__(self, data: fashion.Dataset) -> None:
        super().__init__()
        self.data = data
        self.network = nn.Sequential(nn.Linear(fashion.PIXELS, 128), nn.Tanh(), nn.Linear(128, fashion.CLASSES))

    def train_dataloader(self) -> Iterator[list[Tensor]]:
        for step in range(self.trainer.max_steps):
            yield [torch.from_numpy(part) for part in self.data.share(step, self.global_rank, self.trainer.world_size)]

    def training_step(self, batch: list[Tensor], step: int) -> Tensor:
        images, labels = batch
        loss = nn.functional.cross_entropy(self.network(images), labels)
        mean_loss = self.all_gather(loss.detach()).mean()
        if self.global_rank == 0:
            fashion.print_loss(step, mean_loss.item())
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.9)


def main() -> None:
    parser = fashion.make_parser(__doc__)
    parser.add_argument("--ranks", type=int, default=2, help="how many processes Lightning starts (%(default)s)")
    flags = parser.parse_args()

    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=flags.ranks,
        strategy=DDPStrategy(process_group_backend="tutti"),
        max_steps=flags.steps,
        barebones=True,  # no logs, checkpoints or progress bar
    )
    torch.manual_seed(0)
    model = Classifier(fashion.Dataset(flags.data, "train"))
    trainer.fit(model)

    if trainer.is_global_zero:
        images, labels = fashion.Dataset(flags.data, "t10k").whole()
        fashion.print_accuracy(model.network(torch.from_numpy(images)).numpy(force=True), labels)


if __name__ == "__main__":
    main()
