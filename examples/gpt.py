"""A small GPT, written for one device, and a function that spreads it over a mesh."""

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn

INIT = nn.initializer.Normal(std=0.02)


class Attention(nn.Layer):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.q, self.k, self.v, self.out = (nn.Linear(width, width, INIT) for _ in range(4))

    def forward(self, x):
        q, k, v = (part(x).reshape([0, 0, self.heads, -1]) for part in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(
            q, k, v, dropout_p=self.dropout, is_causal=True, training=self.training
        )
        return self.out(mixed.flatten(2))


class Block(nn.Layer):
    def __init__(self, width, heads, dropout=0.0):
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attention = Attention(width, heads, dropout)
        self.norm2 = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width, INIT)
        self.down = nn.Linear(4 * width, width, INIT)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        x = x + self.dropout(self.attention(self.norm1(x)))
        return x + self.dropout(self.down(F.gelu(self.up(self.norm2(x)), approximate=True)))


class GPT(nn.Layer):
    """Maps ids [batch, sequence] to logits. The output layer is the token table."""

    def __init__(self, vocabulary=64, context=32, width=32, heads=4, layers=2, dropout=0.0):
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width, weight_attr=INIT)
        self.positions = nn.Embedding(context, width, weight_attr=INIT)
        self.blocks = nn.LayerList(Block(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids):
        x = self.tokens(ids) + self.positions(gs.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x)
        return gs.matmul(self.norm(x), self.tokens.weight, transpose_y=True)

    def loss(self, ids, targets):
        return F.cross_entropy(self(ids), targets)


COLUMNS, ROWS = {"weight": 1, "bias": 0}, {"weight": 0}
SPLIT_DIMS = {
    **dict.fromkeys(("q", "k", "v", "up"), COLUMNS),
    **dict.fromkeys(("out", "down", "tokens"), ROWS),
}


def on_axis(mesh, axis, dim):
    """Placements that shard one dim over the mesh axis of that name."""
    return [dist.Shard(dim) if name == axis else dist.Replicate() for name in mesh.dim_names]


def megatron(name, layer, mesh):
    """A `shard_fn` that splits the heads, the MLP and the vocabulary over the axis "mp"."""
    for attribute, dim in SPLIT_DIMS.get(name.rpartition(".")[2], {}).items():
        split = dist.shard_tensor(getattr(layer, attribute), mesh, on_axis(mesh, "mp", dim))
        setattr(layer, attribute, split)
