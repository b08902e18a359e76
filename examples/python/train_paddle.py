"""Data-parallel training in Paddle, whose tensors tutti reduces in place through DLPack.

Try it with: tutti run -n 2 python train_paddle.py
"""

import argparse

import paddle
from paddle import nn

import fashion
import tutti


def train(flags: argparse.Namespace, world: tutti.ProcessSet) -> None:
    data = fashion.Dataset(flags.data, "train")
    paddle.seed(world.rank)
    model = nn.Sequential(nn.Linear(fashion.PIXELS, 128), nn.Tanh(), nn.Linear(128, fashion.CLASSES))
    optimizer = paddle.optimizer.Momentum(learning_rate=0.05, momentum=0.9, parameters=model.parameters())
    for weight in model.parameters():  # Paddle exports only a tensor that is detached, which shares its memory
        world.broadcast(weight.detach(), root=0).result()

    for step in range(flags.steps):
        images, labels = map(paddle.to_tensor, data.share(step, world.rank, world.size))
        optimizer.clear_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        world.allreduce_grouped([weight.grad.detach() for weight in model.parameters()], op="average").result()
        optimizer.step()
        mean_loss = world.allreduce_value(loss.item(), op="average").result()
        if world.rank == 0:
            fashion.print_loss(step, mean_loss)

    if world.rank == 0:
        images, labels = fashion.Dataset(flags.data, "t10k").whole()
        fashion.print_accuracy(model(paddle.to_tensor(images)).numpy(), labels)


def main() -> None:
    flags = fashion.make_parser(__doc__).parse_args()
    paddle.set_device("cpu")
    with tutti.Runtime() as runtime:
        train(flags, runtime.world)


if __name__ == "__main__":
    main()
