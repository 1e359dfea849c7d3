"""What the tests' registries bind with --bind-torch. Tensor methods spare it an import of torch."""


def cubed_impl(x):
    return x * x * x


def cubed_by_ops(x, out_grad):
    return 3 * x * x * out_grad


def row_products(x, y):
    return x.mul(y).sum(dim=-1)
