"""Whole training runs, drawn at random, equal the dense run that never stopped, bit for bit.

The loss is elementwise in the weights, so that no layout changes the order of a sum.
"""

import random

import numpy as np
import pytest
from meshes import S0, S1, R

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith.optimizer import SGD, Adam, AdamW, Momentum, lr

NAMES = "abc"
MESHES = [dist.ProcessMesh(ranks) for ranks in ([0, 1], [0, 1, 2], [[0, 1], [2, 3]])]
OPTIMIZERS = [
    lambda **given: SGD(0.01, weight_decay=0.1, **given),
    lambda **given: Momentum(0.01, 0.5, **given),
    lambda **given: Adam(0.01, amsgrad=True, **given),
    lambda **given: AdamW(lr.StepDecay(0.01, 2, 0.5), **given),
]
EVENTS = ["step"] * 5 + ["backward", "cast", "tie", "freeze", "hook", "write", "rate"]
EVENTS += ["shard", "shard", "resume", "resume"]


class Run:
    """`setup` holds the events that a script would repeat before it resumes."""

    def __init__(self, make, order=NAMES, setup=()):
        self.make, self.setup, self.model = make, [], nn.Layer()
        for name in order:
            self.model.add_sublayer(name, nn.Linear(5, 3, bias_attr=False))
        self.optimizer = make(parameters=self.model.parameters())
        self.early = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        for event in setup:
            self.do(*event)

    def do(self, event, name, number):
        if event in ("cast", "tie", "freeze", "hook"):
            self.setup.append((event, name, number))
        getattr(self, event)(getattr(self.model, name), number)

    def backward(self, skipped, number):
        for layer in (getattr(self.model, name) for name in NAMES):
            noise = gs.randn([5, 3], "float64")
            if not layer.weight.stop_gradient and (layer is not skipped or number % 2):
                ((layer.weight.astype("float64") - noise) ** 2).sum().backward()

    def step(self, skipped, number):
        self.backward(skipped, number)
        self.optimizer.step()
        self.optimizer.clear_grad(number % 5 > 0)
        if isinstance(rate := self.optimizer._learning_rate, lr.LRScheduler):
            rate.step()

    def cast(self, layer, number):
        (layer if number % 3 else self.model).astype(
            ("float64", "float32", "bfloat16", "float16")[number % 4]
        )

    def tie(self, layer, number):
        layer.weight = getattr(self.model, NAMES[number % 3]).weight

    def freeze(self, layer, number):
        layer.weight.requires_grad = number % 3 == 0

    def hook(self, layer, _):
        if not layer.weight.stop_gradient:
            layer.weight.register_hook(lambda grad: grad * 0.5)

    def write(self, layer, _):
        with gs.no_grad():
            layer.weight.clip_(-0.25, 0.25)

    def rate(self, _, number):
        if not isinstance(self.optimizer._learning_rate, lr.LRScheduler):
            self.optimizer.set_lr(number / 5000)

    def shard(self, layer, number):
        draw = random.Random(number)
        on = draw.choice(MESHES)
        if number % 3:
            placements = draw.choices([R, S0, S1], k=on.ndim)
            layer.weight = dist.shard_tensor(layer.weight, on, placements)
        else:
            dist.shard_layer(draw.choice([layer, self.model]), on)

    def state(self, is_early):
        optimizer = self.early["optimizer"] if is_early else self.optimizer.state_dict()
        return {"model": self.model.state_dict(), "optimizer": optimizer}

    def resumed(self, draw, folder):
        """A new run, with its layers in another order and in other layouts."""
        is_file, state = draw.random() < 0.4, self.state(draw.random() < 0.5)
        is_file = is_file and any(key.startswith("param_") for key in state["optimizer"])
        file = folder / f"state{dist.get_rank()}"
        if is_file:
            gs.save(state | {"random": gs.get_rng_state()}, file)
        else:
            dist.save_state_dict(state, folder)
        new = Run(self.make, draw.sample(NAMES, 3), self.setup)
        for name in draw.sample(NAMES, 2):
            new.do("shard", name, draw.randrange(100))
        if is_file:
            state = gs.load(file, weights_only=True)
            new.optimizer.set_state_dict(state["optimizer"])
            new.model.set_state_dict(state["model"])
            gs.set_rng_state(state["random"])
        else:
            dist.load_state_dict(new.state(draw.random() < 0.5), folder)
        return new


def outcome(seed, folder=None):
    """The weights at the end. Without a folder, the run stays dense and unbroken."""
    draw, other = random.Random(seed), random.Random(-seed)
    kind, has_master = draw.choice(OPTIMIZERS), draw.random() < 0.7
    gs.seed(seed)
    run = Run(lambda **given: kind(multi_precision=has_master, **given))
    for event in [*draw.choices(EVENTS, k=16), "step"]:
        name, number = draw.choice(NAMES), draw.randrange(100)
        if event == "resume":
            run.do("step", name, number)  # gradients that are still adding up are not saved
            run = run.resumed(other, folder) if folder else run
        elif folder or event != "shard":
            run.do(event, name, number)
    return {key: weight.numpy() for key, weight in run.model.state_dict().items()}


def check_run(seed, folder):
    expected, found = outcome(seed), outcome(seed, folder)
    for key, array in expected.items():
        assert np.isfinite(array.astype("float64")).all()
        assert (found[key].dtype, found[key].tobytes()) == (array.dtype, array.tobytes()), key


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(1, 41))
def test_a_run_equals_the_dense_unbroken_one(seed, tmp_path):
    check_run(seed, tmp_path)
