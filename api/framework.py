"""Names of the top level that Paddle offers here too."""

from gradsmith._files import load, save
from gradsmith._functions.settings import (
    CPUPlace,
    get_default_dtype,
    in_dynamic_mode,
    set_default_dtype,
)
from gradsmith._left_out import explain_missing
from gradsmith.nn._parameter import ParamAttr
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.comm.seeds import seed
from gradsmith.runtime.core.state import no_grad

__all__ = [
    "CPUPlace",
    "ParamAttr",
    "get_default_dtype",
    "grad",
    "in_dynamic_mode",
    "load",
    "no_grad",
    "save",
    "seed",
    "set_default_dtype",
]

explain_missing(__name__)
