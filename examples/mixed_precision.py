"""A Paddle script with amp, recompute, a PyLayer and a sharded optimizer.

To run it on Paddle, write `paddle` for `gradsmith` in the imports. Paddle's amp has no effect on a
CPU, so there its losses are those of float32, and these differ from them by float16's rounding.
"""

import numpy as np

import gradsmith as paddle
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith.distributed.fleet.utils import recompute

WIDTH, CLASSES, STEPS = 32, 4, 8


class SquaredReLU(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        positive = F.relu(x)
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx, grad):
        (positive,) = ctx.saved_tensor()
        return 2 * positive * grad


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(SquaredReLU.apply(self.up(self.norm(x))))


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Linear(8, WIDTH), nn.Linear(WIDTH, CLASSES)
        self.blocks = nn.LayerList([Block(), Block()])

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = recompute(block, x)
        return self.head(x)


def train(ranks, mixed=True):
    """The loss of each step. NumPy draws the weights and the data, alike for both libraries."""
    rng = np.random.default_rng(0)
    model, mesh = Model(), dist.ProcessMesh(list(range(ranks)), dim_names=["dp"])
    for _, parameter in sorted(model.named_parameters()):
        if parameter.ndim == 2:
            values = rng.normal(scale=0.5 * parameter.shape[0] ** -0.5, size=parameter.shape)
            parameter.set_value(values.astype("float32"))
    dist.shard_layer(model, mesh)

    optimizer = paddle.optimizer.AdamW(0.003, parameters=model.parameters())
    model, optimizer = paddle.amp.decorate(model, optimizer, level="O1")
    optimizer = dist.shard_optimizer(optimizer, dist.ShardingStage1("dp", mesh))
    scaler = dist.shard_scaler(paddle.amp.GradScaler(mixed, init_loss_scaling=1024))

    losses = []
    for _ in range(STEPS):
        data = rng.normal(size=(64, 8)).astype("float32")
        x = dist.shard_tensor(data, mesh, [dist.Shard(0)])
        labels = dist.shard_tensor(data[:, :CLASSES].argmax(1), mesh, [dist.Shard(0)])
        with paddle.amp.auto_cast(mixed):
            loss = F.cross_entropy(model(x), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        losses.append(float(loss))
    return losses


if __name__ == "__main__":
    print(train(dist.get_world_size()))
