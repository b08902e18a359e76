"""Two tasks on one trunk in MXNet, with a process set for each head.

The even ranks learn which of ten articles an image shows, and the odd ranks which of four departments sells it. A
single rank learns both. MXNet 1.9.1 needs Python 3.11 and NumPy 1.23.

Try it with: tutti run -n 4 python train_mxnet.py
"""

import argparse
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np
from mxnet import gluon
from numpy.typing import NDArray

import fashion
import tutti

HIDDEN = 128
TASKS = {"articles": np.arange(fashion.CLASSES), "departments": np.array([0, 1, 0, 1, 0, 2, 0, 2, 3, 2])}


class Layer:
    """A dense layer that the members of a set keep equal."""

    def __init__(self, members: tutti.ProcessSet, inputs: int, outputs: int) -> None:
        self.members = members
        self.dense = gluon.nn.Dense(outputs, in_units=inputs)
        self.dense.initialize(mx.init.Xavier())
        self.weights = self.dense.collect_params()
        self.trainer = gluon.Trainer(self.weights, "sgd", {"learning_rate": 0.03, "momentum": 0.9}, kvstore=None)
        if members.included:
            for weight in self.weights.values():
                members.broadcast(capsule_of(weight.data()), root=0).result()

    def sum_gradients(self) -> tutti.Future[Any]:
        return self.members.allreduce_grouped([capsule_of(weight.grad()) for weight in self.weights.values()])


class Task(NamedTuple):
    name: str
    class_of: NDArray[np.int64]
    """The task's class for each label."""
    head: Layer


def capsule_of(array: mx.nd.NDArray) -> object:
    """MXNet has no `__dlpack__`. This waits until its engine has done with the array, and shares the memory."""
    return array.to_dlpack_for_write()


def train(flags: argparse.Namespace, world: tutti.ProcessSet) -> None:
    data = fashion.Dataset(flags.data, "train")
    mx.random.seed(0)
    trunk = Layer(world, fashion.PIXELS, HIDDEN)
    tasks = []
    for index, (name, class_of) in enumerate(TASKS.items()):
        members = world.subset(range(index, world.size, len(TASKS)) or [0])
        head = Layer(members, HIDDEN, int(class_of.max()) + 1)
        if members.included:
            tasks.append(Task(name, class_of, head))
    layers = [trunk, *(task.head for task in tasks)]
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()

    def scores(task: Task, images: NDArray[np.float32]) -> mx.nd.NDArray:
        return task.head.dense(trunk.dense(mx.nd.array(images)).tanh())

    def summed_loss(task: Task, step: int) -> mx.nd.NDArray:
        images, labels = data.share(step, task.head.members.rank, task.head.members.size)
        return cross_entropy(scores(task, images), mx.nd.array(task.class_of[labels])).sum()

    for step in range(flags.steps):
        with mx.autograd.record():
            loss = mx.nd.add_n(*(summed_loss(task, step) for task in tasks))
        loss.backward()
        sums = [layer.sum_gradients() for layer in layers]  # the sets work side by side
        for layer, gradients in zip(layers, sums, strict=True):
            gradients.result()
            layer.trainer.step(fashion.BATCH)
        mean_loss = world.allreduce_value(loss.asscalar() / fashion.BATCH).result()
        if world.rank == 0:
            fashion.print_loss(step, mean_loss)

    images, labels = fashion.Dataset(flags.data, "t10k").whole()
    for task in tasks:
        if task.head.members.rank == 0:
            fashion.print_accuracy(scores(task, images).asnumpy(), task.class_of[labels], task.name)


def main() -> None:
    flags = fashion.make_parser(__doc__).parse_args()
    with tutti.Runtime() as runtime:
        train(flags, runtime.world)


if __name__ == "__main__":
    main()
