def cubed(x, scale):
    return x * x * x * scale


def cubed_grad(x, out_grad, scale):
    return 3 * x * x * scale * out_grad
