"""Optimizers and learning rate schedules, with Paddle's names, arguments and defaults."""

from gradsmith._left_out import explain_missing

from . import lr
from ._base import Optimizer
from ._rules import SGD, Adam, AdamW, Momentum
from ._stepping import ASGD, Adadelta, Adagrad, Adamax, Lamb, NAdam, RAdam, RMSProp, Rprop

__all__ = [
    "ASGD",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
]

explain_missing(__name__)
