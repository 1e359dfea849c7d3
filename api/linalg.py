"""Linear algebra, under Paddle's names."""

from gradsmith._functions.arithmetic import norm
from gradsmith.generated import (
    cholesky,
    cross,
    det,
    matmul,
    matrix_power,
    multi_dot,
    solve,
    triangular_solve,
)
from gradsmith.generated import inverse as inv

__all__ = [
    "cholesky",
    "cross",
    "det",
    "inv",
    "matmul",
    "matrix_power",
    "multi_dot",
    "norm",
    "solve",
    "triangular_solve",
]
