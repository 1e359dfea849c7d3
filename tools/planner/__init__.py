"""Which layout trains a transformer fastest on a cluster, and whether it fits."""

from gradsmith.report._cluster import GPUS, Cluster, Gpu

from ._estimate import Estimate, estimate
from ._layout import Layout
from ._search import Found, search
from ._settings import settings
from ._transformer import Transformer

__all__ = [
    "GPUS",
    "Cluster",
    "Estimate",
    "Found",
    "Gpu",
    "Layout",
    "Transformer",
    "estimate",
    "search",
    "settings",
]
